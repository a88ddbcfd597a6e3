import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st

from slopewise.inference.counts import plain_counts
from slopewise.inference.dispersion import excess_chances, variance_ratio
from slopewise.model.arms import FAMILIES, POISSON


@pytest.mark.parametrize("family", FAMILIES)
def test_the_spread_of_single_trials_is_held_against_the_familys(family):
    rng = np.random.default_rng(0)
    cells = [rng.gamma(0.3, 2, size) for size in (1, 5, 40, 2, 17, 300)]
    counts = np.array([[len(cell), cell.sum(), len(cell) * cell.var()] for cell in cells]).T
    seen = sum((len(cell) - 1) * cell.var(ddof=1) for cell in cells[1:])
    allowed = sum((len(cell) - 1) * twins.trial_variance(family, cell.mean(), 0.7) for cell in cells[1:])
    found = variance_ratio(FAMILIES.index(family), plain_counts(counts[None]), np.array([0.7]))
    assert found == pytest.approx(1 if family == "bernoulli" else seen / allowed)


def test_a_few_trials_say_nothing_of_their_spread():
    assert variance_ratio(POISSON, plain_counts(np.array([[[3.0, 2], [5, 1], [40, 9]]])), np.ones(1)) == 0


@given(st.floats(0, 5), st.floats(0.1, 30), st.floats(0.5, 2000))
def test_excesses_are_weighed_by_bayes_rule(ratio, excess, freedom):
    (chances,) = excess_chances(np.array([ratio]), np.array([excess * freedom]), np.array([freedom]))
    assert chances == pytest.approx(twins.excess_chances(ratio, excess * freedom, freedom)[0], abs=1e-9)
