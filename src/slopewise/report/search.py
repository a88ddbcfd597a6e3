"""The page on a search: its course, its best settings, and what its axes do to the result."""

import math
from typing import Any, NamedTuple

import numpy as np

from slopewise.model.names import brief
from slopewise.report.charts import Chart, Curve, Scale, chart
from slopewise.report.rendering import unit_for
from slopewise.study import Explanation

MOST_SETTINGS = 10
MOST_AXES = 12
MOST_POINTS = 300  # in a chart


class Scatter(NamedTuple):
    axis: str
    chart: Chart


class SearchView:
    """A search's explanation, arranged for the template and for the plot."""

    def __init__(self, explanation: Explanation) -> None:
        assert explanation.search is not None
        self.explanation = explanation
        self.summary = summary = explanation.search
        results = np.array(summary.results)
        self.failed = np.flatnonzero(np.isnan(results)).tolist()
        losses = -results if explanation.goal == "max" else results
        ranks = np.argsort(losses, kind="stable")  # NaN comes last
        self.ranked = ranks[: len(results) - len(self.failed)].tolist()
        self.leaders = self.ranked[:MOST_SETTINGS]
        if explanation.best in summary.settings:
            best = summary.settings.index(explanation.best)
            if best not in self.leaders:  # with noise, it need not be among the luckiest
                self.leaders.append(best)
        self.unit = unit_for((summary.results[place],) * 3 for place in self.leaders)
        self.axes = list(summary.importance or summary.values)[:MOST_AXES]
        self.shown = _without_outliers(self.ranked, results)

    def cells(self, place: int) -> list[str]:
        """Return a setting's value on each axis, or else its name."""
        values = [column[place] for column in self.summary.values.values()]
        return list(map(brief, values or [self.summary.settings[place]]))

    def course(self) -> Chart:
        """Return the best so far by trial, over each trial's own result."""
        summary = self.summary
        trials = np.arange(1, len(summary.results) + 1)
        results = np.array(summary.results)[self.shown]
        best = np.clip(summary.best_so_far, results.min(), results.max())
        own = Curve("past points", trials[self.shown], results)
        drawn = chart([own, Curve("c0", trials, best)], self.unit.tick)
        across = Scale(trials.tolist())
        ticks = [tick for tick in across.ticks() if tick >= 1 and tick % 1 == 0]
        return drawn._replace(columns=[(across(tick), f"{tick:,.0f}", True) for tick in ticks])

    def positions(self, axis: str) -> tuple[list[float], dict[float, str]]:
        """Return where each shown setting lies along an axis, and the labels of some places on it."""
        values: list[Any] = [self.summary.values[axis][place] for place in self.shown]
        if not all(type(value) in (int, float) for value in values):
            places = {value: float(place) for place, value in enumerate(dict.fromkeys(values))}
            return [places[value] for value in values], {place: brief(value) for value, place in places.items()}
        if axis in self.summary.log_axes and min(values) > 0:
            along = [math.log10(value) for value in values]
        else:
            along = [float(value) for value in values]
        labelled = (min(along), (min(along) + max(along)) / 2, max(along))
        nearest = [int(np.abs(np.subtract(along, place)).argmin()) for place in labelled]
        return along, {along[place]: brief(values[place], 3) for place in nearest}

    def scatters(self) -> list[Scatter]:
        results = [self.summary.results[place] for place in self.shown]
        found = []
        for axis in self.axes:
            along, labels = self.positions(axis)
            across = Scale(along)
            drawn = chart([Curve("c0 points", along, results)], self.unit.tick)
            every = math.ceil(len(labels) / 4)
            columns = [(across(place), text[:12], True) for place, text in list(labels.items())[::every]]
            found.append(Scatter(axis, drawn._replace(columns=columns)))
        return found


def _without_outliers(ranked: list[int], results: Any) -> list[int]:
    """Return the places of the results to draw. A few wild ones would flatten all the others."""
    if not ranked:
        return []
    gaps = np.abs(results[ranked] - results[ranked[0]])
    most = 5 * np.quantile(gaps, 0.75) or math.inf
    kept = sorted(place for place, gap in zip(ranked, gaps, strict=True) if gap <= most)
    return sorted({ranked[0], *kept[:: math.ceil(len(kept) / MOST_POINTS)]})
