"""One episode of a Study. It holds no state of its own: every call starts from the stored counts."""

import datetime
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import compress
from typing import Any

import numpy as np

from slopewise.compiled.types import Bools
from slopewise.episode.chooser import Chooser
from slopewise.episode.contradiction import warn_of
from slopewise.episode.decision import Decision, Request, holdout_in_force
from slopewise.episode.explanation import Explanation
from slopewise.model import checks
from slopewise.model.arms import Arms, mask_of
from slopewise.model.cells import Cell
from slopewise.model.errors import InputError
from slopewise.model.features import Features
from slopewise.model.history import History, history_of
from slopewise.model.metrics import Limit, checked_metrics
from slopewise.model.names import AnyName, Name, text_of
from slopewise.model.outcomes import checked_outcome
from slopewise.model.transfer import Transfer
from slopewise.study.access import Access
from slopewise.study.arms import ensure_arms, find_arm, find_name, offered_in, position_in, terms_of
from slopewise.study.crediting import Credit, checked_id
from slopewise.study.database.loading import bare_episode, bare_episodes, bare_or_new, whole, with_counts, with_traffic
from slopewise.study.database.offers import forget_winner, offers_of, store_winner
from slopewise.study.database.plans import latest_plans
from slopewise.study.database.rows import RANGED, EpisodeRow
from slopewise.study.database.saving import insert_new, save
from slopewise.study.database.transaction import Transaction
from slopewise.study.flags import flag_key, flag_type
from slopewise.study.learning import LoadedEpisodes, history_of_rows, load_read_only
from slopewise.study.naming import episode_key
from slopewise.study.planning import PlanRequest, decide
from slopewise.study.recording import Recorder, check_period
from slopewise.study.reports import is_current, size_of_next_split
from slopewise.study.schedule import FEWEST_TRIALS, Schedule
from slopewise.study.settings import Settings, settings_of
from slopewise.study.visitors import Lacking, Visit, Visitors


