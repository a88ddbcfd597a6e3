"""The paper's experiments: its figures as numbers, and its claims put to the test."""

from collections.abc import Iterator

from slopewise.lab.paper import estimators, risk
from slopewise.lab.paper.claims import Figure
from slopewise.model import checks
from slopewise.policies.directed import DEL

FIGURES = ("fig1", "fig3", "fig4", "fig5", "fig6")


def reproduce(which: str, *, quick: bool = False, seed: int = 0, printed: bool = False) -> Iterator[Figure]:
    """One figure, or "all". Figures that share an experiment run it once. `printed` caps as the paper does."""
    policy = DEL(cap_all=not printed)
    checks.one_of(which, "figure", (*FIGURES, "all"))
    if quick:
        spike = risk.Spike(10, 5_000, seed, policy)
        steep = estimators.Walks(5, 40, 1_000, seed, policy)
        gentle = estimators.Walks(0.5, 40, 1_000, seed, policy)
    else:
        spike = risk.Spike(100, 50_000, seed, policy)
        steep = estimators.Walks(5, 400, 10_000, seed, policy)
        gentle = estimators.Walks(0.5, 400, 10_000, seed, policy)
    makers = {
        "fig1": lambda: risk.figure1(spike),
        "fig3": lambda: estimators.figure3(steep),
        "fig4": lambda: risk.figure4(spike),
        "fig5": lambda: estimators.figure5(gentle, steep),
        "fig6": lambda: estimators.figure6(gentle, steep),
    }
    return (make() for name, make in makers.items() if which in (name, "all"))  # type: ignore[no-untyped-call]
