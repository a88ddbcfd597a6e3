"""Putting a prior to the test, on episodes that it was not fitted to."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, stdtrit

from slopewise.compiled.types import Bools, Floats
from slopewise.episode.experiment import Experiment
from slopewise.episode.rehearsal import Rehearsal, random_counts
from slopewise.episode.state import fresh_state
from slopewise.inference.basis import RANK
from slopewise.inference.batches import batches
from slopewise.inference.belief import Belief, infer
from slopewise.inference.likelihood import likelihood_of_independent
from slopewise.inference.prior import Placing, broad_priors, joined
from slopewise.model.families import to_latent
from slopewise.model.features import NO_FEATURES
from slopewise.model.history import History, Past, noise_variance
from slopewise.model.payoffs import paid
from slopewise.model.transfer import Forest, Mixture, Transfer, Typical
from slopewise.policies.auto import Auto
from slopewise.transfer.curves import CurveFit, Gaussian
from slopewise.transfer.features import featured_prior, useful_features
from slopewise.transfer.forest import encoded
from slopewise.transfer.placing import placed_all, shifts_at
from slopewise.transfer.prior import inherited
from slopewise.transfer.windows import widest

FORMS = ("smooth", "joint")
# More replays tell a smaller harm from chance, and make every fit slower.
REPLAY_WORK = 20_000  # the budget of all replays, each of which costs its arms × its shapes
MOST_REPLAYS = 24  # episodes
FEWEST_REPLAYS = 4  # episodes, below which none is replayed
MOST_ROUNDS = 20_000  # of one replay
BATCH_ENDS = (0.05, 0.25, 1.0)  # as shares of a replay; short at first, since that is when most is learned
HARM_ERRORS = 1.5  # standard errors by which replays must show a loss: fewer give up more priors that would have helped
FEATURE_PROOF = 1.0  # standard errors by which features must improve predictions


class Trial(NamedTuple):
    """The result of testing a prior on held-out episodes."""

    form: str  # the one of FORMS that predicted them better
    unlike: float  # the share of held-out episodes that it fails
    features: list[str]  # those that helped; empty if they did not
    fault: str | None  # why nothing should carry over
    figures: dict[str, float | str | None]


class _HeldOut:
    """The held-out episodes, in batches of equally many arms. Results come in the order of those batches."""

    def __init__(self, history: History, fit: CurveFit, variance: float) -> None:
        self.history = history
        self.places = list(batches((len(past.arms), len(past.arms) * RANK * 4) for past in history.pasts))
        self._fit = fit
        self._variance = variance
        self._likelihoods = [
            likelihood_of_independent(np.array([history.pasts[place].counts for place in places]))
            for places in self.places
        ]

    def placings(self, parts: Sequence[Gaussian]) -> list[Placing]:
        prior = self._fit.prior(parts, [1.0] * (len(parts) + 1))
        return [Placing(prior, [self.history.pasts[place].arms for place in places]) for places in self.places]

    def beliefs(self, priors: Iterable[Mixture]) -> list[Belief]:
        """Return the belief about each batch, given its prior."""
        return [
            infer(self._fit.family, prior, likelihood, np.full(len(likelihood.trials), self._variance))
            for prior, likelihood in zip(priors, self._likelihoods, strict=True)
        ]

    def log_evidence(self, priors: Iterable[Mixture]) -> Floats:
        """Return `(episodes, parts)` how well each part predicts each episode."""
        return np.concatenate([belief.log_evidence for belief in self.beliefs(priors)])


def trial_of(history: History, held_out: Bools) -> Trial:
    """Fit a prior to the episodes that are not held out, and test it on those that are."""
    past = history[np.flatnonzero(~held_out)]
    variance = noise_variance(past)
    fit = CurveFit(past)
    playable = [fit.gaussian()]
    narrow = [fit.gaussian(widened=False)]
    fit.free()
    playable.append(fit.gaussian())
    narrow.append(fit.gaussian(widened=False))
    held = _HeldOut(history[np.flatnonzero(held_out)], fit, variance)

    best, gain, error, unlike = _compare_forms(held, narrow)
    figures: dict[str, float | str | None] = {"gain": gain, "gain_error": error}

    featured = None
    if past.features:
        featured = featured_prior(past, fit)
    if featured:
        forest, part = featured
        features, figures["feature_gain"] = _helpful_features(held, forest, [part, playable[best], narrow[1]])
        figures["features"] = ", ".join(features) or None
        if features:  # which may be all that makes episodes alike
            return Trial(FORMS[best], unlike, features, None, figures)
    if gain <= error:
        return Trial(FORMS[best], unlike, [], "past episodes do not predict one another", figures)
    transfer = inherited("auto", past, fit, [playable[best]], unlike)
    saved, saved_error = _regret_saved(held, transfer, fit, variance)
    fault = None
    if saved < -HARM_ERRORS * saved_error:
        fault = "replays of held-out episodes lost more with it than without"
    return Trial(FORMS[best], unlike, [], fault, figures | {"saved": saved, "saved_error": saved_error})


def _compare_forms(held: _HeldOut, forms: Sequence[Gaussian]) -> tuple[int, float, float, float]:
    """Score the two forms' priors against priors without history.

    Returns:
        The position of the better form; the nats that it gains on an episode; their standard error; and the share of
        episodes that the broad prior predicts clearly better.
    """
    # The columns are the two forms, and two priors without history: one whose arms are unrelated, and the broad one.
    scores = held.log_evidence(_at_even_odds(_with_unrelated(placing.parts())) for placing in held.placings(forms))
    baseline = 2 + int(scores[:, 2:].sum(axis=0).argmax())
    gains = _hedged(scores[:, :2] - scores[:, [baseline]])
    best = int(gains.sum(axis=0).argmax())
    gain, error = _mean_and_error(gains[:, best])
    unlike = float((scores[:, 3] > scores[:, best] + 2).sum() / (len(scores) + 1))
    return best, gain, error, unlike


def _helpful_features(held: _HeldOut, forest: Forest, parts: Sequence[Gaussian]) -> tuple[list[str], float]:
    """Return the features that improve predictions, if they do, and the nats that they gain on an episode.

    The first of the parts is the prior about what the forest predicts. It has to beat both others: the usual prior,
    and one as narrow as itself, or its narrowness alone would pass for the features' doing.
    """
    placings = held.placings(parts)
    priors = [_at_even_odds(placing.parts()) for placing in placings]

    def shifts(table: Floats) -> list[Floats]:
        return [shifts_at(placing, forest, table[rows]) for placing, rows in zip(placings, held.places, strict=True)]

    shifted = [prior._replace(centres=prior.centres.copy()) for prior in priors]
    table = encoded(forest.columns, held.history.features, len(held.history))
    for prior, shift in zip(shifted, shifts(table), strict=True):
        prior.centres[:, 0] += shift
    scores = held.log_evidence(shifted)
    gain, error = min(_mean_and_error(_hedged(scores[:, 0] - scores[:, rival])) for rival in (1, 2))
    if gain <= FEATURE_PROOF * error:
        return [], gain

    departures = [
        to_latent(belief.family, belief.means) - prior.centres[:, 1]
        for belief, prior in zip(held.beliefs(priors), priors, strict=True)
    ]

    def error_with(table: Floats) -> float:
        pairs = zip(shifts(table), departures, strict=True)
        return float(np.concatenate([np.square(shift - seen).mean(axis=1) for shift, seen in pairs]).mean())

    return useful_features(forest, held.history, error_with), gain


def _at_even_odds(parts: Sequence[Mixture]) -> Mixture:
    return joined(parts, [1.0] * len(parts))


def _with_unrelated(parts: list[Mixture]) -> list[Mixture]:
    """Return the components with one more before the broad one: about as wide, but with independent arms."""
    broad = parts[-1]
    variances = broad.nuggets + np.square(broad.factors).sum(axis=3)
    return [*parts[:-1], broad._replace(factors=np.zeros_like(broad.factors), nuggets=variances * 0.65), broad]


def _hedged(gains: Floats) -> Floats:
    """Return the gains in log evidence of a prior that is mixed with its baseline.

    The policy hedges a prior with a broader one, so one strange episode costs it only so many nats.
    """
    return np.asarray(np.logaddexp(gains + math.log(0.9), math.log(0.1)))


def _mean_and_error(values: Floats) -> tuple[float, float]:
    return float(values.mean()), float(values.std() / math.sqrt(len(values)))


def _regret_saved(held: _HeldOut, transfer: Transfer, fit: CurveFit, variance: float) -> tuple[float, float]:
    """Return the share of regret that the transfer saves at the usual horizon, and its standard error.

    Each replay takes what the episode's own counts say for the truth, and offers only the arms that it tried.
    """
    width = widest(held.history)
    count = min(REPLAY_WORK // (width * min(width, RANK)), MOST_REPLAYS, len(held.history))
    if count < FEWEST_REPLAYS:
        return 0.0, 0.0
    typical = transfer.part(Typical) or Typical()
    rounds = math.ceil(min(typical.horizon, MOST_ROUNDS))
    unaided = Transfer("none", learned=(typical,))
    lists = [[held.history.pasts[place].arms for place in places] for places in held.places]
    truths = held.beliefs(broad_priors(own, fit.centre, fit.scale) for own in lists)
    aided_regret = []
    unaided_regret = []
    for places, truth in zip(held.places, truths, strict=True):
        rows = [row for row, place in enumerate(places) if place >= len(held.history) - count]
        if rows:
            pasts = [held.history.pasts[places[row]] for row in rows]
            aided = placed_all(transfer, [past.arms for past in pasts], [NO_FEATURES] * len(pasts))
            aided_regret += _regrets(pasts, aided, truth.means[rows], rounds, variance)
            unaided_regret += _regrets(pasts, [unaided] * len(pasts), truth.means[rows], rounds, variance)
    saved, error = _mean_and_error(np.subtract(unaided_regret, aided_regret))
    # A few replays estimate their own variance badly, so the error is widened as Student's t would have it.
    error *= math.sqrt(count / (count - 1)) * stdtrit(count - 1, ndtr(HARM_ERRORS)) / HARM_ERRORS
    usual_regret = float(np.mean(unaided_regret)) or 1.0
    return saved / usual_regret, error / usual_regret


def _regrets(
    pasts: Sequence[Past], transfers: Sequence[Transfer], means: Floats, rounds: int, variance: float
) -> list[float]:
    """Return the regret of each episode, played again for so many rounds against these `(E, K)` means."""
    runs = [
        Experiment(
            arms=paid(past.arms, past.payoff),
            policy=Auto(),
            transfer=transfer,
            state=fresh_state(len(past.arms)),
            seed=seed,
            offered=past.counts[0] > 0,
        )
        for seed, (past, transfer) in enumerate(zip(pasts, transfers, strict=True))
    ]
    rehearsal = Rehearsal(runs)
    values = rehearsal.panel().gains * means
    gaps = values.max(axis=1, keepdims=True, where=[run.offered for run in runs], initial=-math.inf) - values
    rng = np.random.default_rng(0)
    regret = np.zeros(len(runs))
    for size in np.diff(np.ceil(rounds * np.array(BATCH_ENDS)), prepend=0):
        trials = rehearsal.split(np.full(len(runs), size, np.int64))
        rehearsal.report(random_counts(pasts[0].arms.family, trials, means, variance, rng))
        regret += (trials * gaps).sum(axis=1)
    return list(regret)
