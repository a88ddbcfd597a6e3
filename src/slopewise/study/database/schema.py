"""The tables of a study database, as the latest migration leaves them."""

from typing import Any

import sqlalchemy as sa

VERSION = "0004"
VERSION_TABLE = "slopewise_version"
metadata = sa.MetaData()
# The conditions of the partial indexes. SQLite uses one only for a query that has its very words.
IS_NOT_A_FILES_ROW = "source <> 'rows'"
IS_FIRST_ARM = "arm = 0"

studies = sa.Table(
    "slopewise_studies",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("name", sa.Text, nullable=False, unique=True),
    sa.Column("arms", sa.Text, nullable=False),  # JSON arguments of its list of arms, which only grows; or null
    sa.Column("retired", sa.Text, nullable=False),  # JSON positions
    sa.Column("settings", sa.Text, nullable=False),  # JSON policy, transfer, seed, visitors' key and planner's lease
    sa.Column("revision", sa.BigInteger, nullable=False),  # rises with any change to what episodes teach, but a record
    sa.Column("recorded", sa.Double, nullable=False),  # rises by the trials of each record, and by 1 at least
    sa.Column("space", sa.Text, nullable=False),  # JSON; null if it is that of its list
    sa.Column("edits", sa.BigInteger, nullable=False),  # rises with any change to settings, plans or winners
    sa.Column("arrivals", sa.BigInteger, nullable=False),  # the last `arrival` that counts were given
)
episodes = sa.Table(
    "slopewise_episodes",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("study", sa.Integer, sa.ForeignKey("slopewise_studies.id"), nullable=False),
    sa.Column("key", sa.Text, nullable=False),  # the name as text, which is what identifies it
    sa.Column("name", sa.Text, nullable=False),  # JSON, to give the name back in its own type
    sa.Column("loose", sa.Text, nullable=False),  # the key without its case, spaces and leading zeros
    sa.Column("position", sa.Integer, nullable=False),  # among the study's episodes
    # Its settings. Arms go by position, and null is "none" or "as the study has it".
    sa.Column("version", sa.BigInteger, nullable=False),  # rises with each change to them
    sa.Column("arms", sa.Text, nullable=False),  # JSON of its own, which only grow; empty if it has the study's
    sa.Column("closed", sa.Boolean, nullable=False),
    sa.Column("dormant", sa.Boolean, nullable=False),  # imported whole, and not touched since
    sa.Column("paused", sa.Boolean, nullable=False),
    sa.Column("payoff", sa.LargeBinary),  # a little-endian double for each arm; NaN for none
    sa.Column("allowed", sa.Text),  # JSON, as are the features, the limits and the intended split
    sa.Column("features", sa.Text),
    sa.Column("limits", sa.Text),
    sa.Column("split", sa.Text),
    sa.Column("control", sa.Integer),
    sa.Column("kept", sa.Integer),
    sa.Column("aim", sa.Text),
    sa.Column("min_days", sa.BigInteger),
    sa.Column("min_share", sa.Double, nullable=False),
    sa.Column("max_share", sa.Double, nullable=False),
    sa.Column("holdout", sa.Double),
    sa.Column("max_loss", sa.Double),
    sa.Column("switchback", sa.Boolean, nullable=False),
    sa.Column("unconfirmed", sa.Text),  # JSON; prices that are far from the others
    # Its progress.
    sa.Column("open_period", sa.Text, nullable=False),  # JSON name of the one that records go to
    sa.Column("decisions", sa.BigInteger, nullable=False),
    sa.Column("decision", sa.Text),  # JSON of the latest, unless that is in the table of plans
    sa.Column("pending", sa.LargeBinary, nullable=False),  # (2, arms) doubles: trials out, and trials counted by then
    sa.Column("patience", sa.Double, nullable=False),  # the outcomes over which a pending trial fades
    sa.Column("next_check", sa.Double, nullable=False),  # the trials at which to look for a contradiction
    sa.Column("traffic", sa.Text),  # JSON; see `database.traffic`
    sa.UniqueConstraint("study", "key"),
    sa.Index("slopewise_episodes_alike", "study", "loose"),
    sa.Index("slopewise_episodes_in_order", "study", "position"),
)


def _of_episode() -> sa.Column[int]:
    return sa.Column("episode", sa.Integer, sa.ForeignKey("slopewise_episodes.id"), primary_key=True)


def _of_study() -> sa.Column[int]:
    return sa.Column("study", sa.Integer, sa.ForeignKey("slopewise_studies.id"), primary_key=True)


