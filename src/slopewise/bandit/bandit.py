"""One decision maker, in memory."""

import os
import warnings
from collections.abc import Iterable, Mapping

import numpy as np
from numpy.typing import ArrayLike

from slopewise.bandit.policies import as_policy
from slopewise.bandit.snapshot import SavedBandit, read_bandit, write_bandit
from slopewise.compiled.rng import derived
from slopewise.compiled.types import Floats
from slopewise.episode.contradiction import warn_of
from slopewise.episode.core import EpisodeCore
from slopewise.episode.decision import Request
from slopewise.episode.explanation import Explanation
from slopewise.episode.past import Past
from slopewise.episode.state import fresh_state
from slopewise.model import checks
from slopewise.model.arms import Arms, checked_arms, has_payoffs, mask_of, paid, payoff_from
from slopewise.model.features import Features, checked_features
from slopewise.model.history import History, checked_outcome, matched
from slopewise.model.names import AnyName, Name
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Policy
from slopewise.transfer.features import adapted
from slopewise.transfer.memory import Memory
from slopewise.transfer.registry import Source, source_for

_ONE = 1
_PLAIN_NUMBERS = frozenset({int, bool, np.float64, np.int64})


class Bandit:
    """Chooses arms, one episode after another, and learns from each episode for the next.

    Args:
        arms: the problem.
        policy: "auto", "imed", "del", "thompson", "klucb", "ossb", "cklucb", "light", or a Policy.
        transfer: a learner (a name, an object or a function of a History), applied again as
            episodes finish; or a fixed transfer.
        history: past episodes, matched to `arms` by name.
        seed: makes the choices repeatable within one release.
        detect_changes: forget slowly, and end the episode when the rewards jump.
        features: what is known of the first episode: names, each with a number, a text or None.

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
        arms: Arms,
        *,
        policy: str | Policy = "auto",
        transfer: str | Source = "auto",
        history: History | None = None,
        seed: int | None = None,
        detect_changes: bool = False,
        features: Features | None = None,
    ) -> None:
        self._arms, self._policy = checked_arms(arms), as_policy(policy)
        self._seed, self._asked = checks.entropy(seed), transfer
        self._memory = Memory(matched(history, arms), source_for(transfer, self._policy, arms))
        if history is not None and history.payoffs is not None and not has_payoffs(arms):
            message = "the history's episodes have payoffs of their own, but each of these arms pays 1"
            warnings.warn(f"{message}; give this episode's to `Arms`, or to `next_episode`", stacklevel=2)
        self._begin(checks.one_of(detect_changes, "detect_changes", (True, False)), None, checked_features(features))

    def __repr__(self) -> str:
        return f"<Bandit {self._policy.name} over {len(self._arms)} arms, in episode {self._episode!r}>"

    @property
    def arms(self) -> Arms:
        """With the present episode's payoffs."""
        return self._core.arms

    @property
    def episode(self) -> int:
        """The present episode's name, which `record(..., episode=)` takes after it has ended."""
        return self._episode

    @property
    def history(self) -> History:
        """The finished episodes, starting with any that were handed in."""
        return self._memory.history()

    @property
    def transfer(self) -> Transfer:
        """What the present episode inherited."""
        return self._core.transfer

    def choose(
        self, allowed: Iterable[Name] | None = None, now: float | None = None, hint: float | None = None
    ) -> AnyName:
        """The name of the arm to try next, among `allowed` if given. It is pending until recorded.

        `now` and `hint` are as for a link of a Fleet, and need `detect_changes`.
        """
        hold = self._hold
        if hold.choices_left > 0.0 and allowed is None and now is None and hint is None:
            hold.choices_left -= 1.0
            return hold.name
        mask = mask_of(self._arms, allowed)
        if now is not None or hint is not None:
            self._core.prepare(now, hint)
        name = self._core.choose(mask)
        warn_of(self._core.new_contradiction())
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
    ) -> None:
        """Report an outcome, before payoff; with `trials`, the sum of that many.

        Outcomes may come late, in any order, for arms that were not chosen, and for an earlier
        `episode`. A Gaussian sum needs `squares`, the sum of squared rewards, unless the arms state a variance.

        Arms are compared within a `period`, such as a day; by default, what is recorded between two calls of
        `allocate` forms one. With `trials=0` the reward is a late outcome of that period's trials, or a refund.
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
        ):
            hold.records_left -= 1.0
            hold.total += reward
            return
        place, outcome = self._arms.position(arm), checked_outcome(self._arms, reward, trials, squares)
        if episode is not None and episode != self._episode:
            self._memory.amend(episode, place, outcome, period)
            return
        worth, over = self._core.observe(place, outcome, period, now)
        if over:
            self._finish(self._payoff, self._features, same_link=True)
        self._core.record(place, outcome, period, worth)

    def cancel(self, arm: Name, *, trials: int = 1) -> None:
        """Say that pending trials of an arm will never be reported."""
        self._core.cancel(self._arms.position(arm), checks.whole(trials, "trials"))

    def next_episode(
        self, *, payoff: ArrayLike | Mapping[Name, float] | None = None, features: Features | None = None
    ) -> None:
        """Keep what was learned and start a new task. Choices still pending are let go.

        `payoff` and `features` are the new task's. Without them it has the arms' payoffs, and no features.
        """
        self._finish(None if payoff is None else payoff_from(self._arms, payoff), checked_features(features), False)

    def _finish(self, payoff: Floats | None, features: Features, same_link: bool) -> None:
        self._core.flush()
        state = self._core.state
        self._memory.add([Past(state.counts, state.log, self._features, self._payoff)], self._core.is_surprising)
        self._begin(state.watch is not None, payoff, features)
        if state.watch is not None and (watch := self._core.state.watch) is not None:
            watch.hints, watch.tracks = state.watch.hints, state.watch.tracks if same_link else watch.tracks

    def best(self, allowed: Iterable[Name] | None = None) -> AnyName:
        """The arm of best estimated value, among `allowed` if given. Asking does not count as a choice."""
        return self._arms.names[self._core.best(mask_of(self._arms, allowed))]

    def allocate(
        self,
        n: int,
        *,
        min_share: float = 0,
        max_share: float = 1,
        caps: Mapping[Name, int] | None = None,
        allowed: Iterable[Name] | None = None,
    ) -> dict[AnyName, int]:
        """Whole trials for each arm that sum to `n`. Like choices, they are pending until recorded.

        `min_share` and `max_share` bound every allowed arm's share; `caps` gives single arms a most trials.
        """
        decision = self._core.split(Request(n, min_share, max_share, caps), mask_of(self._arms, allowed))
        self._core.state.expect(decision)
        self._core.state.open_period()
        warn_of(self._core.new_contradiction(now=True))
        return dict(zip(self._arms.names, decision.trials.tolist(), strict=True))

    def explain(self, allowed: Iterable[Name] | None = None) -> Explanation:
        """The latest `choose` or `allocate`, with the estimates as they now stand.

        The winner is sought among `allowed`, by default the arms that the decision was allowed.
        """
        return self._core.explain(mask_of(self._arms, allowed))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all state, the random state too. If this fails, a file already at `path` stays whole."""
        write_bandit(
            path,
            SavedBandit(self._policy, self._asked, self._seed, self._memory, self._core, self._features, self._payoff),
        )

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, policy: Policy | None = None, transfer: Source | None = None
    ) -> "Bandit":
        """The bandit that was saved at `path`. Code is not saved: pass a policy or learner of your own again."""
        saved = read_bandit(path, policy, transfer)
        watched = saved.core.state.watch is not None
        bandit = cls(
            saved.memory.arms, policy=saved.policy, transfer=saved.asked, seed=saved.seed, detect_changes=watched
        )
        bandit._resume(saved)
        return bandit

    def _resume(self, saved: SavedBandit) -> None:
        self._memory, self._episode, self._features, self._payoff = (
            saved.memory,
            saved.memory.next_name(),
            saved.features,
            saved.payoff,
        )
        self._core, self._hold = saved.core, saved.core.hold

    def _begin(self, watched: bool, payoff: Floats | None, features: Features) -> None:
        memory, arms, self._payoff, self._features = self._memory, self._arms, payoff, features
        self._episode, word = memory.next_name(), derived(self._seed, memory.finished)
        transfer = adapted(memory.transfer, features)
        self._core = EpisodeCore(paid(arms, payoff), self._policy, transfer, fresh_state(len(arms), watched), word)
        self._hold = self._core.hold
