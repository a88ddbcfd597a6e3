"""One decision maker, in memory."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np
from numpy.typing import ArrayLike

from slopewise.bandit.policies import as_policy
from slopewise.bandit.snapshot import SavedBandit, read_bandit, write_bandit
from slopewise.bandit.task import Task, chooser_for
from slopewise.compiled.rng import derived
from slopewise.compiled.types import Bools
from slopewise.episode.contradiction import warn_of
from slopewise.episode.decision import Request
from slopewise.episode.explanation import Explanation
from slopewise.episode.ranges import first_points, refined, with_point
from slopewise.episode.search import chooser_class
from slopewise.episode.state import EpisodeState, fresh_state
from slopewise.episode.terms import WEEK, Terms, checked_aim
from slopewise.links.following import NEEDS_FOLLOWING, Follower, fresh_watch
from slopewise.model import checks
from slopewise.model.arms import Arms, Space, checked_arms, mask_of
from slopewise.model.errors import InputError, warn
from slopewise.model.features import Features, checked_features
from slopewise.model.history import History, Past, all_arms, distinct_arms
from slopewise.model.metrics import Limit, checked_limits, checked_metrics
from slopewise.model.names import AnyName, Name
from slopewise.model.outcomes import checked_outcome
from slopewise.model.payoffs import has_payoffs, payoff_from
from slopewise.model.placing import admitted, matched, placed_by_control
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Policy
from slopewise.transfer.memory import Memory
from slopewise.transfer.placing import placed
from slopewise.transfer.registry import Source, source_for

_ONE = 1
_PLAIN_NUMBERS = frozenset({int, bool, np.float64, np.int64})


class Bandit:
    """Chooses arms, one episode after another, and learns from each episode for the next.

    Args:
        arms: those of the first episode; or a Space, any point of which may then be chosen.
        policy: "auto", "imed", "del", "thompson", "klucb", "ossb", "cklucb", "light", or a Policy.
        transfer: a learner (a name, an object or a function of a History), applied again as
            episodes finish; or a fixed transfer.
        history: past episodes, with any arms of the same space.
        seed: makes the choices repeatable within one release.
        detect_changes: forget slowly, and end the episode when the rewards jump.
        features: what is known of the first episode: names, each with a number, a text or None.
        aim: "earn" while trying, or "find" the best arm in few trials.
        control: the arm that lifts are measured against, and that a holdout goes to.
        limits: a `Limit` for each other metric that has one.
        min_days: that dated periods must span before it advises stopping without a winner.

    Raises:
        InputError: if an argument is invalid, or the history does not fit the arms.

    A Bandit is not safe to share between threads.

    >>> bandit = Bandit(Arms([1, 2, 3]), seed=0)
    >>> for _ in range(200):
    ...     arm = bandit.choose()
    ...     bandit.record(arm, arm == 2)
    >>> bandit.best()
    2
    """

    def __init__(
        self,
        arms: Arms | Space,
        *,
        policy: str | Policy = "auto",
        transfer: str | Source = "auto",
        history: History | None = None,
        seed: int | None = None,
        detect_changes: bool = False,
        features: Features | None = None,
        aim: str = "earn",
        control: Name | None = None,
        limits: Mapping[str, Limit] | None = None,
        min_days: int = WEEK,
    ) -> None:
        self._policy = as_policy(policy)
        self._seed = checks.entropy(seed)
        self._asked = transfer
        self._follows = checks.one_of(detect_changes, "detect_changes", (True, False))
        terms = Terms(checked_aim(aim, self._policy), None, checked_limits(limits), checks.whole(min_days, "min_days"))
        task = self._task_of(arms, None, None, terms._replace(features=checked_features(features)), control)
        source = source_for(transfer, self._policy, task.arms.space, believed=True)
        self._memory = Memory(matched(history, task.arms), source)
        if not has_payoffs(task.arms) and any(past.payoff is not None for past in self._memory.rows.values()):
            message = "the history's episodes have payoffs of their own, but each of these arms pays 1"
            warn(f"{message}; give this episode's to `Arms`, or to `next_episode`")
        self._begin(task)

    def __repr__(self) -> str:
        return f"<Bandit {self._policy.name} over {len(self.arms)} arms, in episode {self._episode!r}>"

    @property
    def arms(self) -> Arms:
        """The present episode's arms, at its payoffs. Over a whole space, the points considered so far."""
        return self._chooser.arms

    @property
    def episode(self) -> int:
        """The present episode's name, which `record(..., episode=)` takes after it has ended."""
        return self._episode

    @property
    def history(self) -> History:
        """The finished episodes, starting with any that were handed in."""
        history = self._memory.history()
        if self._memory.space.is_implied and len(history) and history.listed != self._task.arms:
            with suppress(InputError):  # too many for one table
                history.arms = all_arms(history.space, [self._task.arms, *distinct_arms(history)])
        return history

    @property
    def transfer(self) -> Transfer:
        """The transfer that the present episode inherited from the finished ones."""
        return self._chooser.transfer

    def choose(
        self, allowed: Iterable[Name] | None = None, now: float | None = None, hint: float | None = None
    ) -> AnyName:
        """Return the name of the arm to try next. The trial is pending until it is recorded.

        Args:
            allowed: the names of the arms to choose among; by default all.
            now: seconds on any steady clock, so that estimates grow unsure while idle. Needs `detect_changes`.
            hint: a reading on any scale, such as the last acknowledgement's SNR. Needs `detect_changes`, and
                rewards in [0, 1] whose goal is "max".

        Raises:
            InputError: if `allowed` is empty or has an unknown arm, or `now` or `hint` cannot be used.

        Warns:
            TransferWarning: if the episode's results contradict what it inherited.
        """
        hold = self._hold
        if hold.choices_left > 0.0 and allowed is None and now is None and hint is None:
            hold.choices_left -= 1.0
            return hold.name
        if self._task.terms.ranged:
            self._refine()
        mask = None if allowed is None else self._mask(allowed)
        if now is not None or hint is not None:
            self._following().prepare(now, hint)
        try:
            name = self._chooser.choose(mask)
        finally:
            self._keep_points()
        warn_of(self._chooser.new_contradiction())
        return name

    def record(
        self,
        arm: Name,
        reward: float,
        # No `*`: Python fills in keyword-only defaults slowly, which would add a tenth to most decisions.
        trials: int = 1,
        episode: Name | None = None,
        squares: float | None = None,
        period: Name | None = None,
        now: float | None = None,
        metrics: Mapping[str, float] | None = None,
    ) -> None:
        """Record an outcome of an arm.

        Outcomes may come late, in any order, and for arms that were not chosen.

        Args:
            arm: the arm's name.
            reward: the outcome, before payoff; with `trials`, the sum of that many.
            trials: how many trials gave the reward. With 0 it is a late outcome of the period's trials, or a refund.
            episode: the name of an earlier episode that the outcome belongs to; by default the present one.
            squares: the sum of squared rewards. A Gaussian sum needs it, unless the arms state a variance.
            period: the period, such as a day, within which arms are compared. By default, what is recorded between
                two calls of `allocate` forms one.
            now: seconds on the same clock as in `choose`. Needs `detect_changes`, and an episode without periods.
            metrics: other metrics' totals over the same trials, by name.

        Raises:
            InputError: if the arm or the episode is unknown, the outcome is impossible for these arms, or `now`
                cannot be used.
        """
        hold = self._hold
        if (
            hold.records_left > 0.0
            and (arm is hold.name or (type(arm) is type(hold.name) and arm == hold.name))
            and (type(reward) is float or type(reward) in _PLAIN_NUMBERS)
            and reward >= 0.0
            and reward <= 1.0
            and trials is _ONE
            and episode is None
            and squares is None
            and period is None
            and now is None
            and metrics is None
        ):
            hold.records_left -= 1.0
            hold.total += reward
            return
        outcome = checked_outcome(self._task.arms, reward, trials, squares)
        totals = checked_metrics(metrics, self._task.terms.limits)
        if episode is not None and episode != self._episode:
            arms = self._memory.past(episode).arms
            if self._task.terms.ranged:
                arms, place = with_point(arms, arm)
            else:
                place = arms.position(arm)
            self._memory.amend(episode, arms, arm=place, outcome=outcome, period=period, metrics=totals)
            return
        place = self._position(arm)
        if self._follows or now is not None:
            worth, over = self._following().observe(place, outcome, period, now)
            if over:
                self._finish(self._task, same_link=True)
            self._following().record(place, outcome, period, worth)
        else:
            self._chooser.record(place, outcome, period)
        if totals:
            self._chooser.state.log.measure(period, place, outcome[0], totals)

    def fail(self, arm: Name) -> None:
        """Record a trial that gave no reward: it crashed, say. A search then avoids that arm and its neighbours.

        Args:
            arm: the arm's name.

        Raises:
            InputError: if the arm is unknown.
        """
        place = self._position(arm)
        self._chooser.fail(place)

    def leave_out(self, periods: Iterable[Name] | None = None) -> list[str]:
        """Leave some periods' trials out of the estimates and decisions. The trials stay stored.

        Args:
            periods: their names; by default the periods that raised the split alarm.

        Returns:
            The names of those periods, as text.

        Raises:
            InputError: if a period is unknown.
        """
        return self._chooser.settle(periods, False)

    def accept(self, periods: Iterable[Name] | None = None) -> list[str]:
        """Trust some periods, though their traffic does not match the plans.

        Args:
            periods: their names; by default the periods that raised the split alarm.

        Returns:
            The names of those periods, as text.

        Raises:
            InputError: if a period is unknown.
        """
        return self._chooser.settle(periods, True)

    def cancel(self, arm: Name, *, trials: int = 1) -> None:
        """Cancel pending trials that will never be reported.

        Args:
            arm: the arm's name.
            trials: how many. If fewer are pending, all of those are cancelled.

        Raises:
            InputError: if the arm is unknown, or `trials` is not a valid count.
        """
        self._chooser.cancel(self.arms.position(arm), checks.whole(trials, "trials"))

    def next_episode(
        self,
        *,
        arms: Arms | Space | None = None,
        payoff: ArrayLike | Mapping[Name, float] | None = None,
        features: Features | None = None,
        control: Name | None = None,
    ) -> None:
        """Finish the present episode, keep what was learned, and start the next. Pending choices are let go.

        The aim and the limits stay.

        Args:
            arms: any arms of the same space, or the space itself; by default they stay.
            payoff: the new episode's payoffs, in the arms' order or by name; by default the arms' own.
            features: what is known of the new episode; by default nothing.
            control: its control. By default the present one stays, if it is among the arms.

        Raises:
            InputError: if the arms are of another space, the control is not among them, the payoffs or features are
                invalid, or a whole space comes with `payoff` or `detect_changes`.
        """
        space = self._memory.space
        if arms is None:
            if self._task.terms.ranged:
                arms = space
            else:
                arms = self._task.arms
        terms = self._task.terms
        if control is None and terms.control is not None:
            name = self._task.arms.names[terms.control]
            if not isinstance(arms, Arms) or name in arms:
                control = name
        task = self._task_of(arms, space, payoff, terms._replace(features=checked_features(features)), control)
        self._finish(task, same_link=False)

    def best(self, allowed: Iterable[Name] | None = None) -> AnyName:
        """Return the name of the arm of best estimated value. Asking does not count as a choice.

        Args:
            allowed: the names of the arms to compare; by default all.

        Raises:
            InputError: if `allowed` is empty or has an unknown arm.
        """
        mask = self._mask(allowed)
        return self.arms.names[self._chooser.best(mask)]

    def allocate(
        self,
        n: int,
        *,
        min_share: float | None = None,
        max_share: float | None = None,
        caps: Mapping[Name, int] | None = None,
        allowed: Iterable[Name] | None = None,
        holdout: float | None = None,
        max_loss: float | None = None,
        switchback: bool | None = None,
    ) -> dict[AnyName, int]:
        """Split a batch of trials among the arms. Like choices, the trials are pending until recorded.

        `min_share`, `max_share`, `holdout`, `max_loss` and `switchback` stay in force for the episode until they are
        given again. Shares are fractions of `n`, from 0 to 1.

        Args:
            n: the number of trials.
            min_share: the least share of every allowed arm.
            max_share: the largest share of every allowed arm.
            caps: the most trials of single arms, by name, for this call only.
            allowed: the names of the arms that may get trials; by default all.
            holdout: the share that the control always gets.
            max_loss: an arm is withdrawn once it is likely to earn this much less than the control, as a share of
                the control's value.
            switchback: if true, all `n` go to one arm. The shares are then its chances.

        Returns:
            Whole trials for each arm, by name, that sum to `n`.

        Raises:
            InputError: if an argument is invalid, the safeguards cannot all be met, or a search is given `max_loss`
                or `switchback`.

        Warns:
            TransferWarning: if the episode's results contradict what it inherited.
        """
        if self._task.terms.ranged:
            self._refine()
        mask = self._mask(allowed)
        request = Request(
            min_share=min_share,
            max_share=max_share,
            holdout=holdout,
            max_loss=max_loss,
            caps=caps,
            switchback=switchback,
        )
        try:
            decision = self._chooser.split(n, request, mask)
        finally:
            self._keep_points()
        self._chooser.state.expect(decision)
        self._chooser.state.open_period()
        warn_of(self._chooser.new_contradiction(now=True))
        return dict(zip(self.arms.names, decision.trials.tolist(), strict=True))

    def explain(self, allowed: Iterable[Name] | None = None) -> Explanation:
        """Return an `Explanation` of the latest `choose` or `allocate`, with the estimates as they now stand.

        Args:
            allowed: the names of the arms among which the winner is sought; by default those that the decision was
                allowed.

        Raises:
            InputError: if `allowed` is empty or has an unknown arm.
        """
        mask = self._mask(allowed)
        return self._chooser.explain(mask)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all state to a file, the random state too.

        Args:
            path: the file. If writing fails, a file that is already there stays whole.

        Raises:
            StorageError: if the file cannot be written.
        """
        saved = SavedBandit(
            policy=self._policy,
            asked=self._asked,
            seed=self._seed,
            memory=self._memory,
            chooser=self._chooser,
            task=self._task,
        )
        write_bandit(path, saved)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, policy: Policy | None = None, transfer: Source | None = None
    ) -> "Bandit":
        """Return the bandit that `save` wrote. Code is not saved: pass a policy or learner of your own again.

        Args:
            path: the file.
            policy: your own policy, if the bandit had one.
            transfer: your own learner, if the bandit had one.

        Raises:
            StorageError: if the file cannot be read, or is not a saved bandit.
            InputError: if your own policy or learner is missing, or `policy` is not the one that was saved.
        """
        saved = read_bandit(path, policy, transfer)
        bandit = cls(Arms(names=[0]), transfer="none")
        bandit._resume(saved)
        return bandit

    def _resume(self, saved: SavedBandit) -> None:
        self._policy, self._asked, self._seed, self._memory, self._chooser, self._task = saved
        self._episode = saved.memory.next_name()
        self._hold = saved.chooser.hold
        self._follows = isinstance(saved.chooser, Follower)

    def _task_of(self, arms: Arms | Space, space: Space | None, payoff: object, terms: Terms, control: AnyName) -> Task:
        if not isinstance(arms, Space):
            own = checked_arms(arms)
            if space is not None:
                own = admitted(own, space)
            position = None if control is None else own.position(control)
            placed_arms = placed_by_control(own, position)
            own_payoff = None if payoff is None else payoff_from(own, payoff)
            return Task(placed_arms, own_payoff, terms._replace(control=position, ranged=False))
        if space not in (None, arms):
            raise InputError("that is not this Bandit's space")
        if self._follows or payoff is not None:
            raise InputError("`detect_changes` and `payoff` need a list of arms, not a whole space")
        own = first_points(arms)
        place = None
        if control is not None:
            own, place = with_point(own, control)
        return Task(own, None, terms._replace(control=place, ranged=True))

    def _finish(self, task: Task, same_link: bool) -> None:
        chooser = self._chooser
        old = self._task
        chooser_class(task.arms, self._policy, task.terms)
        if isinstance(self._memory.source, Transfer) and task.arms is not old.arms:
            placed(self._memory.source, task.arms)  # refuse before anything changes
        chooser.flush()
        self._memory.add(
            [Past(old.arms, chooser.state.counts, chooser.state.log, old.terms.features, old.payoff)],
            chooser.is_surprising,
        )
        self._begin(task)
        if same_link:
            self._chooser.state.safeguards = chooser.state.safeguards
        if isinstance(chooser, Follower) and task.arms.names == old.arms.names:
            watch = self._following().watch
            watch.tracks.margins.line[0] = chooser.watch.tracks.margins.line[0]
            if same_link:
                watch.tracks = chooser.watch.tracks

    def _begin(self, task: Task, state: EpisodeState | None = None) -> None:
        memory = self._memory
        count = len(task.arms)
        seed = derived(self._seed, memory.finished)
        watch = fresh_watch(task.arms) if self._follows else None
        state = state or fresh_state(count)
        self._chooser = chooser_for(task, self._policy, memory.transfer, state, seed=seed, watch=watch)
        self._task = task
        self._episode = memory.next_name()
        self._hold = self._chooser.hold

    def _following(self) -> Follower:
        if not isinstance(self._chooser, Follower):
            raise InputError(NEEDS_FOLLOWING)
        return self._chooser

    def _position(self, arm: Name) -> int:
        if not self._task.terms.ranged:
            return self._task.arms.position(arm)
        arms, place = with_point(self._task.arms, arm)
        self._grow(arms)
        return place

    def _mask(self, allowed: Iterable[Name] | None) -> Bools | None:
        if self._task.terms.ranged and isinstance(allowed, Iterable) and not isinstance(allowed, str):
            places = list(map(self._position, allowed))
            allowed = [self.arms.names[place] for place in places]
        return mask_of(self.arms, allowed)

    def _refine(self) -> None:
        self._chooser.flush()
        self._grow(refined(self._task.arms, self._chooser.state.counts[0]))

    def _keep_points(self) -> None:
        """Add to the task the points that a search over a whole space has just added, even in a call that failed."""
        if self._task.terms.ranged:
            self._task = self._task._replace(arms=self._chooser.arms)

    def _grow(self, arms: Arms) -> None:
        if arms is not self._task.arms:
            self._chooser.end_hold()
            state = self._chooser.current_state()
            random = self._chooser.player.tally.rng[0]
            state.grow(len(arms))
            self._begin(self._task._replace(arms=arms), state)
            self._chooser.player.reseed(int(random))
