"""An episode that follows changes, as one link: the rules of a Fleet's links, on a Watch."""

import math

from slopewise.engine.changes import changed
from slopewise.engine.links import climbing_choice, count_change, prepare, time_record, weigh
from slopewise.episode.state import Watch
from slopewise.model import checks
from slopewise.model.arms import Arms, family_code
from slopewise.model.errors import InputError
from slopewise.model.history import Outcome
from slopewise.model.transfer import Transfer
from slopewise.model.types import Bools
from slopewise.policies.light import rates_of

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
