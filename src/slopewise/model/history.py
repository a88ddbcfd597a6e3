"""What past episodes saw: counts for each episode, arm and period."""

import math
import operator
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model import checks
from slopewise.model.arms import MOST_ARMS, Arms, Space, checked_arms
from slopewise.model.designs import Design, randomised_designs
from slopewise.model.errors import InputError, unknown
from slopewise.model.features import NO_FEATURES, Feature, Features, checked_columns, columns_of, row_of
from slopewise.model.names import AnyName, Name, distinct_names, listed_names
from slopewise.model.outcomes import TOO_MANY, checked_counts, refuse_cells
from slopewise.model.payoffs import has_payoffs, paid
from slopewise.model.periods import START, Period, PeriodLog, log_of, period_key
from slopewise.model.pooling import pooled, squares_of, summed

MOST_CELLS = 5_000_000  # in a table of episodes, or their periods, by arms
SKIPPED = "a missing value"  # a reason for which rows are left out


class Past(NamedTuple):
    """One past episode: its arms, counts, periods, features and payoffs."""

    arms: Arms
    counts: Floats  # (3, K)
    log: PeriodLog
    features: Features = NO_FEATURES
    payoff: Floats | None = None  # its latest, in place of the arms' own; NaN where it has none

    @property
    def is_trusted(self) -> bool:
        """Whether others may learn from it: it has no alarm, and not all its periods are left out."""
        traffic = self.log.traffic
        return not traffic.faulty() and not 0 < self.log.count <= len(traffic.left_out)

    def periods(self) -> list[Period]:
        """Return its periods. An episode that used none has the one, START."""
        return list(self.log) or [Period(START, START, self.counts)]

    def over(self, arms: Arms, columns: Sequence[int]) -> "Past":
        """Return a copy for other `arms`. `columns` has each one's index among the old arms, or −1 if it is new."""

        def taken(values: Floats, filler: float) -> Floats:
            return np.ascontiguousarray(np.where(np.array(columns) < 0, filler, values[..., columns]))

        places = {old: new for new, old in enumerate(columns)}
        old = self.log
        log = replace(old, traffic=old.traffic.moved(places, len(arms)), metrics=old.metrics.moved(places))
        if old.count:
            log.counts = taken(old.counts, 0.0)
        if old.payoffs is not None:
            log.payoffs = taken(old.payoffs, math.nan)
        payoff = None
        if self.payoff is not None:
            payoff = taken(self.payoff, math.nan)
        return Past(arms, taken(self.counts, 0.0), log, self.features, payoff)


class Periods(NamedTuple):
    """A history's counts by period: a row for each period of each episode, an episode's oldest first.

    Attributes:
        episodes: `(rows,)` the position in the history of each row's episode.
        names: each row's period name.
        trials: `(rows, K)` numbers of trials.
        totals: `(rows, K)` sums of rewards, before payoff.
        scatter: `(rows, K)` sums of squared deviations from the mean reward.
    """

    episodes: Ints
    names: tuple[AnyName, ...]
    trials: Floats
    totals: Floats
    scatter: Floats


class Rows(NamedTuple):
    """What became of the rows of the files that a history was read from."""

    kept: Mapping[tuple[int, str], Ints]  # by episode and period's key, how many there were for each arm
    left_out: Mapping[str, int]  # by reason
    cumulative: bool = False  # they were running totals, so an episode's first period has all that came before it
    days: int = 1  # that a period lasts which is named by a date
    source: str = "A history"  # the names of the files


