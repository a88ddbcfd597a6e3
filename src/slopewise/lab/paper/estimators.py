"""Figures 3, 5 and 6: estimating the slope from past episodes."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from slopewise.compiled.threads import in_threads, thread_count
from slopewise.compiled.types import Floats
from slopewise.lab.intervals import Estimate, average, ratio
from slopewise.lab.panels import Panel, Series, histogram
from slopewise.lab.paper.claims import Claim, Figure
from slopewise.lab.scenarios import random_walks
from slopewise.lab.simulation import replay, run_seeds
from slopewise.model.slopes import steepest_slopes
from slopewise.model.transfer import Lipschitz
from slopewise.policies.directed import DEL
from slopewise.policies.simulator import Played, play, world_of
from slopewise.transfer.base import upper_quantile

MARGIN = 0.05
SETTLED_AFTER = 30
RESAMPLES = 200
ESTIMATORS = {"β = 0.1": (0.1, MARGIN), "β = 0.3": (0.3, MARGIN), "β = 0.5": (0.5, MARGIN), "max": (0.0, 0.0)}


def estimate(label: str, slopes: Floats) -> float:
    beta, margin = ESTIMATORS[label]
    return upper_quantile(slopes, beta) + margin


class Walks:
    """The episodes of Section IV for one L. Every policy faces the same rewards in each."""

    def __init__(self, lipschitz: float, episodes: int, horizon: int, seed: int, policy: DEL) -> None:
        self.lipschitz = lipschitz
        self.horizon = horizon
        self.seed = seed
        self.policy = policy
        self.arms, self.means = random_walks(lipschitz)(episodes, np.random.default_rng(seed))
        self.true_slopes = steepest_slopes(self.arms, self.means)
        self.numbers = np.arange(1, episodes + 1)

    @cached_property
    def unstructured(self) -> list[Played]:
        return self._play(np.full(len(self.means), math.inf))

    @cached_property
    def slopes(self) -> Floats:
        """Each episode's steepest slope as π(∞) measured it. All estimators read these, as in the paper."""
        return steepest_slopes(self.arms, np.concatenate([o.counts[:, 1] / o.counts[:, 0] for o in self.unstructured]))

    @cached_property
    def estimates(self) -> dict[str, Floats]:
        """Each estimator's slope for each episode, from the episodes before it."""
        return {
            label: np.array([estimate(label, self.slopes[:m]) for m in range(len(self.means))]) for label in ESTIMATORS
        }

    @cached_property
    def regrets(self) -> dict[str, Floats]:
        constants = self.estimates | {"true L": np.full(len(self.means), self.lipschitz)}
        outcomes = {label: self._play(values) for label, values in constants.items()} | {"L = ∞": self.unstructured}
        return {label: np.array([outcome.regret[0, 0] for outcome in played]) for label, played in outcomes.items()}

    @cached_property
    def companions(self) -> dict[str, Floats]:
        return {
            label: replay(self.arms, self.means, self.horizon, policy=policy, seed=self.seed).episode_regret[0]
            for label, policy in (("Thompson sampling", "thompson"), ("default", "auto"))
        }

    def resampled(self, statistic: Callable[[Floats], float]) -> Estimate:
        """A statistic of the measured slopes, with a bootstrap interval over episodes."""
        samples = np.random.default_rng(self.seed).choice(self.slopes, (RESAMPLES, len(self.slopes)))
        low, high = np.quantile([statistic(sample) for sample in samples], [0.025, 0.975])
        value = statistic(self.slopes)  # resampling loses the episodes' order, which this one may depend on
        return Estimate(value, min(float(low), value), max(float(high), value))

    def examples(self, name: str) -> Panel:
        curves = [Series(f"episode {m + 1}", self.arms.names, means) for m, means in enumerate(self.means[:5])]
        return Panel(name, f"Five episodes, L = {self.lipschitz:g}", "x", "mean", curves)

    def evolution(self, name: str) -> Panel:
        curves = [Series(label, self.numbers[1:], values[1:]) for label, values in self.estimates.items()]
        curves.append(Series("true L", self.numbers[[1, -1]], [self.lipschitz] * 2, style="dashed"))
        return Panel(name, f"Estimates, L = {self.lipschitz:g}", "episode", "estimate of L", curves)

    def regret(self, name: str, regrets: dict[str, Floats], title: str = "Regret") -> Panel:
        curves = [Series(label, self.numbers, values.cumsum()) for label, values in regrets.items()]
        return Panel(name, f"{title}, L = {self.lipschitz:g}", "episode", "regret so far", curves)

    def companion(self, name: str) -> Panel:
        shown = {f"π, {label}": self.regrets[label] for label in ("β = 0.3", "true L")} | self.companions
        return self.regret(name, shown, "Beside Thompson sampling and the default")

    def _play(self, constants: Floats) -> list[Played]:
        seeds = run_seeds(self.seed, 1, len(self.means))[0]
        ends = np.array([self.horizon])

        def episode(m: int) -> Played:
            return play(
                self.arms,
                self.policy,
                Lipschitz(constants[m]),
                world_of(self.arms, self.means[m], seeds[m : m + 1], ends, 1.0),
            )

        return in_threads(episode, range(len(self.means)), thread_count())


