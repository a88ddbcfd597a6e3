"""The tables of a study database, as the latest migration leaves them."""

import sqlalchemy as sa

VERSION = "0003"
VERSION_TABLE = "slopewise_version"
metadata = sa.MetaData()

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
)
episodes = sa.Table(
    "slopewise_episodes",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("study", sa.Integer, sa.ForeignKey("slopewise_studies.id"), nullable=False),
    sa.Column("key", sa.Text, nullable=False),  # the name as text, which is what identifies it
    sa.Column("name", sa.Text, nullable=False),  # JSON, to give the name back in its own type
    sa.Column("closed", sa.Boolean, nullable=False),
    sa.Column("progress", sa.Text, nullable=False),  # JSON, see `formats.progress`
    sa.Column("position", sa.Integer, nullable=False),  # among the study's episodes
    sa.Column("dormant", sa.Boolean, nullable=False),  # imported whole, and not touched since
    sa.Column("traits", sa.Text, nullable=False),  # JSON payoffs, allowed arms, features and control
    sa.Column("counts", sa.LargeBinary, nullable=False),  # (3, arms) little-endian doubles: trials, totals, scatter
    sa.Column("folded", sa.Integer, nullable=False),  # how many of its periods a decision need not read
    sa.Column("arms", sa.Text, nullable=False),  # JSON of its own, which only grow; empty if it has the study's
    sa.Column("loose", sa.Text, nullable=False),  # the key without its case, spaces and leading zeros
    sa.UniqueConstraint("study", "key"),
    sa.Index("slopewise_episodes_alike", "study", "loose"),
    sa.Index("slopewise_episodes_in_order", "study", "position"),
)


def _of_episode() -> sa.Column[int]:
    return sa.Column("episode", sa.Integer, sa.ForeignKey("slopewise_episodes.id"), primary_key=True)


periods = sa.Table(
    "slopewise_periods",
    metadata,
    _of_episode(),
    sa.Column("place", sa.Integer, primary_key=True),
    sa.Column("key", sa.Text, nullable=False),
    sa.Column("name", sa.Text, nullable=False),
    sa.Column("counts", sa.LargeBinary, nullable=False),
    sa.Column("payoff", sa.LargeBinary, nullable=False),  # a double for each arm; empty if it is not fixed yet
    sa.UniqueConstraint("episode", "key"),
)
# What came in from a file or under a name, so that it counts once and can be replaced.
# The counts are in the tables above as well.
sources = sa.Table(
    "slopewise_sources",
    metadata,
    _of_episode(),
    sa.Column("source", sa.Text, primary_key=True),  # see `study.recording`
    sa.Column("period", sa.Text, primary_key=True),  # its key
    sa.Column("cells", sa.Text, nullable=False),  # JSON rows of arm, trials, total and scatter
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
plans = sa.Table(
    "slopewise_plans",
    metadata,
    _of_episode(),
    sa.Column("number", sa.Integer, primary_key=True),  # the episode's count of decisions
    sa.Column("period", sa.Text, nullable=False),  # the key of the period that it opened
    sa.Column("made", sa.Text, nullable=False),  # ISO time; empty if it is not known
    sa.Column("split", sa.Text, nullable=False),  # JSON trials, payoffs, arms withdrawn, trials already reported
    sa.Index("slopewise_plans_by_period", "episode", "period"),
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
