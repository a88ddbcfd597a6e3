"""Spaces, episodes' own arms, payoffs by period, stored fits, imports by row, a log of changes, and sessions.

Periods that are dates are put in order of time. What was imported or recorded as a batch that is its own period
becomes that period's rows.
"""

import json
import re
import unicodedata
from collections import defaultdict
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    connection = op.get_bind()
    added: dict[str, dict[str, tuple[Any, Any]]] = {
        "studies": {"recorded": (sa.Double, 0.0), "space": (sa.Text, "null")},
        "episodes": {"arms": (sa.Text, ""), "loose": (sa.Text, "")},
        "periods": {"payoff": (sa.LargeBinary, b"")},
    }
    for name, columns in added.items():
        for column, (kind, value) in columns.items():
            op.add_column(f"slopewise_{name}", sa.Column(column, kind))
            connection.execute(sa.table(f"slopewise_{name}", sa.column(column, kind)).update().values({column: value}))
    _convert_episodes(connection)
    _convert_batches(connection)
    _mark_paid(connection)
    op.drop_table("slopewise_imports")
    op.add_column("slopewise_assignments", sa.Column("moved", sa.Boolean))
    op.add_column("slopewise_receipts", sa.Column("visitor", sa.LargeBinary))
    op.create_index("slopewise_receipts_by_visitor", "slopewise_receipts", ["visitor"])
    for name, columns in added.items():
        with op.batch_alter_table(f"slopewise_{name}") as table:
            for column in columns:
                table.alter_column(column, nullable=False)
            if name == "episodes":
                table.drop_column("revision")
                table.drop_column("cumulative")
                table.create_index("slopewise_episodes_alike", ["study", "loose"])
    figures: dict[str, Any] = {
        "release": sa.Text,
        "revision": sa.BigInteger,
        "recorded": sa.Double,
        "trials": sa.Double,
    }
    op.create_table(
        "slopewise_fits",
        sa.Column("study", sa.Integer, sa.ForeignKey("slopewise_studies.id"), primary_key=True),
        sa.Column("fold", sa.Text, primary_key=True),
        *(sa.Column(*column, nullable=False) for column in figures.items()),
        sa.Column("transfer", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "slopewise_changes",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("study", sa.Integer, sa.ForeignKey("slopewise_studies.id"), nullable=False),
        sa.Column("episode", sa.Integer, sa.ForeignKey("slopewise_episodes.id")),
        sa.Column("made", sa.Double, nullable=False),
        sa.Column("who", sa.Text, nullable=False),
        sa.Column("what", sa.Text, nullable=False),
        sa.Index("slopewise_changes_by_episode", "episode"),
    )
    op.create_table(
        "slopewise_sessions",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("who", sa.Text, nullable=False),
        sa.Column("ends", sa.Double, nullable=False),
    )


def _convert_episodes(connection: sa.Connection) -> None:
    dated = defaultdict(list)
    values = []
    moves = []
    for episode, place, key in connection.execute(sa.text("SELECT episode, place, key FROM slopewise_periods")):
        if re.match(r"\d{4}-\d\d(?:-\d\d(?:$| )|$)", key):
            dated[episode].append((key, place))
    query = sa.text("SELECT id, key, progress, folded FROM slopewise_episodes")
    for episode, key, text, folded in connection.execute(query).all():
        days = sorted(dated[episode])
        progress = json.loads(text) | {"newest": days[-1][0] if days else ""}
        places = sorted(place for _, place in days)
        if moved := [(old, new) for (_, old), new in zip(days, places, strict=True) if old != new]:
            moves += [{"episode": episode, "old": old, "new": -1 - new} for old, new in moved]
            progress = {name: value for name, value in progress.items() if name != "folded"}
            folded = 0
        loose = re.sub(r"\s+", "", re.sub(r"(?<![\d.])0+(?=\d)", "", unicodedata.normalize("NFKC", key).casefold()))
        values.append({"id": episode, "loose": loose, "progress": json.dumps(progress), "folded": folded})
    if values:
        change = "UPDATE slopewise_episodes SET loose = :loose, progress = :progress, folded = :folded WHERE id = :id"
        connection.execute(sa.text(change), values)
    if moves:  # by way of negative places, since no two periods may have one at any time
        connection.execute(
            sa.text("UPDATE slopewise_periods SET place = :new WHERE episode = :episode AND place = :old"), moves
        )
        connection.execute(sa.text("UPDATE slopewise_periods SET place = -1 - place WHERE place < 0"))


def _mark_paid(connection: sa.Connection) -> None:
    """A study's settings say whether any of its episodes has payoffs of its own."""
    found = connection.execute(sa.text("SELECT study, traits FROM slopewise_episodes"))
    paid = {study for study, traits in found if "payoff" in json.loads(traits)}
    for study, settings in connection.execute(sa.text("SELECT id, settings FROM slopewise_studies")).all():
        values = {"id": study, "settings": json.dumps(json.loads(settings) | {"paid": study in paid})}
        connection.execute(sa.text("UPDATE slopewise_studies SET settings = :settings WHERE id = :id"), values)


def _convert_batches(connection: sa.Connection) -> None:
    sources = op.create_table(
        "slopewise_sources",
        sa.Column("episode", sa.Integer, sa.ForeignKey("slopewise_episodes.id"), primary_key=True),
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("period", sa.Text, primary_key=True),
        sa.Column("cells", sa.Text, nullable=False),
    )
    # "import" was the sum of "import:growth". Where a period has both rows and a batch of its name, they stay apart.
    with_rows = (
        "SELECT 1 FROM slopewise_batches r WHERE r.episode = b.episode AND r.period = b.period AND r.batch = :rows"
    )
    source = f"""CASE WHEN batch = :growth THEN 'totals' WHEN batch = :rows THEN 'rows'
        WHEN batch = :named || period AND NOT EXISTS ({with_rows}) THEN 'rows' ELSE batch END"""
    copy = f"INSERT INTO {sources.name} SELECT episode, {source}, period, cells FROM slopewise_batches b"
    copy += " WHERE batch <> 'import'"
    connection.execute(sa.text(copy), {"growth": "import:growth", "rows": "import:periods", "named": "batch:"})
    op.drop_table("slopewise_batches")
