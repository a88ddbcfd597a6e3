"""A verdict, and what history contributed to it, in words."""

import math
from collections.abc import Mapping
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from slopewise.episode.experiment import Experiment
from slopewise.episode.panel import Panel
from slopewise.episode.safeguards import PROBABLY
from slopewise.inference.verdict import FEWEST_SWITCHBACKS, STOP, WINS, Waits
from slopewise.model.designs import Design
from slopewise.model.errors import some
from slopewise.model.evidence import evidence
from slopewise.model.metrics import FAILED
from slopewise.model.names import called, text_of
from slopewise.model.transfer import NOTHING, has_bounds
from slopewise.model.wording import counted

NOTABLE_DISPERSION = 1.5  # from which a caveat mentions it
NOTABLE_EFFECT_STD = 0.1  # of the periods' effects, from which a caveat mentions them
RULED_OUT_NATS = 3.0  # nats of evidence against an arm


class Finding(NamedTuple):
    """One episode's verdict as plain values. Lists go by arm."""

    best: int
    outcome: str
    waits_for: int  # a Waits
    expected_loss: float
    risk: float
    more_trials: int | None
    among: list[bool]  # the arms that could be kept, but for the limits
    is_tried: list[bool]
    breaking: list[float]  # the chance of breaking a limit
    merits: list[float]  # estimated values, signed so that more is better
    chances: list[float]  # of being the best
    is_withdrawn: list[bool]  # by `max_loss`
    switchbacks: float  # the number of its switchback periods; see `Likelihood`


def worded(experiment: Experiment, kept: int | None, sentences: list[str]) -> tuple[str, str]:
    """Return the verdict's first sentence, and the whole of it. `kept` is the arm of a closed episode's visitors."""
    sentences = [_closed_or_paused(experiment, kept), *sentences]
    if experiment.arms.goal == "min":
        sentences.append("Lower is better.")
    nonempty = [sentence for sentence in sentences if sentence]
    return nonempty[0], " ".join(nonempty)


def _closed_or_paused(experiment: Experiment, kept: int | None) -> str:
    """Return what takes the place of any instruction, in an episode that is closed or paused."""
    if experiment.terms.closed and kept is not None:
        return f"The test is closed, and {_name(experiment, kept)} is kept."
    if experiment.terms.closed:
        return "The test is closed."
    if experiment.terms.paused:
        return "The test is paused, and no visitor is counted."
    return ""


def advice(experiment: Experiment, finding: Finding) -> list[str]:
    """Return what to do, in one sentence, and then the reasons. Some may be empty."""
    terms = experiment.terms
    has_ended = terms.closed or terms.paused
    opening = "No verdict" if has_ended else "Go on"
    if finding.waits_for == Waits.ALARM:
        return _alarm(experiment)
    if finding.waits_for == Waits.NO_DATA:
        has_sales = Design.ORDINARY in experiment.state.log.period_designs()
        results = "randomised results" if has_sales else "results"
        if terms.closed:
            return [f"{opening}: there are no {results}."]
        return [f"{opening}: there are no {results} yet."]

    name = _name(experiment, finding.best)
    is_bare_name = name == text_of(experiment.arms.names[finding.best])
    if is_bare_name:
        subject = name
    else:
        subject = f"The {name}"
    barred_arms = [arm for arm, chance in enumerate(finding.breaking) if finding.among[arm] and chance >= PROBABLY]
    barred = " ".join(filter(None, [_barred(experiment, barred_arms), _withdrawn(experiment, finding)]))
    if finding.outcome == WINS:
        if has_ended:
            return [f"By the results, {name} wins.", barred]
        return [f"{subject} wins: the test is settled.", barred]
    if finding.waits_for == Waits.LIMIT and len(barred_arms) == sum(finding.among):
        return [f"{opening}: no arm can be kept, since every one {_causes_of_barring(experiment)}."]
    if finding.waits_for == Waits.LIMIT:
        doubt = f"{name} looks best, but is not known to keep within the limits on {some(terms.limits)}"
        return [f"{opening}: {doubt}.", barred]
    if math.isnan(finding.expected_loss):
        return [f"{opening}: the winner is not settled, and some arms have too few results to judge.", barred]
    if sum(finding.among) == 1:
        if sum(finding.is_tried) == 1:
            return [f"There is nothing to compare: only {name} has been tried."]
        return [f"There is nothing to compare: only {name} is on offer."]

    risk = _risk_clause(finding)
    if has_ended:
        return ["There is no winner.", f"{subject} looks best; keeping it is {risk}.", barred]
    rest = [_runner_up(experiment, finding), barred]
    if finding.outcome == STOP:
        return [f"You can stop, and keep {name}.", f"Little is left to gain: stopping is {risk}.", *rest]
    so_far = f"{subject} looks best so far; stopping with it now is {risk}."
    return [f"Go on, {_how_long_clause(experiment, finding)}: the winner is not settled.", so_far, *rest]


