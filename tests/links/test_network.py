import numpy as np
import pytest
import twins

import slopewise as sw
from slopewise.links import angles


def test_fleet_records_and_chooses_as_single_links_would():
    rng, arms = np.random.default_rng(0), sw.Arms([1, 2, 3], payoff=[1, 2, 3], trend="decreasing")
    fleet, links = sw.Fleet(arms, 3, seed=0, share=False), [twins.WatchedLink(3) for _ in range(3)]
    for call in range(1200):
        ids, picks, sent = rng.integers(3, size=5), rng.integers(3, size=5), np.ones(5, int)
        wins = rng.binomial(sent, np.array([0.9, 0.6, 0.3] if call < 900 else [0.3, 0.1, 0.05])[picks])
        fleet.record(ids, picks, wins, sent if call % 2 else 1)
        for link, *outcome in zip(ids, picks, wins, sent, strict=True):
            links[link].record(*outcome)
    assert fleet.changes.tolist() == [link.changes for link in links]
    assert fleet.changes.min() > 0
    assert fleet._links.cells[..., :2].swapaxes(1, 2) == pytest.approx(
        np.array([[link.trials, link.totals] for link in links])
    )
    for beside_the_policy in (fleet._tracks.unprobed, fleet._links.pending, fleet._links.cells[..., 2:]):
        beside_the_policy[:] = 0
    for pick, link in zip(fleet.choose([0, 1, 2], [True] * 3), links, strict=True):
        assert pick in twins.light(arms, fleet._network.rates.chains, link.trials, link.totals)


def test_the_loops_for_calm_links_do_what_the_general_ones_do():
    rng, arms, ids = np.random.default_rng(0), sw.Arms([1, 2, 3], payoff=[1, 2, 3], trend="decreasing"), np.arange(50)
    calm, general = sw.Fleet(arms, 50, seed=0), sw.Fleet(arms, 50, seed=0)
    for call in range(600):
        picks = calm.choose(ids)
        assert picks.tolist() == general.chain(ids, 2)[:, 0].tolist()
        won = rng.random(50) < np.array([0.9, 0.8, 0.7] if call < 300 else [0.9, 0.2, 0.1])[picks]
        calm.record(ids, picks, won)
        general.record(ids, picks, won, np.ones(50))
    assert (np.array_equal(calm._links.cells, general._links.cells), calm.changes.sum() > 20) == (True, True)


def test_the_polynomials_match_the_functions():
    chances, turns = np.linspace(0, 1, 1001), np.linspace(-1, 2, 1001)
    assert list(map(angles.angle_of, chances)) == pytest.approx(np.arcsin(np.sqrt(chances)), abs=1e-10)
    assert list(map(angles.chance_of, turns)) == pytest.approx(np.sin(turns.clip(0, np.pi / 2)) ** 2, abs=1e-10)
