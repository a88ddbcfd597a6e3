"""One episode of a Study. It holds no state of its own: every call starts from the stored counts."""

import datetime
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import compress

from slopewise.compiled.types import Bools
from slopewise.episode.chooser import Chooser
from slopewise.episode.contradiction import warn_of
from slopewise.episode.decision import Decision, Request
from slopewise.episode.explanation import Explanation
from slopewise.model.arms import Arms, mask_of
from slopewise.model.errors import InputError
from slopewise.model.features import Features
from slopewise.model.history import History, history_of
from slopewise.model.metrics import Limit, checked_metrics
from slopewise.model.names import AnyName, Name, key_of, text_of
from slopewise.model.outcomes import checked_outcome
from slopewise.model.transfer import Transfer
from slopewise.study.access import Access
from slopewise.study.arms import ensure_arms, find_arm, find_name, offered_in, position_in
from slopewise.study.database.plans import latest_plans
from slopewise.study.database.rows import RANGED, EpisodeRow
from slopewise.study.database.sources import Cell
from slopewise.study.database.transaction import Transaction, episode_key
from slopewise.study.database.visitors import forget_winner, offers_of, store_winner
from slopewise.study.flags import flag_key
from slopewise.study.learning import Looked, history_of_rows, look
from slopewise.study.planning import decide, is_current, next_split
from slopewise.study.recording import METRIC, NAMED, Recorder, check_period
from slopewise.study.schedule import FEWEST_TRIALS, Schedule
from slopewise.study.visitors import NEEDS_ASSIGNING, NEEDS_WINNER, Credit, Visit, Visitors, checked_id


