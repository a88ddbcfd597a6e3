"""Drawing panels. Matplotlib is used without pyplot, so no window opens and no global state changes."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from slopewise.compiled.types import Floats
from slopewise.formats.files import replacing
from slopewise.formats.sheets import write_table
from slopewise.lab.panels import Panel, Series
from slopewise.model import checks
from slopewise.model.names import text_of
from slopewise.model.transfer import Transfer, axis_length

IMAGE_KINDS = ("png", "svg", "pdf")
MOST_NAMED = 40  # episodes along an axis


def image_kind(path: Path) -> str:
    return checks.one_of(path.suffix.lower().lstrip("."), "kind of image", IMAGE_KINDS)


def literal(text: str) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def save_panels(panels: Sequence[Panel], path: Path, *, lettered: bool = False) -> None:
    columns = min(len(panels), 3)
    if len(panels) == 4:
        columns = 2
    rows = math.ceil(len(panels) / columns)
    size: tuple[float, float] = (5 * columns, 3.7 * rows)
    if len(panels) == 1:
        size = (8, 4.5)
    figure = Figure(size, dpi=100, layout="constrained")
    for place, panel in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, place)
        bars = [series.label for series in panel.series if series.style == "bars"]
        for series in panel.series:
            _draw(axes, series, bars)
        axes.set(xlabel=panel.x_label, ylabel=panel.y_label, xscale=panel.x_scale)
        title = panel.title
        if lettered and len(panel.name) == 1:
            title = f"({panel.name}) {title}"
        axes.set_title(literal(title), fontsize=11)
        axes.spines[["top", "right"]].set_visible(False)
        if len(panel.series) > 1:
            axes.legend(frameon=False, fontsize=9)
    with replacing(path) as file:
        figure.savefig(file, format=image_kind(path))


def save_numbers(panel: Panel, path: Path) -> None:
    def rows() -> Iterator[list[object]]:
        for series in panel.series:
            error = math.nan if series.error is None else series.error
            for x, y, half in np.broadcast(series.x, series.y, error):
                if math.isnan(half):
                    yield [series.label, x, y, "", ""]
                else:
                    yield [series.label, x, y, y - half, y + half]

    write_table(path, ["series", panel.x_label, panel.y_label, "low", "high"], rows())


def _draw(axes: Axes, series: Series, bars: list[str]) -> None:
    x = np.asarray(series.x, float)
    y = np.asarray(series.y, float)
    label = literal(series.label)
    if series.style == "bars":
        width = 0.9 * (x[1] - x[0]) / len(bars)
        axes.bar(x + width * (bars.index(series.label) - (len(bars) - 1) / 2), y, width, yerr=series.error, label=label)
    elif series.style == "marks":
        axes.plot(x, y + 0.02, "|", color="black", label=label, transform=axes.get_xaxis_transform())
    elif series.style == "dashed":
        axes.plot(x, y, "--", color="dimgray", linewidth=1, label=label)
    else:
        is_points = series.style == "points" or len(x) == 1
        style = "o" if is_points else "-"
        (line,) = axes.plot(x, y, style, label=label)
        if series.error is not None:
            error = np.asarray(series.error, float)
            axes.fill_between(x, y - error, y + error, color=line.get_color(), alpha=0.18, linewidth=0)


def save_slopes(transfer: Transfer, path: Path) -> None:
    """Draw each past episode's steepest slope, the steepest first, beside the estimate."""
    length = transfer.space and axis_length(transfer.space)
    names = sorted(transfer.slopes, key=lambda name: -transfer.slopes[name])
    figure = Figure((8, 4.5), dpi=100, layout="constrained")
    axes = figure.add_subplot(title="Each past episode's steepest slope")
    axes.plot([transfer.slopes[name] / (length or 1) for name in names], "o", label="an episode")
    axes.axhline(transfer.lipschitz / (length or 1), color="dimgray", linestyle="--", label="the estimate")
    if len(names) <= MOST_NAMED:
        axes.set_xticks(range(len(names)), [literal(text_of(name)) for name in names], rotation=60, ha="right")
    y_label = "change in the mean, for one unit" if length else "scaled slope"
    axes.set(ylim=(0, None), ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    with replacing(path) as file:
        figure.savefig(file, format=image_kind(path))


def save_map(points: Floats, names: Sequence[str], path: Path) -> None:
    figure = Figure((7, 5), dpi=100, layout="constrained")
    axes = figure.add_subplot(title="Arms, placed by their learned distances")
    axes.set_aspect("equal", "datalim")
    axes.scatter(points[:, 0], points[:, 1])
    for name, (x, y) in zip(names, points, strict=True):
        axes.annotate(literal(name), (x, y), (4, 4), textcoords="offset points", fontsize=8)
    with replacing(path) as file:
        figure.savefig(file, format=image_kind(path))
