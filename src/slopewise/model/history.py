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
    """What one episode saw."""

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
        """A copy for `arms`, which stand at these places among its own, or at −1 if they are new."""

        def taken(values: Floats, filler: float) -> Floats:
            return np.ascontiguousarray(np.where(np.array(columns) < 0, filler, values[..., columns]))

        places = {old: new for new, old in enumerate(columns)}
        old = self.log
        log = replace(old, traffic=old.traffic.moved(places, len(arms)), metrics=old.metrics.moved(places))
        if old.count:
            log.counts = taken(old.counts, 0.0)
        if old.payoffs is not None:
            log.payoffs = taken(old.payoffs, math.nan)
        payoff = None if self.payoff is None else taken(self.payoff, math.nan)
        return Past(arms, taken(self.counts, 0.0), log, self.features, payoff)


class Periods(NamedTuple):
    """A history's counts by period: a row for each period of each episode, an episode's oldest first."""

    episodes: Ints  # (rows,) positions in the history
    names: tuple[AnyName, ...]
    trials: Floats  # (rows, K)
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

    This constructor takes tables over one list of arms. Histories add up with `+`.

    Args:
        arms: the arms that the columns stand for.
        trials: `(episodes, K)` pulls, 0 where an arm was not tried.
        totals: `(episodes, K)` sums of rewards, before payoff.
        squares: `(episodes, K)` sums of squared rewards, which say how far single trials vary.
        episodes: a name for each row; 0, 1, 2, … by default.
        periods: a name for each row, if the rows are periods. `episodes` then says whose, and may repeat.
        features: maps each name to one value for each episode: a number, a text or None.
        payoffs: `(episodes, K)`, where episodes have payoffs of their own; NaN for none.
        randomised: as for `read_history`.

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
        count = _table(checked_arms(arms), trials, "trials", None)
        if episodes is None:
            episodes = range(len(count)) if periods is None else [0] * len(count)
        owners = distinct_names(episodes, "episode") if periods is None else listed_names(episodes, "episode")
        if len(owners) != len(count):
            raise InputError(f"there are {len(owners)} episode names for {len(count)} rows of trials")
        sums = _table(arms, totals, "totals", count.shape)
        given = None if squares is None else _table(arms, squares, "squares", count.shape)
        counts = checked_counts(arms, owners, count, sums, given, late=periods is not None)
        names = tuple(dict.fromkeys(owners))
        if periods is None:
            logs = [PeriodLog() for _ in names]
        else:
            logs, counts = _logged(names, owners, listed_names(periods, "period"), counts)
            refuse_cells(arms, names, counts[0] > checks.MOST_TRIALS, TOO_MANY)
        columns = checked_columns(features, len(names))
        own = None if payoffs is None else _table(arms, payoffs, "payoffs", counts[0].shape, gaps=True)
        pasts = [
            Past(arms, row, log, row_of(columns, m), None if own is None or np.isnan(own[m]).all() else own[m])
            for m, (row, log) in enumerate(zip(counts.swapaxes(0, 1).copy(), logs, strict=True))
        ]
        state_randomised(pasts, randomised)
        self.space = arms.space
        self.episodes = names
        self.pasts = pasts
        self.listed: Arms | None = arms  # the list that all its episodes' arms are from, if there is one
        self.rows: Rows | None = None
        self.has_late = bool(periods is not None and ((count == 0) & (sums != 0)).any())
        if squares is None:
            self.squares = None

    def __len__(self) -> int:
        return len(self.pasts)

    def __repr__(self) -> str:
        arms = len(self.listed or {name for own in distinct_arms(self) for name in own.names})
        return f"<History of {len(self):,} episodes, {arms:,} arms, {self.lengths.sum():,.0f} trials>"

    def __getitem__(self, rows: slice | Sequence[int] | Ints) -> "History":
        """The episodes at these positions."""
        picked = np.atleast_1d(np.arange(len(self))[rows if isinstance(rows, slice) or np.size(rows) else slice(0)])
        names = [self.episodes[row] for row in picked.tolist()]
        pasts = [self.pasts[row] for row in picked.tolist()]
        part = history_of(self.space, distinct_names(names, "episode"), pasts, self.listed)
        part.has_late = self.has_late
        if "arms" in vars(self):
            part.arms = self.arms
        return part

    def __add__(self, other: "History") -> "History":
        """Its episodes and then the other's. If both are just numbered, the numbers go on."""
        if checked_history(other, late=True).space != self.space:
            raise InputError("histories add up only within one space; make their arms with the same `Space`")
        numbered = all(own.episodes == tuple(range(len(own))) for own in (self, other))
        names = None if numbered else distinct_names([*self.episodes, *other.episodes], "episode")
        listed = self.listed if self.listed == other.listed else None
        whole = history_of(self.space, names, [*self.pasts, *other.pasts], listed)
        whole.has_late = self.has_late or other.has_late
        return whole

    def arms_of(self, episode: Name) -> Arms:
        """The arms of the episode of that name, at its payoffs."""
        if episode not in self._places:
            raise unknown("episode", episode, self.episodes)
        past = self.pasts[self._places[episode]]
        return paid(past.arms, past.payoff)

    @cached_property
    def _places(self) -> dict[AnyName, int]:
        return {name: place for place, name in enumerate(self.episodes)}

    @cached_property
    def cells(self) -> tuple[Floats, Ints]:
        """The `(3, cells)` counts of each episode's arms in turn, and where each episode's begin and the last's end."""
        counts = [past.counts for past in self.pasts]
        return np.concatenate(counts or [np.zeros((3, 0))], axis=1), np.cumsum([0, *(c.shape[1] for c in counts)])

    @cached_property
    def lengths(self) -> Floats:
        """Each episode's trials."""
        counts, starts = self.cells
        return np.add.reduceat(counts[0], starts[:-1]) if len(self) else np.zeros(0)

    @cached_property
    def features(self) -> dict[str, tuple[Feature, ...]]:
        return columns_of([past.features for past in self.pasts])

    # The rest are tables with a column for each of `arms`, made when they are asked for.

    @cached_property
    def arms(self) -> Arms:
        """Every arm that some episode has, by name."""
        return self.listed or all_arms(self.space, distinct_arms(self))

    @cached_property
    def counts(self) -> Floats:
        """`(3, episodes, K)`."""
        return self._tabled([(past.arms, past.counts) for past in self.pasts], 3, 0.0)

    @cached_property
    def trials(self) -> Ints:
        return np.asarray(np.ceil(self.counts[0]), np.int64)

    @property
    def totals(self) -> Floats:
        return np.asarray(self.counts[1])

    @cached_property
    def squares(self) -> Floats | None:
        return None if self.space.family == "bernoulli" else squares_of(self.counts)

    @property
    def means(self) -> Floats:
        """`(episodes, K)` average rewards, NaN where an arm was not tried."""
        return np.asarray(self.counts[1] / np.where(self.trials > 0, self.counts[0], np.nan))

    @cached_property
    def payoffs(self) -> Floats | None:
        arms = self.arms
        rows = []
        for past in self.pasts:
            usual = past.arms is arms or (past.arms.payoff == arms.payoff[self._columns(past.arms)]).all()
            own = past.payoff if usual or not has_payoffs(past.arms) else paid(past.arms, past.payoff).payoff
            rows.append((past.arms, np.full(len(past.arms), np.nan) if own is None else own))
        table: Floats = self._tabled(rows, 1, np.nan)[0]
        return None if np.isnan(table).all() else table

    @cached_property
    def periods(self) -> Periods | None:
        if not any(past.log.count for past in self.pasts):
            return None
        rows = [(m, past.arms, period) for m, past in enumerate(self.pasts) for period in past.periods()]
        counts = self._tabled([(arms, period.counts) for _, arms, period in rows], 3, 0.0)
        return Periods(np.array([m for m, _, _ in rows]), tuple(period.name for _, _, period in rows), *counts)

    def _columns(self, arms: Arms) -> slice | list[int]:
        return slice(None) if arms.names == self.arms.names else list(map(self.arms.position, arms.names))

    def _tabled(self, rows: Sequence[tuple[Arms, Floats]], kinds: int, filler: float) -> Floats:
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
    """It shares their counts, which must not change afterwards."""
    history = History.__new__(History)
    history.space, history.pasts, history.rows, history.has_late = space, list(pasts), None, False
    history.episodes = tuple(range(len(pasts)) if names is None else names)
    history.listed = listed or (pasts[0].arms if pasts and all(past.arms is pasts[0].arms for past in pasts) else None)
    return history


