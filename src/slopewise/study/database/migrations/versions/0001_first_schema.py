"""Studies, their arms and episodes, and the counts recorded in them."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "slopewise_studies",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False, unique=True),
        sa.Column("arms", sa.Text, nullable=False),
        sa.Column("retired", sa.Text, nullable=False),
        sa.Column("settings", sa.Text, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "slopewise_episodes",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("study", sa.Integer, sa.ForeignKey("slopewise_studies.id"), nullable=False),
        sa.Column("key", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("closed", sa.Boolean, nullable=False),
        sa.Column("revision", sa.BigInteger, nullable=False),
        sa.Column("progress", sa.Text, nullable=False),
        sa.UniqueConstraint("study", "key"),
    )
    op.create_table(
        "slopewise_records",
        sa.Column("episode", sa.Integer, sa.ForeignKey("slopewise_episodes.id"), primary_key=True),
        sa.Column("batch", sa.Text, primary_key=True),
        sa.Column("arm", sa.Integer, primary_key=True),
        sa.Column("trials", sa.BigInteger, nullable=False),
        sa.Column("total", sa.Double, nullable=False),
        sa.Column("scatter", sa.Double, nullable=False),
    )
