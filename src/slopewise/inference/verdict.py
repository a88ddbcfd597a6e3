"""Whether an arm has won, what stopping now would risk, and how long there is to go."""

import math
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, stdtr

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.inference.belief import Belief
from slopewise.inference.counts import rows_of
from slopewise.inference.dispersion import EXCESSES
from slopewise.inference.likelihood import Likelihood
from slopewise.inference.normals import COARSE
from slopewise.model.arms import GAUSSIAN
from slopewise.model.families import reward_variance

WINS = "wins"
STOP = "stop"
GO_ON = "go on"
NEAR_ENOUGH = 0.01  # the expected loss over which going on is always worth while
WORTH_WHILE = 0.001  # the share of the best value that as many trials again must be expected to gain
WITHIN_LIMITS = 0.975  # the chance that the arm to keep must have of being so
LIKELY_BEST = 0.95  # the chance that a winner must have of being the best
# A winner must lead every rival by z standard errors, where z² = FIRST_BAR + the log of how far the variance of their
# difference has shrunk. That is a fixed Bayes factor against a tie, which looking again and again does not wear down.
FIRST_BAR = 3.0  # less calls winners sooner, and calls more ties
# A prior without units says nothing of how far arms differ. That log is then at least FLOATING_LOG, and more if it is
# so for arms that differ by FLOATING_SHARE of one trial's variance.
FLOATING_LOG = 7.0
FLOATING_SHARE = 0.02
FEWEST_SWITCHBACKS = 14  # periods; with fewer, one arm may have had all the weekends by chance
SWITCHBACK_LOG = 5.0  # the least of that log in a switchback, whose every look has only one result more
CREDIBLE = 1e-5  # the least chance of an excess dispersion that is allowed for
TAIL = 0.01  # a lead's lower tail is extended through these two quantiles of its draws
SHOULDER = 0.16
MULTIPLES = 2.0 ** np.arange(-4, 28, 0.5)  # of the trials so far, among which the number still needed is sought


class Waits(IntEnum):
    """What keeps an episode going that could otherwise end."""

    NOTHING = 0
    ALARM = 1
    NO_DATA = 2
    LIMIT = 3  # the best arm is not known to keep within the limits
    UNTRIED = 4
    TOO_SOON = 5
    WORTH_IT = 6  # as many trials again are expected to improve the choice
    SWITCHBACKS = 7  # it has had too few such periods


class Contest(NamedTuple):
    """What a verdict needs beside the belief."""

    gains: Floats  # (E, K) signed payoffs
    rivals: Bools  # (E, K) the arms that could be kept
    withdrawn: Bools  # (E, K) those that get no more trials; nothing waits for them, but a winner must beat them
    best: Ints  # (E,) the one of best estimated value
    breaking: Floats  # (E,) the chance that the best breaks a limit
    has_barred: Bools  # (E,) whether a limit keeps out some arm that is on offer
    is_alarmed: Bools  # (E,)
    is_too_soon: Bools  # (E,) to stop without a winner


class Verdicts(NamedTuple):
    """Arrays are `(E,)` unless marked."""

    wins: Bools
    stops: Bools  # going on is not worth it, though no arm has won
    waits_for: Ints  # a Waits
    expected_loss: Floats  # as a share of the best value; NaN while some rival is unknown
    risk: Floats  # the loss that has one chance in 20 of being passed
    more_trials: Floats  # about how many it takes to stop; NaN where that cannot be estimated
    lead: Floats  # over the nearest rival, as a share of the lead that would settle it
    chances: Floats  # (E, K) of being the best

    def outcomes(self) -> list[str]:
        outcomes: list[str] = np.select([self.wins, self.stops], [WINS, STOP], GO_ON).tolist()
        return outcomes


