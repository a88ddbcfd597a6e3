"""Commands that put arms and outcomes into a study."""

import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from slopewise.cli.learn import Log
from slopewise.cli.options import Columns, Problem, grouped, own_code
from slopewise.cli.output import Json, emit, items, numbers, pairs
from slopewise.cli.study.opening import (
    Batch,
    EpisodeName,
    Name,
    Replace,
    Storage,
    names_in,
    open_study,
    warn_of_date,
    warn_of_lookalikes,
)
from slopewise.model.errors import InputError, OverlapWarning, StorageError

if TYPE_CHECKING:
    from slopewise.study.export import Export


@grouped
def new(
    storage: Storage,
    columns: Columns,
    problem: Problem,
    log: Annotated[
        list[Path] | None,
        Option("--from", metavar="LOG", help="Take the arms from this log, and import it; repeat for several."),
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
    from slopewise.model.arms import Arms
    from slopewise.study.recording import check_distinct
    from slopewise.study.study import Study

    if bool(log) == bool(arms) or (log and payoffs) or (arms and columns != Columns(labels=columns.labels)):
        raise InputError("give either --from LOG with its columns, or --arms (with --payoffs if there are any)")
    read = _read(columns, log, None, **problem.given()) if log else None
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
        study.describe(read.options)
        for retired in read.retired:
            study.retire_arm(retired)
        for closed in read.closed:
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
    history = _read(columns, log, batch, family=arms.family, variance=arms.variance).history
    warn_of_lookalikes(study, history.episodes)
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
    trials: Annotated[int, Option(help="How many trials that sum is over; 0 for late outcomes and refunds.")] = 1,
    squares: Annotated[float | None, Option(help="The sum of squared rewards.")] = None,
    period: Annotated[str | None, Option(help="The day of the trials, say; by default the latest plan's.")] = None,
    batch: Batch = None,
    replace: Replace = False,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Store one arm's outcomes."""
    from slopewise.study import roster

    study = open_study(storage, name)
    fresh, chosen = episode not in study, study.episode(episode, defer=True)
    warn_of_date(period)
    tried = roster.find_name(study.arms, arm)
    gained = chosen.record(tried, reward, trials=trials, squares=squares, batch=batch, replace=replace, period=period)
    emit(
        as_json,
        {"episode": episode, "arm": arm, "gained": gained},
        f"The {'new ' * fresh}episode {episode!r} gained {gained:,} trial(s)."
        if trials
        else "The late outcome is stored.",
    )


def arm(
    storage: Storage,
    arm: Annotated[str, Argument(metavar="ARM")],
    retire: Annotated[bool, Option("--retire", help="Stop offering it; its counts stay.")] = False,
    coords: Annotated[str | None, Option(help="Its coordinates, if it is not a number itself.")] = None,
    payoff: Annotated[float | None, Option(help="Its payoff.")] = None,
    group: Annotated[str | None, Option(help="Its group, if the arms have groups.")] = None,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Add an arm, retire one, or bring one back."""
    study = open_study(storage, name)
    if retire:
        study.retire_arm(arm)
    else:
        labelled = any(isinstance(known, str) for known in study.arms.names)
        study.add_arm(
            arm if labelled else _typed(arm),
            coords=numbers(coords, "--coords") or None,
            payoff=payoff,
            group=group and _typed(group),
        )
    emit(as_json, {"arm": arm, "retired": retire}, f"The arm {arm} is {'retired' if retire else 'on offer'}.")


def episode(
    storage: Storage,
    episode: EpisodeName,
    payoff: Annotated[list[str] | None, Option(metavar="ARM=VALUE", help="What a unit of reward is worth.")] = None,
    allowed: Annotated[list[str] | None, Option(metavar="ARMS", help="The arms that it may try, with commas.")] = None,
    feature: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="What is known of it.")] = None,
    control: Annotated[str | None, Option(metavar="ARM", help="The arm that it would have without a test.")] = None,
    reopen: Annotated[bool, Option("--open", help="Open it again, if it is closed or was imported.")] = False,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Create an episode, or change what it has of its own."""
    from slopewise.study.roster import find_name

    study = open_study(storage, name)
    arms = study.arms
    chosen = study.episode(
        episode,
        payoff={find_name(arms, a): numbers(text, "--payoff")[0] for a, text in pairs(payoff, "--payoff").items()}
        or None,
        allowed=[find_name(arms, arm) for arm in items(allowed)] or None,
        features={key: _typed(text) if text else None for key, text in pairs(feature, "--feature").items()},
        control=None if control is None else find_name(arms, control),
    )
    study.describe({episode: {"open": reopen}})
    paid = {
        arm: value for arm, value in zip(arms.names, chosen.arms.payoff.tolist(), strict=True) if arm in chosen.allowed
    }
    emit(
        as_json,
        {"episode": episode, "payoff": paid, "features": chosen.features, "control": chosen.control},
        [("arm", "payoff"), *((f"{a}{' (control)' * (a == chosen.control)}", f"{v:g}") for a, v in paid.items())],
        ", ".join(f"{key} = {value}" for key, value in chosen.features.items()),
    )


def erase(
    storage: Storage, visitor: Annotated[str, Argument(metavar="VISITOR")], name: Name = None, as_json: Json = False
) -> None:
    """Forget a visitor's assignments. The counts stay."""
    erased = open_study(storage, name).erase(visitor)
    emit(as_json, {"erased": erased}, f"Erased {erased:,} assignment(s).")


def _read(columns: Columns, log: list[Path], batch: str | None, **arm_options: Any) -> "Export":
    """Files of totals so far must not be added to one another."""
    try:
        with warnings.catch_warnings(action="default" if batch else "error", category=OverlapWarning):
            return columns.read(log, **arm_options)
    except OverlapWarning as overlap:
        ways = "Give them one at a time, oldest first: a file's totals replace those of earlier ones"
        ways += ", unless 'study import' gets a --batch name for it, and then they add up"
        raise InputError(f"{overlap}. {ways}") from None


def _typed(text: str) -> int | float | str:
    with suppress(ValueError):
        return int(text) if re.fullmatch(r"-?\d+", text) else float(text)
    return text
