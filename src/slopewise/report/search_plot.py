"""A search as one Matplotlib figure."""

import math
from typing import TYPE_CHECKING

from slopewise.model.errors import InputError
from slopewise.report.search import SearchView
from slopewise.study import Explanation

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

COLUMNS = 3
MOST_BARS = 8


def plot_search(explanation: Explanation) -> "Figure":
    """Draw what a search's page shows.

    That is the best so far by trial, with the failures; which parameters matter; how each past task's results go with
    this one's; each parameter against the result; and the best settings in order.

    Args:
        explanation: what `explain()` returns for a search.

    Returns:
        A Matplotlib figure, to `savefig` or to show in a notebook.

    Raises:
        InputError: the episode is no search, or has no result yet.
    """
    from matplotlib.figure import Figure

    from slopewise.report.plots import literal

    if not isinstance(explanation, Explanation) or explanation.search is None:
        raise InputError("plot_search takes what `explain()` returns for a search")
    view = SearchView(explanation)
    if not view.ranked:
        raise InputError("the search has no result to plot yet")
    rows = 2 + math.ceil(len(view.axes) / COLUMNS)
    figure = Figure((4 * COLUMNS, 2.8 * rows), dpi=100, layout="constrained")
    grid = figure.add_gridspec(rows, COLUMNS)
    _draw_course(figure.add_subplot(grid[0, 0]), view)
    titles = "Which parameters matter", "How past tasks' results go with these"
    for column, (title, bars) in enumerate(
        zip(titles, (view.summary.importance, explanation.resembles), strict=True), 1
    ):
        if bars:
            names = list(bars)[:MOST_BARS][::-1]
            axes = figure.add_subplot(grid[0, column], title=title)
            axes.barh(range(len(names)), [bars[name] for name in names], tick_label=list(map(literal, names)))
    results = [view.summary.results[place] for place in view.shown]
    for number, name in enumerate(view.axes):
        along, labels = view.positions(name)
        axes = figure.add_subplot(grid[1 + number // COLUMNS, number % COLUMNS], xlabel=literal(name), ylabel="result")
        axes.scatter(along, results, s=14)
        axes.set_xticks(list(labels), list(map(literal, labels.values())))
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)

    table = figure.add_subplot(grid[-1, :], title="The best settings")
    table.axis("off")
    cells = [[*map(literal, view.cells(place)), view.unit(view.summary.results[place])] for place in view.leaders]
    table.table(cells, colLabels=[*map(literal, view.summary.values or ["setting"]), "result"], loc="upper center")
    return figure


def _draw_course(axes: "Axes", view: SearchView) -> None:
    summary = view.summary
    axes.scatter([place + 1 for place in view.shown], [summary.results[place] for place in view.shown], 10, "gray")
    limits = axes.get_ylim()
    axes.step(range(1, len(summary.results) + 1), summary.best_so_far, where="post")
    if view.failed:
        failed = [place + 1 for place in view.failed]
        axes.plot(
            failed, [0.98] * len(failed), "x", color="firebrick", transform=axes.get_xaxis_transform(), label="failed"
        )
        axes.legend(frameon=False)
    axes.set(title="The best so far", xlabel="trial", ylabel="result", ylim=limits)
