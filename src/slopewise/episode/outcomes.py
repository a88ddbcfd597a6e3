"""The rule by which an outcome joins an episode's counts and its period's."""

import math

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms, mean_range
from slopewise.model.checks import MOST_TRIALS
from slopewise.model.counts import add_outcomes
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName, text_of
from slopewise.model.outcomes import ROUNDING, TOO_MANY, Outcome
from slopewise.model.periods import START, PeriodLog


def add_outcome(arms: Arms, counts: Floats, log: PeriodLog, arm: int, outcome: Outcome, period: AnyName = None) -> None:
    """Add an outcome to the counts and to its period, by default the open one.

    Raises:
        InputError: if the outcome is impossible there. Nothing is changed then.
    """
    trials, total, _ = outcome
    name = log.open if period is None else period
    plain = not log.count and isinstance(name, str) and name == START
    found = None if plain else log.find(name)
    if counts[0, arm] + trials > MOST_TRIALS:
        raise InputError(f"{TOO_MANY}, and these would pass that")
    if not trials:
        if not total:
            return
        if found:
            cell = found.counts
        elif not log.count and name == START:
            cell = counts
        else:
            cell = np.zeros_like(counts)
        period_name = None if plain else name
        total = fitted_total(
            arms,
            arm,
            trials=cell[0, arm],
            before=cell[1, arm],
            late=total,
            name=period_name,
            guessed=period is None,
        )
    elif found is None and not plain:
        if not log.count and counts[0].any():
            log.begin(START, counts.copy())
        found = log.find(name) or log.begin(name, np.zeros_like(counts))
    targets = [counts]
    if found:
        targets.append(found.counts)
    for target in targets:
        if trials:
            add_outcomes(target, arm, *outcome)
        else:
            add_late(target, arm, total, outcome[2])


def swap_outcome(
    arms: Arms, counts: Floats, log: PeriodLog, arm: int, old: Outcome, new: Outcome, period: AnyName
) -> None:
    """Put `new` in the place of `old`, which this period was given before."""
    found = log.find(period) if log.count else None
    name: AnyName
    if found:
        cell = found.counts[:, arm]
        name = period
    else:
        cell = counts[:, arm]
        name = None
    gained = (new[0] - old[0], new[1] - old[1])
    if gained[0] > 0 or gained[1]:
        fitted_total(arms, arm, trials=cell[0] + gained[0], before=cell[1], late=gained[1], name=name)
    if counts[0, arm] + gained[0] > MOST_TRIALS:
        raise InputError(f"{TOO_MANY}, and these would pass that")
    targets = [counts]
    if found:
        targets.append(found.counts)
    for target in targets:
        trials = target[0, arm] + gained[0]
        total = target[1, arm] + gained[1]
        # Sums of squares are taken about the new mean, so that a large offset costs no digits.
        mean = total / max(trials, 1)
        squares = [_squares_about(mean, *outcome) for outcome in (target[:, arm], new, old)]
        if trials:
            total = np.clip(total, *np.multiply(mean_range(arms.family), trials))
            target[:, arm] = (trials, total, max(squares[0] + squares[1] - squares[2], 0.0))
        else:
            target[:, arm] = 0.0


def _squares_about(mean: float, trials: float, total: float, scatter: float) -> float:
    if trials:
        return scatter + trials * (total / trials - mean) ** 2
    if math.isnan(scatter):
        return 0.0
    return scatter - 2 * mean * total


def add_late(counts: Floats, arm: int, total: float, squares: float) -> None:
    """`squares` is what the sum of squared rewards gains, or NaN if that is not known."""
    if not math.isnan(squares):
        counts[2, arm] = max(counts[2, arm] + squares - total * (2 * counts[1, arm] + total) / counts[0, arm], 0.0)
    counts[1, arm] += total


def fitted_total(
    arms: Arms, arm: int, trials: float, before: float, late: float, name: AnyName, guessed: bool = False
) -> float:
    """Return a late total, less any rounding that would take the cell out of its range; or refuse it.

    The cell has `trials`, and the total `before`. Its period is `name`, which may have been `guessed`.
    """
    where = f"arm {arms.names[arm]!r}"
    if name is not None:
        where += f" in the period {text_of(name)!r}"
    if not trials and abs(before + late) <= ROUNDING * abs(before):
        return late
    if not trials:
        problem = f"a reward of {before + late:g} needs at least one trial, and {where} has none"
        if guessed and name is not None:
            problem += "; if it belongs to earlier trials, name their `period`"
        raise InputError(problem)
    if arms.family == "gaussian":
        return late
    slack = ROUNDING * (abs(before) + abs(late))
    most = trials if arms.family == "bernoulli" else math.inf
    if not -slack <= before + late <= most + slack:
        fault = "negative" if late < 0 else "more successes than trials"
        raise InputError(
            f"{where} has {before:.10g} from {trials:,.0f} trials, and a change of {late:+g} would make that {fault}"
        )
    return min(max(late, -before), most - before)
