"""A verdict, and what history contributed to it, in words."""

import math

import numpy as np

from slopewise.beliefs.belief import Belief
from slopewise.beliefs.effects import Adjusted
from slopewise.compiled.types import Bools, Floats
from slopewise.episode.splitting import PROBABLY
from slopewise.episode.terms import Terms
from slopewise.episode.verdict import ALARM, LIMIT, NO_DATA, STOP, TOO_SOON, UNTRIED, WINS, Verdict
from slopewise.model.arms import Arms
from slopewise.model.errors import some
from slopewise.model.evidence import evidence
from slopewise.model.metrics import FAILED
from slopewise.model.names import called, text_of
from slopewise.model.payoffs import gains
from slopewise.model.periods import PeriodLog
from slopewise.model.transfer import NOTHING, Transfer, has_bounds
from slopewise.model.wording import counted

NOTABLE_DISPERSION, NOTABLE_SPREAD = 1.5, 0.1  # from which a sentence is spent on them


def advice(
    belief: Belief, verdict: Verdict, terms: Terms, log: PeriodLog, among: Bools, breaking: Floats
) -> tuple[str, str]:
    """What to do, in one sentence, and the reasons. `among` are the arms that could be kept but for the limits."""
    names, waits, has_ended = belief.arms.names, verdict.waits_for, terms.closed or terms.paused
    name = called(names[verdict.best], terms.arm_name)
    subject = f"The {name}" if name != text_of(names[verdict.best]) else name
    risk = f"expected to give up {_share(verdict.expected_loss)} of the best value, and " + (
        f"one time in 20 {'over ' * (verdict.risk < 1)}{_share(verdict.risk)}"
        if verdict.risk >= 0.001
        else "19 times in 20 next to nothing"
    )
    over = [names[arm] for arm in np.flatnonzero(among & (breaking >= PROBABLY))]
    limits = ", ".join(f"{metric} {limit}" for metric, limit in terms.limits.items())
    causes = [f"probably breaks a limit ({limits})"] * bool(limits)
    causes += ["only fails"] * any(key[0] == FAILED for key in log.metrics)
    barred = f" {some(over)} cannot be kept: {'it' if len(over) == 1 else 'each'} {', or '.join(causes)}." * bool(over)
    opening = "No verdict" if has_ended else "Go on"
    if waits == ALARM:
        return _alarm(belief, log, terms)
    if waits == NO_DATA:
        return f"{opening}: there are no results{' yet' * (not terms.closed)}.", ""
    if verdict.outcome == WINS:
        return f"By the results, {name} wins." if has_ended else f"{subject} wins: the test is settled.", barred
    if waits == LIMIT and len(over) == among.sum():
        return f"{opening}: no arm can be kept, since every one {', or '.join(causes)}.", ""
    if waits == LIMIT:
        doubt = f"{name} looks best, but is not known to keep within the limits on {some(terms.limits)}"
        return f"{opening}: {doubt}.", barred
    if math.isnan(verdict.expected_loss):
        return f"{opening}: the winner is not settled, and some arms have too few results to judge.", barred
    if among.sum() == 1 == np.count_nonzero(belief.trials):
        return f"There is nothing to compare: only {name} has been tried.", ""
    if has_ended:
        return "There is no winner.", f"{subject} looks best; keeping it is {risk}.{barred}"
    rest = _runner_up(belief, verdict, terms, breaking) + barred
    if verdict.outcome == STOP:
        return f"You can stop, and keep {name}.", f"Little is left to gain: stopping is {risk}.{rest}"
    untried = [names[arm] for arm in np.flatnonzero(among & (belief.trials == 0))]
    until = (
        f"until {some(untried)} {'has' if len(untried) == 1 else 'have'} been tried (a least share sees to that)"
        if waits == UNTRIED
        else f"until the test has run for {counted(terms.min_days, 'day')}"
        if waits == TOO_SOON
        else f"for about {counted(verdict.more_trials or 1, 'more trial')}"
    )
    so_far = f"{subject} looks best so far; stopping with it now is {risk}."
    return f"Go on, {until}: the winner is not settled.", so_far + rest


def ending(arms: Arms, terms: Terms, kept: int | None) -> str:
    """What takes the place of any instruction, in an episode that is closed or paused."""
    if terms.closed:
        return "The test is closed" + (
            "." if kept is None else f", and {called(arms.names[kept], terms.arm_name)} is kept."
        )
    return "The test is paused, and no visitor is counted." * terms.paused


def _share(loss: float) -> str:
    return "under 0.1%" if loss < 0.001 else f"{loss:.1%}" if loss < 1 else "all"


def _runner_up(belief: Belief, verdict: Verdict, terms: Terms, breaking: Floats) -> str:
    names, best, likeliest = belief.arms.names, verdict.best, verdict.chances.argmax()
    values = np.where(verdict.chances > 0, gains(belief.arms) * belief.means, -math.inf)
    if values.max() > gains(belief.arms)[best] * belief.means[best] + 1e-3 * abs(values.max()):
        doubt = "may break a limit" if breaking[values.argmax()] > 0.5 else "has too few trials to bear it out"
        return f" The estimate for {called(names[values.argmax()], terms.arm_name)} is better, but it {doubt}."
    if verdict.chances[likeliest] > verdict.chances[best] + 0.02:
        rival = called(names[likeliest], terms.arm_name)
        return f" Though {rival} comes first more often, it has further to fall when it does not."
    return ""


def _alarm(belief: Belief, log: PeriodLog, terms: Terms) -> tuple[str, str]:
    faulty = log.traffic.faulty()
    seen, planned = log.traffic.shares(faulty, len(belief.arms))
    arm = int((planned - seen).argmax())
    return (
        f"No verdict: the traffic does not match the planned split in {some(faulty)}.",
        f"Of those trials, {called(belief.arms.names[arm], terms.arm_name)} had {seen[arm]:.1%}, "
        f"and should have had {planned[arm]:.1%}. "
        "Check that every arm's visits are logged, and that the plan was followed. Then leave those periods out, or "
        "accept them.",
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
        return (
            f"{notes} With its bounds the count of arms that look ruled out is {helped}; without, {unhelped}.".lstrip()
        )
    return notes or "Nothing was carried over from history."
