"""Giving visitors their arms, and crediting outcomes to them. Each call takes many, and commits them together."""

import datetime
import math
import time
import uuid
from bisect import bisect
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import accumulate, compress, zip_longest
from typing import NamedTuple

import numpy as np

from slopewise.model import checks
from slopewise.model.arms import Arms, mean_range
from slopewise.model.errors import InputError
from slopewise.model.metrics import checked_metrics
from slopewise.model.names import AnyName, text_of
from slopewise.model.outcomes import LARGEST, ROUNDING
from slopewise.model.periods import is_date, period_key
from slopewise.study.access import Access
from slopewise.study.arms import offered_by
from slopewise.study.database.plans import is_ahead
from slopewise.study.database.sources import Cell
from slopewise.study.database.transaction import Transaction, episode_key
from slopewise.study.database.visitors import (
    Assignment,
    Offer,
    assigned,
    digest,
    episodes_met,
    erase_assignments,
    erase_older,
    key_of_visitors,
    mark_moved,
    offers_of,
    receipts_of,
    store_assignments,
    store_receipts,
    store_winner,
)
from slopewise.study.learning import look
from slopewise.study.recording import Recorder

LONGEST_ID, MOST_ERASED = 256, 2000
# What has to happen before a visitor can be answered.
UNKNOWN_EPISODE, NEEDS_ASSIGNING, NEEDS_PLAN, NEEDS_WINNER = range(4)


class Visit(NamedTuple):
    episode: str  # its key
    visitor: str
    is_waiting: Callable[[], bool] | None = None  # whether the answer would still reach them


class Answer(NamedTuple):
    arms: Arms
    arm: int
    assignment: Assignment | None  # None if it is the control or the winner, in place of an assignment
    outdated: Assignment | None = None  # theirs, if its `moved` has to be turned over


class Credited(NamedTuple):
    """What became of an outcome."""

    is_new: bool
    is_left_out: bool = False  # the visitor had since been shown an arm in place of their own


class Credit(NamedTuple):
    episode: AnyName
    visitor: object
    reward: object
    id: object = None
    metrics: object = None


def checked_id(given: object, what: str = "a visitor") -> str:
    text = str(given) if isinstance(given, str | int | np.integer | uuid.UUID) and not isinstance(given, bool) else ""
    if not 0 < len(text) <= LONGEST_ID:
        raise InputError(f"{what} must be a whole number, or text of 1 to {LONGEST_ID} characters")
    return text


