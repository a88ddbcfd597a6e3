"""Estimates, intervals and verdicts for many episodes at once, as their Explanations."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.episode.advice import Finding, advice, caveats, contribution, worded
from slopewise.episode.contradiction import contradictions
from slopewise.episode.decision import Decision
from slopewise.episode.experiment import Experiment
from slopewise.episode.explanation import FIGURES, SPLIT, ArmExplanation, EffectsByPeriod, Explanation, reasons_for
from slopewise.episode.keeping import arms_to_keep, best_of, is_keep_undecided
from slopewise.episode.panel import Panel
from slopewise.episode.safeguards import PROBABLY, breaking_of, control_mask, losers_of, over_limit
from slopewise.inference.metrics import Measured
from slopewise.inference.verdict import WINS, Contest, Verdicts, judge, quantiles
from slopewise.model.designs import Design

TAIL = 0.025  # on each side of an interval
MOST_RIVALS = 5  # arms that a best one is thought to have been picked from
UNBOUNDED_LIFT = 1e6  # beyond which the end of a lift's interval is given as infinite
LATEST_PERIODS = 32  # whose effects an explanation gives


def explain_all(
    experiments: Sequence[Experiment], panel: Panel, among: Bools, decisions: Sequence[Decision | None]
) -> list[Explanation]:
    """Return each experiment's explanation of a decision, with the winner sought among `(E, K)` arms."""
    belief = panel.belief
    breaking = breaking_of(experiments)
    safeguards = [experiment.state.safeguards for experiment in experiments]
    losers = losers_of(panel, safeguards, control_mask(experiments) & among, breaking) & among
    contest = _contest_of(experiments, panel, among & ~losers, losers, breaking)
    draws = panel.own_belief.draws()
    verdicts = judge(panel.own_belief, panel.likelihood, contest, draws)
    figures = _figures_of(experiments, panel, contest.best, draws) | {"chance_best": verdicts.chances}
    tables = _as_lists(np.stack([figures[name] for name in FIGURES], axis=2))
    kept = _kept_arms(experiments, panel)
    warnings = contradictions(panel, experiments[0].policy)
    is_informed = (belief.has_history | (among & (belief.trials > 0)).any(axis=1)) & (contest.breaking < PROBABLY)
    findings = _findings_of(panel, verdicts, contest, among, breaking)

    return [
        _explanation_of(
            experiment,
            panel,
            row,
            finding=finding,
            figures=tables[row],
            decision=decisions[row],
            kept=kept[row],
            lead=float(verdicts.lead[row]),
            warning=warnings[row],
            is_informed=is_informed[row],
        )
        for row, (experiment, finding) in enumerate(zip(experiments, findings, strict=True))
    ]


def _explanation_of(
    experiment: Experiment,
    panel: Panel,
    row: int,
    *,
    finding: Finding,
    figures: list[list[float]],
    decision: Decision | None,
    kept: int | None,
    lead: float,
    warning: str | None,
    is_informed: bool,
) -> Explanation:
    """Put into words what was found for the experiment at this row of the panel.

    `figures` has each arm's FIGURES. The explanation names a best arm only if `is_informed`.
    """
    arms = experiment.arms
    log = experiment.state.log
    likelihood = panel.likelihood
    details = _details_of(experiment, panel, row) | {"lead": lead}
    reasons = [*advice(experiment, finding), *caveats(experiment, details)]
    headline, verdict = worded(experiment, kept, reasons)
    faulty = tuple(log.traffic.faulty())
    latest = slice(max(log.count - LATEST_PERIODS, 0), log.count)
    best = arms.names[finding.best] if is_informed else None
    more_trials = None if experiment.terms.closed else finding.more_trials
    alarms = (SPLIT,) if faulty else ()
    return Explanation(
        arms=arm_rows(experiment, dict(enumerate(figures)), decision, finding.best, kept),
        best=best,
        settled=finding.outcome == WINS,
        verdict=verdict,
        history=contribution(experiment, panel, row),
        warning=warning,
        outcome=finding.outcome,
        expected_loss=finding.expected_loss,
        more_trials=more_trials,
        details=details,
        periods=EffectsByPeriod(
            log.keys[latest], likelihood.effects[row, latest], likelihood.effect_errors[row, latest]
        ),
        risk=finding.risk,
        alarms=alarms,
        faulty_periods=faulty,
        headline=headline,
        goal=arms.goal,
        arm_name=experiment.terms.arm_name,
    )


