"""A dense simplex for covering programs: minimise costs·x where table x ≥ 1 and x ≥ 0.

Costs are positive and the table is not negative, so the dual (maximise Σy where tableᵀ y ≤ costs)
starts feasible at y = 0 and needs no first phase. x is read off the dual's reduced costs.
"""

import math
from typing import NamedTuple

import numpy as np

from slopewise.compiled.jit import inner, kernel
from slopewise.compiled.types import Floats, Ints

LEAST_PIVOT = 1e-11  # rows and columns are scaled to 1 first, so tolerances are relative
LEAST_GAIN = 1e-12  # a column that gains less does not enter the basis
STALLS_BEFORE_BLAND = 20  # degenerate pivots in a row, after which Bland's rule prevents cycling


class Program(NamedTuple):
    """Room for a program of up to `size` constraints and variables, reused from solve to solve."""

    table: Floats  # (size, size): constraints × variables
    costs: Floats
    solution: Floats
    tableau: Floats  # (size + 1, size + 1): the dual, one row per variable, then the objective
    labels: Ints  # (2, size): which unknown each row and each column of the tableau stands for


def empty_program(size: int) -> Program:
    """Return the buffers for a program of up to `size` constraints and variables."""
    return Program(
        np.zeros((size, size)),
        np.zeros(size),
        np.zeros(size),
        np.zeros((size + 1, size + 1)),
        np.zeros((2, size), np.int64),
    )


@kernel
def solve(program: Program, constraints: int, variables: int) -> float:
    """Solve the top left corner of `program` into `program.solution`, and return the least cost.

    The cost is infinite if some constraint has no positive entry.
    """
    tableau = program.tableau
    labels = program.labels
    unit = _load(program, constraints, variables)
    if math.isinf(unit):
        return math.inf
    stalls = 0
    for _ in range(100 * (constraints + variables) + 100):
        column = _entering(tableau, labels, variables, constraints, stalls > STALLS_BEFORE_BLAND)
        if column < 0:
            break
        row = _leaving(tableau, labels, variables, constraints, column)
        if row < 0:
            break
        if tableau[row, constraints] <= LEAST_PIVOT:
            stalls = stalls + 1
        else:
            stalls = 0
        _pivot(tableau, variables, constraints, row, column)
        labels[0, row], labels[1, column] = labels[1, column], labels[0, row]
    for column in range(constraints):
        variable = labels[1, column] - constraints
        if variable >= 0:
            program.solution[variable] = max(tableau[variables, column], 0.0) * unit / program.costs[variable]
    return float(tableau[variables, constraints] * unit)


@inner
def _load(program: Program, constraints: int, variables: int) -> float:
    """Fill the tableau, scaled so that each column's largest entry is 1. Returns the objective's unit."""
    tableau = program.tableau
    unit = 0.0
    for i in range(variables):
        program.solution[i] = 0.0
        program.labels[0, i] = constraints + i
        tableau[i, constraints] = 1.0
    for j in range(constraints):
        largest = 0.0
        for i in range(variables):
            tableau[i, j] = program.table[j, i] / program.costs[i]
            largest = max(largest, tableau[i, j])
        if largest <= 0:
            return math.inf
        scale = 1 / largest
        for i in range(variables):
            tableau[i, j] *= scale
        tableau[variables, j] = -scale
        program.labels[1, j] = j
        unit = max(unit, scale)
    for j in range(constraints):
        tableau[variables, j] /= unit
    tableau[variables, constraints] = 0.0
    return unit


@inner
def _entering(tableau: Floats, labels: Ints, rows: int, columns: int, bland: bool) -> int:
    """The column that gains most or, under Bland's rule, which cannot cycle, the first that gains."""
    chosen = -1
    for j in range(columns):
        if tableau[rows, j] < -LEAST_GAIN:
            if chosen < 0:
                is_better = True
            elif bland:
                is_better = labels[1, j] < labels[1, chosen]
            else:
                is_better = tableau[rows, j] < tableau[rows, chosen]
            if is_better:
                chosen = j
    return chosen


@inner
def _leaving(tableau: Floats, labels: Ints, rows: int, columns: int, column: int) -> int:
    """Return the row that the ratio test picks, with ties going to the least label, or -1 if there is none."""
    chosen = -1
    least = math.inf
    for i in range(rows):
        if tableau[i, column] > LEAST_PIVOT:
            ratio = max(tableau[i, columns], 0.0) / tableau[i, column]
            if ratio < least or (ratio == least and labels[0, i] < labels[0, chosen]):
                chosen = i
                least = ratio
    return chosen


@inner
def _pivot(tableau: Floats, rows: int, columns: int, row: int, column: int) -> None:
    """Exchange the row's basic unknown with the column's, in place."""
    pivot_row = tableau[row]
    inverse = 1 / pivot_row[column]
    pivot_row[column] = 1.0
    for j in range(columns + 1):
        pivot_row[j] *= inverse
    for i in range(rows + 1):
        other = tableau[i]
        factor = other[column]
        if i != row and factor != 0:
            other[column] = 0.0
            for j in range(columns + 1):
                other[j] -= factor * pivot_row[j]
