import numpy as np
import pytest
import twins

import slopewise as sw
from slopewise.links import angles, hints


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
    for beside_the_policy in (fleet._links.unprobed, fleet._links.pending, fleet._links.cells[..., 2:]):
        beside_the_policy[:] = 0
    for pick, link in zip(fleet.choose([0, 1, 2], [True] * 3), links, strict=True):
        assert pick in twins.light(arms, fleet._network.rates.chains, link.trials, link.totals)


def test_a_tracked_link_records_and_chooses_as_its_twin():
    groups, payoff, rng = [1, 1, 1, 2, 2, 2], np.array([1, 2, 3, 2.1, 4, 6]), np.random.default_rng(0)
    arms = sw.Arms(payoff, payoff=payoff, groups=groups, trend="decreasing")
    fleet, twin, picks = sw.Fleet(arms, 1, seed=0, share=False), twins.TrackedLink(6), [2]
    for record in range(500):
        wins = 8 * (3.5 + 3 * np.sin(record / 12) + rng.normal(0, 0.3) > payoff[picks[-1]])
        fleet.record([0], picks[-1:], [wins], 8)
        twin.record(picks[-1], wins, 8)
        picks.append(fleet.choose([0])[0])
        assert picks[-1] == twin.choose(groups, payoff)
    assert fleet._tracks.recent[0] == pytest.approx(np.stack([twin.trials, twin.totals], axis=1), abs=1e-3)
    assert len(set(picks)) == 6


@pytest.mark.parametrize(("unit", "origin"), [(1, 0), (-1e-6, 5), (1e9, -1e12)])
def test_shared_counts_lie_at_their_readings_on_any_scale(unit, origin):
    """The bins widen several times on the way, and one reading is wild."""
    table, rng = hints.no_hints(1), np.random.default_rng(0)
    readings = np.concatenate([[0, 0.01], rng.uniform(-20, 20, 3000), [1e9], rng.uniform(-20, 20, 100)])
    for reading in readings:
        hints.hear(table, own := np.zeros(hints.OWN), origin + unit * reading)
        hints.teach(table, own, 0, 1.0, float(reading > 5))
    centres = (table.scale[hints.LOW] + table.scale[hints.WIDTH] * np.arange(hints.BINS) - origin) / unit
    clear = (np.abs(centres) < 19) & (np.abs(centres - 5) > 1.5)
    assert clear.sum() > 25
    assert table.counts[clear, 1, 0] / table.counts[clear, 0, 0] == pytest.approx(1.0 * (centres[clear] > 5), abs=0.15)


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
