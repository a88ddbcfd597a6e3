"""Commands that put arms and outcomes into a study."""

import re
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from slopewise.cli.learn import Log
from slopewise.cli.options import Columns, Problem, grouped, own_code
from slopewise.cli.output import Json, emit, items, numbers
from slopewise.cli.study.opening import Batch, EpisodeName, Name, Replace, Storage, names_in, open_study
from slopewise.model.errors import InputError, StorageError


@grouped
def new(
    storage: Storage,
    columns: Columns,
    problem: Problem,
    log: Annotated[
        Path | None, Option("--from", metavar="LOG", help="Take the arms from this log, and import it.")
    ] = None,
    arms: Annotated[list[str] | None, Option(help="Or list the arms, with commas.")] = None,
    payoffs: Annotated[
        str | None, Option(help="Their payoffs, with commas; or 'arms', if the arms are prices.")
    ] = None,
    name: Annotated[str, Option(help="The study's name within the database.")] = "study",
    policy: Annotated[str | None, Option(help="auto by default.")] = None,
    transfer: Annotated[str | None, Option(help="auto by default.")] = None,
    seed: Annotated[int | None, Option(help="Makes its plans repeatable.")] = None,
    as_json: Json = False,
) -> None:
    """Create a study, from a log or from a list of arms."""
    from slopewise.live.study import Study
    from slopewise.model.arms import Arms
    from slopewise.storage.merging import check_distinct

    if (log is None) == (not arms) or (log and payoffs) or (arms and columns != Columns(labels=columns.labels)):
        raise InputError("give either --from LOG with its columns, or --arms (with --payoffs if there are any)")
    read = None if log is None else columns.read(log, **problem.given())
    history = None if read is None else read.history
    if history is None:
        if any(";" in arm for arm in arms or ()):
            raise InputError("--arms takes commas between arms, and points in numbers")
        names: list[Any] = items(arms) if columns.labels else list(map(_typed, items(arms)))
        numeric = not any(isinstance(name, str) for name in names)
        paid = numbers(arms if payoffs == "arms" else payoffs, "--payoffs") or None
        chosen = Arms(
            names if numeric else None, names=names if numeric else items(arms), payoff=paid, **problem.given()
        )
    else:
        check_distinct(history.episodes)  # before any file is made
        chosen = history.arms
    with suppress(StorageError):
        if (policy or transfer or seed is not None) and name in names_in(storage):
            raise InputError(
                f"the study {name!r} exists, and keeps the policy, transfer and seed that it was made with"
            )
    study = Study(name, chosen, storage=storage, policy=own_code(policy), transfer=own_code(transfer), seed=seed)
    gained = 0 if history is None else study.import_history(history)
    if read is not None:
        for retired in compress(chosen.names, read.retired):
            study.retire_arm(retired)
        for closed in compress(read.history.episodes, read.closed):
            study.episode(closed).close()
    result = {"name": name, "arms": len(chosen), "episodes": len(history or ()), "trials": gained}
    emit(
        as_json,
        result,
        f"The study {name!r} has {len(chosen)} arms." + f" Imported {gained:,} trials." * (history is not None),
    )


@grouped
def import_log(
    storage: Storage,
    log: Log,
    columns: Columns,
    batch: Annotated[
        str | None, Option(help="Add the file under this name. Without it, the file holds the totals so far.")
    ] = None,
    replace: Replace = False,
    add_arms: Annotated[bool, Option("--add-arms", help="Add arms that the study lacks.")] = False,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Store a log's outcomes, all or none. Importing twice counts nothing twice."""
    study = open_study(storage, name)
    arms = study.arms
    columns.labels |= any(isinstance(arm, str) for arm in arms.names)
    history = columns.read(log, family=arms.family, variance=arms.variance).history
    gained = study.import_history(history, batch=batch, replace=replace, add_arms=add_arms)
    read = int(history.trials.sum())
    emit(
        as_json,
        {"episodes": len(history), "trials": read, "gained": gained},
        f"Read {read:,} trials in {len(history):,} episode(s); "
        f"the study {'gained' if gained >= 0 else 'lost'} {abs(gained):,}.",
    )


def record(
    storage: Storage,
    episode: EpisodeName,
    arm: Annotated[str, Option(help="The arm that was tried.")],
    reward: Annotated[float, Option(help="The sum of its rewards, before payoff.")],
    trials: Annotated[int, Option(help="How many trials that sum is over.")] = 1,
    squares: Annotated[float | None, Option(help="The sum of squared Gaussian rewards.")] = None,
    batch: Batch = None,
    replace: Replace = False,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Store one arm's outcomes."""
    from slopewise.live import roster

    study = open_study(storage, name)
    fresh, chosen = episode not in study, study.episode(episode, defer=True)
    tried = roster.find_name(study.arms, arm)
    gained = chosen.record(tried, reward, trials=trials, squares=squares, batch=batch, replace=replace)
    emit(
        as_json,
        {"episode": episode, "arm": arm, "gained": gained},
        f"The {'new ' * fresh}episode {episode!r} gained {gained:,} trial(s).",
    )


def arm(
    storage: Storage,
    arm: Annotated[str, Argument(metavar="ARM")],
    retire: Annotated[bool, Option("--retire", help="Stop offering it; its counts stay.")] = False,
    coords: Annotated[str | None, Option(help="Its coordinates, if it is not a number itself.")] = None,
    payoff: Annotated[float | None, Option(help="Its payoff.")] = None,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Add an arm, retire one, or bring one back."""
    study = open_study(storage, name)
    if retire:
        study.retire_arm(arm)
    else:
        labelled = any(isinstance(known, str) for known in study.arms.names)
        study.add_arm(arm if labelled else _typed(arm), coords=numbers(coords, "--coords") or None, payoff=payoff)
    emit(as_json, {"arm": arm, "retired": retire}, f"The arm {arm} is {'retired' if retire else 'on offer'}.")


def _typed(text: str) -> int | float | str:
    with suppress(ValueError):
        return int(text) if re.fullmatch(r"-?\d+", text) else float(text)
    return text
