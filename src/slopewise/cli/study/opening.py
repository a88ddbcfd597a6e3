"""Finding the study and episode that a command means."""

import re
import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from slopewise.cli.options import own_code
from slopewise.model.errors import InputError, some

if TYPE_CHECKING:
    from slopewise.study.study import Study

Storage = Annotated[str, Argument(metavar="STUDY", help="A SQLite file, or a postgresql:// URL.")]
Name = Annotated[str | None, Option("--name", help="Which study, if the database has several.")]
EpisodeName = Annotated[str, Argument(metavar="EPISODE")]
Batch = Annotated[str | None, Option(help="A name for these outcomes, so that repeating them counts nothing twice.")]
UsePolicy = Annotated[str | None, Option(help="A name or module:Class, in place of the study's own.")]
UseTransfer = Annotated[str | None, Option(help="A name or module:function, in place of the study's own.")]
Replace = Annotated[bool, Option("--replace", help="Overwrite what is stored, where it differs.")]


def names_in(storage: str) -> list[str]:
    from slopewise.study.database.connection import Database
    from slopewise.study.database.transaction import study_names

    database = Database(storage, create=False)
    with database.reading() as connection:
        return study_names(connection)


def open_study(storage: str, name: str | None, policy: str | None = None, transfer: str | None = None) -> "Study":
    from slopewise.study.study import Study

    names = names_in(storage) if name is None else [name]
    if len(names) != 1:
        raise InputError(f"the database has {len(names)} studies ({some(names)}); say which with --name")
    return Study(names[0], storage=storage, policy=own_code(policy), transfer=own_code(transfer))


def warn_of_date(period: str | None) -> None:
    if period and re.fullmatch(r"\d\d?[./-]\d\d?[./-](?:\d\d){1,2}|\d{4}[./]\d\d?[./]\d\d?|20\d{6}", period):
        warnings.warn(f"{period!r} will not match a file's dates, which are read as year-month-day", stacklevel=1)


def warn_of_lookalikes(study: "Study", episodes: Iterable[object]) -> None:
    """Of new episodes whose names the study has in another letter case."""
    known = set(map(str, study))
    loose = {name.casefold(): name for name in known}
    if alike := [name for name in map(str, episodes) if name not in known and name.casefold() in loose]:
        others = some(loose[name.casefold()] for name in alike)
        warnings.warn(f"{some(alike)} is new, and is kept apart from {others}", stacklevel=1)
