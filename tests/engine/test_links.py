import numpy as np
import pytest
import twins

import slopewise as sw


def test_fleet_records_and_chooses_as_single_links_would():
    rng, arms = np.random.default_rng(0), sw.Arms([1, 2, 3], payoff=[1, 2, 3], trend="decreasing")
    fleet, links = sw.Fleet(arms, 3, seed=0, share=False), [twins.WatchedLink(3) for _ in range(3)]
    for call in range(600):
        ids, picks, sent = rng.integers(3, size=5), rng.integers(3, size=5), rng.integers(1, 9, size=5)
        wins = rng.binomial(sent, np.array([0.9, 0.6, 0.3] if call < 300 else [0.5, 0.2, 0.1])[picks])
        fleet.record(ids, picks, wins, sent)
        for link, *outcome in zip(ids, picks, wins, sent, strict=True):
            links[link].record(*outcome)
    assert fleet.changes.tolist() == [link.changes for link in links]
    assert fleet.changes.min() > 0
    assert fleet._links.counts[:, :2] == pytest.approx(np.array([[link.trials, link.totals] for link in links]))
    for pick, link in zip(fleet.choose([0, 1, 2], [True] * 3), links, strict=True):
        assert pick in twins.light(arms, fleet._rates.chains, link.trials, link.totals)
