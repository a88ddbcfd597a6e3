"""One page on all of a study's episodes: what they have gained, and which can stop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from slopewise.episode.verdict import GO_ON
from slopewise.model.names import AnyName
from slopewise.report.plots import literal
from slopewise.report.rendering import BLUE, GREY, name_ticks, pictures, render
from slopewise.study.gain import Gain, Z
from slopewise.study.study import Study


class Line(NamedTuple):
    name: AnyName
    state: str
    trials: int
    explanation: Any  # None unless it is open


@dataclass(frozen=True)
class Programme:
    study: str
    gain: Gain
    lines: list[Line]  # the open episodes first

    @property
    def ready(self) -> list[Line]:
        return [line for line in self.lines if line.explanation and line.explanation.outcome != GO_ON]

    @property
    def alarmed(self) -> list[Line]:
        return [line for line in self.lines if line.explanation and line.explanation.alarms]


def programme_of(study: Study, progress: Callable[[float], object] | None = None) -> Programme:
    entries = sorted(study.summary(), key=lambda entry: entry.state != "open")
    told = study.explain([entry.episode for entry in entries if entry.state == "open"], progress)
    return Programme(study.name, study.gain(), [Line(*entry[:3], told.get(entry.episode)) for entry in entries])


def programme_page(programme: Programme, currency: str = "") -> str:
    chart = pictures(partial(_draw_gain, programme.gain, currency), 3.4) if programme.gain.trials else None
    running = sum(line.state == "open" for line in programme.lines)
    return render("programme.html", currency, programme=programme, chart=chart, running=running, z=Z)


def _draw_gain(gain: Gain, currency: str, figure: Figure) -> None:
    values, errors = np.array(list(gain.periods.values())).T
    x, total, half = np.arange(len(values), dtype=float), values.cumsum(), Z * np.sqrt((errors**2).cumsum())
    axes = figure.add_subplot(ylabel=literal("gain so far" + f" ({currency})" * bool(currency)))
    axes.yaxis.set_major_formatter("{x:,.10g}")
    axes.axhline(0, color=GREY, linewidth=0.8)
    axes.fill_between(x, total - half, total + half, color=BLUE, alpha=0.18, linewidth=4 * (len(x) == 1))
    axes.plot(x, total, "o-", color=BLUE, markersize=4 * (len(x) < 60))
    name_ticks(axes, x, list(gain.periods), figure.get_figwidth())
