"""Slow, obvious versions of the compiled kernels. They share no code with the package."""

import math

import numpy as np
from scipy import stats
from scipy.optimize import linprog, minimize
from scipy.special import rel_entr, softmax


def kl(family, p, q, variance=1.0):
    if p == q:
        return 0.0
    if family == "gaussian":
        return (p - q) ** 2 / (2 * variance)
    if q <= 0 or (family == "bernoulli" and q >= 1):
        return math.inf
    if family == "bernoulli":
        return float(rel_entr(p, q) + rel_entr(1 - p, 1 - q))
    return float(rel_entr(p, q) - p + q) if family == "poisson" else p / q - 1 - math.log(p / q)


def rise(arms, lipschitz):
    count = len(arms)
    bounds = np.full((count, count), math.inf)
    for i, j in np.ndindex(count, count):
        if lipschitz < math.inf:
            bounds[i, j] = lipschitz * math.dist(arms.points[i], arms.points[j])
        if i == j or (arms.trend and (arms.coords[j, 0] > arms.coords[i, 0]) == (arms.trend == "decreasing")):
            bounds[i, j] = 0
    return bounds


def values(arms, means):
    return arms.payoff * means * (1 if arms.goal == "max" else -1)


def divergences(arms, means, bounds, best=None):
    """[j, i]: KL(p[i] ‖ ν[j, i]), for arm j to be value `best`."""
    best = values(arms, means).max() if best is None else best
    table = np.zeros(bounds.shape)
    for j, i in np.ndindex(bounds.shape):
        if arms.goal == "max":
            moved = max(means[i], best / arms.payoff[j] - bounds[i, j])
        else:
            moved = min(means[i], -best / arms.payoff[j] + bounds[j, i])
        table[j, i] = kl(arms.family, means[i], moved, arms.variance or 1.0)
    return table


def highs(costs, table):
    """Minimise costs·x where table x ≥ 1. Scaled first, since HiGHS drops tiny entries."""
    if not len(table):
        return 0.0, np.zeros(len(costs))
    table = table / costs
    largest = table.max(axis=1)
    unit = (1 / largest).max()
    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    result = linprog(np.ones(len(costs)), -table / largest[:, None], -1 / largest / unit, options=options)
    return result.fun * unit, result.x * unit / costs


def lower_bound(arms, means, lipschitz):
    gaps, table = values(arms, means).max() - values(arms, means), divergences(arms, means, rise(arms, lipschitz))
    worse, rates = gaps > 0, np.zeros(len(arms))
    open_rows = worse & np.isfinite(table).all(axis=1) & (table[:, ~worse] < 1e-14).all(axis=1)
    constant, rates[worse] = highs(gaps[worse], table[open_rows][:, worse])
    return constant, rates


def evidence(arms, trials, means, lipschitz, best=None):
    table = divergences(arms, means, rise(arms, lipschitz), best)
    return np.array([sum(n * rate for n, rate in zip(trials, row, strict=True) if n) for row in table])


def log(x):
    return max(1.0, math.log(x))


def best_of(scores):
    """Every arm that ties for the top, since ties are broken at random."""
    scores = np.asarray(scores, float)
    return set(np.flatnonzero(np.isclose(scores, scores.max(), rtol=1e-7, atol=1e-7)).tolist())


def leaders(arms, trials, means):
    value = values(arms, means)
    return best_of(np.where(value == value.max(), -trials, -math.inf))


def algorithm_1(arms, trials, totals, lipschitz, tolerance=0.1, forcing=1, cap=1, cap_all=True, settle=False):
    log_t = log(trials.sum() + 1)
    if trials.min() <= forcing * log_t / log(log_t):
        return best_of(-trials)
    means = totals / trials
    worse = values(arms, means) < values(arms, means).max()
    if (evidence(arms, trials, means, lipschitz)[worse] >= (1 + tolerance) * log_t).all():
        return leaders(arms, trials, means)
    rates = (1 + tolerance) * lower_bound(arms, means, lipschitz)[1]
    rates = np.where(worse, np.minimum(rates, cap * log_t) if cap_all else rates, cap * log_t)
    behind = rates * log_t - trials
    return leaders(arms, trials, means) if settle and behind.max() <= 0 else best_of(behind)


def ossb(arms, trials, totals, lipschitz):
    if trials.min() == 0:
        return best_of(-trials)
    rates = lower_bound(arms, totals / trials, lipschitz)[1]
    if (trials >= rates * log(trials.sum() + 1)).all():
        return leaders(arms, trials, totals / trials)
    return best_of(rates / trials)


