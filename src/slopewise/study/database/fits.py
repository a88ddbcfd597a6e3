"""Transfers that have been learned, kept so that every process decides by the same ones without learning again."""

import io
from functools import cache
from importlib.metadata import version
from typing import NamedTuple

import sqlalchemy as sa

from slopewise.formats.snapshot import VERSION, parsing, read_archive, write_archive
from slopewise.formats.transfers import decode_learned, encode_learned
from slopewise.model.transfer import Transfer
from slopewise.study.database.schema import fits
from slopewise.study.database.statements import upsert
from slopewise.study.database.transaction import Transaction


class Fit(NamedTuple):
    revision: int  # these two as the study had them when it was learned
    recorded: float
    trials: float  # that it was learned from
    transfer: Transfer


_OF_FOLD = fits.c.study == sa.bindparam("study"), fits.c.fold == sa.bindparam("fold")
_STAMP = sa.select(*fits.c["revision", "recorded", "trials"]).where(
    *_OF_FOLD, fits.c.release == sa.bindparam("release")
)


@cache
def _release() -> str:
    return f"{version('slopewise')} {VERSION}"


def stamp_of(transaction: Transaction, fold: str) -> tuple[int, float, float] | None:
    """Return the stored fit's `revision`, `recorded` and `trials`; None unless this release learned one."""
    found = transaction.connection.execute(
        _STAMP, {"study": transaction.id, "fold": fold, "release": _release()}
    ).first()
    return found and (found[0], found[1], found[2])


def stored_transfer(transaction: Transaction, fold: str) -> Transfer:
    query = sa.select(fits.c.transfer).where(*_OF_FOLD)
    content = transaction.connection.execute(query, {"study": transaction.id, "fold": fold}).scalar_one()
    with parsing(f"a fit of the study {transaction.name!r}", "transfer"):
        saved = read_archive(io.BytesIO(content))
        return decode_learned(None, saved.header, saved)


def store_fit(transaction: Transaction, fold: str, fit: Fit) -> None:
    content = io.BytesIO()
    write_archive(content, "transfer", *encode_learned(fit.transfer))
    transaction.connection.execute(fits.delete().where(fits.c.study == transaction.id, fits.c.revision < fit.revision))
    values = transaction.id, fold, _release(), fit.revision, fit.recorded, fit.trials, content.getvalue()
    upsert(transaction.connection, fits, [values])
