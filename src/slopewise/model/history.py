"""What past episodes saw, as counts."""

import warnings
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from slopewise.model import checks
from slopewise.model.arms import Arms, checked_arms
from slopewise.model.errors import InputError, some
from slopewise.model.names import distinct_names
from slopewise.model.types import AnyName, Bools, Floats, Ints, Name

LARGEST = 1e140  # of a reward, so that squares stay finite
ROUNDING = 1e-9  # the relative slack that sums of floats are given


class History:
    """Counts from past episodes, oldest first.

    Args:
        arms: the arms that the columns stand for.
        trials: `(episodes, K)` pulls, 0 where an arm was not tried.
        totals: `(episodes, K)` sums of rewards, before payoff.
        squares: `(episodes, K)` sums of squared rewards, which give a Gaussian variance.
        episodes: a name for each row; 0, 1, 2, … by default.

    >>> History(Arms([1, 2]), [[10, 0], [4, 4]], [[7, 0], [1, 3]]).means.tolist()
    [[0.7, nan], [0.25, 0.75]]
    """

    def __init__(
        self,
        arms: Arms,
        trials: ArrayLike,
        totals: ArrayLike,
        *,
        squares: ArrayLike | None = None,
        episodes: Iterable[Name] | None = None,
    ) -> None:
        self.arms = checked_arms(arms)
        counts = self._table(trials, "trials", None)
        self.totals = self._table(totals, "totals", counts.shape)
        self.episodes: tuple[AnyName, ...] = (
            tuple(range(len(counts))) if episodes is None else distinct_names(episodes, "episode")
        )
        if len(self.episodes) != len(counts):
            raise InputError(f"there are {len(self.episodes)} episode names for {len(counts)} rows of trials")
        self._refuse(counts < 0, "trials is negative")
        self._refuse((counts % 1 != 0) | (counts > checks.MOST_TRIALS), "trials is not a whole number")
        self.trials: Ints = counts.astype(np.int64)
        self._refuse((counts == 0) & (self.totals != 0), "there is a reward but no trial")
        if arms.family != "gaussian":
            self._refuse(self.totals < 0, f"a total of {arms.family} rewards is negative")
        if arms.family == "bernoulli":
            self._refuse(self.totals > counts * (1 + ROUNDING), "there are more successes than trials")
            np.minimum(self.totals, counts, out=self.totals)
        self.squares = None if squares is None else self._table(squares, "squares", counts.shape)
        self.scatter = np.zeros(counts.shape)
        if self.squares is not None:
            self._refuse((counts == 0) & (self.squares != 0), "there are squares but no trial")
            least = self.totals**2 / np.maximum(counts, 1)
            self._refuse(self.squares < least * (1 - 1e-6), "squares is below totals² / trials")
            self.scatter = np.maximum(self.squares - least, 0)
        elif arms.family == "gaussian" and arms.variance is None and (counts > 1).any():
            raise InputError("Gaussian totals need `squares`, or a variance stated on the arms")

    def __len__(self) -> int:
        return len(self.trials)

    def __repr__(self) -> str:
        return f"<History of {len(self):,} episodes, {len(self.arms):,} arms, {self.trials.sum():,} trials>"

    def __getitem__(self, rows: slice | Sequence[int] | Ints) -> "History":
        """The episodes at these positions."""
        picked = np.atleast_1d(np.arange(len(self))[rows]) if not isinstance(rows, slice) else rows
        names = self.episodes[picked] if isinstance(picked, slice) else [self.episodes[row] for row in picked]
        return from_counts(self.arms, counts_of(self)[:, picked], names)

    @property
    def means(self) -> Floats:
        """`(episodes, K)` average rewards, NaN where an arm was not tried."""
        return np.where(self.trials > 0, self.totals / np.maximum(self.trials, 1), np.nan)

    def _table(self, given: ArrayLike, what: str, shape: tuple[int, ...] | None) -> Floats:
        table = checks.array(given, what)
        if table.shape == (0,):
            table = table.reshape(0, len(self.arms))
        if table.ndim != 2 or table.shape[1] != len(self.arms) or shape not in (None, table.shape):
            wanted = shape or f"(episodes, {len(self.arms)})"
            raise InputError(f"{what} has shape {table.shape}, but must have {wanted}")
        return table

    def _refuse(self, bad: Bools, problem: str) -> None:
        if bad.any():
            row, column = np.argwhere(bad)[0]
            raise InputError(f"episode {self.episodes[row]!r}, arm {self.arms.names[column]!r}: {problem}")


def from_counts(arms: Arms, counts: Floats, episodes: Iterable[Name] | None = None) -> History:
    """A history from `(3, episodes, K)` counts. Trials that have faded are rounded up, and keep their mean."""
    trials = np.ceil(counts[0])
    totals = counts[1] * np.divide(trials, counts[0], out=np.ones(trials.shape), where=counts[0] > 0)
    if arms.family != "gaussian":
        return History(arms, trials, totals, episodes=episodes)
    history = History(arms, trials, totals, squares=counts[2] + totals**2 / np.maximum(trials, 1), episodes=episodes)
    history.scatter = np.array(counts[2])
    return history


def counts_of(history: History) -> Floats:
    return np.array([history.trials, history.totals, history.scatter])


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
    counts = counts_of(history)
    if history.squares is None and history.arms.variance is not None:
        counts[2] = np.maximum(history.trials - 1, 0) * history.arms.variance
    return from_counts(arms, counts[:, :, columns] * (columns >= 0), history.episodes)


def checked_history(history: object) -> History:
    if not isinstance(history, History):
        raise InputError(f"history must be a History, not a {type(history).__name__}")
    return history


def checked_outcome(arms: Arms, reward: object, trials: object, squares: object) -> tuple[float, float, float]:
    """One record as (trials, total, scatter)."""
    count, total = checks.whole(trials, "trials"), checks.number(reward, "the reward", -LARGEST, LARGEST)
    if arms.family != "gaussian" and total < 0:
        raise InputError(f"a {arms.family} reward cannot be negative: {total:g}")
    if count == 0 and total != 0:
        raise InputError(f"a reward of {total:g} needs at least one trial")
    if arms.family == "bernoulli" and total > count:
        if count == 1:
            raise InputError(f"the reward {total:g} is outside [0, 1]; record the outcome before payoff")
        raise InputError(f"there are more successes ({total:g}) than trials ({count})")
    if squares is None:
        if count > 1 and arms.family == "gaussian" and arms.variance is None:
            raise InputError("a Gaussian sum of several trials needs `squares`, or a variance stated on the arms")
        return float(count), total, 0.0
    least = total**2 / max(count, 1)
    return float(count), total, max(checks.number(squares, "squares", least * (1 - 1e-6)) - least, 0.0)
