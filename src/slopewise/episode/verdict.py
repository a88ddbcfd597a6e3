"""Whether an arm has won, what stopping now would risk, and how long there is to go."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from slopewise.beliefs.belief import Belief
from slopewise.beliefs.dispersion import EXCESSES
from slopewise.beliefs.effects import Adjusted
from slopewise.compiled.types import Bools, Floats
from slopewise.model.families import reward_variance
from slopewise.model.payoffs import gains

WINS, STOP, GO_ON = "wins", "stop", "go on"
# What keeps an episode going that could otherwise end.
ALARM, NO_DATA, UNTRIED, LIMIT, TOO_SOON, WORTH_IT = "alarm", "no data", "untried", "limit", "too soon", "worth it"
NEAR_ENOUGH = 0.01  # the expected loss over which going on is always worth while
WORTH_WHILE = 0.001  # the share of the best value that as many trials again must be expected to gain
WITHIN_LIMITS = 0.975  # the chance that the arm to keep must have of being so
# A winner must lead every rival by z standard errors, where z² = FIRST_BAR + the log of how far the variance of their
# difference has shrunk. That is a fixed Bayes factor against a tie, which looking again and again does not wear down.
FIRST_BAR = 3.0  # less calls winners sooner, and calls more ties
# A prior without units says nothing of how far arms differ. The log is then the first of these, or more if it is so for
# arms that differ by the second, a share of one trial's variance.
FLOATING_LOG, FLOATING_SHARE = 7.0, 0.02
CREDIBLE = 1e-5  # the least chance of a dispersion that is allowed for
_NORMAL = NormalDist()
_TAIL, _SHOULDER = 0.01, 0.16  # the quantiles through which a lead's lower tail is extended


@dataclass(frozen=True)
class Verdict:
    best: int
    outcome: str
    waits_for: str  # why it goes on, if not only for want of a lead
    expected_loss: float
    risk: float  # the loss that has one chance in 20 of being passed
    more_trials: int | None
    lead: float  # over the nearest rival, as a share of the lead that would settle it
    draws: Floats  # (draws, K) means
    chances: Floats  # (K,) of being the best


def judge(
    belief: Belief,
    restated: Adjusted,
    allowed: Bools,
    best: int,
    shares: Floats,
    breaking: float = 0.0,
    alarmed: bool = False,
    too_soon: bool = False,
) -> Verdict:
    """`shares` are those that further trials would have, and `breaking` the chance that `best` breaks a limit."""
    draws = belief.draws()
    values = (gains(belief.arms) * draws)[:, allowed]
    place, chances, known = int(allowed[:best].sum()), np.zeros(len(allowed)), not np.isnan(values).any()
    chances[allowed], alone, tried = _chances_of_best(values), len(values.T) == 1, belief.trials > 0
    loss = risk = 0.0 if alone else math.nan
    lead, more = math.inf if alone and tried[best] and tried.sum() > 1 else 0.0, None
    if known and not alone:
        tops = values.max(axis=1)
        losses = (tops - values[:, place]) / max(np.abs(tops).mean(), 1e-300)
        loss, risk = float(losses.mean()), float(np.partition(losses, -len(losses) // 20)[-len(losses) // 20])
        if tried[best] and chances[best] >= 0.95:
            lead = _lead(belief, restated, allowed, values, place)
    waits = ALARM if alarmed else NO_DATA if not tried[allowed].any() else LIMIT * (breaking > 1 - WITHIN_LIMITS)
    if known and not alone and lead < 1 and waits in ("", NO_DATA) and (tried.any() or belief.has_history):
        noise = np.array(
            [reward_variance(belief.family, mean, belief.variance) for mean in draws[::4, allowed].mean(axis=0)]
        )
        learned = (
            max(restated.dispersion[0], 1.0) * noise / np.maximum(draws[::4, allowed].var(axis=0), 1e-300)
        )  # as trials
        if loss >= NEAR_ENOUGH:
            more = _more_trials(values[::4], learned, chances[allowed])
        elif not waits:
            waits = UNTRIED if not tried[allowed].all() else TOO_SOON * too_soon
            again = belief.trials.sum() * max(restated.dispersion[0], 1.0)
            if not waits and _gain_from(values[::4], again * shares[allowed] / learned) >= WORTH_WHILE:
                waits, more = WORTH_IT, _rounded(again)
    outcome = GO_ON if waits else WINS if lead >= 1 else STOP if loss < NEAR_ENOUGH else GO_ON
    return Verdict(best, outcome, waits, loss, risk, more, lead, draws, chances)


def _chances_of_best(values: Floats) -> Floats:
    unknown = np.isnan(values.sum(axis=0))
    values = np.where(unknown, -math.inf, values)
    wins = values == values.max(axis=1, keepdims=True)
    # An arm of which nothing is known has an even share of the chance.
    chances = (wins / wins.sum(axis=1, keepdims=True)).mean(axis=0) * (1 - unknown.mean())
    return np.asarray(np.where(unknown, 1 / len(unknown), chances))


def _lead(belief: Belief, restated: Adjusted, allowed: Bools, values: Floats, best: int) -> float:
    leads = values[:, best, None] - np.delete(values, best, axis=1)
    tail, shoulder = np.quantile(leads, [_TAIL, _SHOULDER], axis=0)
    errors = np.maximum((shoulder - tail) / (_NORMAL.inv_cdf(_SHOULDER) - _NORMAL.inv_cdf(_TAIL)), 1e-300)
    z = np.minimum(tail / errors - _NORMAL.inv_cdf(_TAIL), 1e6)
    learned = np.log1p(belief.trials * belief.prior_variances())
    if belief.sampler.posterior.floating and belief.arms.family == "gaussian":
        learned = np.maximum(np.log1p(belief.trials * FLOATING_SHARE), FLOATING_LOG)
    # A difference is known as well as its less known arm.
    bars = np.sqrt(FIRST_BAR + np.minimum(np.delete(learned[allowed], best), learned[allowed][best]))
    rival = int((z / bars).argmin())
    # The dispersion is uncertain too, which gives the lead a heavier tail.
    excesses, applied = restated.excesses[0], restated.excesses[0] @ EXCESSES if restated.spread[0] else 1.0
    if restated.residuals[0, 1] < 1 and excesses[0] > 0.9:  # single trials show their spread, and nothing shows more
        return float(z[rival] * math.sqrt(applied) / bars[rival])
    pairs = zip(excesses, EXCESSES, strict=True)
    chance = sum(p * _NORMAL.cdf(-z[rival] * math.sqrt(applied / e)) for p, e in pairs if p > CREDIBLE)
    return float(-_NORMAL.inv_cdf(min(max(chance, 1e-300), 0.5)) / bars[rival])


def _gain_from(values: Floats, multiples: Floats | float) -> float:
    """The share of the best value that is gained by choosing after these multiples of each arm's information so far.

    Once a share of the variance has been learned, the estimates will lie as draws do that keep that share of it.
    """
    centres = values.mean(axis=0)
    foreseen = centres + np.sqrt(multiples / (1 + multiples)) * (values - centres)
    return float((foreseen.max(axis=1).mean() - centres.max()) / max(np.abs(values.max(axis=1)).mean(), 1e-300))


def _more_trials(values: Floats, learned: Floats, chances: Floats) -> int:
    """About how many until the expected loss is near enough, if they go to the arms that may yet be the best."""
    whole = _gain_from(values, 1e30)
    for multiple in 2.0 ** np.arange(-4, 24, 0.5):
        if whole - _gain_from(values, multiple) < NEAR_ENOUGH:
            break
    return _rounded(multiple * learned @ (chances / chances.max()))


def _rounded(trials: float) -> int:
    return int(float(f"{max(trials, 1.0):.1e}") + 0.5)
