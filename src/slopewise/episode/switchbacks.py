"""Giving all of a period's trials to one arm. The shares of a split are then each arm's chance of being drawn."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slopewise.compiled.rng import derived, uniforms
from slopewise.compiled.types import Floats, Ints, Seeds
from slopewise.episode.decision import DRAWN, KEPT_OUT, NOT_DRAWN, Decision
from slopewise.episode.experiment import Experiment

LOTS = 1000  # that are shared out in place of the period's trials; one of them is then drawn


def drawn_arms(chances: Floats, seeds: Seeds) -> Ints:
    """Return `(E,)` one arm for each episode, by these `(E, K)` chances."""
    luck = uniforms(np.array([derived(seed, LOTS) for seed in seeds.tolist()], np.uint64), 1)
    ends = chances.cumsum(axis=1)
    return np.asarray((ends > luck * ends[:, -1:]).argmax(axis=1))


def as_switchbacks(
    experiments: Sequence[Experiment], splits: Sequence[Decision], sizes: Ints, seeds: Seeds
) -> list[Decision]:
    """Return the decisions, with each switchback's split of lots turned into all its `sizes` trials of one arm."""
    decisions = list(splits)
    rows = [row for row, split in enumerate(splits) if split.safeguards and split.safeguards.switchback]
    if not rows:
        return decisions
    all_chances = np.array([splits[row].trials for row in rows]) / LOTS
    for row, chances, arm in zip(rows, all_chances, drawn_arms(all_chances, seeds[rows]).tolist(), strict=True):
        split = splits[row]
        is_kept_out = np.isin(split.reasons, KEPT_OUT) & (split.trials == 0)
        earlier = experiments[row].terms.earlier_draw
        if earlier is not None and not is_kept_out[earlier.arm]:
            arm, chances = earlier
        trials = np.zeros_like(split.trials)
        trials[arm] = sizes[row]
        reasons = np.where(is_kept_out, split.reasons, NOT_DRAWN)
        reasons[arm] = DRAWN
        decisions[row] = replace(split, trials=trials, reasons=reasons, floor=0, chances=chances)
    return decisions
