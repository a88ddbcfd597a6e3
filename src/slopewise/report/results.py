"""All that a page says of an episode, as plain data."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.episode.chooser import Chooser
from slopewise.episode.decision import Guards
from slopewise.episode.explanation import Explanation, reasons_for
from slopewise.model.arms import Arms
from slopewise.model.axes import Axis
from slopewise.model.features import Features
from slopewise.model.metrics import Limit
from slopewise.model.names import AnyName, text_of
from slopewise.model.placing import is_self_placed
from slopewise.study.arms import is_paid
from slopewise.study.database.plans import Plan, is_ahead, timetables
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.summary import state_of
from slopewise.study.learning import look
from slopewise.study.planning import is_current, next_split
from slopewise.study.schedule import FEWEST_TRIALS
from slopewise.study.study import Study

MOST_DAYS = 120


class Split(NamedTuple):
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


@dataclass(frozen=True)
class Results:
    """Lists go by the explanation's arms."""

    key: str
    name: AnyName
    state: str
    explanation: Explanation
    to_keep: AnyName  # if it were closed now
    family: str
    is_paid: bool
    payoffs: list[float]
    axis: str  # the name of the one that its arms lie on
    places: list[float] | None  # on that axis
    days: Days
    plan: Split | None  # the one in force, while it is open
    coming: Split | None  # the next, if there is one for a later date
    next: Split | None  # if that plan is out of date, or there is none
    aim: str
    guards: Guards
    limits: Mapping[str, Limit]
    features: Features


def results_of(
    study: Study,
    episodes: Sequence[AnyName],
    trials: int = FEWEST_TRIALS,
    progress: Callable[[float], object] | None = None,
) -> Iterator[Results]:
    """`trials` is the size of each next split. The study is not changed."""
    if not episodes:
        return
    looked = look(study.access, episodes)
    with study.access.reading() as transaction:  # anew, since looking reads only the periods that a decision needs
        whole = {row.key: row for row in transaction.episodes([row.key for row in looked.rows])}
        transaction.load_all(whole.values())
        plans = timetables(transaction, whole.values())
    for done, (row, core) in enumerate(zip(looked.rows, looked.cores, strict=True), 1):
        yield _results(row, core, whole[row.key], plans.get(row.id, ()), trials)
        if progress:
            progress(done / len(episodes))


def _results(row: EpisodeRow, core: Chooser, whole: EpisodeRow, plans: Sequence[Plan], trials: int) -> Results:
    told, state = core.explain(), state_of(row.closed, row.dormant, bool(row.traits.paused))
    to_keep, fresh, plans = core.to_keep(), None, plans if state == "open" else ()
    split = next_split(core, trials) if state == "open" and not any(is_current(plan, core) for plan in plans) else None
    if split is not None and len(told.arms) < len(core.arms):  # a search shows only some arms, and these must be too
        told = core.explain(None, split)
    arms = core.arms
    shown = [arms.position(one.arm) for one in told.arms]

    def stored(plan: Plan) -> Split:
        is_latest, planned = plan.number == core.state.decisions, dict(enumerate(plan.trials.tolist()))
        caps = {text_of(arms.names[arm]): cap for arm, cap in plan.caps}
        reasons = [one.reason * is_latest for one in told.arms]
        return Split([int(planned.get(arm, 0)) for arm in shown], reasons, plan.period, plan.made, caps)

    if split is not None:
        every_reason = reasons_for(split, len(arms), split.favourite or 0, told.has_results)
        reasons = [every_reason[arm] for arm in shown]
        fresh = Split(split.trials[shown].tolist(), reasons)
    axis, places = _axis(arms, told.arm_name)
    return Results(
        row.key,
        row.name,
        state,
        told,
        arms.names[to_keep],
        arms.family,
        is_paid(row),
        arms.payoff[shown].tolist(),
        axis,
        None if places is None else places[shown].tolist(),
        _days(whole, [one.arm for one in told.arms]),
        next((stored(plan) for plan in plans if not is_ahead(plan.period)), None),
        next((stored(plan) for plan in plans if is_ahead(plan.period)), None),
        fresh,
        core.terms.aim,
        row.state.guards,
        dict(row.traits.limits),
        dict(row.traits.features),
    )


def _axis(arms: Arms, arm_name: str) -> tuple[str, Floats | None]:
    if arms.coords is None or arms.groups or len(axes := arms.space.axes) != 1:
        return "", None
    ((name, axis),) = axes.items()
    if all(type(arm) in (int, float) for arm in arms.names):
        return arm_name or (name if is_self_placed(arms) and not arms.space.is_implied else "option"), np.array(
            arms.names, float
        )
    return (name, arms.coords[:, 0]) if isinstance(axis, Axis) else ("", None)


def _days(row: EpisodeRow, arms: Sequence[AnyName]) -> Days:
    periods = [period for period in row.state.log if period.counts[:2].any()]
    counts, known = np.zeros((len(periods[-MOST_DAYS:]), 2, len(arms))), np.array([arm in row.arms for arm in arms])
    places = [row.arms.position(arm) for arm in arms if arm in row.arms]
    for day, period in zip(counts, periods[-MOST_DAYS:], strict=True):
        day[:, known] = period.counts[:2, places]
    keys = [period.key for period in periods[-MOST_DAYS:]]
    return Days(keys, counts, len(periods) - len(keys), list(row.state.log.traffic.left_out))
