from typing import Annotated, Any

from typer import Argument, Option

from slopewise.cli.options import Problem, Switchback, grouped
from slopewise.cli.output import Json, Seed, emit, numbers, progress
from slopewise.cli.study.opening import Name, open_study
from slopewise.model.errors import InputError


@grouped
def forecast(
    trials: Annotated[int, Option("--trials", "-n", min=1, help="The trials in one period, such as a day's visitors.")],
    problem: Problem,
    storage: Annotated[str | None, Argument(metavar="[STUDY]", help="Go by this study's history and arms.")] = None,
    episode: Annotated[str | None, Argument(metavar="[EPISODE]", help="Go by this one's arms and settings.")] = None,
    means: Annotated[str | None, Option(help="A guess at each arm's mean, with commas.")] = None,
    payoffs: Annotated[str | None, Option(help="Without a study: each arm's payoff, with commas.")] = None,
    aim: Annotated[str | None, Option(help="earn or find; by default the study's, or earn.")] = None,
    min_share: Annotated[float, Option(help="The least share of any arm.")] = 0,
    holdout: Annotated[float | None, Option(help="The share that always gets the control, or the first arm.")] = None,
    switchback: Switchback = None,
    swing: Annotated[float | None, Option(help="By how much periods differ, such as 0.2 for 20%.")] = None,
    horizon: Annotated[int, Option(help="The most periods to play.")] = 365,
    runs: Annotated[int, Option(help="How many tests to play.")] = 200,
    name: Name = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Before a test: how long will it take, and what will it cost?"""
    from slopewise.lab.forecast import forecast as run
    from slopewise.model.arms import Arms

    guess = numbers(means, "--means") or None
    given = dict[str, Any](aim="earn")
    if storage is None:
        if guess is None:
            raise InputError("give a guess with --means, such as 0.05,0.06, or a STUDY to go by")
        arms = Arms(names=range(1, len(guess) + 1), payoff=numbers(payoffs, "--payoffs") or None, **problem.given())
    elif payoffs or problem.given():
        raise InputError("a study has its own payoffs, family and goal")
    else:
        study = open_study(storage, name)
        episode_name = None if episode is None else study[episode].name
        given = study.prospects(episode_name)
        arms = given.pop("arms")
    given |= {"aim": aim or given["aim"], "min_share": min_share, "holdout": holdout, "horizon": horizon, "runs": runs}
    given["swing"] = swing
    if switchback is not None:
        given["switchback"] = switchback
    if holdout and given.get("control") is None:
        given["control"] = arms.names[0]
    with progress("Playing") as step:
        result = run(arms, trials, means=guess, seed=seed, progress=step, **given)
    emit(as_json, vars(result), str(result))