class Visitors:
    """With `at_once`, nobody waits for a winner: it is told of the episode, and they get a stand-in meanwhile."""

    def __init__(self, access: Access, at_once: Callable[[str], object] | None = None) -> None:
        self.access, self._at_once = access, at_once

    def look_up(self, visits: Sequence[Visit]) -> list[Answer | int]:
        """It only reads. A number says what is still needed."""
        with self.access.reading() as transaction:
            return self._answers(transaction, key_of_visitors(transaction, create=False), visits)[0]

    def assign(self, visits: Sequence[Visit], holdout: float = 0) -> list[Answer | int]:
        """Without a plan, visitors are spread evenly. Whatever the plan, the control gets its `holdout`.

        One who has stopped waiting by the time that the lock is held is not assigned.
        """
        with self.access.writing() as transaction:
            key = key_of_visitors(transaction, create=True) or b""
            answers, offers = self._answers(transaction, key, visits)
            due = (v for v, a in zip(visits, answers, strict=True) if a in (NEEDS_ASSIGNING, NEEDS_PLAN))
            fresh = dict.fromkeys(Visit(*visit[:2]) for visit in due if visit.is_waiting is None or visit.is_waiting())
            rows = {row.key: row for row in transaction.episodes({visit.episode for visit in fresh})}
            chances = {
                episode: _chances(transaction, offers[episode], max(holdout, row.state.guards.holdout))
                for episode, row in rows.items()
            }
            periods = {
                episode: _period_of(offers[episode], period_key(row.state.log.open)) for episode, row in rows.items()
            }
            made, now, seed = {}, time.time(), digest(b"", str(self.access.seed))
            for visit in fresh:
                row, shares = rows[visit.episode], chances[visit.episode]
                draw = int.from_bytes(digest(seed, repr(visit[:2]))[:6]) / 2**48
                ends = list(accumulate(shares))
                arm, period = bisect(ends, draw * ends[-1]), periods[visit.episode]
                made[visit] = Assignment(digest(key, visit.visitor), row.id, arm, period, shares[arm], now, 0.0)
            if made:
                store_assignments(transaction, made.values())
                recorder = Recorder(transaction, list(rows.values()), set(periods.values()))
                for (episode, arm), count in Counter((visit.episode, one.arm) for visit, one in made.items()).items():
                    log = rows[episode].state.log
                    name = log.open if period_key(log.open) == periods[episode] else periods[episode]
                    recorder.add(rows[episode], arm, Cell(float(count)), name, served=True)
                recorder.finish()
        return [
            Answer(rows[v.episode].arms, own.arm, own) if (own := made.get(Visit(*v[:2]))) else a
            for v, a in zip(visits, answers, strict=True)
        ]

    def mark(self, answers: Sequence[Answer]) -> None:
        """Remember who was shown a stand-in, or their own arm again, since only sales of the latter count."""
        if marks := [(answer.outdated, answer.assignment is None) for answer in answers if answer.outdated]:
            with self.access.writing() as transaction:
                mark_moved(transaction, marks)

    def elect(self, *episodes: AnyName) -> None:
        """Store each one's best arm, for visitors who cannot have their own. Whoever stores it first has the say."""
        with self.access.reading() as transaction:
            offers = [(key, offers_of(transaction, [key])[key]) for key in map(episode_key, episodes)]
            due = [(key, offer, _usable(transaction, offer)) for key, offer in offers]
        if not (due := [(key, offer, usable) for key, offer, usable in due if _stand_in(offer, usable) is None]):
            return
        cores = look(self.access, [key for key, _, _ in due]).cores
        bests = [core.to_keep(np.array(on) if any(on) else None) for core, (_, _, on) in zip(cores, due, strict=True)]
        with self.access.writing() as transaction:
            for (key, offer, _), best in zip(due, bests, strict=True):
                now = offers_of(transaction, [key])[key]
                if _stand_in(now, _usable(transaction, now)) is None and now.occasion == offer.occasion:
                    store_winner(transaction, offer, best)
                    if offer.closed and offer.earlier not in (None, best):
                        transaction.note(f"Now keeps {text_of(offer.arms.names[best])}, on later data", offer.id)

    def reconsider(self, episodes: Iterable[AnyName]) -> None:
        """After a closing or new counts, settle which arm the closed ones keep: the next change starts there."""
        names = {episode_key(name): name for name in episodes}
        with self.access.reading() as transaction:
            closed = transaction.closed(names)
        if closed:
            with suppress(InputError):  # it may need code of the user's own
                self.elect(*(name for key, name in names.items() if key in closed))

    def credit(self, credits: Sequence[Credit], window: float | datetime.timedelta | None) -> list[Credited]:
        """All or none."""
        seconds = window.total_seconds() if isinstance(window, datetime.timedelta) else window
        earliest = -math.inf if seconds is None else time.time() - checks.positive(seconds, "the window")
        with self.access.writing() as transaction:
            key, keys = key_of_visitors(transaction, create=False) or b"", [episode_key(one.episode) for one in credits]
            found = {row.key: row for row in transaction.episodes(set(keys))}
            rows = [found.get(own) or transaction.episode(one.episode) for own, one in zip(keys, credits, strict=True)]
            visitors = [digest(key, checked_id(one.visitor)) for one in credits]
            ids = [b"" if one.id is None else digest(key, "id " + checked_id(one.id, "an id")) for one in credits]
            known, fresh, receipts = assigned(transaction, set(visitors), {row.id for row in rows}), [], []
            seen = receipts_of(transaction, {row.id for row in rows}, set(ids) - {b""})
            recorder = Recorder(transaction, list(found.values()), {a.period for a in known.values()})
            for one, row, visitor, receipt in zip(credits, rows, visitors, ids, strict=True):
                reward = checks.number(one.reward, "the reward", -LARGEST, LARGEST)
                totals = checked_metrics(one.metrics, row.traits.limits)
                content = digest(key, f"{one.id} {visitor.hex()} {reward + 0.0}{sorted(totals.items()) or ''}")
                if seen.get((row.id, receipt), content) != content:
                    raise InputError(f"the id {one.id!r} was already used in episode {row.name!r}, for another outcome")
                before, is_new = known.get((visitor, row.id)), (row.id, receipt) not in seen
                is_moved = bool(
                    is_new and before and before.moved and not reward < 0 < before.reward and (reward or not totals)
                )
                fresh.append(Credited(is_new and not is_moved, is_moved))
                if fresh[-1].is_new:
                    after = known[visitor, row.id] = _credited(row.arms, one, before, reward, earliest)
                    squares = after.reward**2 - (after.reward - reward) ** 2
                    late = Cell(0.0, reward, math.nan if row.arms.family == "bernoulli" else squares)
                    recorder.add(row, after.arm, late, after.period)
                    row.state.log.measure(after.period, after.arm, 0.0, totals)
                if receipt and is_new:
                    seen[row.id, receipt] = content
                    receipts.append((row.id, receipt, content, visitor))
            changed = {(v, row.id) for v, row, new in zip(visitors, rows, fresh, strict=True) if new.is_new}
            store_assignments(transaction, (known[pair] for pair in changed))
            store_receipts(transaction, receipts)
            recorder.finish(keep_winners=True)  # or each late sale could move everyone's price
        return fresh

    def erase(self, visitor: object) -> int:
        with self.access.writing() as transaction:
            hashed = digest(key_of_visitors(transaction, create=False) or b"", checked_id(visitor))
            erased = erase_assignments(transaction, hashed)
        self.access.database.scrub()
        return erased

    def expire(self, seconds: float) -> int:
        """Erase the assignments that are older than this, a few at a time so that others get their turn."""
        before, erased = time.time() - checks.positive(seconds, "the time to keep visitors for"), [MOST_ERASED]
        while erased[-1] == MOST_ERASED:
            with self.access.writing() as transaction:
                erased.append(erase_older(transaction, before, MOST_ERASED))
        if any(erased[1:]):
            self.access.database.scrub()
        return sum(erased[1:])

    def has_visitors(self) -> bool:
        with self.access.reading() as transaction:
            return "visitors" in transaction.settings

    def met(self, visitor: str, most: int) -> list[str]:
        with self.access.reading() as transaction:
            key = key_of_visitors(transaction, create=False)
            return [] if key is None else episodes_met(transaction, digest(key, visitor), most)

    def _answers(
        self, transaction: Transaction, key: bytes | None, visits: Sequence[Visit]
    ) -> tuple[list[Answer | int], dict[str, Offer]]:
        offers, hashes = (
            offers_of(transaction, {visit.episode for visit in visits}),
            [digest(key or b"", v.visitor) for v in visits],
        )
        known, answers = (
            assigned(transaction, set(hashes), [offer.id for offer in offers.values()]),
            list[Answer | int](),
        )
        usable = {episode: _usable(transaction, offer) for episode, offer in offers.items()}
        for (episode, *_), hashed in zip(visits, hashes, strict=True):
            if (offer := offers.get(episode)) is None:
                answers.append(UNKNOWN_EPISODE)
            elif (own := known.get((hashed, offer.id))) and usable[episode][own.arm] and not _has_ended(offer):
                answers.append(Answer(offer.arms, own.arm, own, own if own.moved else None))
            elif own or _has_ended(offer) or not any(usable[episode]):
                if (arm := _stand_in(offer, usable[episode])) is None and self._at_once and any(usable[episode]):
                    self._at_once(episode)
                    arm = _meanwhile(offer, usable[episode])
                answers.append(
                    NEEDS_WINNER
                    if arm is None
                    else Answer(offer.arms, arm, None, own if own and not own.moved else None)
                )
            else:
                planned = any(n and on for n, on in zip(offer.trials, usable[episode], strict=False))
                answers.append(NEEDS_ASSIGNING if planned else NEEDS_PLAN)
        return answers, offers


