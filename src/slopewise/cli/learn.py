from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from slopewise.cli.options import Columns, Problem, grouped
from slopewise.cli.output import Json, check_plot, emit

if TYPE_CHECKING:
    from slopewise import History, Transfer

Log = Annotated[list[Path], Argument(metavar="LOG...", help="CSV, TSV, workbooks, Parquet or JSON.")]
MOST_ROWS = 40


@grouped
def learn(
    log: Log,
    columns: Columns,
    problem: Problem,
    method: Annotated[str, Option(help="auto, quantile, max, denoised, pairwise, prior or none.")] = "auto",
    beta: Annotated[float | None, Option(help="The share of episodes that may exceed the bound.")] = None,
    margin: Annotated[float | None, Option(help="Added to the bound.")] = None,
    alpha: Annotated[float | None, Option(help="quantile: Assumption 1's α, to check Theorem 3.")] = None,
    epsilon: Annotated[float | None, Option(help="quantile: Assumption 1's ε_α, likewise.")] = None,
    plot: Annotated[Path | None, Option(help="Save the episodes' slopes, or a map of learned distances.")] = None,
    as_json: Json = False,
) -> None:
    """Say what carries over from a log of past episodes."""
    import slopewise as sw
    from slopewise.model.names import text_of

    options = {"beta": beta, "margin": margin, "alpha": alpha, "epsilon": epsilon}
    given = {name: value for name, value in options.items() if value is not None}
    sw.learn(sw.History(sw.Arms([0, 1]), [[0, 0]], [[0, 0]]), method, **given)  # refuses bad options before a long read
    check_plot(plot)
    history = columns.read(log, **problem.given()).history
    transfer = sw.learn(history, method, **given)
    if plot is not None:
        from slopewise.report.plots import save_map, save_slopes

        if transfer.slopes:
            save_slopes(transfer, plot)
        else:
            save_map(transfer.embedding(), list(map(text_of, history.arms.names)), plot)
    sums = _sums_by_arm(history)
    counts = {"episodes": len(history), "arms": len(sums), "trials": int(history.lengths.sum())}
    per_arm = [{"arm": name, "trials": int(n), "reward": total} for name, (n, total) in sums.items()]
    rows = [("arm", "trials", "mean reward")]
    for arm in per_arm:
        mean = f"{arm['reward'] / arm['trials']:.4g}" if arm["trials"] else ""
        rows.append((text_of(arm["arm"]), f"{arm['trials']:,}", mean))
    tables: list[Sequence[Sequence[object]]] = []
    if len(per_arm) <= MOST_ROWS:
        tables.append(rows)
    if transfer.slopes:
        tables.append(_slope_rows(transfer))
    emit(
        as_json,
        {
            **counts,
            "method": method,
            "lipschitz": transfer.lipschitz,
            "lipschitz_per_unit": transfer.lipschitz_per_unit,
            "slopes": [{"episode": name, "slope": slope} for name, slope in transfer.slopes.items()],
            **transfer.details,
            "notes": transfer.notes,
            "per_arm": per_arm,
        },
        ", ".join(f"{count:,} {what}" for what, count in counts.items()) + ".",
        *tables,
        str(transfer),
    )


def _sums_by_arm(history: "History") -> dict[Any, Any]:
    """Return each arm's trials and total reward over all episodes, by its name."""
    sums: dict[Any, Any] = {}
    if history.listed:
        sums = dict.fromkeys(history.listed.names, 0)
    for past in history.pasts:
        for name, cell in zip(past.arms.names, past.counts[:2].T, strict=True):
            sums[name] = sums.get(name, 0) + cell
    return sums


def _slope_rows(transfer: "Transfer") -> list[tuple[str, ...]]:
    """Return a table of the steepest episodes' slopes, with the estimate in its place among them."""
    from slopewise.model.names import text_of
    from slopewise.model.transfer import axis_length

    length = transfer.space and axis_length(transfer.space)
    named = sorted(((slope, text_of(name)) for name, slope in transfer.slopes.items()), reverse=True)[:MOST_ROWS]
    unit_heading = "for one unit" if length else ""
    rows: list[tuple[str, ...]] = [("episode", "steepest slope", unit_heading)]
    for slope, name in sorted([*named, (transfer.lipschitz, "(the estimate)")], reverse=True):
        per_unit = f"{slope / length:.3g}" if length else ""
        rows.append((name, f"{slope:.3g}", per_unit))
    return rows