def judge(belief: Belief, likelihood: Likelihood, contest: Contest, draws: Floats) -> Verdicts:
    """Return each episode's verdict, from the belief that has its own evidence alone. `draws` are that belief's."""
    episodes = np.arange(len(draws))
    rivals = contest.rivals
    is_tried = belief.trials > 0
    is_best_tried = is_tried[episodes, contest.best]
    is_alone = rivals.sum(axis=1) == 1
    is_judged = (belief.known | ~rivals).all(axis=1) & ~is_alone

    chances, loss, risk = _chances_and_losses(belief, contest, draws, is_judged=is_judged, is_alone=is_alone)

    has_others = ~is_alone | contest.withdrawn.any(axis=1)
    lead = np.where(~has_others & is_best_tried & contest.has_barred, math.inf, 0.0)
    may_win = (is_judged | is_alone) & has_others & is_best_tried
    rows = np.flatnonzero(may_win & (chances[episodes, contest.best] >= LIKELY_BEST))
    if len(rows):
        lead[rows] = _leads(rows_of(belief, rows), rows_of(likelihood, rows), rows_of(contest, rows), draws[rows])

    waits = _obstacles(likelihood, contest, is_tried)
    is_open = (is_judged | (is_alone & has_others)) & (lead < 1) & (waits == Waits.NOTHING)
    could_stop = is_open & (loss < NEAR_ENOUGH)
    waits[could_stop & contest.is_too_soon] = Waits.TOO_SOON
    waits[could_stop & (rivals & ~is_tried).any(axis=1)] = Waits.UNTRIED

    more_trials = np.full(len(draws), math.nan)
    rows = np.flatnonzero(is_open & (loss >= NEAR_ENOUGH))
    if len(rows):
        more_trials[rows] = _Outlook(belief, likelihood, contest, draws, rows).trials_to_stop(chances[rows])
    rows = np.flatnonzero(could_stop & (waits == Waits.NOTHING))
    if len(rows):
        again = belief.trials[rows].sum(axis=1) * likelihood.dispersion[rows]
        gain = _Outlook(belief, likelihood, contest, draws, rows).gain_from(again[:, None] * chances[rows])
        waits[rows[gain >= WORTH_WHILE]] = Waits.WORTH_IT
        more_trials[rows] = np.where(gain >= WORTH_WHILE, again, math.nan)

    wins = (waits == Waits.NOTHING) & (lead >= 1)
    stops = (waits == Waits.NOTHING) & ~wins & (loss < NEAR_ENOUGH)
    return Verdicts(
        wins=wins,
        stops=stops,
        waits_for=waits,
        expected_loss=loss,
        risk=risk,
        more_trials=more_trials,
        lead=lead,
        chances=chances,
    )


def quantiles(draws: Floats, *shares: float) -> list[Floats]:
    """Return these quantiles along the last axis. It sorts `draws` in place."""
    draws.sort(axis=-1)
    found = []
    for share in shares:
        place, fraction = divmod(share * draws.shape[-1] - 0.5, 1)
        found.append(draws[..., int(place)] + fraction * (draws[..., int(place) + 1] - draws[..., int(place)]))
    return found


def _chances_and_losses(
    belief: Belief, contest: Contest, draws: Floats, *, is_judged: Bools, is_alone: Bools
) -> tuple[Floats, Floats, Floats]:
    """Return `(E, K)` the chances of being best, and `(E,)` the expected loss and the risk of keeping the best arm.

    The last two are 0 for an arm that is alone, and NaN in any other episode that cannot be judged.
    """
    values = contest.gains[:, :, None] * draws
    values[~(contest.rivals & belief.known)] = -math.inf
    tops = values.max(axis=1)
    chances = _chances_of_best(values, tops, contest.rivals, belief.known)

    loss = np.where(is_alone, 0.0, math.nan)
    risk = loss.copy()
    rows = np.flatnonzero(is_judged)
    loss[rows], risk[rows] = _losses(tops[rows], values[rows, contest.best[rows]])
    return chances, loss, risk


def _obstacles(likelihood: Likelihood, contest: Contest, is_tried: Bools) -> Ints:
    """Return `(E,)` the first of the Waits that rule out both a win and a stop; NOTHING where none applies."""
    rules = {
        Waits.ALARM: contest.is_alarmed,
        Waits.NO_DATA: ~(is_tried & contest.rivals).any(axis=1),
        Waits.SWITCHBACKS: (likelihood.switchbacks > 0) & (likelihood.switchbacks < FEWEST_SWITCHBACKS),
        Waits.LIMIT: contest.breaking > 1 - WITHIN_LIMITS,
    }
    return np.select(list(rules.values()), list(rules), Waits.NOTHING)


def _chances_of_best(values: Floats, tops: Floats, rivals: Bools, known: Bools) -> Floats:
    """Return `(E, K)` each arm's chance of being best. A rival of which nothing is known has an even share."""
    wins = np.count_nonzero(values == tops[:, None, :], axis=2) * (rivals & known)
    even_shares = (rivals & ~known) / rivals.sum(axis=1, keepdims=True)
    left = 1 - even_shares.sum(axis=1, keepdims=True)
    return np.asarray(even_shares + left * wins / np.maximum(wins.sum(axis=1, keepdims=True), 1))


def _losses(tops: Floats, kept: Floats) -> tuple[Floats, Floats]:
    """Return the expected loss and the risk, from draws of the best value and of the kept arm's."""
    losses = (tops - kept) / np.maximum(np.abs(tops).mean(axis=1, keepdims=True), 1e-300)
    return losses.mean(axis=1), quantiles(losses, 0.95)[0]


