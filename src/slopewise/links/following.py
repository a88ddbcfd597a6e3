"""An episode that follows changes, as one link does: a chooser with the rules of a Fleet's links."""

import math
from dataclasses import dataclass

import numpy as np

from slopewise.compiled.types import Bools, Floats
from slopewise.episode.chooser import Chooser
from slopewise.episode.decision import Decision, Request
from slopewise.episode.safeguards import room_of
from slopewise.episode.state import EpisodeState
from slopewise.episode.terms import Terms
from slopewise.links.changes import MEMORY, changed, ends_outage, forget
from slopewise.links.light import CHANCES, Light, Rates, rates_of
from slopewise.links.lone import calm_choice, count_change, moving_chances, moving_choice, prepare, time_call, worth_of
from slopewise.links.probing import Prober
from slopewise.links.tracking import Tracks, fresh_tracks
from slopewise.model import checks
from slopewise.model.arms import Arms, family_code, mean_range
from slopewise.model.counts import add_outcomes_quickly
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName
from slopewise.model.outcomes import Outcome
from slopewise.model.periods import START
from slopewise.model.transfer import NOTHING, Transfer
from slopewise.policies.auto import Auto
from slopewise.policies.base import Policy
from slopewise.policies.picks import GUARD, PROMISING, Pick

NEEDS_FOLLOWING = "`now` and `hint` need `detect_changes`, and an episode without periods"
LARGEST = 1e100  # of a time or a reading, so that squares stay finite
RECENT_TRIALS = 40.0  # the most that an explanation credits a moving link's estimate with
# Among periods. Faster fading finds an arm that has improved sooner, and keeps trying worse ones.
FADING = 1 / 8  # the most that one period ages the earlier ones by
JUMP_STDS = 4.0  # standard deviations that make a period a break with the past
KEPT_AFTER_JUMP = 0.1  # the share of that past which is kept
JUMP_WINDOW = 32  # periods that the latest is compared with


@dataclass(slots=True)
class Watch:
    """The state with which a Bandit detects changes and forgets old outcomes."""

    faded: Floats  # (3, K) the counts that the policy goes by
    sums: Floats  # (K, 2) the CUSUMs
    tracks: Tracks  # these outlast an episode that a change ends
    unforgotten: float = 0.0
    aged: int = 0  # the periods that the log's clock has taken in
    # A success has followed a long run of failures. That ends the episode, but only once the Bandit counts as a link.
    outage_has_ended: bool = False


def fresh_watch(arms: Arms) -> Watch:
    return Watch(np.zeros((3, len(arms))), np.zeros((len(arms), 2)), fresh_tracks(arms, 1, detect=True))


def link_rates(arms: Arms, transfer: Transfer) -> Rates | None:
    """Return the arms as a link's rates, or None if their rewards do not lie in [0, 1]."""
    if arms.family != "bernoulli":
        return None
    return rates_of(arms, transfer)


