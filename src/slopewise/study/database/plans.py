"""The table of plans: a row for each episode, period, plan and arm. A period that is planned again keeps both plans."""

import datetime
import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import groupby, repeat
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from slopewise.compiled.types import Floats
from slopewise.episode.decision import DRAWN, OVER_LIMIT, PASSED_OVER, WITHDRAWN, Decision, Safeguards
from slopewise.episode.terms import Draw
from slopewise.model.payoffs import paid
from slopewise.model.periods import Period, is_date, period_key
from slopewise.model.pooling import padded
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.schema import IS_FIRST_ARM, episodes, plans
from slopewise.study.database.statements import MOST_KEYS, select_among, upsert
from slopewise.study.database.transaction import IS_OPEN, Transaction

MOST_WHOLE = 200  # arms; in a plan of more, an arm that is like PLAIN_ARM has no row, unless it is the first


class PlannedArm(NamedTuple):
    """The columns that differ from arm to arm."""

    trials: int = 0
    payoff: float | None = 1.0  # as it then was; None if that was not stored
    reason: int = PASSED_OVER
    excluded: bool = False  # by the caller
    cap: int | None = None
    reported: int = 0  # the trials that it already had in the period
    chance: float | None = None  # of being drawn, in a switchback


PLAIN_ARM = PlannedArm()


class Plan(NamedTuple):
    episode: int
    period: str  # its key
    number: int  # the episode's count of decisions
    made: str  # ISO time; empty if it is not known
    floor: int
    favourite: int | None
    control: int | None  # if it then had one, and that was stored
    seen_trials: float | None  # the episode's at the time, if they were stored
    seen_total: float | None
    arms: list[PlannedArm]  # those that the episode then had

    def trials(self, arms: int) -> Floats:
        """Return the trials of each of so many arms."""
        return padded([arm.trials for arm in self.arms], arms)

    def payoff(self, arms: int) -> Floats:
        """Return the payoff of each of so many arms, or NaN."""
        return padded([arm.payoff for arm in self.arms], arms, math.nan)

    def reported(self, arms: int) -> Floats:
        """Return the trials that each of so many arms already had in the period."""
        return padded([arm.reported for arm in self.arms], arms)

    def draw(self, arms: int) -> Draw | None:
        """Return a switchback's arm, and the chance that each of so many had; None for any other plan."""
        if self.arms[0].chance is None:
            return None
        reasons = [arm.reason for arm in self.arms]
        return Draw(reasons.index(DRAWN), padded([arm.chance for arm in self.arms], arms))

    def probabilities(self, arms: int) -> Floats:
        """Return the chance that a trial had of each of so many arms."""
        if draw := self.draw(arms):
            return draw.chances
        trials = self.trials(arms)
        return np.asarray(trials / max(trials.sum(), 1))

    def withdrawn(self) -> list[int]:
        """Return the arms that it gave no visitor, for their losses or for a limit."""
        return [
            place
            for place, arm in enumerate(self.arms)
            if arm.reason == WITHDRAWN or (arm.reason == OVER_LIMIT and not arm.trials)
        ]

    def decision(self, safeguards: Safeguards) -> Decision:
        trials, _, reasons, excluded, *_ = zip(*self.arms, strict=True)
        decision = Decision(
            trials=np.array(trials),
            reasons=np.array(reasons),
            excluded=np.array(excluded),
            floor=self.floor,
            favourite=self.favourite,
            safeguards=safeguards,
        )
        if draw := self.draw(len(trials)):
            return replace(decision, chances=draw.chances)
        return decision


class Timetable(NamedTuple):
    """The plans of an episode that still matter."""

    in_force: Plan | None = None
    coming: tuple[Plan, ...] = ()  # for later dates, the earliest first

    @property
    def plans(self) -> tuple[Plan, ...]:
        if self.in_force is None:
            return self.coming
        return (self.in_force, *self.coming)


_OF_PLAN = plans.c[Plan._fields[:-1]]
_SELECT = sa.select(*_OF_PLAN, plans.c.arms, plans.c.arm, *plans.c[PlannedArm._fields])


