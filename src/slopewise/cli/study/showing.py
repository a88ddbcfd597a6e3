"""Commands that read a study and change nothing."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from slopewise.cli.output import Json, check_writable, emit, progress
from slopewise.cli.study.opening import Name, Storage, UsePolicy, UseTransfer, open_study

if TYPE_CHECKING:
    from slopewise.episode.explanation import Explanation

MOST_ROWS = 200


def explanation_blocks(explanation: "Explanation") -> list[str | Sequence[Sequence[object]]]:
    return [explanation.table(), *explanation.remarks()]


def show(
    storage: Storage,
    episode: Annotated[str | None, Argument(metavar="[EPISODE]", help="Explain this one.")] = None,
    policy: UsePolicy = None,
    transfer: UseTransfer = None,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """List the episodes, or explain one's estimates and latest plan."""
    from slopewise.model.names import text_of

    study = open_study(storage, name, policy, transfer)
    if episode is not None:
        explanation = study[episode].explain()
        emit(as_json, {"episode": episode, **vars(explanation)}, *explanation_blocks(explanation))
        return
    entries, retired, arms = study.summary(), study.retired, study.arms.names if study.arms else ()
    listed, trials = [entry for entry in entries if entry.state == "open"], sum(entry.trials for entry in entries)
    listed = entries if len(entries) <= MOST_ROWS else (listed or entries)[-MOST_ROWS:]
    rows = [(text_of(e.episode), e.state, f"{e.trials:,}", f"{e.reward:,.10g}") for e in listed]
    episodes = [{**entry._asdict(), "open": entry.state == "open"} for entry in entries]
    offered = ", ".join(text_of(arm) + " (retired)" * (arm in retired) for arm in arms)
    states = ", ".join(f"{count:,} {state}" for state, count in Counter(entry.state for entry in entries).items())
    emit(
        as_json,
        {"name": study.name, "arms": arms, "retired": retired, "trials": trials, "episodes": episodes},
        f"The study {study.name!r} has {len(entries):,} episode(s) and {trials:,} trials. "
        f"Arms: {offered or 'each episode has its own'}.",
        [("episode", "state", "trials", "reward"), *rows] if rows else "",
        f"These are the latest {len(rows)}, of {states}. --json lists them all." * (len(rows) < len(entries)),
    )


def report(
    storage: Storage,
    episode: Annotated[str | None, Argument(metavar="[EPISODE]", help="Without one, the whole programme.")] = None,
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    currency: Annotated[str, Option(help="What payoffs are counted in, such as EUR or $.")] = "",
    trials: Annotated[int, Option(min=1, help="The size of the split to show, if no plan is waiting.")] = 1000,
    policy: UsePolicy = None,
    transfer: UseTransfer = None,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML page, on an episode or on them all."""
    from slopewise.model.names import text_of
    from slopewise.report.episode import episode_page, gather
    from slopewise.report.programme import programme_of, programme_page
    from slopewise.report.rendering import write_page

    check_writable(out)
    study = open_study(storage, name, policy, transfer)
    if episode is None:
        with progress("Explaining") as step:
            programme = programme_of(study, step)
        write_page(programme_page(programme, currency), out)
        gain = {
            name: getattr(programme.gain, name)
            for name in ("value", "low", "high", "baseline", "trials", "unplanned", "doubted", "uncounted")
        }
        stop = {text_of(line.name): line.explanation.best for line in programme.ready}
        emit(
            as_json,
            {
                "out": out,
                "gain": gain,
                "currency": currency,
                "stop": stop,
                "alarms": [line.name for line in programme.alarmed],
            },
            f"The report is in {out}.",
        )
        return
    chosen = study[episode]
    with progress("Replaying past episodes") as step:
        gathered = gather(study, chosen, trials, step)
    write_page(episode_page(gathered, currency), out)
    emit(
        as_json,
        {"out": out, "best": gathered.explanation.best, "settled": gathered.explanation.settled},
        f"The report is in {out}.",
    )


def export(
    storage: Storage,
    out: Annotated[Path, Option(help="The CSV file to write.")] = Path("export.csv"),
    audit: Annotated[bool, Option("--audit", help="Write every plan and outcome, with the probabilities.")] = False,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Write every episode's counts as CSV, which `new --from` and `import` read back."""
    open_study(storage, name).export(out, audit=audit)
    emit(as_json, {"out": out}, f"The export is in {out}.")
