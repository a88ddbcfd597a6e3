"""Commands that put a mistake right."""

import time
from typing import Annotated

from typer import Argument, Option

from slopewise.cli.output import Json, emit
from slopewise.cli.study.opening import EpisodeName, Name, Storage, open_study
from slopewise.model.errors import InputError

MOST_LISTED = 20


def undo(
    storage: Storage,
    number: Annotated[
        int | None, Argument(metavar="[IMPORT]", help="Its number; without one, they are listed.")
    ] = None,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Take an import back."""
    study = open_study(storage, name)
    if number is not None:
        study.undo(number)
        emit(as_json, {"undone": number}, f"Import {number} is taken back.")
        return
    imports = [own for own in study.imports() if own.can_be_undone]
    rows = [
        (own.id, time.strftime("%Y-%m-%d %H:%M", time.localtime(own.made)), own.who, own.what)
        for own in imports[:MOST_LISTED]
    ]
    if rows:
        table = [("import", "when", "who", "what"), *rows]
        emit(as_json, {"imports": imports}, table, "To take one back, give its number.")
    else:
        emit(as_json, {"imports": imports}, "There is no import to take back.")


def delete(
    storage: Storage,
    episode: EpisodeName,
    yes: Annotated[bool, Option("--yes", help="Delete it even though it has results.")] = False,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Delete an episode for good, with its counts, plans and visitors."""
    study = open_study(storage, name)
    (standing,) = study.standings([study[episode].name])
    if standing.trials and not yes:
        raise InputError(
            f"the episode {episode!r} has {standing.trials:,} trials, which would be gone for good; say --yes"
        )
    study.delete(episode)
    emit(as_json, {"deleted": episode}, f"The episode {episode!r} is deleted.")


def rename(
    storage: Storage,
    episode: EpisodeName,
    new: Annotated[str, Argument(metavar="NEW")],
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Give an episode another name. Its key as a flag changes with it."""
    open_study(storage, name).rename(episode, new)
    emit(as_json, {"episode": new, "was": episode}, f"The episode {episode!r} is now {new!r}.")
