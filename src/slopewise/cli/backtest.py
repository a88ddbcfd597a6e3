from typing import Annotated

from typer import Option

from slopewise.cli.learn import Log
from slopewise.cli.options import Columns, Problem, grouped
from slopewise.cli.output import Json, Seed, emit, items, progress


@grouped
def backtest(
    log: Log,
    columns: Columns,
    problem: Problem,
    method: Annotated[list[str] | None, Option(help="Methods to try; by default all that apply.")] = None,
    horizon: Annotated[int | None, Option(help="Rounds in a replay, or a search's budget.")] = None,
    batch: Annotated[int | None, Option(help="Rounds in a period; by default as the episode had them.")] = None,
    delay: Annotated[int, Option(help="Periods, or else rounds, by which outcomes come late.")] = 0,
    runs: Annotated[int, Option(help="Replays of each episode.")] = 10,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Would this history have helped? Replay each episode with the others as its past."""
    from slopewise.lab.backtest import backtest as run

    history = columns.read(log, **problem.given()).history
    with progress("Replaying") as step:
        result = run(
            history,
            methods=items(method) or None,
            horizon=horizon,
            batch=batch,
            delay=delay,
            runs=runs,
            seed=seed,
            progress=step,
        )
    rows = []
    for name, saving in result.saving.items():
        saved = "" if name == "none" else saving.text(".0%")
        rows.append((name, f"{result.regret[name].value:,.4g}", saved))
    emit(
        as_json,
        vars(result),
        f"{result.episodes} episodes, each replayed {runs} times.",
        [("method", f"{result.unit} per episode", "saved against none (95% interval)"), *rows],
        *result.caveats,
    )
