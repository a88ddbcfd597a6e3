"""Belief about the arms under a mixture prior, kept up one arm at a time.

An arm's latent mean is a share that the factors explain plus a nugget of its own. Its counts enter
as one Gaussian reading, so a change to them is a rank-one update, which costs K × rank.
"""

import math

from slopewise.model.families import clip_latent, from_latent, latent_noise, observe, surprise
from slopewise.model.jit import inner, kernel, vector_inner
from slopewise.model.transfer import Mixture
from slopewise.model.types import Floats
from slopewise.policies.state import NOISE_SLOT, Posterior, Tally

CAUTION = 0.25  # standard deviations
NOISE_DRIFT = 1.3  # an estimated variance may move by this factor before the belief is rebuilt


@kernel
def refresh(
    family: int, sign: float, prior: Mixture, posterior: Posterior, tally: Tally, memory: Floats, variance: float
) -> None:
    """Take in whatever has changed in `tally`. A zero in the noise slot asks for a rebuild."""
    seen = posterior.seen
    rebuild = not memory[NOISE_SLOT] / NOISE_DRIFT < variance < memory[NOISE_SLOT] * NOISE_DRIFT
    if rebuild:
        memory[NOISE_SLOT] = variance
        _start(prior, posterior)
    for sweep in range(2 if rebuild else 1):  # a second sweep reads the first arms in the light of the last
        for arm in range(len(tally.trials)):
            trials, total = tally.trials[arm], tally.totals[arm]
            if trials != seen[0, arm] or total != seen[1, arm] or (sweep and trials):
                for part in range(len(prior.log_weights)):
                    _absorb(family, prior, posterior, part, arm, trials, total, True, memory[NOISE_SLOT])
                seen[0, arm], seen[1, arm], seen[2, arm] = trials, total, 0.0
    for arm in range(len(tally.trials)):
        pending = tally.pending[arm]
        if pending != seen[2, arm]:
            if seen[2, arm] == 0:
                seen[3, arm] = _imagined_mean(family, sign, prior, posterior, arm)
            trials, total = tally.trials[arm] + pending, tally.totals[arm] + pending * seen[3, arm]
            for part in range(len(prior.log_weights)):
                _absorb(family, prior, posterior, part, arm, trials, total, False, memory[NOISE_SLOT])
            seen[2, arm] = pending


@inner
def _imagined_mean(family: int, sign: float, prior: Mixture, posterior: Posterior, arm: int) -> float:
    """What pending pulls are taken to return: a cautious estimate by the likeliest part.

    All parts hear the same, or the broad one would keep hoping for a whole batch. Caution makes a
    batch spread over the arms that are in doubt, rather than crowd onto the one that pays most.
    """
    likeliest = 0
    for part in range(len(posterior.log_weights)):
        if posterior.log_weights[part] > posterior.log_weights[likeliest]:
            likeliest = part
    centre, spread = belief(prior, posterior, likeliest, arm)
    return from_latent(family, centre - sign * CAUTION * math.sqrt(spread))


@inner
def belief(prior: Mixture, posterior: Posterior, part: int, arm: int) -> tuple[float, float]:
    """The mean and variance of an arm's latent mean under one part."""
    nugget, centre = prior.nuggets[part, arm], posterior.centres[part, arm]
    own = nugget * posterior.precisions[part, arm]
    spread = (1 - own) * ((1 - own) * posterior.spreads[part, arm] + nugget)
    return centre + own * (posterior.readings[part, arm] - centre), max(spread, 0.0)


@kernel
def misfit(prior: Mixture, posterior: Posterior) -> float:
    """By how many nats the broad part explains the counts taken in so far better than the learned part."""
    if len(prior.log_weights) < 2:
        return 0.0
    return float(posterior.log_weights[-1] - prior.log_weights[-1] - posterior.log_weights[0] + prior.log_weights[0])


@vector_inner
def _start(prior: Mixture, posterior: Posterior) -> None:
    parts, arms, rank = prior.factors.shape
    for part in range(parts):
        posterior.log_weights[part] = prior.log_weights[part]
        for arm in range(arms):
            spread = 0.0
            for k in range(rank):
                spread += prior.factors[part, arm, k] ** 2
            posterior.centres[part, arm], posterior.spreads[part, arm] = prior.centres[part, arm], spread
            posterior.precisions[part, arm] = posterior.readings[part, arm] = 0.0
            posterior.seen[0, arm] = posterior.seen[1, arm] = posterior.seen[2, arm] = 0.0
        for k in range(rank):
            for other in range(rank):
                posterior.covariance[part, k, other] = 1.0 if k == other else 0.0


@inner
def _absorb(
    family: int,
    prior: Mixture,
    posterior: Posterior,
    part: int,
    arm: int,
    trials: float,
    total: float,
    real: bool,
    variance: float,
) -> None:
    """Replace an arm's reading by one for its new counts. Only `real` ones move the parts' weights."""
    centre, spread = posterior.centres[part, arm], posterior.spreads[part, arm]
    old_precision, old_reading = posterior.precisions[part, arm], posterior.readings[part, arm]
    # What the other arms alone say of this one.
    apart = spread / max(1 - old_precision * spread, 1e-12)
    expected = clip_latent(family, centre + apart * old_precision * (centre - old_reading))
    noise, nugget = latent_noise(family, variance), prior.nuggets[part, arm]
    worth = noise / (apart + nugget)
    old_trials, old_total = posterior.seen[0, arm], posterior.seen[1, arm]
    if real and len(prior.log_weights) > 1 and (trials != old_trials or total != old_total):
        mean = from_latent(family, expected)
        posterior.log_weights[part] += surprise(family, mean, worth, old_trials, old_total, variance)
        posterior.log_weights[part] -= surprise(family, mean, worth, trials, total, variance)
    reading, precision = expected, 0.0
    if trials > 0:
        precision = 1 / (nugget + noise / trials)
        reading += observe(family, expected, worth, trials, total) * (1 + worth / trials)
    posterior.precisions[part, arm], posterior.readings[part, arm] = precision, reading
    added = precision - old_precision
    scale = 1 / max(1 + added * spread, 1e-12)
    shift = precision * (reading - centre) - old_precision * (old_reading - centre)
    _spread_update(
        prior.factors[part],
        posterior.covariance[part],
        posterior.centres[part],
        posterior.spreads[part],
        arm,
        shift * scale,
        added * scale,
    )


@vector_inner
def _spread_update(
    factors: Floats, covariance: Floats, centres: Floats, spreads: Floats, arm: int, shift: float, shrink: float
) -> None:
    """Carry one arm's update to the factors' weights and to every arm (Sherman and Morrison)."""
    arms, rank = factors.shape
    for k in range(rank):
        pull = 0.0
        for other in range(rank):
            pull += covariance[k, other] * factors[arm, other]
        covariance[rank, k] = pull
    direction = covariance[rank]
    for k in range(rank):
        pull = shrink * direction[k]
        for other in range(rank):
            covariance[k, other] -= pull * direction[other]
    for j in range(arms):
        link = 0.0
        for k in range(rank):
            link += factors[j, k] * direction[k]
        centres[j] += shift * link
        spreads[j] = max(spreads[j] - shrink * link * link, 0.0)
