"""Why a decision came out as it did, as data."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from slopewise.beliefs.belief import Belief
from slopewise.compiled.types import Floats
from slopewise.episode.decision import CAPPED, FLOOR, HOLDOUT, NOT_OFFERED, PASSED_OVER, WITHDRAWN, Decision
from slopewise.episode.state import EpisodeState
from slopewise.episode.verdict import GO_ON, WINS, Verdict
from slopewise.model.evidence import evidence
from slopewise.model.names import AnyName, text_of
from slopewise.model.payoffs import gains
from slopewise.model.transfer import NOTHING, Transfer, has_bounds
from slopewise.policies.picks import GUARD, UNTRIED

MOST_RIVALS = 5  # arms that a best one is thought to have been picked from
NOTABLE_DISPERSION, NOTABLE_SPREAD = 1.5, 0.1  # from which a sentence is spent on them
REASONS = {
    NOT_OFFERED: "not on offer",
    CAPPED: "held to its cap",
    FLOOR: "the minimum share",
    PASSED_OVER: "others were more worth trying",
    HOLDOUT: "the control's holdout",
    WITHDRAWN: "withdrawn: likely to earn too much less than the control",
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
    difference: float
    difference_low: float
    difference_high: float


@dataclass(frozen=True)
class Explanation:
    """The latest choice or split, beside the estimates as they stand. Print it for a table.

    Attributes:
        arms: one row per arm.
        best: the arm of best estimated value, among those with the trials or history to bear it out.
        settled: whether `best` really is the best. It is safe to ask after every batch.
        verdict: what to do now, in words.
        history: what history contributed, in words.
        warning: how this episode contradicts history, or None.
        outcome: "wins", "stop" (little is left to gain) or "go on".
        expected_loss: the share of the best value that stopping now with `best` is expected to give up.
        more_trials: about how many more bring that under 1%; None unless the outcome is "go on".
        details: the technical figures behind the words.
        periods: for each of the latest, how far it lay above the average one, with the standard error. That is the
            log of a factor or, for Gaussian rewards, a shift.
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
    periods: Mapping[str, tuple[float, float]]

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
    state: EpisodeState,
    counts: Floats,
    decision: Decision | None,
    belief: Belief,
    alone: Belief,
    transfer: Transfer,
    verdict: Verdict,
    warning: str | None,
) -> Explanation:
    """`counts` are those to show, and `alone` is the belief without history."""
    arms, means, best, nothing = belief.arms, belief.means, verdict.best, np.zeros(len(belief.arms))
    values, draws = arms.payoff * means, arms.payoff * verdict.draws
    # The best arm was picked by these very counts, which flatter its lead. So the tails are shared among the arms.
    below, above = _intervals(draws - draws[:, best, None], 0.025 / min(len(arms), MOST_RIVALS))
    lows, highs = _intervals(verdict.draws, 0.025)
    figures = {"trials": counts[0], "total": counts[1], "pending": state.pending, "estimate": means}
    figures |= {"low": lows, "high": highs, "value": values, "chance_best": verdict.chances}
    figures |= {"difference": values - values[best], "difference_low": below, "difference_high": above}
    figures["without_history"] = np.where(belief.trials > 0, alone.means, math.nan)
    figures["share"] = nothing if decision is None else decision.probabilities
    rows = tuple(
        ArmExplanation(
            name,
            planned=0 if decision is None else int(decision.trials[i]),
            reason=_reason(decision, i, best),
            **{field: float(column[i]) for field, column in figures.items()},
        )
        for i, name in enumerate(arms.names)
    )
    details = {**transfer.details, "periods": state.log.count, "dispersion": float(verdict.dispersion)}
    details |= {"period_spread": float(verdict.spread) * (state.log.count > 1), "lead": verdict.lead}
    details |= {"history_weight": float(1 - belief.weights[-1])} if belief.has_history else {}
    words = " ".join([_advice(belief, verdict, means), *_caveats(arms.family, verdict, state.log.count)])
    told = rows, arms.names[best], verdict.outcome == WINS, words, _contribution(belief, transfer), warning
    keys = [state.log.periods[place].key for place in state.log.unfolded]
    periods = dict(zip(keys, map(tuple, verdict.effects.T.tolist()), strict=False))
    return Explanation(*told, verdict.outcome, verdict.expected_loss, verdict.more_trials, details, periods)


def _intervals(draws: Floats, tail: float) -> Floats:
    ordered = np.sort(draws, axis=0)
    return ordered[[round(tail * len(draws)) - 1, round((1 - tail) * len(draws))]]


def _advice(belief: Belief, verdict: Verdict, means: Floats) -> str:
    names, best, loss = belief.arms.names, verdict.best, verdict.expected_loss
    name, given_up = (
        text_of(names[best]),
        "under 0.1%" if loss < 0.001 else f"{loss:.1%}" if loss < 1 else "a great deal",
    )
    if verdict.outcome == WINS:
        return f"{name} wins: the test is settled."
    if math.isnan(loss):
        return "Go on: the winner is not settled, and some arms have too few trials to judge."
    if verdict.outcome == GO_ON:
        words = (
            f"Go on, for about {verdict.more_trials:,} more trials: the winner is not settled. {name} looks best so "
            f"far, but stopping with it now is expected to give up {given_up} of the best value."
        )
    else:
        words = (
            f"You can stop, and keep {name}. The winner is not settled, but little is left to gain: "
            f"stopping now is expected to give up {given_up} of the best value."
        )
    values, likeliest = np.where(verdict.chances > 0, gains(belief.arms) * means, -math.inf), verdict.chances.argmax()
    if belief.trials.any() and values.max() > gains(belief.arms)[best] * means[best] + 1e-3 * abs(values.max()):
        return f"{words} {text_of(names[values.argmax()])} has a better estimate, but too few trials to bear it out."
    if verdict.chances[likeliest] > verdict.chances[best] + 0.02:
        return f"{words} {text_of(names[likeliest])} comes first more often, but has further to fall when it does not."
    return words


def _caveats(family: str, verdict: Verdict, periods: int) -> list[str]:
    lines = []
    if periods > 2 and verdict.spread > NOTABLE_SPREAD and family != "gaussian":
        lines.append(f"Periods differ by about {verdict.spread:.0%}, so arms are compared within them.")
    if verdict.dispersion > NOTABLE_DISPERSION:
        lines.append(f"The intervals allow for {verdict.dispersion:.1f} times the variation of independent trials.")
    return lines


def _reason(decision: Decision | None, arm: int, best: int) -> str:
    if decision is None:
        return "nothing has been decided yet"
    is_best = arm == (best if decision.favourite is None else decision.favourite)
    return REASONS.get(decision.reasons[arm], "the best so far" if is_best else "uncertain enough to be worth trying")


def _contribution(belief: Belief, transfer: Transfer) -> str:
    notes = " ".join(transfer.notes)
    if belief.has_history:
        like = f" The chance that this episode is like them is {min(1 - belief.weights[-1], 0.99):.0%}."
        return notes + like * bool(belief.trials.any())
    if has_bounds(transfer) and belief.trials.any():
        counts = belief.trials, np.nan_to_num(belief.means), belief.variance
        helped, unhelped = (int((evidence(belief.arms, t, *counts) > 3).sum()) for t in (transfer, NOTHING))
        return f"{notes} With its bounds {helped} arm(s) look ruled out; without, {unhelped}.".lstrip()
    return notes or "Nothing was carried over from history."
