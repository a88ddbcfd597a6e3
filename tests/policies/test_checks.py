import numpy as np
import pytest
import twins
from helpers import player_with

import slopewise as sw
from slopewise.model.evidence import structure_of
from slopewise.model.transfer import NOTHING, Mixture
from slopewise.policies.checks import Prospects, rounds_ahead, suspect
from slopewise.policies.posterior import empty_posterior, refresh
from slopewise.policies.tally import summarise


def test_the_arm_checked_is_the_one_furthest_short_of_its_bar():
    rng, picks = np.random.default_rng(0), []
    for _ in range(150):
        arms, means = sw.Arms(range(5), payoff=rng.uniform(1, 1.5, 5)), rng.uniform(0.05, 0.5, 5)
        # A prior that is sure of itself, so that the means stay what they are.
        prior = Mixture(np.zeros(1), np.arcsin(np.sqrt(means))[None], np.zeros((1, 5, 1)), np.full((1, 5), 1e-12))
        trials, pending = rng.integers(0, 14, 5), rng.integers(0, 2, 5)
        tally = player_with(arms, sw.Thompson(), NOTHING, trials, rng.binomial(trials, means)).tally
        tally.pending[:], posterior = pending, empty_posterior(arms, prior)
        summarise(tally)
        refresh(posterior, tally.trials, tally.totals, np.zeros(5), 1.0)
        chances, ahead, luck = rng.uniform(0, 0.02, 5), 10 ** rng.uniform(1, 4), rng.random(1)
        short = twins.shortfalls_of_checks(means, arms.payoff, chances, ahead, luck[0], trials, tally.means, pending)
        prospects = Prospects(1000.0, True, chances, luck)
        picks.append(suspect(structure_of(arms, None), posterior, prospects, tally, 1.0, ahead))
        assert picks[-1] == (short.argmax() if short.max() > 0 else -1)
    assert set(picks) == {-1, 0, 1, 2, 3, 4}


@pytest.mark.parametrize(
    ("horizon", "learned", "rounds", "ahead"),
    [
        (1000, True, 100, 900),
        (1000, True, 1000, 55),
        (1000, True, 2000, 650),
        (1000, False, 900, 320),
        (0, True, 9, 400),
    ],
)
def test_the_rounds_ahead(horizon, learned, rounds, ahead):
    assert rounds_ahead(Prospects(horizon, learned, np.zeros(0), np.zeros(1)), rounds) == pytest.approx(ahead)
