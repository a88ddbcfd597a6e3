"""All that a page says of an episode, as plain data."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.episode.chooser import Chooser
from slopewise.episode.cohort import Cohort
from slopewise.episode.decision import Decision, Request, Safeguards, holdout_in_force
from slopewise.episode.explanation import Explanation, reasons_for
from slopewise.episode.search import Search
from slopewise.model.arms import Arms
from slopewise.model.axes import Axis
from slopewise.model.designs import Design
from slopewise.model.features import Features
from slopewise.model.metrics import Limit
from slopewise.model.names import AnyName, text_of
from slopewise.model.periods import PeriodLog
from slopewise.model.placing import is_self_placed
from slopewise.study.access import Access
from slopewise.study.arms import is_paid
from slopewise.study.database.offers import offers_of
from slopewise.study.database.plans import Plan, Timetable, timetables
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.learning import load_read_only
from slopewise.study.menus import menu_of

MOST_DAYS = 120


class Split(NamedTuple):
    """Each arm's trials in a plan, and the reason for them."""

    trials: list[int]
    reasons: list[str]
    period: str = ""  # these three for a stored plan
    made: str = ""
    caps: Mapping[str, int] = {}


class Days(NamedTuple):
    """The latest periods that have anything, in order."""

    keys: list[str]
    counts: Floats  # (T, 2, K) trials and totals
    earlier: int  # how many came before
    left_out: Sequence[str]
    ordinary: Sequence[str] = ()


@dataclass(frozen=True)
class Results:
    """The data of one episode's report page. Lists are in the order of the explanation's arms.

    Attributes:
        key: the episode's name as the text that identifies it in the study.
        name: its name, in the type in which it was given.
        state: "open", "paused", "closed" or "imported".
        explanation: its verdict, and the estimates for its arms.
        to_keep: the arm that it would keep if it were closed now.
        shown: the arm that every visitor gets while it is paused; otherwise None.
        family: the family of its rewards, such as "bernoulli".
        is_paid: whether payoffs were given for it, or for the study's arms.
        payoffs: what a unit of reward is worth, for each arm.
        axis: the name of the one axis that its arms lie on; empty if there is no such axis.
        places: each arm's value on that axis, or None.
        days: the counts of its latest periods.
        plan: the plan in force, if it is open and has one.
        coming: the first plan for a later date, if it is open and has one.
        next: the split that it would be given now, if it is open and has no plan that is up to date. It is not stored.
        aim: "earn" or "find".
        safeguards: its safeguards, as they were set.
        holdout: the control's least share as it is in force, which is the default if none was set.
        limits: the limit on each other metric, by the metric's name.
        features: the numbers and texts that are known of it, by name.
    """

    key: str
    name: AnyName
    state: str
    explanation: Explanation
    to_keep: AnyName
    shown: AnyName
    family: str
    is_paid: bool
    payoffs: list[float]
    axis: str
    places: list[float] | None
    days: Days
    plan: Split | None
    coming: Split | None
    next: Split | None
    aim: str
    safeguards: Safeguards
    holdout: float
    limits: Mapping[str, Limit]
    features: Features


def results_of(
    access: Access, episodes: Sequence[AnyName], trials: int, progress: Callable[[float], object] | None
) -> list[Results]:
    """Return the data of each episode's report page. `Study.reports` describes the arguments."""
    rows, choosers, _ = load_read_only(access, episodes)
    with access.reading() as transaction:
        plans = timetables(transaction, [row.id for row in rows if row.status == "open"])
        paused = offers_of(transaction, [row.key for row in rows if row.status == "paused"])
        stand_ins = {key: menu_of(transaction, offer).stand_in for key, offer in paused.items()}
    cohort = Cohort(choosers)
    explanations = cohort.explain(progress)
    to_keep = cohort.to_keep()
    outdated = [
        place
        for place, (row, chooser) in enumerate(zip(rows, choosers, strict=True))
        if row.status == "open" and not any(is_current(plan, chooser) for plan in plans[row.id].plans)
    ]
    sizes = [size_of_next_split(choosers[place], trials) for place in outdated]
    splits = dict(zip(outdated, Cohort([choosers[place] for place in outdated]).split(sizes, Request()), strict=True))
    return [
        _results(
            row=row,
            chooser=choosers[place],
            explanation=explanations[place],
            to_keep=to_keep[place],
            plans=plans.get(row.id, Timetable()),
            split=splits.get(place),
            stand_in=stand_ins.get(row.key),
        )
        for place, row in enumerate(rows)
    ]


def is_current(plan: Plan, chooser: Chooser) -> bool:
    """Return whether a plan is the latest decision, no outcome has come since, and all its arms are still on offer."""
    trials, total = map(sum, chooser.state.counts[:2].tolist())
    if (plan.number, plan.seen_trials) != (chooser.state.decisions, trials):
        return False
    is_same_total = math.isclose(plan.seen_total or 0.0, total, rel_tol=1e-12, abs_tol=1e-12)
    return is_same_total and not plan.trials(len(chooser.arms))[~chooser.offered].any()


