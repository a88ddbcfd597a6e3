"""Why a decision came out as it did, as data."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.episode.decision import (
    ADDED,
    CAPPED,
    DRAWN,
    FLOOR,
    HOLDOUT,
    MODEST,
    NOT_DRAWN,
    NOT_OFFERED,
    OVER_LIMIT,
    PASSED_OVER,
    WITHDRAWN,
    Decision,
)
from slopewise.inference.metrics import Measured
from slopewise.model.frames import frame_of, html_table
from slopewise.model.names import AnyName, shown
from slopewise.model.settings import Setting
from slopewise.model.wording import chance, counted, decimals_for, figure
from slopewise.policies.picks import GUARD, UNTRIED
from slopewise.search.summary import Summary

if TYPE_CHECKING:
    import polars as pl

SPLIT = "split"  # an alarm
CONTROL = "control"
KEPT = "kept"
RETIRED = "retired"
UNPAID = "no payoff"
UNCONFIRMED = "not confirmed"
UNOFFERED = "not on offer"
ABSENCES = (RETIRED, UNPAID, UNCONFIRMED, UNOFFERED)  # the marks of an arm that cannot be chosen
# The fields of an arm's row that a belief gives.
FIGURES = (
    *("estimate", "low", "high", "value", "without_history", "chance_best"),
    *("difference", "difference_low", "difference_high", "lift", "lift_low", "lift_high"),
)
NOTABLE_SHARE = 0.05  # of a split, with which an arm is among the leaders
REASONS = {
    NOT_OFFERED: UNOFFERED,
    CAPPED: "held to its cap",
    FLOOR: "the minimum share",
    PASSED_OVER: "others were more worth trying",
    HOLDOUT: "the control's holdout",
    WITHDRAWN: "withdrawn: likely to earn too much less than the control",
    OVER_LIMIT: "it cannot be kept",
    ADDED: "added since",
    MODEST: "a modest share, until it has been tried more",
    DRAWN: "drawn for the whole period",
    NOT_DRAWN: "not drawn this time",
    GUARD: "a check: its own trials have not ruled it out",
    UNTRIED: "nothing yet set the arms apart",
}


@dataclass(frozen=True, slots=True)
class ArmExplanation:
    """One arm's part in a decision. A figure is NaN where nothing is known.

    Attributes:
        arm: its name.
        pending: its trials that were chosen or planned, and have no outcome yet.
        trials, total: its randomised trials and their rewards, without the periods that were left out.
        ordinary: its trials in ordinary sales, which are only a hint.
        estimate, low, high: its mean, with a 95% interval. History informs these and the value; the chance, the
            difference and the lift rest on the episode's own trials.
        value: payoff × estimate.
        without_history: the estimate from this episode alone, for an arm that it has tried.
        chance_best: the probability that it is the best allowed arm.
        planned, share: the trials that the decision gave it, and their share of the whole.
        reason: why it got them.
        difference, difference_low, difference_high: its value less that of the best arm, with a 95% interval
            that allows for the best having been picked by the same counts.
        lift, lift_low, lift_high: its value over the control's, less 1, with a 95% interval.
        metrics: each other metric's `estimate`, `low`, `high` and `chance_over_limit`.
        failures: its trials that gave no reward.
        marks: "control" and "kept"; and "retired", "no payoff", "not confirmed" or "not on offer" for one
            that cannot be chosen.
    """

    arm: AnyName
    trials: float
    total: float
    pending: float
    estimate: float
    low: float
    high: float
    value: float
    without_history: float
    chance_best: float
    planned: int
    share: float
    reason: str
    difference: float = math.nan
    difference_low: float = math.nan
    difference_high: float = math.nan
    lift: float = math.nan
    lift_low: float = math.nan
    lift_high: float = math.nan
    metrics: Mapping[str, Measured] = field(default_factory=dict)
    failures: int = 0
    marks: tuple[str, ...] = ()
    ordinary: float = 0.0

    @property
    def on_offer(self) -> bool:
        """Whether the arm can be chosen: none of its `marks` rules it out."""
        return not set(self.marks) & set(ABSENCES)


class EffectsByPeriod(Mapping[str, tuple[float, float]]):
    """Each period's effect and its standard error, by its key. It takes a fifth of the memory of a dict of tuples."""

    def __init__(self, keys: tuple[str, ...], effects: Floats, errors: Floats) -> None:
        self._keys = keys
        self._table = np.column_stack([effects, errors])

    def __getitem__(self, key: str) -> tuple[float, float]:
        if key not in self._keys:
            raise KeyError(key)
        effect, error = self._table[self._keys.index(key)].tolist()
        return effect, error

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __repr__(self) -> str:
        return repr(dict(self))


