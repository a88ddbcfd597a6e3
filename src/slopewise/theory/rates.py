"""Theorem 1's linear program, at any means: the cheapest pulls that rule out every worse arm."""

import math

from slopewise.model.evidence import Structure, needed_mean, testimony
from slopewise.model.jit import inner, kernel
from slopewise.model.types import Bools, Floats
from slopewise.theory.simplex import Program, solve


@kernel
def exploration_rates(
    structure: Structure, means: Floats, variance: float, allowed: Bools, program: Program, rates: Floats
) -> float:
    """Fill `rates` with η, the pulls per unit of log t, and return the regret Σ gap × η.

    Best arms get an infinite rate. Arms that are not allowed take no part.
    """
    best = -math.inf
    for arm in range(len(means)):
        if allowed[arm]:
            best = max(best, structure.gains[arm] * means[arm])
    variables = 0
    for arm in range(len(means)):
        gap = best - structure.gains[arm] * means[arm]
        rates[arm] = 0.0 if gap > 0 or not allowed[arm] else math.inf
        if gap > 0 and allowed[arm]:
            program.costs[variables] = gap
            variables += 1
    constraints = 0
    for rival in range(len(means)):
        if allowed[rival] and rates[rival] == 0:
            constraints += _fill_row(
                structure, means, variance, allowed, rates, rival, best, program.table[constraints]
            )
    constant = solve(program, constraints, variables)
    variable = 0
    for arm in range(len(means)):
        if allowed[arm] and rates[arm] == 0:
            rates[arm] = program.solution[variable]
            variable += 1
    return constant


@inner
def _fill_row(
    structure: Structure,
    means: Floats,
    variance: float,
    allowed: Bools,
    rates: Floats,
    rival: int,
    best: float,
    row: Floats,
) -> bool:
    """Write the constraint that rules out `rival`. False if it is ruled out for free."""
    needed = needed_mean(structure, rival, best)
    if math.isinf(needed):
        return False
    variable, informative = 0, False
    for arm in range(len(means)):
        if not allowed[arm]:
            continue
        rate = testimony(structure, means, variance, rival, needed, arm)
        if math.isinf(rate) or (rate > 0 and rates[arm] > 0):  # a best arm's pulls cost nothing
            return False
        if rates[arm] == 0:
            row[variable] = rate
            variable += 1
            informative |= rate > 0
    return informative
