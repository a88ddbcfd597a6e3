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
    from slopewise.study import Export


Switchback = Annotated[
    bool | None, Option("--switchback/--no-switchback", help="All of a period's trials go to one arm, drawn at random.")
]
Confirm = Annotated[
    list[str] | None, Option(metavar="PRICE", help="A price that is meant, though it lies far from the others.")
]


def grouped(command: Callable[..., None]) -> Callable[..., None]:
    """Expand each dataclass parameter of a command into one option per field."""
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

    flattened: list[inspect.Parameter] = []
    for name, parameter in parameters.items():
        parts = [parameter]
        if name in groups:
            parts = list(inspect.signature(groups[name]).parameters.values())
        flattened += [part.replace(kind=part.KEYWORD_ONLY) for part in parts]
    vars(run)["__signature__"] = inspect.Signature(flattened)
    run.__annotations__ = {part.name: part.annotation for part in flattened}
    return run


@dataclass
class Problem:
    """The options of Arms."""

    scale: Annotated[str | None, Option(help="linear, log, relative or none: how coordinates map to [0, 1].")] = None
    bounds: Annotated[str | None, Option(metavar="LOW,HIGH", help="The ends of that map.")] = None
    trend: Annotated[str | None, Option(help="increasing or decreasing, if the mean is known to be.")] = None
    family: Annotated[str | None, Option(help="bernoulli (the default), gaussian, poisson or exponential.")] = None
    goal: Annotated[str | None, Option(help="max (the default) or min.")] = None
    variance: Annotated[float | None, Option(help="Of a Gaussian reward, 0 if exact; else estimated.")] = None

    def given(self) -> dict[str, Any]:
        values = vars(self) | {"bounds": numbers(self.bounds, "--bounds") or None}
        return {name: value for name, value in values.items() if value is not None}


@dataclass
class Format:
    """The options for a file's layout, where that cannot be detected."""

    wide: Annotated[bool, Option("--wide", help="Each column that is not named is an arm.")] = False
    decimal: Annotated[str | None, Option(help="The decimal mark: . or ,")] = None
    separator: Annotated[str | None, Option(help="The character between cells.")] = None
    encoding: Annotated[str | None, Option(help="Such as cp1251.")] = None
    sheet: Annotated[str | None, Option(help="The sheet of a workbook; '*' for all.")] = None
    totals: Annotated[str, Option(help="error, skip or keep rows that are labelled as totals.")] = "error"