def upper_values(arms, trials, means, lipschitz):
    bounds, level = [], log(trials.sum() + 1)
    for j in range(len(arms)):
        low, high = means[j], 1.0
        for _ in range(32):
            middle = (low + high) / 2
            permitted = evidence(arms, trials, means, lipschitz, middle * arms.payoff[j])[j] < level
            low, high = (middle, high) if permitted else (low, middle)
        bounds.append(low * arms.payoff[j])
    return np.array(bounds)


def klucb(arms, trials, totals, lipschitz):
    return best_of(-trials if trials.min() == 0 else upper_values(arms, trials, totals / trials, math.inf))


def cklucb(arms, trials, totals, lipschitz):
    if trials.min() < log(log(trials.sum() + 1)):
        return best_of(-trials)
    bounds, choices = upper_values(arms, trials, totals / trials, lipschitz), set()
    for leader in leaders(arms, trials, totals / trials):
        for slack in (-1e-8, 1e-8):
            rivals = (bounds > bounds[leader] + slack) & (np.arange(len(arms)) != leader)
            choices |= best_of(np.where(rivals, -trials, -math.inf)) if rivals.any() else {leader}
    return choices


def imed(arms, trials, totals, lipschitz):
    means = totals / trials
    speaks = (divergences(arms, means, rise(arms, lipschitz)) > 0) | np.eye(len(arms), dtype=bool)
    return best_of(-evidence(arms, trials, means, lipschitz) - np.log(speaks @ trials))


def steepest(arms, means):
    pairs = [(i, j) for i in range(len(arms)) for j in range(i) if not math.isnan(means[i] + means[j])]
    return max(abs(means[i] - means[j]) / math.dist(arms.points[i], arms.points[j]) for i, j in pairs)


def gaussian_posterior(centre, covariance, readings, precisions):
    """The textbook formula; a precision of 0 is no reading."""
    posterior = np.linalg.inv(np.linalg.inv(covariance) + np.diag(precisions))
    return centre + posterior @ (precisions * (readings - centre)), np.diag(posterior)


def chain_bounds(chain, own, trials, width):
    steps = np.linalg.inv(np.eye(len(own)) - np.diag(chain[1, 1:], -1))
    means, variances = gaussian_posterior(steps @ chain[0], steps @ np.diag(chain[2]) @ steps.T, own, 4 * trials)
    return means + width * np.sqrt(variances)


def light(arms, chains, trials, totals):
    """For arms already in the chain's order, each of them tried."""
    own, log_t = np.arcsin(np.sqrt(totals / trials)), math.log(1 + trials.sum())
    bounds = chain_bounds(chains[0], own, trials, 0.6 * math.sqrt(1 + log_t))
    if log_t > 5.5:
        bounds = np.maximum(bounds, chain_bounds(chains[1], own, trials, 0.36 * math.sqrt(1 + log_t)))
        bounds = np.maximum(bounds, own + np.sqrt((0.09 * (log_t - 5.5) + max(log_t - 8.8, 0)) / trials))
    return best_of(arms.payoff * np.sin(bounds.clip(0, math.pi / 2)) ** 2)


class WatchedLink:
    """One link's counts, forgetting and CUSUMs."""

    def __init__(self, arms):
        self.trials, self.totals, self.rising, self.falling = np.zeros((4, arms))
        self.unforgotten = self.changes = 0

    def record(self, arm, wins, sent):
        if seen := self.trials[arm]:
            smoothed = (self.totals[arm] + 0.5) / (seen + 1)
            z = (wins - sent * self.totals[arm] / seen) / math.sqrt(smoothed * (1 - smoothed) + 0.01)
            shift = 0.15 + 2 / math.sqrt(seen + 1)
            self.rising[arm] = max(0, self.rising[arm] + seen / (seen + sent) * shift * (z - sent * shift / 2))
            self.falling[arm] = max(0, self.falling[arm] + seen / (seen + sent) * shift * (-z - sent * shift / 2))
            if max(self.rising[arm], self.falling[arm]) > 6.5:
                self.trials, self.totals, self.rising, self.falling = np.zeros((4, len(self.trials)))
                self.changes += 1
        self.unforgotten += min(sent, 32)
        if self.unforgotten >= 32:
            kept, self.unforgotten = 6000 / (6000 + self.unforgotten), 0
            self.trials, self.totals = self.trials * kept, self.totals * kept
        self.trials[arm] += sent
        self.totals[arm] += wins


def splitmix(state):
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    state = (state ^ state >> 27) * 0x94D049BB133111EB % 2**64
    return state ^ state >> 31


