"""Commands that read a study and change nothing."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from slopewise.cli.output import Json, emit, progress
from slopewise.cli.study.opening import EpisodeName, Name, Storage, UsePolicy, UseTransfer, open_study

if TYPE_CHECKING:
    from slopewise.episode.explanation import Explanation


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
    history, retired, still_open = study.history, study.retired, set(study.open_episodes)
    episodes = [
        {"episode": name, "open": name in still_open, "trials": trials.sum(), "reward": totals.sum()}
        for name, trials, totals in zip(history.episodes, history.trials, history.totals, strict=True)
    ]
    arms = ", ".join(text_of(arm) + " (retired)" * (arm in retired) for arm in history.arms.names)
    rows = [
        (text_of(e["episode"]), "open" if e["open"] else "closed", f"{e['trials']:,}", f"{e['reward']:,.10g}")
        for e in episodes
    ]
    emit(
        as_json,
        {
            "name": study.name,
            "arms": history.arms.names,
            "retired": retired,
            "trials": history.trials.sum(),
            "episodes": episodes,
        },
        f"The study {study.name!r} has {len(history):,} episode(s) and {history.trials.sum():,} trials. Arms: {arms}.",
        [("episode", "state", "trials", "reward"), *rows] if rows else "",
    )


def report(
    storage: Storage,
    episode: EpisodeName,
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    trials: Annotated[int, Option(min=1, help="The size of the split to show, if no plan is waiting.")] = 1000,
    policy: UsePolicy = None,
    transfer: UseTransfer = None,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML page on an episode."""
    from slopewise.report.page import gather, write_page

    study = open_study(storage, name, policy, transfer)
    chosen = study[episode]
    with progress("Replaying past episodes") as step:
        gathered = gather(study, chosen, trials, step)
    write_page(gathered, out)
    emit(
        as_json,
        {"out": out, "best": gathered.explanation.best, "settled": gathered.explanation.settled},
        f"The report is in {out}.",
    )


def export(
    storage: Storage,
    out: Annotated[Path, Option(help="The CSV file to write.")] = Path("export.csv"),
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Write every episode's counts as CSV, which `new --from` and `import` read back."""
    open_study(storage, name).export(out)
    emit(as_json, {"out": out}, f"The export is in {out}.")