def figure3(walks: Walks) -> Figure:
    def lead(slopes: Floats) -> float:
        errors = {label: abs(estimate(label, slopes) - walks.lipschitz) for label in ESTIMATORS}
        own = errors.pop("β = 0.3")
        return min(errors.values()) - own

    regrets = walks.regrets
    claims = [
        *_stability(walks),
        Claim(
            "β = 0.3 gives the most accurate estimate", "next least error − its error", walks.resampled(lead), least=0
        ),
        Claim(
            "β = 0.5 falls short of L",
            "estimate",
            walks.resampled(lambda s: estimate("β = 0.5", s)),
            most=walks.lipschitz,
        ),
        *(
            Claim(
                f"β = 0.3 has less regret than {other}",
                "ratio of regrets",
                ratio(regrets["β = 0.3"], regrets[other]),
                most=1,
            )
            for other in ("β = 0.1", "β = 0.5", "max", "L = ∞")
        ),
    ]
    panels = [walks.examples("a"), walks.evolution("b"), walks.regret("c", regrets), walks.companion("companion")]
    return Figure("fig3", panels, claims)


def figure5(gentle: Walks, steep: Walks) -> Figure:
    panels = []
    for walks, (a, b, c) in ((gentle, "abc"), (steep, "def")):
        panels += [
            walks.examples(a),
            Panel(
                b,
                f"True slopes, L = {walks.lipschitz:g}",
                "slope",
                "episodes",
                [histogram("episodes", walks.true_slopes)],
            ),
            Panel(
                c,
                f"Measured slopes, L = {walks.lipschitz:g}",
                "slope",
                "episodes",
                [histogram("episodes", walks.slopes)],
            ),
        ]
    tight = [(walks.true_slopes >= 0.9 * walks.lipschitz).astype(float) for walks in (gentle, steep)]
    more = average(tight[0] - tight[1])
    return Figure(
        "fig5",
        panels,
        [Claim("More slopes are tight at L = 0.5 than at 5", "difference in the share within 10% of L", more, 0)],
    )


def figure6(gentle: Walks, steep: Walks) -> Figure:
    panels = [
        gentle.evolution("a"),
        gentle.regret("b", gentle.regrets),
        gentle.companion("companion-b"),
        steep.evolution("c"),
        steep.regret("d", steep.regrets),
        steep.companion("companion-d"),
    ]
    gains = [walks.regrets["L = ∞"] - walks.regrets["true L"] for walks in (gentle, steep)]
    claims = [
        *_stability(gentle),
        Claim(
            "At L = 0.5 even β = 0.5 is safe", "estimate", gentle.resampled(lambda s: estimate("β = 0.5", s)), least=0.5
        ),
        Claim("Knowing L = 0.5 lowers regret", "saved per episode", average(gains[0]), least=0),
        Claim("Knowing L = 5 lowers regret", "saved per episode", average(gains[1]), least=0),
        Claim(
            "Knowing L gains more at 5 than at 0.5",
            "difference in what is saved",
            average(gains[1] - gains[0]),
            least=0,
        ),
    ]
    return Figure("fig6", panels, claims)


def _stability(walks: Walks) -> list[Claim]:
    def drift(slopes: Floats) -> float:
        """Return how far the estimate after 30 episodes is from the final one, as the median over the three β."""
        return float(
            np.median(
                [abs(estimate(b, slopes[:SETTLED_AFTER]) / estimate(b, slopes) - 1) for b in list(ESTIMATORS)[:3]]
            )
        )

    where = f"at L = {walks.lipschitz:g}"
    return [
        Claim(
            f"The largest slope overshoots {where}",
            "estimate / L",
            walks.resampled(lambda s: s.max() / walks.lipschitz),
            1.2,
        ),
        Claim(
            f"Quantiles settle after 30 episodes {where}",
            "relative change from then on",
            walks.resampled(drift),
            most=0.5,
        ),
    ]
