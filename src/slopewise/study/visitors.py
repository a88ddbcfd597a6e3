"""Giving visitors their arms. Each call takes many, and commits them together."""

import datetime
import time
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from enum import Enum, auto
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from slopewise.episode.cohort import Cohort
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.cells import Cell
from slopewise.model.designs import Design
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName, text_of
from slopewise.study.access import Access
from slopewise.study.crediting import Credit, Credited, checked_id, credit_all
from slopewise.study.database.counts import SERVED, CountRow, add_counts, columns_of
from slopewise.study.database.designs import put_designs
from slopewise.study.database.offers import offers_of, store_winner
from slopewise.study.database.saving import wake
from slopewise.study.database.transaction import Transaction
from slopewise.study.database.visitors import (
    Assignment,
    Purchase,
    assigned,
    digest,
    episodes_met,
    erase_assignments,
    erase_older,
    key_of_visitors,
    mark_moved,
    store_assignments,
)
from slopewise.study.learning import load_read_only
from slopewise.study.menus import Menu, menu_of
from slopewise.study.naming import episode_key
from slopewise.study.schedule import Schedule

MOST_ERASED = 2000  # assignments in one transaction
MOST_MENUS = 20_000  # that are kept in memory


class Lacking(Enum):
    """What has to happen before a visitor can be answered."""

    EPISODE = auto()  # there is none of that name
    ASSIGNMENT = auto()
    PLAN = auto()  # and then an assignment
    DRAW = auto()  # of a switchback's arm, by a plan
    WINNER = auto()


class Visit(NamedTuple):
    episode: str  # its key
    visitor: str
    is_waiting: Callable[[], bool] | None = None  # whether the answer would still reach them


class Answer(NamedTuple):
    arms: Arms
    arm: int
    assignment: Assignment | None  # None if it is the control or the winner, in place of an assignment
    outdated: Assignment | None = None  # the visitor's stored assignment, if its `moved` flag is now wrong


