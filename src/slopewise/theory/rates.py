"""Theorem 1's linear program, at any means: the cheapest pulls that rule out every worse arm."""

import math
from typing import NamedTuple

import numpy as np

from slopewise.compiled.jit import inner, kernel
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model.evidence import Structure, needed_mean, pull_divergence, shortfall
from slopewise.theory.simplex import Program, empty_program, solve

ROUNDING = 1e-14  # a relative gap, or evidence, this small is a tie that rounding has broken

# The bits of an arm's role in the program.
WORSE = 1  # pulling the arm costs regret
OPEN = 2  # the arm has yet to be ruled out
LINKED = 4  # the arm shares a constraint with another


class Planner(NamedTuple):
    """The program's entries, kept from round to round because one pull changes few of them."""

    divergences: Floats  # [i, j]: evidence per pull of arm i against arm j
    known: Floats  # the means that `divergences` is for, then the best value and the variance
    needed: Floats  # the mean at which each arm would be the best
    informs: Bools  # whether an arm's pulls are evidence against any other
    members: Ints  # (3, K) scratch: the arms that are the program's variables, its constraints, and every arm's role
    program: Program


def empty_planner(size: int) -> Planner:
    """Return a planner for `size` arms, which the first `update_divergences` fills."""
    return Planner(
        divergences=np.zeros((size, size)),
        known=np.full(size + 2, math.nan),
        needed=np.zeros(size),
        informs=np.zeros(size, np.bool_),
        members=np.zeros((3, size), np.int64),
        program=empty_program(size),
    )


@kernel
def update_divergences(structure: Structure, means: Floats, best: float, variance: float, planner: Planner) -> None:
    """Bring `planner.divergences` up to date."""
    count = len(means)
    known = planner.known
    sign = structure.sign
    stale = structure.online or best != known[count] or variance != known[count + 1]
    if stale:
        known[count] = best
        known[count + 1] = variance
        for rival in range(count):
            planner.needed[rival] = needed_mean(structure, rival, best)
    for arm in range(count):
        mean = means[arm]
        if stale or mean != known[arm]:
            known[arm] = mean
            informs = False
            for rival in range(len(structure.slack)):
                rate = 0.0
                if rival != arm and sign * (planner.needed[rival] - mean) > structure.slack[rival, arm]:
                    rate = pull_divergence(structure, means, variance, rival, planner.needed[rival], arm)
                    if not rate > ROUNDING:
                        rate = 0.0
                    informs |= rate > 0
                planner.divergences[arm, rival] = rate
            planner.informs[arm] = informs
            needed = planner.needed[arm]
            if math.isinf(needed):
                planner.divergences[arm, arm] = math.inf
            else:
                planner.divergences[arm, arm] = shortfall(structure, arm, mean, needed, variance)


@kernel
def exploration_rates(gains: Floats, allowed: Bools, planner: Planner, rates: Floats) -> float:
    """Fill `rates` with η, the pulls per unit of log t, and return the regret Σ gap × η.

    It solves for the means last given to `update_divergences`. Best arms get an infinite rate, and arms that are
    not allowed take no part. An arm that shares no evidence with another has the rate 1 / divergence, and needs no
    program.
    """
    count = len(rates)
    divergences = planner.divergences
    roles = planner.members[2]
    best = planner.known[count]
    constant = 0.0
    coupled = False
    for arm in range(count):
        gap = best - gains[arm] * planner.known[arm]
        own = divergences[arm, arm]
        coupled |= planner.informs[arm]
        if not allowed[arm]:
            rates[arm] = 0.0
            roles[arm] = 0
        elif gap <= ROUNDING * abs(best):
            rates[arm] = math.inf
            roles[arm] = 0
        else:
            if own > 0:
                rates[arm] = 1 / own
            else:
                rates[arm] = 0.0
            if own < math.inf:
                roles[arm] = WORSE | OPEN
            else:
                roles[arm] = WORSE
            constant += gap * rates[arm]
    if not coupled:
        return constant
    _link(allowed, planner, rates)
    _solve_linked(gains, planner, rates)
    constant = 0.0
    for arm in range(count):
        if roles[arm]:
            constant += (best - gains[arm] * planner.known[arm]) * rates[arm]
    return constant


@inner
def _link(allowed: Bools, planner: Planner, rates: Floats) -> None:
    """Mark as LINKED the arms whose rates depend on one another.

    An arm stops being OPEN if one pull of another rules it out, or if a best arm, whose pulls cost nothing, gives
    evidence against it. Each arm that stays OPEN is linked to the worse arms that give evidence against it.
    """
    count = len(rates)
    divergences = planner.divergences
    roles = planner.members[2]
    for arm in range(count):
        if planner.informs[arm] and allowed[arm]:
            free = math.inf if roles[arm] else ROUNDING
            for rival in range(count):
                if divergences[arm, rival] >= free and roles[rival]:
                    rates[rival] = 0.0
                    roles[rival] = WORSE
    for arm in range(count):
        if planner.informs[arm] and roles[arm]:
            for rival in range(count):
                if divergences[arm, rival] > 0 and roles[rival] & OPEN and rival != arm:
                    roles[arm] |= LINKED
                    roles[rival] |= LINKED


@inner
def _solve_linked(gains: Floats, planner: Planner, rates: Floats) -> None:
    """Solve the linear program over the LINKED arms, and write their `rates`."""
    count = len(rates)
    program = planner.program
    members = planner.members
    variables = constraints = 0
    for arm in range(count):
        if members[2, arm] & LINKED:
            members[0, variables] = arm
            program.costs[variables] = planner.known[count] - gains[arm] * planner.known[arm]
            variables += 1
            if members[2, arm] & OPEN:
                members[1, constraints] = arm
                constraints += 1
    if constraints == 0:
        return
    for row in range(constraints):
        for variable in range(variables):
            program.table[row, variable] = planner.divergences[members[0, variable], members[1, row]]
    solve(program, constraints, variables)
    for variable in range(variables):
        rates[members[0, variable]] = program.solution[variable]
