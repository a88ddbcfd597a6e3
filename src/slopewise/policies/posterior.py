"""A running approximation of the belief, which single choices keep up one arm at a time.

An arm's latent mean is a share that the factors explain plus a nugget of its own. Its counts enter
as one Gaussian reading, so a change to them is a rank-one update, which costs K × rank.
"""

import math
from typing import NamedTuple

import numpy as np

from slopewise.compiled.jit import inner, kernel, vector_call, vector_inner
from slopewise.compiled.types import Floats
from slopewise.inference.stretching import COVERED, OUTSIDE, PROOF, UNITS, WHOLE_RANGE
from slopewise.model.arms import BERNOULLI, Arms, family_code
from slopewise.model.families import clip_latent, divergence, from_latent, latent_noise, observe, surprise, to_latent
from slopewise.model.payoffs import sign_of
from slopewise.model.transfer import Mixture

# Standard deviations by which pending trials are expected to disappoint. More spreads a batch over
# the arms in doubt; less crowds it onto the one that pays most.
CAUTION = 0.25
NOISE_DRIFT = 1.3  # an estimated variance may move by this factor before a rebuild: accuracy against speed
RESTRETCH = 3.0  # the factor by which a stretch may fall short before a rebuild: accuracy against speed


class Posterior(NamedTuple):
    """The running posterior, with one Gaussian for each part of the prior. Arrays are `(parts, K)` unless marked."""

    family: int
    sign: float
    prior: Mixture
    floating: bool  # whether its centre and scale are taken from the counts
    stretch: Floats  # (parts,) what the factors' variances, and the nuggets, are multiplied by
    log_weights: Floats  # (parts,)
    centres: Floats  # the mean of the share of each arm that the factors explain
    variances: Floats  # of that share
    precisions: Floats  # each arm's counts, as one Gaussian reading of that share
    readings: Floats
    covariance: Floats  # (parts, rank, rank), of the factors' weights
    direction: Floats  # (rank,) of the update under way
    seen: Floats  # (4, K): trials, totals and pending pulls taken in, and the mean imagined for those pending
    variance: Floats  # (1,) the reward variance that it was built for; 0 asks for a rebuild


def stored_arrays(posterior: Posterior) -> dict[str, Floats]:
    """Return the arrays that a snapshot keeps, by the names that they have there."""
    names = "stretch", "log_weights", "centres", "precisions", "readings", "covariance", "seen", "variance"
    arrays = {name: getattr(posterior, name) for name in names}
    arrays["spreads"] = posterior.variances
    return arrays


def empty_posterior(arms: Arms, prior: Mixture) -> Posterior:
    parts, count, rank = prior.factors.shape
    floating = bool(np.isnan(prior.centres[0, 0]))
    if floating:
        prior = prior._replace(centres=np.zeros((parts, count)))
    return Posterior(
        family=family_code(arms),
        sign=sign_of(arms),
        prior=prior,
        floating=floating,
        stretch=np.zeros(parts),
        log_weights=np.zeros(parts),
        centres=np.zeros((parts, count)),
        variances=np.zeros((parts, count)),
        precisions=np.zeros((parts, count)),
        readings=np.zeros((parts, count)),
        covariance=np.zeros((parts, rank, rank)),
        direction=np.zeros(rank),
        seen=np.zeros((4, count)),
        variance=np.zeros(1),
    )