class History:
    """Counts from past episodes, oldest first. Each episode may have arms of its own, in one space.

    This constructor takes tables over one list of K arms, with a row for each episode, or for each period if
    `periods` is given. `len` counts the episodes, indexing selects some, and `+` joins two histories.

    Args:
        arms: the arms that the columns stand for.
        trials: `(rows, K)` numbers of trials, 0 where an arm was not tried.
        totals: `(rows, K)` sums of rewards, before payoff.
        squares: `(rows, K)` sums of squared rewards, which say how far single trials vary.
        episodes: each row's episode name; 0, 1, 2, … by default. With `periods`, names may repeat, and by
            default all rows belong to episode 0.
        periods: each row's period name, if the rows are periods.
        features: maps each name to one value for each episode: a number, a text or None.
        payoffs: `(episodes, K)`, where episodes have payoffs of their own; NaN for none.
        randomised: True if arms were assigned at random in every period, False if the counts are ordinary
            sales, for which chance did not pick the arms, and None to state neither.

    Attributes:
        space: the `Space` of all the episodes' arms.
        episodes: the episodes' names, as a tuple.

    Raises:
        InputError: if shapes or lengths do not fit, names repeat where they may not, or the counts are
            impossible for the reward family.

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
        randomised: bool | None = None,
    ) -> None:
        has_periods = periods is not None
        owners, counts, has_late = _checked_rows(
            arms, trials, totals, squares=squares, episodes=episodes, has_periods=has_periods
        )
        names = tuple(dict.fromkeys(owners))
        if periods is None:
            logs = [PeriodLog() for _ in names]
        else:
            logs, counts = _logged(names, owners, listed_names(periods, "period"), counts)
            refuse_cells(arms, names, counts[0] > checks.MOST_TRIALS, TOO_MANY)
        pasts = _pasts_of(arms, counts, logs, features, payoffs)
        state_randomised(pasts, randomised)
        self.space = arms.space
        self.episodes = names
        self.pasts = pasts
        self.listed: Arms | None = arms  # the list that all its episodes' arms are from, if there is one
        self.rows: Rows | None = None
        self.has_late = has_late
        if squares is None:
            self.squares = None

    def __len__(self) -> int:
        return len(self.pasts)

    def __repr__(self) -> str:
        arms = len(self.listed or {name for own in distinct_arms(self) for name in own.names})
        return f"<History of {len(self):,} episodes, {arms:,} arms, {self.lengths.sum():,.0f} trials>"

    def __getitem__(self, rows: slice | Sequence[int] | Ints) -> "History":
        """Return a history of the episodes at these positions: a slice, an index or a list of indices."""
        if not isinstance(rows, slice) and not np.size(rows):
            rows = slice(0)
        picked = np.atleast_1d(np.arange(len(self))[rows])
        names = [self.episodes[row] for row in picked.tolist()]
        pasts = [self.pasts[row] for row in picked.tolist()]
        part = history_of(self.space, distinct_names(names, "episode"), pasts, self.listed)
        part.has_late = self.has_late
        if "arms" in vars(self):
            part.arms = self.arms
        return part

    def __add__(self, other: "History") -> "History":
        """Return a history of these episodes and then the other's.

        If both are numbered 0, 1, 2, …, the numbers run on.

        Raises:
            InputError: if the spaces differ, or two episodes have the same name.
        """
        if checked_history(other, late=True).space != self.space:
            raise InputError("histories add up only within one space; make their arms with the same `Space`")
        numbered = all(own.episodes == tuple(range(len(own))) for own in (self, other))
        names = None
        if not numbered:
            names = distinct_names([*self.episodes, *other.episodes], "episode")
        listed = self.listed if self.listed == other.listed else None
        whole = history_of(self.space, names, [*self.pasts, *other.pasts], listed)
        whole.has_late = self.has_late or other.has_late
        return whole

    def arms_of(self, episode: Name) -> Arms:
        """Return one episode's own arms, at that episode's payoffs.

        Args:
            episode: the episode's name, not its position.

        Raises:
            InputError: if there is no such episode.
        """
        if episode not in self._places:
            raise unknown("episode", episode, self.episodes)
        past = self.pasts[self._places[episode]]
        return paid(past.arms, past.payoff)

    @cached_property
    def _places(self) -> dict[AnyName, int]:
        return {name: place for place, name in enumerate(self.episodes)}

    @cached_property
    def cells(self) -> tuple[Floats, Ints]:
        """The counts of all episodes' own arms, side by side.

        A pair: the `(3, cells)` counts, and `(episodes + 1,)` offsets at which each episode begins and the last ends.
        """
        counts = [past.counts for past in self.pasts]
        return np.concatenate(counts or [np.zeros((3, 0))], axis=1), np.cumsum([0, *(c.shape[1] for c in counts)])

    @cached_property
    def lengths(self) -> Floats:
        """The `(episodes,)` number of trials in each episode."""
        counts, starts = self.cells
        if not len(self):
            return np.zeros(0)
        return np.asarray(np.add.reduceat(counts[0], starts[:-1]))

    @cached_property
    def features(self) -> dict[str, tuple[Feature, ...]]:
        """Each feature's values by its name, with one for each episode; None where it is unknown."""
        return columns_of([past.features for past in self.pasts])

    # The rest are tables with a column for each of `arms`, made when they are asked for.

    @cached_property
    def arms(self) -> Arms:
        """Every arm that some episode has, matched by name. These are the K columns of the tables.

        Raises:
            InputError: if the episodes share no list of arms, and have none or over 100,000 in all.
        """
        return self.listed or all_arms(self.space, distinct_arms(self))

    @cached_property
    def counts(self) -> Floats:
        """The `(3, episodes, K)` trials, reward totals and scatter (sums of squared deviations from the mean)."""
        return self._tabled([(past.arms, past.counts) for past in self.pasts], 3, 0.0)

    @cached_property
    def trials(self) -> Ints:
        """The `(episodes, K)` numbers of trials, rounded up to integers; 0 where an arm was not tried."""
        return np.asarray(np.ceil(self.counts[0]), np.int64)

    @property
    def totals(self) -> Floats:
        """The `(episodes, K)` sums of rewards, before payoff."""
        return np.asarray(self.counts[1])

    @cached_property
    def squares(self) -> Floats | None:
        """The `(episodes, K)` sums of squared rewards; None for Bernoulli rewards, or if the constructor got none."""
        if self.space.family == "bernoulli":
            return None
        return squares_of(self.counts)

    @property
    def means(self) -> Floats:
        """The `(episodes, K)` average rewards, before payoff; NaN where an arm was not tried."""
        return np.asarray(self.counts[1] / np.where(self.trials > 0, self.counts[0], np.nan))

    @cached_property
    def payoffs(self) -> Floats | None:
        """The episodes' own `(episodes, K)` payoffs, with NaN for none; None if no episode has any."""
        arms = self.arms
        rows = []
        for past in self.pasts:
            usual = past.arms is arms or (past.arms.payoff == arms.payoff[self._columns(past.arms)]).all()
            own = past.payoff
            if not usual and has_payoffs(past.arms):
                own = paid(past.arms, past.payoff).payoff
            if own is None:
                own = np.full(len(past.arms), np.nan)
            rows.append((past.arms, own))
        table: Floats = self._tabled(rows, 1, np.nan)[0]
        if np.isnan(table).all():
            return None
        return table

    @cached_property
    def periods(self) -> Periods | None:
        """The counts by period, as `Periods`; None if no episode has periods."""
        if not any(past.log.count for past in self.pasts):
            return None
        rows = [(m, past.arms, period) for m, past in enumerate(self.pasts) for period in past.periods()]
        counts = self._tabled([(arms, period.counts) for _, arms, period in rows], 3, 0.0)
        return Periods(np.array([m for m, _, _ in rows]), tuple(period.name for _, _, period in rows), *counts)

    def _columns(self, arms: Arms) -> slice | list[int]:
        if arms.names == self.arms.names:
            return slice(None)
        return list(map(self.arms.position, arms.names))

    def _tabled(self, rows: Sequence[tuple[Arms, Floats]], kinds: int, filler: float) -> Floats:
        """Return a `(kinds, rows, K)` table of each row's values, with `filler` for the arms that it lacks."""
        if len(rows) * len(self.arms) > max(MOST_CELLS, 2 * sum(len(arms) for arms, _ in rows)):
            raise InputError(f"a table of {len(rows):,} rows × {len(self.arms):,} arms is too large; {_ONE_AT_A_TIME}")
        table = np.full((kinds, len(rows), len(self.arms)), filler)
        for row, (arms, values) in enumerate(rows):
            table[:, row, self._columns(arms)] = values
        return table