def _of_cell() -> list[sa.Column[Any]]:
    """Return the columns that name an episode, a period by its key, and an arm by its position."""
    return [
        _of_episode(),
        sa.Column("period", sa.Text, primary_key=True),
        sa.Column("arm", sa.Integer, primary_key=True),
    ]


def _partial_index(name: str, columns: list[str], condition: str) -> sa.Index:
    return sa.Index(name, *columns, sqlite_where=sa.text(condition), postgresql_where=sa.text(condition))


periods = sa.Table(
    "slopewise_periods",
    metadata,
    _of_study(),
    sa.Column("key", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, nullable=False),  # JSON, to give the name back in its own type
    sa.Column("revision", sa.BigInteger, nullable=False),  # rises with each write to its counts or plans
    sqlite_with_rowid=False,
)
counts = sa.Table(
    "slopewise_counts",
    metadata,
    *_of_cell(),
    sa.Column("source", sa.Text, primary_key=True),  # see `database.counts`
    sa.Column("trials", sa.BigInteger, nullable=False),
    sa.Column("total", sa.Double, nullable=False),
    sa.Column("scatter", sa.Double),  # the squares about the mean; without trials, the plain squares if they are known
    sa.Column("arrival", sa.BigInteger, nullable=False),  # orders the periods that are not dates
    _partial_index("slopewise_counts_by_source", ["episode", "source"], IS_NOT_A_FILES_ROW),
    sqlite_with_rowid=False,
)
metrics = sa.Table(
    "slopewise_metrics",
    metadata,
    *_of_cell(),
    sa.Column("metric", sa.Text, primary_key=True),  # failures are one too
    *(sa.Column(name, sa.Double, nullable=False) for name in ("trials", "total", "scatter", "records", "late")),
    sqlite_with_rowid=False,
)
# Figures that are remembered and not counted, to judge a later file or record by.
memos = sa.Table(
    "slopewise_memos",
    metadata,
    *_of_cell(),
    sa.Column("kind", sa.Text, primary_key=True),  # see `database.counts`
    sa.Column("trials", sa.BigInteger, nullable=False),
    sa.Column("total", sa.Double, nullable=False),
    sqlite_with_rowid=False,
)
# What the arms paid in a period, where a file said so or they have changed since.
payoffs = sa.Table(
    "slopewise_payoffs",
    metadata,
    _of_episode(),
    sa.Column("period", sa.Text, primary_key=True),
    sa.Column("payoff", sa.LargeBinary, nullable=False),  # as an episode's
    sqlite_with_rowid=False,
)
# How a period's trials were assigned, where a plan or the user has said so.
designs = sa.Table(
    "slopewise_designs",
    metadata,
    _of_episode(),
    sa.Column("period", sa.Text, primary_key=True),
    sa.Column("design", sa.Integer, nullable=False),  # a Design
    sqlite_with_rowid=False,
)