@kernel
def refresh(posterior: Posterior, trials: Floats, totals: Floats, pending: Floats, variance: float) -> None:
    """Update the posterior for the arms whose counts have changed, or rebuild it if its scales no longer fit."""
    seen = posterior.seen
    rebuild = not posterior.variance[0] / NOISE_DRIFT < variance < posterior.variance[0] * NOISE_DRIFT
    if posterior.floating:
        centre, stretch = _own_units(posterior.family, trials, totals, variance)
        moved = 16 * (centre - posterior.prior.centres[0, 0]) ** 2 > stretch * posterior.prior.nuggets[0, 0]
        if rebuild or moved or not 0.5 < stretch / posterior.stretch[0] < 2:
            rebuild = True
            posterior.stretch[0] = stretch
            for arm in range(len(trials)):
                posterior.prior.centres[0, arm] = centre
    for arm in range(len(trials)):
        if not (rebuild or posterior.floating) and (trials[arm] != seen[0, arm] or totals[arm] != seen[1, arm]):
            needed = _stretch_for(posterior, arm, trials[arm], totals[arm], variance)
            tolerance = RESTRETCH if posterior.stretch[-1] > 1 else 1.0
            rebuild = needed > posterior.stretch[-1] * tolerance
    if rebuild:
        posterior.variance[0] = variance
        if not posterior.floating:
            for part in range(len(posterior.stretch)):
                posterior.stretch[part] = 1.0
            for arm in range(len(trials)):
                needed = _stretch_for(posterior, arm, trials[arm], totals[arm], variance)
                posterior.stretch[-1] = max(posterior.stretch[-1], needed)
        _start(posterior)
    sweeps = 2 if rebuild else 1  # a second sweep reads the first arms in the light of the last
    for sweep in range(sweeps):
        for arm in range(len(trials)):
            if trials[arm] != seen[0, arm] or totals[arm] != seen[1, arm] or (sweep and trials[arm]):
                for part in range(len(posterior.log_weights)):
                    _absorb(posterior, part, arm, trials[arm], totals[arm], True)
                seen[0, arm] = trials[arm]
                seen[1, arm] = totals[arm]
                seen[2, arm] = 0.0
    for arm in range(len(trials)):
        if pending[arm] != seen[2, arm]:
            if seen[2, arm] == 0:
                seen[3, arm] = _imagined_mean(posterior, arm)
            pulls = trials[arm] + pending[arm]
            total = totals[arm] + pending[arm] * seen[3, arm]
            for part in range(len(posterior.log_weights)):
                _absorb(posterior, part, arm, pulls, total, False)
            seen[2, arm] = pending[arm]


@vector_call
def _own_units(family: int, trials: Floats, totals: Floats, variance: float) -> tuple[float, float]:
    """The centre of the tried arms' latent averages, and the scale² of a prior that leaves them to their own counts."""
    tried = centre = squares = 0.0
    for arm in range(len(trials)):
        if trials[arm] > 0:
            apart = to_latent(family, totals[arm] / trials[arm]) - centre
            tried = tried + 1
            centre = centre + apart / tried
            squares = squares + apart**2 * (1 - 1 / tried)
    return centre, UNITS * (squares / max(tried, 1.0) + latent_noise(family, variance))


@vector_call
def _stretch_for(posterior: Posterior, arm: int, trials: float, total: float, variance: float) -> float:
    """Return the factor on the broad part's variances with which it covers an arm's own average."""
    prior = posterior.prior
    family = posterior.family
    if len(prior.log_weights) == 1 or trials <= 0:
        return 1.0
    centre = prior.centres[-1, arm]
    prior_variance = prior.nuggets[-1, arm]
    for k in range(prior.factors.shape[2]):
        prior_variance += prior.factors[-1, arm, k] ** 2
    apart = to_latent(family, total / trials) - centre
    if apart**2 <= OUTSIDE**2 * prior_variance:
        return 1.0
    edge = from_latent(family, centre + math.copysign(OUTSIDE * math.sqrt(prior_variance), apart))
    if trials * divergence(family, total / trials, edge, variance) < PROOF:
        return 1.0
    wanted = (apart / COVERED) ** 2
    if family == BERNOULLI:
        wanted = min(wanted, WHOLE_RANGE)
    return float(max(wanted / prior_variance, 1.0))


@inner
def nugget_of(posterior: Posterior, part: int, arm: int) -> float:
    return float(posterior.stretch[part] * posterior.prior.nuggets[part, arm])


@inner
def _imagined_mean(posterior: Posterior, arm: int) -> float:
    """Return the mean that is assumed for pending pulls: a cautious estimate by the likeliest part.

    All parts are given the same mean, or the broad one would keep a high bound for a whole batch.
    """
    centre, variance = marginal(posterior, likeliest_part(posterior), arm)
    return float(from_latent(posterior.family, centre - posterior.sign * CAUTION * math.sqrt(variance)))


@inner
def likeliest_part(posterior: Posterior) -> int:
    likeliest = 0
    for part in range(len(posterior.log_weights)):
        if posterior.log_weights[part] > posterior.log_weights[likeliest]:
            likeliest = part
    return likeliest


