"""Periods: stretches, such as days, in which all arms share the same conditions."""

import datetime
import math
import re
import secrets
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model.designs import Design, designs_of, randomised_designs
from slopewise.model.errors import InputError
from slopewise.model.metrics import Metrics
from slopewise.model.names import AnyName, key_of
from slopewise.model.pooling import padded, summed
from slopewise.model.traffic import Traffic

START = "(start)"  # what came before an episode's first plan, and was given no period


class Period(NamedTuple):
    """One row of a PeriodLog. Its arrays are views, valid until the log next gains a period or an arm."""

    name: AnyName
    key: str
    counts: Floats  # (3, K)
    payoff: Floats | None = None  # as it then was, if that is known; NaN for an arm whose is not


_NO_COUNTS = np.zeros((0, 3, 0))


@dataclass(slots=True)
class PeriodLog:
    """An episode's T periods, oldest first; empty while it has used none.

    Dates stand in order of time among themselves, and other periods in the order in which they began.
    """

    open: AnyName = START  # where a record without a period goes
    names: tuple[AnyName, ...] = ()
    keys: tuple[str, ...] = ()
    counts: Floats = field(default_factory=lambda: _NO_COUNTS)  # (T, 3, K)
    payoffs: Floats | None = None  # (T, K) as they then were; NaN where that is not known
    ages: Floats | None = None  # (T,) the clock when each began, where periods fade
    clock: float = 0.0  # the log of how far the first period has faded
    traffic: Traffic = field(default_factory=Traffic)  # the rest is kept even while there are no periods
    metrics: Metrics = field(default_factory=Metrics)
    designs: Mapping[str, Design] = field(default_factory=dict)  # as planned or stated; logs may share one

    def __iter__(self) -> Iterator[Period]:
        return map(self.at, range(self.count))

    @property
    def count(self) -> int:
        return len(self.keys)

    @property
    def places(self) -> Mapping[str, int]:
        """Each period's position, by its key."""
        return _places_of(self.keys)

    @property
    def newest(self) -> str:
        """The key of the latest period that is a date; empty if none is."""
        return max(_first_and_last_dates(self.keys), default="")

    def at(self, place: int) -> Period:
        payoff = None
        if self.payoffs is not None and not np.isnan(self.payoffs[place]).all():
            payoff = self.payoffs[place]
        return Period(self.names[place], self.keys[place], self.counts[place], payoff)

    def find(self, name: AnyName) -> Period | None:
        place = self.places.get(period_key(name))
        if place is None:
            return None
        return self.at(place)

    def begin(self, name: AnyName, counts: Floats, payoff: Floats | None = None) -> Period:
        """Add a period with these `(3, K)` counts, and return it."""
        arms = counts.shape[1]
        key = period_key(name)
        if self.payoffs is not None:
            self.payoffs = np.concatenate([self.payoffs, np.full((1, arms), math.nan)])
        if self.ages is not None:
            self.ages = np.append(self.ages, self.clock)
        self.counts = np.concatenate([self.counts.reshape(-1, 3, arms), counts[None]])
        self.names += (name,)
        self.keys += (key,)
        self.arrange()
        if payoff is not None:
            self.set_payoff(key, payoff)
        return self.at(self.places[key])

    def set_payoff(self, key: str, payoff: Floats) -> None:
        if self.payoffs is None:
            self.payoffs = np.full((self.count, len(payoff)), math.nan)
        self.payoffs[self.places[key]] = payoff

    def unpaid(self) -> tuple[str, ...]:
        """Return the keys of the periods whose payoffs are not known."""
        if self.payoffs is None:
            return self.keys
        is_unpaid = np.asarray(np.isnan(self.payoffs).all(axis=1))
        return tuple(compress(self.keys, is_unpaid.tolist()))

    def grow(self, arms: int) -> None:
        """Make room for arms that were added at the end."""
        self.counts = padded(self.counts, arms)
        if self.payoffs is not None:
            self.payoffs = padded(self.payoffs, arms, math.nan)

    def arrange(self) -> None:
        """Put the periods that are dates in order of time, among the places that they have."""
        order = _arranged(self.keys)
        if order is None:
            return
        self.names = tuple(self.names[place] for place in order)
        self.keys = tuple(self.keys[place] for place in order)
        self.counts = self.counts[order]
        if self.payoffs is not None:
            self.payoffs = self.payoffs[order]
        if self.ages is not None:
            self.ages = self.ages[order]

    def state_design(self, key: str, design: Design) -> None:
        if self.designs.get(key) != design:
            self.designs = {**self.designs, key: design}

    @property
    def keeps_lone_start(self) -> bool:
        """Whether START is kept as a period even when alone, which it must be to be left out or ordinary."""
        return START in self.traffic.left_out or self.designs.get(START) == Design.ORDINARY

    @property
    def design_of_one_arm(self) -> Design:
        """The design of an unplanned period in which one arm was tried. With an intended split, that was chance."""
        if self.traffic.intended:
            return Design.SPLIT
        return Design.ORDINARY

    def period_designs(self) -> Ints:
        """Return each period's Design."""
        return designs_of(self.designs, self.keys, self.counts[:, 0], self.design_of_one_arm)

    def is_among(self, keys: Collection[str]) -> Bools:
        """Return `(T,)`, True for the periods that have these keys."""
        found = np.zeros(self.count, np.bool_)
        found[[self.places[key] for key in keys if key in self.places]] = True
        return found

    def is_disregarded(self, designs: Ints | None = None) -> Bools:
        """Return the periods that are no evidence: ordinary ones, and those that the user has left out."""
        if designs is None:
            designs = self.period_designs()
        is_disregarded: Bools = designs == int(Design.ORDINARY)
        if self.traffic.left_out:
            is_disregarded |= self.is_among(self.traffic.left_out)
        return is_disregarded

    def totals_without(self, periods: Bools, whole: Floats) -> Floats:
        """Return the `(3, K)` counts outside these periods, given the episode's `whole` counts."""
        if not periods.any():
            return whole
        return summed(self.counts[~periods])

    def sales(self) -> "PeriodLog":
        """Return a log of the ordinary periods alone, but for any left out.

        They are marked as randomised, so that a fit reads the curve that they show. That curve is only for hints.
        """
        is_kept = (self.period_designs() == int(Design.ORDINARY)) & ~self.is_among(self.traffic.left_out)
        if not is_kept.any():
            return PeriodLog(counts=self.counts[:0])
        keys = tuple(compress(self.keys, is_kept.tolist()))
        counts = self.counts[is_kept]
        log = PeriodLog(START, keys, keys, counts)
        log.designs = randomised_designs(keys, counts[:, 0])
        return log

    def days(self) -> float:
        """Return how many days its trusted periods span; infinite if it has no dates of days."""
        keys = self.keys
        is_disregarded = self.is_disregarded()
        if is_disregarded.any():
            keys = tuple(compress(keys, (~is_disregarded).tolist()))
        return _days_between(_first_and_last_dates(keys))

    def see(self, name: AnyName, arm: int, trials: float, live: bool, is_record: bool = True) -> None:
        """Check trials, which have just been counted, against the plan that was in force.

        That is their period's own plan, or the latest one for an earlier date. If they come `live`, it may also be
        an unnamed plan that has had no trial, or, for a new period, the last period's plan. `is_record` says that
        they come an arm at a time, whereas a file has all arms at once.
        """
        traffic = self.traffic
        key = period_key(name)
        if traffic.periods and trials > 0:
            own = traffic.periods.get(key)
            if own is None or not own.seen:
                self._adopt_plan(name, key, trials, live)
        traffic.see(key, arm, trials, is_record)
        if self.designs.get(key, Design.ORDINARY) == Design.ORDINARY:
            self.excuse_if_ordinary(key)

    def _adopt_plan(self, name: AnyName, key: str, trials: float, live: bool) -> None:
        """Give a period, at its first trials, the plan of another period if that one was in force.

        A plan that was made without a period's name is stored under a key that starts with "(plan".
        """
        planned = self.traffic.periods
        has_plan = key in planned
        unused = [other for other, plan in planned.items() if other.startswith("(plan") and not plan.seen]
        if live and unused and (not has_plan or key in unused):
            self._adopt_unnamed_plans(key, unused)
        elif not has_plan:
            self._adopt_earlier_plan(name, key, trials, live)

    def _adopt_unnamed_plans(self, key: str, unused: list[str]) -> None:
        """Let a period follow any unnamed plan that has had no trial. Each period uses up one, the oldest first."""
        oldest = unused[0]
        newest = unused[-1]
        self.traffic.follow(key, unused)
        if key not in self.designs and newest in self.designs:
            self.state_design(key, self.designs[newest])
        if key != oldest:
            del self.traffic.periods[oldest]

    def _adopt_earlier_plan(self, name: AnyName, key: str, trials: float, live: bool) -> None:
        """Let a period that has no plan follow an earlier period's, if that one has run on into it."""
        traffic = self.traffic
        before = self._period_before(name, key, trials, live)
        if before is not None and not traffic.periods[before].singles and traffic.intended is None:
            traffic.follow(key, [before])

    def _period_before(self, name: AnyName, key: str, trials: float, live: bool) -> str | None:
        """Return the key of the planned period whose plan may have run on into this one, if there is one."""
        planned = self.traffic.periods
        if is_date(key) and any(map(is_date, planned)):
            return max((other for other in planned if is_date(other) and other < key), default=None)
        if not live:
            return None
        period = self.find(name)
        if period is not None and period.counts[0].sum() == trials:  # these trials began the period
            return next(reversed(planned))
        return None

    def excuse_if_ordinary(self, key: str) -> None:
        """Keep the alarm from holding ordinary sales against a plan."""
        if watched := self.traffic.periods.get(key):
            (design,) = designs_of(self.designs, [key], np.array([watched.seen]), self.design_of_one_arm)
            self.traffic.excuse(key, bool(design == Design.ORDINARY))

    def measure(self, name: AnyName, arm: int, trials: float, totals: Mapping[str, float]) -> None:
        """Add other metrics' totals to a period, by default the open one."""
        if name is None:
            name = self.open
        self.metrics.add(period_key(name), arm, trials, totals)


