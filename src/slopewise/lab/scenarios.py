"""Synthetic problems. Each gives arms, and a row of true means per episode."""

from collections.abc import Callable

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model import checks
from slopewise.model.arms import Arms

Scenario = Callable[[int, np.random.Generator], tuple[Arms, Floats]]


def radio(episodes: int, rng: np.random.Generator) -> tuple[Arms, Floats]:
    """Twelve bit rates. Each link has its own signal strength, fading and background loss."""
    rates = [1, 2, 5.5, 6, 9, 11, 12, 18, 24, 36, 48, 54]
    needed = np.array([2, 4, 7, 7.5, 9, 10, 10.5, 13, 16, 20, 24, 26])  # dB
    signal = rng.normal(17, 4, (episodes, 1))
    fading = rng.uniform(1.5, 3.5, (episodes, 1))
    clear = rng.uniform(0.8, 0.98, (episodes, 1))
    return Arms(rates, payoff=rates), clear / (1 + np.exp((needed - signal) / fading))


def prices(episodes: int, rng: np.random.Generator) -> tuple[Arms, Floats]:
    """Eight prices. Each product has its own appeal, and its own price at which half its buyers leave."""
    points = np.arange(5, 20, 2) - 0.01
    appeal = rng.uniform(0.1, 0.25, (episodes, 1))
    limit = rng.normal(12, 2, (episodes, 1))
    return Arms(points.round(2), payoff=points, trend="decreasing"), appeal / (1 + np.exp((points - limit) / 2.5))


def hills(episodes: int, rng: np.random.Generator) -> tuple[Arms, Floats]:
    """A hundred arms under three broad hills of random place and height."""
    points = np.linspace(0, 1, 100)
    places = rng.random((episodes, 3, 1))
    heights = rng.uniform(0.1, 0.28, (episodes, 3, 1))
    return Arms(points), 0.1 + (heights * np.exp(-(((points - places) / 0.15) ** 2))).sum(axis=1)


def random_walks(lipschitz: float) -> Scenario:
    """The paper's Section IV: each mean is uniform within reach of the one before."""

    def scenario(episodes: int, rng: np.random.Generator) -> tuple[Arms, Floats]:
        points = [0, 0.8, 0.85, 0.9, 0.95, 1]
        means = [rng.uniform(0.05, 0.95, episodes)]
        for reach in lipschitz * np.diff(points):
            means.append(rng.uniform(np.maximum(means[-1] - reach, 0.05), np.minimum(means[-1] + reach, 0.95)))
        return Arms(points, scale="none"), np.column_stack(means)

    return scenario


def spike(episodes: int, rng: np.random.Generator) -> tuple[Arms, Floats]:
    """The paper's Figure 1: the best arm hides among four that never pay."""
    arms = Arms([0, 0.995, 0.996, 0.997, 0.998, 0.999], scale="none")
    return arms, np.tile([0.1, 0.0005, 0.0005, 0.2005, 0.0005, 0.0005], (episodes, 1))


SCENARIOS: dict[str, Scenario] = {
    "radio": radio,
    "prices": prices,
    "hills": hills,
    "steep": random_walks(5),
    "gentle": random_walks(0.5),
    "spike": spike,
}


def scenario(name: str, episodes: int, seed: int | None = None) -> tuple[Arms, Floats]:
    """Return a synthetic problem, to give to `replay` or, a row at a time, to `simulate`.

    Args:
        name: "radio" (12 bit rates), "prices" (8 prices), "hills" (100 arms on a smooth curve), "steep" or "gentle"
            (the paper's random walks over 6 arms, with L = 5 and L = 0.5), or "spike" (its Figure 1).
        episodes: The number of episodes, at least 1.
        seed: The seed of the means. None gives a fresh one.

    Returns:
        The K arms, and their `(episodes, K)` true Bernoulli means.

    Raises:
        InputError: If the name is unknown, or `episodes` or `seed` is invalid.

    >>> arms, means = scenario("prices", 3, seed=0)
    >>> means.shape
    (3, 8)
    """
    make = SCENARIOS[checks.one_of(name, "scenario", tuple(SCENARIOS))]
    return make(checks.whole(episodes, "episodes", 1), np.random.default_rng(checks.seed_sequence(seed)))
