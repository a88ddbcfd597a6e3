"""Groups of options that several commands share."""

import dataclasses
import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from slopewise.cli.output import items, numbers, pairs
from slopewise.model.errors import InputError

if TYPE_CHECKING:
    from slopewise.storage.export import Export


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Spread each dataclass parameter of a command into one option per field."""
    parameters = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in parameters.items() if dataclasses.is_dataclass(p.annotation)
    }

    @functools.wraps(command)
    def run(**given: Any) -> None:
        built = {
            name: kind(**{f.name: given.pop(f.name) for f in dataclasses.fields(kind)}) for name, kind in groups.items()
        }
        command(**given, **built)

    spread = [
        part.replace(kind=part.KEYWORD_ONLY)
        for name, parameter in parameters.items()
        for part in (inspect.signature(groups[name]).parameters.values() if name in groups else [parameter])
    ]
    vars(run)["__signature__"] = inspect.Signature(spread)
    run.__annotations__ = {part.name: part.annotation for part in spread}
    return run


@dataclass
class Problem:
    """The options of Arms."""

    scale: Annotated[str | None, Option(help="linear, log or none: how coordinates map to [0, 1].")] = None
    bounds: Annotated[str | None, Option(metavar="LOW,HIGH", help="The ends of that map.")] = None
    trend: Annotated[str | None, Option(help="increasing or decreasing, if the mean is known to be.")] = None
    family: Annotated[str | None, Option(help="bernoulli (the default), gaussian, poisson or exponential.")] = None
    goal: Annotated[str | None, Option(help="max (the default) or min.")] = None
    variance: Annotated[float | None, Option(help="Of a Gaussian reward; estimated if left out.")] = None

    def given(self) -> dict[str, Any]:
        values = vars(self) | {"bounds": numbers(self.bounds, "--bounds") or None}
        return {name: value for name, value in values.items() if value is not None}


@dataclass
class Columns:
    """The options of read_history."""

    episode: Annotated[list[str] | None, Option(metavar="COL", help="Names the episode; repeat for several.")] = None
    arm: Annotated[list[str] | None, Option(metavar="COL", help="Names the arm; repeat for several.")] = None
    reward: Annotated[str | None, Option(metavar="COL", help="The sum of the row's rewards.")] = None
    rate: Annotated[str | None, Option(metavar="COL", help="In place of --reward: their average.")] = None
    trials: Annotated[str | None, Option(metavar="COL", help="The row's trials; without it, one.")] = None
    payoff: Annotated[str | None, Option(metavar="COL", help="What a unit of reward is worth on the arm.")] = None
    squares: Annotated[str | None, Option(metavar="COL", help="The sum of squared Gaussian rewards.")] = None
    coords: Annotated[list[str] | None, Option(metavar="COL", help="Coordinates, if not the arm itself.")] = None
    success: Annotated[list[str] | None, Option(metavar="ANSWER", help="Answers in --reward that mean yes.")] = None
    percent: Annotated[bool, Option("--percent", help="--rate is out of 100.")] = False
    labels: Annotated[bool, Option("--labels", help="Arms are names, even if they look like numbers.")] = False
    rename: Annotated[list[str] | None, Option(metavar="OLD=NEW", help="Join two spellings of a name.")] = None
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None
    separator: Annotated[str | None, Option(help="The character between cells.")] = None
    encoding: Annotated[str | None, Option(help="Such as cp1251.")] = None
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None

    def read(self, path: Path, **arm_options: Any) -> "Export":
        """With no column named, the file is taken to have those that `study export` writes."""
        import numpy as np

        from slopewise.reading.logs import read_history
        from slopewise.storage.export import Export, read_export

        values: dict[str, Any] = vars(self) | {"success": items(self.success), "rename": pairs(self.rename, "--rename")}
        values = {name: value for name, value in values.items() if value} | arm_options
        if not (self.episode or self.arm or self.reward or self.rate):
            try:
                return read_export(path, **values)
            except InputError as error:
                if "unknown column" not in str(error):
                    raise
                raise InputError(f"{error}. Name the file's columns with --episode, --arm and --reward") from None
        for name in ("episode", "arm"):
            if name not in values:
                raise InputError(f"name the column of the {name} with --{name}")
            values[name] = values[name][0] if len(values[name]) == 1 else values[name]
        history = read_history(path, **values)
        return Export(history, np.zeros(len(history.arms), bool), np.zeros(len(history), bool))


def own_code(name: str | None) -> Any:
    """A policy or learner of the user's own, if `name` is `module:attribute`; else the name."""
    from slopewise.lab.choice import Choice

    return Choice(name, {}, str(Path.cwd())).own() if name and ":" in name else name