# A study's episodes mostly have the same periods, so what follows from the keys alone is worked out once.


@lru_cache(maxsize=256)
def _places_of(keys: tuple[str, ...]) -> dict[str, int]:
    return {key: place for place, key in enumerate(keys)}


@lru_cache(maxsize=256)
def _first_and_last_dates(keys: tuple[str, ...]) -> tuple[str, ...]:
    dates = list(filter(is_date, keys))
    if not dates:
        return ()
    return min(dates), max(dates)


@lru_cache(maxsize=256)
def _arranged(keys: tuple[str, ...]) -> list[int] | None:
    """Return the order in which the periods should stand, or None if they already do."""
    dated = [place for place, key in enumerate(keys) if is_date(key)]
    by_time = sorted(dated, key=keys.__getitem__)
    if by_time == dated:
        return None
    moves = dict(zip(dated, by_time, strict=True))
    return [moves.get(place, place) for place in range(len(keys))]


@lru_cache(maxsize=256)
def _days_between(dates: tuple[str, ...]) -> float:
    if not dates or len(dates[-1]) < len("yyyy-mm-dd"):
        return math.inf
    try:
        first, last = (datetime.date.fromisoformat(f"{date[:10]}-01"[:10]) for date in dates)
    except ValueError:  # it only looks like a date
        return math.inf
    return (last - first).days + 1


