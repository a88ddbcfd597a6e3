import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from slopewise.cli.options import Problem, grouped
from slopewise.cli.output import Json, check_plot, emit, numbers
from slopewise.model.errors import InputError

if TYPE_CHECKING:
    from slopewise.compiled.types import Floats
    from slopewise.model.arms import Arms

MOST_ROWS = 30


@dataclass
class Assumptions:
    epsilon: Annotated[float | None, Option(help="Assumption 1's ε_α. Give it to get the guarantees.")] = None
    alpha: Annotated[float | None, Option(help="Assumption 1's α; by default measured on TABLE.")] = None
    beta: Annotated[float | None, Option(help="The estimator's β; by default Remark 1's.")] = None
    margin: Annotated[float | None, Option(help="The estimator's ε_β; by default Remark 1's.")] = None
    horizon: Annotated[int, Option(help="Rounds in an episode.")] = 10_000
    pulls: Annotated[int | None, Option(help="τ for Lemma 1; by default Theorem 3's.")] = None
    episodes: Annotated[int | None, Option(help="M for Lemma 1; by default Theorem 3's.")] = None


@grouped
def bound(
    problem: Problem,
    assumptions: Assumptions,
    table: Annotated[
        Path | None,
        Argument(metavar="[TABLE]", help="A table of means, as for replay; the bound is of its last episode."),
    ] = None,
    means: Annotated[str | None, Option(help="In place of TABLE: the means, with commas.")] = None,
    coords: Annotated[str | None, Option(help="Their coordinates; evenly spaced by default.")] = None,
    payoff: Annotated[str | None, Option(help="Their payoffs.")] = None,
    lipschitz: Annotated[float | None, Option(help="Scaled L, or inf; by default the least that fits.")] = None,
    plot: Annotated[Path | None, Option(help="Save a plot of the bound against L.")] = None,
    as_json: Json = False,
) -> None:
    """The paper's lower bound on regret, and its guarantees."""
    from slopewise import lower_bound
    from slopewise.lab.bound_curve import bound_against_slope
    from slopewise.model.names import text_of
    from slopewise.model.slopes import steepest_slopes

    check_plot(plot)
    arms, episodes = _instance(table, means, coords, payoff, problem)
    if lipschitz is None:
        lipschitz = math.inf
        if arms.points is not None:
            lipschitz = float(steepest_slopes(arms, episodes).max())
    found = lower_bound(arms, episodes[-1], lipschitz)
    unaided = lower_bound(arms, episodes[-1]).constant
    guarantees, rows = _guarantees(arms, episodes, lipschitz, assumptions, has_table=table is not None)
    if plot is not None:
        from slopewise.report.plots import save_panels

        save_panels([bound_against_slope(arms, episodes[-1])], plot)
    rates = [
        (text_of(name), f"{mean:.4g}", f"{rate:.4g}")
        for name, mean, rate in zip(arms.names, episodes[-1], found.rates, strict=True)
    ]
    blocks: list[str | Sequence[Sequence[object]]] = [
        f"Theorem 1: at L = {lipschitz:.6g}, regret is at least {found.constant:.6g} × log T in the limit; "
        f"at L = ∞, {unaided:.6g}."
    ]
    if found.ceiling is not None:
        blocks.append(f"Property 1: that constant is at most {found.ceiling:.6g}.")
    if len(rates) <= MOST_ROWS:
        blocks.append([("arm", "mean", "pulls / log T"), *rates])
    if rows:
        blocks.append([("result", "says"), *rows])
    if plot:
        blocks.append(f"The plot is in {plot}.")
    emit(as_json, {"lipschitz": lipschitz, **vars(found), "unstructured": unaided, **guarantees, "plot": plot}, *blocks)


