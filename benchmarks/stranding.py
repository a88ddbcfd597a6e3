"""Whether any link is left on a bad rate, when synthetic channels drop, rise and go out at random."""

import argparse
import warnings
from collections import deque

import numpy as np
from common import print_row
from scipy.special import expit

import slopewise as sw

LINKS = 20
FLEETS = 8  # for each row
SPELLS = 4
PACKETS = 2000  # in a spell
LIMIT = 0.1
STRANDED = 0.6  # of the best throughput, in the second half of a spell


class Radio:
    """A fleet with a random number of rates, share of collisions, and perhaps hints."""

    def __init__(self, late, limit, rng):
        self.late = late
        self.rng = rng
        self.rates = np.geomspace(6, 150, rng.choice([8, 12, 20]))
        self.collisions = rng.choice([0, 0.03, 0.06])
        self.has_hints = rng.random() < 0.5
        arms = sw.Arms(self.rates, payoff=self.rates, trend="decreasing")
        self.fleet = sw.Fleet(arms, LINKS, max_failure=limit, seed=int(rng.integers(2**31)))
        self.signals = rng.uniform(8, 26, LINKS)  # in dB
        self.in_flight = deque()

    def delivery(self):
        thresholds = np.linspace(0, 24, len(self.rates))
        return (1 - self.collisions) * expit(self.signals[:, None] - thresholds)

    def send(self, delivery):
        """Send a packet on each link, and return its throughput and its chance of being lost."""
        ids = np.arange(LINKS)
        hints = None
        if self.has_hints:
            hints = self.signals + self.rng.normal(0, 1.5, LINKS)
        picks = self.fleet.choose(ids, hints=hints)
        chances = delivery[ids, picks]
        self.in_flight.append((picks, self.rng.random(LINKS) < chances))
        if len(self.in_flight) > self.late:
            self.fleet.record(ids, *self.in_flight.popleft())
        return chances * self.rates[picks], 1 - chances

    def upset(self):
        """Give about half of the links another signal, perhaps after an outage."""
        is_hit = self.rng.random(LINKS) < 0.5
        during_outage = self.delivery() * ~is_hit[:, None]
        for _ in range(self.rng.choice([0, 50, 400])):
            self.send(during_outage)
        self.signals[is_hit] = self.rng.uniform(8, 26, is_hit.sum())


def spell(radio, limit):
    """Return each link's share of its best throughput, that share in the second half, and that half's losses."""
    delivery = radio.delivery()
    is_within = delivery >= 1 - (limit or 1)
    best = (delivery * radio.rates * is_within).max(axis=1)
    throughput, losses = np.transpose([radio.send(delivery) for _ in range(PACKETS)], (1, 0, 2))
    second_half = slice(PACKETS // 2, None)
    return throughput.mean(axis=0) / best, throughput[second_half].mean(axis=0) / best, losses[second_half].mean(axis=0)


def print_figures(late, limit, rng):
    spells = []
    for _ in range(FLEETS):
        radio = Radio(late, limit, rng)
        for _ in range(SPELLS):
            spells.append(spell(radio, limit))
            radio.upset()
    shares, late_shares, losses = np.hstack(spells)
    label = "none"
    over = ""
    if limit:
        label = f"{limit:.0%}"
        over = f"{(losses > 1.3 * limit).mean():.1%}"
    print_row(label, late, f"{shares.mean():.0%}", f"{(late_shares < STRANDED).mean():.1%}", over)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    warnings.filterwarnings("ignore", "no rate keeps")
    print_row("limit", "feedback late by", "of the best throughput", "stranded", "lost over 13%", header=True)
    for limit in (None, LIMIT):
        for late in (0, 100):
            print_figures(late, limit, rng)
