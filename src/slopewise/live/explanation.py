"""Why a decision came out as it did, as data."""

import math
from dataclasses import dataclass

import numpy as np

from slopewise.live.allocation import Split
from slopewise.live.estimates import Estimates
from slopewise.model.arms import gains
from slopewise.model.evidence import evidence
from slopewise.model.transfer import NOTHING, has_bounds
from slopewise.model.types import AnyName, Bools, Floats
from slopewise.policies.player import Player
from slopewise.policies.state import GUARD, UNTRIED
from slopewise.storage.encoding import text_of
from slopewise.transfer.contradiction import contradiction

SETTLED = 0.95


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
        rows = self._table()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join([*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), *self._remarks()])

    def _table(self) -> list[tuple[str, ...]]:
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

    def _remarks(self) -> list[str]:
        return [self.verdict, self.history, *([f"Warning: {self.warning}."] if self.warning else [])]


def explain(player: Player, decision: Split | None, allowed: Bools) -> Explanation:
    arms, tally = player.arms, player.tally
    belief, alone = Estimates(player), Estimates(player, NOTHING)
    means, unaided, draws, best = belief.means(), alone.means(), belief.draws(), belief.best(allowed)
    lows, highs = np.quantile(draws, [0.025, 0.975], axis=0)
    chances = _chances_of_best(gains(arms) * draws, allowed)
    planned = np.zeros(len(arms), np.int64) if decision is None else decision.trials
    figures = {"trials": tally.trials, "total": tally.totals, "pending": tally.pending, "estimate": means}
    figures |= {
        "low": lows,
        "high": highs,
        "value": arms.payoff * means,
        "without_history": np.where(tally.trials > 0, unaided, math.nan),
    }
    figures |= {"chance_best": chances, "share": planned / max(planned.sum(), 1)}
    rows = tuple(
        ArmExplanation(
            name,
            planned=int(planned[i]),
            reason=_reason(decision, i, best),
            **{field: float(values[i]) for field, values in figures.items()},
        )
        for i, name in enumerate(arms.names)
    )
    known = not np.isnan(draws[:, allowed]).any() and (tally.trials.any() or allowed.sum() == 1)
    settled = bool(known and chances[best] >= SETTLED)
    verdict = (
        f"The winner is {'settled' if settled else 'not settled'}: "
        f"{arms.names[best]} is the best with a probability of {min(chances[best], 0.99):.0%}"
        f"{' or more' if chances[best] > 0.99 else ''}."
    )
    values = np.where(allowed & ~np.isnan(means), gains(arms) * means, -math.inf)
    if tally.trials.any() and values.max() > values[best] + 1e-3 * abs(values[best]):
        verdict += f" {arms.names[values.argmax()]} has a better estimate, but too few trials to bear it out."
    history = _contribution(belief, alone, highs - lows)
    return Explanation(rows, arms.names[best], settled, verdict, history, contradiction(belief.own))


def _chances_of_best(values: Floats, allowed: Bools) -> Floats:
    unknown = allowed & np.isnan(values).any(axis=0)
    values = np.where(allowed & ~unknown, values, -math.inf)
    wins = allowed & (values == values.max(axis=1, keepdims=True))
    # An arm of which nothing is known has an even share of the chance.
    even = 1 / allowed.sum()
    chances = (wins / wins.sum(axis=1, keepdims=True)).mean(axis=0) * (1 - even * unknown.sum())
    return np.asarray(np.where(unknown, even, chances))


def _reason(decision: Split | None, arm: int, best: int) -> str:
    if decision is None:
        return "nothing has been decided yet"
    if not decision.allowed[arm]:
        return "not on offer"
    if decision.capped[arm]:
        return "held to its cap"
    if decision.reasons[arm] < 0:
        return "the minimum share" if decision.floor else "others were more worth trying"
    if decision.reasons[arm] == GUARD:
        return "a check: its own trials have not ruled it out"
    if decision.reasons[arm] == UNTRIED:
        return "too few trials to judge"
    is_best = arm == (best if decision.favourite is None else decision.favourite)
    return "the best so far" if is_best else "uncertain enough to be worth trying"


def _contribution(belief: Estimates, alone: Estimates, widths: Floats) -> str:
    player = belief.own
    transfer, tally = player.transfer, player.tally
    notes = " ".join(transfer.notes)
    if belief.has_history:
        trust = f"Given this episode so far, that prior has a weight of {belief.weights[0]:.0%}"
        ratios = widths / np.ptp(np.quantile(alone.draws(), [0.025, 0.975], axis=0), axis=0).clip(1e-300)
        if np.isnan(ratios).all():
            return f"{notes} {trust}."
        return f"{notes} {trust}, and intervals are {np.nanmedian(ratios):.0%} as wide as without it."
    if has_bounds(transfer) and tally.trials.any():
        counts = tally.trials, np.nan_to_num(belief.means()), belief.variance
        helped, unhelped = (int((evidence(player.arms, t, *counts) > 3).sum()) for t in (transfer, NOTHING))
        return f"{notes} With its bounds {helped} arm(s) look ruled out; without, {unhelped}.".lstrip()
    return notes or "Nothing was carried over from history."
