"""No link is left on a bad rate, on synthetic channels and events drawn at random."""

from collections import deque

import numpy as np
import pytest

import slopewise as sw

LINKS = 20


def storm(seed, limit):
    """Each link's share of its best throughput, and its losses, in the last 600 packets of each stretch."""
    rng = np.random.default_rng(seed)
    rates = np.geomspace(6, 150, rng.choice([8, 12, 20]))
    late, collisions, is_hinted = rng.choice([0, 4, 100]), rng.choice([0, 0.06]), rng.random() < 0.5
    fleet = sw.Fleet(sw.Arms(rates, payoff=rates, trend="decreasing"), LINKS, max_failure=limit, seed=seed)
    ids, waiting, edges, figures = np.arange(LINKS), deque(), np.full(LINKS, 0.9 * len(rates)), []

    def send(delivery):
        picks = fleet.choose(ids, hints=edges + rng.normal(size=LINKS) if is_hinted else None)
        waiting.append((picks, rng.random(LINKS) < delivery[ids, picks]))
        if len(waiting) > late:
            fleet.record(ids, *waiting.popleft())
        return picks

    for _ in range(3):
        delivery = (1 - collisions) / (1 + np.exp(24 / len(rates) * (np.arange(len(rates)) - edges[:, None])))
        picks = np.array([send(delivery) for _ in range(2000)])[-600:]
        best = (delivery * rates * (delivery >= 1 - (limit or 1))).max(axis=1)
        figures.append([(delivery * rates)[ids, picks].mean(axis=0) / best, 1 - delivery[ids, picks].mean(axis=0)])
        is_hit = rng.random(LINKS) < 0.5
        for _ in range(rng.choice([0, 400])):
            send(delivery * ~is_hit[:, None])
        edges = np.where(is_hit, rng.uniform(0.3, 1, LINKS) * len(rates), edges)
    return np.hstack(figures)


@pytest.mark.parametrize("seed", range(6))
def test_no_link_is_stranded(seed):
    shares, _ = storm(seed, None)
    assert shares.min() > 0.6


@pytest.mark.filterwarnings("ignore:no rate keeps")
@pytest.mark.parametrize("seed", range(4))
def test_a_limit_is_kept_at_little_cost(seed):
    shares, losses = storm(seed, 0.1)
    assert np.quantile(shares, 0.05) > 0.6
    assert losses.max() < 0.16


def test_a_calm_link_probes_the_next_rate_up_within_a_bounded_time():
    rates = np.array([6.0, 12, 24, 48])
    fleet, picks = sw.Fleet(sw.Arms(rates, payoff=rates, trend="decreasing"), 1, seed=0), []
    for _ in range(12_000):
        picks.append(pick := fleet.choose([0])[0])
        fleet.record([0], [pick], [float(pick < 2)])
    probes = np.flatnonzero(np.array(picks) > 1)
    assert np.diff(probes).max() <= 500
    assert len(probes) < 120


RATES = np.array([6.0, 9, 12, 18, 24, 36, 48, 54])
TREND = sw.Arms(RATES, payoff=RATES, trend="decreasing")


def curves(width=1.0, lowest=8):
    """Return the delivery of each rate on links of many strengths, whose cliffs are so many decibels wide."""
    thresholds = np.array([2, 4, 6, 9, 12, 16, 20, 22])
    return 1 / (1 + np.exp((thresholds - np.linspace(lowest, 26, LINKS)[:, None]) / width))


def steady(fleet, delivery, packets=1, hints=lambda rng: None):
    """Return each link's share of its best throughput, and its losses, in the last 1,000 of 3,000 records."""
    rng = np.random.default_rng(0)
    ids = np.arange(LINKS)
    picks = []
    for _ in range(3000):
        picks.append(fleet.choose(ids, hints=hints(rng)))
        fleet.record(ids, picks[-1], rng.binomial(packets, delivery[ids, picks[-1]]), packets)
    throughput = delivery * fleet.arms.payoff
    late = picks[-1000:]
    return throughput[ids, late].mean(axis=0) / throughput.max(axis=1), 1 - delivery[ids, late].mean(axis=0)


@pytest.mark.parametrize("packets", [1, 16])
def test_a_limit_is_kept_without_a_trend(packets):
    fleet = sw.Fleet(sw.Arms(RATES, payoff=RATES), LINKS, max_failure=0.05, seed=0)
    _, losses = steady(fleet, curves(), packets)
    assert losses.max() < 0.08


@pytest.mark.filterwarnings("ignore:no rate keeps")
def test_a_limit_is_kept_where_the_first_group_is_the_weaker():
    arms = sw.Arms(RATES, payoff=np.tile(RATES[::2], 2), groups=[1] * 4 + [2] * 4, trend="decreasing")
    delivery = np.hstack([curves(lowest=0)[:, ::2], curves()[:, ::2]])
    _, losses = steady(sw.Fleet(arms, LINKS, max_failure=0.05, seed=0), delivery)
    assert losses.max() < 0.08


@pytest.mark.parametrize("detect_changes", [True, False])
@pytest.mark.parametrize("packets", [1, 16])
def test_a_gloomy_history_holds_no_hinted_link_on_a_slow_rate(detect_changes, packets):
    history = sw.History(TREND, np.full((50, 8), 500), np.tile([500, 400, 50, 0, 0, 0, 0, 0], (50, 1)))
    fleet = sw.Fleet(TREND, LINKS, history=history, detect_changes=detect_changes, seed=0)
    shares, _ = steady(fleet, curves(), packets, hints=lambda rng: np.linspace(8, 26, LINKS) + rng.normal(size=LINKS))
    assert shares.min() > 0.8


def test_a_useless_hint_holds_no_link_on_a_slow_rate_where_there_is_no_cliff():
    shares, _ = steady(sw.Fleet(TREND, LINKS, seed=0), curves(width=8), hints=lambda rng: rng.normal(size=LINKS))
    assert shares.min() > 0.8


def test_a_trend_that_is_the_wrong_way_round_strands_no_link():
    fleet = sw.Fleet(sw.Arms(RATES, payoff=RATES, trend="increasing"), LINKS, seed=0)
    shares, _ = steady(fleet, curves(), packets=32)
    assert shares.min() > 0.8
