"""One link in a Bandit recovers as a Fleet's does, and a shop's Bandit is not taken for a link."""

from collections import deque

import numpy as np
import pytest

import slopewise as sw


def share_after_a_storm(seed, policy):
    """Return a link's share of its best throughput, some time after an outage or a change of signal, or both."""
    rng = np.random.default_rng(seed)
    rates = np.geomspace(6, 100, rng.choice([6, 10, 16]))
    arms = sw.Arms(rates, payoff=rates, trend="decreasing")
    bandit = sw.Bandit(arms, policy=policy, detect_changes=True, seed=seed)
    late = rng.choice([0, 4])
    ceiling = rng.choice([1, 0.85])
    waiting = deque()

    def delivery_at_random():
        edge = rng.uniform(0.15, 0.9) * len(rates)
        return ceiling / (1 + np.exp(40 / len(rates) * (np.arange(len(rates)) - edge)))

    def send(delivery, packets):
        places = []
        for _ in range(packets):
            arm = bandit.choose()
            places.append(arms.names.index(arm))
            waiting.append((arm, int(rng.random() < delivery[places[-1]])))
            if len(waiting) > late:
                bandit.record(*waiting.popleft())
        return places

    send(delivery_at_random(), rng.choice([0, 1500, 1500]))
    send(np.zeros(len(rates)), rng.choice([0, 100, 1000]))
    delivery = delivery_at_random()
    throughput = delivery * rates
    return throughput[send(delivery, 2000)[1000:]].mean() / throughput.max()


@pytest.mark.parametrize("policy", ["auto", "light"])
def test_a_lone_link_is_not_stranded(policy):
    assert min(share_after_a_storm(seed, policy) for seed in range(12)) > 0.75


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("clear_packets", [0, 60])
def test_a_link_that_begins_in_an_outage_leaves_a_rate_that_hardly_delivers(seed, clear_packets):
    rng = np.random.default_rng(seed)
    rates = [6, 9, 12, 18, 24, 36, 48, 54]
    thresholds = np.array([2, 4, 6, 9, 12, 16, 20, 22])
    bandit = sw.Bandit(sw.Arms(rates, payoff=rates, trend="decreasing"), detect_changes=True, seed=seed)
    for signal, packets in (-30, 1500), (14, clear_packets), (6.1, 1500):
        delivery = 1 / (1 + np.exp(1.5 * (thresholds - signal)))
        delivered = 0
        for _ in range(packets):
            rate = bandit.choose()
            arrived = rng.random() < delivery[rates.index(rate)]
            bandit.record(rate, arrived)
            delivered += rate * arrived
    assert delivered / 1500 > 0.75 * (delivery * rates).max()


def test_a_shops_long_runs_without_a_sale_are_no_outages():
    rng = np.random.default_rng(0)
    prices = [5, 7, 9]
    bandit = sw.Bandit(sw.Arms(prices, payoff=prices, trend="decreasing"), detect_changes=True, seed=0)
    for visitor in range(3000):
        price = bandit.choose()
        bandit.record(price, int(visitor > 200 and rng.random() < 0.03 / price))
    assert len(bandit.history) == 0
