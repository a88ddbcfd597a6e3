"""Keeping the default's bounds and draws to a stated trend."""

import math

from slopewise.compiled.jit import inner
from slopewise.compiled.types import Ints
from slopewise.model.evidence import Structure
from slopewise.model.families import from_latent, to_latent
from slopewise.policies.tally import Tally, highest_score

PROOF = 1.0  # standard errors by which an arm's own trials must break the trend: more trusts the trend further


@inner
def best_value(structure: Structure, tally: Tally) -> int:
    """The arm of best value, where `tally.scores` holds latent means times the goal's sign."""
    alike = structure.gains[0] != 0
    for gain in structure.gains:
        alike &= gain == structure.gains[0]
    if not alike:  # at equal payoffs, the scores are in order as they are
        for arm in range(len(tally.scores)):
            latent = structure.sign * tally.scores[arm]
            # The second term orders arms that all lie past the end of the reward's range.
            tally.scores[arm] = structure.gains[arm] * (from_latent(structure.family, latent) + 1e-9 * latent)
    return highest_score(tally)


@inner
def follow_trend(structure: Structure, order: Ints, tally: Tally, noise: float) -> None:
    """Cap each arm's bound at that of the arm before it in the trend, unless its own trials prove more."""
    count = len(order)
    sign = structure.sign
    ceiling = math.inf
    bounds = tally.scores
    group = -1
    for place in range(count):
        if sign > 0:
            arm = order[place]
        else:
            arm = order[count - 1 - place]
        if bounds[arm] > ceiling and structure.groups[arm] == group:
            capped = ceiling - 1e-6 * (bounds[arm] - ceiling) / (place + 1)  # a tie goes to the arm that set the cap
            if tally.trials[arm] > 0:
                own = sign * to_latent(structure.family, tally.means[arm])
                capped = max(capped, min(own - PROOF * math.sqrt(noise / tally.trials[arm]), bounds[arm]))
            bounds[arm] = capped
        ceiling = bounds[arm]
        group = structure.groups[arm]