def _name(experiment: Experiment, arm: int) -> str:
    return called(experiment.arms.names[arm], experiment.terms.arm_name)


def _risk_clause(finding: Finding) -> str:
    """Return what keeping the best arm now may cost, on average and at worst."""
    expected = f"expected to give up {_percentage(finding.expected_loss)} of the best value"
    if finding.risk >= 1:
        return f"{expected}, and one time in 20 all"
    if finding.risk >= 0.001:
        return f"{expected}, and one time in 20 over {_percentage(finding.risk)}"
    return f"{expected}, and 19 times in 20 next to nothing"


def _percentage(loss: float) -> str:
    if loss < 0.001:
        return "under 0.1%"
    if loss < 1:
        return f"{loss:.1%}"
    return "all"


def _how_long_clause(experiment: Experiment, finding: Finding) -> str:
    """Return the words that follow "Go on": until what, or for how long."""
    if finding.waits_for == Waits.UNTRIED:
        names = experiment.arms.names
        untried = [names[arm] for arm, is_tried in enumerate(finding.is_tried) if finding.among[arm] and not is_tried]
        verb = "has" if len(untried) == 1 else "have"
        return f"until {some(untried)} {verb} been tried"
    if finding.waits_for == Waits.TOO_SOON:
        return f"until the test has run for {counted(experiment.terms.min_days, 'day')}"
    if finding.waits_for == Waits.SWITCHBACKS:
        return f"for at least {counted(FEWEST_SWITCHBACKS - int(finding.switchbacks), 'more period')}"
    if finding.switchbacks:
        trials_per_period = experiment.evidence_counts()[0].sum() / finding.switchbacks
        return f"for about {counted(math.ceil((finding.more_trials or 1) / trials_per_period), 'more period')}"
    return f"for about {counted(finding.more_trials or 1, 'more trial')}"


def _withdrawn(experiment: Experiment, finding: Finding) -> str:
    """Return a sentence on the arms that `max_loss` withdrew; empty if there are none."""
    names = list(compress(experiment.arms.names, finding.is_withdrawn))
    if not names:
        return ""
    return f"Withdrawn, as likely to earn too much less than the control: {some(names)}."


def _barred(experiment: Experiment, barred_arms: list[int]) -> str:
    """Return a sentence on the arms that cannot be kept; empty if there are none."""
    if not barred_arms:
        return ""
    names = some(experiment.arms.names[arm] for arm in barred_arms)
    pronoun = "it" if len(barred_arms) == 1 else "each"
    return f"{names} cannot be kept: {pronoun} {_causes_of_barring(experiment)}."


def _causes_of_barring(experiment: Experiment) -> str:
    causes = []
    limits = ", ".join(f"{metric} {limit}" for metric, limit in experiment.terms.limits.items())
    if limits:
        causes.append(f"probably breaks a limit ({limits})")
    if any(metric == FAILED for metric, _, _ in experiment.state.log.metrics):
        causes.append("only fails")
    return ", or ".join(causes)


