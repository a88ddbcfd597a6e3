"""Why a decision came out as it did, as data."""

import math
from dataclasses import dataclass

import numpy as np

from slopewise.beliefs.belief import Belief
from slopewise.episode.decision import CAPPED, FLOOR, NOT_OFFERED, PASSED_OVER, Decision
from slopewise.model.arms import gains
from slopewise.model.evidence import evidence
from slopewise.model.names import text_of
from slopewise.model.transfer import NOTHING, Transfer, has_bounds
from slopewise.model.types import AnyName, Bools, Floats
from slopewise.policies.picks import GUARD, UNTRIED

SETTLED = 0.95
REASONS = {
    NOT_OFFERED: "not on offer",
    CAPPED: "held to its cap",
    FLOOR: "the minimum share",
    PASSED_OVER: "others were more worth trying",
    GUARD: "a check: its own trials have not ruled it out",
    UNTRIED: "too few trials to judge",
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


@dataclass(frozen=True)
class Explanation:
    """The latest choice or split, beside the estimates as they stand. Print it for a table.

    Attributes:
        arms: one row per arm.
        best: the arm of best estimated value, among those with the trials or history to bear it out.
        settled: whether `best` is the best with a probability of 95% or more.
        verdict: the same in words.
        history: what history contributed, in words.
        warning: how this episode contradicts history, or None.
    """

    arms: tuple[ArmExplanation, ...]
    best: AnyName
    settled: bool
    verdict: str
    history: str
    warning: str | None

    def __str__(self) -> str:
        rows = self.table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), *self.remarks()])

    def table(self) -> list[tuple[str, ...]]:
        return [
            ("arm", "tried", "estimate (95%)", "value", "best?", "planned", "why"),
            *(
                (
                    text_of(a.arm),
                    f"{a.trials:,.0f}",
                    "unknown" if math.isnan(a.estimate) else f"{a.estimate:.3g} ({a.low:.3g} to {a.high:.3g})",
                    "" if math.isnan(a.value) else f"{a.value:.4g}",
                    f"{a.chance_best:.0%}",
                    f"{a.planned:,}",
                    a.reason,
                )
                for a in self.arms
            ),
        ]

    def remarks(self) -> list[str]:
        return [self.verdict, self.history, *([f"Warning: {self.warning}."] if self.warning else [])]


def explain(
    belief: Belief,
    alone: Belief,
    transfer: Transfer,
    pending: Floats,
    decision: Decision | None,
    allowed: Bools,
    best: int,
    warning: str | None,
) -> Explanation:
    """`alone` is the belief without history."""
    arms, means, unaided, draws = belief.arms, belief.means(), alone.means(), belief.draws()
    lows, highs = np.quantile(draws, [0.025, 0.975], axis=0)
    chances = _chances_of_best(gains(arms) * draws, allowed)
    planned = np.zeros(len(arms), np.int64) if decision is None else decision.trials
    figures = {"trials": belief.trials, "total": belief.totals, "pending": pending, "estimate": means}
    figures |= {
        "low": lows,
        "high": highs,
        "value": arms.payoff * means,
        "without_history": np.where(belief.trials > 0, unaided, math.nan),
    }
    figures |= {"chance_best": chances, "share": np.zeros(len(arms)) if decision is None else decision.probabilities}
    rows = tuple(
        ArmExplanation(
            name,
            planned=int(planned[i]),
            reason=_reason(decision, i, best),
            **{field: float(values[i]) for field, values in figures.items()},
        )
        for i, name in enumerate(arms.names)
    )
    known = not np.isnan(draws[:, allowed]).any() and (belief.trials.any() or allowed.sum() == 1)
    settled = bool(known and chances[best] >= SETTLED)
    verdict = (
        f"The winner is {'settled' if settled else 'not settled'}: "
        f"{arms.names[best]} is the best with a probability of {min(chances[best], 0.99):.0%}"
        f"{' or more' if chances[best] > 0.99 else ''}."
    )
    values = np.where(allowed & ~np.isnan(means), gains(arms) * means, -math.inf)
    if belief.trials.any() and values.max() > values[best] + 1e-3 * abs(values[best]):
        verdict += f" {arms.names[values.argmax()]} has a better estimate, but too few trials to bear it out."
    history = _contribution(belief, alone, transfer, highs - lows)
    return Explanation(rows, arms.names[best], settled, verdict, history, warning)


def _chances_of_best(values: Floats, allowed: Bools) -> Floats:
    unknown = allowed & np.isnan(values).any(axis=0)
    values = np.where(allowed & ~unknown, values, -math.inf)
    wins = allowed & (values == values.max(axis=1, keepdims=True))
    # An arm of which nothing is known has an even share of the chance.
    even = 1 / allowed.sum()
    chances = (wins / wins.sum(axis=1, keepdims=True)).mean(axis=0) * (1 - even * unknown.sum())
    return np.asarray(np.where(unknown, even, chances))


def _reason(decision: Decision | None, arm: int, best: int) -> str:
    if decision is None:
        return "nothing has been decided yet"
    is_best = arm == (best if decision.favourite is None else decision.favourite)
    return REASONS.get(decision.reasons[arm], "the best so far" if is_best else "uncertain enough to be worth trying")


def _contribution(belief: Belief, alone: Belief, transfer: Transfer, widths: Floats) -> str:
    notes = " ".join(transfer.notes)
    if belief.has_history:
        trust = f"Given this episode so far, that prior has a weight of {belief.weights[0]:.0%}"
        ratios = widths / np.ptp(np.quantile(alone.draws(), [0.025, 0.975], axis=0), axis=0).clip(1e-300)
        if np.isnan(ratios).all():
            return f"{notes} {trust}."
        return f"{notes} {trust}, and intervals are {np.nanmedian(ratios):.0%} as wide as without it."
    if has_bounds(transfer) and belief.trials.any():
        counts = belief.trials, np.nan_to_num(belief.means()), belief.variance
        helped, unhelped = (int((evidence(belief.arms, t, *counts) > 3).sum()) for t in (transfer, NOTHING))
        return f"{notes} With its bounds {helped} arm(s) look ruled out; without, {unhelped}.".lstrip()
    return notes or "Nothing was carried over from history."