def _leads(belief: Belief, likelihood: Likelihood, contest: Contest, draws: Floats) -> Floats:
    """Return the best arm's lead over its nearest rival, as a share of the bar that it has to pass."""
    episodes = np.arange(len(draws))
    values = contest.gains[:, :, None] * draws
    others = contest.rivals | contest.withdrawn
    others[episodes, contest.best] = False
    leads = np.where(others[:, :, None], values[episodes, contest.best, None] - values, 0.0)
    tail, shoulder = quantiles(leads, TAIL, SHOULDER)
    errors = (shoulder - tail) / (ndtri(SHOULDER) - ndtri(TAIL))
    z = tail / np.maximum(errors, 1e-6 * np.abs(tail) + 1e-300) - ndtri(TAIL)

    trials = belief.trials * likelihood.trial_worth[:, None]
    learned = np.log1p(trials / belief.prior_trials)
    if belief.is_floating and belief.family == GAUSSIAN:
        learned = np.maximum(np.log1p(trials * FLOATING_SHARE), FLOATING_LOG)
    learned = np.maximum(learned, SWITCHBACK_LOG * (likelihood.switchbacks[:, None] > 0))
    # A difference is known as well as its less known arm.
    bars = np.sqrt(FIRST_BAR + np.minimum(learned, learned[episodes, contest.best, None]))
    nearest = np.where(others, z / bars, math.inf).argmin(axis=1)
    z_without_excess = z[episodes, nearest] * np.sqrt(likelihood.excess_applied)

    # The excess dispersion is uncertain too, which gives the lead a heavier tail.
    chances = np.where(likelihood.excess_chances > CREDIBLE, likelihood.excess_chances, 0.0)
    chance_behind = (chances * ndtr(-z_without_excess[:, None] / np.sqrt(EXCESSES))).sum(axis=1)
    cautious_z = -ndtri(np.clip(chance_behind, 1e-300, 0.5))
    # Where single trials show their variance, and no second period could show more, none is supposed.
    is_plain = (likelihood.freedom < 1) & (chances[:, 0] > 0.9)
    z = np.where(is_plain, z_without_excess, cautious_z)

    # A switchback's few periods also have to tell how much periods differ, as in Student's test.
    freedom = np.maximum(likelihood.switchbacks - np.count_nonzero(belief.trials, axis=1), 1)
    z = np.where(likelihood.switchbacks > 0, -ndtri(stdtr(freedom, -z)), z)
    return np.asarray(z / bars[episodes, nearest])


class _Outlook:
    """What further trials are expected to teach some episodes, whose rivals are all known.

    Once a share of an arm's variance has been learned, its estimate will lie as draws do that keep that share of it.
    """

    def __init__(self, belief: Belief, likelihood: Likelihood, contest: Contest, draws: Floats, rows: Ints) -> None:
        rivals = contest.rivals[rows]
        means = np.where(rivals[:, :, None], draws[rows, :, ::COARSE], 0.0)
        centres = means.mean(axis=2)
        departures = means - centres[:, :, None]
        noise = reward_variance(belief.family, centres, belief.variance[rows, None])
        noise = noise * (likelihood.dispersion / likelihood.trial_worth)[rows, None]
        variances = np.einsum("ekd,ekd->ek", departures, departures) / departures.shape[2]
        # What is known of each arm so far, as a number of trials.
        self._learned = np.where(rivals, np.maximum(noise, 1e-300) / np.maximum(variances, 1e-30 * noise + 1e-300), 1.0)
        self._centres = np.where(rivals, contest.gains[rows] * centres, -math.inf)
        self._departures = contest.gains[rows, :, None] * departures
        tops = (self._centres[:, :, None] + self._departures).max(axis=1)
        self._unit = np.maximum(np.abs(tops).mean(axis=1), 1e-300)
        self._whole_gain = (tops.mean(axis=1) - self._centres.max(axis=1)) / self._unit

    def gain_from(self, trials: Floats) -> Floats:
        """Return the share of the best value that is gained by choosing after `(E, K)` more trials."""
        kept_share = np.sqrt(trials / (self._learned + trials))
        foreseen = self._centres[:, :, None] + kept_share[:, :, None] * self._departures
        return np.asarray((foreseen.max(axis=1).mean(axis=1) - self._centres.max(axis=1)) / self._unit)

    def trials_to_stop(self, chances: Floats) -> Floats:
        """Return about how many bring the expected loss near enough, if they go to the arms that may yet be best."""
        too_few = np.full(len(chances), -1)
        enough = np.full(len(chances), len(MULTIPLES) - 1)
        for _ in range(len(MULTIPLES).bit_length() - 1):  # bisection
            middle = (too_few + enough) // 2
            is_enough = self._whole_gain - self.gain_from(MULTIPLES[middle, None] * self._learned) < NEAR_ENOUGH
            enough = np.where(is_enough, middle, enough)
            too_few = np.where(is_enough, too_few, middle)
        needing_trials = chances / chances.max(axis=1, keepdims=True)
        return np.asarray(MULTIPLES[enough] * (self._learned * needing_trials).sum(axis=1))
