"""Several policies through the same episodes, with the same rewards."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from slopewise.bandit.policies import as_policy
from slopewise.compiled.types import Floats
from slopewise.lab.intervals import Estimate, average, saving
from slopewise.lab.panels import Panel, mean_curve
from slopewise.lab.simulation import replay
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.policies.base import Policy
from slopewise.transfer.registry import Source, source_for


@dataclass(frozen=True)
class Comparison:
    regrets: dict[str, Floats]  # (runs, episodes) for each contender

    def per_episode(self, label: str) -> Estimate:
        return average(self.regrets[label].mean(axis=1))

    def saved(self, label: str, against: str) -> Estimate:
        return saving(self.regrets[label].sum(axis=1), self.regrets[against].sum(axis=1))

    def panel(self, title: str) -> Panel:
        curves = [mean_curve(label, np.arange(r.shape[1]) + 1, r.cumsum(axis=1)) for label, r in self.regrets.items()]
        return Panel("regret", title, "episodes", "regret so far", curves)


def compare(
    arms: Arms,
    means: Floats,
    horizon: int,
    contenders: Mapping[str, tuple[str | Policy, str | Source]],
    runs: int,
    seed: int,
    progress: Callable[[], object] | None = None,
) -> Comparison:
    """`contenders` maps a label to a policy and its transfer. Intervals are over the runs."""
    checks.whole(runs, "runs", 1)
    for policy, transfer in contenders.values():  # refuse a bad one before the first is played
        source_for(transfer, as_policy(policy), arms.space)
    return Comparison(
        {
            label: replay(
                arms, means, horizon, policy=policy, transfer=transfer, runs=runs, seed=seed, progress=progress
            ).episode_regret
            for label, (policy, transfer) in contenders.items()
        }
    )


def uses_bounds(policy: str | Policy) -> bool:
    """Return whether a policy can use the rise bounds that the paper's learners give."""
    return as_policy(policy).uses_bounds