def log_of(names: Sequence[AnyName], counts: Floats, payoffs: Floats | None = None) -> PeriodLog:
    """Return the log of a finished episode from its `(T, 3, K)` counts, with the last period open.

    START alone is no period.
    """
    keys = tuple(map(period_key, names))
    if keys == (START,):
        return PeriodLog()
    log = PeriodLog(START, tuple(names), keys, counts, payoffs)
    log.arrange()
    log.open = log.names[-1]
    return log


@lru_cache(maxsize=65_536)
def is_date(key: str) -> bool:
    """Whether a period's key is a month, a day or a time, which sort as text."""
    return bool(re.match(r"\d{4}-\d\d(?:-\d\d(?:$| )|$)", key))


def unnamed(plan: int) -> str:
    """The name of the period that an episode's unnamed plan opens."""
    return f"(plan {plan})"


def unnamed_for_all() -> str:
    """The name of the period that an unnamed plan of many episodes opens in all of them."""
    return f"(plan of {datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M:%S} {secrets.token_hex(3)})"


def grown(periods: int) -> str:
    """The name of the period that imported totals grew in, without a plan, after this many periods."""
    return f"(import {max(periods, 1) + 1})"


def resumed(periods: int) -> str:
    """The name of the period that takes over from an unplanned one when payoffs change, after this many periods."""
    return f"(after {periods})"


def is_unplanned(name: AnyName) -> bool:
    return isinstance(name, str) and (name == START or bool(re.fullmatch(r"\(after \d+\)", name)))


@lru_cache(maxsize=4096)
def is_own(key: str) -> bool:
    """Whether a period's name was made up within its episode, so that another's of that name is another time."""
    return is_unplanned(key) or bool(re.fullmatch(r"\((plan|import) \d+\)", key))


@lru_cache(maxsize=4096, typed=True)
def _key(name: AnyName) -> str:
    if name != name or not (key := key_of(name)):
        raise InputError(f"a period cannot be named {name!r}")
    return key


def period_key(name: AnyName) -> str:
    """Return the text that identifies a period. Names that read the same are one period."""
    try:
        return _key(name)
    except TypeError:
        raise InputError(f"a period's name must be text, a number, a date or a tuple of those, not {name!r}") from None


def check_spelling(name: AnyName) -> None:
    """Refuse a new period whose name is a date that no file's day will match."""
    day = r"\d\d?[./_-]\d\d?[./_-](?:\d\d){1,2}|\d{4}[./_-]\d\d?[./_-]\d\d?|20\d\d[01]\d[0-3]\d"
    month = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
    number = r"\d\d?(?:st|nd|rd|th)?"
    spelt = rf"(?:{number}\W+{month}|{month}\W+{number})\W+(?:\d\d){{1,2}}"
    whole = rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+)?(?:{day}|{spelt})(?:\W+\d\d?:\d\d.*)?"
    key = period_key(name)
    if re.fullmatch(whole, key, re.I) and not is_date(key):
        raise InputError(f"{name!r} looks like a date, but would match no day of a file; write it as year-month-day")
