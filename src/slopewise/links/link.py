"""An episode that follows changes, as one link: the rules of a Fleet's links, on a Watch."""

import math
from copy import deepcopy

import numpy as np

from slopewise.compiled.types import Bools, Floats
from slopewise.episode.state import Watch
from slopewise.links.changes import changed
from slopewise.links.hints import LATEST, READINGS
from slopewise.links.ladder import ESTIMATES, TRIALS
from slopewise.links.light import rates_of
from slopewise.links.network import climbing_choice, count_change, prepare, time_record, weigh
from slopewise.links.tracking import LAYER_WEIGHT
from slopewise.model import checks
from slopewise.model.arms import Arms, family_code
from slopewise.model.errors import InputError
from slopewise.model.history import Outcome
from slopewise.model.transfer import Transfer

LARGEST = 1e100  # of a time or a reading, so that squares stay finite


class Link:
    """Only rewards in [0, 1] have losses that come together, or hints. Other families have the clock alone."""

    def __init__(self, arms: Arms, transfer: Transfer, watch: Watch) -> None:
        self._arms, self._watch, self._radio = arms, watch, arms.family == "bernoulli"
        self._rates = rates_of(arms, transfer) if self._radio else None

    def prepare(self, now: float | None, hint: float | None) -> None:
        watch, time = self._watch, checked_time(now)
        reading = math.nan if hint is None or hint != hint else checks.number(hint, "hint", -LARGEST, LARGEST)
        if reading == reading and (self._rates is None or self._arms.goal != "max"):
            raise InputError("a hint is for rewards in [0, 1] whose goal is 'max'")
        if self._rates is not None:
            prepare(self._rates, watch.tracks, watch.hints, 0, watch.faded, time, reading)
        elif now is not None:
            time_record(watch.tracks, watch.faded, time, False)

    def choice(self, allowed: Bools) -> int:
        """The ladder's, or −1 if the policy is to choose."""
        watch = self._watch
        if self._rates is None or watch.tracks.left[0] <= 0:
            return -1
        return climbing_choice(self._rates, watch.tracks, watch.hints, allowed)

    def recent_counts(self) -> Floats | None:
        """`(3, K)` counts that stand for the ladder's estimates at the latest reading; None if it does not choose.

        It leaves a failing rate before a change can be detected, so the episode's own counts may be out of date.
        Its guesses at rates that were never sent are left out.
        """
        if self._rates is None or self._watch.tracks.left[0] <= 0:
            return None
        rates, watch, counts = self._rates, deepcopy(self._watch), np.zeros_like(self._watch.faded)
        reading = watch.tracks.state[0, LATEST] if watch.tracks.state[0, READINGS] else math.nan
        prepare(rates, watch.tracks, watch.hints, 0, watch.faded, math.nan, reading)
        if climbing_choice(rates, watch.tracks, watch.hints, np.ones(len(self._arms), np.bool_)) < 0:
            return None
        trials = rates.scratch[TRIALS] + LAYER_WEIGHT
        counts[:2, rates.order] = trials, trials * np.minimum(rates.scratch[ESTIMATES], 1)
        sent = watch.tracks.recent[0, 0, 0] > 0
        return counts * sent if sent.any() else None

    def observe(self, arm: int, outcome: Outcome, variance: float, now: float | None) -> tuple[Outcome, bool]:
        """What an outcome is worth in independent trials, and whether it belongs to a new episode."""
        watch, (trials, total, scatter) = self._watch, outcome
        if now is not None:
            time_record(watch.tracks, watch.faded, checked_time(now), True)
        if self._rates is not None and (trials > 1 or watch.tracks.left[0] > 0):
            share = weigh(self._rates, watch.tracks, watch.hints, 0, watch.faded, arm, trials, total) / trials
            trials, total, scatter = share * trials, share * total, share * scatter
        seen = watch.faded[0, arm], watch.faded[1, arm]
        if (over := changed(family_code(self._arms), variance, *seen, watch.sums[arm], trials, total)) and self._rates:
            count_change(self._rates, watch.tracks, watch.faded)
        return (trials, total, scatter), over


def checked_time(now: object) -> float:
    return math.nan if now is None else checks.number(now, "now", -LARGEST, LARGEST)