class Episode:
    """What `Study.episode` returns. It learns from the study's other episodes, never from itself."""

    def __init__(self, access: Access, name: AnyName) -> None:
        self._access = access
        self.name = name

    def __repr__(self) -> str:
        return f"<Episode {self.name!r} of {self._access.name!r}>"

    @property
    def closed(self) -> bool:
        return self._row()[0].closed

    @property
    def arms(self) -> Arms:
        """Its own or the study's, at its payoffs. Over a whole space, the points that it has considered so far."""
        return self._row()[0].paid

    @property
    def allowed(self) -> tuple[AnyName, ...]:
        """The arms that are on offer in it."""
        row, offered = self._row()
        return tuple(compress(row.arms.names, offered))

    @property
    def features(self) -> Features:
        return self._row()[0].traits.features

    @property
    def control(self) -> AnyName:
        row, _ = self._row()
        return None if row.traits.control is None else row.arms.names[row.traits.control]

    @property
    def flag(self) -> str:
        """Its key as a flag of the server, which is safe in any address."""
        return flag_key(episode_key(self.name))

    @property
    def aim(self) -> str:
        return self._row()[0].traits.aim or str(self._access.aim)

    @property
    def limits(self) -> Mapping[str, Limit]:
        return self._row()[0].traits.limits

    @property
    def settings(self) -> Settings:
        """All that it has of its own, in the form that `Study.describe` takes."""
        return settings_of(self._row()[0])

    def outline(self, floats: bool = False) -> dict[str, Any]:
        """Return its state and settings as plain values, as the command and the server show them.

        Args:
            floats: whether a server gives whole numbers as floats, which changes the flag's `type`.
        """
        with self._access.reading() as transaction:
            row = self._read(transaction)
            (terms,) = terms_of(transaction, [row])
            offered = offered_in(transaction, row)
        arms = row.paid
        return {
            "episode": row.name,
            "flag": self.flag,
            "type": flag_type(arms, floats),
            "payoff": dict(compress(zip(map(text_of, arms.names), arms.payoff.tolist(), strict=True), offered)),
            "state": row.status,
            "keep": None if terms.kept is None else arms.names[terms.kept],
            **row.state.guards._asdict(),
            "holdout": holdout_in_force(row.state.guards, terms.control is not None),
            "unconfirmed": [arms.names[arm] for arm in terms.unconfirmed],
            "features": terms.features,
            "control": None if terms.control is None else arms.names[terms.control],
            "aim": terms.aim,
            "limits": {metric: vars(limit) for metric, limit in terms.limits.items()},
        }

    @property
    def history(self) -> History:
        """The other episodes, which this one learns from."""
        with self._access.reading() as transaction:
            rows = whole(transaction, bare_episodes(transaction, apart_from=bare_or_new(transaction, [self.name])))
        return history_of_rows(transaction, rows)

    @property
    def counts(self) -> History:
        """This episode alone, with its periods."""
        with self._access.reading() as transaction:
            (row,) = whole(transaction, [self._read(transaction)])
        return history_of(transaction.space, [self.name], [row.past])

    @property
    def transfer(self) -> Transfer:
        return self._look().transfer

    def find(self, arm: str) -> AnyName:
        """The name of the arm that this text spells, as in "4,99 €"."""
        row, _ = self._row()
        if row.origin == RANGED and find_arm(row.arms, arm) is None:
            with suppress(ValueError):
                return point[0] if len(point := tuple(map(float, arm.split(" / ")))) == 1 else point
        return find_name(row.arms, arm)

    def choose(self, allowed: Iterable[Name] | None = None) -> AnyName:
        """The arm to try next. It is stored as pending, so other processes allow for it."""
        split, conflict = self._decide(lambda chooser, mask: chooser.single(mask), allowed, is_plan=False)
        warn_of(conflict)
        return max(split, key=split.__getitem__)

    def allocate(
        self,
        n: int,
        *,
        min_share: float | None = None,
        max_share: float | None = None,
        caps: Mapping[Name, int] | None = None,
        allowed: Iterable[Name] | None = None,
        batch: Name | None = None,
        holdout: float | None = None,
        max_loss: float | None = None,
        switchback: bool | None = None,
    ) -> dict[AnyName, int]:
        """As `Bandit.allocate`, over the arms on offer. Planning a `batch` again replaces its earlier split."""

        def plan(chooser: Chooser, mask: Bools | None) -> Decision:
            return chooser.split(n, Request(min_share, max_share, holdout, max_loss, caps, switchback), mask)

        split, conflict = self._decide(plan, allowed, batch)
        warn_of(conflict)
        return split

    def record(
        self,
        arm: Name,
        reward: float,
        *,
        trials: int = 1,
        episode: Name | None = None,
        squares: float | None = None,
        batch: Name | None = None,
        replace: bool = False,
        period: Name | None = None,
        metrics: Mapping[str, float] | None = None,
    ) -> int:
        """As `Bandit.record`; the outcome is on disk when this returns the trials gained.

        Repeating a `batch` and arm changes nothing. With other numbers it is refused, unless `replace`.
        """
        if replace and batch is None:
            raise InputError("`replace` needs the `batch` to replace")
        totals = checked_metrics(metrics)
        with self._access.writing() as transaction:
            row = self._read(transaction) if episode is None else bare_episode(transaction, episode)
            with_traffic(transaction, [row])
            checked_metrics(totals, row.traits.limits)
            recorder = Recorder(transaction, row, position_in(row, arm))
            cell = Cell(*checked_outcome(row.arms, reward, trials, squares))
            insert_new(transaction, [row])
            for name in (period, batch):
                if name is not None:
                    check_period(transaction, [row], name)
            if batch is None:
                recorder.add(cell, period, totals)
            else:
                recorder.add_named(cell, period, batch, replace, totals)
            gained = recorder.finish()
        if row.closed:
            Visitors(self._access).reconsider([row.name])
        return gained

    def fail(self, arm: Name) -> None:
        """As `Bandit.fail`."""
        with self._access.writing() as transaction:
            (row,) = with_counts(transaction, [self._read(transaction)])
            place = position_in(row, arm)
            row.state.fail(place)
            save(transaction, [row])
            transaction.count_recorded(1)

    def cancel(self, arm: Name, *, trials: int = 1) -> None:
        """As `Bandit.cancel`: pending trials of this arm will never be reported, so another worker may be given it."""
        trials = checks.whole(trials, "trials")
        with self._access.writing() as transaction:
            (row,) = with_counts(transaction, [self._read(transaction)])
            row.state.withdraw(trials * (np.arange(len(row.arms)) == row.arms.position(arm)))
            save(transaction, [row])
            transaction.count_edit()

    def leave_out(self, periods: Iterable[Name] | None = None) -> list[str]:
        """As `Bandit.leave_out`. The gain and the other episodes then go by its other periods."""
        return self._settle(periods, False)

    def accept(self, periods: Iterable[Name] | None = None) -> list[str]:
        """As `Bandit.accept`."""
        return self._settle(periods, True)

    def _settle(self, periods: Iterable[Name] | None, trusted: bool) -> list[str]:
        with self._access.writing() as transaction:
            (row,) = with_traffic(transaction, [bare_episode(transaction, self.name)])
            keys = row.state.settle(periods, trusted)
            if keys:
                row.changes.append(f"{'Accepted' if trusted else 'Left out'} {', '.join(keys)}")
            forget_winner(transaction, row.id)
            save(transaction, [row])
            transaction.invalidate_fits()
        return keys

    def assign(self, visitor: str | int) -> AnyName:
        """That visitor's arm: drawn from the present plan, stored, and the same ever after. It counts as one trial.

        If that arm has been withdrawn they get the control, or else the best arm, as all do once the episode is
        closed. If there is no plan yet, one is made.
        """
        visitors = Visitors(self._access)
        visits = [Visit(episode_key(self.name), checked_id(visitor))]
        (answer,) = visitors.look_up(visits)
        while isinstance(answer, Lacking):
            if answer is Lacking.ASSIGNMENT:
                (answer,) = visitors.assign(visits)
                continue
            if answer is Lacking.WINNER:
                visitors.elect(self.name)
            else:
                self._decide(lambda chooser, mask: Schedule().split([chooser], [FEWEST_TRIALS])[0], None)
            (answer,) = visitors.look_up(visits)
        visitors.mark([answer])
        return answer.arms.names[answer.arm]

    def credit(
        self,
        visitor: str | int,
        reward: float,
        *,
        id: str | int | None = None,
        window: float | datetime.timedelta | None = None,
        metrics: Mapping[str, float] | None = None,
    ) -> bool:
        """An outcome, before payoff, for the arm and period of that visitor's assignment; a refund if negative.

        An `id` counts once, and a repeat returns False. An outcome is refused if it comes more than `window`
        seconds after the assignment, unless it is a refund. It is left out, and False returned, if the visitor has
        since been shown another arm in place of their own.
        """
        return Visitors(self._access).credit([Credit(self.name, visitor, reward, id, metrics)], window)[0].is_new

    def best(self, allowed: Iterable[Name] | None = None) -> AnyName:
        """The arm on offer of best estimated value, among `allowed` if given."""
        chooser = self._look()
        return chooser.arms.names[chooser.best(mask_of(chooser.arms, allowed))]

    def explain(self, allowed: Iterable[Name] | None = None) -> Explanation:
        """As `Bandit.explain`, of the latest decision by any process."""
        chooser = self._look()
        return chooser.explain(mask_of(chooser.arms, allowed))

    def preview(self, n: int) -> tuple[Explanation, bool]:
        """The latest split if nothing has come in since (True); else one of `n` trials, which is not stored."""
        (row,), (chooser,), _ = load_read_only(self._access, [self.name])
        with self._access.reading() as transaction:
            plan = latest_plans(transaction, [row]).get(row.id)
        if plan is not None and is_current(plan, chooser):
            return chooser.explain(), True
        return chooser.explain(None, chooser.split(size_of_next_split(chooser, n), Request(), None)), False

    def close(self, keep: Name | None = None) -> None:
        """End the episode. It takes late outcomes and teaches the others, but decides no more.

        Visitors then get the arm to `keep`. Without one they get the arm that its verdict names now, until later
        outcomes or payoffs show another to be clearly better.
        """
        access = self._access
        winner = self._winner() if keep is None else None
        with access.writing() as transaction:
            revision = transaction.revision
            (row,) = with_counts(transaction, [self._read(transaction)])
            kept = row.traits.kept if keep is None else row.arms.position(keep)
            if keep is not None and not offered_in(transaction, row)[kept]:
                raise InputError(f"the arm {keep!r} is not on offer, and cannot be kept")
            was_open = not row.closed
            if was_open or kept != row.traits.kept:
                arm = winner if keep is None else keep
                row.changes.append("Closed" if arm is None else f"Closed on {text_of(arm)}")
            row.closed = True
            row.traits = row.traits._replace(kept=kept)
            row.state.withdraw(row.state.pending)
            save(transaction, [row])
            if was_open:
                transaction.invalidate_fits()
                forget_winner(transaction, row.id)
            if was_open and winner is not None:
                store_winner(transaction, offers_of(transaction, [row.key])[row.key], row.arms.position(winner))
        first, last = access.closings
        access.closings = first if last == revision else revision, transaction.revision
        if (visitors := Visitors(access)).has_visitors():
            visitors.reconsider([self.name])

    def _winner(self) -> AnyName:
        """Return the arm that its verdict names, if it is open and has results."""
        with self._access.reading() as transaction:
            (row,) = with_counts(transaction, [self._read(transaction)])
        if not row.closed and row.state.counts[0].any():
            with suppress(InputError):  # it may need code of the user's own; a server then sees to it
                (chooser,) = load_read_only(self._access, [self.name], is_closing=True).choosers
                return chooser.arms.names[chooser.to_keep()]
        return None

    def _read(self, transaction: Transaction) -> EpisodeRow:
        """Return its row, with no counts."""
        (row,) = bare_or_new(transaction, [self.name])
        ensure_arms(transaction, row)
        return row

    def _row(self) -> tuple[EpisodeRow, Bools]:
        """Return that, and the arms on offer."""
        with self._access.reading() as transaction:
            row = self._read(transaction)
            return row, offered_in(transaction, row)

    def _look(self) -> Chooser:
        return load_read_only(self._access, [self.name]).choosers[0]

    def _decide(
        self,
        decision_of: Callable[[Chooser, Bools | None], Decision],
        allowed: Iterable[Name] | None,
        period: Name | None = None,
        is_plan: bool = True,
    ) -> tuple[dict[AnyName, int], str | None]:
        """Make and store a decision. Returns its trials by arm, and any new contradiction of history."""
        if isinstance(allowed, Iterable) and not isinstance(allowed, str):
            allowed = list(allowed)  # it is read again if the decision has to be made anew
        conflict = None

        def compute(loaded: LoadedEpisodes) -> list[Decision]:
            nonlocal conflict
            (chooser,) = loaded.choosers
            conflict = chooser.new_contradiction(now=True)
            return [decision_of(chooser, mask_of(chooser.arms, allowed))]

        note = "" if period is None else f"Planned {text_of(period)}"
        (split,) = decide(self._access, PlanRequest([self.name], compute, period, is_plan, note=note)).values()
        return split, conflict
