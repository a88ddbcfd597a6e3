from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from slopewise.cli.options import Problem, grouped, own_code
from slopewise.cli.output import Json, Plot, Seed, check_plot, emit, items, progress
from slopewise.model.errors import InputError, warn
from slopewise.model.wording import counted

if TYPE_CHECKING:
    from slopewise.compiled.types import Floats
    from slopewise.model.arms import Arms


@grouped
def replay(
    table: Annotated[Path, Argument(metavar="TABLE", help="Columns episode, arm, mean; and x1, x2, …, payoff if any.")],
    problem: Problem,
    policy: Annotated[
        list[str] | None, Option(help="A name or module:Class; repeat to compare. auto and thompson by default.")
    ] = None,
    transfer: Annotated[str, Option(help="The learner, for each policy that can use one.")] = "auto",
    horizon: Annotated[int | None, Option(help="Rounds per row: 5,000, or 1,000 with --drift.")] = None,
    episodes: Annotated[int | None, Option(min=1, help="Play only the first so many.")] = None,
    runs: Annotated[int, Option(help="Independent runs; links, with --drift.")] = 4,
    drift: Annotated[
        bool, Option("--drift", help="Do not announce episodes: race a Fleet against rate controllers.")
    ] = False,
    plot: Plot = Path("slopewise-replay.png"),
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Play policies through a table of true means, in its order."""
    from slopewise.reading.means import read_means

    check_plot(plot)
    arms, means = read_means(table, **problem.given())
    if horizon is None:
        horizon = 1000 if drift else 5000
    if not drift:
        _compare(
            arms,
            means[:episodes],
            policies=items(policy) or ["auto", "thompson"],
            transfer=transfer,
            horizon=horizon,
            runs=runs,
            plot=plot,
            seed=seed,
            as_json=as_json,
        )
    elif policy or transfer != "auto":
        raise InputError("--drift has its own contenders, and takes no --policy or --transfer")
    else:
        _drift(arms, means[:episodes], hold=horizon, links=runs, plot=plot, seed=seed, as_json=as_json)


def _compare(
    arms: "Arms",
    means: "Floats",
    policies: list[str],
    transfer: str,
    horizon: int,
    runs: int,
    plot: Path,
    seed: int,
    as_json: bool,
) -> None:
    from slopewise.lab.comparison import compare, uses_bounds
    from slopewise.report.plots import save_panels

    chosen = {name: own_code(name) for name in policies}
    takers = [name for name in policies if uses_bounds(chosen[name]) or transfer == "none"] or policies
    contenders = {}
    for name in policies:
        learner = own_code(transfer) if name in takers else "auto"
        contenders[name] = (chosen[name], learner)
    others = [name for name in policies if name not in takers]
    if transfer != "auto" and others:
        warn(f"{', '.join(others)} cannot use --transfer {transfer}, and plays as by default")
    with progress("Playing", len(contenders) * runs * len(means)) as step:
        result = compare(arms, means, horizon, contenders, runs=runs, seed=seed, progress=step)
    save_panels([result.panel("Regret over episodes")], plot)
    baseline = "thompson" if "thompson" in contenders else policies[-1]
    figures = {name: {"regret": result.per_episode(name), "saved": result.saved(name, baseline)} for name in contenders}
    rows = []
    for name, own in figures.items():
        saved = "" if name == baseline else own["saved"].text(".0%")
        rows.append((name, own["regret"].text(",.5g"), saved))
    emit(
        as_json,
        {
            "episodes": len(means),
            "arms": len(arms),
            "horizon": horizon,
            "runs": runs,
            "baseline": baseline,
            "policies": figures,
            "plot": plot,
        },
        f"{len(means):,} episodes of {horizon:,} rounds over {len(arms):,} arms, {counted(runs, 'run')}.",
        [("policy", "regret per episode (95% interval)", f"saved against {baseline}"), *rows],
        f"The plot is in {plot}.",
    )


def _drift(arms: "Arms", means: "Floats", hold: int, links: int, plot: Path, seed: int, as_json: bool) -> None:
    from slopewise.lab.drift import drift
    from slopewise.model import checks
    from slopewise.report.plots import save_panels

    hold = checks.whole(hold, "horizon", 1)
    links = checks.whole(links, "runs", 1)
    with progress("Sending", len(means)) as step:
        result = drift(arms, means, hold=hold, links=links, seed=seed, progress=step)
    save_panels([result.panel()], plot)
    lost = {label: result.lost(label) for label in result.throughput}
    emit(
        as_json,
        {"rows": len(means), "horizon": hold, "links": links, "lost": lost, "changes": result.changes, "plot": plot},
        f"{counted(links, 'link')} through {len(means):,} rows of {hold:,} packets. "
        f"The first detected {counted(len(result.changes), 'change')}.",
        [
            ("controller", "throughput lost (95% interval)"),
            *((label, value.text(".1%")) for label, value in lost.items()),
        ],
        f"The plot is in {plot}.",
    )
