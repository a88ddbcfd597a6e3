"""Plans as they were made, for planning a batch again and for anyone who audits a decision."""

import datetime
import json
import time
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import sqlalchemy as sa

from slopewise.compiled.types import Floats
from slopewise.episode.decision import OVER_LIMIT, WITHDRAWN
from slopewise.formats.encoding import dumps
from slopewise.model.payoffs import paid
from slopewise.model.periods import Period, is_date, period_key
from slopewise.model.pooling import padded
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.schema import plans
from slopewise.study.database.statements import select_among
from slopewise.study.database.transaction import Transaction

MOST_AHEAD = 100  # the latest plans of an episode, among which the one in force is sought


class Plan(NamedTuple):
    episode: int
    number: int
    period: str  # its key
    made: str
    trials: Floats
    payoff: Floats | None  # as it then was; None if that was not stored
    reported: Floats  # the trials that its period already had
    seen: list[float] | None = None  # the episode's trials and total reward at the time, if they were stored
    caps: Sequence[Sequence[int]] = ()  # arms, each with its most trials
    control: int | None = None  # if it then had one, and that was stored


def add_plans(transaction: Transaction, rows: Iterable[EpisodeRow]) -> None:
    """Store each row's latest decision as a plan of its open period, which must be loaded if it has outcomes."""
    now, values = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"), []
    for row in rows:
        state, payoff = row.state, row.paid.payoff
        assert state.latest is not None
        withdrawn = [
            arm
            for arm, reason in enumerate(state.latest.reasons.tolist())
            if reason == WITHDRAWN or (reason == OVER_LIMIT and not state.latest.trials[arm])
        ]
        split = {"trials": state.latest.trials.tolist(), "payoff": payoff.tolist(), "withdrawn": withdrawn}
        split["seen"] = state.counts[:2].sum(axis=1).tolist()
        split["control"] = row.traits.control
        split |= {"caps": state.latest.caps} if state.latest.caps else {}
        if period := state.log.find(state.log.open):
            split["reported"] = period.counts[0].tolist()
        values.append(
            {
                "episode": row.id,
                "number": state.decisions,
                "period": period_key(state.log.open),
                "made": now,
                "split": dumps(split),
            }
        )
    if values:
        transaction.connection.execute(plans.insert(), values)
        transaction.settings["plans"] = transaction.settings.get("plans", 0) + 1
        if any(is_ahead(str(value["period"])) for value in values):
            transaction.settings["ahead"] = True  # from now on the latest plan need not be the one in force
        transaction.update(settings=dumps(transaction.settings))


def is_ahead(key: str) -> bool:
    """Whether a period is a date or time that is still to come, both here and in UTC."""
    return is_date(key) and key > _present(int(time.time()))


@lru_cache(maxsize=1)
def _present(now: int) -> str:
    return max(time.strftime("%Y-%m-%d %H:%M:%S", time.gmtime(now)), time.strftime("%Y-%m-%d", time.localtime(now)))


def plans_of(transaction: Transaction, rows: Iterable[EpisodeRow], period: str | None = None) -> list[Plan]:
    """These episodes' plans, of one period or of all, each episode's oldest first."""
    query = sa.select(plans).where(sa.true() if period is None else plans.c.period == period)
    return _read(transaction, rows, query)


def latest_plans(transaction: Transaction, rows: Iterable[EpisodeRow]) -> dict[int, Plan]:
    """By episode."""
    others = plans.alias()
    latest = sa.select(sa.func.max(others.c.number)).where(others.c.episode == plans.c.episode).scalar_subquery()
    return {plan.episode: plan for plan in _read(transaction, rows, sa.select(plans).where(plans.c.number == latest))}


def recent_plans(latest_numbers: Iterable[int]) -> sa.Select[Any]:
    return sa.select(plans).where(plans.c.number > min(latest_numbers, default=0) - MOST_AHEAD)


def start_of(plan: Any) -> tuple[str, int]:
    """A plan begins when it is made, or on its date if that is later. The last to have begun is in force."""
    return max(plan.made.replace("T", " "), plan.period * is_date(plan.period)), plan.number


def timetables(transaction: Transaction, rows: Collection[EpisodeRow]) -> dict[int, list[Plan]]:
    """By episode, the plan in force if there is one, and then those for later dates."""
    latest = latest_plans(transaction, rows)
    if not (transaction.settings.get("ahead") or any(is_ahead(plan.period) for plan in latest.values())):
        return {episode: [plan] for episode, plan in latest.items()}
    made = _read(transaction, rows, recent_plans(plan.number for plan in latest.values()))
    found: dict[int, list[Plan]] = {}
    for plan in sorted(standing(made).values(), key=start_of):
        found[plan.episode] = [*found.get(plan.episode, ()), plan] if is_ahead(plan.period) else [plan]
    return found


def _read(transaction: Transaction, rows: Iterable[EpisodeRow], query: sa.Select[Any]) -> list[Plan]:
    sizes, made = {row.id: len(row.arms) for row in rows}, []
    found = select_among(transaction.connection, query, plans.c.episode, sizes)
    with transaction.decoding():
        for *fields, text in sorted(found):
            split, arms = json.loads(text), sizes[fields[0]]
            payoff = None if split["payoff"] is None else padded(split["payoff"], arms, float("nan"))
            trials, reported = padded(split["trials"], arms), padded(split.get("reported", []), arms)
            plan = Plan(fields[0], fields[1], fields[2], fields[3], trials, payoff, reported)
            made.append(plan._replace(seen=split.get("seen"), caps=split.get("caps", ()), control=split.get("control")))
    return made


def standing(made: Iterable[Plan]) -> dict[tuple[int, str], Plan]:
    """The last plan of each episode and period."""
    return {(plan.episode, plan.period): plan for plan in made}


def control_in(row: EpisodeRow, plan: Plan | None) -> int | None:
    """What a period is compared with: the control that it was planned with, or else the present one."""
    if plan is not None and plan.control is not None and plan.control < len(row.arms):
        return plan.control
    return row.traits.control


def payoff_in(row: EpisodeRow, period: Period, plan: Plan | None) -> Floats:
    """What each arm paid in a period: as was fixed for it, or else as it was planned, or else as now."""
    return paid(paid(row.paid, plan and plan.payoff), period.payoff).payoff
