"""The default learner: tries each form of transfer on episodes that it has held out."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from slopewise.compiled.types import Bools, Floats
from slopewise.model import checks
from slopewise.model.history import MOST_CELLS, History, distinct_arms
from slopewise.model.payoffs import gains, sign_of
from slopewise.model.transfer import Bounds, CurvePrior, Transfer, noting
from slopewise.model.wording import counted
from slopewise.transfer.base import Learner, comparable_rows, upper_quantile
from slopewise.transfer.curves import CurveFit
from slopewise.transfer.denoised import denoised_slopes
from slopewise.transfer.features import featured_prior
from slopewise.transfer.pairwise import ERRORS, pairwise_rise, rise_quantiles
from slopewise.transfer.prior import inherited, typical_of
from slopewise.transfer.trial import trial_of
from slopewise.transfer.windows import information

# Holding out more judges a transfer more surely, and leaves less to fit it to.
EVERY = 4  # one episode in so many is held out, counting back from the latest
MOST_HELD = 24  # episodes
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
    guides = True
    gives = frozenset({Bounds, CurvePrior})

    def __post_init__(self) -> None:
        checks.one_of(self.bounds, "bounds", (True, False))

    def _learn(self, history: History) -> Transfer:
        if len({site for arms in distinct_arms(history) for site in arms.sites}) == 1:
            return _declined(history, "there is only one arm", {})
        held = np.zeros(len(history), np.bool_)
        whole = np.flatnonzero(information(history.lengths) == 1)
        if len(whole) >= EVERY:
            # One of each stretch, by lot: a fixed stride would hold out one kind alone where kinds come in a cycle.
            ends = np.arange(len(whole))[::-EVERY][: MOST_HELD * (4 if history.features else 1)]
            held[whole[np.maximum(ends - np.random.default_rng(0).integers(EVERY, size=len(ends)), 0)]] = True
        trial = trial_of(history, held) if held.sum() >= FEWEST_TO_JUDGE else None
        figures = {"gain": None} if trial is None else trial.figures
        if trial is not None and trial.fault:
            return _declined(history, trial.fault, figures)
        form = "joint" if trial is None else trial.form
        fit = CurveFit(history).free() if form == "joint" else CurveFit(history)
        featured = featured_prior(history, fit) if trial is not None and trial.features else None
        parts = [*(featured[1:] if featured else ()), fit.gaussian()]
        transfer = inherited(self.method, history, fit, parts, trial.unlike if trial else 0.0)
        notes = [f"Learned from {counted(len(history), 'past episode')}: {FORMS[form]}."]
        if trial is None:
            notes.append("It is held loosely, since too few episodes could be held out to judge it.")
        else:
            notes.append(f"It predicted {held.sum()} episodes that were held out better than starting afresh did.")
        if featured and trial:
            notes.append(
                f"Episodes with like features count for more. The features that helped: {', '.join(trial.features)}."
            )
        elif history.features:
            notes.append("Features are not used, since held-out episodes have not shown that they help.")
        if history.space.trend:
            notes.append(f"The stated {history.space.trend} trend is applied as well.")
        details = {"chosen": "prior", "form": form, **figures}
        transfer = replace(
            transfer,
            notes=tuple(notes),
            details=details,
            learned=(*transfer.learned, *(featured[:1] if featured else ())),
        )
        return _with_bounds(transfer, history, fit, held) if self.bounds else transfer


def _declined(history: History, reason: str, figures: Mapping[str, float | str | None]) -> Transfer:
    notes = (f"Chosen: no transfer, because {reason}.",)
    return Transfer("auto", notes=notes, details={"chosen": "none", **figures}, learned=(typical_of(history),))


def _with_bounds(transfer: Transfer, history: History, fit: CurveFit, held: Bools) -> Transfer:
    arms = history.listed
    details = dict(transfer.details)
    rise = None
    slope = math.inf
    given = []
    telling = np.isin(np.arange(len(history)), comparable_rows(history))
    kept = telling & ~held
    held = telling & held
    if not (kept.any() and held.any()):
        return transfer
    if arms is not None and len(history) * len(arms) <= MOST_CELLS:
        sites = fit.sites.of(arms)
        lows, highs, curves = (fit.curves(errors, sites[sites >= 0]) for errors in (-ERRORS, ERRORS, 0))
        lows = lows[kept]
        highs = highs[kept]
        curves = curves[held]
        # A bound does harm only by hiding the best arm, so only the bounds toward that arm are tested.
        winners = (gains(arms)[sites >= 0] * curves).argmax(axis=1)
        if sign_of(arms) < 0:
            lows, highs, curves = -highs, -lows, -curves
        climbs = curves[np.arange(len(curves)), winners][:, None] - curves
        beta, margin = _calibrated(lambda beta: rise_quantiles(lows, highs[:, winners], beta).T, climbs)
        rise = pairwise_rise(history, fit, beta, margin)
        details |= {"rise_beta": beta, "rise_margin": margin}
        given.append(f"pairwise rise bounds (β = {beta:g}, margin {margin:.3g})")
    if history.space.axes:
        slopes = denoised_slopes(history, fit)
        beta, margin = _calibrated(lambda beta: np.array(upper_quantile(slopes[kept], beta)), slopes[held, None])
        slope = upper_quantile(slopes[telling], beta) + margin
        details |= {"beta": beta, "margin": margin}
        given.append(f"the slope (β = {beta:g}, margin {margin:.3g})")
    note = f"Evidence policies get {' and '.join(given)}: the tightest that held in {1 - MISSES:.0%} of "
    note += f"{counted(int(held.sum()), 'held-out episode')}."
    transfer = replace(transfer, lipschitz=slope, rise=rise, details=details)
    return noting(transfer, note) if given else transfer


def _calibrated(bounds_at: Callable[[float], Floats], seen: Floats) -> tuple[float, float]:
    """The (beta, margin) of the tightest bounds that most rows of `seen` keep to."""
    candidates = []
    for beta in BETAS:
        bounds = bounds_at(beta)
        margin = max(upper_quantile((seen - bounds).max(axis=1), MISSES), 0.0)
        candidates.append((float(f"{bounds.mean() + margin:.9g}"), margin, beta))
    _, margin, beta = min(candidates)
    return beta, margin
