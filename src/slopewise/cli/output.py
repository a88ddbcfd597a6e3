"""Printing: results to standard output, and everything else to standard error."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import typer

from slopewise.model.errors import InputError
from slopewise.model.jsonable import jsonable

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object and nothing else.")]
Seed = Annotated[int, typer.Option(min=0, help="Seed of the random numbers.")]
Plot = Annotated[Path, typer.Option("--plot", "--out", help="Where to save the plot: .png, .svg or .pdf.")]


def printable(text: str) -> str:
    """Return the text with control characters spelt out, so that a name cannot steer the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda found: ascii(found[0])[1:-1], text)


def emit(as_json: bool, result: Mapping[str, Any], *blocks: str | Sequence[Sequence[object]]) -> None:
    """Print `result` as JSON, or else the blocks: lines of text, and tables whose first row is the header."""
    if as_json:
        print(json.dumps(jsonable(result), allow_nan=False))
        return
    for block in filter(None, blocks):
        if isinstance(block, str):
            print("\n".join(map(printable, block.split("\n"))))
        else:
            _print_table(block)


def _print_table(rows: Sequence[Sequence[object]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    header, *body = ([Text(printable(str(cell))) for cell in row] for row in rows)  # brackets in a name are not markup
    table = Table(*(Column(name, overflow="fold") for name in header), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in body:
        table.add_row(*row)
    width = None if sys.stdout.isatty() else 250
    Console(width=width).print(table)


@contextmanager
def progress(label: str, steps: float = 1) -> Iterator[Callable[..., None]]:
    """Show a progress bar, and yield a function to call after each step, or with the share done."""
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(label, total=steps)

        def advance(share: float | None = None) -> None:
            if share is None:
                bar.update(task, advance=1)
            else:
                bar.update(task, completed=share * steps)

        yield advance
        bar.update(task, completed=steps)


def check_plot(path: Path | None) -> None:
    """Refuse now what would otherwise fail after the work is done."""
    if path is not None:
        from slopewise.report.plots import image_kind

        image_kind(path)
        check_writable(path)


def check_writable(path: Path) -> None:
    from slopewise.formats.files import check_target

    if not path.expanduser().parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}")
    if not os.access(path.expanduser().parent, os.W_OK):
        raise InputError(f"cannot write {path}: its folder is read-only; name another place with --out or --plot")
    check_target(path)


def items(texts: Iterable[str] | str | None) -> list[str]:
    """The values of an option that may be repeated, or given once with commas."""
    if isinstance(texts, str):
        texts = [texts]
    else:
        texts = list(texts or ())
    if len(texts) == 1:
        return [item.strip() for item in texts[0].split(",")]
    return texts


def numbers(texts: Iterable[str] | str | None, option: str) -> list[float]:
    try:
        return list(map(float, items(texts)))
    except ValueError as error:
        raise InputError(f"{option} takes numbers with commas between them ({error})") from None


def pairs(texts: Iterable[str] | None, option: str) -> dict[str, str]:
    found = [text.rpartition("=") for text in texts or ()]
    for left, sign, right in found:
        if not left or not sign:
            raise InputError(f"{option} takes NAME=VALUE, not {left + sign + right!r}")
    return {left: right for left, _, right in found}
