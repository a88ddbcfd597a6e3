"""The page on all of a study's episodes: what they have gained, and which need a decision."""

import math
import re
import time
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from slopewise import Study
from slopewise.model.names import AnyName, called, text_of
from slopewise.report.charts import Chart, Curve, chart
from slopewise.report.episode import View
from slopewise.report.rendering import Unit, currency_of, render, unit_of_totals, with_cents
from slopewise.study import GO_ON, KEPT, STOP, WINS, Gain, Results, Standing, Z

ALARM = "alarm"
NO_RESULTS = "no results"
RUNNING = "open"
# What a line can call for, the most pressing first, in a page's words.
STATUSES = {
    ALARM: "Check the split",
    WINS: "Has a winner",
    STOP: "Can stop",
    GO_ON: "Go on",
    NO_RESULTS: "No results yet",
    RUNNING: "Running",
    "paused": "Paused",
    "closed": "Closed",
    "imported": "Imported",
}
DECISIONS = ALARM, WINS, STOP


class Line(NamedTuple):
    key: str
    name: AnyName
    normalised_name: str  # as a search compares it
    state: str
    status: str  # one of STATUSES; RUNNING while its verdict is not known
    trials: int
    arm: AnyName  # the best so far, or the one kept; else None
    arm_name: str
    headline: str = ""
    loss: float = math.nan
    gain: float = math.nan
    margin: float = math.nan  # half the gain's 95% interval

    @property
    def arm_text(self) -> str:
        if self.arm is None:
            return "–"
        return called(with_cents(self.arm, self.arm_name), self.arm_name)


# Letters that Unicode does not split into a base and an accent, with what people type in their place.
PLAIN_LETTERS = {
    "ł": "l",
    "ø": "o",
    "đ": "d",
    "ð": "d",
    "ħ": "h",
    "\u0131": "i",
    "ß": "ss",
    "æ": "ae",
    "œ": "oe",
    "þ": "th",
}
PLAIN_LETTERS |= {
    "\u2019": "'",
    "\u2018": "'",
    "\u201c": '"',
    "\u201d": '"',
    "\u2013": "-",
    "\u2014": "-",
    "ς": "\u03c3",
}


def normalised(text: str) -> str:
    """Return the text without case, accents or extra spaces. The report's script does the same to what is typed."""
    letters = (c for c in unicodedata.normalize("NFKD", text.lower()) if not "\u0300" <= c <= "\u036f")
    return " ".join("".join(PLAIN_LETTERS.get(c, c) for c in letters).split())


def _in_order(text: str) -> list[Any]:
    """Return a key for natural sorting, so that toys-9 comes before toys-10."""
    parts: list[Any] = re.split(r"([0-9]+(?:\.[0-9]+)?)", text)
    parts[1::2] = map(float, parts[1::2])  # texts and numbers alternate
    return parts


def _arm_order(line: Line) -> list[Any] | float:
    """Return the key that sorts a line by its arm, which is NaN if it has none."""
    if line.arm is None:
        return math.nan
    return _in_order(normalised(text_of(line.arm)))


# By each column's name: its heading, and what it sorts by. NaN comes last either way.
COLUMNS: dict[str, tuple[str, Callable[[Line], Any]]] = {
    "name": ("Test", lambda line: _in_order(line.normalised_name)),
    "status": ("Status", lambda line: list(STATUSES).index(line.status)),
    "arm": ("Best or kept", _arm_order),
    "trials": ("Trials", lambda line: line.trials),
    "loss": ("Risk of stopping", lambda line: line.loss),
    "gain": ("Gain", lambda line: line.gain),
}


LARGEST_FIRST = ("gain",)  # the columns that a first click sorts so


@dataclass(frozen=True)
class Programme:
    study: str
    gain: Gain
    lines: list[Line]
    family: str
    goal: str
    is_paid: bool
    features: list[str]  # those that any episode has
    made: float  # Unix time

    @cached_property
    def decisions(self) -> list[Line]:
        return [line for line in self.sorted("status") if line.status in DECISIONS]

    @cached_property
    def running(self) -> int:
        return sum(line.state == "open" for line in self.lines)

    @cached_property
    def _orders(self) -> dict[tuple[str, bool], list[Line]]:
        return {}

    def sorted(self, column: str, descending: bool = False) -> list[Line]:
        if (column, descending) not in self._orders:
            keyed = [(COLUMNS[column][1](line), line) for line in self.lines]
            known = sorted((pair for pair in keyed if pair[0] == pair[0]), key=lambda pair: pair[0], reverse=descending)
            self._orders[column, descending] = [line for _, line in known] + [line for key, line in keyed if key != key]
        return self._orders[column, descending]

    def with_lines(self, lines: Sequence[Line]) -> "Programme":
        """Return a copy in which `lines` replace the lines with the same keys, whose gains they keep."""
        merged = {line.key: line for line in self.lines}
        for line in lines:
            old = merged.get(line.key, line)
            merged[line.key] = line._replace(gain=old.gain, margin=old.margin)
        return replace(self, lines=list(merged.values()))

    def units(self, currency: str) -> tuple[Unit, Unit]:
        """Return the units of the whole gain, and of each episode's."""
        currency = currency_of(self.family, self.is_paid, currency)
        return unit_of_totals([self.gain.low, self.gain.high], currency), unit_of_totals(self._largest, currency)

    @cached_property
    def _largest(self) -> list[float]:
        return [max((max(abs(gain), Z * error) for gain, error in self.gain.episodes.values()), default=0.0)]

    def chart(self, unit: Unit) -> Chart:
        values, errors = np.array(list(self.gain.periods.values())).T
        total = values.cumsum()
        half = Z * np.sqrt((errors**2).cumsum())
        return chart([Curve("c0", range(len(total)), total, total - half, total + half)], unit.tick, zero=True)


