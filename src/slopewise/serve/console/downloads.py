"""The files that the console hands out."""

from collections.abc import Callable
from pathlib import Path

from slopewise import Study
from slopewise.formats.sheets import write_table
from slopewise.report.programme import programme_of, programme_page
from slopewise.report.rendering import write_page
from slopewise.serve.jobs import study_of
from slopewise.serve.settings import Settings
from slopewise.study import write_splits

WRITERS: dict[str, Callable[[Study, Settings, Path], object]] = {
    "splits.csv": lambda study, _, path: write_splits(path, ["episode", study.arm_name or "arm"], study.splits()),
    "results.csv": lambda study, _, path: _write_results(study, path),
    "audit.csv": lambda study, _, path: study.export(path, audit=True),
    "report.html": lambda study, settings, path: write_page(
        programme_page(*programme_of(study, every=True), settings.currency), path
    ),
}


def _write_results(study: Study, path: Path) -> None:
    results = study.results()
    write_table(path, results.columns, results.iter_rows())


def write_download(settings: Settings, name: str, path: Path) -> None:
    """Write the download called `name` to `path`, which lies in the scratch folder."""
    settings.ensure_scratch()
    WRITERS[name](study_of(settings), settings, path)