def bernoulli_wins(word, arm, mean, pulls):
    stream = splitmix((splitmix(word) + arm) % 2**64)
    return sum(((splitmix((stream + n * 0x9E3779B97F4A7C15) % 2**64) >> 12) + 0.5) / 2**52 < mean for n in range(pulls))


def link_mean(family, link):
    if family == "gaussian":
        return link
    return np.exp(link) / (1 + np.exp(4 * link)) ** 0.25 if family == "bernoulli" else np.exp(link)


def trial_variance(family, mean, variance=1.0):
    return {"bernoulli": mean * (1 - mean), "gaussian": variance, "poisson": mean, "exponential": mean**2}[family]


def two_way(trials, averages, variance, spread):
    """Generalised least squares for cell = arm + period + noise, with flat arms and random periods.

    Returns the arms' means in the average period, their covariance, and Pearson's statistic
    with its degrees of freedom.
    """
    (periods, arms), (rows, columns) = trials.shape, np.nonzero(trials)
    design, weights = np.hstack([np.eye(arms)[columns], np.eye(periods)[rows]]), trials[rows, columns] / variance
    prior, seen = np.zeros((arms + periods,) * 2), averages[rows, columns]
    prior[arms:, arms:] = np.eye(periods) / spread**2
    covariance, pull = np.linalg.inv(design.T * weights @ design + prior), design.T @ (weights * seen)
    average = np.hstack([np.eye(arms), np.tile(trials.sum(axis=1) / trials.sum(), (arms, 1))])
    residuals = weights @ (seen - design @ covariance @ pull) ** 2
    freedom = len(seen) - np.trace(design @ covariance @ design.T * weights)
    return average @ covariance @ pull, average @ covariance @ average.T, (residuals, freedom)


def two_way_links(family, trials, totals, spread, dispersion):
    """The arms' means in the average period, from the most probable links and effects, by a general optimiser."""
    (periods, arms), precision = trials.shape, np.eye(len(trials)) / spread**2

    def cost(x):
        means = link_mean(family, x[:arms] + x[arms:, None])
        misfit = sum(
            n * kl(family, t / n, m) for n, t, m in zip(trials.flat, totals.flat, means.flat, strict=True) if n
        )
        return misfit / dispersion + x[arms:] @ precision @ x[arms:] / 2

    start = np.append(np.log(totals.sum(axis=0) / trials.sum(axis=0)), np.zeros(periods))
    x = minimize(cost, start).x
    return link_mean(family, x[:arms] + math.log(trials.sum(axis=1) @ np.exp(x[arms:]) / trials.sum()))


def excess_chances(ratio, pearson, freedom):
    """Pearson's statistic is a chi-square, scaled by the dispersion."""
    none, fall = (0.92, 0.45) if ratio >= 0.5 else (0.5, 0.6)
    dispersions = max(ratio, 1) * 1.5 ** np.arange(16)
    prior = np.append(none, (1 - none) * stats.geom.pmf(range(1, 16), 1 - fall))
    chances = softmax(np.log(prior) + stats.chi2.logpdf(pearson, freedom, scale=dispersions))
    return chances, chances @ dispersions


def dense_posterior(centre, covariance, readings, noise):
    """The mean and covariance, where the readings' errors have the covariance `noise`."""
    gain = covariance @ np.linalg.inv(covariance + noise)
    return centre + gain @ (readings - centre), covariance - gain @ covariance


def along_trend(bounds, own, errors):
    """Latent bounds in the trend's order: none may pass the one before, further than its own trials prove."""
    kept = [bounds[0]]
    for bound, mean, error in zip(bounds[1:], own[1:], errors[1:], strict=True):
        kept.append(min(bound, max(kept[-1], mean - error)))
    return np.array(kept)


def shortfalls_of_checks(means, payoff, chances, ahead, luck, trials, own, pending):
    """How far each Bernoulli arm's test for a jump is short of its bar, as a likelihood ratio of its pulls."""
    best, short = (payoff * means).max(), np.full(len(means), -math.inf)
    for arm, mean in enumerate(means):
        jumped, cost = (best / payoff[arm] + 1) / 2, best - payoff[arm] * mean
        if cost > 0 and (odds := chances[arm] * ahead * (payoff[arm] * jumped - best) / cost) > 0.5:
            usual, wins = 0.99 * mean + 0.01 * jumped, trials[arm] * own[arm]
            rate = kl("bernoulli", usual, jumped)
            against = wins * math.log(usual / jumped) + (trials[arm] - wins) * math.log((1 - usual) / (1 - jumped))
            bar = math.log(odds * min(rate, 1)) + 0.5 * ((luck + arm * (5**0.5 - 1) / 2) % 1 - 0.5)
            short[arm] = bar - against - pending[arm] * rate
    return short
