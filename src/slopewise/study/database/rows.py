"""An episode of a study, as it is held between reading and writing, and as its row of the table of episodes."""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.episode.decision import Safeguards
from slopewise.episode.state import EpisodeState
from slopewise.episode.terms import Draw
from slopewise.formats.encoding import decode_arms, decode_name, dumps, encode_arms, encode_name
from slopewise.formats.progress import (
    NEVER,
    decode_decision,
    decode_limits,
    decode_next_check,
    encode_decision,
    encode_limits,
)
from slopewise.model.arms import Arms, Space
from slopewise.model.designs import Design
from slopewise.model.features import NO_FEATURES, Features
from slopewise.model.history import Past
from slopewise.model.metrics import Limit, Metrics
from slopewise.model.names import AnyName
from slopewise.model.payoffs import paid
from slopewise.model.periods import PeriodLog
from slopewise.model.placing import placed_by_control
from slopewise.model.pooling import padded
from slopewise.study.database.traffic import TrafficRecord

# Where an episode's arms are from.
LISTED = "listed"  # the study's list
STATED = "stated"  # the user
SEEN = "seen"  # the files imported for it
RANGED = "ranged"  # its whole space


class Traits(NamedTuple):
    """An episode's settings as they are stored, but for its safeguards and intended split. Arms go by position."""

    payoff: Floats | None = None  # NaN where it has none
    allowed: tuple[int, ...] | None = None
    features: Features = NO_FEATURES
    control: int | None = None
    aim: str | None = None  # in place of the study's
    limits: Mapping[str, Limit] = {}
    min_days: int | None = None
    kept: int | None = None  # the arm that the user closed it on
    paused: bool = False
    unconfirmed: tuple[int, ...] | None = None  # prices that are not offered until the user confirms them


SETTINGS_COLUMNS = ("arms", "closed", "dormant", *Traits._fields, "split")
PROGRESS_COLUMNS = (*Safeguards._fields, "open_period", "decisions", "decision", "pending", "patience", "next_check")


@dataclass(slots=True)
class EpisodeRow:
    id: int  # 0 until it is stored
    key: str
    name: AnyName
    position: int
    arms: Arms  # its own have no payoffs but those of its traits
    origin: str
    state: EpisodeState
    traits: Traits = Traits()  # noqa: RUF009  a tuple
    closed: bool = False
    dormant: bool = False  # imported whole, and not touched since
    version: int = 0  # rises with each change to its settings
    changes: list[str] = field(default_factory=list)  # in words, to be logged when it is saved
    # What the database has, so that only what differs is written.
    stored_settings: tuple[Any, ...] = ()
    stored_metrics: Metrics | None = None
    stored_designs: Mapping[str, Design] = field(default_factory=dict)
    traffic_record: TrafficRecord = field(default_factory=TrafficRecord)
    answered: Floats | None = None  # each arm's trials when `state.pending` was stored, until the counts are loaded
    is_latest_a_plan: bool = False  # whether its latest decision is in the table of plans
    repriced: tuple[str, ...] = ()  # the periods whose payoffs are still to be stored
    earlier_draw: Draw | None = None  # while a switchback's period is being planned again

    @property
    def has_counts(self) -> bool:
        """Whether they have been loaded."""
        return self.answered is None

    @property
    def has_traffic(self) -> bool:
        """Whether all that the alarm goes by has been loaded."""
        return self.traffic_record.regular is not None

    @property
    def past(self) -> Past:
        return Past(self.arms, self.state.counts, self.state.log, self.traits.features, self.traits.payoff)

    @property
    def paid(self) -> Arms:
        """Its arms at its payoffs."""
        return paid(self.arms, self.traits.payoff)

    @property
    def status(self) -> str:
        return status_of(self.closed, self.dormant, self.traits.paused)

    def extend(self, arms: Arms) -> None:
        """Take arms that begin with those that it has."""
        if arms is self.arms:
            return
        self.arms = arms
        self.state.grow(len(arms))
        if self.traits.payoff is not None:
            self.traits = self.traits._replace(payoff=padded(self.traits.payoff, len(arms), math.nan))


def status_of(closed: bool, dormant: bool, paused: bool) -> str:
    if closed:
        return "closed"
    if dormant:
        return "imported"
    if paused:
        return "paused"
    return "open"


