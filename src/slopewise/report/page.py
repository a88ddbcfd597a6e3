"""One self-contained HTML page on an episode, for a reader who does not know what a bandit is."""

import base64
import io
import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files

import jinja2
import numpy as np
from matplotlib.figure import Figure

from slopewise.episode.explanation import Explanation
from slopewise.lab.backtest import Backtest, backtest_of
from slopewise.live.episode import Episode
from slopewise.live.study import Study
from slopewise.model.arms import Arms
from slopewise.model.history import History
from slopewise.model.names import text_of
from slopewise.model.transfer import NOTHING
from slopewise.policies.base import Policy
from slopewise.report.plots import literal
from slopewise.storage.files import replacing
from slopewise.transfer.base import comparable_rows
from slopewise.transfer.registry import Source

MOST_PAST_CURVES, REPLAYS = 60, 20
BLUE, GREY = "#1f5fa8", "#9aa3ad"


@dataclass(frozen=True)
class Report:
    study: str
    episode: str
    explanation: Explanation
    past: History  # the other episodes
    backtest: Backtest | None
    split_note: str  # when and for what the split was made


def gather(study: Study, episode: Episode, trials: int, progress: Callable[[float], object] | None = None) -> Report:
    """`trials` is the size of the split to show if no plan is waiting. The study is not changed."""
    (explanation, waiting), past = episode.preview(trials), episode.history
    policy, source = study.strategy
    strategies: dict[str, tuple[Policy, Source]] = {"none": (policy, NOTHING), "history": (policy, source)}
    saved = backtest_of(past, strategies, None, REPLAYS, 0, progress) if len(comparable_rows(past)) > 1 else None
    note = (
        "The latest plan, whose outcomes are not in yet."
        if waiting
        else f"For the next {trials:,} trials. It is not stored as a plan."
    )
    return Report(study.name, text_of(episode.name), explanation, past, saved, note)


def write_page(report: Report, path: object) -> None:
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"name": text_of, "figure": _figure, "percent": _percent}
    template = environment.from_string(files("slopewise.report").joinpath("page.html").read_text("utf-8"))
    arms, rows = report.past.arms, report.explanation.arms
    page = template.render(
        report=report,
        rows=[rows[arm] for arm in _order(arms)],
        best=rows[arms.position(report.explanation.best)],
        past_count=int(report.past.trials.any(axis=1).sum()),
        informed=any(row.trials for row in rows) or (report.past.trials.any() and not math.isnan(rows[0].value)),
        rates=arms.family == "bernoulli",
        paid=bool((arms.payoff != 1).any()),
        wide=_chart(report, (8.4, 4)),
        narrow=_chart(report, (4.2, 3.6)),
    )
    with replacing(path) as file:
        file.write(page.encode())


def _figure(value: float) -> str:
    if math.isnan(value):
        return "–"
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:#.3g}".rstrip(".")


def _percent(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:.2%}" if 0 < abs(value) < 0.01 else f"{value:.1%}"


def _shortened(name: str) -> str:
    return name if len(name) <= 24 else f"{name[:11]}…{name[-11:]}"


def _order(arms: Arms) -> list[int]:
    return list(range(len(arms))) if arms.coords is None else list(map(int, np.lexsort(arms.coords.T[::-1])))


def _chart(report: Report, size: tuple[float, float]) -> str:
    """The value curve with its interval, over past episodes' curves, as the address of an SVG image."""
    arms, order = report.past.arms, _order(report.past.arms)
    on_axis = arms.points is not None and arms.points.shape[1] == 1
    x = arms.points[order, 0] if arms.points is not None and on_axis else np.arange(len(arms), dtype=float)
    rows, payoff = [report.explanation.arms[arm] for arm in order], arms.payoff[order]
    value, low, high = (
        np.array([getattr(row, field) for row in rows]) * payoff for field in ("estimate", "low", "high")
    )
    figure = Figure(size, layout="constrained")
    axes = figure.add_subplot()
    curves = (report.past.means[:, order] * payoff)[report.past.trials.any(axis=1)][-MOST_PAST_CURVES:]
    for place, curve in enumerate(curves):
        tried = ~np.isnan(curve)
        axes.plot(
            x[tried],
            curve[tried],
            ".-",
            color=GREY,
            alpha=0.5,
            linewidth=0.8,
            markersize=2,
            label=None if place else "past tests",
        )
    if on_axis and len(arms) > 1:
        axes.fill_between(x, low, high, color=BLUE, alpha=0.18, linewidth=0, label="95% interval")
    else:
        axes.vlines(x, low, high, color=BLUE, alpha=0.4, linewidth=5, label="95% interval")
    axes.plot(
        x,
        value,
        "o-" if on_axis else "o",
        color=BLUE,
        linewidth=2,
        markersize=5 if len(arms) < 40 else 2,
        label="this test",
    )
    ticks = [0]
    for place in range(1, len(x)):  # as many as fit without touching
        if x[place] - x[ticks[-1]] >= np.ptp(x) / (size[0] * 2.2):
            ticks.append(place)
    labels = [literal(_shortened(text_of(rows[place].arm))) for place in ticks]
    slanted = max(map(len, labels)) * len(labels) > size[0] * 6
    axes.set_xticks(x[ticks], labels, rotation=35 * slanted, ha="right" if slanted else "center")
    axes.set_ylabel("value per trial")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False, fontsize=9, columnspacing=1)
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the table spells out any name that the font cannot
        figure.savefig(image, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()
