"""What a change did to an episode's settings, in words."""

import math
from collections.abc import Collection
from typing import Any

from slopewise.model.names import text_of
from slopewise.study.database.rows import RANGED, EpisodeRow
from slopewise.study.database.summary import state_of

MOST_LISTED = 20
Words = dict[str, list[str]]


def settings_in_words(row: EpisodeRow) -> Words:
    """Those that it has."""
    traits, names, guards = row.traits, row.arms.names, row.state.guards
    allowed = names if traits.allowed is None else [names[arm] for arm in traits.allowed]
    payoffs = () if traits.payoff is None else zip(names, traits.payoff.tolist(), strict=True)
    found: dict[str, Any] = {
        "state": state_of(row.closed, row.dormant, bool(traits.paused)),
        "arms": "the whole space" if row.origin == RANGED else list(map(text_of, allowed)),
        "payoffs": [f"{value:.10g} for {text_of(arm)}" for arm, value in payoffs if not math.isnan(value)],
        "control": traits.control is not None and text_of(names[traits.control]),
        "features": [f"{name} {value}" for name, value in traits.features.items()],
        "aim": traits.aim,
        "limits": [f"{name} {limit}" for name, limit in traits.limits.items()],
        "least days": traits.min_days is not None and str(traits.min_days),
        "least share": guards.min_share and f"{guards.min_share:.4g}",
        "most share": guards.max_share < 1 and f"{guards.max_share:.4g}",
        "holdout": guards.holdout and f"{guards.holdout:.4g}",
        "most loss": guards.max_loss is not None and f"{guards.max_loss:.4g}",
        "intended split": [f"{share:.3g}" for share in row.state.log.traffic.intended or ()],
    }
    return {name: [text] if isinstance(text, str) else text for name, text in found.items() if text}


def difference(before: Words | None, after: Words) -> str:
    """Between two `settings_in_words`. There are none `before` a new episode."""
    if before is None:
        return "Created with " + "; ".join(f"{name} {_listed(own)}" for name, own in after.items() if name != "state")
    (was,), (state,), parts = before["state"], after["state"], []
    verb = "Paused" if state == "paused" else "Resumed" if was == "paused" else "Opened"
    for name in before | after:
        old, new = before.get(name, []), after.get(name, [])
        if name != "state" and old != new:
            same = set(old) & set(new) if max(len(old), len(new)) > MOST_LISTED else set()
            parts.append(f"{name} from {_listed(old, same)} to {_listed(new, same)}")
    said = [verb] * (was != state) + [f"Changed {'; '.join(parts)}"] * bool(parts)
    return ". ".join(said) or "Changed its settings"


def _listed(texts: list[str], but: Collection[str] = ()) -> str:
    shown = [text for text in texts if text not in but][:MOST_LISTED]
    rest = len(texts) - len(shown)
    return " and ".join(filter(None, [", ".join(shown), f"{rest:,} more" * bool(rest)])) or "none"
