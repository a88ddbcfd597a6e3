"""Running what a sweep still lacks, and gathering its results."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl

from slopewise.compiled.types import Floats
from slopewise.formats.files import make_folder, replacing
from slopewise.lab.comparison import Comparison
from slopewise.lab.intervals import average, ratio
from slopewise.lab.panels import Panel
from slopewise.lab.sweep.cell import code_digests
from slopewise.lab.sweep.grid import Grid
from slopewise.lab.sweep.workers import on_dask, on_local_cores
from slopewise.model import checks

FORMAT = {"slopewise_format": "1"}
SUMMARY_FIGURES = [f"{name}{end}" for name in ("regret", "difference", "ratio") for end in ("", "_low", "_high")]


@dataclass(frozen=True)
class Results:
    summary: pl.DataFrame
    panels: list[Panel]
    ran: int
    reused: int


def run_sweep(
    grid: Grid, out: Path, workers: int, scheduler: str | None, progress: Callable[[float], object] | None = None
) -> Results:
    """Run the cells that `out` lacks, storing each as it finishes. Write results.parquet and summary.parquet."""
    digests = cache(code_digests)
    workers = checks.whole(workers, "workers", 1)
    folder = make_folder(out / "cells")
    keys = [cell.key(digests) for cell in grid.cells]
    regrets: dict[str, Floats] = {}
    for key in keys:
        stored = _stored(folder / f"{key}.parquet")
        if stored is not None:
            regrets[key] = stored
    missing = {key: cell for key, cell in zip(keys, grid.cells, strict=True) if key not in regrets}
    reused = len(regrets)
    if missing:
        if scheduler is None:
            finished = on_local_cores(missing, workers)
        else:
            finished = on_dask(missing, scheduler)
        for key, values in finished:
            _write(pl.DataFrame({"regret": values}), folder / f"{key}.parquet")
            regrets[key] = np.array(values)
            if progress:
                progress(len(regrets) / (reused + len(missing)))
    runs: dict[str, dict[tuple[str, str], list[Floats]]] = {}
    rows = []
    for key, cell in zip(keys, grid.cells, strict=True):
        runs.setdefault(cell.scenario, {}).setdefault((cell.policy.label, cell.learner.label), []).append(regrets[key])
        labels = cell.scenario, cell.policy.label, cell.learner.label, cell.seed, cell.horizon
        rows += [(*labels, episode, regret) for episode, regret in enumerate(regrets[key].tolist())]
    columns = ["scenario", "policy", "learner", "seed", "horizon", "episode", "regret"]
    _write(pl.DataFrame(rows, columns, orient="row"), out / "results.parquet")
    summary = _summary(runs, grid.baseline)
    _write(summary, out / "summary.parquet")
    panels = [
        Comparison({" + ".join(pair): np.array(r) for pair, r in pairs.items()}).panel(name)
        for name, pairs in runs.items()
    ]
    return Results(summary, panels, len(missing), reused)


def _summary(runs: dict[str, dict[tuple[str, str], list[Floats]]], baseline: tuple[str, str]) -> pl.DataFrame:
    """Regret per episode, and its paired difference from and ratio to the baseline's, over seeds."""
    rows = []
    for name, pairs in runs.items():
        for pair, regrets in pairs.items():
            own = np.mean(regrets, axis=1)
            if baseline in pairs:
                theirs = np.mean(pairs[baseline], axis=1)
            else:
                theirs = own * np.nan
            rows.append(
                (
                    name,
                    *pair,
                    " + ".join(baseline),
                    len(own),
                    *average(own),
                    *average(own - theirs),
                    *ratio(own, theirs),
                )
            )
    return pl.DataFrame(rows, ["scenario", "policy", "learner", "baseline", "seeds", *SUMMARY_FIGURES], orient="row")


def _write(frame: pl.DataFrame, path: Path) -> None:
    with replacing(path) as file:
        frame.write_parquet(file, metadata=FORMAT)


def _stored(path: Path) -> Floats | None:
    """Return a stored cell's regrets; None if it is missing or damaged, so that it is run again."""
    try:
        return pl.read_parquet(path.read_bytes())["regret"].to_numpy()
    except (OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException):
        return None