class Follower(Chooser):
    """A chooser that forgets and detects changes.

    Only rewards in [0, 1] have losses that come together, or hints. Other families have the clock alone.
    """

    fades = True

    def __init__(
        self, arms: Arms, policy: Policy, transfer: Transfer, state: EpisodeState, seed: int, terms: Terms, watch: Watch
    ) -> None:
        super().__init__(arms, policy, transfer, state, seed, terms=terms)
        self.watch = watch
        self._rates = link_rates(arms, transfer)
        self._plays_as_link = type(policy) in (Auto, Light)  # any other policy was asked for as it is

    def plain_counts(self) -> Floats:
        return self.watch.faded

    def prepare(self, now: float | None, hint: float | None) -> None:
        """Take in the time and a reading, before a choice."""
        watch = self.watch
        time = _checked_time(now)
        if self._has_periods(None):
            raise InputError(NEEDS_FOLLOWING)
        reading = math.nan
        if not (hint is None or hint != hint):  # NaN, which differs from itself, stands for none too
            reading = checks.number(hint, "hint", -LARGEST, LARGEST)
        if not math.isnan(reading) and (self._rates is None or self.arms.goal != "max"):
            raise InputError("a hint is for rewards in [0, 1] whose goal is 'max'")
        if self._rates is not None:
            prepare(self._rates, watch.tracks, watch.faded, time, reading)
        elif now is not None:
            time_call(watch.tracks.state, watch.faded, time, False)

    def pick(self, allowed: Bools | None) -> Pick:
        rates = self._rates
        if rates is None or self.by_period or not self._plays_as_link:
            return super().pick(allowed)
        tracks = self.watch.tracks
        mask = self.offered if allowed is None else allowed
        prober = Prober(0, self.watch.faded, rising=self.watch.sums[:, 0], pending=self.state.pending, limit=1.0)
        if tracks.left[0] > 0:
            arm = moving_choice(rates, tracks, prober, mask)
            if arm >= 0:
                return arm, 1, PROMISING
        chosen, hold, reason = super().pick(allowed)
        arm, hold = calm_choice(rates, tracks, prober, chosen, hold, mask)
        if arm != chosen:
            reason = GUARD
        return arm, hold, reason

    def split(self, n: int, request: Request, allowed: Bools | None) -> Decision:
        room_of([self], np.array([checks.whole(n, "n")]), request, allowed)  # refuse before anything fades
        self._fade()
        return super().split(n, request, allowed)

    def observe(self, arm: int, outcome: Outcome, period: AnyName, now: float | None) -> tuple[Outcome, bool]:
        """Return an outcome's worth in independent trials, and whether it belongs to a new episode.

        This updates the change detector, so call it once for each outcome.
        Among periods a jump may be the day's, so there it only makes the earlier periods fade.
        """
        watch = self.watch
        (trials, total, scatter) = outcome
        time = _checked_time(now)
        if now is not None and self._has_periods(period):
            raise InputError(NEEDS_FOLLOWING)
        if not trials or self._has_periods(period):
            return outcome, False
        variance = self.player.variance()
        if now is not None and self._rates is None:
            time_call(watch.tracks.state, watch.faded, time, True)
        if self._rates is not None and (trials > 1 or now is not None or watch.tracks.left[0] > 0):
            share = worth_of(self._rates, watch.tracks, watch.faded, arm, trials, total, time) / trials
            trials = share * trials
            total = share * total
            scatter = share * scatter
        seen = watch.faded[0, arm], watch.faded[1, arm]
        over = changed(family_code(self.arms), variance, *seen, watch.sums[arm], trials, total)
        watch.tracks.unprobed[0] += 1
        if self._rates and self._rates.trended and ends_outage(watch.faded, total):
            watch.outage_has_ended = True
        if watch.outage_has_ended and watch.tracks.state[0].is_link:
            over = True
        if over and self._rates:
            count_change(self._rates, watch.tracks, watch.faded)
        return (trials, total, scatter), over

    def record(self, arm: int, outcome: Outcome, period: AnyName = None, worth: Outcome | None = None) -> None:
        watch = self.watch
        log = self.state.log
        if period is not None and outcome[0] and log.find(period) is None:
            self._fade()
        super().record(arm, outcome, period)
        if watch.tracks.left[0] > 0:  # a tracked link decides afresh
            self.end_hold()
        if not log.count:
            watch.unforgotten = forget(watch.faded, watch.unforgotten, outcome[0])
            _add_faded(self.arms, watch.faded, self.state.counts, arm, worth or outcome)

    def grounds(self) -> tuple[Floats, Transfer]:
        if self._plays_as_link and not self.by_period:
            recent = self._recent_counts()
            if recent is not None:
                return recent, NOTHING  # history has had its say in the margins
        return super().grounds()

    def _recent_counts(self) -> Floats | None:
        """Return `(3, K)` counts that stand for the margins' estimates, or None if margins do not choose.

        They leave a failing rate before a change can be detected, so the episode's own counts may be out of date.
        Their guesses at rates that the episode has not sent are left out.
        """
        rates = self._rates
        watch = self.watch
        if rates is None or watch.tracks.left[0] <= 0 or not watch.faded[0].any():
            return None
        if not moving_chances(rates, watch.tracks, watch.faded):
            return None
        counts = np.zeros_like(watch.faded)
        counts[0] = np.minimum(watch.faded[0], RECENT_TRIALS)
        counts[1, rates.order] = counts[0, rates.order] * rates.scratch[CHANCES]
        return counts

    def _has_periods(self, period: AnyName) -> bool:
        return bool(self.state.log.count or self.state.log.open != START or period is not None)

    def _fade(self) -> None:
        """Age what came before the periods that have ended since the last call. A jump in level ages it far more."""
        log = self.state.log
        watch = self.watch
        self.flush()
        if watch.aged == log.count:
            return
        likelihood = self.panel().likelihood
        latest = slice(max(log.count - JUMP_WINDOW, 0), log.count)
        effects = likelihood.effects[0, latest]
        if log.ages is None:
            log.ages = np.full(log.count, log.clock)
        log.clock += float(np.minimum(log.counts[watch.aged :, 0].sum(axis=1) / MEMORY, FADING).sum())
        watch.aged = log.count
        if len(effects) > 3:
            usual_gap = math.hypot(effects[:-1].std(), likelihood.effect_errors[0, log.count - 1])
            if abs(effects[-1] - effects[:-1].mean()) > JUMP_STDS * usual_gap:
                log.ages[-1] -= math.log(KEPT_AFTER_JUMP)
                log.clock -= math.log(KEPT_AFTER_JUMP)
        self.forget_panel()


def _add_faded(arms: Arms, faded: Floats, whole: Floats, arm: int, outcome: Outcome) -> None:
    """Add to counts that have faded. A late outcome has faded as far as its arm's trials have."""
    if outcome[0]:
        add_outcomes_quickly(faded, arm, *outcome)
    elif outcome[1]:
        mean = faded[1, arm] / faded[0, arm] + outcome[1] / whole[0, arm]
        faded[1, arm] = faded[0, arm] * np.clip(mean, *mean_range(arms.family))


def _checked_time(now: object) -> float:
    if now is None:
        return math.nan
    return checks.number(now, "now", -LARGEST, LARGEST)
