"""A policy bound to arms and a transfer, with the arrays that its step works on."""

import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from slopewise.model.arms import Arms, falling_order
from slopewise.model.chain import chain_order
from slopewise.model.errors import InputError
from slopewise.model.evidence import structure_of
from slopewise.model.history import between
from slopewise.model.jit import unchecked
from slopewise.model.smoothness import broad_prior
from slopewise.model.transfer import Mixture, Transfer, check_fits, has_bounds
from slopewise.model.types import Floats
from slopewise.policies.auto import auto_step
from slopewise.policies.base import Compiled, Policy, View
from slopewise.policies.imed import imed_step
from slopewise.policies.light import light_step, rates_of
from slopewise.policies.posterior import refresh
from slopewise.policies.state import (
    NOISE_SLOT,
    PROMISING,
    SLOTS,
    Decision,
    Posterior,
    Setup,
    State,
    Step,
    Tally,
    variance_now,
)
from slopewise.policies.stepping import entry_for
from slopewise.theory.rates import empty_planner

UNKNOWN_HORIZON = 2000.0
NO_PRIOR = Mixture(np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0, 0)), np.zeros((0, 0)))


def step_of(arms: Arms, policy: Policy, transfer: Transfer) -> Step | None:
    """The compiled step that plays this policy here; None for a user's own."""
    if not isinstance(policy, Compiled):
        return None
    # The default needs a prior, and only Bernoulli means have a range that is known before any reward.
    if policy.uses_prior and transfer._prior is None and (has_bounds(transfer) or arms.family != "bernoulli"):
        return imed_step
    return policy.step()


def setup_of(arms: Arms, policy: Policy, transfer: Transfer) -> Setup:
    check_fits(transfer, arms)
    step = step_of(arms, policy, transfer)
    prior = (transfer._prior or broad_prior(arms)) if step is auto_step else NO_PRIOR
    online = transfer.method == "online"
    structure = structure_of(arms, transfer if policy.uses_bounds and step is not auto_step else None)
    return Setup(
        np.array(list(policy.options().values()) if isinstance(policy, Compiled) else [], dtype=float),
        structure._replace(slack=np.zeros((len(arms), len(arms)))) if online else structure,
        arms.trend is not None,
        transfer._prior is not None or transfer._chain is not None,
        chain_order(arms) if step is light_step else falling_order(arms),
        rates_of(arms, transfer._chain).chains if step is light_step else np.zeros((0, 0, 0)),
        np.array(arms.distances) if online else np.zeros((0, 0)),
        prior,
        transfer._horizon or UNKNOWN_HORIZON,
        arms.variance or 0.0,
        transfer._variance,
    )


class Player:
    """One episode of one policy. Not safe to share between threads."""

    def __init__(self, arms: Arms, policy: Policy, transfer: Transfer, word: int, setup: Setup | None = None) -> None:
        self.arms, self.policy, self.transfer = arms, policy, transfer
        self.setup = setup_of(arms, policy, transfer) if setup is None else setup
        count, (parts, _, rank) = len(arms), self.setup.prior.factors.shape
        trials, totals, scatter, pending, pulls, means, scores = np.zeros((7, count))
        self.tally = Tally(
            trials,
            totals,
            scatter,
            pending,
            np.ones(count, np.bool_),
            np.array([word], np.uint64),
            pulls,
            means,
            scores,
        )
        centres, spreads, precisions, readings = np.zeros((4, parts, count))
        posterior = Posterior(
            self.setup.prior.log_weights.copy(),
            centres,
            spreads,
            precisions,
            readings,
            np.zeros((parts, rank + 1, rank)),
            np.zeros((4, count)),
        )
        solves = isinstance(policy, Compiled) and policy.solves_programs
        self.state = State(self.tally, posterior, empty_planner(count if solves else 0), np.zeros(SLOTS))
        self._entry: Callable[[Setup, State], Decision] | None = None  # found at the first decision
        self._generator = None if isinstance(policy, Compiled) else np.random.Generator(np.random.PCG64(word))

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_entry": None}  # machine code cannot be copied or sent to another process

    def decide(self) -> Decision:
        """The next arm among `tally.allowed`, how long to hold it, and why."""
        if self._entry is not None:
            return self._entry(self.setup, self.state)
        if self._generator is None:
            entry = entry_for(step_of(self.arms, self.policy, self.transfer))
            decision, self._entry = entry(self.setup, self.state), unchecked(entry)
            return decision
        tally = self.tally
        seen: list[Any] = [array.view() for array in (tally.trials, tally.totals, tally.pending, tally.allowed)]
        for array in seen:
            array.flags.writeable = False
        view = View(self.arms, self.transfer, seen[0], seen[1], seen[2], seen[3], self.variance(), self._generator)
        answer = self.policy.choose(view)
        arm, hold = answer if isinstance(answer, tuple) and len(answer) == 2 else (answer, 1)
        if not (isinstance(arm, numbers.Integral) and 0 <= int(arm) < len(self.arms) and tally.allowed[int(arm)]):
            raise InputError(
                f"the policy {self.policy.name} chose {arm!r}, which is not the position of an allowed arm"
            )
        if not (isinstance(hold, numbers.Integral) and int(hold) >= 1):
            raise InputError(f"the policy {self.policy.name} asked to hold for {hold!r} rounds; that must be 1 or more")
        return int(arm), int(hold), PROMISING

    def load_kernels(self) -> None:
        """Compile, or read from the cache, what `decide` needs. It uses up a decision's random numbers."""
        if self._generator is None:
            self.decide()

    def add(self, arm: int, trials: float, total: float, scatter: float = 0.0) -> None:
        tally = self.tally
        if self.arms.family == "gaussian":
            tally.scatter[arm] += scatter + between(tally.trials[arm], tally.totals[arm], trials, total)
        tally.trials[arm] += trials
        tally.totals[arm] += total

    def variance(self) -> float:
        return variance_now(self.setup, self.tally) if self.arms.family == "gaussian" else 1.0

    def weigh(self, trials: Any, totals: Floats, variance: float) -> Floats:
        """Start over from these counts, and return the log weight of each part of the prior."""
        self.tally.trials[:], self.tally.totals[:], self.state.memory[NOISE_SLOT] = trials, totals, 0.0
        return self.believe(variance).log_weights.copy()

    def believe(self, variance: float) -> Posterior:
        """The posterior, brought up to date."""
        state, structure = self.state, self.setup.structure
        refresh(structure.family, structure.sign, self.setup.prior, state.posterior, self.tally, state.memory, variance)
        return state.posterior

    def random_state(self) -> Any:
        """Plain values from which `resume` continues the same random stream."""
        return int(self.tally.rng[0]) if self._generator is None else self._generator.bit_generator.state

    def resume(self, random_state: Any) -> None:
        if self._generator is None:
            self.tally.rng[0] = random_state
        else:
            self._generator.bit_generator.state = random_state
