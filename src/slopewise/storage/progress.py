"""A decision as JSON values."""

from typing import Any

import numpy as np

from slopewise.episode.decision import NOT_OFFERED, Decision, reasons_of


def encode_decision(decision: Decision | None) -> dict[str, Any] | None:
    if decision is None:
        return None
    stored = {"trials": decision.trials.tolist(), "reasons": decision.reasons.tolist(), "floor": decision.floor}
    return stored | {"excluded": decision.excluded.tolist(), "favourite": decision.favourite}


def decode_decision(stored: dict[str, Any] | None, count: int) -> Decision | None:
    """Arms that were added since count as not on offer."""
    if stored is None:
        return None
    if "capped" in stored:  # as the first formats have it
        picked, allowed, capped = (np.array(stored[name]) for name in ("reasons", "allowed", "capped"))
        stored = stored | {"reasons": reasons_of(picked, allowed, capped, stored["floor"]), "excluded": ~allowed}
    trials, reasons, excluded = (
        np.array([*stored[name], *[filler] * (count - len(stored[name]))], type(filler)).reshape(count)
        for name, filler in (("trials", 0), ("reasons", NOT_OFFERED), ("excluded", False))
    )
    return Decision(trials, reasons, excluded, stored["floor"], stored["favourite"])
