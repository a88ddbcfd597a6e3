"""What each episode has on offer for visitors."""

import zlib
from collections.abc import Collection
from typing import NamedTuple

import sqlalchemy as sa

from slopewise.study.database.loading import bare_episodes
from slopewise.study.database.plans import Plan, timetables
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.schema import winners
from slopewise.study.database.statements import select_among, upsert
from slopewise.study.database.transaction import Transaction


class Offer(NamedTuple):
    """An episode, as far as a visitor meets it. Arms go by position."""

    row: EpisodeRow  # with no counts
    plan: Plan | None  # the one in force
    next_period: str  # of the first plan that has yet to start; or empty
    occasion: str  # a stored winner stands until this changes
    winner: int | None  # if one was stored for this occasion
    earlier: int | None  # the winner that was stored last


def offers_of(transaction: Transaction, keys: Collection[str]) -> dict[str, Offer]:
    """Return those of the episodes with these keys that exist."""
    return offers_for(transaction, bare_episodes(transaction, keys))


def offers_for(transaction: Transaction, rows: Collection[EpisodeRow]) -> dict[str, Offer]:
    """Return the offers of these stored episodes, by key."""
    ids = [row.id for row in rows]
    plans = timetables(transaction, ids)
    stored = {
        row.episode: row for row in select_among(transaction.connection, sa.select(winners), winners.c.episode, ids)
    }
    active = zlib.crc32(transaction.active.tobytes())
    offers = {}
    for row in rows:
        plan, coming = plans[row.id]
        next_period = coming[0].period if coming else ""
        occasion = f"{plan and plan.number} {row.version} {active}"
        earlier = None
        winner = None
        if row.id in stored:
            earlier = stored[row.id].arm
            if stored[row.id].occasion == occasion:
                winner = earlier
        offers[row.key] = Offer(
            row=row, plan=plan, next_period=next_period, occasion=occasion, winner=winner, earlier=earlier
        )
    return offers


def store_winner(transaction: Transaction, offer: Offer, arm: int) -> None:
    upsert(transaction.connection, winners, [(offer.row.id, offer.occasion, arm)])
    transaction.count_edit()


def forget_winner(transaction: Transaction, episode: int) -> None:
    """Mark the episode's stored winner as outdated, so that it is chosen again."""
    transaction.connection.execute(winners.update().where(winners.c.episode == episode), {"occasion": ""})
    transaction.count_edit()
