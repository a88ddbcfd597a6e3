"""What rewards of each family can be, alone or as sums."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np

from slopewise.compiled.types import Bools, Floats
from slopewise.model import checks
from slopewise.model.arms import Arms, Space
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName

LARGEST = 1e140  # of a reward, so that squares stay finite
ROUNDING = 1e-9  # the relative slack that sums of floats are given
TOO_MANY = f"an arm can have at most {checks.MOST_TRIALS:,} trials in an episode"

# Trials, their total and their scatter. A late outcome has no trials, and in place of scatter what it adds
# to the sum of squares, or NaN.
Outcome = tuple[float, float, float]


def checked_outcome(arms: Arms | Space, reward: object, trials: object, squares: object) -> Outcome:
    """Return one record as an Outcome, or raise an InputError if the reward family cannot give it."""
    count = checks.whole(trials, "trials")
    total = checks.number(reward, "the reward", -LARGEST, LARGEST)
    estimated = arms.family == "gaussian" and arms.variance is None
    if not count:  # whether a late outcome fits depends on its period
        if squares is not None:
            return 0.0, total, checks.number(squares, "squares")
        if estimated:
            return 0.0, total, total**2
        return 0.0, total, math.nan
    if arms.family != "gaussian" and total < 0:
        raise InputError(f"a {arms.family} reward cannot be negative: {total:g}. For a refund, give 0 as its `trials`")
    if arms.family == "bernoulli" and total > count:
        if count == 1:
            raise InputError(f"the reward {total:g} is outside [0, 1]; record the outcome before payoff")
        raise InputError(f"there are more successes ({total:g}) than trials ({count})")
    if squares is None:
        if count > 1 and estimated:
            raise InputError("a Gaussian sum of several trials needs `squares`, or a variance stated on the arms")
        return float(count), total, 0.0
    least = total**2 / count
    return float(count), total, max(checks.number(squares, "squares", least * (1 - 1e-6)) - least, 0.0)


def checked_counts(
    arms: Arms, episodes: Sequence[AnyName], trials: Floats, totals: Floats, squares: Floats | None, late: bool = False
) -> Floats:
    """`(3, rows, K)` counts from `(rows, K)` tables. With `late`, a cell without trials may hold late outcomes."""
    refuse = partial(refuse_cells, arms, episodes)
    timely = (trials > 0) | (not late)
    refuse(trials < 0, "trials is negative")
    refuse(trials % 1 != 0, "trials is not a whole number")
    refuse(trials > checks.MOST_TRIALS, TOO_MANY)
    refuse(timely & (trials == 0) & (totals != 0), "there is a reward but no trial")
    if arms.family != "gaussian":
        refuse(timely & (totals < 0), f"a total of {arms.family} rewards is negative")
    if arms.family == "bernoulli":
        refuse(timely & (totals > trials * (1 + ROUNDING)), "there are more successes than trials")
        totals = np.where(timely, np.minimum(totals, trials), totals)
    scatter = np.maximum(trials - 1, 0) * (arms.variance or 0.0)
    if squares is not None:
        least = totals**2 / np.maximum(trials, 1) * (trials > 0)
        refuse((trials == 0) & (totals == 0) & (squares != 0), "there are squares but no trial")
        refuse((trials > 0) & (squares < least * (1 - 1e-6)), "squares is below totals² / trials")
        scatter = np.where(trials > 0, np.maximum(squares - least, 0), squares)
    elif arms.family == "gaussian" and arms.variance is None and (trials > 1).any():
        raise InputError("Gaussian totals need `squares`, or a variance stated on the arms")
    return np.array([trials, totals, scatter])


def refuse_cells(arms: Arms, episodes: Sequence[AnyName], bad: Bools, problem: str) -> None:
    """Raise an InputError that names the episode and arm of the first True cell in `(rows, K)` `bad`, if any."""
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise InputError(f"episode {episodes[row]!r}, arm {arms.names[column]!r}: {problem}")