def line_of(standing: Standing) -> Line:
    """Return what can be said of an episode without a fit."""
    state = standing.state
    line = Line(
        key=standing.key,
        name=standing.name,
        normalised_name=normalised(text_of(standing.name)),
        state=state,
        status=state,
        trials=standing.trials,
        arm=None,
        arm_name=standing.arm_name,
    )
    if state != "closed" and standing.has_alarm:
        return line._replace(status=ALARM, headline="The traffic does not match the intended split.")
    if state == RUNNING and not standing.trials:
        return line._replace(status=NO_RESULTS, arm=standing.kept)
    return line._replace(arm=standing.kept)


def judged(line: Line, results: Results) -> Line:
    """Return a line with the verdict and the best arm of its episode's results."""
    explanation = results.explanation
    if line.state == "closed":
        return line._replace(arm=next((row.arm for row in explanation.arms if KEPT in row.marks), None))
    if line.status == ALARM or not explanation.has_results:
        if line.state != RUNNING:
            return line
        if line.status == ALARM:
            return line._replace(headline=explanation.headline)
        return line._replace(status=NO_RESULTS, headline=explanation.headline)
    status = explanation.outcome if line.state == RUNNING else line.state
    return line._replace(
        status=status, arm=explanation.best, headline=explanation.headline, loss=explanation.expected_loss
    )


def unjudged(study: Study) -> Programme:
    """Return the programme with no verdict and no gain, which take time."""
    made = time.time()
    standings = study.standings()
    space = study.space
    features = list(dict.fromkeys(name for standing in standings for name in standing.features))
    is_paid = any(standing.is_paid for standing in standings)
    return Programme(
        study=study.name,
        gain=Gain(),
        lines=list(map(line_of, standings)),
        family=space.family,
        goal=space.goal,
        is_paid=is_paid,
        features=features,
        made=made,
    )


def programme_of(
    study: Study, every: bool, progress: Callable[[float], object] | None = None
) -> tuple[Programme, dict[str, Results]]:
    """Return the programme, and results by key: for `every` episode, or else for those whose lines need them."""
    bare = unjudged(study)
    lines = []
    needed = [
        line.name
        for line in bare.lines
        if every or line.state in (RUNNING, "paused") or (line.state == "closed" and line.arm is None)
    ]
    results = {own.key: own for own in study.reports(needed, progress=progress)}
    gain = study.gain()
    for line in bare.lines:
        value, error = gain.episodes.get(line.name, (math.nan, math.nan))
        if line.key in results:
            line = judged(line, results[line.key])
        lines.append(line._replace(gain=value, margin=Z * error))
    return replace(bare, gain=gain, lines=lines), results


def programme_page(programme: Programme, results: Mapping[str, Results], currency: str = "") -> str:
    """Return the programme's page as standalone HTML, with each episode's results in it."""
    numbers = {line.key: number for number, line in enumerate(programme.lines, 1)}
    ranks = {
        (name, descending): {line.key: rank for rank, line in enumerate(programme.sorted(name, descending))}
        for name in COLUMNS
        for descending in (False, True)
    }
    return render(
        "report.html",
        **programme_values(programme, currency),
        lines=programme.sorted("status"),
        decisions=programme.decisions,
        link=lambda line: f"#test-{numbers[line.key]}",
        ranks=lambda line: " ".join(str(order[line.key]) for order in ranks.values()),
        plain_letters=PLAIN_LETTERS,
        views=((numbers[key], View(own, currency)) for key, own in results.items()),
    )


def programme_values(programme: Programme, currency: str) -> dict[str, Any]:
    """What programme.html needs, but for the lines to list and their links."""
    total, each = programme.units(currency)
    values: dict[str, Any] = {
        "study": programme.study,
        "programme": programme,
        "made": programme.made,
        "total": total,
        "each": each,
    }
    values["largest_first"] = LARGEST_FIRST
    return values | {"statuses": STATUSES, "columns": {name: heading for name, (heading, _) in COLUMNS.items()}}
