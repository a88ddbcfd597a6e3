"""An episode's state as JSON values, for snapshots and the database alike."""

import math
from typing import Any

import numpy as np

from slopewise.beliefs.effects import empty_adjusted
from slopewise.compiled.types import Floats
from slopewise.episode.decision import NOT_OFFERED, Decision, reasons_of
from slopewise.episode.periods import Folded, PeriodLog
from slopewise.episode.state import EpisodeState
from slopewise.formats.encoding import decode_name, encode_name
from slopewise.model import checks

NEVER = 1e300  # JSON has no infinity


def encode_decision(decision: Decision | None) -> dict[str, Any] | None:
    if decision is None:
        return None
    stored = {"trials": decision.trials.tolist(), "reasons": decision.reasons.tolist(), "floor": decision.floor}
    if decision.holdout or decision.max_loss is not None:
        stored["guards"] = [decision.holdout, decision.max_loss]
    return stored | {"excluded": decision.excluded.tolist(), "favourite": decision.favourite}


def decode_decision(stored: dict[str, Any] | None, count: int) -> Decision | None:
    """Arms that were added since count as not on offer."""
    if stored is None:
        return None
    if "capped" in stored:  # as the first formats have it
        picked, allowed, capped = (np.array(stored[name]) for name in ("reasons", "allowed", "capped"))
        stored = stored | {"reasons": reasons_of(picked, allowed, capped, stored["floor"]), "excluded": ~allowed}
    added = count - len(stored["trials"])
    trials = np.array([*stored["trials"], *[0] * added], np.int64).reshape(count)
    reasons = np.array([*stored["reasons"], *[NOT_OFFERED] * added], np.int64).reshape(count)
    excluded = np.array([*stored["excluded"], *[False] * added], np.bool_).reshape(count)
    return Decision(trials, reasons, excluded, stored["floor"], stored["favourite"], *stored.get("guards", ()))


def encode_progress(state: EpisodeState) -> dict[str, Any]:
    """All of a state but its counts, and those of its periods."""
    log, folded = state.log, state.log.folded
    stored = {"pending": state.pending.tolist(), "patience": state.patience, "decisions": state.decisions}
    stored |= {"next_check": min(state.next_check, NEVER), "latest": encode_decision(state.latest)}
    stored |= {"open": encode_name(log.open), "periods": log.count}
    if folded is not None:
        stored["folded"] = {
            "periods": folded.periods,
            "trials": folded.trials.tolist(),
            "counts": folded.adjusted.counts[0].tolist(),
            "loadings": folded.adjusted.loadings[0].tolist(),
            "residuals": folded.adjusted.residuals[0].tolist(),
        }
    return stored


def decode_progress(stored: dict[str, Any], counts: Floats) -> EpisodeState:
    """Its periods are still to be loaded. Arms that were added since have nothing."""
    arms, folded = counts.shape[1], None
    if "folded" in stored:
        base, kept = empty_adjusted(1, arms), stored["folded"]
        loadings = checks.array(kept["loadings"], "loadings")
        base.counts[0], base.residuals[0] = padded(checks.array(kept["counts"], "counts"), arms), kept["residuals"]
        base.loadings[0, : len(loadings), : loadings.shape[1]] = loadings
        folded = Folded(
            checks.whole(kept["periods"], "periods", 0, stored["periods"] - 1), padded(kept["trials"], arms), base
        )
    pending, next_check = padded(stored["pending"], arms), float(stored["next_check"])
    if not pending.min() >= 0 or not stored["patience"] > 0:
        raise ValueError("the pending trials do not fit")
    return EpisodeState(
        counts,
        pending,
        float(stored["patience"]),
        int(stored["decisions"]),
        math.inf if next_check >= NEVER else next_check,
        decode_decision(stored["latest"], arms),
        log=PeriodLog(decode_name(stored["open"]), int(stored["periods"]), folded=folded),
    )


def padded(values: Any, arms: int, filler: float = 0.0) -> Floats:
    """Values by arm along the last axis, with `filler` for the arms that were added since."""
    known = np.array(values, np.float64)
    if known.shape[-1] == arms:
        return known
    whole = np.full((*known.shape[:-1], arms), filler)
    whole[..., : known.shape[-1]] = known
    return whole
