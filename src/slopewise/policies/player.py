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
from slopewise.policies.base import Compiled, Policy, View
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
        word: int,
        counts: Floats | None = None,
        pending: Floats | None = None,
        fading: bool = False,
    ) -> None:
        """It plays on `counts` and `pending` themselves, so their owner's changes show at once.

        `transfer` has been placed at `arms`.
        """
        self.arms = arms
        self.policy = policy
        self.transfer = transfer
        self.counts = np.zeros((3, len(arms))) if counts is None else counts
        pending = np.zeros(len(arms)) if pending is None else pending
        pulls, means, scores = np.zeros((3, len(arms)))
        allowed = np.ones(len(arms), np.bool_)
        words = np.array([word], np.uint64)
        variances = arms.variance or 0.0, (transfer.part(Typical) or Typical()).variance
        trials, totals, scatter = self.counts
        self.tally = Tally(trials, totals, scatter, pending, allowed, words, pulls, means, scores, *variances)
        self.routine = routine = policy.routine(arms, transfer, fading) if isinstance(policy, Compiled) else None
        self.generator = np.random.Generator(np.random.PCG64(word)) if routine is None else None
        self._entry: Callable[[Workspace], Pick] | None = None  # found at the first decision
        if routine is not None:
            distances = np.array(arms.distances) if routine.structure.online else np.zeros((0, 0))
            self.work = Workspace(routine.structure, routine.own, self.tally, distances, np.zeros(1))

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
        return broad - max(learned) if learned and posterior.variance[0] else 0.0

    def variance(self) -> float:
        return reward_variance_of(self.arms, self.transfer, self.counts)

    def reseed(self, word: int) -> None:
        self.tally.rng[0] = word
        if self.generator is not None:
            self.generator = np.random.Generator(np.random.PCG64(word))

    def _ask(self) -> Pick:
        assert self.generator is not None
        tally = self.tally
        seen: list[Any] = [array.view() for array in (tally.trials, tally.totals, tally.pending, tally.allowed)]
        for array in seen:
            array.flags.writeable = False
        view = View(self.arms, self.transfer, seen[0], seen[1], seen[2], seen[3], self.variance(), self.generator)
        answer = self.policy.choose(view)
        name = self.policy.name
        arm, hold = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, 1)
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
