"""Commands that plan and end an episode."""

import datetime
import warnings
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
from slopewise.model.errors import InputError
from slopewise.model.wording import counted

if TYPE_CHECKING:
    from slopewise import Study


MOST_REASONS = 20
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
    from slopewise.model.names import text_of

    count = int(trials) if trials and trials.isdecimal() else None
    batch = batch or datetime.date.today().isoformat()
    if count == 0 or (count is None and not (every and episode)):
        raise InputError("--trials takes how many to share out, a whole number from 1")
    if control and not every:
        raise InputError("give one episode its control with the command: study episode STUDY EPISODE --control ARM")
    if (not every and episode is None) or (
        sheet != Sheet(out=sheet.out if every else None) and not (every and episode)
    ):
        raise InputError("give an EPISODE; or --all, with the SHEET that any columns are in")
    if every and cap:
        raise InputError("--cap is for one episode; with --all, use --max-share")
    study = open_study(storage, name, policy, transfer)
    limits: dict[str, Any] = {"min_share": min_share, "max_share": max_share, "holdout": holdout, "max_loss": max_loss}
    limits["switchback"] = switchback
    if every or episode is None:
        options = limits | {"batch": batch, "confirm": confirm}
        _plan_all(
            study, episode, sheet, trials=count or trials or "trials", control=control, options=options, as_json=as_json
        )
        return
    noun = "episode" if episode in study else "new episode"
    chosen = study.episode(episode, defer=True, confirm=confirm)
    caps = {chosen.find(arm): numbers(most, "--cap")[0] for arm, most in pairs(cap, "--cap").items()}
    split = chosen.allocate(count or 0, caps=caps, batch=batch, **limits)  # type: ignore[arg-type]
    explanation = chosen.explain()
    emit(
        as_json,
        {
            "episode": episode,
            "batch": batch,
            "split": {text_of(arm): n for arm, n in split.items()},
            **vars(explanation),
        },
        f"Plan {batch!r} for the {noun} {episode!r}: {counted(count or 0, 'trial')}.",
        *explanation_blocks(explanation),
    )


def _plan_all(
    study: "Study", path: str | None, sheet: Sheet, trials: Any, control: str | None, options: Any, as_json: bool
) -> None:
    """Plan each episode of the sheet at `path`, or else each that is not imported, and write the splits to a file."""
    from slopewise.formats.sheets import check_format
    from slopewise.reading.catalogue import Ladder, Product, read_catalogue
    from slopewise.study import write_splits

    out = sheet.out or Path("splits.csv")
    columns = sheet.names or ["episode"]
    check_writable(out)
    check_format(out)
    ladder = Ladder(sheet.low or "", sheet.high or "", sheet.cost, sheet.rungs, sheet.step, sheet.ending)
    ranged = ladder != Ladder("", "")
    if ranged and not (sheet.low and sheet.high):
        raise InputError("a ladder of prices needs the columns --low and --high")
    if path is None:
        names = [entry.episode for entry in study.summary() if entry.state != "imported"]
        products = dict.fromkeys(names, Product(trials, {}, {}, None))
    elif out.resolve() == Path(path).resolve():
        raise InputError(f"the splits would overwrite {path}; name another file with --out")
    else:
        given = {name: getattr(sheet, name) for name in (*vars(Format()), "arm", "payoff")}
        given |= {"features": items(sheet.features), "labels": study.has_labels, "coords": sheet.coords or ()}
        products = read_catalogue(
            path, columns, trials, control=sheet.control_column, ladder=ladder if ranged else None, **given
        )
    refused: dict[Any, str] = {}
    described = study.settings_for(products, control, sheet.distinct, refused.__setitem__, sheet.add_arms)
    if confirmed := options.pop("confirm"):
        for settings in described.values():
            settings["confirm"] = confirmed
    with progress("Planning") as step:
        sizes = {name: products[name].trials for name in described}
        splits = study.plan(sizes, describe=described, progress=step, on_refusal=refused.__setitem__, **options)
    reasons = [f"episode {name!r}: {reason}" for name, reason in refused.items()]
    if reasons and not splits:
        raise InputError(reasons[0])
    alarms = study.alarms(splits)
    write_splits(
        out,
        [*columns, sheet.arm or ("price" if ranged else "arm")],
        ((name, options["batch"], split) for name, split in splits.items()),
    )
    total = sum(sum(split.values()) for split in splits.values())
    emit(
        as_json,
        {
            "batch": options["batch"],
            "episodes": len(splits),
            "trials": total,
            "out": out,
            "alarms": list(alarms),
            "refused": refused,
        },
        f"Plan {options['batch']!r}: {counted(total, 'trial')} over {counted(len(splits), 'episode')}. "
        f"The splits are in {out}.",
    )
    warn_of_alarms(alarms)
    if reasons:
        for reason in reasons[:MOST_REASONS]:
            warnings.warn(f"not planned: {reason}", stacklevel=1)
        warnings.warn(f"{counted(len(reasons), 'episode')} of {len(products):,} could not be planned", stacklevel=1)
        raise Exit(PARTLY_DONE)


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
    keys = (chosen.accept if accept else chosen.leave_out)(named or None)
    if not keys:
        done = "The episode has no alarm."
    elif accept:
        done = f"Accepted: {', '.join(keys)}."
    else:
        done = f"Left out: {', '.join(keys)}."
    emit(as_json, {"episode": episode, "accepted" if accept else "left_out": keys}, done)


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
    study[episode].close(None if keep is None else study[episode].find(keep))
    kept = study[episode].outline()["keep"]
    message = f"The episode {episode!r} is closed."
    if kept is not None:
        message += f" Visitors now get {called(kept, study.arm_name)}."
    emit(as_json, {"episode": episode, "closed": True, "keep": kept}, message)