class Visitors:
    """A study's visitors. One object remembers what each episode has on offer, until the study is edited.

    Args:
        on_no_winner: if given, nobody waits for a winner. It is called with the episode, and they get a stand-in.
        schedule: the server's, by which episodes are about to be planned.
    """

    def __init__(
        self, access: Access, on_no_winner: Callable[[str], object] | None = None, schedule: Schedule | None = None
    ) -> None:
        self._schedule = schedule
        self._access = access
        self._on_no_winner = on_no_winner
        self._menus: tuple[int, dict[str, Menu]] = -1, {}  # with the study's `edits` when they were read

    def look_up(self, visits: Sequence[Visit]) -> list[Answer | Lacking]:
        """Return each visitor's stored arm or stand-in, without writing."""
        with self._access.reading() as transaction:
            menus = self._menus_of(transaction, {visit.episode for visit in visits})
            return self._answers(transaction, key_of_visitors(transaction, create=False) or b"", menus, visits)

    def assign(self, visits: Sequence[Visit], holdout: float = 0) -> list[Answer | Lacking]:
        """Return each visitor's arm, and assign one to those who are new: an insert each, and an increment.

        Without a plan, visitors are spread evenly. Whatever the plan, the control gets its `holdout`. One who has
        stopped waiting by the time that the lock is held is not assigned.
        """
        with self._access.writing() as transaction:
            secret = key_of_visitors(transaction, create=True) or b""
            menus = self._menus_of(transaction, {visit.episode for visit in visits})
            answers = self._answers(transaction, secret, menus, visits)
            made = {
                (episode, visitor): self._drawn(menus[episode], secret, visitor, holdout)
                for (episode, visitor, is_waiting), answer in zip(visits, answers, strict=True)
                if (answer is Lacking.ASSIGNMENT or answer is Lacking.PLAN) and (is_waiting is None or is_waiting())
            }
            made = _after_earlier_visits(transaction, made, menus)
            if made:
                _store_new(transaction, made.values(), [menus[episode] for episode in {key for key, _ in made}])
        for place, visit in enumerate(visits):
            if own := made.get((visit.episode, visit.visitor)):
                answers[place] = Answer(menus[visit.episode].arms, own.arm, own)
        return answers

    def mark(self, answers: Sequence[Answer]) -> None:
        """Remember who was shown a stand-in, or their own arm again, since only sales of the latter count."""
        if marks := [(answer.outdated, answer.assignment is None) for answer in answers if answer.outdated]:
            with self._access.writing() as transaction:
                mark_moved(transaction, marks)

    def elect(self, *episodes: AnyName) -> None:
        """Store each episode's best arm, for visitors who cannot have their own. The first one stored stands."""
        with self._access.reading() as transaction:
            menus = _read_menus(transaction, list(map(episode_key, episodes)))
        due = {key: menu for key, menu in menus.items() if menu.stand_in is None}
        if not due:
            return
        masks = [np.array(menu.usable) if any(menu.usable) else None for menu in due.values()]
        winners = Cohort(load_read_only(self._access, list(due)).choosers).to_keep(masks)
        with self._access.writing() as transaction:
            now = _read_menus(transaction, due)
            for (key, menu), winner in zip(due.items(), winners, strict=True):
                offer = menu.offer
                if now[key].stand_in is None and now[key].offer.occasion == offer.occasion:
                    store_winner(transaction, offer, winner)
                    if offer.row.closed and offer.earlier not in (None, winner):
                        transaction.note(f"Now keeps {text_of(menu.arms.names[winner])}, on later data", offer.row.id)

    def reconsider(self, episodes: Iterable[AnyName]) -> None:
        """After a closing or new counts, settle which arm the closed ones keep: the next change starts there."""
        with self._access.reading() as transaction:
            closed = transaction.closed() & set(map(episode_key, episodes))
        if closed:
            with suppress(InputError):  # it may need code of the user's own
                self.elect(*sorted(closed))

    def credit(self, credits: Sequence[Credit], window: float | datetime.timedelta | None) -> list[Credited]:
        """Store outcomes, all or none. One is refused if it comes more than `window` after its assignment."""
        with self._access.writing() as transaction:
            return credit_all(transaction, credits, window)

    def erase(self, visitor: object) -> int:
        """Forget a visitor, and return how many assignments they had."""
        with self._access.writing() as transaction:
            hashed = digest(key_of_visitors(transaction, create=False) or b"", checked_id(visitor))
            erased = erase_assignments(transaction, hashed)
        self._access.database.scrub()
        return erased

    def expire(self, seconds: float) -> int:
        """Erase the assignments that are older than this, a few at a time so that others get their turn."""
        before = time.time() - checks.positive(seconds, "the time to keep visitors for")
        erased = 0
        while True:
            with self._access.writing() as transaction:
                count = erase_older(transaction, before, MOST_ERASED)
            erased += count
            if count < MOST_ERASED:
                break
        if erased:
            self._access.database.scrub()
        return erased

    def has_visitors(self) -> bool:
        with self._access.reading() as transaction:
            return "visitors" in transaction.settings

    def met(self, visitor: str, most: int) -> list[str]:
        """Return the keys of the latest episodes that a visitor was assigned in."""
        with self._access.reading() as transaction:
            secret = key_of_visitors(transaction, create=False)
            if secret is None:
                return []
            return episodes_met(transaction, digest(secret, visitor), most)

    def _menus_of(self, transaction: Transaction, keys: Collection[str]) -> dict[str, Menu]:
        """Return the menus of those episodes that exist. Threads may share the cache, each with its own transaction."""
        edits, known = self._menus
        if edits != transaction.edits or len(known) > MOST_MENUS:
            known = {}
            self._menus = transaction.edits, known
        menus = {key: menu for key in keys if (menu := known.get(key)) and menu.is_current()}
        if len(menus) < len(keys):
            menus |= _read_menus(transaction, [key for key in keys if key not in menus])
            known.update(menus)
        return menus

    def _answers(
        self, transaction: Transaction, secret: bytes, menus: dict[str, Menu], visits: Sequence[Visit]
    ) -> list[Answer | Lacking]:
        hashes = [digest(secret, visit.visitor) for visit in visits]
        known = assigned(transaction, set(hashes), [menu.id for menu in menus.values()])
        answers: list[Answer | Lacking] = []
        for visit, hashed in zip(visits, hashes, strict=True):
            if menu := menus.get(visit.episode):
                answers.append(self._answer(menu, known.get((hashed, menu.id))))
            else:
                answers.append(Lacking.EPISODE)
        return answers

    def _answer(self, menu: Menu, own: Assignment | None) -> Answer | Lacking:
        """Return the arm for a visitor whose stored assignment is `own`, or what has to happen first."""
        awaits_draw = self._schedule is not None and self._schedule.switchback and menu.offer.plan is None
        if (menu.is_switchback or awaits_draw) and not menu.has_ended and any(menu.usable):
            if not menu.counts_visitors:
                return Answer(menu.arms, menu.planned.index(max(menu.planned)), None)
            if not any(menu.planned):
                if self._on_no_winner is None:
                    return Lacking.DRAW
                return Answer(menu.arms, menu.meanwhile(), None)
            if own is None or own.period != menu.period():  # a visitor counts once in each period
                return Lacking.ASSIGNMENT
        if own and menu.usable[own.arm] and not menu.has_ended:
            outdated = own if own.moved else None
            return Answer(menu.arms, own.arm, own, outdated)
        if not own and not menu.has_ended and any(menu.usable):
            if any(menu.planned):
                return Lacking.ASSIGNMENT
            return Lacking.PLAN
        arm = menu.stand_in
        if arm is None and self._on_no_winner and any(menu.usable):
            self._on_no_winner(menu.offer.row.key)
            arm = menu.meanwhile()
        if arm is None:
            return Lacking.WINNER
        outdated = own if own and not own.moved else None
        return Answer(menu.arms, arm, None, outdated)

    def _drawn(self, menu: Menu, secret: bytes, visitor: str, holdout: float) -> Assignment:
        """Return a new assignment. The draw follows from the seed, the episode and the visitor."""
        seed = digest(b"", str(self._access.seed))
        draw = int.from_bytes(digest(seed, repr((menu.offer.row.key, visitor)))[:6]) / 2**48
        chances = menu.chances(holdout)
        ends = list(accumulate(chances))
        arm = bisect(ends, draw * ends[-1])
        if menu.offer.plan and menu.is_switchback:
            chances = menu.offer.plan.probabilities(len(chances)).tolist()
        now = time.time()
        scheduled = self._schedule.period(now) if self._schedule else None
        return Assignment(
            visitor=digest(secret, visitor),
            episode=menu.id,
            arm=arm,
            period=menu.period(scheduled),
            probability=chances[arm],
            made=now,
            reward=0.0,
        )