def add_plans(transaction: Transaction, rows: Sequence[EpisodeRow]) -> None:
    """Store each row's latest decision as a plan of its open period. The rows take note, so save them afterwards."""
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    upsert(transaction.connection, plans, (values for row in rows for values in _rows_of_plan(row, now)))
    transaction.touch_periods({period_key(row.state.log.open): row.state.log.open for row in rows})
    transaction.count_edit()


def _rows_of_plan(row: EpisodeRow, now: str) -> Iterator[tuple[Any, ...]]:
    """Yield the values of the table's columns, and tell the row that its latest decision is stored so."""
    state = row.state
    decision = state.latest
    assert decision is not None
    key = period_key(state.log.open)
    period = state.log.find(key)
    trials = decision.trials.tolist()
    size = max(sum(trials), 1)
    is_checked = decision.is_checked
    if is_checked:
        row.traffic_record.add_plan(key, trials, period is None and key not in row.traffic_record.planned)
    row.is_latest_a_plan = True

    starts = now[:19].replace("T", " ")
    if is_date(key):
        starts = max(starts, key)
    present = _present(int(time.time()))
    if present in row.traffic_record.planned:  # east of UTC, today's plan has begun early, and this one follows it
        starts = max(starts, present)
    seen = map(sum, state.counts[:2].tolist())
    shared = now, starts, len(trials), is_checked, decision.floor, decision.favourite, row.traits.control, *seen
    reported: Iterable[int] = repeat(0)
    if period is not None:
        reported = period.counts[0].astype(np.int64).tolist()
    chances: Iterable[float | None] = repeat(None)
    if decision.chances is not None:
        chances = decision.chances.tolist()
    arms = zip(
        trials,
        row.paid.payoff.tolist(),
        decision.reasons.tolist(),
        decision.excluded.tolist(),
        map(dict(decision.caps or ()).get, range(len(trials))),  # type: ignore[arg-type]
        reported,
        chances,
        strict=False,
    )
    for place, arm in enumerate(arms):
        if len(trials) <= MOST_WHOLE or not place or arm != PLAIN_ARM:
            yield row.id, key, state.decisions, place, arm[0] / size, *arm, *shared


def plans_of(
    transaction: Transaction, rows: Iterable[EpisodeRow], periods: Collection[str] | None = None
) -> list[Plan]:
    """Return these episodes' plans, in the periods with these keys or in all, each episode's oldest first."""
    query = _SELECT
    if periods is not None and len(periods) <= MOST_KEYS:
        query = query.where(plans.c.period.in_(periods))
    found = _plans_from(
        select_among(transaction.connection, query, plans.c.episode, [row.id for row in rows if row.id])
    )
    return [plan for plan in found if periods is None or plan.period in periods]


def _plans_from(found: Iterable[Any]) -> list[Plan]:
    made = []
    shared = len(_OF_PLAN)
    in_order = sorted(map(tuple, found), key=lambda row: (row[0], row[2], row[1]))
    for _, own in groupby(in_order, key=lambda row: row[:3]):
        listed = list(own)
        arms = [PLAIN_ARM] * listed[0][shared]
        for row in listed:
            arms[row[shared + 1]] = PlannedArm._make(row[shared + 2 :])
        made.append(Plan._make((*listed[0][:shared], arms)))
    return made


def standing(made: Iterable[Plan]) -> dict[tuple[int, str], Plan]:
    """Return the last plan of each episode and period."""
    return {(plan.episode, plan.period): plan for plan in made}


def latest_plans(transaction: Transaction, rows: Iterable[EpisodeRow]) -> dict[int, Plan]:
    """Return, by episode, the last plan of its open period."""
    by_period = defaultdict(list)
    for row in rows:
        by_period[period_key(row.state.log.open)].append(row)
    return {plan.episode: plan for key, own in by_period.items() for plan in plans_of(transaction, own, [key])}


