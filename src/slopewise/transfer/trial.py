"""Putting a prior to the test, on episodes that it was not fitted to."""

import math
from typing import NamedTuple

import numpy as np

from slopewise.beliefs.belief import Belief
from slopewise.beliefs.broad import RANK, joined
from slopewise.compiled.types import Bools, Floats
from slopewise.model.arms import paid
from slopewise.model.history import History, counts_of, noise_variance, payoffs_of
from slopewise.model.transfer import Mixture, Transfer, Typical
from slopewise.policies.auto import Auto
from slopewise.policies.simulator import play, world_of
from slopewise.transfer.curves import CurveFit
from slopewise.transfer.features import departures, featured_prior, useful_features
from slopewise.transfer.forest import encoded, predict
from slopewise.transfer.prior import inherited

FORMS = ("smooth", "joint")
# More replays tell a smaller harm from chance, and make every fit slower.
REPLAY_WORK, MOST_REPLAYS, MOST_ROUNDS = 20_000, 24, 20_000
HARM = 1.5  # standard errors by which replays must show a loss: fewer give up more priors that would have helped
FEATURE_PROOF = 1.0  # standard errors by which features must improve predictions


class Trial(NamedTuple):
    form: str
    unlike: float  # the share of held-out episodes that it fails
    features: list[str]  # those that helped; empty if they did not
    fault: str | None  # why nothing should carry over
    figures: dict[str, float | str | None]


def trial_of(history: History, held_out: Bools) -> Trial:
    past, held = history[np.flatnonzero(~held_out)], history[np.flatnonzero(held_out)]
    fit, variance = CurveFit(past), noise_variance(past)
    broad = fit.broad()
    variances = broad.nuggets + (broad.factors**2).sum(axis=2)
    unrelated = broad._replace(factors=np.zeros_like(broad.factors), nuggets=variances * 0.65)
    playable, narrow = [fit.prior()], [fit.prior(widened=False)]
    playable, narrow = [*playable, fit.free().prior()], [*narrow, fit.prior(widened=False)]
    mixture, episodes = joined([*narrow, unrelated, broad], [1.0] * 4), counts_of(held).swapaxes(0, 1)
    scores = np.array([Belief(held.arms, mixture, counts, variance).log_evidence for counts in episodes])
    gains = _hedged(scores[:, :2] - scores[:, [2 + scores[:, 2:].sum(axis=0).argmax()]])
    best = int(gains.sum(axis=0).argmax())
    gain, error = _average(gains[:, best])
    unlike = float((scores[:, 3] > scores[:, best] + 2).sum() / (len(held) + 1))
    figures: dict[str, float | str | None] = {"gain": gain, "gain_error": error}
    features = []
    if featured := history.features and featured_prior(past, fit):
        forest, prior = featured
        shifts, rivals = (
            predict(forest, encoded(forest.columns, held.features, len(held))),
            joined([prior, playable[best], narrow[1], broad], [1.0] * 4),
        )
        evidence = [
            Belief(
                held.arms, rivals._replace(centres=rivals.centres + np.outer([1, 0, 0, 0], shift)), counts, variance
            ).log_evidence
            for shift, counts in zip(shifts, episodes, strict=True)
        ]
        # They must also beat a prior as narrow as theirs, or its narrowness alone would pass for their doing.
        more, doubt = min(_average(_hedged(np.array(evidence) @ rival)) for rival in ([1, -1, 0, 0], [1, 0, -1, 0]))
        if more > FEATURE_PROOF * doubt:
            features = useful_features(forest, held, departures(history, CurveFit(history))[held_out])
        figures |= {"feature_gain": more, "features": ", ".join(features) or None}
    if features:  # which may be all that makes episodes alike
        return Trial(FORMS[best], unlike, features, None, figures)
    if gain <= error:
        return Trial(FORMS[best], unlike, [], "past episodes do not predict one another", figures)
    saved, doubt = _replayed(held, inherited("auto", past, [playable[best], broad], unlike), broad, variance)
    fault = "replays of held-out episodes lost more with it than without" if saved < -HARM * doubt else None
    return Trial(FORMS[best], unlike, [], fault, figures | {"saved": saved, "saved_error": doubt})


def _hedged(gains: Floats) -> Floats:
    """The policy hedges a prior with a broader one, so one strange episode costs it only so many nats."""
    return np.asarray(np.logaddexp(gains + math.log(0.9), math.log(0.1)))


def _average(values: Floats) -> tuple[float, float]:
    return float(values.mean()), float(values.std() / math.sqrt(len(values)))


def _replayed(held: History, transfer: Transfer, broad: Mixture, variance: float) -> tuple[float, float]:
    """The share of regret that the transfer saves at the usual horizon, and its standard error.

    Each replay takes what the episode's own counts say for the truth, and offers only the arms that it tried.
    """
    arms, typical = held.arms, transfer.part(Typical) or Typical()
    count = min(REPLAY_WORK // (len(arms) * min(len(arms), RANK)), MOST_REPLAYS, len(held))
    if count < 4:
        return 0.0, 0.0
    rivals, regrets = (transfer, Transfer("none", learned=(typical,))), np.zeros((count, 2))
    words, ends = np.arange(1, 3, dtype=np.uint64), np.array([int(min(typical.horizon, MOST_ROUNDS))])
    for row in range(-count, 0):
        own, counts = paid(arms, payoffs_of(held)[row]), counts_of(held)[:, row]
        truth = Belief(arms, broad, counts, variance).means
        world = world_of(own, truth, words + np.uint64(2 * (count + row)), ends, variance, counts[0] > 0)
        regrets[row] = [play(own, Auto(), rival, world).regret.mean() for rival in rivals]
    saved, error = _average(regrets[:, 1] - regrets[:, 0])
    whole = float(regrets[:, 1].mean()) or 1.0
    return saved / whole, error / whole
