"""Commands that put arms and outcomes into a study."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from slopewise.cli.learn import Log
from slopewise.cli.options import Columns, Confirm, Problem, Switchback, figures, grouped, own_code, split_of
from slopewise.cli.output import Json, emit, items, numbers, pairs
from slopewise.cli.study.opening import (
    Batch,
    Distinct,
    EpisodeName,
    Name,
    Replace,
    Storage,
    names_in,
    open_study,
    warn_of_alarms,
)
from slopewise.model.errors import InputError, warn
from slopewise.model.wording import counted, typed

if TYPE_CHECKING:
    from slopewise import Limit
    from slopewise.model.arms import Arms, Space
    from slopewise.study import Export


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
    own_arms: Annotated[bool, Option("--own-arms", help="Or give each episode arms of its own, later.")] = False,
    distinct: Distinct = False,
    name: Annotated[str, Option(help="The study's name within the database.")] = "study",
    policy: Annotated[str | None, Option(help="auto by default.")] = None,
    transfer: Annotated[str | None, Option(help="auto by default.")] = None,
    seed: Annotated[int | None, Option(help="Makes its plans repeatable.")] = None,
    aim: Annotated[str | None, Option(help="earn (the default), or find the best arm in few trials.")] = None,
    arm_name: Annotated[
        str | None, Option(help="What the arms are amounts of, such as discount; by default the --arm column.")
    ] = None,
    confirm: Confirm = None,
    as_json: Json = False,
) -> None:
    """Create a study, from a log, from a list of arms, or for episodes with arms of their own."""
    from slopewise.study import create, study_exists

    has_one_source = bool(log) + bool(arms) + own_arms == 1
    has_columns = columns != Columns(labels=columns.labels)
    if not has_one_source or (payoffs and not arms) or (has_columns and not log):
        raise InputError(
            "give either --from LOG with its columns, or --arms (with --payoffs if there are any), or --own-arms"
        )
    if (policy or transfer or seed is not None) and study_exists(name, storage):
        raise InputError(f"the study {name!r} exists, and keeps the policy, transfer and seed that it was made with")
    given: Export | Arms | Space
    if log:
        given = columns.read(log, **problem.given())
    elif own_arms:
        given = _own_space(problem, columns.labels)
    else:
        given = _listed_arms(arms, payoffs, problem, columns.labels)
    options = {"policy": own_code(policy), "transfer": own_code(transfer), "seed": seed, "aim": aim}
    study, account = create(name, given, storage, distinct, arm_name=arm_name, confirm=confirm, **options)
    count = len(study.arms) if study.arms else None
    if count:
        message = f"The study {name!r} has {count} arms."
    else:
        message = f"In the study {name!r}, each episode has its own arms."
    if log:
        message += f" Imported {counted(account or 0, 'trial')}."
    details = ""
    if account is not None and (account.left_out or account.already or account.ordinary):
        details = account.text()
    episodes = len(study.summary()) if log else 0
    emit(as_json, {"name": name, "arms": count, "episodes": episodes, "trials": int(account or 0)}, message, details)
    if account is not None:
        for notice in account.notices:
            warn(notice)


def _own_space(problem: Problem, labels: bool) -> "Space":
    """Return the space of a study whose episodes each have their own arms: the one that a stand-in arm implies."""
    from slopewise.model.arms import Arms

    if labels:
        return Arms(None, names=[1], **problem.given()).space
    return Arms([1], names=[1], **_own_scale(problem) | problem.given()).space


def _listed_arms(arms: list[str] | None, payoffs: str | None, problem: Problem, labels: bool) -> "Arms":
    """Return the arms of --arms and --payoffs. Names that are numbers are their own coordinates."""
    from slopewise.model.arms import Arms

    names = _listed(arms, labels)
    payoff_texts = arms if payoffs == "arms" else payoffs
    payoff = numbers(payoff_texts, "--payoffs") or None
    coords = None if isinstance(names[0], str) else names
    return Arms(coords, names=names, payoff=payoff, **problem.given())


def _own_scale(problem: Problem) -> dict[str, Any]:
    if problem.scale not in (None, "relative") and not problem.bounds:
        raise InputError("with --own-arms, that --scale needs --bounds")
    if problem.bounds:
        return {}
    return {"scale": "relative", "bounds": [0, 1]}


def _listed(arms: list[str] | None, labels: bool) -> list[Any]:
    """Return the arms' names: numbers if all of them are numbers, and else texts."""
    if any(";" in arm for arm in arms or ()):
        raise InputError("--arms takes commas between arms, and points in numbers")
    names = list(map(typed, items(arms)))
    if labels or any(isinstance(name, str) for name in names):
        return items(arms)
    return names


