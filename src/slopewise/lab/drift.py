"""Links that walk through a table of means in time order, with no notice of when the means change."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from slopewise.compiled.types import Floats, Ints
from slopewise.lab.intervals import Estimate, average
from slopewise.lab.panels import Panel, Series
from slopewise.links.fleet import Fleet
from slopewise.model import checks
from slopewise.model.arms import Arms, checked_means
from slopewise.model.errors import InputError


class Controller(Protocol):
    def choose(self, ids: Ints, /) -> Ints: ...
    def record(self, ids: Ints, picks: Ints, rewards: Floats, /) -> None: ...


class MinstrelStyle:
    """Linux's Minstrel without its retry chain: send at the best moving average, and probe at random."""

    PROBES = 0.1  # the share of packets sent at a random rate
    INTERVAL = 100  # packets between updates of the moving average
    WEIGHT = 0.25  # of the latest interval in that average

    def __init__(self, arms: Arms, links: int, rng: np.random.Generator) -> None:
        self._payoff = arms.payoff
        self._rng = rng
        self._until_update = self.INTERVAL
        self._window = np.zeros((2, links, len(arms)))
        self._delivery = np.zeros((links, len(arms)))
        self._measured = np.zeros(self._delivery.shape, np.bool_)
        self._favourite = np.zeros(links, np.int64)

    def choose(self, ids: Ints) -> Ints:
        draws = self._rng.random(len(ids)) / self.PROBES
        return np.where(draws < 1, (draws * len(self._payoff)).astype(np.int64), self._favourite[ids])

    def record(self, ids: Ints, picks: Ints, rewards: Floats) -> None:
        sent, delivered = self._window
        sent[ids, picks] += 1
        delivered[ids, picks] += rewards
        self._until_update -= 1
        if not self._until_update:
            weights = np.where(self._measured, self.WEIGHT, 1) * (sent > 0)
            self._delivery += weights * (delivered / np.maximum(sent, 1) - self._delivery)
            self._measured |= sent > 0
            self._favourite = (self._delivery * self._payoff).argmax(axis=1)
            self._window[:] = 0
            self._until_update = self.INTERVAL


class FadingThompson:
    """Thompson sampling whose counts decay toward the flat prior."""

    MEMORY = 2000

    def __init__(self, arms: Arms, links: int, rng: np.random.Generator) -> None:
        self._payoff = arms.payoff
        self._rng = rng
        self._shapes = np.ones((2, links, len(arms)))

    def choose(self, ids: Ints) -> Ints:
        picks: Ints = (self._rng.beta(*self._shapes[:, ids]) * self._payoff).argmax(axis=1)
        return picks

    def record(self, ids: Ints, picks: Ints, rewards: Floats) -> None:
        self._shapes += (1 - self._shapes) / self.MEMORY
        self._shapes[:, ids, picks] += rewards, 1 - rewards


@dataclass(frozen=True)
class Drift:
    hold: int
    best: Floats  # (rows,) the most throughput to be had
    throughput: dict[str, Floats]  # (links, rows) expected of the rates that were picked
    changes: Ints  # the packets at which the first link detected a change

    def lost(self, label: str) -> Estimate:
        """Return the share of the best possible throughput that a controller lost, over the links."""
        if not self.best.any():
            return average(np.zeros(1))
        return average(1 - self.throughput[label].sum(axis=1) / self.best.sum())

    def panel(self) -> Panel:
        packets = (np.arange(len(self.best)) + 0.5) * self.hold
        series = [Series(label, packets, values.mean(axis=0)) for label, values in self.throughput.items()]
        series.append(Series("best possible", packets, self.best, style="dashed"))
        series.append(Series("change detected (first link)", self.changes, np.zeros(len(self.changes)), style="marks"))
        return Panel("throughput", "Throughput over time", "packets", "throughput", series)


def drift(
    arms: Arms, means: Floats, hold: int, links: int, seed: int, progress: Callable[[], object] | None = None
) -> Drift:
    """Play each controller through the rows of `means`, `hold` packets a row. All face the same draws."""
    if arms.goal != "max":
        raise InputError("a drift replay measures throughput, so its goal must be 'max'")
    means = checked_means(arms, means, 2)
    hold = checks.whole(hold, "hold", 1)
    ids = np.arange(checks.whole(links, "links", 1))
    channel, *own = map(np.random.default_rng, checks.seed_sequence(seed).spawn(3))
    fleet = Fleet(arms, links, seed=seed)
    controllers: dict[str, Controller] = {
        "slopewise": fleet,
        "Minstrel-style": MinstrelStyle(arms, links, own[0]),
        "forgetful Thompson": FadingThompson(arms, links, own[1]),
    }
    throughput = {label: np.zeros((links, len(means))) for label in controllers}
    changes: list[int] = []
    for row, truth in enumerate(means):
        draws = channel.random((hold, links))
        picks = np.zeros((hold, links), np.int64)
        for label, controller in controllers.items():
            for packet in range(hold):
                chosen = picks[packet] = controller.choose(ids)
                controller.record(ids, chosen, (draws[packet] < truth[chosen]).astype(float))
                if controller is fleet and fleet.changes[0] > len(changes):
                    changes.append(row * hold + packet)
            throughput[label][:, row] = (truth * arms.payoff)[picks].mean(axis=0)
        if progress:
            progress()
    return Drift(hold, (means * arms.payoff).max(axis=1), throughput, np.array(changes, np.int64))
