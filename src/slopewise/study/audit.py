"""Every plan, outcome, assignment and change of a study as CSV, with which to check a decision or the gain."""

import datetime
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from slopewise.formats.sheets import cell_of, write_table
from slopewise.study.database.changes import changes_of
from slopewise.study.database.plans import Plan, control_in, payoff_in, plans_of, standing
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.transaction import Transaction
from slopewise.study.database.visitors import all_assignments
from slopewise.study.gain import standings_in_gain

VERSION = 2
COLUMNS = "kind episode period arm probability trials reward payoff plan time visitor control origin gain user change"


def write_audit(transaction: Transaction, rows: list[EpisodeRow], path: object) -> None:
    """Write the audit export of rows that have been loaded whole."""
    by_id = {row.id: row for row in rows}
    columns = COLUMNS.split()
    names: dict[str | None, object] = {row.key: cell_of(row.name) for row in rows}

    def lines() -> Iterator[dict[str, Any]]:
        for start in range(0, len(rows), 500):
            share = rows[start : start + 500]
            plans = plans_of(transaction, share)
            last = standing(plans)
            for plan in plans:
                yield from _plan_lines(by_id[plan.episode], plan, last[plan.episode, plan.period] is plan)
            for row in share:
                yield from _outcome_lines(row, last)
        for visitor, episode, arm, period, chance, made, reward, *_ in all_assignments(transaction):
            if episode in by_id:
                figures = {"probability": chance, "trials": 1, "reward": reward, "time": _time(made)}
                yield _line("assignment", by_id[episode], period, arm) | figures | {"visitor": f"v{visitor.hex()}"}
        for made, who, key, what in reversed(changes_of(transaction)):
            yield {"kind": "change", "episode": names.get(key, ""), "time": _time(made), "user": who, "change": what}

    write_table(
        path, [*columns, "slopewise_audit"], ([*(line.get(c, "") for c in columns), VERSION] for line in lines())
    )


def _time(moment: float) -> str:
    return datetime.datetime.fromtimestamp(moment, datetime.UTC).isoformat(timespec="seconds")


def _line(kind: str, row: EpisodeRow, period: str, arm: int, plan: Plan | None = None) -> dict[str, Any]:
    place = control_in(row, plan)
    control = "" if place is None else cell_of(row.arms.names[place])
    names = {"episode": cell_of(row.name), "period": cell_of(period), "arm": cell_of(row.arms.names[arm])}
    return names | {"kind": kind, "control": control}


def _plan_lines(row: EpisodeRow, plan: Plan, stands: bool) -> Iterator[dict[str, Any]]:
    kind = "plan" if stands else "replaced plan"
    arms = len(row.arms)
    planned = plan.trials(arms)
    payoff = plan.payoff(arms)
    for arm, (trials, chance) in enumerate(zip(planned.tolist(), plan.probabilities(arms).tolist(), strict=True)):
        figures = {"probability": chance, "trials": int(trials), "plan": plan.number}
        if not np.isnan(payoff[arm]):
            figures["payoff"] = payoff[arm]
        yield _line(kind, row, plan.period, arm, plan) | figures | {"time": plan.made}


def _outcome_lines(row: EpisodeRow, plans: Mapping[tuple[int, str], Plan]) -> Iterator[dict[str, Any]]:
    standings: dict[str, str] = {}
    if row.traits.control is not None:
        standings = standings_in_gain(row, plans)
    for period in row.past.periods():
        plan = plans.get((row.id, period.key))
        trials, totals, _ = period.counts
        payoffs = payoff_in(row, period, plan)
        origin = "planned" if plan else "imported"
        marks = {"origin": origin, "gain": standings.get(period.key, "no control")}
        for arm in np.flatnonzero(trials).tolist():
            figures = {"trials": int(trials[arm]), "reward": totals[arm], "payoff": payoffs[arm]}
            if plan:
                figures |= {"probability": plan.probabilities(len(row.arms))[arm], "plan": plan.number}
            yield _line("outcome", row, period.key, arm, plan) | figures | marks
