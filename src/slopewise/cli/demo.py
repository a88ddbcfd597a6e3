from pathlib import Path

from slopewise.cli.output import Json, Plot, Seed, check_plot, emit, progress

LINKS = 30
PACKETS = 2000
RUNS = 10
CONTENDERS = {"slopewise": ("auto", "auto"), "no transfer": ("auto", "none"), "Thompson sampling": ("thompson", "none")}
# What the demo runs once the default policy is compiled, which is half of all that it needs.
LATER = """
import numpy as np, slopewise as sw
arms, means = sw.scenario("radio", 4, 0)
past = sw.History(arms, np.full(means.shape, 100), (100 * means).round())
sw.Bandit(arms, history=past).explain()
sw.simulate(arms, means[0], 1, policy="thompson")
"""


def demo(plot: Plot = Path("slopewise-demo.png"), seed: Seed = 0, as_json: Json = False) -> None:
    """Play synthetic radio links, and show what transfer saves."""
    from slopewise.compiled.ahead import compiling_ahead
    from slopewise.lab.comparison import compare
    from slopewise.lab.scenarios import scenario
    from slopewise.report.plots import save_panels

    check_plot(plot)
    arms, means = scenario("radio", LINKS, seed)
    with compiling_ahead(LATER), progress("Playing", len(CONTENDERS) * RUNS * LINKS) as step:
        result = compare(arms, means, PACKETS, CONTENDERS, runs=RUNS, seed=seed, progress=step)
    save_panels([result.panel(f"Throughput lost over {LINKS} synthetic radio links")], plot)
    regret = {label: result.per_episode(label) for label in CONTENDERS}
    saved = {label: result.saved("slopewise", label) for label in list(CONTENDERS)[1:]}
    emit(
        as_json,
        {"episodes": LINKS, "horizon": PACKETS, "runs": RUNS, "regret": regret, "saved": saved, "plot": plot},
        f"{LINKS} synthetic radio links, one after another: "
        f"{len(arms)} bit rates, {PACKETS:,} packets each, {RUNS} runs.",
        [("", "regret per link (95% interval)"), *((label, value.text(",.0f")) for label, value in regret.items())],
        *(f"Transfer saved {value.text('.0%')} against {label}." for label, value in saved.items()),
        f"The plot is in {plot}.",
    )
