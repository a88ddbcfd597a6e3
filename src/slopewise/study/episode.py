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
from slopewise.study.arms import (
    ensure_arms,
    find_arm,
    find_name,
    name_at,
    name_of_point,
    offered_in,
    position_in,
    terms_of,
)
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
    """One task of a study, such as the price test of one product. Get it from `Study.episode` or `study[name]`.

    It learns from the study's other episodes, and its own counts are never part of that history. The object holds no
    state: every call starts from the database, and may raise StorageError.

    There are three ways to run it: `choose` and `record` for one trial at a time, `allocate` and `record` for batches,
    or `assign` and `credit` for visitors.

    Attributes:
        name: the episode's name in the study.
    """

    def __init__(self, access: Access, name: AnyName) -> None:
        self._access = access
        self.name = name

    def __repr__(self) -> str:
        return f"<Episode {self.name!r} of {self._access.name!r}>"

    @property
    def closed(self) -> bool:
        """Whether the episode has been closed, and so makes no more decisions."""
        return self._row()[0].closed

    @property
    def arms(self) -> Arms:
        """The episode's own arms or the study's, at its payoffs. Over a whole space, the points considered so far."""
        return self._row()[0].paid

    @property
    def allowed(self) -> tuple[AnyName, ...]:
        """The names of the arms that are on offer in this episode."""
        row, offered = self._row()
        return tuple(compress(row.arms.names, offered))

    @property
    def features(self) -> Features:
        """The numbers and texts that are known of the episode, by name."""
        return self._row()[0].traits.features

    @property
    def control(self) -> AnyName:
        """The name of the arm that lifts are measured against, and that a holdout goes to; None if there is none."""
        row, _ = self._row()
        return name_at(row.arms, row.traits.control)

    @property
    def flag(self) -> str:
        """The episode's key as a flag of the server, which is safe in any URL."""
        return flag_key(episode_key(self.name))

    @property
    def aim(self) -> str:
        """The aim, "earn" or "find": the episode's own, or else the study's."""
        return self._row()[0].traits.aim or str(self._access.aim)

    @property
    def limits(self) -> Mapping[str, Limit]:
        """The `Limit` of each other metric that has one, by the metric's name."""
        return self._row()[0].traits.limits

    @property
    def settings(self) -> Settings:
        """The episode's own settings, in the form that `Study.describe` takes."""
        return settings_of(self._row()[0])

    def outline(self, floats: bool = False) -> dict[str, Any]:
        """Return the episode's state and settings as plain values, as the command and the server show them.

        Args:
            floats: whether a server gives whole numbers as floats, which changes the flag's `type`.

        Returns:
            A dict with `episode`, `flag`, `type`, `payoff`, `state`, `keep`, `min_share`, `max_share`, `holdout`,
            `max_loss`, `switchback`, `unconfirmed`, `features`, `control`, `aim` and `limits`.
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
            "keep": name_at(arms, terms.kept),
            **row.state.safeguards._asdict(),
            "holdout": holdout_in_force(row.state.safeguards, terms.control is not None),
            "unconfirmed": [arms.names[arm] for arm in terms.unconfirmed],
            "features": terms.features,
            "control": name_at(arms, terms.control),
            "aim": terms.aim,
            "limits": {metric: vars(limit) for metric, limit in terms.limits.items()},
        }

    @property
    def history(self) -> History:
        """The counts of the study's other episodes, which this one learns from."""
        with self._access.reading() as transaction:
            rows = whole(transaction, bare_episodes(transaction, apart_from=bare_or_new(transaction, [self.name])))
        return history_of_rows(transaction, rows)

    @property
    def counts(self) -> History:
        """The counts of this episode alone, with its periods, as a History of one episode."""
        with self._access.reading() as transaction:
            (row,) = whole(transaction, [self._read(transaction)])
        return history_of(transaction.space, [self.name], [row.past])

    @property
    def transfer(self) -> Transfer:
        """The transfer that this episode inherits from the others. Reading it may need a fit."""
        return self._look().transfer

    def find(self, arm: str) -> AnyName:
        """Return the name of the arm that a text spells.

        Args:
            arm: the text, such as "4,99 €". Over a whole space it may be a new point, such as "0.1 / 32".

        Raises:
            InputError: the text spells none of the episode's arms.
        """
        row, _ = self._row()
        if row.origin == RANGED and find_arm(row.arms, arm) is None:
            with suppress(ValueError):
                return name_of_point(tuple(map(float, arm.split(" / "))))
        return find_name(row.arms, arm)

    def choose(self, allowed: Iterable[Name] | None = None) -> AnyName:
        """Return the name of the arm to try next. The trial is stored as pending, so other processes allow for it.

        Args:
            allowed: the arms to choose among, this once; by default all on offer.

        Raises:
            InputError: the episode is closed, or `allowed` names an unknown arm or leaves none to choose.
        """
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
        """Split `n` trials among the arms on offer, and store the plan. The trials are pending until recorded.

        The safeguards `min_share`, `max_share`, `holdout`, `max_loss` and `switchback` stay in force for the episode
        until they are given again.

        Args:
            n: the number of trials.
            min_share: the least share of the trials, from 0 to 1, that each allowed arm gets.
            max_share: the largest share, from 0 to 1, that any arm gets.
            caps: the most trials that single arms may get, by arm, this once.
            allowed: the arms that may get trials, this once; by default all on offer.
            batch: the name of the period that the plan is for, such as a date; by default one is made up. Planning a
                batch again replaces its earlier split.
            holdout: the share that the control always gets. Until one is given it is 0.05, or 0.02 in a switchback, as
                far as the other safeguards leave room.
            max_loss: an arm is withdrawn once it is likely to earn this much less than the control, as a share of the
                control's value. `math.inf` lifts the limit.
            switchback: True gives all the trials to one arm, drawn at random. The shares are then the arms' chances.

        Returns:
            The whole number of trials for each arm on offer, by name. They sum to `n`.

        Raises:
            InputError: the episode is closed, an argument is invalid, the safeguards cannot all be met, or the batch
                already has outcomes at other payoffs.
        """

        def plan(chooser: Chooser, mask: Bools | None) -> Decision:
            request = Request(
                min_share=min_share,
                max_share=max_share,
                holdout=holdout,
                max_loss=max_loss,
                caps=caps,
                switchback=switchback,
            )
            return chooser.split(n, request, mask)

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
        """Store an outcome, or the sum of several. It is on disk when this returns.

        Outcomes may come late, in any order, for arms that were not chosen, and after the episode is closed.

        Args:
            arm: the arm that was tried.
            reward: the reward before payoff, summed over the trials.
            trials: the number of trials. With 0, the reward is a late outcome of the period's trials, or a refund.
            episode: another episode of the study to record in, which must exist; by default this one.
            squares: the sum of the squared rewards. A Gaussian sum needs it, unless the arms state a variance.
            batch: a name that makes the record count once: repeating a batch and arm changes nothing. A batch that was
                planned or imported is also the record's period.
            replace: True overwrites what the batch already has for this arm.
            period: the period, such as a day, within which arms are compared; by default the open one.
            metrics: other metrics' totals over the same trials, by name.

        Returns:
            The number of trials that the episode gained: 0 for a repeat, and negative if `replace` took some away.

        Raises:
            InputError: the arm or `episode` is unknown, the outcome is impossible for the family of rewards, the batch
                already has other numbers and `replace` is False, or `replace` has no `batch`.
        """
        if replace and batch is None:
            raise InputError("`replace` needs the `batch` to replace")
        totals = checked_metrics(metrics)
        with self._access.writing() as transaction:
            if episode is None:
                row = self._read(transaction)
            else:
                row = bare_episode(transaction, episode)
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
        """Report a trial that gave no reward, such as one that crashed. A search avoids that arm and its neighbours.

        Args:
            arm: the arm that was tried.

        Raises:
            InputError: the arm is unknown.
        """
        with self._access.writing() as transaction:
            (row,) = with_counts(transaction, [self._read(transaction)])
            place = position_in(row, arm)
            row.state.fail(place)
            save(transaction, [row])
            transaction.count_recorded(1)

    def cancel(self, arm: Name, *, trials: int = 1) -> None:
        """Withdraw pending trials that will never be reported, so that another worker may be given their arm.

        Args:
            arm: the arm that they were for.
            trials: how many to withdraw.

        Raises:
            InputError: the arm is unknown, or `trials` is not a count.
        """
        trials = checks.whole(trials, "trials")
        with self._access.writing() as transaction:
            (row,) = with_counts(transaction, [self._read(transaction)])
            row.state.withdraw(trials * (np.arange(len(row.arms)) == row.arms.position(arm)))
            save(transaction, [row])
            transaction.count_edit()

    def leave_out(self, periods: Iterable[Name] | None = None) -> list[str]:
        """Stop using the trials of some periods, which stay stored.

        This episode's estimates, the gain and the other episodes then go by its other periods.

        Args:
            periods: the periods' names; by default those of the split alarm.

        Returns:
            The names of those periods, as texts.

        Raises:
            InputError: the episode is not stored, or has no such period.
        """
        return self._settle(periods, trusted=False)

    def accept(self, periods: Iterable[Name] | None = None) -> list[str]:
        """Trust the trials of some periods, though they do not match the plans.

        Args:
            periods: the periods' names; by default those of the split alarm.

        Returns:
            The names of those periods, as texts.

        Raises:
            InputError: the episode is not stored, or has no such period.
        """
        return self._settle(periods, trusted=True)

    def _settle(self, periods: Iterable[Name] | None, trusted: bool) -> list[str]:
        with self._access.writing() as transaction:
            (row,) = with_traffic(transaction, [bare_episode(transaction, self.name)])
            keys = row.state.settle(periods, trusted)
            if keys:
                verb = "Accepted" if trusted else "Left out"
                row.changes.append(f"{verb} {', '.join(keys)}")
            forget_winner(transaction, row.id)
            save(transaction, [row])
            transaction.invalidate_fits()
        return keys

    def assign(self, visitor: str | int) -> AnyName:
        """Return the name of a visitor's arm, which is drawn from the present plan and stored on their first visit.

        The assignment counts as one trial, and later visits get the same arm; in a switchback, a visitor is assigned
        anew in each period. If there is no plan yet, one is made. A visitor whose arm has been withdrawn gets the
        control, or else the best arm. Once the episode is closed, everyone gets the arm that it keeps.

        Args:
            visitor: the visitor's id, a text or a whole number. Only a hash of it is stored.

        Raises:
            InputError: the id is invalid, or a plan is needed and cannot be made.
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
        """Store a visitor's outcome, for the arm and period of their assignment.

        Args:
            visitor: the visitor's id, as it was given to `assign`.
            reward: the reward before payoff; a refund if negative.
            id: a name for the outcome, such as an order number, which makes it count once.
            window: the longest time after the assignment, in seconds or as a timedelta, at which an outcome is taken. A
                refund is taken at any time.
            metrics: other metrics' values, by name.

        Returns:
            True if the outcome was stored. False if its `id` is a repeat, or if the visitor has since been shown
            another arm in place of their own.

        Raises:
            InputError: the visitor has no assignment, the outcome comes after the `window`, or an argument is invalid.
        """
        return Visitors(self._access).credit([Credit(self.name, visitor, reward, id, metrics)], window)[0].is_new

    def best(self, allowed: Iterable[Name] | None = None) -> AnyName:
        """Return the name of the arm on offer with the best estimated value. Asking does not count as a choice.

        Args:
            allowed: the arms to compare; by default all on offer.

        Raises:
            InputError: `allowed` names an unknown arm.
        """
        chooser = self._look()
        return chooser.arms.names[chooser.best(mask_of(chooser.arms, allowed))]

    def explain(self, allowed: Iterable[Name] | None = None) -> Explanation:
        """Return an `Explanation` of the latest decision by any process, with the estimates as they now stand.

        Args:
            allowed: the arms among which the winner is sought; by default those that the decision was allowed.

        Raises:
            InputError: `allowed` names an unknown arm.
        """
        chooser = self._look()
        return chooser.explain(mask_of(chooser.arms, allowed))

    def preview(self, n: int) -> tuple[Explanation, bool]:
        """Return an explanation of the next split, without storing anything.

        Args:
            n: the number of trials for a fresh split, if one is needed.

        Returns:
            The explanation, and whether it is of a stored plan. That is True if nothing has come in since the latest
            plan; otherwise the split is a fresh one.
        """
        (row,), (chooser,), _ = load_read_only(self._access, [self.name])
        with self._access.reading() as transaction:
            plan = latest_plans(transaction, [row]).get(row.id)
        if plan is not None and is_current(plan, chooser):
            return chooser.explain(), True
        return chooser.explain(None, chooser.split(size_of_next_split(chooser, n), Request(), None)), False

    def close(self, keep: Name | None = None) -> None:
        """End the episode. It still takes late outcomes and informs the other episodes, but makes no more decisions.

        Pending trials are withdrawn. `study.episode(name, open=True)` opens it again.

        Args:
            keep: the arm that all visitors get from now on. By default they get the arm that the verdict names now,
                until later outcomes or payoffs show another to be clearly better.

        Raises:
            InputError: `keep` is unknown or not on offer.
        """
        access = self._access
        winner = None
        if keep is None:
            winner = self._winner()
        with access.writing() as transaction:
            revision = transaction.revision
            (row,) = with_counts(transaction, [self._read(transaction)])
            kept = row.traits.kept
            if keep is not None:
                kept = row.arms.position(keep)
                if not offered_in(transaction, row)[kept]:
                    raise InputError(f"the arm {keep!r} is not on offer, and cannot be kept")
            was_open = not row.closed
            if was_open or kept != row.traits.kept:
                if keep is not None:
                    row.changes.append(f"Closed on {text_of(keep)}")
                elif winner is not None:
                    row.changes.append(f"Closed on {text_of(winner)}")
                else:
                    row.changes.append("Closed")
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
        if last != revision:  # something else changed the study since the last closing, so a new run starts here
            first = revision
        access.closings = first, transaction.revision
        visitors = Visitors(access)
        if visitors.has_visitors():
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
        """Return its row, with no counts, and a mask of the arms on offer."""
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
