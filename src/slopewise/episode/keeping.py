"""Which arm looks best, and which one to keep when an episode ends."""

from collections.abc import Callable, Sequence

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.episode.evidence import support
from slopewise.episode.experiment import Experiment
from slopewise.episode.panel import Panel
from slopewise.episode.safeguards import PROBABLY, breaking_of, over_limit
from slopewise.inference.belief import best_arms
from slopewise.inference.counts import rows_of

CLEARLY_WORSE = 0.05  # the chance of being as good as another, under which an arm is clearly worse


def keepable(among: Bools, breaking: Floats) -> Bools:
    """Return `(E, K)` the arms that are no likelier to break a limit than not; or else the least likely."""
    return among & ~over_limit(breaking, among, 0.5 + 1e-9)


def best_of(experiments: Sequence[Experiment], panel: Panel, among: Bools, breaking: Floats) -> Ints:
    """Return `(E,)` the keepable arm of best estimated value, among those that own evidence has not refuted."""
    seeds = np.array([experiment.seed for experiment in experiments], np.uint64)
    candidates = keepable(among, breaking)
    if panel.belief.has_history:
        candidates &= support(panel, candidates) == 1
    return best_arms(panel.belief, panel.gains, candidates, seeds)


def arms_to_keep(experiments: Sequence[Experiment], panel: Panel, among: Bools) -> list[int]:
    """Return `arm_to_keep` for each experiment, among `(E, K)` arms."""
    breaking = breaking_of(experiments)
    is_tried = among & (panel.belief.trials > 0)
    best = best_of(experiments, panel, among, breaking).tolist()
    best_tried = best_of(experiments, panel, is_tried, breaking).tolist()
    return [
        arm_to_keep(
            experiment,
            among=among[row],
            breaking=breaking[row],
            best=best[row],
            best_tried=best_tried[row],
            is_a_match=may_match(panel, row),
        )
        for row, experiment in enumerate(experiments)
    ]


def may_match(panel: Panel, row: int) -> Callable[[int, int], bool]:
    """Return a test of whether one arm of that episode is not clearly worse than another."""

    def test(arm: int, other: int) -> bool:
        values = panel.gains[row, :, None] * rows_of(panel.own_belief, slice(row, row + 1)).draws()[0]
        return bool((values[arm] >= values[other]).mean() > CLEARLY_WORSE)

    return test


def arm_to_keep(
    experiment: Experiment,
    among: Bools,
    breaking: Floats,
    best: int,
    best_tried: int,
    is_a_match: Callable[[int, int], bool],
) -> int:
    """Return the best arm, unless there is a control and nothing sound speaks for another.

    One that visitors already get gives way only to a clearly better one, so that a price does not go to and fro.
    """
    earlier = experiment.terms.earlier
    if earlier is not None and keepable(among[None], breaking[None])[0, earlier] and is_a_match(earlier, best):
        return earlier
    control = experiment.terms.control
    if control is None or not among[control]:
        return best
    if experiment.state.log.traffic.faulty() or breaking[best] >= PROBABLY:
        return control
    trials = experiment.evidence_counts()[0]
    if trials[best]:
        return best
    if trials[control]:
        return best_tried
    return control


def is_keep_undecided(experiment: Experiment) -> bool:
    """Return whether the episode is closed, and the arm to keep has to be worked out from its results."""
    terms = experiment.terms
    if not terms.closed or terms.kept is not None:
        return False
    return terms.control is not None or bool(experiment.state.counts[0].any())
