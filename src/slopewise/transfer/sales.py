"""Learning what ordinary sales are worth, from the episodes that have both those and randomised trials.

See `inference.hints` for what a hint is. The other learners get counts from which the hints have been taken out, and
so learn only what the sales do not already tell.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.inference.belief import infer
from slopewise.inference.counts import counts_by_period
from slopewise.inference.hints import hints_of, shifted, shifted_means
from slopewise.inference.likelihood import likelihood_of_independent, smoothed_means
from slopewise.inference.prior import Placing
from slopewise.model.arms import family_code, mean_range
from slopewise.model.history import History, Past, history_of, noise_variance
from slopewise.model.transfer import CurvePrior, Mixture, SalesPrior
from slopewise.transfer.curves import CurveFit
from slopewise.transfer.levelling import by_shape, levelled

FEWEST_EPISODES = 3  # with sales at two prices or more, from which a catalogue's usual sales curve can be told
MOST_EPISODES = 1000  # that it is fitted to
BROAD_WEIGHT = 0.05  # the mixture weight of an episode unlike the others
FIRST_WEIGHT = 0.3  # the prior mean of a hint's weight
FIRST_WEIGHT_STD = 0.5  # its prior standard deviation
MOST_WEIGHT = 1.25  # of a hint
PROBED_WEIGHTS = (0.0, 0.5, 1.0)  # the weights at which the randomised trials' evidence is worked out


class _Batch(NamedTuple):
    """Episodes of one shape that have both ordinary sales and randomised trials."""

    rows: list[int]  # among the tests
    counts: Floats  # (E, 3, K) randomised, and as of an average period
    hints: Floats  # (E, K)
    prior: Mixture  # as if there were no hints


def learn_from_sales(tests: History, sales: History, effects: Mapping[str, float]) -> tuple[History, SalesPrior | None]:
    """Return the tests with what their sales foretell taken out, and what an episode needs to use its own.

    Args:
        tests: randomised counts, as of an average period.
        sales: the ordinary periods of any episodes that have some, under the same names.
        effects: of the periods, by key.
    """
    varied = [row for row, past in enumerate(sales.pasts) if np.count_nonzero(past.counts[0]) > 1]
    if len(varied) < FEWEST_EPISODES:
        return tests, None
    sales_prior = _prior_of(CurveFit(levelled(sales[varied[-MOST_EPISODES:]], effects)).free())
    batches = _batches(tests, sales[varied], sales_prior, effects)
    weight = _hint_weight(tests, batches)
    pasts = list(tests.pasts)
    for batch in batches:
        for row, counts in zip(batch.rows, _without_shifts(tests, batch.counts, weight * batch.hints), strict=True):
            pasts[row] = pasts[row]._replace(counts=counts)
    return history_of(tests.space, tests.episodes, pasts, tests.listed), SalesPrior(sales_prior, weight)


def _prior_of(fit: CurveFit) -> CurvePrior:
    return fit.prior([fit.gaussian(widened=False)], [1 - BROAD_WEIGHT, BROAD_WEIGHT])


def _batches(tests: History, sales: History, sales_prior: CurvePrior, effects: Mapping[str, float]) -> list[_Batch]:
    """Return the episodes that have both tests and sales, in batches, with the hints that their sales give."""
    by_name: dict[object, Past] = dict(zip(sales.episodes, sales.pasts, strict=True))
    rows = [row for row, name in enumerate(tests.episodes) if name in by_name]
    if not rows:
        return []
    tests_prior = _prior_of(CurveFit(tests))
    own_sales = [by_name[tests.episodes[row]] for row in rows]
    batches = []
    for places in by_shape(own_sales):
        lists = [own_sales[place].arms for place in places]
        by_period = counts_by_period([own_sales[place].log for place in places], effects)
        hints = hints_of(tests.space, Placing(sales_prior, lists).mixture(), by_period)
        counts = np.array([tests.pasts[rows[place]].counts for place in places])
        batches.append(_Batch([rows[place] for place in places], counts, hints, Placing(tests_prior, lists).mixture()))
    return batches


def _hint_weight(tests: History, batches: list[_Batch]) -> float:
    """Return the posterior mode of a hint's weight. The tests' log evidence is about a parabola in it."""
    family = family_code(tests.space)
    evidence = np.zeros(len(PROBED_WEIGHTS))
    for batch in batches:
        likelihood = likelihood_of_independent(batch.counts)
        variances = np.full(len(batch.rows), noise_variance(tests))
        for place, weight in enumerate(PROBED_WEIGHTS):
            belief = infer(family, shifted(family, batch.prior, weight * batch.hints), likelihood, variances)
            evidence[place] += np.logaddexp.reduce(batch.prior.log_weights + belief.log_evidence, axis=1).sum()
    curvature, slope, _ = np.polyfit(PROBED_WEIGHTS, evidence, 2)
    precision = max(-2 * curvature, 0) + FIRST_WEIGHT_STD**-2
    return float(np.clip((slope + FIRST_WEIGHT / FIRST_WEIGHT_STD**2) / precision, 0, MOST_WEIGHT))


def _without_shifts(tests: History, counts: Floats, shifts: Floats) -> Floats:
    """Return `(E, 3, K)` counts as they would have been without these shifts on the link scale."""
    family = tests.space.family
    trials, totals, scatter = counts.swapaxes(0, 1)
    means = smoothed_means(family, trials, totals)
    unshifted = shifted_means(family_code(tests.space), means, -shifts)
    if family == "gaussian":
        totals = trials * unshifted
    else:  # by a factor, so that an arm without a sale stays so
        totals = np.minimum(totals * unshifted / means, mean_range(family)[1] * np.maximum(trials, 1e-300))
    return np.stack([trials, totals, scatter], axis=1)