plans = sa.Table(
    "slopewise_plans",
    metadata,
    _of_episode(),
    sa.Column("period", sa.Text, primary_key=True),  # the key of the period that it opened
    sa.Column("number", sa.BigInteger, primary_key=True),  # the episode's count of decisions
    sa.Column("arm", sa.Integer, primary_key=True),
    sa.Column("share", sa.Double, nullable=False),  # of the plan's trials, for those who read the table with SQL
    # The fields of `PlannedArm`.
    sa.Column("trials", sa.BigInteger, nullable=False),
    sa.Column("payoff", sa.Double),
    sa.Column("reason", sa.Integer, nullable=False),
    sa.Column("excluded", sa.Boolean, nullable=False),
    sa.Column("cap", sa.BigInteger),
    sa.Column("reported", sa.BigInteger, nullable=False),
    sa.Column("chance", sa.Double),
    # The rest is the same for all arms of a plan.
    sa.Column("made", sa.Text, nullable=False),  # ISO time; empty if it is not known
    sa.Column("starts", sa.Text, nullable=False),  # that time in UTC, or its period if that is a later date
    sa.Column("arms", sa.Integer, nullable=False),  # how many the episode then had
    sa.Column("is_checked", sa.Boolean, nullable=False),  # whether the split alarm holds the traffic against it
    sa.Column("floor", sa.BigInteger, nullable=False),  # the least trials of an arm on offer
    sa.Column("favourite", sa.Integer),  # the arm that then looked best
    sa.Column("control", sa.Integer),
    sa.Column("seen_trials", sa.Double),  # with `seen_total`, the episode's counts then, to tell if more have come
    sa.Column("seen_total", sa.Double),
    _partial_index("slopewise_plans_by_start", ["episode", "starts"], IS_FIRST_ARM),
    sqlite_with_rowid=False,
)
# A cache of the counts and plans, whose rows can be deleted at any time; see `database.tables`.
packs = sa.Table(
    "slopewise_packs",
    metadata,
    _of_study(),
    sa.Column("shelf", sa.Integer, primary_key=True),
    sa.Column("period", sa.Text, primary_key=True),
    sa.Column("revision", sa.BigInteger, nullable=False),  # as the period then had it
    sa.Column("slots", sa.LargeBinary, nullable=False),
    sa.Column("cells", sa.LargeBinary, nullable=False),
)
# What some episodes have taught the others. A row can be deleted at any time, and is then learned again.
fits = sa.Table(
    "slopewise_fits",
    metadata,
    sa.Column("study", sa.Integer, sa.ForeignKey("slopewise_studies.id"), primary_key=True),
    sa.Column("fold", sa.Text, primary_key=True),  # the episodes that it is for, and was learned without
    sa.Column("release", sa.Text, nullable=False),  # of the slopewise that learned it
    sa.Column("revision", sa.BigInteger, nullable=False),  # these two as the study then had them
    sa.Column("recorded", sa.Double, nullable=False),
    sa.Column("trials", sa.Double, nullable=False),  # that it was learned from
    sa.Column("transfer", sa.LargeBinary, nullable=False),  # as in a snapshot
)
assignments = sa.Table(
    "slopewise_assignments",
    metadata,
    sa.Column("visitor", sa.LargeBinary, primary_key=True),  # a keyed hash
    _of_episode(),
    sa.Column("arm", sa.Integer, nullable=False),
    sa.Column("period", sa.Text, nullable=False),  # its key
    sa.Column("probability", sa.Double, nullable=False),
    sa.Column("made", sa.Double, nullable=False),  # Unix time
    sa.Column("reward", sa.Double, nullable=False),  # the sum of its outcomes so far
    sa.Column("moved", sa.Boolean),  # whether the visitor was last shown an arm in place of the assignment
    sa.Column(
        "earlier", sa.Text
    ),  # JSON period, arm and reward of their earlier visits to a switchback, if they had any
    sqlite_with_rowid=False,
)
receipts = sa.Table(
    "slopewise_receipts",
    metadata,
    _of_episode(),
    sa.Column("id", sa.LargeBinary, primary_key=True),  # keyed hashes of an outcome's id, and of what came with it
    sa.Column("content", sa.LargeBinary, nullable=False),
    sa.Column("visitor", sa.LargeBinary),  # whose it is; formats before 0003 did not say
    sa.Index("slopewise_receipts_by_visitor", "visitor"),
    sqlite_with_rowid=False,
)
winners = sa.Table(
    "slopewise_winners",
    metadata,
    _of_episode(),
    sa.Column("occasion", sa.Text, nullable=False),  # it stands until the episode is planned, changed or closed
    sa.Column("arm", sa.Integer, nullable=False),
)
imports = sa.Table(
    "slopewise_imports",
    metadata,
    _of_study(),
    sa.Column("number", sa.Integer, primary_key=True),  # from 1 in each study; users know it as the import's id
    sa.Column("made", sa.Double, nullable=False),  # Unix time
    sa.Column("who", sa.Text, nullable=False),
    sa.Column("what", sa.Text, nullable=False),  # in words
    sa.Column("edits", sa.LargeBinary),  # compressed JSON, see `database.journal`; null if it cannot be taken back
)

changes = sa.Table(
    "slopewise_changes",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("study", sa.Integer, sa.ForeignKey("slopewise_studies.id"), nullable=False),
    sa.Column("episode", sa.Integer, sa.ForeignKey("slopewise_episodes.id")),  # null for one to the whole study
    sa.Column("made", sa.Double, nullable=False),  # Unix time
    sa.Column("who", sa.Text, nullable=False),
    sa.Column("what", sa.Text, nullable=False),  # in words
    sa.Index("slopewise_changes_by_episode", "episode"),
)
sessions = sa.Table(
    "slopewise_sessions",
    metadata,
    sa.Column("key", sa.LargeBinary, primary_key=True),  # a hash of the cookie, keyed by the server's token
    sa.Column("who", sa.Text, nullable=False),
    sa.Column("ends", sa.Double, nullable=False),  # Unix time
)
