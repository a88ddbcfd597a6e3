"""What a change did to an episode's settings, in words."""

import math
from collections.abc import Collection
from typing import NamedTuple

from slopewise.episode.decision import Safeguards
from slopewise.model.arms import Arms
from slopewise.model.names import text_of
from slopewise.study.database.rows import RANGED, EpisodeRow, Traits

MOST_LISTED = 20


class Snapshot(NamedTuple):
    """An episode's settings at one moment."""

    status: str
    arms: Arms
    origin: str
    traits: Traits
    safeguards: Safeguards
    intended: list[float] | None

    @classmethod
    def of(cls, row: EpisodeRow) -> "Snapshot":
        return cls(
            status=row.status,
            arms=row.arms,
            origin=row.origin,
            traits=row.traits,
            safeguards=row.state.safeguards,
            intended=row.state.log.traffic.intended,
        )

    def is_like(self, row: EpisodeRow) -> bool:
        """Return whether the row has these very settings."""
        return self.comparable() == Snapshot.of(row).comparable()

    def comparable(self) -> tuple[object, ...]:
        """Return the settings in a form that `==` can compare."""
        payoff = None if self.traits.payoff is None else self.traits.payoff.tobytes()
        return (
            self.status,
            self.arms,
            self.origin,
            payoff,
            self.traits._replace(payoff=None),
            self.safeguards,
            self.intended,
        )


def difference(before: Snapshot | None, after: Snapshot) -> str:
    """Return a sentence or two for the log of changes. There is nothing `before` a new episode."""
    new = _in_words(after)
    if before is None:
        return "Created with " + "; ".join(f"{name} {_listed(texts)}" for name, texts in new.items() if texts)
    sentences = []
    if after.status == "paused" and before.status != "paused":
        sentences.append("Paused")
    elif before.status == "paused" and after.status != "paused":
        sentences.append("Resumed")
    elif after.status != before.status:
        sentences.append("Opened")
    parts = []
    for name, old in _in_words(before).items():
        if old != new[name]:
            same: set[str] = set()
            if max(len(old), len(new[name])) > MOST_LISTED:  # too many to list, so name only those that differ
                same = set(old) & set(new[name])
            parts.append(f"{name} from {_listed(old, same)} to {_listed(new[name], same)}")
    if parts:
        sentences.append(f"Changed {'; '.join(parts)}")
    return ". ".join(sentences) or "Changed its settings"


def _in_words(settings: Snapshot) -> dict[str, list[str]]:
    """Return each setting's values; none for one that is not set."""
    traits = settings.traits
    safeguards = settings.safeguards
    names = list(map(text_of, settings.arms.names))
    if settings.origin == RANGED:
        arms = ["the whole space"]
    elif traits.allowed is None:
        arms = names
    else:
        arms = [names[arm] for arm in traits.allowed]
    payoffs = []
    if traits.payoff is not None:
        for name, payoff in zip(names, traits.payoff.tolist(), strict=True):
            if not math.isnan(payoff):
                payoffs.append(f"{payoff:.10g} for {name}")
    return {
        "arms": arms,
        "payoffs": payoffs,
        "control": [] if traits.control is None else [names[traits.control]],
        "features": [f"{name} {value}" for name, value in traits.features.items()],
        "aim": _unless(None, traits.aim, ""),
        "limits": [f"{name} {limit}" for name, limit in traits.limits.items()],
        "least days": _unless(None, traits.min_days, "d"),
        "least share": _unless(0, safeguards.min_share, ".4g"),
        "most share": _unless(1, safeguards.max_share, ".4g"),
        "holdout": _unless(None, safeguards.holdout, ".4g"),
        "most loss": _unless(None, safeguards.max_loss, ".4g"),
        "switchback": ["on"] if safeguards.switchback else [],
        "unconfirmed prices": [names[arm] for arm in traits.unconfirmed or ()],
        "intended split": [f"{share / sum(settings.intended or ()):.3g}" for share in settings.intended or ()],
    }


def _unless(default: object, value: object, form: str) -> list[str]:
    """Return the formatted value in a list, or an empty list if it is the default."""
    if value == default:
        return []
    return [format(value, form)]


def _listed(texts: list[str], but: Collection[str] = ()) -> str:
    """Return up to MOST_LISTED texts that are not in `but`, joined by commas, and the number of the rest."""
    shown = [text for text in texts if text not in but][:MOST_LISTED]
    parts = []
    if shown:
        parts.append(", ".join(shown))
    if rest := len(texts) - len(shown):
        parts.append(f"{rest:,} more")
    return " and ".join(parts) or "none"