def _period_of(offer: Offer, open_key: str) -> str:
    """That of a visitor who comes now."""
    if offer.period and is_date(open_key) and (is_ahead(open_key) or is_date(offer.period)):
        return offer.period
    return time.strftime("%Y-%m-%d", time.gmtime(time.time())) if is_ahead(open_key) else open_key


def _usable(transaction: Transaction, offer: Offer) -> list[bool]:
    usable: list[bool] = offered_by(offer.arms, transaction.active_among(offer.arms), offer.traits).tolist()
    withdrawn = set(offer.withdrawn) - {offer.traits.kept}
    left = [on and arm not in withdrawn for arm, on in enumerate(usable)] if withdrawn else usable
    return left if any(left) else usable


def _has_ended(offer: Offer) -> bool:
    """For good or for now."""
    return offer.closed or bool(offer.traits.paused)


def _meanwhile(offer: Offer, usable: list[bool]) -> int:
    trials = dict(enumerate(offer.trials))
    return max(compress(range(len(usable)), usable), key=lambda arm: (arm == offer.traits.control, trials.get(arm, 0)))


def _stand_in(offer: Offer, usable: list[bool]) -> int | None:
    """The control until the episode is closed; else the arm that was kept, or the winner if one is stored."""
    if offer.closed and offer.traits.kept is not None and usable[offer.traits.kept]:
        return offer.traits.kept
    choices = [offer.winner] if offer.closed else [offer.traits.control, offer.winner]
    return next((arm for arm in choices if arm is not None and usable[arm]), None)


def _chances(transaction: Transaction, offer: Offer, holdout: float) -> list[float]:
    usable, control = _usable(transaction, offer), offer.traits.control
    weights: list[float] = [n * on for n, on in zip_longest(offer.trials, usable, fillvalue=0)]
    weights = weights if any(weights) else list(usable)
    if control is not None and usable[control]:
        weights[control] = max(weights[control], (sum(weights) - weights[control]) * holdout / max(1 - holdout, 1e-12))
    whole = sum(weights)
    return [weight / whole for weight in weights]


def _credited(arms: Arms, one: Credit, before: Assignment | None, reward: float, earliest: float) -> Assignment:
    who, (low, high) = f"the visitor {one.visitor!r} of episode {one.episode!r}", mean_range(arms.family)
    if before is None:
        raise InputError(f"{who} is unknown: they were never assigned an arm while it was open, or were erased")
    if before.made < earliest and not reward < 0 < before.reward:  # what was counted can always be refunded
        raise InputError(f"{who} was assigned {time.time() - before.made:,.0f} s ago, which is outside the window")
    if not low - ROUNDING <= before.reward + reward <= high + ROUNDING:
        hint = "; a sale is 1, whatever its price, and several purchases need the poisson family" * (reward > 0)
        raise InputError(f"{who} has {before.reward:g}, and {reward:+g} would leave the {arms.family} range{hint}")
    return before._replace(reward=min(max(before.reward + reward, low), high))
