"""Putting a prior to the test, on episodes that it was not fitted to."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from slopewise.beliefs.basis import RANK
from slopewise.beliefs.belief import Belief
from slopewise.beliefs.prior import Placing, broad_prior, joined
from slopewise.compiled.types import Bools, Floats
from slopewise.episode.rehearsal import SINGLE, Pace, rehearse
from slopewise.model.families import latents_of
from slopewise.model.features import NO_FEATURES
from slopewise.model.history import History, distinct_arms, noise_variance
from slopewise.model.payoffs import paid
from slopewise.model.transfer import Mixture, Transfer, Typical
from slopewise.policies.auto import Auto
from slopewise.policies.simulator import world_of
from slopewise.transfer.base import widest
from slopewise.transfer.curves import CurveFit, Gaussian
from slopewise.transfer.features import featured_prior, useful_features
from slopewise.transfer.forest import encoded, predict
from slopewise.transfer.placing import placed_all
from slopewise.transfer.prior import inherited

FORMS = ("smooth", "joint")
# More replays tell a smaller harm from chance, and make every fit slower.
REPLAY_WORK, MOST_REPLAYS, MOST_ROUNDS = 20_000, 24, 20_000
MOST_BATCHES = 3  # in a replay of an episode that came in periods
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
    playable, narrow = [fit.gaussian()], [fit.gaussian(widened=False)]
    playable, narrow = [*playable, fit.free().gaussian()], [*narrow, fit.gaussian(widened=False)]

    def rivals(
        parts: Sequence[Gaussian], more: Callable[[list[Mixture]], list[Mixture]]
    ) -> list[tuple[Placing, Mixture]]:
        """For each held-out episode, these parts and the broad one at its arms, with even odds."""
        prior, found = fit.prior(parts, [1.0] * (len(parts) + 1)), {}
        for arms in distinct_arms(held):
            singles = more((placing := Placing(prior, arms)).parts())
            found[id(arms)] = placing, joined(singles, [1.0] * len(singles))
        return [found[id(own.arms)] for own in held.pasts]

    def beliefs(priors: Iterable[Mixture]) -> list[Belief]:
        return [Belief(own.arms, prior, own.counts, variance) for own, prior in zip(held.pasts, priors, strict=True)]

    scores = np.array(
        [belief.log_evidence for belief in beliefs(prior for _, prior in rivals(narrow, _with_unrelated))]
    )
    gains = _hedged(scores[:, :2] - scores[:, [2 + scores[:, 2:].sum(axis=0).argmax()]])
    best = int(gains.sum(axis=0).argmax())
    gain, error = _average(gains[:, best])
    unlike = float((scores[:, 3] > scores[:, best] + 2).sum() / (len(held) + 1))
    figures: dict[str, float | str | None] = {"gain": gain, "gain_error": error}

    features = []
    if featured := past.features and featured_prior(past, fit):
        forest, part = featured
        placings, priors = zip(*rivals([part, playable[best], narrow[1]], list), strict=True)
        shifts = map(Placing.at_arms, placings, predict(forest, encoded(forest.columns, held.features, len(held))))
        shifted = (
            p._replace(centres=p.centres + np.outer([1, 0, 0, 0], s)) for p, s in zip(priors, shifts, strict=True)
        )
        evidence = np.array([belief.log_evidence for belief in beliefs(shifted)])
        # They must also beat a prior as narrow as theirs, or its narrowness alone would pass for their doing.
        more, doubt = min(_average(_hedged(evidence @ rival)) for rival in ([1, -1, 0, 0], [1, 0, -1, 0]))
        if more > FEATURE_PROOF * doubt:
            seen = [latents_of(own.family, own.means) - own.prior.centres[1] for own in beliefs(priors)]
            features = useful_features(forest, held, placings, seen)
        figures |= {"feature_gain": more, "features": ", ".join(features) or None}
    if features:  # which may be all that makes episodes alike
        return Trial(FORMS[best], unlike, features, None, figures)
    if gain <= error:
        return Trial(FORMS[best], unlike, [], "past episodes do not predict one another", figures)
    saved, doubt = _replayed(held, inherited("auto", past, fit, [playable[best]], unlike), fit, variance)
    fault = "replays of held-out episodes lost more with it than without" if saved < -HARM * doubt else None
    return Trial(FORMS[best], unlike, [], fault, figures | {"saved": saved, "saved_error": doubt})


def _with_unrelated(parts: list[Mixture]) -> list[Mixture]:
    """Before the broad part, one as wide in which arms say nothing of one another."""
    broad = parts[-1]
    variances = broad.nuggets + (broad.factors**2).sum(axis=2)
    return [*parts[:-1], broad._replace(factors=np.zeros_like(broad.factors), nuggets=variances * 0.65), broad]


def _hedged(gains: Floats) -> Floats:
    """The policy hedges a prior with a broader one, so one strange episode costs it only so many nats."""
    return np.asarray(np.logaddexp(gains + math.log(0.9), math.log(0.1)))


def _average(values: Floats) -> tuple[float, float]:
    return float(values.mean()), float(values.std() / math.sqrt(len(values)))


def _replayed(held: History, transfer: Transfer, fit: CurveFit, variance: float) -> tuple[float, float]:
    """The share of regret that the transfer saves at the usual horizon and pace, and its standard error.

    Each replay takes what the episode's own counts say for the truth, and offers only the arms that it tried.
    """
    width, typical = widest(held), transfer.part(Typical) or Typical()
    count = min(REPLAY_WORK // (width * min(width, RANK)), MOST_REPLAYS, len(held))
    if count < 4:
        return 0.0, 0.0
    rounds = math.ceil(min(typical.horizon, MOST_ROUNDS))
    pace = Pace(math.ceil(max(typical.batch, rounds / MOST_BATCHES))) if typical.batch else SINGLE
    words, pasts = np.arange(1, 2 if pace.batch else 3, dtype=np.uint64), held.pasts[-count:]
    regrets, unaided = np.zeros((count, 2)), Transfer("none", learned=(typical,))
    aided = placed_all(transfer, [past.arms for past in pasts], [NO_FEATURES] * count)
    for row, (past, own) in enumerate(zip(pasts, aided, strict=True)):
        arms = paid(past.arms, past.payoff)
        truth = Belief(arms, broad_prior(arms, fit.centre, fit.scale), past.counts, variance).means
        world = world_of(arms, truth, words + np.uint64(2 * row), np.array([rounds]), variance, past.counts[0] > 0)
        regrets[row] = [rehearse(arms, Auto(), rival, world, pace)[0].regret.mean() for rival in (own, unaided)]
    saved, error = _average(regrets[:, 1] - regrets[:, 0])
    whole = float(regrets[:, 1].mean()) or 1.0
    return saved / whole, error / whole
