"""What is recorded beside the reward: other metrics and the limits on them, and trials that failed."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model import checks
from slopewise.model.errors import InputError
from slopewise.model.names import loose_key
from slopewise.model.pooling import between

FAILED = "(failed)"  # the metric that counts trials which gave no reward
MOST_METRICS = 50
LARGEST = 1e140  # the greatest size of a total, whose square must stay finite


@dataclass(frozen=True)
class Limit:
    """A bound on a metric's mean per trial, such as `Limit(high=0.02)` for a refund rate of 2% at most.

    Args:
        low: the least mean allowed, in the metric's units; None for no lower bound.
        high: the greatest mean allowed; None for no upper bound.

    Raises:
        InputError: if neither is given, one is not a finite number, or `low` is not below `high`.
    """

    _: KW_ONLY
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        for end in ("low", "high"):
            value = getattr(self, end)
            if value is not None:
                object.__setattr__(self, end, checks.number(value, f"a limit's `{end}`"))
        is_empty = self.low is None and self.high is None
        is_reversed = self.low is not None and self.high is not None and self.low >= self.high
        if is_empty or is_reversed:
            raise InputError("a limit needs a `low`, a `high`, or both with the first below the second")

    def __str__(self) -> str:
        ends = (("at least", self.low), ("at most", self.high))
        return " and ".join(f"{words} {end:g}" for words, end in ends if end is not None)


class Sums(NamedTuple):
    """The sums of one metric. Its variance is estimated from how records' averages scatter, so it needs no squares."""

    trials: float = 0.0
    total: float = 0.0
    scatter: float = 0.0
    records: float = 0.0
    late: float = 0.0  # the sum of the squares of totals that came without trials

    def plus(self, other: "Sums") -> "Sums":
        apart = float(between(self.trials, self.total, other.trials, other.total))
        trials, total, scatter, records, late = (ours + theirs for ours, theirs in zip(self, other, strict=True))
        return Sums(trials, total, scatter + apart, records, late)


class Metrics(dict[tuple[str, str, int], Sums]):
    """An episode's metric sums, keyed by metric name, period key and arm index."""

    def add(self, key: str, arm: int, trials: float, totals: Mapping[str, float]) -> None:
        for name, total in totals.items():
            late = 0.0 if trials else total**2
            record = Sums(trials, total, records=float(trials > 0), late=late)
            self[name, key, arm] = self.get((name, key, arm), Sums()).plus(record)

    def names(self) -> list[str]:
        return sorted({name for name, _, _ in self} - {FAILED})

    def by_arm(self, metric: str, arms: int, but: Sequence[str] | set[str] = ()) -> Floats:
        """Return the `(5, K)` fields of Sums for a metric, over all periods except those in `but`."""
        found: dict[int, Sums] = {}
        for (name, key, arm), sums in self.items():
            if name == metric and key not in but:
                if arm in found:
                    found[arm] = found[arm].plus(sums)
                else:
                    found[arm] = sums
        table = np.zeros((arms, 5))
        table[list(found)] = np.reshape(list(found.values()), (-1, 5))
        return table.T

    def moved(self, places: Mapping[int, int]) -> "Metrics":
        """Return a copy in which `places` maps each arm's old index to its new one. Other arms are dropped."""
        result = Metrics()
        for (name, key, arm), sums in self.items():
            if arm in places:
                result[name, key, places[arm]] = result.get((name, key, places[arm]), Sums()).plus(sums)
        return result


def checked_metrics(given: object, limited: Collection[str] = ()) -> dict[str, float]:
    """Return a record's metric totals by name.

    A name that is nearly one of the `limited` is refused, since that limit would not see it.
    """
    totals = {
        name: checks.number(total, f"the metric {name!r}", -LARGEST, LARGEST)
        for name, total in _named(given, "metrics")
    }
    for name in totals.keys() - limited:
        for other in limited:
            if loose_key(other) == loose_key(name):
                raise InputError(
                    f"the metric {name!r} differs only in case or spaces from {other!r}, which has a limit"
                )
    return totals


def checked_limits(given: object) -> dict[str, Limit]:
    limits = {}
    for name, limit in _named(given, "limits"):
        if not isinstance(limit, Limit):
            raise InputError(f"the limit on {name!r} must be a Limit, such as Limit(high=0.02), not {limit!r:.80}")
        limits[name] = limit
    return limits


def _named(given: object, what: str) -> list[tuple[str, object]]:
    if given is None:
        return []
    if not isinstance(given, Mapping) or not all(
        isinstance(name, str) and name.isprintable() and name.strip() and name != FAILED for name in given
    ):
        raise InputError(f"{what} must be a mapping by the metric's name, as text, not {given!r:.80}")
    if len(given) > MOST_METRICS:
        raise InputError(f"{len(given):,} metrics are more than the limit of {MOST_METRICS}")
    return list(given.items())