class Episode:
    """What `Study.episode` returns. It learns from the study's other episodes, never from itself."""

    def __init__(self, access: Access, name: AnyName) -> None:
        self._access, self.name = access, name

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
    def history(self) -> History:
        """The other episodes, which this one learns from."""
        with self._access.reading() as transaction:
            rows = transaction.episodes(apart_from=transaction.named([self.name]))
            transaction.load_all(rows)
        return history_of_rows(transaction, rows)

    @property
    def counts(self) -> History:
        """This episode alone, with its periods."""
        with self._access.reading() as transaction:
            transaction.load_all([row := self._read(transaction)])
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
        split, conflict = self._decide(lambda core, row, mask: core.single(mask), allowed, None, False)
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
    ) -> dict[AnyName, int]:
        """As `Bandit.allocate`, over the arms on offer. Planning a `batch` again replaces its earlier split."""

        def plan(core: Chooser, row: EpisodeRow, mask: Bools | None) -> Decision:
            return core.split(n, Request(min_share, max_share, holdout, max_loss, caps), mask)

        split, conflict = self._decide(plan, allowed, batch, True)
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
            row = self._read(transaction) if episode is None else transaction.episode(episode)
            checked_metrics(totals, row.traits.limits)
            place, cell = position_in(row, arm), Cell(*checked_outcome(row.arms, reward, trials, squares))
            transaction.insert([row])
            sources = [] if batch is None else [NAMED + key_of(batch)]
            sources += [f"{METRIC}{name} {source}" for source in sources for name in totals]
            recorder = Recorder(transaction, [row], [period, batch], sources or ())
            for name in (period, batch):
                if name is not None:
                    check_period(transaction, [row], name)
            if batch is None:
                recorder.add(row, place, cell, period)
                row.state.log.measure(period, place, cell.trials, totals)
            else:
                recorder.add_named(row, place, cell, period, batch, replace, totals)
            gained = recorder.finish()
        if row.closed:
            Visitors(self._access).reconsider([self.name])
        return gained

    def fail(self, arm: Name) -> None:
        """As `Bandit.fail`."""
        with self._access.writing() as transaction:
            row = self._read(transaction)
            place = position_in(row, arm)
            row.state.fail(place)
            transaction.save([row], recorded=1)

    def leave_out(self, periods: Iterable[Name] | None = None) -> list[str]:
        """As `Bandit.leave_out`. The gain and the other episodes then go by its other periods."""
        return self._settle(periods, False)

    def accept(self, periods: Iterable[Name] | None = None) -> list[str]:
        """As `Bandit.accept`."""
        return self._settle(periods, True)

    def _settle(self, periods: Iterable[Name] | None, trusted: bool) -> list[str]:
        with self._access.writing() as transaction:
            transaction.load_all([row := transaction.episode(self.name)])
            keys = row.state.settle(periods, trusted)
            row.changes += [f"{'Accepted' if trusted else 'Left out'} {', '.join(keys)}"] * bool(keys)
            forget_winner(transaction, row.id)
            transaction.save([row], taught=True)
        return keys

    def assign(self, visitor: str | int) -> AnyName:
        """That visitor's arm: drawn from the present plan, stored, and the same ever after. It counts as one trial.

        If that arm has been withdrawn they get the control, or else the best arm, as all do once the episode is
        closed. If there is no plan yet, one is made.
        """
        visitors, visits = Visitors(self._access), [Visit(episode_key(self.name), checked_id(visitor))]
        while isinstance(answer := visitors.look_up(visits)[0], int):
            if answer == NEEDS_WINNER:
                visitors.elect(self.name)
            elif answer != NEEDS_ASSIGNING:
                self._decide(lambda core, row, mask: Schedule().split([core], [FEWEST_TRIALS])[0], None, None, True)
            elif not isinstance(answer := visitors.assign(visits)[0], int):
                break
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
        core = self._look()
        return core.arms.names[core.best(mask_of(core.arms, allowed))]

    def explain(self, allowed: Iterable[Name] | None = None) -> Explanation:
        """As `Bandit.explain`, of the latest decision by any process."""
        core = self._look()
        return core.explain(mask_of(core.arms, allowed))

    def preview(self, n: int) -> tuple[Explanation, bool]:
        """The latest split if nothing has come in since (True); else one of `n` trials, which is not stored."""
        looked = look(self._access, [self.name])
        with self._access.reading() as transaction:
            (core,), plan = looked.cores, latest_plans(transaction, looked.rows).get(looked.rows[0].id)
        if plan is not None and is_current(plan, core):
            return core.explain(), True
        return core.explain(None, next_split(core, n)), False

    def close(self, keep: Name | None = None) -> None:
        """End the episode. It takes late outcomes and teaches the others, but decides no more.

        Visitors then get the arm to `keep`. Without one they get the arm that its verdict names now, until later
        outcomes or payoffs show another to be clearly better.
        """
        access, (before, _), named = self._access, self._row(), None
        if keep is None and not before.closed and before.state.counts[0].any():
            with suppress(InputError):  # it may need code of the user's own; a server then sees to it
                core = look(access, [self.name], closing=True).cores[0]
                named = core.arms.names[core.to_keep()]
        with access.writing() as transaction:
            row, revision = self._read(transaction), transaction.revision
            kept = row.traits.kept if keep is None else row.arms.position(keep)
            if keep is not None and not offered_in(transaction, row)[kept]:
                raise InputError(f"the arm {keep!r} is not on offer, and cannot be kept")
            if not row.closed or kept != row.traits.kept:
                on = named if keep is None else keep
                row.changes.append("Closed" + ("" if on is None else f" on {text_of(on)}"))
            taught, row.closed, row.traits = not row.closed, True, row.traits._replace(kept=kept)
            row.state.withdraw(row.state.pending)
            transaction.save([row], taught)
            if taught:
                forget_winner(transaction, row.id)
            if taught and named is not None:
                store_winner(transaction, offers_of(transaction, [row.key])[row.key], row.arms.position(named))
        access.closings = access.closings[0] if access.closings[1] == revision else revision, transaction.revision
        if (visitors := Visitors(access)).has_visitors():
            visitors.reconsider([self.name])

    def _read(self, transaction: Transaction) -> EpisodeRow:
        (row,) = transaction.named([self.name])
        ensure_arms(transaction, row)
        return row

    def _row(self) -> tuple[EpisodeRow, Bools]:
        """Its row, and the arms on offer."""
        with self._access.reading() as transaction:
            return (row := self._read(transaction)), offered_in(transaction, row)

    def _look(self) -> Chooser:
        return look(self._access, [self.name]).cores[0]

    def _decide(
        self,
        plan: Callable[[Chooser, EpisodeRow, Bools | None], Decision],
        allowed: Iterable[Name] | None,
        period: Name | None,
        is_plan: bool,
    ) -> tuple[dict[AnyName, int], str | None]:
        allowed = list(allowed) if isinstance(allowed, Iterable) and not isinstance(allowed, str) else allowed
        conflict = None

        def compute(looked: Looked) -> list[Decision]:
            nonlocal conflict
            (row,), (core,) = looked.rows, looked.cores
            conflict = core.new_contradiction(now=True)
            return [plan(core, row, mask_of(core.arms, allowed))]

        note = "" if period is None else f"Planned {text_of(period)}"
        (split,) = decide(self._access, [self.name], compute, period, is_plan, note=note).values()
        return split, conflict