_ONE_AT_A_TIME = "take the episodes one at a time, as in history[:1]"


def history_of(
    space: Space, names: Sequence[AnyName] | None, pasts: Sequence[Past], listed: Arms | None = None
) -> History:
    """Return a history of `pasts`, unchecked. Their counts are not copied, and must not change afterwards."""
    history = History.__new__(History)
    history.space = space
    history.pasts = list(pasts)
    history.rows = None
    history.has_late = False
    if names is None:
        names = range(len(pasts))
    history.episodes = tuple(names)
    history.listed = listed
    if not listed and pasts and all(past.arms is pasts[0].arms for past in pasts):
        history.listed = pasts[0].arms
    return history


def from_counts(arms: Arms, counts: Floats) -> History:
    """Return a history of `(3, episodes, K)` counts that are known to be valid."""
    return history_of(arms.space, None, [Past(arms, row, PeriodLog()) for row in counts.swapaxes(0, 1).copy()], arms)


def checked_split(arms: Arms, given: object, offered: Bools | None = None) -> list[float]:
    """Return each arm's share, not normalised, from "even", a mapping by arm name, or a list."""
    if isinstance(given, str):
        checks.one_of(given, "split", ("even",))
        if offered is None:
            return [1.0] * len(arms)
        return list(map(float, offered))
    if isinstance(given, Mapping):
        shares = np.zeros(len(arms))
        for name, share in given.items():
            shares[arms.position(name)] = checks.number(share, f"the share of arm {name!r}")
    else:
        shares = checks.array(given, "split")
    if shares.shape != (len(arms),) or shares.min() < 0 or not shares.any():
        raise InputError(f"a `split` needs a share, of 0 or more, for each of the {len(arms)} arms, and not all 0")
    return list(shares.tolist())


