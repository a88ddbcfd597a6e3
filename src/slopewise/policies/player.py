"""A policy bound to arms and a transfer, with the arrays that its step works on."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from slopewise.compiled.jit import unchecked
from slopewise.compiled.types import Floats, Ints
from slopewise.model.arms import Arms, family_code
from slopewise.model.errors import InputError
from slopewise.model.transfer import Transfer, Typical
from slopewise.policies.base import Compiled, Policy, Routine, View
from slopewise.policies.picks import PROMISING, Pick
from slopewise.policies.stepping import Split, Workspace, entry_for, grant, open_split, split_for
from slopewise.policies.tally import Tally, variance_now


class Player:
    """One episode of one policy. Not safe to share between threads."""

    def __init__(
        self,
        arms: Arms,
        policy: Policy,
        transfer: Transfer,
        seed: int,
        counts: Floats | None = None,
        pending: Floats | None = None,
        fading: bool = False,
    ) -> None:
        """Bind `policy` to `arms` and to a `transfer` that has been placed at them.

        `counts`, `(3, K)`, and `pending`, `(K,)`, are not copied, so their owner's changes show at once.
        """
        self.arms = arms
        self.policy = policy
        self.transfer = transfer
        if counts is None:
            counts = np.zeros((3, len(arms)))
        if pending is None:
            pending = np.zeros(len(arms))
        self.counts = counts
        pulls, means, scores = np.zeros((3, len(arms)))
        allowed = np.ones(len(arms), np.bool_)
        rng = np.array([seed], np.uint64)
        past_variance = (transfer.part(Typical) or Typical()).variance
        trials, totals, scatter = self.counts
        self.tally = Tally(
            trials=trials,
            totals=totals,
            scatter=scatter,
            pending=pending,
            allowed=allowed,
            rng=rng,
            pulls=pulls,
            means=means,
            scores=scores,
            stated_variance=arms.variance or 0.0,
            past_variance=past_variance,
        )
        self.routine: Routine | None = None  # of a compiled policy
        self.generator: np.random.Generator | None = None  # of a policy written in Python
        self._entry: Callable[[Workspace], Pick] | None = None  # found at the first decision
        if isinstance(policy, Compiled):
            routine = policy.routine(arms, transfer, fading)
            if routine.structure.online:
                distances = np.array(arms.distances)
            else:
                distances = np.zeros((0, 0))
            self.routine = routine
            self.work = Workspace(routine.structure, routine.own, self.tally, distances, np.zeros(1))
        else:
            self.generator = np.random.Generator(np.random.PCG64(seed))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_entry": None}  # machine code cannot be copied or sent to another process

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy of a view is an array of its own, so the tally is pointed at the counts again."""
        vars(self).update(state)
        self.tally = self.tally._replace(trials=self.counts[0], totals=self.counts[1], scatter=self.counts[2])
        if self.routine is not None:
            self.work = self.work._replace(tally=self.tally)

    def decide(self) -> Pick:
        """The next arm among `tally.allowed`, how long to hold it, and why."""
        if self._entry is not None:
            return self._entry(self.work)
        if self.routine is None:
            return self._ask()
        entry = entry_for(self.routine.step)
        pick = entry(self.work)
        self._entry = unchecked(entry)
        return pick

    def split(self, trials: Ints, most: Ints, n: int) -> Ints:
        """Bring `trials` up to `n`, and return the policy's last reason for each arm, or −1."""
        split = Split(n, trials, most, np.full(len(most), -1))
        if self.routine is not None:
            unchecked(split_for(self.routine.step))(self.work, split)
        else:
            left = open_split(self.tally, split)
            while left > 0:
                left = grant(self.tally, split, self._ask(), left)
        return split.picked

    def running_misfit(self) -> float | None:
        """Return `Belief.misfit` as of the policy's last step; None if it keeps no posterior of its own."""
        posterior = self.routine and self.routine.posterior
        if posterior is None:
            return None
        *learned, broad = (posterior.log_weights - posterior.prior.log_weights).tolist()
        if learned and posterior.variance[0]:
            return float(broad - max(learned))
        return 0.0

    def variance(self) -> float:
        return reward_variance_of(self.arms, self.transfer, self.counts)

    def reseed(self, seed: int) -> None:
        self.tally.rng[0] = seed
        if self.generator is not None:
            self.generator = np.random.Generator(np.random.PCG64(seed))

    def _ask(self) -> Pick:
        """Return the pick of a policy written in Python, after checking it."""
        assert self.generator is not None
        tally = self.tally
        seen: list[Any] = [array.view() for array in (tally.trials, tally.totals, tally.pending, tally.allowed)]
        for array in seen:
            array.flags.writeable = False
        trials, totals, pending, allowed = seen
        view = View(
            arms=self.arms,
            transfer=self.transfer,
            trials=trials,
            totals=totals,
            pending=pending,
            allowed=allowed,
            variance=self.variance(),
            rng=self.generator,
        )
        answer = self.policy.choose(view)
        name = self.policy.name
        arm: object = answer
        hold: object = 1
        if isinstance(answer, tuple) and len(answer) == 2:
            arm, hold = answer
        if not (isinstance(arm, numbers.Integral) and 0 <= int(arm) < len(self.arms) and tally.allowed[int(arm)]):
            raise InputError(f"the policy {name} chose {arm!r}, which is not the position of an allowed arm")
        if not (isinstance(hold, numbers.Integral) and int(hold) >= 1):
            raise InputError(f"the policy {name} asked to hold for {hold!r} rounds; that must be 1 or more")
        return int(arm), int(hold), PROMISING


def reward_variance_of(arms: Arms, transfer: Transfer, counts: Floats) -> float:
    if arms.family != "gaussian":
        return 1.0
    past = (transfer.part(Typical) or Typical()).variance
    return variance_now(family_code(arms), arms.variance or 0.0, past, counts[0], counts[2])