def from_counts(arms: Arms, counts: Floats) -> History:
    """From `(3, episodes, K)` counts that are known to be sound."""
    return history_of(arms.space, None, [Past(arms, row, PeriodLog()) for row in counts.swapaxes(0, 1).copy()], arms)


def checked_split(arms: Arms, given: object, offered: Bools | None = None) -> list[float]:
    """The shares that "even" stands for, or a mapping by arm, or a list."""
    if isinstance(given, str):
        checks.one_of(given, "split", ("even",))
        return [1.0] * len(arms) if offered is None else list(map(float, offered))
    shares = np.zeros(len(arms)) if isinstance(given, Mapping) else checks.array(given, "split")
    for name, share in given.items() if isinstance(given, Mapping) else ():
        shares[arms.position(name)] = checks.number(share, f"the share of arm {name!r}")
    if shares.shape != (len(arms),) or shares.min() < 0 or not shares.any():
        raise InputError(f"a `split` needs a share, of 0 or more, for each of the {len(arms)} arms, and not all 0")
    return list(shares.tolist())


def intend(past: Past, shares: Sequence[float]) -> None:
    """State how its trials were meant to be split where there was no plan."""
    past.log.traffic.intend(shares, {period.key: period.counts[0] for period in past.periods()})


def trusted(history: History) -> History:
    """The episodes that others may learn from."""
    rows = [row for row, past in enumerate(history.pasts) if past.is_trusted]
    return history if len(rows) == len(history) else history[rows]


