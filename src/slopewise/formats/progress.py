"""An episode's state as JSON values, for snapshots and the database alike."""

import math
from typing import Any

import numpy as np

from slopewise.beliefs.periods import padded_summary
from slopewise.compiled.types import Floats
from slopewise.episode.decision import Decision, reasons_of
from slopewise.episode.state import EpisodeState
from slopewise.formats.encoding import decode_name, encode_name
from slopewise.model import checks
from slopewise.model.periods import PeriodLog
from slopewise.model.pooling import padded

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
    trials, reasons, excluded = np.array([stored["trials"], stored["reasons"], stored["excluded"]], np.int64)
    decision = Decision(trials, reasons, excluded > 0, stored["floor"], stored["favourite"], *stored.get("guards", ()))
    return decision if len(trials) == count else decision.over(count)


def encode_progress(state: EpisodeState) -> dict[str, Any]:
    """All of a state but its counts, and those of its periods."""
    log, folded = state.log, state.log.folded
    stored = {"pending": state.pending.tolist(), "patience": state.patience, "decisions": state.decisions}
    stored |= {"next_check": min(state.next_check, NEVER), "latest": encode_decision(state.latest)}
    stored |= {"open": encode_name(log.open), "periods": log.count, "newest": log.newest}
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
        kept = stored["folded"]
        own, loadings = (checks.array(kept[name], name) for name in ("counts", "loadings"))
        periods = checks.whole(kept["periods"], "periods", 0, stored["periods"] - 1)
        folded = padded_summary(periods, kept["trials"], own, loadings, kept["residuals"], arms)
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
        log=PeriodLog(
            decode_name(stored["open"]), int(stored["periods"]), folded=folded, newest=stored.get("newest", "")
        ),
    )
