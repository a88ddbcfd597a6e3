"""Every plan, outcome and assignment of a study as CSV, so that anyone can check a decision."""

import datetime
from collections.abc import Iterator
from itertools import chain

import numpy as np

from slopewise.episode.past import rows_of
from slopewise.formats.sheets import cell_of, write_csv
from slopewise.model.arms import paid
from slopewise.model.periods import period_key
from slopewise.study.database.plans import planned_payoffs, plans_of
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.transaction import Transaction
from slopewise.study.database.visitors import all_assignments

VERSION = 1
COLUMNS = [
    "kind",
    "episode",
    "period",
    "arm",
    "probability",
    "trials",
    "reward",
    "payoff",
    "plan",
    "time",
    "visitor",
    "slopewise_audit",
]


def write_audit(transaction: Transaction, rows: list[EpisodeRow], path: object) -> None:
    """Every period of the rows has to be loaded."""
    names = list(map(cell_of, transaction.arms.names))

    def lines() -> Iterator[list[object]]:
        for start in range(0, len(rows), 500):
            share = {row.id: row for row in rows[start : start + 500]}
            plans = plans_of(transaction, share.values())
            standing = {(plan.episode, plan.period): plan.number for plan in plans}
            for plan in plans:
                kind = "plan" if standing[plan.episode, plan.period] == plan.number else "replaced plan"
                episode, chances = cell_of(share[plan.episode].name), plan.trials / max(plan.trials.sum(), 1)
                for arm, name in enumerate(names):
                    payoff = "" if plan.payoff is None or np.isnan(plan.payoff[arm]) else plan.payoff[arm]
                    yield [
                        kind,
                        episode,
                        plan.period,
                        name,
                        chances[arm],
                        int(plan.trials[arm]),
                        "",
                        payoff,
                        plan.number,
                        plan.made,
                    ]
            chances_in = {(plan.episode, plan.period): plan.trials / max(plan.trials.sum(), 1) for plan in plans}
            planned = planned_payoffs(plans)
            for row in share.values():
                own = paid(transaction.arms, row.traits.payoff)
                for period, counts in rows_of(row.past):
                    where = row.id, period_key(period)
                    payoffs = paid(own, planned[row.id].get(where[1])).payoff
                    for arm in np.flatnonzero(counts[0]).tolist():
                        chance = chances_in[where][arm] if where in chances_in else ""
                        figures = int(counts[0, arm]), counts[1, arm], payoffs[arm], standing.get(where, ""), ""
                        yield ["outcome", cell_of(row.name), where[1], names[arm], chance, *figures]

    def visitors() -> Iterator[list[object]]:
        episodes = {row.id: cell_of(row.name) for row in rows}
        for visitor, episode, arm, period, chance, made, reward in all_assignments(transaction):
            if episode in episodes:
                time = datetime.datetime.fromtimestamp(made, datetime.UTC).isoformat(timespec="seconds")
                yield [
                    "assignment",
                    episodes[episode],
                    period,
                    names[arm],
                    chance,
                    1,
                    reward,
                    "",
                    "",
                    time,
                    f"v{visitor.hex()}",
                ]

    every = chain(([*line, ""] for line in lines()), visitors())
    write_csv(path, COLUMNS, ([*line, VERSION] for line in every))