@inner
def marginal(posterior: Posterior, part: int, arm: int) -> tuple[float, float]:
    """The mean and variance of an arm's latent mean under one part."""
    nugget = nugget_of(posterior, part, arm)
    centre = posterior.centres[part, arm]
    own = nugget * posterior.precisions[part, arm]
    variance = (1 - own) * ((1 - own) * posterior.variances[part, arm] + nugget)
    return centre + own * (posterior.readings[part, arm] - centre), max(variance, 0.0)


@vector_inner
def _start(posterior: Posterior) -> None:
    prior = posterior.prior
    parts, arms, rank = prior.factors.shape
    for part in range(parts):
        posterior.log_weights[part] = prior.log_weights[part]
        for k in range(rank):
            for other in range(rank):
                posterior.covariance[part, k, other] = 0.0
            posterior.covariance[part, k, k] = posterior.stretch[part]
        for arm in range(arms):
            variance = 0.0
            for k in range(rank):
                variance += posterior.covariance[part, k, k] * prior.factors[part, arm, k] ** 2
            posterior.centres[part, arm] = prior.centres[part, arm]
            posterior.variances[part, arm] = variance
            posterior.precisions[part, arm] = posterior.readings[part, arm] = 0.0
            posterior.seen[0, arm] = posterior.seen[1, arm] = posterior.seen[2, arm] = 0.0


@inner
def _absorb(posterior: Posterior, part: int, arm: int, trials: float, total: float, real: bool) -> None:
    """Replace an arm's reading by one for its new counts. Only `real` ones move the parts' weights."""
    family = posterior.family
    variance = posterior.variance[0]
    centre = posterior.centres[part, arm]
    shared_variance = posterior.variances[part, arm]
    old_precision = posterior.precisions[part, arm]
    old_reading = posterior.readings[part, arm]
    # What the other arms alone say of this one.
    cavity_variance = shared_variance / max(1 - old_precision * shared_variance, 1e-12)
    expected = clip_latent(family, centre + cavity_variance * old_precision * (centre - old_reading))
    noise = latent_noise(family, variance)
    nugget = nugget_of(posterior, part, arm)
    prior_trials = noise / (cavity_variance + nugget)
    old_trials = posterior.seen[0, arm]
    old_total = posterior.seen[1, arm]
    if real and len(posterior.log_weights) > 1 and (trials != old_trials or total != old_total):
        mean = from_latent(family, expected)
        posterior.log_weights[part] += surprise(family, mean, prior_trials, old_trials, old_total, variance)
        posterior.log_weights[part] -= surprise(family, mean, prior_trials, trials, total, variance)
    reading = expected
    precision = 0.0
    if trials > 0:
        precision = 1 / (nugget + noise / trials)
        reading += observe(family, expected, prior_trials, trials, total) * (1 + prior_trials / trials)
    posterior.precisions[part, arm] = precision
    posterior.readings[part, arm] = reading
    added = precision - old_precision
    scale = 1 / max(1 + added * shared_variance, 1e-12)
    shift = precision * (reading - centre) - old_precision * (old_reading - centre)
    _rank_one_update(posterior, part, arm, shift * scale, added * scale)


@vector_inner
def _rank_one_update(posterior: Posterior, part: int, arm: int, shift: float, shrink: float) -> None:
    """Carry one arm's update to the factors' weights and to every arm (Sherman and Morrison)."""
    factors = posterior.prior.factors[part]
    covariance = posterior.covariance[part]
    direction = posterior.direction
    centres = posterior.centres[part]
    variances = posterior.variances[part]
    arms, rank = factors.shape
    for k in range(rank):
        pull = 0.0
        for other in range(rank):
            pull += covariance[k, other] * factors[arm, other]
        direction[k] = pull
    for k in range(rank):
        pull = shrink * direction[k]
        for other in range(rank):
            covariance[k, other] -= pull * direction[other]
    for j in range(arms):
        link = 0.0
        for k in range(rank):
            link += factors[j, k] * direction[k]
        centres[j] += shift * link
        variances[j] = max(variances[j] - shrink * link * link, 0.0)
