"""One decision maker, in memory."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from slopewise.live import allocation, saving
from slopewise.live.estimates import Estimates
from slopewise.live.explanation import Explanation, explain
from slopewise.live.tracker import Tracker
from slopewise.model import checks, pending
from slopewise.model.arms import Arms, checked_arms, mask_of
from slopewise.model.errors import TransferWarning
from slopewise.model.history import History, checked_outcome, matched
from slopewise.model.transfer import Transfer
from slopewise.model.types import AnyName, Bools, Name
from slopewise.policies.base import Policy
from slopewise.policies.player import Player
from slopewise.policies.posterior import misfit
from slopewise.policies.registry import as_policy
from slopewise.transfer.contradiction import SURPRISING, contradiction
from slopewise.transfer.memory import Memory
from slopewise.transfer.registry import Source, source_for

_NO_ARM: Any = object()
_ONE = 1
_PLAIN_NUMBERS = frozenset({float, int, bool, np.float64, np.int64})
FIRST_CHECK = 64  # trials before the episode is first held against its transfer; then at each doubling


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

    A Bandit is not safe to share between threads.

    >>> bandit = Bandit(Arms([1, 2, 3]), seed=0)
    >>> for _ in range(200):
    ...     arm = bandit.choose()
    ...     bandit.record(arm, arm == 2)
    >>> bandit.best()
    2
    """

    _latest: allocation.Split | tuple[int, int, Bools] | None  # a single choice is kept as (arm, reason, mask)

    def __init__(
        self,
        arms: Arms,
        *,
        policy: str | Policy = "auto",
        transfer: str | Source = "auto",
        history: History | None = None,
        seed: int | None = None,
        detect_changes: bool = False,
    ) -> None:
        self._arms, self._policy = checked_arms(arms), as_policy(policy)
        self._rng = np.random.default_rng(checks.seed_sequence(seed))
        self._memory = Memory(matched(history, arms), source_for(transfer, self._policy, arms))
        self._everything = np.ones(len(arms), np.bool_)
        self._patience, self._asked = pending.PATIENCE, transfer
        self._detect = checks.one_of(detect_changes, "detect_changes", (True, False))
        self._adds_up = arms.family == "bernoulli" and not detect_changes  # a hold's outcomes can wait in one sum
        self._begin()

    def __repr__(self) -> str:
        return f"<Bandit {self._policy.name} over {len(self._arms)} arms, in episode {self._episode!r}>"

    @property
    def arms(self) -> Arms:
        return self._arms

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
        return self._player.transfer

    def choose(self, allowed: Iterable[Name] | None = None) -> AnyName:
        """The name of the arm to try next, among `allowed` if given. It is pending until recorded."""
        if self._choices_left and allowed is None:
            self._choices_left -= 1
            return self._held
        return self._decide(allowed)

    def record(
        self, arm: Name, reward: float, *, trials: int = 1, episode: Name | None = None, squares: float | None = None
    ) -> None:
        """Report an outcome, before payoff; with `trials`, the sum of that many.

        Outcomes may come late, in any order, for arms that were not chosen, and for an earlier
        `episode`. A Gaussian sum needs `squares`, the sum of squared rewards, unless the arms state a variance.
        """
        # Most outcomes answer the arm being held, and need only be added up until the hold ends.
        if (
            self._records_left
            and type(reward) in _PLAIN_NUMBERS
            and 0.0 <= reward <= 1.0
            and trials is _ONE
            and episode is None
            and squares is None
            and (arm is self._held or (type(arm) is type(self._held) and arm == self._held))
        ):
            self._records_left -= 1
            self._sum += reward
        else:
            self._record(arm, reward, trials, episode, squares)

    def next_episode(self) -> None:
        """Keep what was learned and start a new task. Choices still pending are let go."""
        self._settle()
        player, tally = self._player, self._player.tally
        row = self._tracker.whole if self._tracker else np.array([tally.trials, tally.totals, tally.scatter])
        self._memory.add(self._episode, row, urgent=misfit(player.setup.prior, player.state.posterior) > SURPRISING)
        self._begin()

    def best(self) -> AnyName:
        """The arm of best estimated value. Asking does not count as a choice."""
        self._flush()
        return self._arms.names[Estimates(self._player).best(self._everything)]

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
        mask = self._everything if allowed is None else mask_of(self._arms, allowed)
        floor, most = allocation.limits(self._arms, n, min_share, max_share, caps, mask)
        self._settle()
        self._latest = split = allocation.split(self._player, int(n), floor, most, mask)
        self._player.tally.pending[:] += split.trials
        self._waiting = True
        self._patience = max(pending.PATIENCE, pending.BATCHES_OF_PATIENCE * float(n))
        self._warn_if_contradicted()
        return dict(zip(self._arms.names, split.trials.tolist(), strict=True))

    def explain(self) -> Explanation:
        """The latest `choose` or `allocate`, with the estimates as they now stand."""
        self._flush()
        return explain(self._player, self._latest_split(), self._everything)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write all state, the random state too. If this fails, a file already at `path` stays whole."""
        saving.save(self, path)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, policy: Policy | None = None, transfer: Source | None = None
    ) -> "Bandit":
        """The bandit that was saved at `path`. Code is not saved: pass a policy or learner of your own again."""
        return saving.load(cls, path, policy, transfer)

    def _latest_split(self) -> allocation.Split | None:
        return allocation.single(len(self._arms), *self._latest) if isinstance(self._latest, tuple) else self._latest

    def _begin(self) -> None:
        self._episode = self._memory.next_name()
        self._player = Player(self._arms, self._policy, self._memory.transfer, int(self._rng.integers(2**63)))
        self._latest = None
        self._tracker = Tracker(len(self._arms)) if self._detect else None
        if self._detect:
            self._player.setup = self._player.setup._replace(horizon=0.0)
        self._held: AnyName = _NO_ARM
        self._held_at = self._choices = self._choices_left = self._records = self._records_left = 0
        self._sum = self._recorded = 0.0
        self._next_check = float(FIRST_CHECK)
        self._waiting = True  # False only when it is known that nothing is pending

    def _decide(self, allowed: Iterable[Name] | None) -> AnyName:
        mask = self._everything if allowed is None else mask_of(self._arms, allowed)
        self._settle()
        if allowed is None:
            arm, hold, reason = self._player.decide()
        else:
            self._player.tally.allowed[:] = mask
            try:
                (arm, _, reason), hold = self._player.decide(), 1
            finally:
                self._player.tally.allowed[:] = True
        if self._recorded >= self._next_check:
            self._warn_if_contradicted()
        self._latest, self._held_at, self._held = (arm, reason, mask), arm, self._arms.names[arm]
        self._choices, self._choices_left = hold, hold - 1
        self._records = self._records_left = hold if self._adds_up else 0
        return self._held

    def _record(self, name: Name, reward: object, trials: object, episode: Name | None, squares: object) -> None:
        arm = self._arms.position(name)
        count, total, scatter = checked_outcome(self._arms, reward, trials, squares)
        if episode is not None and episode != self._episode:
            self._memory.amend(episode, arm, count, total, scatter)
            return
        if self._tracker and count:
            if self._tracker.sees_change(self._player, arm, count, total):
                self.next_episode()
            self._tracker.take(self._player, arm, count, total, scatter)
        # A hold was decided without this news, unless it is one of the outcomes that the hold expects.
        if arm == self._held_at and count == 1 and (self._records_left or not self._adds_up):
            self._flush()
            self._records = self._records_left = max(self._records_left - 1, 0)
        else:
            self._settle()
        self._take(arm, count, total, scatter)

    def _flush(self) -> None:
        """Move the hold's choices and outcomes so far into the tally."""
        chosen, answered = self._choices - self._choices_left, self._records - self._records_left
        self._choices, self._records = self._choices_left, self._records_left
        if chosen == answered and not self._waiting:  # the usual case: all was answered at once
            self._player.add(self._held_at, answered, self._sum)
            self._recorded, self._sum = self._recorded + answered, 0.0
            return
        self._player.tally.pending[self._held_at] += chosen
        self._waiting = True
        if answered:
            self._take(self._held_at, answered, float(self._sum), 0.0)
            self._sum = 0.0

    def _settle(self) -> None:
        """End the hold."""
        self._flush()
        self._choices = self._choices_left = self._records = self._records_left = 0

    def _take(self, arm: int, trials: int, total: float, scatter: float) -> None:
        self._player.add(arm, trials, total, scatter)
        self._waiting = pending.answer(self._player.tally.pending, arm, float(trials), self._patience)
        self._recorded += trials

    def _warn_if_contradicted(self) -> None:
        if self._next_check < float("inf") and not self._detect:
            conflict = contradiction(self._player)
            self._next_check = float("inf") if conflict else 2 * self._recorded
            if conflict:
                warnings.warn(f"slopewise: {conflict}", TransferWarning, stacklevel=4)