def distinct_arms(history: History) -> list[Arms]:
    return list({id(past.arms): past.arms for past in history.pasts}.values())


def all_arms(space: Space, lists: Sequence[Arms]) -> Arms:
    """One list by name. It keeps the points, and the payoffs, only if the lists agree on them."""
    found: dict[AnyName, tuple[set[Any], set[float]]] = {}
    for arms in lists:
        for name, point, payoff in zip(arms.names, arms.values or arms.names, arms.payoff.tolist(), strict=True):
            points, payoffs = found.setdefault(name, (set(), set()))
            points.add(point)
            payoffs.add(payoff)
    if not 0 < len(found) <= MOST_ARMS:
        raise InputError(f"this history has {len(found):,} arms in all, which make no one list; {_ONE_AT_A_TIME}")
    names = sorted(found) if all(type(name) in (int, float) for name in found) else list(found)
    paid_alike = all(len(payoffs) == 1 for _, payoffs in found.values())
    values, worth = ([next(iter(found[name][part])) for name in names] for part in range(2))
    if not (all(len(points) == 1 for points, _ in found.values()) and len(set(values)) == len(values)):
        space = Space(family=space.family, goal=space.goal, variance=space.variance)
    union = Arms(values if space.axes else None, names=names, payoff=worth if paid_alike else None, space=space)
    union.is_pooled = any(len(arms) < len(union) for arms in lists)
    union.is_shared = any(len(arms) == len(union) for arms in lists)
    return union


def noise_variance(history: History) -> float:
    """The variance of a Gaussian reward: as stated, else pooled. 1 for the other families, which ignore it."""
    if history.space.family != "gaussian" or history.space.variance is not None:
        return history.space.variance or 1.0
    trials, totals, scatter = history.cells[0][:, history.cells[0][0] > 0]
    within = scatter.sum() / max(np.maximum(trials - 1, 0).sum(), 1)
    spread = float(np.var(totals / trials)) if len(trials) else 0.0
    # Without repeats all of the spread may be noise; rewards that never vary still need a positive variance.
    return float(within or (spread * 1e-6 if (trials > 1).any() else spread) or 1.0)


def checked_history(history: object, late: bool = False) -> History:
    """`late` admits outcomes whose trials the history lacks."""
    if not isinstance(history, History):
        raise InputError(f"history must be a History, not a {type(history).__name__}")
    for name, past in zip(history.episodes, history.pasts, strict=True) if history.has_late and not late else ():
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
        if past.log.count and (is_disregarded := past.log.is_disregarded()).any():
            log = replace(past.log, counts=past.log.counts * ~is_disregarded[:, None, None])
            pasts[row] = past._replace(counts=summed(log.counts), log=log)
    if all(map(operator.is_, pasts, history.pasts)):
        return history
    return history_of(history.space, history.episodes, pasts, history.listed)


def ordinary_part(history: History) -> History:
    """Return the episodes that have ordinary periods, with those alone; see `PeriodLog.sales`."""
    pasts = {}
    for name, past in zip(history.episodes, history.pasts, strict=True):
        if past.log.count and (log := past.log.sales()).count:
            pasts[name] = past._replace(counts=summed(log.counts), log=log)
    return history_of(history.space, list(pasts), list(pasts.values()), history.listed)


def state_randomised(pasts: Iterable[Past], randomised: object) -> None:
    """Say of all their periods that the arms were, or were not, assigned at random. None says nothing."""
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
