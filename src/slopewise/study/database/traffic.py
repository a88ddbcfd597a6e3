"""What a study stores for the split alarm, which is next to nothing.

A *regular* period has one plan, without caps, and is held against it with all its trials but the server's own. That
can be read from the tables of plans and counts. Only the exceptions, and the user's answers, are stored here, as JSON:

    periods    if any is irregular, all that are watched: its key, or else the key and the fields of its `Planned`
    accepted, left_out, raised, in_parts, ordinary    as in `Traffic`
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from slopewise.formats.encoding import dumps
from slopewise.model.traffic import KEPT, Planned, Traffic

LISTS = ("accepted", "left_out", "raised", "in_parts", "ordinary")


@dataclass(slots=True)
class TrafficRecord:
    """What is stored of one episode's traffic.

    Attributes:
        text: the stored JSON, if there is any.
        planned: the keys of the periods that have a plan to be held against, in the order of those plans.
        regular: the planned trials of each regular period. It is None while the episode's `Traffic` has not been
            filled in, which is only left undone if it is known to have no exception and no fault.
    """

    text: str | None = None
    planned: tuple[str, ...] = ()
    regular: dict[str, list[float]] | None = None

    def fill(self, traffic: Traffic, from_tables: Mapping[str, Planned]) -> None:
        """Fill in `traffic`, given what the tables say of each planned period."""
        stored = json.loads(self.text or "{}")
        self.regular = {}
        traffic.periods = {}
        for entry in stored.get("periods", self.planned[-KEPT:]):
            if isinstance(entry, str):
                traffic.periods[entry] = from_tables[entry]
                self.regular[entry] = from_tables[entry].plans[0]
            else:
                traffic.periods[entry[0]] = Planned(*entry[1:])
        for name in LISTS:
            setattr(traffic, name, stored.get(name, []))
        traffic.found = None

    def add_plan(self, key: str, trials: list[float], is_untouched: bool) -> None:
        """Take note of a stored plan. `is_untouched` says that its period had no counts and no plan before."""
        if key in self.planned:
            self.planned = tuple(other for other in self.planned if other != key)
        self.planned += (key,)
        if self.regular is not None:
            self.regular.pop(key, None)
            if is_untouched:
                self.regular[key] = trials

    def encoded(self, traffic: Traffic) -> str | None:
        """Return the JSON to store for `traffic`, or None if the tables say it all."""
        if self.regular is None:
            return self.text
        entries: list[Any] = []
        for key, own in traffic.periods.items():
            if own.plans == [self.regular.get(key)] and not own.caps and not own.singles:
                entries.append(key)
            else:
                entries.append([key, own.plans, own.caps, own.seen, own.singles, own.is_switchback])
        stored = {name: getattr(traffic, name) for name in LISTS if getattr(traffic, name)}
        if entries != list(self.planned[-KEPT:]):
            stored["periods"] = entries
        if not stored:
            return None
        return dumps(stored)
