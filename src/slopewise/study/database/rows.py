"""An episode of a study, as it is held between reading and writing."""

import json
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.episode.past import Past
from slopewise.episode.state import EpisodeState
from slopewise.formats.encoding import decode_name, decode_payoff, dumps, encode_payoff
from slopewise.formats.progress import decode_progress, encode_progress, padded
from slopewise.model.features import NO_FEATURES, Features
from slopewise.model.names import AnyName


class Traits(NamedTuple):
    """What an episode has of its own. Arms go by position."""

    payoff: Floats | None = None  # NaN where it has none
    allowed: tuple[int, ...] | None = None
    features: Features = NO_FEATURES
    control: int | None = None


@dataclass(slots=True)
class EpisodeRow:
    id: int
    key: str
    name: AnyName
    position: int
    state: EpisodeState
    traits: Traits = Traits()  # noqa: RUF009  a tuple
    closed: bool = False
    dormant: bool = False
    cumulative: bool = False
    revision: int = 0
    stored: dict[int, bytes] = field(default_factory=dict)  # the loaded periods' counts as the database has them

    @property
    def past(self) -> Past:
        return Past(self.state.counts, self.state.log, self.traits.features, self.traits.payoff)


def encode_traits(traits: Traits) -> dict[str, Any]:
    stored = {"payoff": encode_payoff(traits.payoff), "allowed": traits.allowed, "control": traits.control}
    return {
        name: value for name, value in (stored | {"features": traits.features or None}).items() if value is not None
    }


def decode_traits(stored: dict[str, Any], arms: int) -> Traits:
    allowed = None if "allowed" not in stored else tuple(stored["allowed"])
    return Traits(decode_payoff(stored.get("payoff"), arms), allowed, stored.get("features", {}), stored.get("control"))


def encode_row(row: EpisodeRow) -> dict[str, Any]:
    """The columns that can change."""
    state, traits = row.state, dumps(encode_traits(row.traits))
    values: dict[str, Any] = {
        "closed": row.closed,
        "dormant": row.dormant,
        "cumulative": row.cumulative,
        "revision": row.revision,
    }
    values |= {"progress": dumps(encode_progress(state)), "traits": traits, "counts": packed(state.counts)}
    return values | {"folded": state.log.unfolded.start}


def decode_row(stored: Any, arms: int) -> EpisodeRow:
    state = decode_progress(json.loads(stored.progress), unpacked(stored.counts, arms))
    name, traits = decode_name(json.loads(stored.name)), decode_traits(json.loads(stored.traits), arms)
    flags = stored.closed, stored.dormant, stored.cumulative, stored.revision
    return EpisodeRow(stored.id, stored.key, name, stored.position, state, traits, *flags)


def packed(counts: Floats) -> bytes:
    return counts.astype("<f8", copy=False).tobytes()


def unpacked(counts: bytes, arms: int) -> Floats:
    return padded(np.frombuffer(counts, "<f8").reshape(3, -1), arms)
