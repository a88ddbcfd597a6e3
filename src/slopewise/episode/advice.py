"""A verdict, and what history contributed to it, in words."""

import math

import numpy as np

from slopewise.beliefs.belief import Belief
from slopewise.beliefs.effects import Adjusted
from slopewise.compiled.types import Bools, Floats
from slopewise.episode.splitting import PROBABLY
from slopewise.episode.terms import Terms
from slopewise.episode.verdict import ALARM, LIMIT, NO_DATA, STOP, TOO_SOON, UNTRIED, WINS, Verdict
from slopewise.model.errors import some
from slopewise.model.evidence import evidence
from slopewise.model.metrics import FAILED
from slopewise.model.names import text_of
from slopewise.model.payoffs import gains
from slopewise.model.periods import PeriodLog
from slopewise.model.transfer import NOTHING, Transfer, has_bounds

NOTABLE_DISPERSION, NOTABLE_SPREAD = 1.5, 0.1  # from which a sentence is spent on them


def advice(belief: Belief, verdict: Verdict, terms: Terms, log: PeriodLog, among: Bools, breaking: Floats) -> str:
    """`among` are the arms that could be kept but for the limits."""
    names, name, waits = belief.arms.names, text_of(belief.arms.names[verdict.best]), verdict.waits_for
    risk = f"expected to give up {_share(verdict.expected_loss)} of the best value, and " + (
        f"one time in 20 over {_share(verdict.risk)}" if verdict.risk >= 0.001 else "19 times in 20 next to nothing"
    )
    over = [names[arm] for arm in np.flatnonzero(among & (breaking >= PROBABLY))]
    limits = ", ".join(f"{metric} {limit}" for metric, limit in terms.limits.items())
    causes = [f"probably breaks a limit ({limits})"] * bool(limits)
    causes += ["only fails"] * any(key[0] == FAILED for key in log.metrics)
    barred = f" {some(over)} cannot be kept: {'it' if len(over) == 1 else 'each'} {', or '.join(causes)}." * bool(over)
    opening = "This episode is closed" if terms.closed else "Go on"
    if waits == ALARM:
        return _alarm(belief, log)
    if waits == NO_DATA:
        return f"{opening}: there are no results{' yet' * (not terms.closed)}."
    if verdict.outcome == WINS:
        return f"{'This episode is closed. ' * terms.closed}{name} wins: the test is settled.{barred}"
    if waits == LIMIT and len(over) == among.sum():
        return f"{opening}: no arm can be kept, since every one {', or '.join(causes)}."
    if waits == LIMIT:
        return (
            f"{opening}: {name} looks best, but is not known to keep within the limits on {some(terms.limits)}.{barred}"
        )
    if math.isnan(verdict.expected_loss):
        return f"{opening}: the winner is not settled, and some arms have too few results to judge.{barred}"
    if terms.closed:
        return f"This episode is closed, with no winner. {name} looked best; keeping it is {risk}.{barred}"
    if verdict.outcome == STOP:
        words = (
            f"You can stop, and keep {name}. The winner is not settled, but little is left to gain: stopping is {risk}."
        )
    else:
        untried = [names[arm] for arm in np.flatnonzero(among & (belief.trials == 0))]
        until = (
            f", until {some(untried)} has been tried (a `min_share` sees to that)"
            if waits == UNTRIED
            else f", until the test has run for {terms.min_days} days"
            if waits == TOO_SOON
            else f", for about {verdict.more_trials:,} more trials"
        )
        words = f"Go on{until}: the winner is not settled. {name} looks best so far; stopping with it now is {risk}."
    return words + _runner_up(belief, verdict, breaking) + barred


def _share(loss: float) -> str:
    return "under 0.1%" if loss < 0.001 else f"{loss:.1%}" if loss < 1 else "all"


def _runner_up(belief: Belief, verdict: Verdict, breaking: Floats) -> str:
    names, best, likeliest = belief.arms.names, verdict.best, verdict.chances.argmax()
    values = np.where(verdict.chances > 0, gains(belief.arms) * belief.means, -math.inf)
    if values.max() > gains(belief.arms)[best] * belief.means[best] + 1e-3 * abs(values.max()):
        doubt = "may break a limit" if breaking[values.argmax()] > 0.5 else "too few trials to bear it out"
        return f" {text_of(names[values.argmax()])} has a better estimate, but {doubt}."
    if verdict.chances[likeliest] > verdict.chances[best] + 0.02:
        return f" {text_of(names[likeliest])} comes first more often, but has further to fall when it does not."
    return ""


def _alarm(belief: Belief, log: PeriodLog) -> str:
    faulty = log.traffic.faulty()
    seen, planned = log.traffic.shares(faulty, len(belief.arms))
    arm = int((planned - seen).argmax())
    return (
        f"No verdict: the traffic does not match the planned split in {some(faulty)}. "
        f"{text_of(belief.arms.names[arm])} had {seen[arm]:.1%} of those trials, "
        f"and should have had {planned[arm]:.1%}. "
        "Check that every arm's visits are logged, and that the plan was followed. Then leave those periods out, or "
        "accept them."
    )


def caveats(family: str, restated: Adjusted, log: PeriodLog) -> list[str]:
    lines = []
    if log.count - len(log.traffic.left_out) > 2 and restated.spread[0] > NOTABLE_SPREAD and family != "gaussian":
        lines.append(f"Periods differ by about {restated.spread[0]:.0%}, so arms are compared within them.")
    if restated.dispersion[0] > NOTABLE_DISPERSION:
        lines.append(f"The intervals allow for {restated.dispersion[0]:.1f} times the variation of independent trials.")
    if log.traffic.left_out:
        lines.append(f"The trials of {some(log.traffic.left_out)} are left out.")
    return lines


def contribution(belief: Belief, transfer: Transfer) -> str:
    notes = " ".join(transfer.notes)
    if belief.has_history:
        like = f" The chance that this episode is like them is {min(1 - belief.weights[-1], 0.99):.0%}."
        return notes + like * bool(belief.trials.any())
    if has_bounds(transfer) and belief.trials.any():
        counts = belief.trials, np.nan_to_num(belief.means), belief.variance
        helped, unhelped = (int((evidence(belief.arms, t, *counts) > 3).sum()) for t in (transfer, NOTHING))
        return f"{notes} With its bounds {helped} arm(s) look ruled out; without, {unhelped}.".lstrip()
    return notes or "Nothing was carried over from history."
