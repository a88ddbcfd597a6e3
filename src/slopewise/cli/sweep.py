import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from slopewise.cli.output import Json, emit, progress
from slopewise.model.errors import InputError, warn
from slopewise.model.wording import counted


def sweep(
    grid: Annotated[Path, Argument(metavar="GRID.toml")],
    out: Annotated[Path, Option(metavar="DIR", help="Where results go. Cells already there are kept.")],
    workers: Annotated[int | None, Option(help="Local processes; one per core by default.")] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler instead.")] = None,
    as_json: Json = False,
) -> None:
    """Run a grid of scenarios, policies, learners and seeds."""
    from slopewise.lab.intervals import Estimate
    from slopewise.lab.sweep.grid import read_grid
    from slopewise.lab.sweep.results import run_sweep
    from slopewise.report.plots import save_panels

    if workers is not None and scheduler is not None:
        raise InputError("give --workers or --scheduler, not both")
    cells = read_grid(grid)
    for reason in cells.skipped:
        warn(f"skipping {reason}")
    if workers is None:
        workers = _cores()
    with progress("Sweeping") as step:
        results = run_sweep(cells, out.expanduser(), workers, scheduler, step)
    save_panels(results.panels, out / "regret.png")
    summary = results.summary.to_dicts()
    rows = [
        (
            *(row[name] for name in ("scenario", "policy", "learner")),
            *(
                Estimate(row[name], row[f"{name}_low"], row[f"{name}_high"]).text(",.4g")
                for name in ("regret", "difference")
            ),
        )
        for row in summary
    ]
    emit(
        as_json,
        {"ran": results.ran, "reused": results.reused, "skipped": cells.skipped, "summary": summary, "out": out},
        [
            (
                "scenario",
                "policy",
                "learner",
                "regret per episode",
                f"paired difference from {' + '.join(cells.baseline)}",
            ),
            *rows,
        ],
        f"Ran {counted(results.ran, 'cell')} and reused {results.reused}. The results are in {out}.",
    )


def _cores() -> int:
    """Return how many cores this process may use."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
