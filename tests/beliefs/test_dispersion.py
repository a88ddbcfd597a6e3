import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st

from slopewise.beliefs.dispersion import STEPS, spread_ratio, weigh_excesses
from slopewise.model.arms import FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
def test_the_spread_of_single_trials_is_held_against_the_familys(family):
    rng = np.random.default_rng(0)
    cells = [rng.gamma(0.3, 2, size) for size in (1, 5, 40, 2, 17, 300)]
    counts = np.array([[len(cell), cell.sum(), len(cell) * cell.var()] for cell in cells]).reshape(2, 3, 3)
    counts = counts.swapaxes(1, 2).copy()
    seen = sum((len(cell) - 1) * cell.var(ddof=1) for cell in cells[1:])
    allowed = sum((len(cell) - 1) * twins.trial_variance(family, cell.mean(), 0.7) for cell in cells[1:])
    assert spread_ratio(FAMILIES.index(family), 0.7, counts) == pytest.approx(
        1 if family == "bernoulli" else seen / allowed
    )


def test_a_few_trials_say_nothing_of_their_spread():
    assert spread_ratio(FAMILIES.index("poisson"), 1.0, np.array([[[3.0, 2], [5, 1], [40, 9]]])) == 0


@given(st.floats(0, 5), st.floats(0.1, 30), st.floats(0.5, 2000))
def test_excesses_are_weighed_by_bayes_rule(ratio, excess, freedom):
    chances, (expected, dispersion) = np.zeros(STEPS), twins.excess_chances(ratio, excess * freedom, freedom)
    assert weigh_excesses(ratio, excess * freedom, freedom, chances) == pytest.approx(dispersion)
    assert chances == pytest.approx(expected, abs=1e-9)