@grouped
def import_log(
    storage: Storage,
    log: Log,
    columns: Columns,
    batch: Annotated[
        str | None, Option(help="The period of a file that has none. Without either, it holds the totals so far.")
    ] = None,
    replace: Annotated[bool, Option("--replace", help="Where the file differs from the study, it is right.")] = False,
    stale: Annotated[bool, Option("--stale", help="Where it differs, it is the older.")] = False,
    extra: Annotated[bool, Option("--extra", help="Its trials are others than those recorded or served.")] = False,
    add_arms: Annotated[bool, Option("--add-arms", help="Add arms that the study or the episode lacks.")] = False,
    distinct: Distinct = False,
    confirm: Annotated[str | None, Option(metavar="CODE", help="Make the very changes that a refusal named.")] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would become of each row, and store nothing.")] = False,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Store a log's outcomes, all or none. Importing twice counts nothing twice."""
    from slopewise.study import gain_in_words

    study = open_study(storage, name)
    columns.labels |= study.has_labels
    history = columns.read(log, family=study.space.family, variance=study.space.variance).history
    options = {"replace": replace, "stale": stale, "extra": extra, "add_arms": add_arms, "distinct": distinct}
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the account's notices have it
        account = study.import_history(history, batch=batch, confirm=confirm, dry_run=dry_run, **options)
    read = int(history.lengths.sum())
    alarms = {} if dry_run else study.alarms(history.episodes)
    change = gain_in_words(account, dry_run)
    ending = ""
    if account.id is not None:
        ending = f"This is import {account.id}."
    elif dry_run:
        ending = "Nothing was stored."
    emit(
        as_json,
        {"episodes": len(history), "trials": read, **account.as_dict(), "alarms": list(alarms), "dry_run": dry_run},
        f"Read {counted(read, 'trial')} in {counted(len(history), 'episode')}; the study {change}.",
        *account.details(),
        f"{account.text()} {ending}".rstrip(),
    )
    for notice in account.notices:
        warn(notice)
    warn_of_alarms(alarms)


def record(
    storage: Storage,
    episode: EpisodeName,
    arm: Annotated[str, Option(help="The arm that was tried.")],
    reward: Annotated[float | None, Option(help="The sum of its rewards, before payoff.")] = None,
    failed: Annotated[bool, Option("--failed", help="The trial gave no reward: it crashed, say.")] = False,
    metric: Annotated[
        list[str] | None, Option(metavar="NAME=SUM", help="Another metric, over the same trials.")
    ] = None,
    trials: Annotated[int, Option(help="How many trials that sum is over; 0 for late outcomes and refunds.")] = 1,
    squares: Annotated[float | None, Option(help="The sum of squared rewards.")] = None,
    period: Annotated[str | None, Option(help="The day of the trials, say; by default the latest plan's.")] = None,
    batch: Batch = None,
    replace: Replace = False,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Store one arm's outcomes."""
    study = open_study(storage, name)
    noun = "episode" if episode in study else "new episode"
    chosen = study.episode(episode, defer=True)
    tried = chosen.find(arm)
    if failed == (reward is not None) or (failed and (metric or batch or period or trials != 1)):
        raise InputError("give the --reward, or else --failed alone")
    if reward is None:
        chosen.fail(tried)
        emit(as_json, {"episode": episode, "arm": arm, "gained": 0}, "The failure is stored.")
        return
    named: dict[str, Any] = {
        "batch": batch,
        "replace": replace,
        "period": period,
        "metrics": figures(metric, "--metric"),
    }
    gained = chosen.record(tried, reward, trials=trials, squares=squares, **named)
    message = f"The {noun} {episode!r} gained {counted(gained, 'trial')}."
    if not trials:
        message = "The late outcome is stored."
    emit(as_json, {"episode": episode, "arm": arm, "gained": gained}, message)


def arm(
    storage: Storage,
    arm: Annotated[str, Argument(metavar="ARM")],
    retire: Annotated[bool, Option("--retire", help="Stop offering it; its counts stay.")] = False,
    coords: Annotated[str | None, Option(help="Its coordinates, if it is not a number itself.")] = None,
    payoff: Annotated[float | None, Option(help="Its payoff.")] = None,
    group: Annotated[str | None, Option(help="Its group, if the arms have groups.")] = None,
    confirm: Annotated[bool, Option("--confirm", help="It is meant, though far from the other prices.")] = False,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Add an arm, retire one, or bring one back."""
    study = open_study(storage, name)
    if retire:
        study.retire_arm(arm)
        state = "retired"
    else:
        known_names = study.arms.names if study.arms else ()
        labelled = any(isinstance(known, str) for known in known_names)
        arm_name = arm if labelled else typed(arm)
        study.add_arm(
            arm_name,
            coords=numbers(coords, "--coords") or None,
            payoff=payoff,
            group=group and typed(group),
            confirm=confirm,
        )
        state = "on offer"
    emit(as_json, {"arm": arm, "retired": retire}, f"The arm {arm} is {state}.")


def episode(
    storage: Storage,
    episode: EpisodeName,
    arms: Annotated[list[str] | None, Option(help="Arms of its own, with commas.")] = None,
    coords: Annotated[str | None, Option(help="Their coordinates, if they are not their own.")] = None,
    payoff: Annotated[list[str] | None, Option(metavar="ARM=VALUE", help="What a unit of reward is worth.")] = None,
    allowed: Annotated[list[str] | None, Option(metavar="ARMS", help="The arms that it may try, with commas.")] = None,
    feature: Annotated[list[str] | None, Option(metavar="NAME=VALUE", help="What is known of it.")] = None,
    control: Annotated[str | None, Option(metavar="ARM", help="The arm that it would have without a test.")] = None,
    aim: Annotated[str | None, Option(help="earn or find, in place of the study's.")] = None,
    at_most: Annotated[list[str] | None, Option(metavar="METRIC=MEAN", help="A limit on a metric, per trial.")] = None,
    at_least: Annotated[list[str] | None, Option(metavar="METRIC=MEAN", help="The same from below.")] = None,
    no_limits: Annotated[bool, Option("--no-limits", help="Lift the limits that it has.")] = False,
    min_days: Annotated[int | None, Option(help="That it must run before it may stop; 7 by default.")] = None,
    split: Annotated[
        list[str] | None, Option(metavar="ARM=SHARE", help="As intended without plans, or 'even'.")
    ] = None,
    switchback: Switchback = None,
    confirm: Confirm = None,
    pause: Annotated[bool, Option("--pause", help="Visitors get the control, and are not counted.")] = False,
    reopen: Annotated[bool, Option("--open", help="Open it again, if it is closed, paused or imported.")] = False,
    distinct: Distinct = False,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Create an episode, or change what it has of its own."""
    study = open_study(storage, name)
    old_limits = study[episode].limits if episode in study else {}
    limits = _changed_limits(old_limits, at_most, at_least, no_limits)
    own_arms = _listed(arms, study.has_labels) if arms else None
    control_arm: Any = control
    if control is not None and not (study.arms or arms or episode in study):  # no arms to look the text up in
        control_arm = typed(control)
    study.episode(
        episode,
        arms=own_arms,
        coords=numbers(coords, "--coords") or None,
        payoff=dict(figures(payoff, "--payoff").items()) or None,
        allowed=items(allowed) or None,
        features={key: _feature_value(text) for key, text in pairs(feature, "--feature").items()},
        control=control_arm,
        split=split_of(split),
        aim=aim,
        limits=limits,
        min_days=min_days,
        switchback=switchback,
        confirm=confirm,
        paused=pause or None,
        open=reopen,
        distinct=distinct,
    )
    found = study[episode].outline()
    emit(
        as_json,
        found | {"episode": episode},
        _payoff_rows(found),
        ", ".join(f"{key} = {value}" for key, value in found["features"].items()),
        ", ".join(f"{key}: {limit}" for key, limit in study[episode].limits.items()),
        *(
            f"The price {price} is far from the others, and waits for --confirm {price}."
            for price in found["unconfirmed"]
        ),
        f"It is {found['state']}. As a flag its key is {found['flag']}, and its type {found['type']}.",
    )


def _feature_value(text: str) -> Any:
    """Return a feature's value as a number or a text, or None if it was left empty."""
    if not text:
        return None
    return typed(text)


def _changed_limits(
    old_limits: Mapping[str, "Limit"], at_most: list[str] | None, at_least: list[str] | None, no_limits: bool
) -> dict[str, "Limit | None"]:
    """Return the limits that the options change, by metric, with None for one that is lifted."""
    from slopewise import Limit

    limits: dict[str, Limit | None] = {}
    if no_limits:
        limits = dict.fromkeys(old_limits)
    for end, given in (("high", figures(at_most, "--at-most")), ("low", figures(at_least, "--at-least"))):
        for metric, mean in given.items():  # each flag gives one end, and the limit keeps its other
            limit = limits.get(metric, old_limits.get(metric))
            ends = vars(limit) if limit else {}
            limits[metric] = Limit(**{**ends, end: mean})
    return limits


def _payoff_rows(outline: Mapping[str, Any]) -> list[tuple[str, str]]:
    """Return a table of an episode's arms and payoffs, with its control marked."""
    from slopewise.model.names import text_of

    control_name = None if outline["control"] is None else text_of(outline["control"])
    rows = [("arm", "payoff")]
    for arm_name, value in outline["payoff"].items():
        label = f"{arm_name}"
        if arm_name == control_name:
            label += " (control)"
        rows.append((label, f"{value:g}"))
    return rows


def backup(
    storage: Storage, out: Annotated[Path, Argument(metavar="FILE")], name: Name = None, as_json: Json = False
) -> None:
    """Copy a SQLite study to a new file, even while it is being served. The copy is a study as it is."""
    open_study(storage, name or next(iter(names_in(storage)), None)).backup(out)
    emit(as_json, {"out": out}, f"The backup is in {out}.")


def erase(
    storage: Storage, visitor: Annotated[str, Argument(metavar="VISITOR")], name: Name = None, as_json: Json = False
) -> None:
    """Forget a visitor's assignments. The counts stay."""
    erased = open_study(storage, name).erase(visitor)
    emit(as_json, {"erased": erased}, f"Erased {counted(erased, 'assignment')}.")
