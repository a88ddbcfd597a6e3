"""What past episodes saw, as counts."""

import math
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model import checks
from slopewise.model.arms import Arms, checked_arms
from slopewise.model.errors import InputError, some
from slopewise.model.features import Feature, checked_columns
from slopewise.model.names import AnyName, Name, distinct_names, listed_names
from slopewise.model.periods import Periods, periods_from, periods_of
from slopewise.model.pooling import pooled, squares_of

LARGEST = 1e140  # of a reward, so that squares stay finite
ROUNDING = 1e-9  # the relative slack that sums of floats are given
TOO_MANY = f"an arm can have at most {checks.MOST_TRIALS:,} trials in an episode"
# Trials, their total and their scatter. A late outcome has no trials, and in place of scatter what it adds
# to the sum of squares, or NaN.
Outcome = tuple[float, float, float]


class History:
    """Counts from past episodes, oldest first.

    Args:
        arms: the arms that the columns stand for.
        trials: `(episodes, K)` pulls, 0 where an arm was not tried.
        totals: `(episodes, K)` sums of rewards, before payoff.
        squares: `(episodes, K)` sums of squared rewards, which say how far single trials vary.
        episodes: a name for each row; 0, 1, 2, … by default.
        periods: a name for each row, if the rows are periods. `episodes` then says whose, and may repeat.
        features: maps each name to one value for each episode: a number, a text or None.
        payoffs: `(episodes, K)`, where episodes have payoffs of their own; NaN for none.

    >>> History(Arms([1, 2]), [[10, 0], [4, 4]], [[7, 0], [1, 3]]).means.tolist()
    [[0.7, nan], [0.25, 0.75]]
    >>> History(Arms([1, 2]), [[10, 0], [4, 4]], [[7, 0], [1, 3]], episodes=["mug"] * 2, periods=[1, 2]).trials
    array([[14,  4]])
    """

    def __init__(
        self,
        arms: Arms,
        trials: ArrayLike,
        totals: ArrayLike,
        *,
        squares: ArrayLike | None = None,
        episodes: Iterable[Name] | None = None,
        periods: Iterable[Name] | None = None,
        features: Mapping[str, Iterable[Feature]] | None = None,
        payoffs: ArrayLike | None = None,
    ) -> None:
        self.arms = checked_arms(arms)
        count = _table(arms, trials, "trials", None)
        if episodes is None:
            episodes = range(len(count)) if periods is None else [0] * len(count)
        names = distinct_names(episodes, "episode") if periods is None else listed_names(episodes, "episode")
        if len(names) != len(count):
            raise InputError(f"there are {len(names)} episode names for {len(count)} rows of trials")
        counts = _checked_counts(arms, names, count, totals, squares)
        self.episodes: tuple[AnyName, ...] = tuple(dict.fromkeys(names))
        self.periods = None if periods is None else periods_from(names, listed_names(periods, "period"), counts)
        if self.periods is not None:
            counts = pooled(counts, np.array([*map({name: m for m, name in enumerate(self.episodes)}.get, names)], int))
            _refuse(arms, self.episodes, counts[0] > checks.MOST_TRIALS, TOO_MANY)
        self.trials: Ints = counts[0].astype(np.int64)
        self.totals: Floats = counts[1]
        self.scatter: Floats = counts[2]
        self.squares = None if squares is None else squares_of(counts)
        self.features = checked_columns(features, len(self))
        self.payoffs = None if payoffs is None else _table(arms, payoffs, "payoffs", self.totals.shape, gaps=True)
        if self.payoffs is not None:
            _refuse(arms, self.episodes, self.payoffs < 0, "the payoff is negative")

    def __len__(self) -> int:
        return len(self.trials)

    def __repr__(self) -> str:
        return f"<History of {len(self):,} episodes, {len(self.arms):,} arms, {self.trials.sum():,} trials>"

    def __getitem__(self, rows: slice | Sequence[int] | Ints) -> "History":
        """The episodes at these positions."""
        picked = np.atleast_1d(np.arange(len(self))[rows if isinstance(rows, slice) or np.size(rows) else slice(0)])
        return from_counts(
            self.arms,
            counts_of(self)[:, picked],
            [self.episodes[row] for row in picked.tolist()],
            self.periods and periods_of(self.periods, picked, len(self)),
            {name: tuple(values[row] for row in picked.tolist()) for name, values in self.features.items()},
            None if self.payoffs is None else self.payoffs[picked],
        )

    @property
    def means(self) -> Floats:
        """`(episodes, K)` average rewards, NaN where an arm was not tried."""
        return np.where(self.trials > 0, self.totals / np.maximum(self.trials, 1), np.nan)


def _table(arms: Arms, given: ArrayLike, what: str, shape: tuple[int, ...] | None, gaps: bool = False) -> Floats:
    table = checks.array(given, what, gaps)
    if table.shape == (0,):
        table = table.reshape(0, len(arms))
    if table.ndim != 2 or table.shape[1] != len(arms) or shape not in (None, table.shape):
        raise InputError(f"{what} has shape {table.shape}, but must have {shape or f'(episodes, {len(arms)})'}")
    return table


def _refuse(arms: Arms, names: Sequence[AnyName], bad: Bools, problem: str) -> None:
    if bad.any():
        row, column = np.argwhere(bad)[0]
        raise InputError(f"episode {names[row]!r}, arm {arms.names[column]!r}: {problem}")


