"""Commands that read a study and change nothing."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from slopewise.cli.output import Json, check_writable, emit, progress
from slopewise.cli.study.opening import Name, Storage, UsePolicy, UseTransfer, open_study
from slopewise.model.errors import InputError
from slopewise.model.wording import counted

if TYPE_CHECKING:
    from slopewise import Explanation, Study

MOST_ROWS = 200
MOST_ARMS = 20


def explanation_blocks(explanation: "Explanation", most: int | None = None) -> list[str | Sequence[Sequence[object]]]:
    return [explanation.table(most), *explanation.remarks()]


def show(
    storage: Storage,
    episode: Annotated[str | None, Argument(metavar="[EPISODE]", help="Explain this one.")] = None,
    policy: UsePolicy = None,
    transfer: UseTransfer = None,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """List the episodes, or explain one's estimates and latest plan.

    The list counts all stored trials, even ordinary sales and periods that were left out.
    """
    study = open_study(storage, name, policy, transfer)
    if episode is None:
        _list_episodes(study, as_json)
        return
    explanation = study[episode].explain()
    emit(as_json, {"episode": episode, **vars(explanation)}, *explanation_blocks(explanation, MOST_ARMS))


def _list_episodes(study: "Study", as_json: bool) -> None:
    """Print the study's arms and a table of its episodes, or of the latest (open) ones if there are many."""
    from slopewise.model.names import text_of

    entries = study.summary()
    retired = study.retired
    arms = study.arms.names if study.arms else ()
    trials = sum(entry.trials for entry in entries)
    listed = entries
    if len(entries) > MOST_ROWS:
        still_open = [entry for entry in entries if entry.state == "open"]
        listed = (still_open or entries)[-MOST_ROWS:]
    rows = [(text_of(e.episode), e.state, f"{e.trials:,}", f"{e.reward:,.10g}") for e in listed]
    episodes = [{**entry._asdict(), "open": entry.state == "open"} for entry in entries]
    labels = []
    for arm in arms:
        label = text_of(arm)
        if arm in retired:
            label += " (retired)"
        labels.append(label)
    offered = ", ".join(labels)
    table: list[tuple[str, ...]] = []
    if rows:
        table = [("episode", "state", "trials", "reward"), *rows]
    footnote = ""
    if len(rows) < len(entries):
        states = ", ".join(f"{count:,} {state}" for state, count in Counter(entry.state for entry in entries).items())
        footnote = f"These are the latest {len(rows)}, of {states}. --json lists them all."
    emit(
        as_json,
        {"name": study.name, "arms": arms, "retired": retired, "trials": trials, "episodes": episodes},
        f"The study {study.name!r} has {counted(len(entries), 'episode')} and {counted(trials, 'trial')}. "
        f"Arms: {offered or 'each episode has its own'}.",
        table,
        footnote,
    )


def report(
    storage: Storage,
    episode: Annotated[str | None, Argument(metavar="[EPISODE]", help="Without one, the whole programme.")] = None,
    out: Annotated[Path, Option(help="The page to write.")] = Path("report.html"),
    currency: Annotated[str, Option(help="What payoffs are counted in, such as EUR or $.")] = "",
    trials: Annotated[int, Option(min=1, help="The size of the fresh split to show.")] = 1000,
    policy: UsePolicy = None,
    transfer: UseTransfer = None,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Write one self-contained HTML page, on an episode or on them all."""
    from slopewise.model.names import text_of
    from slopewise.report.episode import episode_page
    from slopewise.report.programme import programme_of, programme_page
    from slopewise.report.rendering import write_page

    check_writable(out)
    if out.suffix.lower() in (".pdf", ".csv", ".xlsx", ".parquet", ".json", ".png", ".svg"):
        raise InputError(f"a report is HTML, so it cannot be {out}; for a table, use: study export --results")
    study = open_study(storage, name, policy, transfer)
    done = f"The report is in {out}."
    if episode is None:
        with progress("Explaining") as step:
            programme, results = programme_of(study, True, step)
        write_page(programme_page(programme, results, currency), out)
        gain = {name: value for name, value in vars(programme.gain).items() if name not in ("episodes", "periods")}
        stop = {text_of(line.name): line.arm for line in programme.decisions if line.status != "alarm"}
        alarms = [line.name for line in programme.decisions if line.status == "alarm"]
        emit(as_json, {"out": out, "gain": gain, "currency": currency, "stop": stop, "alarms": alarms}, done)
        return
    (own,) = study.reports([episode], trials)
    with progress("Replaying past episodes") as step:
        write_page(episode_page(study, own, currency, step), out)
    emit(as_json, {"out": out, "best": own.explanation.best, "settled": own.explanation.settled}, done)


def export(
    storage: Storage,
    out: Annotated[Path, Option(help="The file to write: .csv, .tsv, .xlsx, .parquet or .json.")] = Path("export.csv"),
    results: Annotated[bool, Option("--results", help="Write each arm's estimates, lift and verdict.")] = False,
    audit: Annotated[bool, Option("--audit", help="Write every plan and outcome, with the probabilities.")] = False,
    name: Name = None,
    as_json: Json = False,
) -> None:
    """Write every episode's counts as a table, which `new --from` and `import` read back."""
    from slopewise.formats.sheets import check_format, write_table

    if audit and results:
        raise InputError("give either --audit or --results")
    check_format(out)
    study = open_study(storage, name)
    if results:
        frame = study.results()
        write_table(out, frame.columns, frame.iter_rows())
    else:
        study.export(out, audit=audit)
    emit(as_json, {"out": out}, f"The export is in {out}.")