def intend(past: Past, shares: Sequence[float]) -> None:
    """State how an episode's trials were meant to be split in periods that had no plan."""
    past.log.traffic.intend(shares, {period.key: period.counts[0] for period in past.periods()})


def trusted(history: History) -> History:
    """Return the episodes that others may learn from."""
    rows = [row for row, past in enumerate(history.pasts) if past.is_trusted]
    if len(rows) == len(history):
        return history
    return history[rows]


def distinct_arms(history: History) -> list[Arms]:
    return list({id(past.arms): past.arms for past in history.pasts}.values())


def all_arms(space: Space, lists: Sequence[Arms]) -> Arms:
    """Return the union of the lists by name. It keeps the points, and the payoffs, only if the lists agree on them."""
    found: dict[AnyName, tuple[set[Any], set[float]]] = {}
    for arms in lists:
        for name, point, payoff in zip(arms.names, arms.values or arms.names, arms.payoff.tolist(), strict=True):
            points, payoffs = found.setdefault(name, (set(), set()))
            points.add(point)
            payoffs.add(payoff)
    if not 0 < len(found) <= MOST_ARMS:
        raise InputError(f"this history has {len(found):,} arms in all, which make no one list; {_ONE_AT_A_TIME}")
    names = list(found)
    if all(type(name) in (int, float) for name in names):
        names.sort()
    paid_alike = all(len(payoffs) == 1 for _, payoffs in found.values())
    values = [next(iter(found[name][0])) for name in names]
    worth = [next(iter(found[name][1])) for name in names]
    placed_alike = all(len(points) == 1 for points, _ in found.values())
    if not placed_alike or len(set(values)) < len(values):
        space = Space(family=space.family, goal=space.goal, variance=space.variance)
    coords = values if space.axes else None
    common_payoffs = worth if paid_alike else None
    union = Arms(coords, names=names, payoff=common_payoffs, space=space)
    union.is_pooled = any(len(arms) < len(union) for arms in lists)
    union.is_shared = any(len(arms) == len(union) for arms in lists)
    return union


