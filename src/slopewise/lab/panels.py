"""What a plot shows, as numbers."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from slopewise.compiled.types import Floats
from slopewise.lab.intervals import half_width


class Series(NamedTuple):
    label: str
    x: ArrayLike
    y: ArrayLike
    error: ArrayLike | None = None  # half of a 95% interval
    style: Literal["line", "dashed", "points", "bars", "marks"] = "line"


@dataclass(frozen=True)
class Panel:
    name: str
    title: str
    x_label: str
    y_label: str
    series: list[Series]
    x_scale: Literal["linear", "log"] = "linear"


def mean_curve(label: str, x: ArrayLike, runs: Floats) -> Series:
    return Series(label, x, runs.mean(axis=0), half_width(runs))


def histogram(label: str, values: Floats, bins: int = 20) -> Series:
    counts, edges = np.histogram(values, bins)
    return Series(label, (edges[:-1] + edges[1:]) / 2, counts, style="bars")
