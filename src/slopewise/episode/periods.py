"""An episode's counts by period. The latest periods are fitted side by side, and older ones are folded into one."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from slopewise.beliefs.adjusted import adjusted, period_effects, smoothed_means
from slopewise.beliefs.effects import MOST_PERIODS, Adjusted, Stack
from slopewise.compiled.types import Floats
from slopewise.links.changes import MEMORY
from slopewise.model.arms import Arms, mean_range
from slopewise.model.families import slopes_of
from slopewise.model.names import AnyName
from slopewise.model.periods import START, period_key, resumed

FOLD = MOST_PERIODS // 2
# Where changes are followed. Faster fading finds an arm that has improved sooner, and keeps trying worse ones.
FADING = 1 / 8  # the most that one period ages the earlier ones by
JUMP, AFTER_JUMP = (
    4.0,
    0.1,
)  # standard deviations that make a period a break with the past, and what is then kept of that


@dataclass(slots=True)
class Period:
    name: AnyName
    key: str
    counts: Floats  # (3, K)
    age: float = 0.0  # the log's clock when it began


class Folded(NamedTuple):
    periods: int
    trials: Floats  # (K,) as they were recorded
    adjusted: Adjusted


@dataclass(slots=True)
class PeriodLog:
    """Empty for as long as the episode has used no period. A Study loads only the periods that a call needs."""

    open: AnyName = START  # where a record without a period goes
    count: int = 0
    places: dict[str, int] = field(default_factory=dict)  # by key
    periods: dict[int, Period] = field(default_factory=dict)  # by place
    folded: Folded | None = None
    clock: float = 0.0  # the log of how far the first period has faded
    aged: int = 0  # the periods that the clock has taken in
    fitted: float = 0.0  # trials of the latest period when the policy last saw a fit...
    unfitted: float = math.inf  # ...and trials recorded since

    @property
    def unfolded(self) -> range:
        return range(self.folded.periods if self.folded else 0, self.count)

    def find(self, name: AnyName) -> Period | None:
        return self.periods.get(self.places.get(period_key(name), -1))

    def begin(self, name: AnyName, counts: Floats) -> Period:
        self.count += 1
        return self.hold(self.count - 1, Period(name, period_key(name), counts, self.clock))

    def hold(self, place: int, period: Period) -> Period:
        """Have a period at hand, unless it already is."""
        self.places[period.key] = place
        return self.periods.setdefault(place, period)

    def keep_open_recent(self) -> None:
        """Open a new period if the open one is due to be folded, since each trial in it would undo the folding."""
        if self.places.get(period_key(self.open), self.count) < math.ceil((self.count - MOST_PERIODS) / FOLD) * FOLD:
            self.open = resumed(self.count)

    def changed(self, arms: Arms, name: AnyName, arm: int, late: float | None) -> None:
        """A period's counts have changed: by a `late` total, or else in some other way."""
        place, folded = self.places[period_key(name)], self.folded
        if folded is None or place >= folded.periods:
            return
        if late is None:
            self.folded = None
            return
        # The period's effect takes up what its arms have in common, and only the rest sets this arm apart.
        counts, trials = folded.adjusted.counts[0], self.periods[place].counts[0]
        slopes = slopes_of(arms.family, smoothed_means(arms, counts))
        apart = (np.arange(len(arms)) == arm) - trials * slopes / (trials @ slopes)
        moves = late * (apart / np.maximum(folded.trials, 1) + slopes / (folded.trials @ slopes))
        low, high = mean_range(arms.family)
        counts[1] = counts[0] * np.clip(counts[1] / np.maximum(counts[0], 1e-300) + moves, low, high)

    def fold(self, arms: Arms) -> None:
        """Leave no more periods unfolded than one fit can take. It needs the unfolded ones to be loaded."""
        while len(self.unfolded) > MOST_PERIODS:
            first, base = self.unfolded[0], self.folded
            oldest = [self.periods[place] for place in range(first, first + FOLD)]
            stack = stack_of([oldest], [self.periods[first + FOLD].age])
            trials = stack.counts[:, 0].sum(axis=0) + (base.trials if base else 0)
            self.folded = Folded(first + FOLD, trials, adjusted(arms, stack, [base and base.adjusted]))

    def fade(self, arms: Arms, means: Floats, variance: float) -> None:
        """Age what came before the periods that have ended since the last call. A jump in level ages it far more."""
        fresh, recent = range(self.aged, self.count), [self.periods[place] for place in self.unfolded]
        if not fresh:
            return
        self.aged = self.count
        self.clock += sum(min(self.periods[place].counts[0].sum() / MEMORY, FADING) for place in fresh)
        effects, errors = period_effects(arms, np.array([period.counts for period in recent]), means, variance)
        if len(recent) > 3 and abs(effects[-1] - effects[:-1].mean()) > JUMP * math.hypot(
            effects[:-1].std(), errors[-1]
        ):
            recent[-1].age -= math.log(AFTER_JUMP)
            self.clock -= math.log(AFTER_JUMP)


def compared(arms: Arms, logs: Sequence[PeriodLog], known: Mapping[str, float] | None = None) -> Adjusted:
    """Each log's counts as of its average period. `known` has what other episodes say of periods' effects, by key."""
    periods = recent_periods(arms, logs)
    stack = stack_of(periods, [log.clock for log in logs])
    if known:
        stack.known[:] = [known.get(period.key, 0.0) for own in periods for period in own]
    return adjusted(arms, stack, [log.folded and log.folded.adjusted for log in logs])


def recent_periods(arms: Arms, logs: Sequence[PeriodLog]) -> list[list[Period]]:
    for log in logs:
        log.fold(arms)
    return [[log.periods[place] for place in log.unfolded] for log in logs]


def stack_of(episodes: list[list[Period]], clocks: list[float]) -> Stack:
    lengths = list(map(len, episodes))
    ages = np.array([period.age for periods in episodes for period in periods])
    counts = np.array([period.counts for periods in episodes for period in periods])
    weights = np.exp(np.minimum(ages - np.repeat(clocks, lengths), 0))
    return Stack(counts, np.cumsum([0, *lengths]), weights, np.zeros(len(ages)))
