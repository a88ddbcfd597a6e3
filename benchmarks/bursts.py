"""A Fleet on synthetic links: losses that come together, links that improve, and hints good and bad."""

import argparse

import numpy as np
from common import print_row

import slopewise as sw

RATES = np.array([6, 9, 12, 18, 24, 36, 48, 54])
ARMS = sw.Arms(RATES, payoff=RATES, trend="decreasing")
NEEDED = np.array([1, 3, 4, 6.5, 9.5, 12.5, 16.5, 18])  # dB at which each rate delivers half
POOR, GOOD = [1, 1, 1, 0.99, 0.02, 0, 0, 0], [1, 1, 1, 0.99, 0.99, 0.98, 0.97, 0.1]
LINKS = 200


def send(fleet, deliveries, packets, rng, lost_whole=0.0, hints=None):
    """The share of the best throughput, and the share of links that end on their best rate."""
    ids, got, most = np.arange(LINKS), 0.0, 0.0
    for record, delivery in enumerate(deliveries):
        delivery = np.broadcast_to(delivery, (LINKS, len(RATES)))
        picks = fleet.choose(ids, hints=None if hints is None else hints[record])
        delivered = rng.binomial(packets, delivery[ids, picks]) * (rng.random(LINKS) >= lost_whole)
        fleet.record(ids, picks, delivered, packets)
        got, most = got + (delivery * RATES)[ids, picks].sum(), most + (delivery * RATES).max(axis=1).sum()
    return got / most, (picks == (delivery * RATES).argmax(axis=1)).mean()


def improving(seed):
    """The worst of several ages at which the link improves."""
    shares = []
    for age in (100, 333, 1000, 1570, 3000):
        fleet, rng = sw.Fleet(ARMS, LINKS, seed=seed), np.random.default_rng(seed)
        send(fleet, [POOR] * age, 16, rng)
        shares.append(send(fleet, [GOOD] * 125, 16, rng)[1])
    return min(shares)


def hinted(seed, packets, wander, softness):
    """Links whose SNR wanders by so many dB a record. Each one's readings are off by up to 3 dB, and noisy."""
    rng = np.random.default_rng(seed)
    snr = rng.normal(0, wander, (3000, LINKS)).cumsum(axis=0) + rng.uniform(0, 40, LINKS)
    snr = 3 + np.abs(snr % 40 - 20)
    deliveries = 1 / (1 + np.exp((NEEDED - snr[..., None]) / softness))
    good = snr + rng.uniform(-3, 3, LINKS) + rng.normal(0, 1.5, snr.shape)
    misleading = np.where((np.arange(len(snr))[:, None] // 500 + np.arange(LINKS)) % 2, good, 26 - good)
    kinds = None, good, rng.permutation(good.ravel()).reshape(good.shape), misleading
    none, *others = (send(sw.Fleet(ARMS, LINKS, seed=seed), deliveries, packets, rng, 0, hints)[0] for hints in kinds)
    return none, *(share / none - 1 for share in others)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    seed = parser.parse_args().seed
    steady = send(sw.Fleet(ARMS, LINKS, seed=seed), [GOOD] * 2000, 16, np.random.default_rng(seed), 0.05)[0]
    print(f"With 5% of aggregates lost whole, a steady link delivers {steady:.1%} of what it could.")
    print(f"125 records after a link improves, at least {improving(seed):.0%} of links are at the new best rate.\n")
    print_row("channel", "of the best throughput", "good hints", "useless", "misleading", header=True)
    for label, wander in (("still", 0), ("slow", 0.05), ("fast", 0.5), ("very fast", 1.5)):
        none, *others = np.mean([hinted(seed, n, wander, softness) for n in (1, 16) for softness in (0.4, 3)], axis=0)
        print_row(label, f"{none:.1%}", *(f"{share:+z.1%}" for share in others))
