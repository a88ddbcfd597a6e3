"""What a switchback's verdict has to allow for, beyond periods that differ independently.

An arm that has an unlucky start is drawn less, and so keeps its bad luck. And a *mood*, which is a run of good or bad
periods, or a season, favours whichever arm was mostly drawn during it. Both are added to each arm's variance.
"""

import numpy as np

from slopewise.compiled.types import Bools, Floats

BAD_START = 4.0  # an arm with n periods has 1 + BAD_START / n times the variance that they would give
DOUBT = 1.0  # standard errors that are added to the estimated correlation of neighbouring periods
PERSISTENCE = 0.95  # of a mood, from one period to the next; a short test cannot tell it, so it is taken to be long
MOOD_ROOM = 2.5  # the factor on a mood's variance, since the part of it that outlasts the test is not seen


def extra_variances(is_arms: Bools, residuals: Floats, effect_std: Floats) -> Floats:
    """Return `(E, K)` further variances of the arms' links.

    Args:
        is_arms: `(E, K, T)` True where a switchback period had that arm.
        residuals: `(E, T)` each such period's effect, less the average effect of its arm's.
        effect_std: `(E,)` their estimated standard deviation.
    """
    is_period = is_arms.any(axis=1)
    periods = np.maximum(is_period.sum(axis=1), 1)
    arm_periods = np.maximum(is_arms.sum(axis=2), 1)
    residuals = residuals * is_period
    seen = (residuals[:, 1:] * residuals[:, :-1]).sum(axis=1) / np.maximum(np.square(residuals).sum(axis=1), 1e-300)
    mood_share = np.clip(seen + DOUBT * (1 - seen**2) / np.sqrt(periods), 0, 1)  # of the effects' variance

    # An arm's average effect, less that of the others, is a weighted sum of effects. A mood is an AR(1) process.
    others = (is_period[:, None, :] & ~is_arms) / np.maximum(periods[:, None] - arm_periods, 1)[:, :, None]
    weights = is_arms / arm_periods[:, :, None] - others
    from_mood = np.square(weights).sum(axis=2)
    carried = np.zeros(from_mood.shape)
    for weight in np.moveaxis(weights, 2, 0):
        from_mood += 2 * weight * carried
        carried = PERSISTENCE * (carried + weight)
    # A comparison has two arms, and the one with fewer periods bears most of its doubt.
    from_mood *= 1 - arm_periods / periods[:, None]

    extra = MOOD_ROOM * mood_share[:, None] * from_mood + BAD_START / arm_periods**2
    return np.asarray(is_arms.any(axis=2) * effect_std[:, None] ** 2 * extra)