def settings_columns(row: EpisodeRow) -> tuple[Any, ...]:
    """Return the values of SETTINGS_COLUMNS."""
    traits = row.traits
    payoff = None if traits.payoff is None else packed(traits.payoff)
    stored = traits._replace(
        payoff=payoff,  # type: ignore[arg-type]
        allowed=_json_or_null(traits.allowed),
        unconfirmed=_json_or_null(traits.unconfirmed),
        features=_json_or_null(traits.features),
        limits=_json_or_null(encode_limits(traits.limits)),
    )
    intended = _json_or_null(row.state.log.traffic.intended)
    return encode_own(row.arms, row.origin), row.closed, row.dormant, *stored, intended


def progress_columns(row: EpisodeRow) -> tuple[Any, ...]:
    """Return the values of PROGRESS_COLUMNS."""
    assert row.has_counts, "its counts have to be loaded"
    state = row.state
    decision = None
    if not row.is_latest_a_plan:
        decision = _json_or_null(encode_decision(state.latest))
    pending = packed(state.pending) + packed(state.counts[0])
    open_period = name_as_json(state.log.open)
    return (
        *state.safeguards,
        open_period,
        state.decisions,
        decision,
        pending,
        state.patience,
        min(state.next_check, NEVER),
    )


def decode_row(stored: Mapping[str, Any], space: Space, listed: Arms | None) -> EpisodeRow:
    """Return the episode that a row of the table describes. Its counts are still to be loaded."""
    arms, origin = decode_own(stored["arms"], space, listed, stored["control"])
    count = len(arms)
    safeguards = Safeguards._make(map(stored.__getitem__, Safeguards._fields))
    pending, answered = padded(np.frombuffer(stored["pending"], "<f8").reshape(2, -1), count)
    state = EpisodeState(
        counts=np.zeros((3, count)),
        pending=pending,
        patience=stored["patience"],
        decisions=stored["decisions"],
        next_check=decode_next_check(stored["next_check"]),
        latest=stored["decision"] and decode_decision(json.loads(stored["decision"]), count, safeguards),
        log=PeriodLog(name_from_json(stored["open_period"])),
        safeguards=safeguards,
    )
    if stored["split"]:
        state.log.traffic.intended = json.loads(stored["split"])
    traits = _decode_traits(stored, count)
    return EpisodeRow(
        id=stored["id"],
        key=stored["key"],
        name=name_from_json(stored["name"]),
        position=stored["position"],
        arms=arms,
        origin=origin,
        state=state,
        traits=traits,
        closed=stored["closed"],
        dormant=stored["dormant"],
        version=stored["version"],
        stored_settings=tuple(map(stored.__getitem__, SETTINGS_COLUMNS)),
        traffic_record=TrafficRecord(stored["traffic"]),
        answered=answered,
        is_latest_a_plan=state.latest is None and state.decisions > 0,
    )


def _decode_traits(stored: Mapping[str, Any], arms: int) -> Traits:
    payoff = None
    if stored["payoff"] is not None:
        payoff = unpacked_payoff(stored["payoff"], arms)
    features = NO_FEATURES
    if stored["features"]:
        features = json.loads(stored["features"])
    limits: dict[str, Limit] = {}
    if stored["limits"]:
        limits = decode_limits(json.loads(stored["limits"]))
    return Traits(
        payoff=payoff,
        allowed=stored["allowed"] and tuple(json.loads(stored["allowed"])),
        features=features,
        control=stored["control"],
        aim=stored["aim"],
        limits=limits,
        min_days=stored["min_days"],
        kept=stored["kept"],
        paused=stored["paused"],
        unconfirmed=stored["unconfirmed"] and tuple(json.loads(stored["unconfirmed"])),
    )


def encode_own(arms: Arms, origin: str) -> str:
    if origin == LISTED:
        return ""
    return dumps(encode_arms(arms, arms.space) | {"origin": origin})


def decode_own(text: str, space: Space, listed: Arms | None, control: int | None = None) -> tuple[Arms, str]:
    if text:
        return _own_arms(text, space, control)
    if listed is None:
        raise ValueError("an episode has no arms")
    return listed, LISTED


@lru_cache(maxsize=32_768)
def _own_arms(text: str, space: Space, control: int | None) -> tuple[Arms, str]:
    stored = json.loads(text)
    origin = stored.pop("origin")
    return placed_by_control(decode_arms(stored, space), control), origin


def name_as_json(name: AnyName) -> str:
    return dumps(encode_name(name))


@lru_cache(maxsize=4096)
def name_from_json(text: str) -> AnyName:
    return decode_name(json.loads(text))


def packed(values: Floats) -> bytes:
    return values.astype("<f8", copy=False).tobytes()


def unpacked_payoff(content: bytes, arms: int) -> Floats:
    return padded(np.frombuffer(content, "<f8"), arms, math.nan)


def _json_or_null(value: Any) -> Any:
    if not value:
        return None
    return dumps(value)