def noise_variance(history: History) -> float:
    """The variance of a Gaussian reward: as stated, else pooled. 1 for the other families, which ignore it."""
    if history.space.family != "gaussian" or history.space.variance is not None:
        return history.space.variance or 1.0
    trials, totals, scatter = history.cells[0][:, history.cells[0][0] > 0]
    within = scatter.sum() / max(np.maximum(trials - 1, 0).sum(), 1)
    if within:
        return float(within)
    # Without repeats, all variance between the means may be noise. Rewards that never vary still need a positive one.
    between = 0.0
    if len(trials):
        between = float(np.var(totals / trials))
    if (trials > 1).any():
        between *= 1e-6
    return between or 1.0


def checked_history(history: object, late: bool = False) -> History:
    """Return `history` if it is a History. Outcomes whose trials it lacks are refused, unless `late` is set."""
    if not isinstance(history, History):
        raise InputError(f"history must be a History, not a {type(history).__name__}")
    if late or not history.has_late:
        return history
    for name, past in zip(history.episodes, history.pasts, strict=True):
        for period in past.log:
            problem = (
                f"the period {period.key!r} has a reward but no trial. Only a study that has the trials can take it"
            )
            refuse_cells(past.arms, [name], ((period.counts[0] == 0) & (period.counts[1] != 0))[None], problem)
    return history


def _table(arms: Arms, given: ArrayLike, what: str, shape: tuple[int, ...] | None, gaps: bool = False) -> Floats:
    table = checks.array(given, what, gaps)
    if table.shape == (0,):
        table = table.reshape(0, len(arms))
    if table.ndim != 2 or table.shape[1] != len(arms) or shape not in (None, table.shape):
        raise InputError(f"{what} has shape {table.shape}, but must have {shape or f'(episodes, {len(arms)})'}")
    return table


def _checked_rows(
    arms: Arms,
    trials: ArrayLike,
    totals: ArrayLike,
    *,
    squares: ArrayLike | None,
    episodes: Iterable[Name] | None,
    has_periods: bool,
) -> tuple[tuple[Name, ...], Floats, bool]:
    """Check the tables that `History` was given.

    Returns:
        Each row's episode name, the `(3, rows, K)` counts, and whether some period has a reward but no trial.
    """
    trial_table = _table(checked_arms(arms), trials, "trials", None)
    owners = _episode_of_each_row(episodes, len(trial_table), has_periods=has_periods)
    if len(owners) != len(trial_table):
        raise InputError(f"there are {len(owners)} episode names for {len(trial_table)} rows of trials")
    total_table = _table(arms, totals, "totals", trial_table.shape)
    square_table = None
    if squares is not None:
        square_table = _table(arms, squares, "squares", trial_table.shape)
    counts = checked_counts(arms, owners, trial_table, total_table, square_table, late=has_periods)
    has_late = bool(has_periods and ((trial_table == 0) & (total_table != 0)).any())
    return owners, counts, has_late


