"""Commands that plan and end an episode."""

import datetime
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from slopewise.cli.options import Confirm, Format, Switchback, grouped
from slopewise.cli.output import Json, check_writable, emit, items, numbers, pairs, progress
from slopewise.cli.study.opening import (
    Distinct,
    EpisodeName,
    Name,
    Storage,
    UsePolicy,
    UseTransfer,
    open_study,
    warn_of_alarms,
)
from slopewise.cli.study.showing import explanation_blocks
from slopewise.model.errors import InputError, warn
from slopewise.model.wording import counted

if TYPE_CHECKING:
    from slopewise import Study
    from slopewise.model.names import AnyName
    from slopewise.reading.catalogue import Ladder, Product


MOST_REASONS = 20  # warnings about single episodes that could not be planned
PARTLY_DONE = 3  # an exit status


@dataclass
class Sheet(Format):
    """The columns of the sheet that --all plans."""

    names: Annotated[list[str] | None, Option("--episode", metavar="COL", help="With --all: names the episode.")] = None
    arm: Annotated[str | None, Option(metavar="COL", help="With --all: an arm that it may try.")] = None
    payoff: Annotated[str | None, Option(metavar="COL", help="With --all: that arm's payoff in it.")] = None
    coords: Annotated[list[str] | None, Option(metavar="COL", help="With --all: where that arm lies.")] = None
    low: Annotated[str | None, Option(metavar="COL", help="With --all, in place of --arm: its lowest price.")] = None
    high: Annotated[str | None, Option(metavar="COL", help="Its highest.")] = None
    cost: Annotated[str | None, Option(metavar="COL", help="Its cost; a price's payoff is the price less this.")] = None
    rungs: Annotated[int, Option(help="How many prices to try in that range.")] = 5
    step: Annotated[float, Option(help="Prices are --ending plus a multiple of this.")] = 0.01
    ending: Annotated[float, Option(help="Such as 0.99, with --step 1.")] = 0.0
    distinct: Distinct = False
    add_arms: Annotated[bool, Option("--add-arms", help="With --all: arms that the study's list lacks are meant.")] = (
        False
    )
    features: Annotated[list[str] | None, Option(metavar="COL", help="With --all: what is known of it.")] = None
    control_column: Annotated[str | None, Option(metavar="COL", help="With --all: its own control arm.")] = None
    out: Annotated[Path | None, Option(help="With --all: the file to write; splits.csv by default.")] = None


