import numpy as np
import pytest
import twins
from helpers import seeds
from hypothesis import given
from hypothesis import strategies as st

from slopewise.theory.simplex import empty_program, solve


@given(seeds, st.integers(1, 12), st.integers(1, 12), st.sampled_from(["dense", "degenerate", "scaled"]))
def test_simplex_agrees_with_highs(seed, rows, columns, kind):
    rng = np.random.default_rng(seed)
    table, costs = rng.random((rows, columns)), rng.random(columns) + 0.01
    if kind == "degenerate":  # repeated rows, equal costs, and many ties
        table, costs = rng.integers(2, size=(3, columns))[rng.integers(3, size=rows)].astype(float), np.ones(columns)
    if kind == "scaled":
        table *= 10.0 ** rng.integers(-4, 2, size=(rows, 1)) * (rng.random(table.shape) < 0.5)
    table[np.arange(rows), rng.integers(columns, size=rows)] += table.sum(axis=1) == 0
    program = empty_program(12)
    program.table[:rows, :columns], program.costs[:columns] = table, costs
    assert solve(program, rows, columns) == pytest.approx(twins.highs(costs, table)[0], rel=1e-7)
    assert (table @ program.solution[:columns] >= 1 - 1e-6).all()
    assert costs @ program.solution[:columns] == pytest.approx(twins.highs(costs, table)[0], rel=1e-7)
