"""Finding the study and episode that a command means."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from slopewise.cli.options import own_code
from slopewise.model.errors import InputError, some, warn

if TYPE_CHECKING:
    from slopewise import Study

Storage = Annotated[str, Argument(metavar="STUDY", help="A SQLite file, or a postgresql:// URL.")]
Name = Annotated[str | None, Option("--name", help="Which study, if the database has several.")]
EpisodeName = Annotated[str, Argument(metavar="EPISODE")]
Batch = Annotated[str | None, Option(help="A name for these outcomes, so that repeating them counts nothing twice.")]
UsePolicy = Annotated[str | None, Option(help="A name or module:Class, in place of the study's own.")]
UseTransfer = Annotated[str | None, Option(help="A name or module:function, in place of the study's own.")]
Distinct = Annotated[bool, Option("--distinct", help="New names are no misspellings of known ones.")]
Replace = Annotated[bool, Option("--replace", help="Overwrite what is stored, where it differs.")]


def names_in(storage: str) -> list[str]:
    from slopewise.study import studies_in

    return studies_in(storage)


def open_study(storage: str, name: str | None, policy: str | None = None, transfer: str | None = None) -> "Study":
    from slopewise import Study

    names = names_in(storage) if name is None else [name]
    if len(names) != 1:
        raise InputError(f"the database has {len(names)} studies ({some(names)}); say which with --name")
    return Study(names[0], storage=storage, policy=own_code(policy), transfer=own_code(transfer))


def warn_of_alarms(alarms: Mapping[Any, list[str]]) -> None:
    if alarms:
        periods = sorted({period for own in alarms.values() for period in own})
        warn(
            f"the traffic does not match the plan for {some(alarms)}, in {some(periods, 5)}. Check the logging, and "
            "then answer the alarm with: study periods"
        )