def _findings_of(panel: Panel, verdicts: Verdicts, contest: Contest, among: Bools, breaking: Floats) -> list[Finding]:
    """Return each episode's verdict as plain values."""
    columns: dict[str, Iterable[Any]] = {
        "best": contest.best.tolist(),
        "outcome": verdicts.outcomes(),
        "waits_for": verdicts.waits_for.tolist(),
        "expected_loss": verdicts.expected_loss.tolist(),
        "risk": verdicts.risk.tolist(),
        "more_trials": map(_two_digits, verdicts.more_trials.tolist()),
        "among": among.tolist(),
        "is_tried": (panel.belief.trials > 0).tolist(),
        "breaking": breaking.tolist(),
        "merits": (panel.gains * panel.belief.means).tolist(),
        "chances": verdicts.chances.tolist(),
        "is_withdrawn": contest.withdrawn.tolist(),
        "switchbacks": panel.likelihood.switchbacks.tolist(),
    }
    return list(map(Finding, *(columns[field] for field in Finding._fields)))


def arm_rows(
    experiment: Experiment, figures: dict[int, list[float]], decision: Decision | None, best: int, kept: int | None
) -> tuple[ArmExplanation, ...]:
    """Return a row for each arm that has `figures`, which are those of FIGURES."""
    state = experiment.state
    log = state.log
    counts = experiment.plain_counts()
    ordinary = [0.0] * len(experiment.arms)
    if log.count:
        is_disregarded = experiment.is_disregarded()
        counts = log.totals_without(is_disregarded, state.counts)
        if is_disregarded.any():
            ordinary = log.counts[is_disregarded & (log.period_designs() == Design.ORDINARY), 0].sum(axis=0).tolist()
    trials, totals, _ = counts.tolist()
    pending = state.pending.tolist()
    failures = experiment.failures().tolist()
    metrics = experiment.metrics()
    marks = experiment.marks(figures, kept)
    if decision is None:
        planned = [0] * len(trials)
    else:
        planned = decision.trials.tolist()
    size = max(sum(planned), 1)
    reasons = reasons_for(decision, len(trials), best, has_results=any(trials))
    return tuple(
        ArmExplanation(
            arm=experiment.arms.names[arm],
            trials=trials[arm],
            total=totals[arm],
            pending=pending[arm],
            planned=planned[arm],
            share=planned[arm] / size,
            reason=reasons[arm],
            metrics={name: Measured(*table[:, arm].tolist()) for name, table in metrics.items()},
            failures=int(failures[arm]),
            marks=marks[arm],
            ordinary=ordinary[arm],
            **dict(zip(FIGURES, arm_figures, strict=True)),
        )
        for arm, arm_figures in figures.items()
    )


def _contest_of(
    experiments: Sequence[Experiment], panel: Panel, among: Bools, losers: Bools, breaking: Floats
) -> Contest:
    """Return each episode's best arm and its rivals, with whatever else can hold up a verdict."""
    best = best_of(experiments, panel, among, breaking)
    return Contest(
        gains=panel.gains,
        rivals=among & ~over_limit(breaking, among),
        withdrawn=losers,
        has_barred=np.asarray(over_limit(breaking, among).any(axis=1)),
        best=best,
        breaking=breaking[np.arange(len(best)), best],
        is_alarmed=np.array([bool(experiment.state.log.traffic.faulty()) for experiment in experiments]),
        is_too_soon=np.array([experiment.state.log.days() < experiment.terms.min_days for experiment in experiments]),
    )


def _kept_arms(experiments: Sequence[Experiment], panel: Panel) -> list[int | None]:
    """Return the arm that each closed episode's visitors get."""
    kept = [experiment.terms.kept for experiment in experiments]
    undecided = [row for row, experiment in enumerate(experiments) if is_keep_undecided(experiment)]
    if undecided:
        among = np.array([experiment.among_as_decided(None, experiment.state.latest) for experiment in experiments])
        found = arms_to_keep(experiments, panel, among)
        for row in undecided:
            kept[row] = found[row]
    return kept


