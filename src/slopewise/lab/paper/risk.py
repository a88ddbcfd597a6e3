"""Figures 1 and 4: what a wrong slope costs on a hidden spike."""

import math
from dataclasses import dataclass, field

import numpy as np

from slopewise.lab.intervals import Estimate, average, half_width, proportion, ratio
from slopewise.lab.panels import Panel, Series, histogram, mean_curve
from slopewise.lab.paper.claims import Claim, Figure
from slopewise.lab.scenarios import scenario
from slopewise.lab.simulation import Simulation, simulate
from slopewise.model.transfer import Lipschitz
from slopewise.policies.directed import DEL
from slopewise.transfer.registry import Source

ARMS, (MEANS,) = scenario("spike", 1)
PAPER: dict[str, tuple[str, str | Source]] = {
    "π(∞)": ("del", Lipschitz(math.inf)),
    "π(200)": ("del", Lipschitz(200)),
    "π(0.1)": ("del", Lipschitz(0.1)),
    "π(online)": ("del", "online"),
}
COMPANIONS: dict[str, tuple[str, str | Source]] = {
    "Thompson sampling": ("thompson", "none"),
    "default": ("auto", "none"),
    "default, told L = 0.1": ("auto", Lipschitz(0.1)),
}
# What the last doubling of the rounds adds to regret, over what the one before added, is 2 for linear regret, √2 for
# √T and 1 for log T, whatever was lost at the start. Each claim has to beat the midpoint between its own and √T.
LINEAR_ABOVE = 2**0.75
LOGARITHMIC_BELOW = 2**0.25
STUCK_BELOW = 10.0  # a twentieth of the true slope, which is the first bin of Figure 4a


@dataclass
class Spike:
    runs: int
    horizon: int
    seed: int
    policy: DEL
    _played: dict[str, Simulation] = field(default_factory=dict)

    def __getitem__(self, label: str) -> Simulation:
        if label not in self._played:
            policy, transfer = (PAPER | COMPANIONS)[label]
            chosen = self.policy if policy == "del" else policy
            self._played[label] = simulate(
                ARMS,
                MEANS,
                self.horizon,
                policy=chosen,
                transfer=transfer,
                runs=self.runs,
                seed=self.seed,
            )
        return self._played[label]

    def regret_panel(self, name: str, title: str, labels: list[str]) -> Panel:
        curves = [mean_curve(label, self[label].rounds, self[label].curves) for label in labels]
        return Panel(name, title, "rounds", "regret", curves)


def figure1(spike: Spike) -> Figure:
    panels = [
        Panel("a", "Means and coordinates, L = 200", "x", "mean", [Series("arms", ARMS.names, MEANS, style="points")]),
        spike.regret_panel("b", "Regret over time", list(PAPER)),
        spike.regret_panel("companion", "Beside Thompson sampling and the default", ["π(200)", *COMPANIONS]),
    ]
    late = {label: _growth(spike[label]) for label in PAPER}
    share = "regret added by the last doubling / by the one before"
    claims = [
        Claim(
            "π(∞) and π(200) do alike",
            "ratio of regrets",
            ratio(spike["π(∞)"].regret, spike["π(200)"].regret),
            2 / 3,
            1.5,
        ),
        *(
            Claim(f"{label} has logarithmic regret", share, late[label], most=LOGARITHMIC_BELOW)
            for label in ("π(∞)", "π(200)")
        ),
        *(
            Claim(f"{label} has nearly linear regret", share, late[label], least=LINEAR_ABOVE)
            for label in ("π(0.1)", "π(online)")
        ),
        Claim(
            "π(online) does worse than π(0.1)",
            "difference in regret",
            average(spike["π(online)"].regret - spike["π(0.1)"].regret),
            least=0,
        ),
    ]
    return Figure("fig1", panels, claims)


def _growth(played: Simulation) -> Estimate:
    quarter, half = (played.curves[:, np.abs(played.rounds - played.rounds[-1] / n).argmin()] for n in (4, 2))
    return ratio(played.regret - half, half - quarter)


def figure4(spike: Spike) -> Figure:
    online = spike["π(online)"]
    final = online.slopes[:, -1]
    fifth = max(spike.runs // 5, 2)
    ranked = np.argsort(final, kind="stable")
    groups = {"bottom 20%": ranked[:fifth], "top 20%": ranked[-fifth:]}
    pulls = {label: online.trials[runs].astype(float) for label, runs in groups.items()}
    bars = [Series(label, np.arange(1, 7), n.mean(axis=0), half_width(n), "bars") for label, n in pulls.items()]
    estimates = [mean_curve(label, online.rounds, online.slopes[runs]) for label, runs in groups.items()]
    panels = [
        Panel("a", "The online estimate at the horizon", "estimate of L", "runs", [histogram("runs", final)]),
        Panel("b", "Pulls, by final estimate", "arm", "pulls", bars),
        Panel("c", "The estimate over time", "rounds", "estimate of L", estimates),
        spike.regret_panel("companion", "Beside Thompson sampling and the default", ["π(online)", *COMPANIONS]),
    ]
    stuck = final < STUCK_BELOW
    low_at_first = online.slopes[:, 9] < STUCK_BELOW
    recovered = proportion(int((low_at_first & ~stuck).sum()), max(int(low_at_first.sum()), 1))
    claims = [
        Claim(
            "16 runs in 100 get stuck",
            "share with an estimate under 10",
            proportion(int(stuck.sum()), spike.runs),
            0.16,
            exact=True,
        ),
        Claim(
            "The bottom 20% take arm 1 for the best",
            "their share of pulls on it",
            average(pulls["bottom 20%"][:, 0] / spike.horizon),
            0.5,
        ),
        Claim("A low estimate seldom recovers", "share that do, after a tenth of the horizon", recovered, most=0.5),
    ]
    return Figure("fig4", panels, claims)
