"""Counts by period, plans, visitors, and what each episode has of its own.

A batch that was planned or imported becomes a period. All other records become the period "(start)".
"""

import hashlib
import json
import re
import struct
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"
START = "(start)"
NAMED = "batch:"
Cells = dict[int, list[float]]


def upgrade() -> None:
    connection = op.get_bind()
    tables = _create_tables()
    added = {"position": sa.Integer, "dormant": sa.Boolean, "cumulative": sa.Boolean, "traits": sa.Text}
    added |= {"counts": sa.LargeBinary, "folded": sa.Integer}
    for name, kind in added.items():
        op.add_column("slopewise_episodes", sa.Column(name, kind))
    episodes = sa.table(
        "slopewise_episodes", sa.column("id"), sa.column("progress"), *(sa.column(*c) for c in added.items())
    )
    stored: dict[int, dict[str, Cells]] = defaultdict(lambda: defaultdict(dict))
    query = "SELECT episode, batch, arm, trials, total, scatter FROM slopewise_records"
    for episode, batch, arm, *counts in connection.execute(sa.text(query)):
        stored[episode][batch][arm] = counts
    rows: dict[str, list[dict[str, Any]]] = defaultdict(list)
    positions: dict[int, int] = defaultdict(int)
    query = "SELECT id, study, progress FROM slopewise_episodes ORDER BY id"
    for episode, study, progress in connection.execute(sa.text(query)).all():
        values = _convert(episode, json.loads(progress), stored[episode], rows)
        rows["episodes"].append(values | {"row": episode, "position": positions[study]})
        positions[study] += 1
    for name, values_list in rows.items():
        statement = (
            episodes.update().where(episodes.c.id == sa.bindparam("row"))
            if name == "episodes"
            else tables[name].insert()
        )
        connection.execute(statement, values_list)
    op.drop_table("slopewise_records")
    with op.batch_alter_table("slopewise_episodes") as table:
        for name in added:
            table.alter_column(name, nullable=False)
        table.create_index("slopewise_episodes_in_order", ["study", "position"])


def _create_tables() -> dict[str, sa.Table]:
    def create(name: str, keys: dict[str, Any], columns: dict[str, Any], *rules: Any, **options: Any) -> sa.Table:
        return op.create_table(
            f"slopewise_{name}",
            sa.Column("episode", sa.Integer, sa.ForeignKey("slopewise_episodes.id"), primary_key=True),
            *(sa.Column(*column, primary_key=True) for column in keys.items()),
            *(sa.Column(*column, nullable=False) for column in columns.items()),
            *rules,
            **options,
        )

    text = sa.Text
    by_period = sa.Index("slopewise_plans_by_period", "episode", "period")
    columns = {"key": text, "name": text, "counts": sa.LargeBinary}
    figures = {"arm": sa.Integer, "period": text, "probability": sa.Double, "made": sa.Double, "reward": sa.Double}
    visitor_first = sa.PrimaryKeyConstraint("visitor", "episode")
    digest = sa.LargeBinary
    create("assignments", {"visitor": digest}, figures, visitor_first, sqlite_with_rowid=False)
    create("receipts", {"id": digest}, {"content": digest}, sqlite_with_rowid=False)
    create("winners", {}, {"occasion": text, "arm": sa.Integer})
    return {
        "periods": create("periods", {"place": sa.Integer}, columns, sa.UniqueConstraint("episode", "key")),
        "batches": create("batches", {"batch": text, "period": text}, {"cells": text}),
        "imports": create("imports", {"digest": text}, {"standing": sa.Boolean}),
        "plans": create("plans", {"number": sa.Integer}, {"period": text, "made": text, "split": text}, by_period),
    }


def _convert(episode: int, old: dict[str, Any], batches: dict[str, Cells], rows: dict[str, Any]) -> dict[str, Any]:
    """Add an episode's rows of the new tables to `rows`, and return its own new values."""
    plans = old.get("plans", {})
    digests = old.get("imports", [])
    latest = old.get("latest")
    known = set(digests)
    imported = [name for name, cells in batches.items() if name.startswith(NAMED) and NAMED + _digest(cells) in known]
    # The order of imports was not stored, but names such as "day 9" and "day 10" mostly tell it.
    imported.sort(key=lambda name: re.sub(r"\d+", lambda digits: digits[0].zfill(20), name))
    periods: dict[str, list[Cells]] = {START: []} | {name.removeprefix(NAMED): [] for name in (*plans, *imported)}
    for name, cells in batches.items():
        period = name.removeprefix(NAMED) if name.startswith(NAMED) and name.removeprefix(NAMED) in periods else START
        periods[period].append(cells)
        listed = json.dumps([[arm, *counts] for arm, counts in cells.items() if counts[0]])
        for batch in {"": [], "import": ["import", "import:growth"]}.get(name, [name]):
            rows["batches"].append({"episode": episode, "batch": batch, "period": period, "cells": listed})
    periods = {name: parts for name, parts in periods.items() if parts}
    periods = {} if list(periods) == [START] else periods
    for place, (name, parts) in enumerate(periods.items()):
        rows["periods"].append(
            {"episode": episode, "place": place, "key": name, "name": json.dumps(name), "counts": _packed(parts)}
        )
    for digest in {entry.removeprefix(NAMED) for entry in digests}:
        rows["imports"].append({"episode": episode, "digest": digest, "standing": digest in known})
    for number, (name, trials) in enumerate(plans.items(), 1):
        split = json.dumps({"trials": trials, "payoff": None})
        rows["plans"].append(
            {"episode": episode, "number": number, "period": name.removeprefix(NAMED), "made": "", "split": split}
        )
    opened = [name.removeprefix(NAMED) for name, trials in plans.items() if latest and trials == latest["trials"]]
    progress = {"pending": old.get("pending") or [0], "patience": max(old.get("patience", 0), 1000), "latest": latest}
    progress |= {
        "decisions": old.get("decisions", 0),
        "next_check": 64,
        "open": [START, *opened][-1],
        "periods": len(periods),
    }
    dormant = list(batches) == ["import"] and not old.get("decisions")
    values = {"progress": json.dumps(progress), "counts": _packed(list(batches.values())), "traits": "{}", "folded": 0}
    return values | {"dormant": dormant, "cumulative": old.get("cumulative", False)}


def _digest(cells: Cells) -> str:
    rows = sorted((arm, counts[0], f"{counts[1]:.10g}") for arm, counts in cells.items() if counts[0])
    return hashlib.sha256(repr(rows).encode()).hexdigest()[:16]


def _packed(parts: list[Cells]) -> bytes:
    arms = 1 + max((arm for cells in parts for arm in cells), default=0)
    trials, totals, scatter = ([0.0] * arms for _ in range(3))
    for arm, (count, total, own) in (cell for cells in parts for cell in cells.items()):
        if count and trials[arm]:
            own += (totals[arm] / trials[arm] - total / count) ** 2 * trials[arm] * count / (trials[arm] + count)
        trials[arm], totals[arm], scatter[arm] = trials[arm] + count, totals[arm] + total, scatter[arm] + own
    return struct.pack(f"<{3 * arms}d", *trials, *totals, *scatter)
