"""Planning every running episode once a period, whichever of several servers gets to it."""

import datetime
import time
from dataclasses import dataclass

import sqlalchemy as sa

from slopewise.episode.decision import Decision, Request
from slopewise.formats.encoding import dumps
from slopewise.model import checks
from slopewise.model.errors import InputError
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.schema import episodes, plans
from slopewise.study.database.transaction import Transaction
from slopewise.study.learning import Store, in_bulk
from slopewise.study.outlook import Outlook, offered_by
from slopewise.study.planning import PlannedAlready, decide

DAY = 86_400
FEWEST_TRIALS = 1000  # that a split is made of, so that its shares are fine enough
LEASE_SECONDS = 300  # that other servers wait for one that has begun to plan
USUAL_MIN_SHARE, ALL_MIN_SHARES = 0.02, 0.2  # an arm's by default, and the most of that over all arms


@dataclass(frozen=True)
class Schedule:
    """`holdout` and `max_loss` apply to the episodes that have a control. Unless given, their last plan's stay."""

    seconds: float = DAY
    min_share: float | None = None
    holdout: float = 0
    max_loss: float | None = None

    def __post_init__(self) -> None:
        checks.number(self.seconds, "the period, in seconds,", 1)
        checks.number(self.holdout, "holdout", 0, 0.8)
        checks.number(self.max_loss or 0, "max_loss", 0)

    def share(self, arms: int) -> float:
        if self.min_share is None:
            return min(USUAL_MIN_SHARE, ALL_MIN_SHARES / arms)
        if checks.number(self.min_share, "min_share", 0) * arms + self.holdout > 1:
            raise InputError(
                f"min_share {self.min_share:g} for each of {arms} arms, with any holdout, is over the whole"
            )
        return self.min_share

    def period(self, now: float) -> str:
        """Its start in UTC, or the date for whole days."""
        start = datetime.datetime.fromtimestamp(now // self.seconds * self.seconds, datetime.UTC)
        return f"{start:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


def running(
    transaction: Transaction, unplanned_in: str | None = None, most: int | None = None, closed_too: bool = False
) -> list[str]:
    """The keys of the episodes that were not just imported, or of those among them that lack a plan for a period."""
    query = sa.select(episodes.c.key).where(episodes.c.study == transaction.id, ~episodes.c.dormant)
    query = query if closed_too else query.where(~episodes.c.closed)
    if unplanned_in is not None:
        query = query.where(~sa.exists().where(plans.c.episode == episodes.c.id, plans.c.period == unplanned_in))
    return list(transaction.connection.scalars(query.order_by(episodes.c.position).limit(most)))


def plan_period(store: Store, schedule: Schedule) -> int:
    """Plan the episodes that lack a plan for the present period, and say how many."""
    period = schedule.period(time.time())
    with store.reading() as transaction:
        due = [row.name for row in transaction.episodes(running(transaction, period)) if _offers(transaction, row)]
    if not due or not _lease(store, time.time() + min(schedule.seconds, LEASE_SECONDS)):
        return 0

    def compute(outlook: Outlook) -> list[Decision]:
        requests = []
        for row in outlook.rows:
            control, latest = row.traits.control, row.state.log.find(row.state.log.open)
            guarded = control is not None and outlook.offered(row)[control]
            trials = max(int(latest.counts[0].sum()) if latest else 0, FEWEST_TRIALS)
            last, arms = row.state.latest, int(outlook.offered(row).sum())
            request = Request(trials, schedule.share(arms))
            if guarded:
                holdout = schedule.holdout or (last.holdout if last else 0)
                max_loss = last.max_loss if last and schedule.max_loss is None else schedule.max_loss
                share = min(request.min_share, (1 - holdout) / max(arms - 1, 1))
                request = Request(trials, share, control=control, holdout=holdout, max_loss=max_loss)
            requests.append(request)
        return outlook.split_all(requests, lambda count: None)

    try:
        with in_bulk(len(due)):
            return len(decide(store, due, compute, period, scheduled=True))
    except PlannedAlready:
        return 0
    finally:
        _lease(store, 0)


def _offers(transaction: Transaction, row: EpisodeRow) -> bool:
    return bool(offered_by(transaction.arms, transaction.active, row.traits).any())


def _lease(store: Store, until: float) -> bool:
    """It only saves work: `decide` is what keeps a period from being planned twice."""
    with store.writing() as transaction:
        if until and transaction.settings.get("lease", 0) > time.time():
            return False
        transaction.update(settings=dumps(transaction.settings | {"lease": until}))
    return True