@dataclass
class Columns(Format):
    """The options of read_history."""

    episode: Annotated[list[str] | None, Option(metavar="COL", help="Names the episode; else each file is one.")] = None
    arm: Annotated[list[str] | None, Option(metavar="COL", help="Names the arm; else each file is one.")] = None
    reward: Annotated[str | None, Option(metavar="COL", help="The sum of the row's rewards.")] = None
    rate: Annotated[str | None, Option(metavar="COL", help="Their average instead; with --wide, no COL.")] = None
    trials: Annotated[str | None, Option(metavar="COL", help="The row's trials, or a number; else one.")] = None
    payoff: Annotated[str | None, Option(metavar="COL", help="What a unit of reward is worth on the arm.")] = None
    squares: Annotated[str | None, Option(metavar="COL", help="The sum of squared rewards.")] = None
    coords: Annotated[list[str] | None, Option(metavar="COL", help="Coordinates, if not the arm itself.")] = None
    period: Annotated[str | None, Option(metavar="COL", help="Names the day; or COL:day, :week or :month.")] = None
    features: Annotated[list[str] | None, Option(metavar="COL", help="What is known of each episode.")] = None
    metrics: Annotated[list[str] | None, Option(metavar="COL", help="Another metric's sum, such as returns.")] = None
    split: Annotated[list[str] | None, Option(metavar="ARM=SHARE", help="The intended split, or 'even'.")] = None
    randomised: Annotated[
        bool | None,
        Option("--randomised/--not-randomised", help="Did chance pick the arms? By default not in a period with one."),
    ] = None
    success: Annotated[list[str] | None, Option(metavar="ANSWER", help="Answers in --reward that mean yes.")] = None
    no_rate: Annotated[bool, Option("--no-rate", help="--reward has sums, though they look like rates.")] = False
    percent: Annotated[bool | None, Option("--percent/--no-percent", help="Is --rate out of 100?")] = None
    cumulative: Annotated[bool | None, Option("--cumulative/--no-cumulative", help="Are counts running totals?")] = None
    add_up: Annotated[bool, Option("--add-up", help="Several files may have rows for one arm and period.")] = False
    labels: Annotated[bool, Option("--labels", help="Arms are names, even if they look like numbers.")] = False
    rename: Annotated[list[str] | None, Option(metavar="OLD=NEW", help="Join two spellings of a name.")] = None
    missing: Annotated[str | None, Option(help="error (the default), skip rows that lack a value, or failed.")] = None
    missing_values: Annotated[list[str] | None, Option(metavar="TEXT", help="The spellings that mean missing.")] = None
    no_header: Annotated[bool, Option("--no-header", help="Columns go by number, from 1.")] = False
    dayfirst: Annotated[bool | None, Option("--dayfirst/--no-dayfirst", help="Is 03/04 the third of April?")] = None

    def read(self, paths: list[Path], **arm_options: Any) -> "Export":
        """Return the files' history. With no column named, they are taken to have those that `study export` writes."""
        from slopewise.reading.assembly import placed_apart
        from slopewise.reading.logs import read_history
        from slopewise.study import Export, read_export

        values = self._reader_options(arm_options)
        if not (self.episode or self.arm or self.reward or self.rate or self.wide):
            try:
                return read_export(paths, **values)
            except InputError as error:
                if "unknown column" not in str(error):
                    raise
                raise InputError(f"{error}. Name the file's columns with --episode, --arm and --reward") from None
        values |= {name: values[name][0] for name in ("episode", "arm") if len(values.get(name, ())) == 1}
        values.setdefault("episode", None)
        history = read_history(paths, **values)
        if "scale" not in values and "bounds" not in values:
            history = placed_apart(history)
        if self.no_header:
            return Export(history, arm_name=None)
        return Export(history, arm_name=" / ".join(self.arm or ()) or None)

    def _reader_options(self, arm_options: dict[str, Any]) -> dict[str, Any]:
        """Return the options that the user gave, as keywords of `read_history`."""
        values: dict[str, Any] = dict(vars(self))
        for name in ("features", "metrics", "success", "missing_values"):
            values[name] = items(values[name])
        values["split"] = split_of(self.split)
        values["rename"] = pairs(self.rename, "--rename")
        del values["no_header"], values["no_rate"]
        values = {name: value for name, value in values.items() if value} | arm_options
        for name in ("dayfirst", "percent", "cumulative", "randomised"):  # for these, False is a choice too
            if getattr(self, name) is not None:
                values[name] = getattr(self, name)
        if self.no_rate and not self.rate:
            values["rate"] = False
        if values.get("totals") == "error":
            del values["totals"]
        if self.no_header:  # then a number in --trials names a column
            values["header"] = False
        elif self.trials and self.trials.isdecimal():
            values["trials"] = int(self.trials)
        if self.wide and (self.rate or "").lower() == "true":
            values["rate"] = True
        return values


def split_of(texts: list[str] | None) -> Any:
    """Return what --split gives: "even", each arm's share, or None."""
    if texts == ["even"]:
        return "even"
    return figures(items(texts), "--split") or None


def figures(texts: list[str] | None, option: str) -> dict[str, float]:
    return {name: numbers(text, option)[0] for name, text in pairs(texts, option).items()}


def own_code(name: str | None) -> Any:
    """A policy or learner of the user's own, if `name` is `module:attribute`; else the name."""
    from slopewise.lab.choice import Choice

    if name and ":" in name:
        return Choice(name, {}, str(Path.cwd())).own()
    return name
