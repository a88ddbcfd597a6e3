"""Every method's regret as a share of Thompson sampling's, per table, at 5,000 rounds an episode."""

import numba
import numpy as np
from common import arguments, gaps, print_row, print_shares, shuffles, tables

import slopewise as sw

HORIZON = 5000


@numba.njit
def thompson(rng, means, payoff, wins, losses):
    trials, totals = np.zeros(len(means)), np.zeros(len(means))
    for _ in range(HORIZON):
        draws = np.array([rng.beta(wins[i] + totals[i], losses[i] + trials[i] - totals[i]) for i in range(len(means))])
        arm = (draws * payoff).argmax()
        trials[arm] += 1
        totals[arm] += rng.random() < means[arm]
    return trials, totals


def pooled_thompson(arms, order, seed):
    """A Beta prior per arm, matched to the mean and variance of its past episodes' estimates."""
    rng, past, regret = np.random.default_rng(seed), [], 0.0
    for means in order:
        wins = losses = np.ones(len(arms))
        if len(past) > 1:
            centre = np.mean(past, axis=0)
            worth = (centre * (1 - centre) / (np.var(past, axis=0, ddof=1) + 1e-9) - 1).clip(2, 1000)
            wins, losses = centre * worth, (1 - centre) * worth
        trials, totals = thompson(rng, means, np.array(arms.payoff), wins, losses)
        past.append((totals + 1) / (trials + 2))
        regret += trials @ gaps(arms, means)
    return regret


def past_best(arms, order, seed):
    """Thompson sampling in the first episode; then always the arm whose true past values are best."""
    first = sw.replay(arms, order[:1], HORIZON, policy="thompson", seed=seed).regret[0]
    favourites = (order * arms.payoff).cumsum(axis=0).argmax(axis=1)[:-1]
    return first + HORIZON * gaps(arms, order[1:])[np.arange(len(favourites)), favourites].sum()


def ours(policy, transfer):
    return lambda arms, order, seed: sw.replay(
        arms, order, HORIZON, policy=policy, transfer=transfer, seed=seed
    ).regret[0]


METHODS = {
    "default": ours("auto", "auto"),
    "prior": ours("auto", "prior"),
    "no transfer": ours("auto", "none"),
    "imed + auto": ours("imed", "auto"),
    "imed + pairwise": ours("imed", "pairwise"),
    "imed + denoised": ours("imed", "denoised"),
    "light": ours("light", "auto"),
    "the paper (del + quantile)": ours("del", "quantile"),
    "the paper, with settle=True": ours(sw.DEL(settle=True), "quantile"),
    "Thompson, pooled prior": pooled_thompson,
    "the past's best arm": past_best,
}

if __name__ == "__main__":
    given = arguments(__doc__, only=METHODS)
    data = tables(given.tables)

    def total(method, arms, means, played):
        orders = shuffles(means, 100, played, given.seed)
        return sum(method(arms, *order) for order in orders) / sum(len(order) for order, _ in orders)

    def episodes(arms, name):
        """π(L) solves a program in most rounds, so with many arms it gets one short order."""
        return 1000 if len(arms) <= 8 else 400 if len(arms) <= 32 else 50 if "del" in name else 200

    print_row("method", "geometric mean", "best", "worst", header=True)
    baselines = {}
    for name in given.only:
        shares = {}
        for table, (arms, means) in data.items():
            played = episodes(arms, name)
            if (table, played) not in baselines:
                baselines[table, played] = total(ours("thompson", "none"), arms, means, played)
            shares[table] = total(METHODS[name], arms, means, played) / baselines[table, played]
        print_shares(name, shares)