def with_decisions(transaction: Transaction, rows: list[EpisodeRow]) -> list[EpisodeRow]:
    """Load each one's latest decision, where that is a plan. Returns the rows."""
    lacking = [row for row in rows if row.is_latest_a_plan and row.state.latest is None]
    latest = latest_plans(transaction, lacking)
    for row in lacking:
        if plan := latest.get(row.id):
            decision = plan.decision(row.state.safeguards)
            if len(plan.arms) != len(row.arms):
                decision = decision.over(len(row.arms))
            row.state.latest = decision
    return rows


def timetables(transaction: Transaction, ids: Collection[int]) -> dict[int, Timetable]:
    """Return each of these episodes' timetable, by its id.

    A plan starts when it is made, or on its date if that is later. The last to have started is in force.
    """
    query = _timetable_query(_present(int(time.time())))
    found = select_among(transaction.connection, query, episodes.c.id, ids)

    starts = {row[:3]: row.starts for row in found}
    in_order = sorted(
        standing(_plans_from(row[:-1] for row in found)).values(), key=lambda p: (starts[p[:3]], p.number)
    )
    by_episode = dict.fromkeys(ids, Timetable())
    for plan in in_order:
        so_far = by_episode[plan.episode]
        if is_ahead(plan.period):
            by_episode[plan.episode] = so_far._replace(coming=(*so_far.coming, plan))
        else:
            by_episode[plan.episode] = so_far._replace(in_force=plan)
    return by_episode


@lru_cache(maxsize=1)
def _timetable_query(present: str) -> sa.Select[Any]:
    """Select the rows of the last plan to have started, and of all that start later. A *head* is a plan's first row."""
    heads = plans.alias("head")
    is_head = sa.text(f"head.{IS_FIRST_ARM}")
    # `starts` is the period itself only for a plan that was made before its date.
    has_started = (heads.c.starts != heads.c.period) | (heads.c.period <= present)
    in_force = sa.select(heads.c.starts).where(is_head, heads.c.episode == episodes.c.id, has_started)
    since = in_force.order_by(heads.c.starts.desc()).limit(1).correlate(episodes).scalar_subquery()
    query = _SELECT.add_columns(plans.c.starts).select_from(episodes)
    query = query.join(
        heads, is_head & (heads.c.episode == episodes.c.id) & (heads.c.starts >= sa.func.coalesce(since, ""))
    )
    return query.join(plans, sa.and_(*(plans.c[name] == heads.c[name] for name in ("episode", "period", "number"))))


def is_ahead(key: str) -> bool:
    """Return whether a period is a date or time that is still to come, both here and in UTC."""
    return is_date(key) and key > _present(int(time.time()))


@lru_cache(maxsize=1)
def _present(now: int) -> str:
    return max(time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(now)), time.strftime("%Y-%m-%d", time.localtime(now)))


def unplanned(transaction: Transaction, key: str, most: int | None = None) -> list[str]:
    """Return the keys of the open episodes that lack a plan for this period."""
    has_plan = sa.exists().where(plans.c.episode == episodes.c.id, plans.c.period == key)
    query = sa.select(episodes.c.key).where(episodes.c.study == transaction.id, IS_OPEN, ~has_plan)
    return list(transaction.connection.scalars(query.order_by(episodes.c.position).limit(most)))


def last_planned(transaction: Transaction) -> float | None:
    """Return when the open episode with the oldest plan was last planned, in Unix time."""
    latest = sa.select(sa.func.max(plans.c.made)).where(plans.c.episode == episodes.c.id, sa.text(IS_FIRST_ARM))
    query = sa.select(sa.func.min(latest.scalar_subquery())).where(episodes.c.study == transaction.id, IS_OPEN)
    made = transaction.connection.scalar(query)
    if not made:
        return None
    return datetime.datetime.fromisoformat(made).timestamp()


def control_in(row: EpisodeRow, plan: Plan | None) -> int | None:
    """Return what a period is compared with: the control that it was planned with, or else the present one."""
    if plan is not None and plan.control is not None and plan.control < len(row.arms):
        return plan.control
    return row.traits.control


def payoff_in(row: EpisodeRow, period: Period, plan: Plan | None) -> Floats:
    """Return what each arm paid in a period: as was fixed for it, or else as it was planned, or else as now."""
    return paid(paid(row.paid, plan and plan.payoff(len(row.arms))), period.payoff).payoff
