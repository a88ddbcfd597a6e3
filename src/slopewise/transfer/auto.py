"""The default learner: tries each form of transfer on episodes that it has held out."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from slopewise.beliefs.belief import Belief
from slopewise.beliefs.broad import joined
from slopewise.model import checks
from slopewise.model.arms import gains
from slopewise.model.history import History, counts_of, noise_variance
from slopewise.model.transfer import Bounds, CurvePrior, Mixture, Transfer, noting
from slopewise.model.types import Bools, Floats
from slopewise.transfer.base import Learner, comparable_rows, information, upper_quantile
from slopewise.transfer.curves import CurveFit
from slopewise.transfer.denoised import denoised_slopes
from slopewise.transfer.pairwise import ERRORS, pairwise_rise, rise_quantiles
from slopewise.transfer.prior import broad_part, inherited

# Holding out more judges a transfer more surely, and leaves less to fit it to.
EVERY, MOST_HELD = 4, 24  # every fourth episode is held out, counting back from the latest
FEWEST_TO_JUDGE = 4  # held-out episodes
BETAS = (0.05, 0.1, 0.2, 0.3)
MISSES = 0.15  # the share of held-out episodes that a bound may fail: more gives tighter, riskier bounds
FORMS = {"smooth": "the usual curve, with smooth departures", "joint": "the usual curve, and how arms move together"}


@dataclass(frozen=True)
class AutoTransfer(Learner):
    """Chooses a prior, rise bounds, their beta and margin, or no transfer, from the history itself.

    Args:
        bounds: also learn the slope and pairwise bounds, which only evidence policies use.
    """

    bounds: bool = True

    method = "auto"
    gives = frozenset({Bounds, CurvePrior})

    def __post_init__(self) -> None:
        checks.one_of(self.bounds, "bounds", (True, False))

    def _learn(self, history: History) -> Transfer:
        if len(history.arms) == 1:
            return _declined(history, "there is only one arm")
        held = np.zeros(len(history), np.bool_)
        whole = np.flatnonzero(information(history.trials.sum(axis=1)) == 1)
        if len(whole) >= EVERY:
            held[whole[::-EVERY][:MOST_HELD]] = True
        form, unlike, gain = "joint", 0.0, None
        why = "It is held loosely, since too few episodes could be held out to judge it."
        if held.sum() >= FEWEST_TO_JUDGE:
            form, unlike, gained = _trial(history[np.flatnonzero(~held)], history[np.flatnonzero(held)])
            gain, error = float(gained.mean()), float(gained.std() / math.sqrt(len(gained)))
            result = f"{gain:+.2f} ± {error:.2f} nats an episode against no transfer, over {len(gained)} held out"
            if gain <= error:
                return _declined(history, f"past episodes do not predict one another ({result})")
            why = f"Of the forms tried, it predicted unseen episodes best: {result}."
        fit = CurveFit(history).free() if form == "joint" else CurveFit(history)
        transfer = replace(
            inherited(self.method, history, fit.prior(), unlike),
            notes=(f"Chosen: a prior from {len(history):,} episodes ({FORMS[form]}).", why),
            details={"chosen": "prior", "form": form, "gain": gain},
        )
        if history.arms.trend:
            transfer = noting(transfer, f"The stated {history.arms.trend} trend is applied as well.")
        return _with_bounds(transfer, history, fit, held) if self.bounds else transfer


def _declined(history: History, reason: str) -> Transfer:
    transfer = inherited("auto", history, None)
    return replace(transfer, notes=(f"Chosen: no transfer, because {reason}.",), details={"chosen": "none"})


def _trial(past: History, held: History) -> tuple[str, float, Floats]:
    """The form that predicts `held` best, the share of episodes it fails, and its gain on each."""
    fit, broad = CurveFit(past), broad_part(past)
    variances = broad.nuggets + (broad.factors**2).sum(axis=2)
    unrelated = broad._replace(factors=np.zeros_like(broad.factors), nuggets=variances * 0.65)
    scores = _log_chances(held, [fit.prior(0), fit.free().prior(0), unrelated, broad], noise_variance(past))
    baseline = scores[:, 2 + scores[:, 2:].sum(axis=0).argmax()]
    # The policy hedges with the broad part, so one strange episode costs a prior only so much.
    gained = np.logaddexp(scores[:, :2] - baseline[:, None] + math.log(0.9), math.log(0.1))
    best = int(gained.sum(axis=0).argmax())
    unlike = (scores[:, 3] > scores[:, best] + 2).sum() / (len(held) + 1)
    return list(FORMS)[best], float(unlike), gained[:, best]


def _log_chances(history: History, priors: list[Mixture], variance: float) -> Floats:
    """`(episodes, priors)`: how well each prior predicts each episode, as the policy itself would score it."""
    mixture, episodes = joined(priors, [1.0] * len(priors)), counts_of(history).swapaxes(0, 1)
    return np.array([Belief(history.arms, mixture, counts, variance).log_evidence for counts in episodes])


def _with_bounds(transfer: Transfer, history: History, fit: CurveFit, held: Bools) -> Transfer:
    arms, details = history.arms, dict(transfer.details)
    telling = np.isin(np.arange(len(history)), comparable_rows(history))
    kept, held = telling & ~held, telling & held
    if not (kept.any() and held.any()):
        return transfer
    lows, highs, curves = fit.curves(-ERRORS)[kept], fit.curves(ERRORS)[kept], fit.curves()[held]
    # A bound does harm only by hiding the best arm, so only the bounds toward that arm are tested.
    winners = (gains(arms) * curves).argmax(axis=1)
    if arms.goal == "min":
        lows, highs, curves = -highs, -lows, -curves
    climbs = curves[np.arange(len(curves)), winners][:, None] - curves
    beta, margin = _calibrated(lambda beta: rise_quantiles(lows, highs[:, winners], beta).T, climbs)
    rise, slope = pairwise_rise(history, fit, beta, margin), math.inf
    details |= {"rise_beta": beta, "rise_margin": margin}
    note = f"Evidence policies get pairwise rise bounds (β = {beta:g}, margin {margin:.3g})"
    if arms.points is not None:
        slopes = denoised_slopes(history, fit)
        beta, margin = _calibrated(lambda beta: np.array(upper_quantile(slopes[kept], beta)), slopes[held, None])
        slope = upper_quantile(slopes[telling], beta) + margin
        details |= {"beta": beta, "margin": margin}
        note += f" and the slope (β = {beta:g}, margin {margin:.3g})"
    note += f": the tightest that held in {1 - MISSES:.0%} of {held.sum()} held-out episode(s)."
    return noting(replace(transfer, lipschitz=slope, rise=rise, details=details), note)


def _calibrated(bounds_at: Callable[[float], Floats], seen: Floats) -> tuple[float, float]:
    """The (beta, margin) of the tightest bounds that most rows of `seen` keep to."""
    candidates = []
    for beta in BETAS:
        bounds = bounds_at(beta)
        margin = max(upper_quantile((seen - bounds).max(axis=1), MISSES), 0.0)
        candidates.append((float(f"{bounds.mean() + margin:.9g}"), margin, beta))
    _, margin, beta = min(candidates)
    return beta, margin
