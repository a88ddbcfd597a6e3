"""Every plan, outcome and assignment of a study as CSV, so that anyone can check a decision."""

import datetime
from collections.abc import Iterator
from itertools import chain

import numpy as np

from slopewise.formats.sheets import cell_of, write_csv
from slopewise.study.database.plans import payoff_in, plans_of, standing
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
    names = {row.id: list(map(cell_of, row.arms.names)) for row in rows}

    def lines() -> Iterator[list[object]]:
        for start in range(0, len(rows), 500):
            share = {row.id: row for row in rows[start : start + 500]}
            plans = plans_of(transaction, share.values())
            last = standing(plans)
            for plan in plans:
                kind = "plan" if last[plan.episode, plan.period] is plan else "replaced plan"
                episode, chances = cell_of(share[plan.episode].name), plan.trials / max(plan.trials.sum(), 1)
                for arm, name in enumerate(names[plan.episode]):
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
            for row in share.values():
                for period in row.past.periods():
                    made, counts = last.get((row.id, period.key)), period.counts
                    payoffs = payoff_in(row, period, made)
                    for arm in np.flatnonzero(counts[0]).tolist():
                        chance = made.trials[arm] / max(made.trials.sum(), 1) if made else ""
                        figures = int(counts[0, arm]), counts[1, arm], payoffs[arm], made.number if made else "", ""
                        yield ["outcome", cell_of(row.name), period.key, names[row.id][arm], chance, *figures]

    def visitors() -> Iterator[list[object]]:
        episodes = {row.id: cell_of(row.name) for row in rows}
        for visitor, episode, arm, period, chance, made, reward in all_assignments(transaction):
            if episode in episodes:
                time = datetime.datetime.fromtimestamp(made, datetime.UTC).isoformat(timespec="seconds")
                yield [
                    "assignment",
                    episodes[episode],
                    period,
                    names[episode][arm],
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
