"""Whether an arm has won, what stopping now would cost, and how long there is to go."""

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
NEAR_ENOUGH = 0.01  # the expected loss under which going on is not worth while
# A winner must lead every rival by z standard errors, where z² = FIRST_BAR + the log of how far the variance of their
# difference has shrunk. That is a fixed Bayes factor against a tie, which looking again and again does not wear down.
FIRST_BAR = 3.0  # less calls winners sooner, and calls more ties
_NORMAL = NormalDist()
_TAIL, _SHOULDER = 0.01, 0.16  # the quantiles through which a lead's lower tail is extended


@dataclass(frozen=True)
class Verdict:
    best: int
    outcome: str
    expected_loss: float
    more_trials: int | None
    lead: float  # over the nearest rival, as a share of the lead that would settle it
    draws: Floats  # (draws, K) means
    chances: Floats  # (K,) of being the best
    dispersion: float
    spread: float
    effects: Floats  # (2, periods) see `Adjusted`


def judge(belief: Belief, restated: Adjusted, allowed: Bools, best: int) -> Verdict:
    draws = belief.draws()
    values = (gains(belief.arms) * draws)[:, allowed]
    place, chances, known = int(allowed[:best].sum()), np.zeros(len(allowed)), not np.isnan(values).any()
    chances[allowed] = _chances_of_best(values)
    loss, lead, more = 0.0 if len(values.T) == 1 else math.nan, math.inf if len(values.T) == 1 else 0.0, None
    if known and len(values.T) > 1:
        tops = values.max(axis=1)
        loss = float((tops - values[:, place]).mean() / max(np.abs(tops).mean(), 1e-300))
        if belief.trials[best] > 0 and chances[best] >= 0.95:
            lead = _lead(belief, restated, allowed, values, place)
    outcome = WINS if lead >= 1 else STOP if loss < NEAR_ENOUGH and belief.trials.any() else GO_ON
    if outcome == GO_ON and known:
        more = _more_trials(belief, draws[::4, allowed], values[::4], chances[allowed], restated.dispersion[0])
    return Verdict(
        best,
        outcome,
        loss,
        more,
        lead,
        draws,
        chances,
        restated.dispersion[0] or 1.0,
        restated.spread[0],
        restated.effects[0],
    )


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
    # A difference is known as well as its less known arm.
    learned = np.log1p(belief.trials * belief.prior_variances())[allowed]
    learned = np.minimum(np.delete(learned, best), learned[best])
    bars = np.sqrt(FIRST_BAR + learned)
    rival = int((z / bars).argmin())
    # The dispersion is uncertain too, which gives the lead a heavier tail.
    excesses, applied = restated.excesses[0], restated.excesses[0] @ EXCESSES if restated.spread[0] else 1.0
    chance = sum(p * _NORMAL.cdf(-z[rival] * math.sqrt(applied / e)) for p, e in zip(excesses, EXCESSES, strict=True))
    return float(-_NORMAL.inv_cdf(min(max(chance, 1e-300), 0.5)) / bars[rival])


def _more_trials(belief: Belief, draws: Floats, values: Floats, chances: Floats, dispersion: float) -> int:
    """About how many until the expected loss is near enough, if they go to the arms that may yet be the best.

    Once a share of the variance has been learned, the estimates will lie as draws do that keep that share of it.
    """
    centres, tops = values.mean(axis=0), values.max(axis=1)
    for multiple in 2.0 ** np.arange(-4, 24, 0.5):  # of the information so far
        foreseen = centres + math.sqrt(multiple / (1 + multiple)) * (values - centres)
        if tops.mean() - foreseen.max(axis=1).mean() < NEAR_ENOUGH * np.abs(tops).mean():
            break
    noise = np.array([reward_variance(belief.family, mean, belief.variance) for mean in draws.mean(axis=0)])
    known = max(dispersion, 1.0) * noise / np.maximum(draws.var(axis=0), 1e-300)  # as trials
    return int(float(f"{max(multiple * known @ (chances / chances.max()), 1.0):.1e}") + 0.5)
