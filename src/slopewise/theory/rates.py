"""Theorem 1's linear program, at any means: the cheapest pulls that rule out every worse arm."""

import math
from typing import NamedTuple

import numpy as np

from slopewise.model.evidence import Structure, needed_mean, testimony
from slopewise.model.jit import inner, kernel
from slopewise.model.types import Bools, Floats, Ints
from slopewise.theory.simplex import Program, empty_program, solve

ROUNDING = 1e-14  # a relative gap, or evidence, this small is a tie that rounding has broken


class Planner(NamedTuple):
    """The program's entries, kept from round to round because one pull changes few of them."""

    testimony: Floats  # [i, j]: evidence per pull of arm i against arm j
    known: Floats  # the means that `testimony` is for, then the best value and the variance
    members: Ints  # (2, K) scratch: the arms that are the program's variables, and its constraints
    program: Program


def empty_planner(size: int) -> Planner:
    return Planner(
        np.zeros((size, size)), np.full(size + 2, math.nan), np.zeros((2, size), np.int64), empty_program(size)
    )


@kernel
def hear(structure: Structure, means: Floats, best: float, variance: float, planner: Planner) -> None:
    """Bring `planner.testimony` up to date. A NaN in `planner.known` asks for all of it anew."""
    count, known = len(means), planner.known
    stale = best != known[count] or variance != known[count + 1]
    known[count], known[count + 1] = best, variance
    for arm in range(count):
        if stale or means[arm] != known[arm]:
            known[arm] = means[arm]
            for rival in range(count):
                needed = needed_mean(structure, rival, best)
                rate = math.inf if math.isinf(needed) else testimony(structure, means, variance, rival, needed, arm)
                planner.testimony[arm, rival] = rate if rate > ROUNDING or arm == rival else 0.0


@kernel
def exploration_rates(gains: Floats, allowed: Bools, planner: Planner, rates: Floats) -> float:
    """Fill `rates` with η, the pulls per unit of log t, and return the regret Σ gap × η.

    It solves for the means last given to `hear`. Best arms get an infinite rate, and arms that are
    not allowed take no part.
    """
    count, program, heard = len(rates), planner.program, planner.testimony
    variables = constraints = 0
    for arm in range(count):
        gap = planner.known[count] - gains[arm] * planner.known[arm]
        gap = gap if gap > ROUNDING * abs(planner.known[count]) else 0.0
        rates[arm] = math.inf if gap <= 0 and allowed[arm] else 0.0
        if gap > 0 and allowed[arm]:
            planner.members[0, variables], program.costs[variables] = arm, gap
            variables += 1
    coupled = False
    for variable in range(variables):
        rival, witnesses = planner.members[0, variable], 0
        for arm in range(count):
            if allowed[arm] and heard[arm, rival] > 0:
                # It is ruled out for free by one pull, or by a best arm, whose pulls cost nothing.
                witnesses += -count if math.isinf(heard[arm, rival]) or rates[arm] > 0 else 1
        if witnesses > 0:
            planner.members[1, constraints] = variable
            constraints += 1
            coupled |= witnesses > 1 or heard[rival, rival] <= 0
    return (
        _solve_coupled(planner, constraints, variables, rates) if coupled else _solve_apart(planner, constraints, rates)
    )


@inner
def _solve_apart(planner: Planner, constraints: int, rates: Floats) -> float:
    """Where each arm is its own only witness, the program is diagonal."""
    constant = 0.0
    for row in range(constraints):
        variable = planner.members[1, row]
        arm = planner.members[0, variable]
        rates[arm] = 1 / planner.testimony[arm, arm]
        constant += rates[arm] * planner.program.costs[variable]
    return constant


@inner
def _solve_coupled(planner: Planner, constraints: int, variables: int, rates: Floats) -> float:
    program, arms = planner.program, planner.members[0]
    for row in range(constraints):
        rival = arms[planner.members[1, row]]
        for variable in range(variables):
            program.table[row, variable] = planner.testimony[arms[variable], rival]
    constant = solve(program, constraints, variables)
    for variable in range(variables):
        rates[arms[variable]] = program.solution[variable]
    return constant
