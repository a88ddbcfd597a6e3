"""An episode of a study, as it is held between reading and writing."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.episode.state import EpisodeState
from slopewise.formats.encoding import decode_arms, decode_name, decode_payoff, dumps, encode_arms, encode_payoff
from slopewise.formats.progress import decode_limits, decode_progress, encode_limits, encode_progress
from slopewise.model.arms import Arms, Space
from slopewise.model.features import NO_FEATURES, Features
from slopewise.model.history import Past
from slopewise.model.metrics import Limit
from slopewise.model.names import AnyName
from slopewise.model.payoffs import paid
from slopewise.model.pooling import padded


class Traits(NamedTuple):
    """What an episode has of its own. Arms go by position."""

    payoff: Floats | None = None  # NaN where it has none
    allowed: tuple[int, ...] | None = None
    features: Features = NO_FEATURES
    control: int | None = None
    aim: str | None = None  # in place of the study's
    limits: Mapping[str, Limit] = {}
    min_days: int | None = None
    kept: int | None = None  # the arm that the user closed it on
    paused: bool | None = None  # last, which is how a query finds it


# Where an episode's arms are from: the study's list; the user; the files imported for it; or its whole space.
LISTED, STATED, SEEN, RANGED = "listed", "stated", "seen", "ranged"


@dataclass(slots=True)
class EpisodeRow:
    id: int
    key: str
    name: AnyName
    position: int
    arms: Arms  # its own have no payoffs but those of its traits
    origin: str
    state: EpisodeState
    traits: Traits = Traits()  # noqa: RUF009  a tuple
    closed: bool = False
    dormant: bool = False
    stored: dict[int, tuple[str, bytes, bytes]] | None = None  # the loaded periods as the database has them
    changes: list[str] = field(default_factory=list)  # in words, to be logged when it is saved

    @property
    def past(self) -> Past:
        return Past(self.arms, self.state.counts, self.state.log, self.traits.features, self.traits.payoff)

    @property
    def paid(self) -> Arms:
        """Its arms at its payoffs."""
        return paid(self.arms, self.traits.payoff)

    def extend(self, arms: Arms) -> None:
        """Take arms that begin with those that it has."""
        if arms is not self.arms:
            self.arms, payoff = arms, self.traits.payoff
            self.state.grow(len(arms))
            self.traits = self.traits._replace(payoff=None if payoff is None else padded(payoff, len(arms), math.nan))


def encode_traits(traits: Traits) -> dict[str, Any]:
    stored = traits._asdict() | {"payoff": encode_payoff(traits.payoff), "features": traits.features or None}
    stored["limits"] = encode_limits(traits.limits) or None
    return {name: value for name, value in stored.items() if value is not None}


def decode_traits(stored: dict[str, Any], arms: int) -> Traits:
    allowed = None if "allowed" not in stored else tuple(stored["allowed"])
    payoff, limits = decode_payoff(stored.get("payoff"), arms), decode_limits(stored.get("limits", {}))
    return Traits(**stored)._replace(payoff=payoff, allowed=allowed, limits=limits)


def encode_row(row: EpisodeRow) -> dict[str, Any]:
    """The columns that can change."""
    state, values = row.state, {"closed": row.closed, "dormant": row.dormant, "arms": encode_own(row.arms, row.origin)}
    values |= {"progress": dumps(encode_progress(state)), "traits": dumps(encode_traits(row.traits))}
    return values | {"counts": packed(state.counts), "folded": 0}


def encode_own(arms: Arms, origin: str) -> str:
    return "" if origin == LISTED else dumps(encode_arms(arms, arms.space) | {"origin": origin})


def decode_own(text: str, space: Space, listed: Arms | None) -> tuple[Arms, str]:
    if not text and listed is None:
        raise ValueError("an episode has no arms")
    return (listed, LISTED) if listed and not text else _own_arms(text, space)


@lru_cache(maxsize=32_768)
def _own_arms(text: str, space: Space) -> tuple[Arms, str]:
    origin = (stored := json.loads(text)).pop("origin")
    return decode_arms(stored, space), origin


def decode_row(stored: Any, space: Space, listed: Arms | None) -> EpisodeRow:
    arms, origin = decode_own(stored.arms, space, listed)
    state = decode_progress(json.loads(stored.progress), unpacked(stored.counts, len(arms)))
    name, traits = decode_name(json.loads(stored.name)), decode_traits(json.loads(stored.traits), len(arms))
    return EpisodeRow(
        stored.id, stored.key, name, stored.position, arms, origin, state, traits, stored.closed, stored.dormant
    )


def packed(values: Floats | None) -> bytes:
    return b"" if values is None else values.astype("<f8", copy=False).tobytes()


def unpacked(counts: bytes, arms: int) -> Floats:
    return padded(np.frombuffer(counts, "<f8").reshape(3, -1), arms)
