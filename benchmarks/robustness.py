"""The default's regret as a share of Thompson sampling's, away from the usual settings."""

import numpy as np
from common import arguments, gaps, print_row, print_shares, shuffles, tables

import slopewise as sw

BEFORE_CHANGE, AFTER_CHANGE = 30, 5


def share(arms, orders, horizon, counted=slice(None)):
    ours = theirs = 0.0
    for order, seed in orders:
        ours += sw.replay(arms, order, horizon, seed=seed).episode_regret[0, counted].sum()
        theirs += sw.replay(arms, order[counted], horizon, policy="thompson", seed=seed).regret[0]
    return ours / theirs


def effort(arms, episodes):
    """Few arms give noisy regret, and cost little."""
    return episodes * (4 if len(arms) <= 16 else 1)


def short(arms, means, seed):
    return share(arms, shuffles(means, 100, effort(arms, 200), seed), 500)


def long(arms, means, seed):
    return share(arms, shuffles(means, 30, effort(arms, 30), seed), 100_000)


def rare(arms, means, seed):
    """Every mean scaled so that the table's average is 1%."""
    return share(arms, shuffles(means * 0.01 / means.mean(), 50, effort(arms, 50), seed), 20_000)


def unrelated(arms, means, seed):
    """Each episode's means dealt out to the arms afresh."""
    rng = np.random.default_rng(seed)
    return share(
        arms, [(rng.permuted(order, axis=1), s) for order, s in shuffles(means, 50, effort(arms, 100), seed)], 5000
    )


def early(arms, means, seed):
    return share(arms, shuffles(means, 5, effort(arms, 150), seed), 5000, slice(1, None))


def after(change):
    def measure(arms, means, seed):
        rng, changed, orders = np.random.default_rng(seed), change(arms, means), []
        for _ in range(effort(arms, 6)):
            order = np.concatenate([rng.choice(means, BEFORE_CHANGE), rng.choice(changed, AFTER_CHANGE)])
            orders.append((order, int(rng.integers(2**31))))
        return share(arms, orders, 5000, slice(BEFORE_CHANGE, None))

    return measure


def mirrored(arms, means):
    return means[:, ::-1]


def contenders(arms, means):
    """The usual winner, and the worst of the arms whose payoff would let them beat it."""
    losses = gaps(arms, means).mean(axis=0)
    able = np.flatnonzero(arms.payoff >= 0.999 * np.median((means * arms.payoff).max(axis=1)))
    return losses.argmin(), able[losses[able].argmax()]


def swapped(arms, means):
    """The usual winner and a usual loser trade values."""
    (winner, loser), changed = contenders(arms, means), means.copy()
    changed[:, [winner, loser]] = (
        means[:, [loser, winner]] * arms.payoff[[loser, winner]] / arms.payoff[[winner, loser]]
    )
    return changed.clip(0, 1)


def overtaken(arms, means):
    """A usual loser comes to beat the best by a fifth. Nothing else moves, so only trying it can tell."""
    (_, loser), changed = contenders(arms, means), means.copy()
    changed[:, loser] = 1.2 * (means * arms.payoff).max(axis=1) / arms.payoff[loser]
    return changed.clip(0, 1)


SETTINGS = {
    "short": (short, "500 rounds an episode"),
    "long": (long, "100,000 rounds an episode"),
    "rare": (rare, "success rates around 1%"),
    "unrelated": (unrelated, "episodes share nothing"),
    "early": (early, "episodes 2 to 5"),
    "mirrored": (after(mirrored), "winner changes: curves mirrored"),
    "swapped": (after(swapped), "winner changes: swapped with a loser"),
    "overtaken": (after(overtaken), "winner changes: quietly overtaken"),
}

if __name__ == "__main__":
    given = arguments(__doc__, only=SETTINGS)
    data = tables(given.tables)
    print_row("setting", "geometric mean", "best", "worst", header=True)
    for measure, label in map(SETTINGS.get, given.only):
        print_shares(label, {name: measure(arms, means, given.seed) for name, (arms, means) in data.items()})