def _checked_counts(
    arms: Arms, names: Sequence[AnyName], trials: Floats, sums: ArrayLike, squares: ArrayLike | None
) -> Floats:
    totals, scatter, refuse = (
        _table(arms, sums, "totals", trials.shape),
        np.zeros(trials.shape),
        partial(_refuse, arms, names),
    )
    refuse(trials < 0, "trials is negative")
    refuse(trials % 1 != 0, "trials is not a whole number")
    refuse(trials > checks.MOST_TRIALS, TOO_MANY)
    refuse((trials == 0) & (totals != 0), "there is a reward but no trial")
    if arms.family != "gaussian":
        refuse(totals < 0, f"a total of {arms.family} rewards is negative")
    if arms.family == "bernoulli":
        refuse(totals > trials * (1 + ROUNDING), "there are more successes than trials")
        np.minimum(totals, trials, out=totals)
    if squares is not None:
        given, least = _table(arms, squares, "squares", trials.shape), totals**2 / np.maximum(trials, 1)
        refuse((trials == 0) & (given != 0), "there are squares but no trial")
        refuse(given < least * (1 - 1e-6), "squares is below totals² / trials")
        scatter = np.maximum(given - least, 0)
    elif arms.family == "gaussian" and arms.variance is None and (trials > 1).any():
        raise InputError("Gaussian totals need `squares`, or a variance stated on the arms")
    return np.array([trials, totals, scatter])


def from_counts(
    arms: Arms,
    counts: Floats,
    episodes: Iterable[Name] | None = None,
    periods: Periods | None = None,
    features: dict[str, tuple[Feature, ...]] | None = None,
    payoffs: Floats | None = None,
) -> History:
    """A history from `(3, episodes, K)` counts. Trials that are not whole are rounded up, and keep their mean."""
    trials = np.ceil(counts[0])
    whole = counts * np.divide(trials, counts[0], out=np.ones(trials.shape), where=counts[0] > 0)
    whole[0] = trials
    squares = squares_of(whole) if arms.family == "gaussian" else None
    history = History(arms, trials, whole[1], squares=squares, episodes=episodes)
    history.scatter, history.periods, history.features, history.payoffs = whole[2], periods, features or {}, payoffs
    return history


def recast(
    history: History,
    arms: Arms,
    change: Callable[[Floats], Floats] = np.asarray,
    episodes: Iterable[Name] | None = None,
) -> History:
    """The same history over other arms. `change` brings `(3, rows, K)` counts to their columns."""
    periods, payoffs = history.periods, history.payoffs
    if periods is not None:
        periods = Periods(periods.episodes, periods.names, *change(np.array(periods[2:])))
    names = history.episodes if episodes is None else episodes
    return from_counts(arms, change(counts_of(history)), names, periods, history.features, payoffs)


def counts_of(history: History) -> Floats:
    return np.array([history.trials, history.totals, history.scatter])


def payoffs_of(history: History) -> Floats:
    """`(episodes, K)` what each arm paid in each episode."""
    usual = np.broadcast_to(history.arms.payoff, history.trials.shape)
    return usual if history.payoffs is None else np.where(np.isnan(history.payoffs), usual, history.payoffs)


def noise_variance(history: History) -> float:
    """The variance of a Gaussian reward: as stated, else pooled. 1 for the other families, which ignore it."""
    if history.arms.family != "gaussian" or history.arms.variance is not None:
        return history.arms.variance or 1.0
    pooled = history.scatter.sum() / max(np.maximum(history.trials - 1, 0).sum(), 1)
    spread = float(np.nanvar(history.means)) if history.trials.any() else 0.0
    # Without repeats all of the spread may be noise; rewards that never vary still need a positive variance.
    return float(pooled or (spread * 1e-6 if (history.trials > 1).any() else spread) or 1.0)


def matched(history: object, arms: Arms) -> History:
    """`history` with its columns in the order of `arms`, matched by name.

    Arms that only the history knows have no column here, and a warning says so.
    """
    if history is None:
        return History(arms, np.zeros((0, len(arms))), np.zeros((0, len(arms))))
    history = checked_history(history)
    if history.arms.family != arms.family:
        raise InputError(f"the history has {history.arms.family} rewards, but the arms have {arms.family}")
    if history.arms is arms:
        return history
    theirs = {name: column for column, name in enumerate(history.arms.names)}
    columns = np.array([theirs.get(name, -1) for name in arms.names])
    if (columns < 0).all():
        raise InputError(f"the history's arms ({some(theirs)}) share no name with these ({some(arms.names)})")
    if left := [name for name, column in theirs.items() if column not in columns and history.trials[:, column].any()]:
        warnings.warn(f"the history's trials of {some(left)} are not used: these arms have no such name", stacklevel=3)

    def change(counts: Floats) -> Floats:
        if history.squares is None and history.arms.variance is not None:
            counts[2] = np.maximum(counts[0] - 1, 0) * history.arms.variance
        return np.asarray(counts[:, :, columns] * (columns >= 0))

    result = recast(history, arms, change)
    result.payoffs = None if history.payoffs is None else np.where(columns >= 0, history.payoffs[:, columns], np.nan)
    return result


def checked_history(history: object) -> History:
    if not isinstance(history, History):
        raise InputError(f"history must be a History, not a {type(history).__name__}")
    return history


def checked_outcome(arms: Arms, reward: object, trials: object, squares: object) -> Outcome:
    count, total = checks.whole(trials, "trials"), checks.number(reward, "the reward", -LARGEST, LARGEST)
    estimated = arms.family == "gaussian" and arms.variance is None
    if not count:  # whether a late outcome fits depends on its period
        unstated = total**2 if estimated else math.nan
        return 0.0, total, unstated if squares is None else checks.number(squares, "squares")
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