@grouped
def plan(
    storage: Storage,
    sheet: Sheet,
    episode: Annotated[str | None, Argument(metavar="[EPISODE | SHEET]")] = None,
    every: Annotated[bool, Option("--all", help="Plan each episode in SHEET; without one, each open one.")] = False,
    trials: Annotated[str | None, Option("--trials", "-n", help="How many to share out; or SHEET's column.")] = None,
    min_share: Annotated[float | None, Option(help="The least share of any arm, from 0 to 1.")] = None,
    max_share: Annotated[float | None, Option(help="The most.")] = None,
    cap: Annotated[list[str] | None, Option(metavar="ARM=TRIALS", help="The most trials for one arm.")] = None,
    control: Annotated[str | None, Option(metavar="ARM", help="With --all: the control arm, to store.")] = None,
    holdout: Annotated[float | None, Option(help="The share that always gets the control.")] = None,
    max_loss: Annotated[
        float | None, Option(help="Withdraw an arm that is likely to earn this share less than the control.")
    ] = None,
    switchback: Switchback = None,
    confirm: Confirm = None,
    batch: Annotated[
        str | None, Option(help="The plan's name, today's date by default. Planning it again replaces it.")
    ] = None,
    policy: UsePolicy = None,
    transfer: UseTransfer = None,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Split the next trials between the arms. They count as unreported until recorded.

    The shares, the holdout, --max-loss and --switchback stay in force for an episode until they are given again.
    """
    count = None
    if trials and trials.isdecimal():
        count = int(trials)
    batch = batch or datetime.date.today().isoformat()
    _check_plan_options(sheet, episode, every=every, count=count, control=control, cap=cap)
    study = open_study(storage, name, policy, transfer)
    limits: dict[str, Any] = {
        "min_share": min_share,
        "max_share": max_share,
        "holdout": holdout,
        "max_loss": max_loss,
        "switchback": switchback,
    }
    if every or episode is None:
        _plan_all(
            study,
            episode,
            sheet,
            trials=count or trials or "trials",
            control=control,
            batch=batch,
            confirm=confirm,
            limits=limits,
            as_json=as_json,
        )
    else:
        _plan_one(
            study, episode, trials=count or 0, cap=cap, batch=batch, confirm=confirm, limits=limits, as_json=as_json
        )


def _check_plan_options(
    sheet: Sheet, episode: str | None, *, every: bool, count: int | None, control: str | None, cap: list[str] | None
) -> None:
    """Refuse options of `plan` that do not go together. `count` is --trials, if that is a whole number."""
    has_sheet = bool(every and episode)  # with --all, the argument is a SHEET
    if count == 0 or (count is None and not has_sheet):
        raise InputError("--trials takes how many to share out, a whole number from 1")
    if control and not every:
        raise InputError("give one episode its control with the command: study episode STUDY EPISODE --control ARM")
    without_sheet = Sheet()
    if every:  # --out needs --all, but no SHEET
        without_sheet.out = sheet.out
    has_sheet_options = sheet != without_sheet
    if (not every and episode is None) or (has_sheet_options and not has_sheet):
        raise InputError("give an EPISODE; or --all, with the SHEET that any columns are in")
    if every and cap:
        raise InputError("--cap is for one episode; with --all, use --max-share")


def _plan_one(
    study: "Study",
    episode: str,
    *,
    trials: int,
    cap: list[str] | None,
    batch: str,
    confirm: Confirm,
    limits: dict[str, Any],
    as_json: bool,
) -> None:
    """Plan one episode, which may be new, and print its split with the explanation."""
    from slopewise.model.names import text_of

    noun = "episode" if episode in study else "new episode"
    chosen = study.episode(episode, defer=True, confirm=confirm)
    caps = {chosen.find(arm): numbers(most, "--cap")[0] for arm, most in pairs(cap, "--cap").items()}
    split = chosen.allocate(trials, caps=caps, batch=batch, **limits)  # type: ignore[arg-type]
    explanation = chosen.explain()
    emit(
        as_json,
        {
            "episode": episode,
            "batch": batch,
            "split": {text_of(arm): n for arm, n in split.items()},
            **vars(explanation),
        },
        f"Plan {batch!r} for the {noun} {episode!r}: {counted(trials, 'trial')}.",
        *explanation_blocks(explanation),
    )


def _plan_all(
    study: "Study",
    path: str | None,
    sheet: Sheet,
    *,
    trials: Any,
    control: str | None,
    batch: str,
    confirm: Confirm,
    limits: dict[str, Any],
    as_json: bool,
) -> None:
    """Plan each episode of the sheet at `path`, or else each that is not imported, and write the splits to a file."""
    from slopewise.formats.sheets import check_format
    from slopewise.reading.catalogue import Product
    from slopewise.study import write_splits

    out = sheet.out or Path("splits.csv")
    columns = sheet.names or ["episode"]
    check_writable(out)
    check_format(out)
    ladder = _ladder_of(sheet)
    if path is None:
        names = [entry.episode for entry in study.summary() if entry.state != "imported"]
        products = dict.fromkeys(names, Product(trials, {}, {}, None))
    elif out.resolve() == Path(path).resolve():
        raise InputError(f"the splits would overwrite {path}; name another file with --out")
    else:
        products = _read_products(study, path, sheet, columns=columns, trials=trials, ladder=ladder)
    refused: dict[Any, str] = {}
    described = study.settings_for(products, control, sheet.distinct, refused.__setitem__, sheet.add_arms)
    if confirm:
        for settings in described.values():
            settings["confirm"] = confirm
    with progress("Planning") as step:
        sizes = {name: products[name].trials for name in described}
        splits = study.plan(
            sizes, describe=described, progress=step, on_refusal=refused.__setitem__, batch=batch, **limits
        )
    reasons = [f"episode {name!r}: {reason}" for name, reason in refused.items()]
    if reasons and not splits:
        raise InputError(reasons[0])
    alarms = study.alarms(splits)
    default_column = "arm" if ladder is None else "price"
    arm_column = sheet.arm or default_column
    write_splits(out, [*columns, arm_column], ((name, batch, split) for name, split in splits.items()))
    _report_splits(splits, batch=batch, out=out, alarms=alarms, refused=refused, as_json=as_json)
    if reasons:
        _warn_of_refusals(reasons, len(products))
        raise Exit(PARTLY_DONE)


def _report_splits(
    splits: "dict[AnyName, dict[AnyName, int]]",
    *,
    batch: str,
    out: Path,
    alarms: dict[Any, list[str]],
    refused: dict[Any, str],
    as_json: bool,
) -> None:
    """Print what a plan of many episodes shared out, and warn of their alarms."""
    total = sum(sum(split.values()) for split in splits.values())
    emit(
        as_json,
        {
            "batch": batch,
            "episodes": len(splits),
            "trials": total,
            "out": out,
            "alarms": list(alarms),
            "refused": refused,
        },
        f"Plan {batch!r}: {counted(total, 'trial')} over {counted(len(splits), 'episode')}. The splits are in {out}.",
    )
    warn_of_alarms(alarms)


def _ladder_of(sheet: Sheet) -> "Ladder | None":
    """Return the ladder of prices that the options describe, or None if none of its options is given."""
    from slopewise.reading.catalogue import Ladder

    ladder = Ladder(sheet.low or "", sheet.high or "", sheet.cost, sheet.rungs, sheet.step, sheet.ending)
    if ladder == Ladder("", ""):
        return None
    if not (sheet.low and sheet.high):
        raise InputError("a ladder of prices needs the columns --low and --high")
    return ladder


def _read_products(
    study: "Study", path: str, sheet: Sheet, *, columns: list[str], trials: str | int, ladder: "Ladder | None"
) -> "dict[AnyName, Product]":
    """Return the sheet's products, by the episode that `columns` name. `trials` is a count, or a column of counts."""
    from slopewise.reading.catalogue import read_catalogue

    layout = {name: getattr(sheet, name) for name in vars(Format())}
    return read_catalogue(
        path,
        columns,
        trials,
        arm=sheet.arm,
        payoff=sheet.payoff,
        features=items(sheet.features),
        control=sheet.control_column,
        coords=sheet.coords or (),
        ladder=ladder,
        labels=study.has_labels,
        **layout,
    )


def _warn_of_refusals(reasons: list[str], episodes: int) -> None:
    """Warn of the first episodes that could not be planned, and then of how many there were in all."""
    for reason in reasons[:MOST_REASONS]:
        warn(f"not planned: {reason}")
    warn(f"{counted(len(reasons), 'episode')} of {episodes:,} could not be planned")


def periods(
    storage: Storage,
    episode: EpisodeName,
    named: Annotated[list[str] | None, Argument(metavar="[PERIOD]...", help="By default, those of the alarm.")] = None,
    leave_out: Annotated[bool, Option("--leave-out", help="Go by none of their trials, which are kept.")] = False,
    accept: Annotated[bool, Option("--accept", help="Trust them, though they do not match the plans.")] = False,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Leave periods out, as for a stock-out or an alarm; or accept them, which also brings them back."""
    if leave_out == accept:
        raise InputError("say either --leave-out or --accept")
    chosen = open_study(storage, name)[episode]
    if accept:
        keys = chosen.accept(named or None)
        field = "accepted"
        done = f"Accepted: {', '.join(keys)}."
    else:
        keys = chosen.leave_out(named or None)
        field = "left_out"
        done = f"Left out: {', '.join(keys)}."
    if not keys:
        done = "The episode has no alarm."
    emit(as_json, {"episode": episode, field: keys}, done)


def close(
    storage: Storage,
    episode: EpisodeName,
    keep: Annotated[
        str | None, Option(metavar="ARM", help="What visitors get from now on; by default what its verdict names.")
    ] = None,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """End an episode. It still takes late outcomes."""
    from slopewise.model.names import called

    study = open_study(storage, name)
    chosen = study[episode]
    arm = None if keep is None else chosen.find(keep)
    chosen.close(arm)
    kept = study[episode].outline()["keep"]
    message = f"The episode {episode!r} is closed."
    if kept is not None:
        message += f" Visitors now get {called(kept, study.arm_name)}."
    emit(as_json, {"episode": episode, "closed": True, "keep": kept}, message)