def _details_of(experiment: Experiment, panel: Panel, row: int) -> dict[str, Any]:
    """Return the `details` of the explanation of the experiment that is at this row of the panel."""
    periods = experiment.state.log.count
    details = {**experiment.transfer.details, "periods": periods}
    details["dispersion"] = float(panel.likelihood.dispersion[row])
    if periods > 1:
        details["period_spread"] = float(panel.likelihood.effect_std[row])
    else:
        details["period_spread"] = 0.0
    if panel.belief.has_history:
        details["history_weight"] = 1 - float(panel.belief.weights[row, -1])
    return details


def _figures_of(experiments: Sequence[Experiment], panel: Panel, best: Ints, draws: Floats) -> dict[str, Floats]:
    """Return `(E, K)` arrays by the field of an arm's row. It sorts the `draws`, which are of the own belief.

    History informs the estimates. What compares one arm with another rests on the episode's own trials.
    """
    belief = panel.belief
    episodes = np.arange(len(best))
    payoffs = panel.payoffs.copy()
    for row, experiment in enumerate(experiments):
        if experiment.terms.unpaid:
            payoffs[row, list(experiment.terms.unpaid)] = math.nan
    is_tried = belief.trials > 0
    own_means = np.where(is_tried, panel.own_belief.means, math.nan)
    figures = {"estimate": belief.means, "value": payoffs * belief.means, "without_history": own_means}
    values = payoffs * own_means
    drawn_values = np.where(is_tried, payoffs, math.nan)[:, :, None] * draws
    figures |= _lifts(control_mask(experiments) & is_tried, values, drawn_values)
    figures["difference"] = values - values[episodes, best, None]
    # The best arm was picked by these very counts, which flatter its lead. So the tails are shared among the arms.
    tail = TAIL / min(values.shape[1], MOST_RIVALS)
    drawn_values -= drawn_values[episodes, best, None]
    figures["difference_low"], figures["difference_high"] = quantiles(drawn_values, tail, 1 - tail)
    if belief.has_history:
        informed_draws = belief.draws()
    else:
        informed_draws = draws
    figures["low"], figures["high"] = quantiles(informed_draws, TAIL, 1 - TAIL)
    if not belief.has_history:  # beside ordinary sales, a prior that knows nothing would look like a finding
        has_only_sales = ~is_tried.any(axis=1, keepdims=True) & panel.whole[:, 0].any(axis=1, keepdims=True)
        for name in ("estimate", "value", "low", "high"):
            figures[name] = np.where(has_only_sales, math.nan, figures[name])
    return figures


def _lifts(is_control: Bools, values: Floats, drawn_values: Floats) -> dict[str, Floats]:
    """Return each arm's value over the control's, less 1, with its interval; NaN without a control of some worth."""
    lifts = {name: np.full(values.shape, math.nan) for name in ("lift", "lift_low", "lift_high")}
    rows, controls = np.nonzero(is_control & (np.abs(values) > 0))
    base = values[rows, controls, None]
    lifts["lift"][rows] = (values[rows] - base) / np.abs(base)
    drawn_base = drawn_values[rows, controls, None]
    drawn_lifts = (drawn_values[rows] - drawn_base) / np.maximum(np.abs(drawn_base), 1e-100)
    for name, end in zip(("lift_low", "lift_high"), quantiles(drawn_lifts, TAIL, 1 - TAIL), strict=True):
        lifts[name][rows] = np.where(np.abs(end) > UNBOUNDED_LIFT, np.copysign(math.inf, end), end)
    return lifts


def _two_digits(trials: float) -> int | None:
    """Return the trials rounded to two significant digits, and at least 1; None for NaN."""
    if math.isnan(trials):
        return None
    return round(float(f"{max(trials, 1.0):.1e}"))


def _as_lists(figures: Floats) -> Any:
    """Return nested lists in which every NaN is the one object, so that equal explanations compare as equal."""
    values = figures.astype(object)
    values[np.isnan(figures)] = math.nan
    return values.tolist()
