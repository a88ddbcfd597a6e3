"""Revenue lost by `allocate` over 14 daily batches of 500, as a share of batched Thompson sampling's."""

import numpy as np
from common import arguments, gaps, shuffles, tables

import slopewise as sw

DAYS, VISITORS, SHUFFLES = 14, 500, 16


def ours(arms, order, rng, transfer="auto"):
    bandit = sw.Bandit(arms, transfer=transfer, seed=int(rng.integers(2**31)))
    lost = 0.0
    for means in order:
        for _ in range(DAYS):
            split = np.array(list(bandit.allocate(VISITORS).values()))
            lost += split @ gaps(arms, means)
            for arm, visitors, purchases in zip(arms.names, split, rng.binomial(split, means), strict=True):
                bandit.record(arm, purchases, trials=visitors)
        bandit.next_episode()
    return lost


def thompson(arms, order, rng):
    lost = 0.0
    for means in order:
        wins, losses = np.ones((2, len(arms)))
        for _ in range(DAYS):
            picks = (rng.beta(wins, losses, (VISITORS, len(arms))) * arms.payoff).argmax(axis=1)
            split = np.bincount(picks, minlength=len(arms))
            purchases = rng.binomial(split, means)
            wins, losses, lost = wins + purchases, losses + split - purchases, lost + split @ gaps(arms, means)
    return lost


if __name__ == "__main__":
    given = arguments(__doc__)
    arms, means = tables(given.tables, "prices")["prices"]
    orders = shuffles(means, len(means), SHUFFLES * len(means), given.seed)

    def lost_by(play, **options):
        return sum(play(arms, order, np.random.default_rng(seed), **options) for order, seed in orders)

    theirs = lost_by(thompson)
    print(f"lost revenue / batched Thompson sampling: {lost_by(ours) / theirs:.2f}")
    print(f"the same with no transfer: {lost_by(ours, transfer='none') / theirs:.2f}")
