"""An episode's state as JSON values, for snapshots and the database alike."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.episode.decision import Decision, Safeguards, reasons_of
from slopewise.episode.state import EpisodeState
from slopewise.formats.encoding import decode_name, encode_name
from slopewise.model import checks
from slopewise.model.designs import Design
from slopewise.model.metrics import Limit, Sums
from slopewise.model.periods import PeriodLog
from slopewise.model.pooling import padded
from slopewise.model.traffic import Planned, Traffic

NEVER = 1e300  # JSON has no infinity


def encode_decision(decision: Decision | None) -> dict[str, Any] | None:
    if decision is None:
        return None
    stored = {"trials": decision.trials.tolist(), "reasons": decision.reasons.tolist(), "floor": decision.floor}
    return stored | {
        "split": decision.safeguards is not None,
        "excluded": decision.excluded.tolist(),
        "favourite": decision.favourite,
    }


def decode_decision(stored: dict[str, Any] | None, count: int, safeguards: Safeguards) -> Decision | None:
    if stored is None:
        return None
    if "capped" in stored:  # as the first formats have it
        picked, allowed, capped = (np.array(stored[name]) for name in ("reasons", "allowed", "capped"))
        stored = stored | {"reasons": reasons_of(picked, allowed, capped, stored["floor"]), "excluded": ~allowed}
    trials, reasons, excluded = np.array([stored["trials"], stored["reasons"], stored["excluded"]], np.int64)
    is_split = stored.get("split", trials.sum() > 1)
    split_safeguards = safeguards if is_split else None
    decision = Decision(
        trials=trials,
        reasons=reasons,
        excluded=excluded > 0,
        floor=stored["floor"],
        favourite=stored["favourite"],
        safeguards=split_safeguards,
    )
    if len(trials) != count:
        return decision.over(count)
    return decision


def decode_next_check(stored: float) -> float:
    if stored >= NEVER:
        return math.inf
    return stored


def encode_progress(state: EpisodeState) -> dict[str, Any]:
    """Return a state as JSON values, without its counts or those of its periods."""
    log = state.log
    stored = {"pending": state.pending.tolist(), "patience": state.patience, "decisions": state.decisions}
    stored |= {"next_check": min(state.next_check, NEVER), "latest": encode_decision(state.latest)}
    stored |= {"open": encode_name(log.open), "periods": log.count}
    stored |= {"guards": state.safeguards, "order": state.order} | encode_beside(log)
    return stored


def decode_progress(stored: dict[str, Any], counts: Floats) -> EpisodeState:
    """Return the stored state, with its periods still to be loaded. Arms added since have no pending trials."""
    arms = counts.shape[1]
    pending = padded(stored["pending"], arms)
    next_check = float(stored["next_check"])
    if not pending.min() >= 0 or not stored["patience"] > 0:
        raise ValueError("the pending trials do not fit")
    safeguards = _decode_safeguards(stored)
    log = PeriodLog(decode_name(stored["open"]))
    decode_beside(stored, log, arms)
    return EpisodeState(
        counts=counts,
        pending=pending,
        patience=float(stored["patience"]),
        decisions=int(stored["decisions"]),
        next_check=decode_next_check(next_check),
        latest=decode_decision(stored["latest"], arms, safeguards),
        log=log,
        safeguards=safeguards,
        order=list(map(int, stored.get("order", ()))),
    )


def _decode_safeguards(stored: dict[str, Any]) -> Safeguards:
    latest = stored["latest"] or {}  # where formats before the third have the holdout and the loss limit
    if "guards" not in stored:
        return with_old_holdout(Safeguards(0.0, 1.0, *latest.get("guards", ())))
    safeguards = Safeguards(*stored["guards"])
    if len(stored["guards"]) != len(safeguards):
        return with_old_holdout(safeguards)
    return safeguards


def with_old_holdout(safeguards: Safeguards) -> Safeguards:
    """Before the fourth format, a holdout of 0 also stood for none that was stated."""
    return safeguards._replace(holdout=safeguards.holdout or None)


def encode_beside(log: PeriodLog) -> dict[str, Any]:
    """Return a log's traffic, designs and metrics as JSON values, leaving out whatever is empty."""
    traffic = log.traffic
    stored: dict[str, Any] = {
        "planned": [
            [key, own.plans, own.caps, own.seen, own.singles, own.is_switchback] for key, own in traffic.periods.items()
        ]
    }
    stored |= {"metrics": [[*place, *sums] for place, sums in log.metrics.items()]}
    by_design = defaultdict(list)
    for key, design in log.designs.items():
        by_design[design].append(key)
    lists = {
        "intended": traffic.intended,
        "accepted": traffic.accepted,
        "left_out": traffic.left_out,
        "raised": traffic.raised,
        "in_parts": traffic.in_parts,
        "ordinary": traffic.ordinary,
        "designs": {design.name.lower(): keys for design, keys in by_design.items()},
    }
    return {name: value for name, value in (stored | lists | {"faulty": traffic.faulty()}).items() if value}


def decode_beside(stored: dict[str, Any], log: PeriodLog, arms: int) -> None:
    periods = {key: Planned(*own) for key, *own in stored.get("planned", ())}
    lists = (stored.get(name, []) for name in ("accepted", "left_out", "raised", "in_parts", "ordinary", "faulty"))
    log.traffic = Traffic(periods, stored.get("intended"), *lists)
    # Formats before the fourth have no designs, and all their plans were splits.
    designs = stored.get(
        "designs", {"split": [key for key, own in periods.items() if own.plans != [log.traffic.intended]]}
    )
    log.designs = {key: Design[name.upper()] for name, keys in designs.items() for key in keys}
    for name, key, arm, *sums in stored.get("metrics", ()):
        log.metrics[name, key, checks.whole(arm, "an arm", 0, arms - 1)] = Sums(*map(float, sums))


def encode_limits(limits: Mapping[str, Limit]) -> dict[str, Any]:
    return {name: [limit.low, limit.high] for name, limit in limits.items()}


def decode_limits(stored: dict[str, Any]) -> dict[str, Limit]:
    return {name: Limit(low=low, high=high) for name, (low, high) in stored.items()}
