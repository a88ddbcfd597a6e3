"""What a change did to an episode's settings, in words."""

import math
from collections.abc import Iterable
from typing import Any

from slopewise.model.names import text_of
from slopewise.study.database.rows import RANGED, EpisodeRow
from slopewise.study.database.summary import state_of

MOST_LISTED = 20


def settings_in_words(row: EpisodeRow) -> dict[str, str]:
    """Those that it has."""
    traits, names, guards = row.traits, row.arms.names, row.state.guards
    allowed = names if traits.allowed is None else [names[arm] for arm in traits.allowed]
    payoffs = () if traits.payoff is None else zip(names, traits.payoff.tolist(), strict=True)
    found: dict[str, Any] = {
        "state": state_of(row.closed, row.dormant, bool(traits.paused)),
        "arms": "the whole space" if row.origin == RANGED else _listed(map(text_of, allowed)),
        "payoffs": _listed(f"{value:.10g} for {text_of(arm)}" for arm, value in payoffs if not math.isnan(value)),
        "control": traits.control is not None and text_of(names[traits.control]),
        "features": _listed(f"{name} {value}" for name, value in traits.features.items()),
        "aim": traits.aim,
        "limits": _listed(f"{name} {limit}" for name, limit in traits.limits.items()),
        "least days": traits.min_days is not None and str(traits.min_days),
        "least share": guards.min_share and f"{guards.min_share:.4g}",
        "most share": guards.max_share < 1 and f"{guards.max_share:.4g}",
        "holdout": guards.holdout and f"{guards.holdout:.4g}",
        "most loss": guards.max_loss is not None and f"{guards.max_loss:.4g}",
        "intended split": _listed(f"{share:.3g}" for share in row.state.log.traffic.intended or ()),
    }
    return {name: text for name, text in found.items() if text}


def difference(before: dict[str, str] | None, after: dict[str, str]) -> str:
    """Between two `settings_in_words`. There are none `before` a new episode."""
    if before is None:
        return "Created with " + "; ".join(f"{name} {text}" for name, text in after.items() if name != "state")
    states = (before["state"], after["state"])
    verb = "Paused" if states[1] == "paused" else "Resumed" if states[0] == "paused" else "Opened"
    parts = [
        f"{name} from {before.get(name, 'none')} to {after.get(name, 'none')}"
        for name in before | after
        if name != "state" and before.get(name) != after.get(name)
    ]
    said = [verb] * (states[0] != states[1]) + [f"Changed {'; '.join(parts)}"] * bool(parts)
    return ". ".join(said) or "Changed its settings"


def _listed(texts: Iterable[str]) -> str:
    whole = list(texts)
    return ", ".join(whole[:MOST_LISTED]) + f" and {len(whole) - MOST_LISTED:,} more" * (len(whole) > MOST_LISTED)