@dataclass(frozen=True)
class Explanation:
    """The latest choice or split, beside the estimates as they stand. Print it for a table.

    Attributes:
        arms: one row per arm.
        best: the arm of best estimated value, among those with the trials or history to bear it out; else None.
        settled: whether `best` really is the best. It is safe to ask after every batch.
        verdict: what to do now, in words.
        history: what history contributed, in words.
        warning: how this episode contradicts history, or None.
        outcome: "wins", "stop" (going on is not worth it) or "go on".
        expected_loss: the share of the best value that stopping now with `best` is expected to give up.
        more_trials: about how many more it takes to stop, where that can be estimated.
        details: the technical figures behind the words.
        periods: for each of the latest, how far it lay above the average one, with the standard error. That is the
            log of a factor or, for Gaussian rewards, a shift.
        risk: the share of the best value that stopping now gives up one time in 20, or more.
        alarms: reasons not to trust the counts. "split": the traffic of `faulty_periods` does not match the plans.
        resembles: in a search, how each past episode's results go with this one's, from −1 to 1, the most alike first.
        headline: the first sentence of `verdict`.
        goal, arm_name: "max" or "min"; and what the arms are amounts of, if that is known.
        search: in a search, its course and which axes matter.
    """

    arms: tuple[ArmExplanation, ...]
    best: AnyName
    settled: bool
    verdict: str
    history: str
    warning: str | None
    outcome: str
    expected_loss: float
    more_trials: int | None
    details: Mapping[str, float | str | None]
    periods: Mapping[str, tuple[float, float]] = field(default_factory=dict)
    risk: float = math.nan
    alarms: tuple[str, ...] = ()
    faulty_periods: tuple[str, ...] = ()
    resembles: Mapping[str, float] = field(default_factory=dict)
    headline: str = ""
    goal: str = "max"
    arm_name: str = ""
    search: Summary | None = None

    def __str__(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), *self.remarks()])

    def _repr_html_(self) -> str:
        return html_table(self.table(), self.remarks())

    def to_frame(self) -> "pl.DataFrame":
        """Return a Polars frame with a row for each arm. Its columns are named as the members here and of the rows."""
        return explanations_frame([self], {})

    @property
    def has_results(self) -> bool:
        """Whether any arm has a trial or a failure."""
        return any(row.trials or row.failures for row in self.arms)

    def leaders(self, most: int) -> list[ArmExplanation]:
        """Return the rows of the arms that matter most, in the order of `arms`.

        The best, the control and the kept arm are picked first. Then come arms on offer: those with much traffic, and
        then the next in value, or in share before any result.

        Args:
            most: how many rows to return at most.
        """

        def rank(place: int) -> tuple[bool, bool, bool, float]:
            row = self.arms[place]
            sign = -1 if self.goal == "max" else 1
            is_named = row.arm == self.best or CONTROL in row.marks or KEPT in row.marks
            if not self.has_results:
                merit = -row.share
            elif math.isnan(row.value):
                merit = math.inf
            else:
                merit = sign * row.value
            return not is_named, not row.on_offer, row.share < NOTABLE_SHARE, merit

        return [self.arms[place] for place in sorted(sorted(range(len(self.arms)), key=rank)[:most])]

    def table(self, most: int | None = None) -> list[tuple[str, ...]]:
        """Return the printed table as rows of text, the headings first.

        Args:
            most: with more arms than this, only the `leaders` get a row, and one more row sums up the others.
        """
        rows: Sequence[ArmExplanation] = self.arms
        if most is not None:
            rows = self.leaders(most)
        columns = dict[str, list[str]]()
        columns["arm"] = [_name_text(a) for a in rows]
        columns["tried"] = [f"{a.trials:,.0f}" for a in rows]
        heading = "estimate (95%)" if self.has_results else "from history (95%)"
        columns[heading] = _estimate_texts(rows)
        decimals = decimals_for(a.value for a in rows if a.on_offer)
        columns["value"] = [_value_text(a, decimals) for a in rows]
        if not all(math.isnan(a.lift) for a in rows):
            columns["lift (95%)"] = [_lift_text(a) for a in rows]
        if rows:
            for name in rows[0].metrics:
                columns[f"{name} (95%) "] = _spanned([a.metrics[name][:3] for a in rows])
        if self.has_results and not self.alarms and self.search is None:
            columns["best?"] = [_chance_text(a) for a in rows]
        columns["planned"] = [f"{a.planned:,}" for a in rows]
        columns["why"] = [a.reason for a in rows]
        if others := len(self.arms) - len(rows):
            rest = {"arm": counted(others, "other")}
            rest["tried"] = f"{sum(a.trials for a in self.arms) - sum(a.trials for a in rows):,.0f}"
            rest["planned"] = f"{sum(a.planned for a in self.arms) - sum(a.planned for a in rows):,}"
            columns = {name: [*cells, rest.get(name, "")] for name, cells in columns.items()}
        headings = (self.arm_name or "arm", *list(map(str.strip, columns))[1:])
        return [headings, *zip(*columns.values(), strict=True)]

    def remarks(self) -> list[str]:
        """Return the lines that are printed under the table: the verdict, the history, and any warning."""
        lines = [self.verdict, self.history]
        if self.warning:
            lines.append(f"Warning: {self.warning}.")
        return lines


