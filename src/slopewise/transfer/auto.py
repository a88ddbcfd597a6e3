"""The default learner: tries each form of transfer on episodes that it has held out."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from slopewise.compiled.types import Bools, Floats
from slopewise.model import checks
from slopewise.model.arms import Arms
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
from slopewise.transfer.trial import Trial, trial_of
from slopewise.transfer.windows import information

# Holding out more judges a transfer more surely, and leaves less to fit it to.
HOLD_OUT_ONE_IN = 4  # one episode in so many is held out, counting back from the latest
MOST_HELD_OUT = 24  # episodes
FEWEST_TO_JUDGE = 4  # held-out episodes
BETAS = (0.05, 0.1, 0.2, 0.3)  # the quantiles that are tried for a bound
ALLOWED_MISS_RATE = 0.15  # the share of held-out episodes that a bound may fail: more gives tighter, riskier bounds
FORM_DESCRIPTIONS = {
    "smooth": "the usual curve, with smooth departures",
    "joint": "the usual curve, and how arms move together",
}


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
        held_out = _choose_held_out(history)
        trial = None
        figures: Mapping[str, float | str | None] = {"gain": None}
        form = "joint"
        unlike = 0.0
        if held_out.sum() >= FEWEST_TO_JUDGE:
            trial = trial_of(history, held_out)
            if trial.fault:
                return _declined(history, trial.fault, trial.figures)
            figures = trial.figures
            form = trial.form
            unlike = trial.unlike

        fit = CurveFit(history)
        if form == "joint":
            fit.free()
        forests = []
        components = []
        if trial is not None and trial.features:
            featured = featured_prior(history, fit)
            if featured:
                forest, component = featured
                forests.append(forest)
                components.append(component)
        components.append(fit.gaussian())

        transfer = inherited(self.method, history, fit, components, unlike)
        transfer = replace(
            transfer,
            notes=_notes_on_prior(history, form, trial, int(held_out.sum()), uses_features=bool(forests)),
            details={"chosen": "prior", "form": form, **figures},
            learned=(*transfer.learned, *forests),
        )
        if self.bounds:
            return _with_bounds(transfer, history, fit, held_out)
        return transfer


def _choose_held_out(history: History) -> Bools:
    """Return a mask of the episodes to hold out, which are all of at least half the usual length."""
    held_out = np.zeros(len(history), np.bool_)
    whole = np.flatnonzero(information(history.lengths) == 1)
    if len(whole) >= HOLD_OUT_ONE_IN:
        most = 4 * MOST_HELD_OUT if history.features else MOST_HELD_OUT
        # One of each stretch, by lot: a fixed stride would hold out one kind alone where kinds come in a cycle.
        stretch_ends = np.arange(len(whole))[::-HOLD_OUT_ONE_IN][:most]
        steps_back = np.random.default_rng(0).integers(HOLD_OUT_ONE_IN, size=len(stretch_ends))
        held_out[whole[np.maximum(stretch_ends - steps_back, 0)]] = True
    return held_out


def _notes_on_prior(
    history: History, form: str, trial: Trial | None, held_out_count: int, uses_features: bool
) -> tuple[str, ...]:
    """Return the sentences that tell the user what was learned, and how it was checked."""
    notes = [f"Learned from {counted(len(history), 'past episode')}: {FORM_DESCRIPTIONS[form]}."]
    if trial is None:
        notes.append("It is held loosely, since too few episodes could be held out to judge it.")
    else:
        notes.append(f"It predicted {held_out_count} episodes that were held out better than starting afresh did.")
    if uses_features and trial:
        notes.append(
            f"Episodes with like features count for more. The features that helped: {', '.join(trial.features)}."
        )
    elif history.features:
        notes.append("Features are not used, since held-out episodes have not shown that they help.")
    if history.space.trend:
        notes.append(f"The stated {history.space.trend} trend is applied as well.")
    return tuple(notes)


def _declined(history: History, reason: str, figures: Mapping[str, float | str | None]) -> Transfer:
    """Return a transfer that carries over only the usual horizon and noise, and says why."""
    notes = (f"Chosen: no transfer, because {reason}.",)
    return Transfer("auto", notes=notes, details={"chosen": "none", **figures}, learned=(typical_of(history),))


def _with_bounds(transfer: Transfer, history: History, fit: CurveFit, held_out: Bools) -> Transfer:
    """Return the transfer with rise bounds and a slope added, each calibrated on the held-out episodes."""
    arms = history.listed
    details = dict(transfer.details)
    rise = None
    slope = math.inf
    descriptions = []
    is_comparable = np.isin(np.arange(len(history)), comparable_rows(history))
    training = is_comparable & ~held_out
    held = is_comparable & held_out
    if not (training.any() and held.any()):
        return transfer
    if arms is not None and len(history) * len(arms) <= MOST_CELLS:
        beta, margin = _calibrate_rise(arms, fit, training, held)
        rise = pairwise_rise(history, fit, beta, margin)
        details |= {"rise_beta": beta, "rise_margin": margin}
        descriptions.append(f"pairwise rise bounds (β = {beta:g}, margin {margin:.3g})")
    if history.space.axes:
        slopes = denoised_slopes(history, fit)
        beta, margin = _calibrated(lambda beta: np.array(upper_quantile(slopes[training], beta)), slopes[held, None])
        slope = upper_quantile(slopes[is_comparable], beta) + margin
        details |= {"beta": beta, "margin": margin}
        descriptions.append(f"the slope (β = {beta:g}, margin {margin:.3g})")
    transfer = replace(transfer, lipschitz=slope, rise=rise, details=details)
    if not descriptions:
        return transfer
    note = (
        f"Evidence policies get {' and '.join(descriptions)}: the tightest that held in {1 - ALLOWED_MISS_RATE:.0%} of "
        f"{counted(int(held.sum()), 'held-out episode')}."
    )
    return noting(transfer, note)


def _calibrate_rise(arms: Arms, fit: CurveFit, training: Bools, held_out: Bools) -> tuple[float, float]:
    """Return the (beta, margin) at which the training episodes' rise bounds hold in most held-out episodes."""
    sites = fit.sites.of(arms)
    is_tried = sites >= 0
    lows = fit.curves(-ERRORS, sites[is_tried])[training]
    highs = fit.curves(ERRORS, sites[is_tried])[training]
    curves = fit.curves(0, sites[is_tried])[held_out]
    # A bound does harm only by hiding the best arm, so only the bounds toward that arm are tested.
    winners = (gains(arms)[is_tried] * curves).argmax(axis=1)
    if sign_of(arms) < 0:
        lows, highs = -highs, -lows
        curves = -curves
    rises_to_winner = curves[np.arange(len(curves)), winners][:, None] - curves
    return _calibrated(lambda beta: rise_quantiles(lows, highs[:, winners], beta).T, rises_to_winner)


def _calibrated(bounds_at: Callable[[float], Floats], seen: Floats) -> tuple[float, float]:
    """Return the (beta, margin) of the tightest bounds that most rows of `seen` keep to."""
    candidates = []
    for beta in BETAS:
        bounds = bounds_at(beta)
        margin = max(upper_quantile((seen - bounds).max(axis=1), ALLOWED_MISS_RATE), 0.0)
        candidates.append((float(f"{bounds.mean() + margin:.9g}"), margin, beta))
    _, margin, beta = min(candidates)
    return beta, margin
