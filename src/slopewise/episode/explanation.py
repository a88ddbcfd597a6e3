"""Why a decision came out as it did, as data."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from slopewise.beliefs.belief import Belief
from slopewise.beliefs.metrics import Measured
from slopewise.compiled.types import Floats
from slopewise.episode.decision import (
    ADDED,
    CAPPED,
    FLOOR,
    HOLDOUT,
    NOT_OFFERED,
    OVER_LIMIT,
    PASSED_OVER,
    WITHDRAWN,
    Decision,
)
from slopewise.episode.state import EpisodeState
from slopewise.episode.terms import Terms
from slopewise.episode.verdict import Verdict
from slopewise.model.arms import Arms
from slopewise.model.metrics import FAILED
from slopewise.model.names import AnyName, text_of
from slopewise.policies.picks import GUARD, UNTRIED

MOST_RIVALS = 5  # arms that a best one is thought to have been picked from
UNBOUNDED = 1e6  # a lift
SPLIT = "split"  # an alarm
REASONS = {
    NOT_OFFERED: "not on offer",
    CAPPED: "held to its cap",
    FLOOR: "the minimum share",
    PASSED_OVER: "others were more worth trying",
    HOLDOUT: "the control's holdout",
    WITHDRAWN: "withdrawn: likely to earn too much less than the control",
    OVER_LIMIT: "it cannot be kept",
    ADDED: "added since",
    GUARD: "a check: its own trials have not ruled it out",
    UNTRIED: "nothing yet set the arms apart",
}


@dataclass(frozen=True)
class ArmExplanation:
    """One arm's part in a decision. A figure is NaN where nothing is known.

    Attributes:
        estimate, low, high: its mean, with a 95% interval.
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
        more_trials: about how many more it takes to stop, where that can be told.
        details: the technical figures behind the words.
        periods: for each of the latest, how far it lay above the average one, with the standard error. That is the
            log of a factor or, for Gaussian rewards, a shift.
        risk: the share of the best value that stopping now gives up one time in 20, or more.
        alarms: reasons not to trust the counts. "split": the traffic of `faulty_periods` does not match the plans.
        resembles: in a search, how each past episode's results go with this one's, from −1 to 1, the most alike first.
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

    def __str__(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), *self.remarks()])

    def table(self) -> list[tuple[str, ...]]:
        def spanned(estimate: float, low: float, high: float, form: str = ".3g") -> str:
            if low == high or math.isnan(estimate):
                return "unknown" if math.isnan(estimate) else f"{estimate:{form}}"
            return f"{estimate:{form}} ({low:{form}} to {high:{form}})".replace("+inf%", "any")

        rows, columns = self.arms, dict[str, list[str]]()
        columns["arm"], columns["tried"] = [text_of(a.arm) for a in rows], [f"{a.trials:,.0f}" for a in rows]
        columns["estimate (95%)"] = [
            "failed" if a.failures and not a.trials else spanned(a.estimate, a.low, a.high) for a in rows
        ]
        columns["value"] = ["" if math.isnan(a.value) else f"{a.value:.4g}" for a in rows]
        if not all(math.isnan(a.lift) for a in rows):
            columns["lift (95%)"] = [spanned(a.lift, a.lift_low, a.lift_high, "+.1%") for a in rows]
        for name in rows[0].metrics if rows else ():
            columns[f"{name} (95%) "] = [spanned(*a.metrics[name][:3]) for a in rows]
        columns["best?"] = ["" if math.isnan(a.chance_best) else f"{a.chance_best:.0%}" for a in rows]
        columns["planned"], columns["why"] = [f"{a.planned:,}" for a in rows], [a.reason for a in rows]
        return [tuple(map(str.strip, columns)), *zip(*columns.values(), strict=True)]

    def remarks(self) -> list[str]:
        return [self.verdict, self.history, *([f"Warning: {self.warning}."] if self.warning else [])]


def rows_of(
    arms: Arms,
    state: EpisodeState,
    counts: Floats,
    decision: Decision | None,
    best: int,
    figures: Mapping[str, Floats],
    metrics: Mapping[str, Floats],
    places: Iterable[int],
) -> tuple[ArmExplanation, ...]:
    """Those of the arms at these `places`, with the belief's `figures` by field. `counts` are those to show."""
    shares = np.zeros(len(arms)) if decision is None else decision.probabilities
    figures = {"trials": counts[0], "total": counts[1], "pending": state.pending, "share": shares, **figures}
    failures = state.log.metrics.by_arm(FAILED, len(arms))[1]
    return tuple(
        ArmExplanation(
            arms.names[i],
            planned=0 if decision is None else int(decision.trials[i]),
            reason=_reason(decision, i, best),
            metrics={name: Measured(*table[:, i].tolist()) for name, table in metrics.items()},
            failures=int(failures[i]),
            **{field: float(column[i]) for field, column in figures.items()},
        )
        for i in places
    )


def figures_of(belief: Belief, alone: Belief, verdict: Verdict, terms: Terms) -> dict[str, Floats]:
    """Each arm's, by field. `alone` is the belief without history."""
    payoff, best = belief.arms.payoff.copy(), verdict.best
    payoff[list(terms.unpaid)] = math.nan
    values, draws = payoff * belief.means, payoff * verdict.draws
    # The best arm was picked by these very counts, which flatter its lead. So the tails are shared among the arms.
    below, above = _intervals(draws - draws[:, best, None], 0.025 / min(len(payoff), MOST_RIVALS))
    lows, highs = _intervals(verdict.draws, 0.025)
    figures = {"estimate": belief.means, "low": lows, "high": highs, "value": values, "chance_best": verdict.chances}
    figures |= {"difference": values - values[best], "difference_low": below, "difference_high": above}
    figures["without_history"] = np.where(belief.trials > 0, alone.means, math.nan)
    if (control := terms.control) is not None and abs(values[control]) > 0 and belief.trials[control] > 0:
        bases = draws[:, control, None]
        figures["lift"] = (values - values[control]) / abs(values[control])
        figures["lift_low"], figures["lift_high"] = _intervals(
            (draws - bases) / np.maximum(np.abs(bases), 1e-100), 0.025
        )
        for end in ("lift_low", "lift_high"):  # the control may be worth nothing
            figures[end] = np.where(np.abs(figures[end]) > UNBOUNDED, np.copysign(math.inf, figures[end]), figures[end])
    return figures


def _intervals(draws: Floats, tail: float) -> Floats:
    ordered = np.sort(draws, axis=0)
    return ordered[[round(tail * len(draws)) - 1, round((1 - tail) * len(draws))]]


def _reason(decision: Decision | None, arm: int, best: int) -> str:
    if decision is None:
        return "nothing has been decided yet"
    is_best = arm == (best if decision.favourite is None else decision.favourite)
    words = "the best so far" if arm == best else "the best when this was decided"
    return REASONS.get(decision.reasons[arm], words if is_best else "uncertain enough to be worth trying")
