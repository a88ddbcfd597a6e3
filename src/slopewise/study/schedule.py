"""Planning every running episode once a period, whichever of several servers gets to it."""

import datetime
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

from slopewise.episode.chooser import Chooser
from slopewise.episode.cohort import Cohort
from slopewise.episode.decision import Decision, Request, Safeguards
from slopewise.episode.terms import WEEK
from slopewise.model import checks
from slopewise.model.errors import InputError
from slopewise.study.access import Access, in_bulk
from slopewise.study.arms import lacks_payoffs, offered_in
from slopewise.study.database.loading import bare_episodes
from slopewise.study.database.plans import unplanned
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.learning import LoadedEpisodes
from slopewise.study.planning import PlannedAlready, PlanRequest, decide_in_parts
from slopewise.study.refusals import OnRefusal
from slopewise.study.settings import Revision, Settings

DAY = 86_400
FEWEST_TRIALS = 1000  # that a split is made of, so that its shares are fine enough
LEASE_SECONDS = 300  # that other servers wait for one that has begun to plan
USUAL_MIN_SHARE = 0.02  # the least share of each arm, by default
MAX_SUM_OF_MIN_SHARES = 0.2  # with many arms, that default shrinks so that they add up to no more


@dataclass(frozen=True)
class Schedule:
    """The length of a period in seconds, and the safeguards that scheduled plans apply.

    `holdout` and `max_loss` apply to the episodes that have a control. Unless given, an episode's own stay.
    """

    seconds: float = DAY
    min_share: float | None = None
    holdout: float = 0
    max_loss: float | None = None
    switchback: bool = False

    def __post_init__(self) -> None:
        checks.number(self.seconds, "the period, in seconds,", 1)
        checks.number(self.holdout, "holdout", 0, 0.8)
        checks.number(self.max_loss or 0, "max_loss", 0)

    def share(self, arms: int) -> float:
        """Return the least share of each of so many arms. Raises InputError if the shares and holdout exceed 1."""
        if self.min_share is None:
            return min(USUAL_MIN_SHARE, MAX_SUM_OF_MIN_SHARES / arms)
        if checks.number(self.min_share, "min_share", 0) * arms + self.holdout > 1:
            raise InputError(
                f"min_share {self.min_share:g} for each of {arms} arms, with any holdout, is over the whole"
            )
        return self.min_share

    def applied_to(self, own: Safeguards, arms: int, has_control: bool) -> Safeguards:
        """Return an episode's safeguards, overridden by those that the schedule states. A larger holdout stays."""
        share = self.min_share  # a stated one is not checked here, since it gives way where it must
        if share is None:
            default = self.share(arms)
            share = own.min_share or default
        safeguards = own._replace(min_share=share, switchback=self.switchback or own.switchback)
        if not has_control:
            return safeguards
        if self.max_loss is not None:
            safeguards = safeguards._replace(max_loss=self.max_loss)
        if self.holdout:
            safeguards = safeguards._replace(holdout=max(self.holdout, own.holdout or 0))
        return safeguards

    def safeguards_for(self, revision: Revision) -> Settings:
        """Return the change that gives an episode, as it is about to be, the schedule's safeguards."""
        given: dict[str, Any] = dict(revision.settings)
        own = Safeguards(*(given[name] for name in Safeguards._fields))
        safeguards = self.applied_to(own, max(len(revision.allowed), 1), given["control"] is not None)
        return cast(Settings, {name: value for name, value in safeguards._asdict().items() if value != given[name]})

    def split(self, choosers: Sequence[Chooser], sizes: Sequence[int]) -> list[Decision]:
        for chooser in choosers:
            has_control = chooser.terms.control is not None and chooser.offered[chooser.terms.control]
            chooser.state.safeguards = self.applied_to(
                chooser.state.safeguards, int(chooser.offered.sum()), has_control
            )
        return Cohort(choosers).split(sizes, Request())

    def period(self, now: float) -> str:
        """Return the name of the period at the Unix time `now`: its start in UTC, or only the date at midnight."""
        start = datetime.datetime.fromtimestamp(now // self.seconds * self.seconds, datetime.UTC)
        return f"{start:%Y-%m-%d %H:%M:%S}".removesuffix(" 00:00:00")


def plan_period(access: Access, schedule: Schedule, on_refusal: OnRefusal = None) -> int:
    """Plan the episodes that lack a plan for the present period, and say how many."""
    period = schedule.period(time.time())
    with access.reading() as transaction:
        rows = bare_episodes(transaction, unplanned(transaction, period))
        due = [row.name for row in rows if offered_in(transaction, row).any() and not lacks_payoffs(transaction, row)]
    if not due or not _lease(access, time.time() + min(schedule.seconds, LEASE_SECONDS)):
        return 0

    def compute(loaded: LoadedEpisodes) -> list[Decision]:
        sizes = [_size_of_plan(row, schedule) for row in loaded.rows]
        return schedule.split(loaded.choosers, sizes)

    try:
        with in_bulk(len(due)):
            return decide_in_parts(access, PlanRequest(due, compute, period, is_scheduled=True, on_refusal=on_refusal))
    except PlannedAlready:
        return 0
    finally:
        _lease(access, 0)


def _size_of_plan(row: EpisodeRow, schedule: Schedule) -> int:
    """Return the trials of the episode's latest period, and enough for fine shares unless its trials are days."""
    log = row.state.log
    latest = []
    if log.count:
        latest = log.counts[-WEEK:, 0].sum(axis=1).tolist()
    is_switchback = schedule.switchback or row.state.safeguards.switchback
    if is_switchback and row.arms.family != "bernoulli" and len(latest) == WEEK and set(latest) in ({1}, {WEEK}):
        return int(latest[0])
    period = log.find(log.open)
    if not period:
        return FEWEST_TRIALS
    return max(int(period.counts[0].sum()), FEWEST_TRIALS)


def _lease(access: Access, until: float) -> bool:
    """Claim the planning until this Unix time, or release it with 0. Returns False if it is claimed already.

    The lease only saves work: storing is what keeps a period from being planned twice.
    """
    with access.writing() as transaction:
        if until and transaction.settings.get("lease", 0) > time.time():
            return False
        transaction.change_settings(lease=until)
    return True