def _pasts_of(
    arms: Arms,
    counts: Floats,
    logs: Sequence[PeriodLog],
    features: Mapping[str, Iterable[Feature]] | None,
    payoffs: ArrayLike | None,
) -> list[Past]:
    """Check the features and payoffs, and return a Past for each episode of the `(3, episodes, K)` counts."""
    feature_columns = checked_columns(features, len(logs))
    payoff_table = None
    if payoffs is not None:
        payoff_table = _table(arms, payoffs, "payoffs", counts[0].shape, gaps=True)
    pasts = []
    for episode, (row, log) in enumerate(zip(counts.swapaxes(0, 1).copy(), logs, strict=True)):
        payoff = None
        if payoff_table is not None and not np.isnan(payoff_table[episode]).all():
            payoff = payoff_table[episode]
        pasts.append(Past(arms, row, log, row_of(feature_columns, episode), payoff))
    return pasts


def _episode_of_each_row(episodes: Iterable[Name] | None, rows: int, *, has_periods: bool) -> tuple[Name, ...]:
    """Return the episode names as given, or the default ones. They may repeat only if the rows are periods."""
    if has_periods:
        if episodes is None:
            episodes = [0] * rows
        return listed_names(episodes, "episode")
    if episodes is None:
        episodes = range(rows)
    return distinct_names(episodes, "episode")


def _logged(
    names: Sequence[AnyName], owners: Sequence[AnyName], periods: Sequence[AnyName], counts: Floats
) -> tuple[list[PeriodLog], Floats]:
    """Return each episode's log of its rows of `(3, rows, K)` counts, and the episodes' sums."""
    if len(periods) != len(owners):
        raise InputError(f"there are {len(periods)} period names for {len(owners)} rows of trials")
    rows: dict[AnyName, dict[str, int]] = {name: {} for name in names}
    for row, (owner, period) in enumerate(zip(owners, periods, strict=True)):
        if rows[owner].setdefault(period_key(period), row) != row:
            raise InputError(f"episode {owner!r} has two rows for the period {period!r}")
    by_row = counts.swapaxes(0, 1)
    logs = [log_of([periods[row] for row in own.values()], by_row[list(own.values())]) for own in rows.values()]
    places = {name: place for place, name in enumerate(names)}
    return logs, pooled(counts, np.array([places[owner] for owner in owners], np.int64))


def randomised_part(history: History) -> History:
    """Return the history with no counts in the periods that are no evidence; see `PeriodLog.is_disregarded`."""
    pasts = list(history.pasts)
    for row, past in enumerate(pasts):
        if not past.log.count:
            continue
        is_disregarded = past.log.is_disregarded()
        if is_disregarded.any():
            log = replace(past.log, counts=past.log.counts * ~is_disregarded[:, None, None])
            pasts[row] = past._replace(counts=summed(log.counts), log=log)
    if all(map(operator.is_, pasts, history.pasts)):
        return history
    return history_of(history.space, history.episodes, pasts, history.listed)


def ordinary_part(history: History) -> History:
    """Return the episodes that have ordinary periods, with those alone; see `PeriodLog.sales`."""
    pasts = {}
    for name, past in zip(history.episodes, history.pasts, strict=True):
        if not past.log.count:
            continue
        log = past.log.sales()
        if log.count:
            pasts[name] = past._replace(counts=summed(log.counts), log=log)
    return history_of(history.space, list(pasts), list(pasts.values()), history.listed)


def state_randomised(pasts: Iterable[Past], randomised: object) -> None:
    """Mark all the episodes' periods as randomised (True) or ordinary (False). None changes nothing."""
    if checks.one_of(randomised, "randomised", (None, True, False)) is not None:
        for past in pasts:
            _state_randomised(past, bool(randomised))


def _state_randomised(past: Past, randomised: bool) -> None:
    log = past.log
    if not log.count and not randomised:  # only a period can be ordinary
        log.begin(START, past.counts.copy())
    if not randomised:
        log.designs = dict.fromkeys(log.keys, Design.ORDINARY)
    elif log.count:
        log.designs = randomised_designs(log.keys, log.counts[:, 0])
    else:
        log.designs = randomised_designs([START], past.counts[:1])
