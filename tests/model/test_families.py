import math

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from slopewise.model import families
from slopewise.model.arms import FAMILIES

chances = st.floats(1e-6, 1 - 1e-6)


@given(st.sampled_from(FAMILIES), chances, chances)
def test_divergence(family, p, q):
    assert families.divergence(FAMILIES.index(family), p, q, 2.0) == pytest.approx(
        twins.kl(family, p, q, 2), rel=1e-8, abs=1e-14
    )


def test_divergence_at_the_edges():
    pairs = [(0, 0.5), (1, 0.5), (0.5, 1), (0.5, 0), (0.5, 1.2), (1, 1)]
    expected = [math.log(2), math.log(2), math.inf, math.inf, math.inf, 0]
    assert [families.divergence(0, float(p), float(q), 1.0) for p, q in pairs] == pytest.approx(expected)


def test_latent_scales():
    means = np.array([0.01, 0.5, 0.9])
    for family, expected in enumerate([np.arcsin(np.sqrt(means)), means, np.sqrt(means), np.log(means)]):
        assert families.to_latent(family, means) == pytest.approx(expected)
        assert families.from_latent(family, expected) == pytest.approx(means)


def test_a_reading_moves_a_belief_to_the_conjugate_mean():
    assert math.sin(math.asin(0.5) + families.observe(0, math.asin(0.5), 12, 4, 3)) ** 2 == pytest.approx(6 / 16)


@pytest.mark.parametrize(
    ("family", "mean", "law"),
    [
        (0, 0.3, stats.bernoulli(0.3)),
        (1, 5.0, stats.norm(5, 2)),
        (2, 2.5, stats.poisson(2.5)),
        (2, 900.0, stats.poisson(900)),
        (3, 4.0, stats.expon(0, 4)),
    ],
)
def test_draws_follow_their_law(family, mean, law):
    draws = np.array([families.draw(family, mean, 4.0, np.uint64(7), place) for place in range(20_000)])
    cuts = law.ppf(np.linspace(0.05, 0.95, 10))
    assert (draws[:, None] <= cuts).mean(axis=0) == pytest.approx(law.cdf(cuts), abs=0.012)


@pytest.mark.parametrize("family", range(4))
def test_the_rules_for_arrays_are_those_of_the_kernels(family):
    rng = np.random.default_rng(0)
    means = np.append(rng.random(30), [0, 0.4, 0.4])
    others = np.append(rng.random(30), [0.3, 0.4, -1])
    expected = [families.divergence(family, *pair, 0.7) for pair in zip(means, others, strict=True)]
    assert families.divergences(family, means, others, 0.7) == pytest.approx(expected)
    trials = rng.integers(0, 9, 30) * 1.0
    cells = others[:30], rng.uniform(0.1, 50, 30), trials, trials * means[:30]
    expected = [families.surprise(family, *cell, 0.7) for cell in zip(*cells, strict=True)]
    assert families.surprises(family, *cells, 0.7) == pytest.approx(expected)