def size_of_next_split(chooser: Chooser, trials: int) -> int:
    """Return the number of trials in the next split that a report shows: one for a search."""
    if isinstance(chooser, Search):
        return 1
    return trials


def _results(
    row: EpisodeRow,
    chooser: Chooser,
    explanation: Explanation,
    to_keep: int,
    plans: Timetable,
    split: Decision | None,
    stand_in: int | None,
) -> Results:
    arms = chooser.arms
    # A search shows only some arms, and the split's must be among them.
    if split is not None and len(explanation.arms) < len(arms):
        explanation = chooser.explain(None, split)
    shown = [arms.position(one.arm) for one in explanation.arms]
    in_force, coming, fresh = _splits(
        chooser, explanation, plans, split, shown=shown, to_keep=to_keep, safeguards=row.state.safeguards
    )
    axis, values = _axis(arms, explanation.arm_name)
    places = None if values is None else values[shown].tolist()
    arm_while_paused = None
    if row.status == "paused":
        if stand_in is None:
            stand_in = to_keep
        arm_while_paused = arms.names[stand_in]
    return Results(
        key=row.key,
        name=row.name,
        state=row.status,
        explanation=explanation,
        to_keep=arms.names[to_keep],
        shown=arm_while_paused,
        family=arms.family,
        is_paid=is_paid(row),
        payoffs=arms.payoff[shown].tolist(),
        axis=axis,
        places=places,
        days=_days(row.state.log, shown),
        plan=in_force,
        coming=coming,
        next=fresh,
        aim=chooser.terms.aim,
        safeguards=row.state.safeguards,
        holdout=holdout_in_force(row.state.safeguards, row.traits.control is not None),
        limits=dict(row.traits.limits),
        features=dict(row.traits.features),
    )


def _splits(
    chooser: Chooser,
    explanation: Explanation,
    plans: Timetable,
    split: Decision | None,
    *,
    shown: list[int],
    to_keep: int,
    safeguards: Safeguards,
) -> tuple[Split | None, Split | None, Split | None]:
    """Return the plan in force, the coming plan and the fresh `split`, each over the arms that are `shown`."""
    arms = chooser.arms

    def reasons_of(decision: Decision) -> list[str]:
        best = to_keep
        if explanation.best is not None:
            best = arms.position(explanation.best)
        reasons = reasons_for(decision, len(arms), best, explanation.has_results)
        return [reasons[arm] for arm in shown]

    def stored(plan: Plan) -> Split:
        trials = plan.trials(len(arms))[shown].astype(np.int64).tolist()
        if plan.number == chooser.state.decisions:  # the latest decision, which the explanation is of
            reasons = [one.reason for one in explanation.arms]
        else:
            reasons = reasons_of(plan.decision(safeguards).over(len(arms)))
        caps = {text_of(name): arm.cap for name, arm in zip(arms.names, plan.arms, strict=False) if arm.cap is not None}
        return Split(trials, reasons, plan.period, plan.made, caps)

    fresh = None
    if split is not None:
        fresh = Split(split.trials[shown].tolist(), reasons_of(split))
    in_force = stored(plans.in_force) if plans.in_force else None
    coming = stored(plans.coming[0]) if plans.coming else None
    return in_force, coming, fresh


def _axis(arms: Arms, arm_name: str) -> tuple[str, Floats | None]:
    """Return the name of the one axis that the arms lie on and their values on it, or else `("", None)`."""
    if arms.coords is None or arms.groups or len(arms.space.axes) != 1:
        return "", None
    ((name, axis),) = arms.space.axes.items()
    if all(type(arm) in (int, float) for arm in arms.names):
        if arm_name:
            label = arm_name
        elif is_self_placed(arms) and not arms.space.is_implied:
            label = name
        else:
            label = "option"
        return label, np.array(arms.names, float)
    if isinstance(axis, Axis):
        return name, arms.coords[:, 0]
    return "", None


def _days(log: PeriodLog, arms: list[int]) -> Days:
    """Return these arms' counts in the latest MOST_DAYS periods that have trials or rewards."""
    if not log.count:
        return Days([], np.zeros((0, 2, len(arms))), 0, list(log.traffic.left_out))
    places = np.flatnonzero(log.counts[:, :2].any(axis=(1, 2))).tolist()
    latest = places[-MOST_DAYS:]
    counts = log.counts[latest, :2][:, :, arms]
    keys = [log.keys[place] for place in latest]
    ordinary = list(compress(keys, log.period_designs()[latest] == Design.ORDINARY))
    return Days(keys, counts, len(places) - len(latest), list(log.traffic.left_out), ordinary)