def _name_text(row: ArmExplanation) -> str:
    name = shown(row.arm)
    if row.marks:
        return f"{name} ({', '.join(row.marks)})"
    return name


def _estimate_texts(rows: Sequence[ArmExplanation]) -> list[str]:
    texts = _spanned([(row.estimate, row.low, row.high) for row in rows])
    for place, row in enumerate(rows):
        if row.failures and not row.trials:
            texts[place] = "failed"
    return texts


def _value_text(row: ArmExplanation, decimals: int) -> str:
    if math.isnan(row.value) or not row.on_offer:
        return ""
    return figure(row.value, decimals)


def _chance_text(row: ArmExplanation) -> str:
    if not row.on_offer:
        return ""
    return chance(row.chance_best)


def _percentage_text(value: float, decimals: int) -> str:
    if math.isinf(value):
        return "any"
    return f"{value:+z,.{decimals}%}"


def _spanned(rows: Sequence[Sequence[float]]) -> list[str]:
    """Return each (estimate, low, high) as text, all to the same decimals."""
    decimals = decimals_for((row[0] for row in rows), (row[2] - row[1] for row in rows))
    texts = []
    for row in rows:
        middle, low, high = (figure(value, decimals) for value in row)
        if math.isnan(row[0]):
            texts.append("unknown")
        elif row[1] == row[2]:
            texts.append(middle)
        else:
            texts.append(f"{middle} ({low} to {high})")
    return texts


def lift_of(row: ArmExplanation) -> list[str]:
    """Return an arm's lift as text, followed by the ends of its interval if it has one."""
    if math.isnan(row.lift) or not row.on_offer or CONTROL in row.marks:
        return ["–"]
    decimals = min(max(decimals_for([10], [100 * (row.lift_high - row.lift_low)]), 1), 4)
    middle, low, high = (_percentage_text(value, decimals) for value in (row.lift, row.lift_low, row.lift_high))
    if row.lift_low == row.lift_high:
        return [middle]
    return [middle, low, high]


def _lift_text(row: ArmExplanation) -> str:
    middle, *ends = lift_of(row)
    if ends:
        return f"{middle} ({' to '.join(ends)})"
    return middle


def reasons_for(decision: Decision | None, arms: int, best: int, has_results: bool) -> list[str]:
    """Return why each arm got its trials, in words. `best` is the arm that looks best now."""
    if decision is None:
        return ["nothing has been decided yet"] * arms
    codes = decision.reasons.tolist()
    reasons = [REASONS.get(code, "uncertain enough to be worth trying") for code in codes]
    favourite = best if decision.favourite is None else decision.favourite
    if codes[favourite] not in REASONS:
        if not has_results:
            reasons[favourite] = "the most promising before any result"
        elif favourite == best:
            reasons[favourite] = "the best so far"
        else:
            reasons[favourite] = "the best when this was decided"
    return reasons


def _axis_values(row: ArmExplanation) -> Mapping[str, Any]:
    """Return an arm's value on each axis, if it is a setting of several."""
    if isinstance(row.arm, Setting):
        return row.arm._asdict()
    return {}


OF_EPISODE = "best", "outcome", "settled", "expected_loss", "risk", "more_trials", "verdict", "warning"


def explanations_frame(explanations: Sequence[Explanation], first: Mapping[str, Sequence[Any]]) -> "pl.DataFrame":
    """Return their arms' rows. `first` has the columns to put before those, with a value for each explanation."""
    owners = [place for place, explanation in enumerate(explanations) for _ in explanation.arms]
    rows = [row for explanation in explanations for row in explanation.arms]
    columns: dict[str, list[Any]] = {name: [values[owner] for owner in owners] for name, values in first.items()}
    for member in fields(ArmExplanation):
        if member.name not in ("metrics", "marks"):
            columns[member.name] = [getattr(row, member.name) for row in rows]
    settings = [_axis_values(row) for row in rows]
    for axis in dict.fromkeys(axis for setting in settings for axis in setting):
        columns[f"arm.{axis}"] = [setting.get(axis) for setting in settings]
    columns["marks"] = [", ".join(row.marks) for row in rows]
    for metric in sorted({name for explanation in explanations for name in explanation.arms[0].metrics}):
        for part in Measured._fields:
            columns[f"metrics.{metric}.{part}"] = [getattr(row.metrics.get(metric), part, None) for row in rows]
    for name in OF_EPISODE:
        columns[name] = [getattr(explanations[owner], name) for owner in owners]
    for name in ("alarms", "faulty_periods"):
        columns[name] = [", ".join(getattr(explanations[owner], name)) for owner in owners]
    return frame_of(columns)
