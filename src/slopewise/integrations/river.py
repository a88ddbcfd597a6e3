"""slopewise as a river bandit policy."""

from collections.abc import Sequence
from typing import Any

from river.bandit.base import Policy as RiverBase

from slopewise.bandit.bandit import Bandit
from slopewise.model import checks
from slopewise.model.arms import Arms, checked_arms
from slopewise.model.errors import InputError
from slopewise.model.history import History
from slopewise.model.outcomes import checked_outcome
from slopewise.model.pooling import squares_of
from slopewise.policies.base import Policy
from slopewise.transfer.registry import Source

__all__ = ["RiverPolicy"]


class RiverPolicy(RiverBase):
    """A Bandit behind river's `pull` and `update`.

    `update` takes what the arm paid, payoff × outcome. river's `evaluate` clones a policy for each of its
    episodes, so there nothing carries over but `history`; in your own loop, call `next_episode`.

    Args:
        arms: the arms, named by river's arm ids. If None, ids become arms of `family` as they come.
        family: the distribution of outcomes if `arms` is None: "bernoulli", "gaussian", "poisson" or "exponential".
        policy: the rule that chooses arms, as a name or a Policy.
        transfer: the method of learning from past episodes, as a name or an object.
        history: past episodes to learn from.
        seed: a whole number from 0 up, for repeatable choices.

    Raises:
        InputError: if `family` is neither the default nor that of `arms`, or a Bandit refuses the other arguments.
            Without `arms`, those are checked at the first `pull`.
    """

    def __init__(
        self,
        arms: Arms | None = None,
        family: str = "bernoulli",
        policy: str | Policy = "auto",
        transfer: str | Source = "auto",
        history: History | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__()
        if arms is not None and family not in ("bernoulli", checked_arms(arms).family):
            raise InputError(f"family is {family!r}, but the arms have {arms.family} rewards; state it in the arms")
        self.arms = arms
        self.family = family
        self.policy = policy
        self.transfer = transfer
        self.history = history
        self.seed = seed
        self._early: list[tuple[Any, float]] = []  # outcomes from before the arms were known
        self._bandit = None if arms is None else self._start(arms)

    def _start(self, arms: Arms) -> Bandit:
        bandit = Bandit(arms, policy=self.policy, transfer=self.transfer, history=self.history, seed=self.seed)
        for arm, reward in self._early:
            bandit.record(arm, reward)
        return bandit

    def _pull(self, arm_ids: Sequence[Any]) -> Any:
        if self._bandit is None:
            self._bandit = self._start(Arms(None, names=arm_ids, family=self.family))
        if tuple(arm_ids) == self._bandit.arms.names:
            return self._bandit.choose()  # a mask would end every hold
        return self._including(self._bandit, arm_ids).choose(arm_ids)

    def _including(self, bandit: Bandit, arm_ids: Sequence[Any]) -> Bandit:
        """Return a bandit that has these ids. Unless arms were stated, a new id is a new arm."""
        if self.arms is not None:
            return bandit
        new = [arm for arm in arm_ids if arm not in bandit.arms.names]
        if not new:
            return bandit
        arms = Arms(None, names=[*bandit.arms.names, *new], family=self.family)
        bandit.next_episode()
        past = bandit.history
        self._bandit = Bandit(arms, policy=self.policy, transfer=self.transfer, history=past[:-1], seed=self.seed)
        counts = past[-1:].counts[:, 0]
        for arm, trials, total, squares in zip(past.arms.names, *counts[:2], squares_of(counts), strict=True):
            self._bandit.record(arm, total, trials=int(trials), squares=squares)
        return self._bandit

    def update(self, arm_id: Any, reward: float) -> None:
        """Record the reward of one trial.

        Args:
            arm_id: the arm that was pulled. Unless `arms` were stated, a new id is a new arm.
            reward: what the arm paid, payoff × outcome. For an arm whose payoff is 0, the outcome itself.

        Raises:
            InputError: if the id is not among the stated arms, or the outcome is impossible in their family.
        """
        if self._bandit is None:
            checked_outcome(Arms(None, names=[arm_id], family=self.family), reward, 1, None)
            self._early.append((arm_id, reward))
        else:
            if self.arms is None:
                payoff = 1
            else:
                payoff = self.arms.payoff[self.arms.position(arm_id)]
            bandit = self._including(self._bandit, [arm_id])
            if payoff in (0, 1):
                bandit.record(arm_id, reward)
            else:
                bandit.record(arm_id, checks.number(reward, "the reward") / payoff)
        super().update(arm_id, reward)  # type: ignore[no-untyped-call, unused-ignore]

    def next_episode(self) -> None:
        """End this episode and start another that learns from it. river's own statistics are reset."""
        if self._bandit is not None:
            self._bandit.next_episode()
        super().__init__()