def _read_menus(transaction: Transaction, keys: Collection[str]) -> dict[str, Menu]:
    return {key: menu_of(transaction, offer) for key, offer in offers_of(transaction, keys).items()}


def _after_earlier_visits(
    transaction: Transaction, made: dict[tuple[str, str], Assignment], menus: dict[str, Menu]
) -> dict[tuple[str, str], Assignment]:
    """Return the new assignments. One that replaces a switchback's last keeps its purchases, for any refund."""
    again = {visit: own for visit, own in made.items() if menus[visit[0]].is_switchback}
    if not again:
        return made
    known = assigned(transaction, {own.visitor for own in again.values()}, {own.episode for own in again.values()})
    for visit, own in again.items():
        if last := known.get((own.visitor, own.episode)):
            made[visit] = own.with_purchases([*last.purchases(), Purchase(last.period, last.arm, last.reward)])
    return made


def _store_new(transaction: Transaction, made: Collection[Assignment], menus: Sequence[Menu]) -> None:
    """Insert the assignments, and count each as a trial."""
    store_assignments(transaction, made)
    trials = Counter((own.episode, own.period, own.arm) for own in made)
    names = {key: key for _, key, _ in trials}  # a planned period has its name stored already, and keeps it
    add_counts(transaction, columns_of(CountRow(*cell, SERVED, Cell(count)) for cell, count in trials.items()), names)
    planned = {(menu.id, menu.offer.plan.period) for menu in menus if menu.offer.plan}
    unplanned = {(number, key) for number, key, _ in trials} - planned
    put_designs(transaction, [(number, key, Design.SPLIT) for number, key in unplanned])
    transaction.count_recorded(len(made))
    if dormant := [menu.id for menu in menus if menu.offer.row.dormant]:
        wake(transaction, dormant)