def _instance(
    table: Path | None, means: str | None, coords: str | None, payoff: str | None, problem: Problem
) -> tuple["Arms", "Floats"]:
    """Return the arms and their `(episodes, K)` means, from TABLE or else from --means."""
    from slopewise.model.arms import Arms, checked_means
    from slopewise.reading.means import read_means

    if (table is None) == (means is None) or (table and (coords or payoff)):
        raise InputError("give either a TABLE, or --means (with --coords and --payoff if there are any)")
    if table is not None:
        return read_means(table, **problem.given())
    values = numbers(means, "--means")
    arms = Arms(
        numbers(coords, "--coords") or range(len(values)), payoff=numbers(payoff, "--payoff") or None, **problem.given()
    )
    return arms, checked_means(arms, values, 1)[None]


def _guarantees(
    arms: "Arms", episodes: "Floats", lipschitz: float, given: Assumptions, has_table: bool
) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    """Return the paper's guarantees, as figures for JSON and as rows of a table. Without --epsilon there are none."""
    import slopewise as sw

    epsilon = given.epsilon
    if epsilon is None:
        if given != Assumptions():
            raise InputError("the guarantees need Assumption 1's ε_α: give --epsilon")
        return {}, []
    alpha = given.alpha
    if alpha is None:
        if not has_table:
            raise InputError(
                "the guarantees need Assumption 1's α: give --alpha, or a TABLE of episodes to measure it on"
            )
        alpha = sw.learnability(arms, episodes, lipschitz, epsilon=epsilon)
    if alpha == 0:
        raise InputError(
            f"Assumption 1 needs α > 0, but no episode has a slope within {epsilon:g} of L = {lipschitz:g}"
        )
    return _guarantees_at(arms, episodes[-1], lipschitz, given, alpha=alpha, epsilon=epsilon)


def _guarantees_at(
    arms: "Arms", means: "Floats", lipschitz: float, given: Assumptions, *, alpha: float, epsilon: float
) -> tuple[dict[str, Any], list[tuple[str, str]]]:
    """Return the figures and rows of `_guarantees`, once Assumption 1's α and ε_α are known."""
    import slopewise as sw

    suggested_beta, suggested_margin = sw.suggested_settings(alpha=alpha, epsilon=epsilon)
    beta = suggested_beta if given.beta is None else given.beta
    margin = suggested_margin if given.margin is None else given.margin
    settings = {"alpha": alpha, "epsilon": epsilon, "beta": beta, "margin": margin}
    need = sw.required_history(arms, given.horizon, **settings)
    pulls = need.pulls if given.pulls is None else given.pulls
    count = need.episodes if given.episodes is None else given.episodes
    constant = sw.regret_constant(arms, means, lipschitz, epsilon=epsilon, margin=margin)
    failure = sw.failure_chance(arms, pulls, count, **settings)
    order = sw.necessary_samples(arms, given.horizon, alpha=alpha, epsilon=epsilon, accuracy=2 * margin - epsilon)
    figures = {
        "suggested_beta": suggested_beta,
        "suggested_margin": suggested_margin,
        "required_pulls": need.pulls,
        "required_episodes": need.episodes,
        "regret_constant": constant,
        "failure_chance": failure,
        "necessary_samples": order,
    }
    return settings | figures, [
        ("Assumption 1", f"α = {alpha:.4g} at ε_α = {epsilon:g}"),
        (
            "Remark 1",
            f"choose β = {suggested_beta:.4g} and a margin of {suggested_margin:g}; "
            f"in use are {beta:.4g} and {margin:g}",
        ),
        (
            "Theorem 3",
            f"{need.pulls:,} pulls of every arm in each of {need.episodes:,} episodes "
            f"give regret ≤ {constant:.6g} × log T",
        ),
        (
            "Lemma 1",
            f"with {pulls:,} pulls and {count:,} episodes, the estimate fails with chance ≤ {min(failure, 1):.3g}",
        ),
        ("Theorem 5", f"any estimator as accurate needs pulls × episodes of order {order:,.0f}"),
    ]
