"""The tables of a study database, as the latest migration leaves them."""

import sqlalchemy as sa

VERSION = "0001"
VERSION_TABLE = "slopewise_version"
metadata = sa.MetaData()

studies = sa.Table(
    "slopewise_studies",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("arms", sa.Text, nullable=False),  # JSON arguments of Arms; arms are only ever appended
    sa.Column("retired", sa.Text, nullable=False),  # JSON positions
    sa.Column("settings", sa.Text, nullable=False),  # JSON policy, transfer and seed
    sa.Column("revision", sa.BigInteger, nullable=False),  # rises with any change to counts
)
episodes = sa.Table(
    "slopewise_episodes",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("study", sa.Integer, sa.ForeignKey("slopewise_studies.id"), nullable=False),
    sa.Column("key", sa.Text, nullable=False),  # the name as text, which is what identifies it
    sa.Column("name", sa.Text, nullable=False),  # JSON, to give the name back in its own type
    sa.Column("closed", sa.Boolean, nullable=False),
    sa.Column("revision", sa.BigInteger, nullable=False),  # its share of the study's revision
    sa.Column("progress", sa.Text, nullable=False),  # JSON, see `Progress`
    sa.UniqueConstraint("study", "key"),
)
records = sa.Table(
    "slopewise_records",
    metadata,
    sa.Column("episode", sa.Integer, sa.ForeignKey("slopewise_episodes.id"), primary_key=True),
    sa.Column("batch", sa.Text, primary_key=True),  # see `Ledger`
    sa.Column("arm", sa.Integer, primary_key=True),
    sa.Column("trials", sa.BigInteger, nullable=False),
    sa.Column("total", sa.Double, nullable=False),
    sa.Column("scatter", sa.Double, nullable=False),
)
