import numpy as np
import pytest
import twins
from helpers import player_with

import slopewise as sw
from slopewise.model.evidence import structure_of
from slopewise.model.transfer import NOTHING
from slopewise.model.trends import falling_order
from slopewise.policies.tally import summarise
from slopewise.policies.trend import best_value, follow_trend


@pytest.mark.parametrize("goal", ["max", "min"])
@pytest.mark.parametrize("trend", [None, "increasing", "decreasing"])
def test_bounds_keep_to_the_trend_unless_trials_break_it(trend, goal):
    rng, sign, changed = np.random.default_rng(0), 1 if goal == "max" else -1, 0
    for _ in range(60):
        coords, trials, own, bounds = rng.random(5), rng.integers(0, 4, 5) ** 3, *rng.normal(2, 0.5, (2, 5))
        arms = sw.Arms(coords, payoff=rng.uniform(1, 2, 5), family="gaussian", variance=1, trend=trend, goal=goal)
        tally, kept = player_with(arms, sw.Thompson(), NOTHING, trials, trials * own).tally, sign * bounds
        summarise(tally)
        tally.scores[:] = kept
        if trend:
            order = np.argsort(coords * sign * (1 if trend == "decreasing" else -1))
            errors = np.where(trials > 0, np.maximum(trials, 1) ** -0.5, np.inf)
            kept[order] = twins.along_trend(kept[order], sign * own[order], errors[order])
        follow_trend(structure_of(arms, None), falling_order(arms), tally, 1.0)
        chosen = best_value(structure_of(arms, None), tally)
        assert tally.scores == pytest.approx(arms.payoff * kept, abs=1e-4)
        assert chosen == (arms.payoff * kept).argmax()
        changed += chosen != (arms.payoff * sign * bounds).argmax()
    assert changed > 5 or not trend
