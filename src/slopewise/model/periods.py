"""Periods: stretches, such as days, in which all arms share the same conditions."""

import datetime
import math
import re
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.errors import InputError
from slopewise.model.metrics import Metrics
from slopewise.model.names import AnyName, key_of
from slopewise.model.traffic import Traffic

START = "(start)"  # what came before an episode's first plan, and was given no period


@dataclass(slots=True)
class Period:
    name: AnyName
    key: str
    counts: Floats  # (3, K)
    payoff: Floats | None = None  # as it then was, if that is known; NaN for an arm whose is not
    age: float = 0.0  # the log's clock when it began


@dataclass(slots=True)
class PeriodLog:
    """An episode's periods, oldest first; empty while it has used none. A Study loads only those that a call needs."""

    open: AnyName = START  # where a record without a period goes
    count: int = 0
    places: dict[str, int] = field(default_factory=dict)  # by key
    periods: dict[int, Period] = field(default_factory=dict)  # by place
    folded: Any = None  # the summary of the oldest; see `beliefs.periods`
    newest: str = ""  # the key of the latest that is a date
    is_arranged: bool = True  # False once a date has come after a later one
    clock: float = 0.0  # the log of how far the first period has faded
    oldest: str = ""  # the key of the first that is a date
    traffic: Traffic = field(default_factory=Traffic)  # these two are kept even while there are no periods
    metrics: Metrics = field(default_factory=Metrics)

    def __iter__(self) -> Iterator[Period]:
        """All have to be loaded."""
        return (self.periods[place] for place in range(self.count))

    @property
    def unfolded(self) -> range:
        return range(self.folded.periods if self.folded else 0, self.count)

    def find(self, name: AnyName) -> Period | None:
        return self.periods.get(self.places.get(period_key(name), -1))

    def begin(self, name: AnyName, counts: Floats, payoff: Floats | None = None) -> Period:
        self.count, key = self.count + 1, period_key(name)
        if is_date(key):
            self.is_arranged, self.newest = self.is_arranged and key > self.newest, max(key, self.newest)
            self.oldest = min(key, self.oldest or key)
        return self.hold(self.count - 1, Period(name, key, counts, payoff, self.clock))

    def trusted(self, place: int) -> Period:
        """The period there, with no counts if the user has left it out."""
        period = self.periods[place]
        return replace(period, counts=period.counts * 0) if period.key in self.traffic.left_out else period

    def trusted_trials(self, trials: Floats) -> Floats:
        """Each arm's, of the episode's `trials`. The unfolded periods have to be loaded."""
        if not self.traffic.left_out:
            return trials
        return np.asarray(
            sum(self.trusted(place).counts[0] for place in self.unfolded) + (self.folded.trials if self.folded else 0)
        )

    def days(self) -> float:
        """How many its dates span; infinite if it has none."""
        dates = [
            key for key in (self.oldest, self.newest, *self.places) if is_date(key) and key not in self.traffic.left_out
        ]
        try:
            first, last = (datetime.date.fromisoformat(f"{end(dates)[:10]}-01"[:10]) for end in (min, max))
        except ValueError:
            return math.inf
        return math.inf if len(max(dates)) < 10 else (last - first).days + 1

    def see(self, name: AnyName, arm: int, trials: float, live: bool) -> None:
        """Hold trials, which have just been counted, against the plan then in force.

        That is their period's own, or the latest for an earlier date. If they come `live` it may also be an unnamed one
        that has had no trial, or for a new period the last one's.
        """
        traffic, key = self.traffic, period_key(name)
        if traffic.periods and trials > 0 and not ((own := traffic.periods.get(key)) and own.seen):
            unnamed = [other for other, one in traffic.periods.items() if other.startswith("(plan") and not one.seen]
            before = (
                [max(dated)]
                if (dated := [k for k in traffic.periods if is_date(k) and k < key]) and is_date(key)
                else []
            )
            if live and not (is_date(key) and any(map(is_date, traffic.periods))) and (period := self.find(name)):
                before = list(traffic.periods)[-1:] if period.counts[0].sum() == trials else []
            if live and unnamed and (own is None or key in unnamed):
                traffic.follow(key, unnamed)
                if key != unnamed[0]:
                    del traffic.periods[unnamed[0]]
            elif own is None and before and not traffic.periods[before[0]].singles and traffic.intended is None:
                traffic.follow(key, before)
        traffic.see(key, arm, trials)

    def measure(self, name: AnyName, arm: int, trials: float, totals: Mapping[str, float]) -> None:
        """Add other metrics' totals to a period, by default the open one."""
        self.metrics.add(period_key(self.open if name is None else name), arm, trials, totals)

    def hold(self, place: int, period: Period) -> Period:
        """Have a period at hand, unless it already is."""
        self.places[period.key] = place
        return self.periods.setdefault(place, period)

    def arrange(self) -> None:
        """Put the periods that are dates in order of time, among the places that they have. All have to be loaded."""
        if not self.is_arranged:
            dated = [place for place in range(self.count) if is_date(self.periods[place].key)]
            for place, period in zip(dated, sorted(map(self.periods.pop, dated), key=lambda p: p.key), strict=True):
                self.hold(place, period)
            self.folded, self.is_arranged = None, True


@lru_cache(maxsize=4096)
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
    """The name of the period that takes over from an open one which has grown old, after this many periods."""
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
    """Names that read the same are one period."""
    try:
        return _key(name)
    except TypeError:
        raise InputError(f"a period's name must be text, a number, a date or a tuple of those, not {name!r}") from None


def check_spelling(name: AnyName) -> None:
    """Refuse a new period whose name is a date that no file's day will match."""
    day = r"\d\d?[./_-]\d\d?[./_-](?:\d\d){1,2}|\d{4}[./_-]\d\d?[./_-]\d\d?|20\d\d[01]\d[0-3]\d"
    month, number = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*", r"\d\d?(?:st|nd|rd|th)?"
    spelt = rf"(?:{number}\W+{month}|{month}\W+{number})\W+(?:\d\d){{1,2}}"
    whole = rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\W+)?(?:{day}|{spelt})(?:\W+\d\d?:\d\d.*)?"
    if re.fullmatch(whole, key := period_key(name), re.I) and not is_date(key):
        raise InputError(f"{name!r} looks like a date, but would match no day of a file; write it as year-month-day")