def _runner_up(experiment: Experiment, finding: Finding) -> str:
    """Return a sentence on an arm that looks better than the best by some figure, if there is one."""
    merits = finding.merits
    chances = finding.chances
    contenders = [arm for arm, chance in enumerate(chances) if chance > 0]
    highest = max(contenders, key=merits.__getitem__)
    if merits[highest] > merits[finding.best] + 1e-3 * abs(merits[highest]):
        if finding.breaking[highest] > 0.5:
            doubt = "may break a limit"
        else:
            doubt = "has too few trials to bear it out"
        return f"The estimate for {_name(experiment, highest)} is better, but it {doubt}."
    likeliest = max(contenders, key=chances.__getitem__)
    if chances[likeliest] > chances[finding.best] + 0.02:
        return f"Though {_name(experiment, likeliest)} comes first more often, it has further to fall when it does not."
    return ""


def _alarm(experiment: Experiment) -> list[str]:
    """Return the advice for traffic that does not match the planned split."""
    traffic = experiment.state.log.traffic
    faulty = traffic.faulty()
    seen, planned = traffic.shares(faulty, len(experiment.arms))
    arm = int((planned - seen).argmax())
    return [
        f"No verdict: the traffic does not match the planned split in {some(faulty)}.",
        f"Of those trials, {_name(experiment, arm)} had {seen[arm]:.1%}, and should have had {planned[arm]:.1%}.",
        "Check that every arm's visits are logged, and that the plan was followed.",
        "Then leave those periods out, or accept them. Until then no split goes by them.",
    ]


def caveats(experiment: Experiment, details: Mapping[str, Any]) -> list[str]:
    """Return sentences on what the figures allow for, from an explanation's `details`."""
    log = experiment.state.log
    sentences = []
    designs = log.period_designs()
    has_several_periods = np.count_nonzero(~log.is_disregarded(designs) & (designs == int(Design.SPLIT))) > 2
    switchbacks = np.count_nonzero(designs == int(Design.SWITCHBACK))
    if switchbacks:
        sentences.append(
            f"In {counted(int(switchbacks), 'period')} all trials had one arm, and each counts as one result."
        )
    ordinary = np.count_nonzero(designs == int(Design.ORDINARY))
    if ordinary:
        sentences.append(f"The ordinary sales of {counted(int(ordinary), 'period')} count in no verdict or lift.")
    if has_several_periods and details["period_spread"] > NOTABLE_EFFECT_STD and experiment.arms.family != "gaussian":
        sentences.append(f"Periods differ by about {details['period_spread']:.0%}, so arms are compared within them.")
    if details["dispersion"] > NOTABLE_DISPERSION:
        sentences.append(
            f"The intervals allow for {details['dispersion']:.1f} times the variation of independent trials."
        )
    unconfirmed = [experiment.arms.names[arm] for arm in experiment.terms.unconfirmed]
    if unconfirmed:
        sentences.append(f"Not tried until you confirm it, as it lies far from the other prices: {some(unconfirmed)}.")
    if log.traffic.left_out:
        sentences.append(f"The trials of {some(log.traffic.left_out)} are left out.")
    return sentences


def contribution(experiment: Experiment, panel: Panel, row: int) -> str:
    """Return what history gave the experiment that is at this row of the panel."""
    belief = panel.belief
    transfer = experiment.transfer
    notes = " ".join(transfer.notes)
    has_trials = np.count_nonzero(belief.trials[row])
    if belief.has_history and has_trials:
        likeness = f"The chance that this episode is like them is {min(1 - belief.weights[row, -1], 0.99):.0%}."
        return f"{notes} {likeness} They inform the estimates and values, but no lift and no verdict."
    if belief.has_history:
        return f"{notes} The estimates rest on them alone."
    if has_bounds(transfer) and has_trials:
        counts = belief.trials[row], np.nan_to_num(belief.means[row]), float(belief.variance[row])
        with_bounds = np.count_nonzero(evidence(experiment.arms, transfer, *counts) > RULED_OUT_NATS)
        without_bounds = np.count_nonzero(evidence(experiment.arms, NOTHING, *counts) > RULED_OUT_NATS)
        bounds = f"With its bounds the count of arms that look ruled out is {with_bounds}; without, {without_bounds}."
        return f"{notes} {bounds}".lstrip()
    return notes or "Nothing was carried over from history."
