import numpy as np
import pytest
import twins
from helpers import seeds
from hypothesis import given
from hypothesis import strategies as st

import slopewise as sw
from slopewise.model.evidence import evidence
from slopewise.model.slopes import steepest_slopes


@given(seeds, st.sampled_from(["max", "min"]), st.sampled_from([None, "decreasing", "increasing"]))
def test_evidence_and_slopes(seed, goal, trend):
    rng = np.random.default_rng(seed)
    arms = sw.Arms(rng.random(6), payoff=rng.uniform(1, 2, 6), goal=goal, trend=trend)
    trials, means = rng.integers(1, 50, 6), rng.random(6)
    worse = twins.values(arms, means) < twins.values(arms, means).max()
    assert evidence(arms, sw.Lipschitz(1), trials, means)[worse] == pytest.approx(
        twins.evidence(arms, trials, means, 1)[worse], abs=1e-9
    )
    means[0] = np.nan
    assert steepest_slopes(arms, means[None])[0] == pytest.approx(twins.steepest(arms, means))
