"""The rules by which outcomes enter a study once, and only once."""

import hashlib
import json
import math
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import reduce
from typing import NamedTuple

import sqlalchemy as sa

from slopewise.compiled.types import Floats
from slopewise.episode.outcomes import swap_outcome
from slopewise.formats.encoding import dumps, encode_name
from slopewise.model.errors import InputError, some
from slopewise.model.history import ROUNDING
from slopewise.model.names import AnyName, key_of, text_of
from slopewise.model.periods import START, grown, is_unplanned, period_key
from slopewise.model.pooling import between
from slopewise.study.database.plans import plans_of
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.database.schema import batches, imports
from slopewise.study.database.statements import select_among, upsert
from slopewise.study.database.transaction import Transaction
from slopewise.study.database.visitors import forget_winner

# What a batch is stored under: a user's name; imported totals so far, without periods and with; and, for the
# former, the periods that they grew in.
NAMED, TOTALS, PERIOD_TOTALS, GROWTH = "batch:", "import", "import:periods", "import:growth"


class Counts(NamedTuple):
    trials: float = 0.0
    total: float = 0.0
    scatter: float = 0.0

    def __str__(self) -> str:
        return f"{self.total:.10g} from {self.trials:,.0f} trials"

    def same(self, other: "Counts") -> bool:
        """Equal, but for the order in which floats were added."""
        return self.trials == other.trials and math.isclose(self.total, other.total, rel_tol=1e-11, abs_tol=1e-11)

    def minus(self, part: "Counts") -> "Counts":
        trials, total = self.trials - part.trials, self.total - part.total
        if not trials:
            return NONE if self.same(part) else Counts(0.0, total, math.nan)
        apart = float(between(part.trials, part.total, trials, total))
        return Counts(trials, total, max(self.scatter - part.scatter - apart, 0.0))


NONE = Counts()
Cells = dict[int, Counts]  # by arm
Slice = tuple[AnyName, Cells]  # a period's name, or None, and its cells


def check_distinct(episodes: Iterable[AnyName]) -> None:
    """Refuse names that a study cannot store, or cannot tell apart."""
    seen: dict[str, AnyName] = {}
    for name in episodes:
        encode_name(name)
        if (other := seen.setdefault(key_of(name), name)) is not name:
            raise InputError(f"two episodes, {other!r} and {name!r}, read the same, so a study cannot tell them apart")


class Intake:
    """Outcomes for some episodes, within one transaction. `periods` are all that they name; `finish` stores them."""

    def __init__(
        self,
        transaction: Transaction,
        rows: Sequence[EpisodeRow],
        batch: AnyName,
        replace: bool,
        periods: Collection[AnyName],
        importing: bool,
    ) -> None:
        self.transaction, self.batch, self.replace, self.gained = transaction, batch, replace, 0
        self.earned = 0.0  # what the rewards have changed by
        self._rows, self._changed, self._unsaved = rows, set[int](), set[tuple[int, str, str]]()
        self._key = None if batch is None else NAMED + key_of(batch)
        self._stored: dict[tuple[int, str], dict[str, Cells]] = defaultdict(lambda: defaultdict(dict))
        self._digests: dict[tuple[int, str], bool] = {}
        for name in (batch, *periods):
            if name is not None:
                encode_name(name)
        keys = {
            period_key(name) for name in (batch, *periods, *(row.state.log.open for row in rows)) if name is not None
        }
        keys |= self._read(rows, [self._key] if self._key else [TOTALS, PERIOD_TOTALS] if importing else [])
        transaction.load_keyed(rows, keys)

    def record(self, row: EpisodeRow, arm: int, counts: Counts, period: AnyName) -> None:
        """A batch is its own period if it was planned or imported; else its name only guards against resending."""
        if self.batch is None:
            self._swap(row, None, arm, NONE, counts, row.state.log.open if period is None else period)
        else:
            own = period is None and (
                row.state.log.find(self.batch) or plans_of(self.transaction, [row], period_key(self.batch))
            )
            self._add(row, period, {arm: counts}, self.batch if own else row.state.log.open)
        self._changed.add(row.id)
        row.dormant = False

    def add_imports(self, slices: Sequence[list[Slice]]) -> list[AnyName]:
        """Add each episode's slices as the batch. Returns the episodes whose counts had come in under another name."""
        digests = [_digest(own) for own in slices]
        known, again, served = self._known(digests), [], []
        for row, own, digest in zip(self._rows, slices, digests, strict=True):
            before, stored = self.gained, self._stored[row.id, str(self._key)]
            periods = (row.state.log.find(self.batch if period is None else period) for period, _ in own)
            if "visitors" in self.transaction.settings and not stored and any(periods):
                served.append(row.name)
            for key, arm in self._left_out(row, own) if self.replace else ():
                self._swap(row, self._key, arm, stored[key][arm], NONE, key)
            for period, cells in own:
                self._add(row, period, cells, self.batch, own)
            if (row.id, digest) not in known:
                self._digests[row.id, digest] = False
            elif self.gained > before and not self.replace:
                again.append(row)
            row.dormant = False
        if served:
            message = (
                f"visitors' assignments count as trials by themselves, and {some(served)} had trials in this period"
            )
            warnings.warn(f"{message}; if the import has the same ones, they now count twice", stacklevel=4)
        if again and 2 * len(again) <= len(self._rows):  # among many planned episodes, some thin ones repeat by chance
            planned = {plan.episode for plan in plans_of(self.transaction, again, period_key(self.batch))}
            again = [row for row in again if row.id not in planned]
        return [row.name for row in again]

    def bring_up_to(self, slices: Sequence[list[Slice]]) -> list[AnyName]:
        """Take each episode's totals so far, as a cumulative export has them.

        Totals that came in before change nothing. Returns the episodes in which a refund would look just like that.
        """
        unclear = []
        digests = [_digest(own) for own in slices]
        known = self._known(digests)
        if self.replace:  # earlier totals are then remembered for a warning, and no longer to skip them
            for row in self._rows:
                self.transaction.connection.execute(
                    imports.update().where(imports.c.episode == row.id).values(standing=False)
                )
        for row, own, digest in zip(self._rows, slices, digests, strict=True):
            if known.get((row.id, digest)) and not self.replace:
                theirs = _sum(counts for _, cells in own for counts in cells.values())
                ours = _sum(cells_of(row.state.counts).values())
                unclear += [row.name] * (theirs.trials == ours.trials and not theirs.same(ours))
                continue
            had_trials = row.state.counts[0].any()
            if own[0][0] is None:
                self._raise_totals(row, own[0][1])
            else:
                self._raise_periods(row, own)
            row.dormant &= not (had_trials and row.id in self._changed) or self.replace
            self._digests[row.id, digest], row.cumulative = True, row.cumulative or self.replace
        if self.gained == 0 and self.earned < -ROUNDING and not self.replace:
            message = f"this import adds no trials, and takes {-self.earned:.10g} off the rewards"
            warnings.warn(
                f"{message}; if it is an older export, import the newer one again with `replace`", stacklevel=4
            )
        return unclear

    def finish(self, keep_winners: bool = False) -> int:
        """Returns the trials gained. A closed episode's winner is sought again if its counts changed, unless kept."""
        for row in self._rows:
            if row.closed and row.id in self._changed and not keep_winners:
                forget_winner(self.transaction, row.id)
        connection, touched = self.transaction.connection, {episode for episode, _ in self._digests}
        values = []
        for episode, batch, period in sorted(self._unsaved):
            cells = [
                [arm, *counts[:2], None if math.isnan(counts[2]) else counts[2]]
                for arm, counts in self._stored[episode, batch][period].items()
            ]
            values.append({"episode": episode, "batch": batch, "period": period, "cells": dumps(cells)})
        upsert(connection, batches, values)
        upsert(connection, imports, [{"episode": e, "digest": d, "standing": s} for (e, d), s in self._digests.items()])
        self.transaction.save([row for row in self._rows if row.id in self._changed], taught=True)
        self.transaction.save([row for row in self._rows if row.id in touched and row.id not in self._changed])
        return self.gained

    def _read(self, rows: Sequence[EpisodeRow], names: list[str]) -> set[str]:
        """Load these batches, and return the keys of their periods."""
        query, periods = sa.select(batches).where(batches.c.batch.in_(names)), set()
        found = select_among(
            self.transaction.connection, query, batches.c.episode, [row.id for row in rows] if names else []
        )
        with self.transaction.decoding():
            for episode, batch, period, text in found:
                cells = {arm: Counts(n, total, math.nan if s is None else s) for arm, n, total, s in json.loads(text)}
                self._stored[episode, batch].setdefault(period, cells)
                periods.add(period)
        return periods

    def _known(self, digests: list[str]) -> dict[tuple[int, str], bool]:
        known: dict[tuple[int, str], bool] = {}
        for start in range(0, len(digests), 50):  # few enough that trying every pair stays cheap
            query = sa.select(imports).where(imports.c.digest.in_(digests[start : start + 50]))
            found = select_among(
                self.transaction.connection,
                query,
                imports.c.episode,
                [row.id for row in self._rows[start : start + 50]],
            )
            known |= {(episode, digest): standing for episode, digest, standing in found}
        return known

    def _left_out(self, row: EpisodeRow, slices: list[Slice]) -> list[tuple[str, int]]:
        """The stored cells of the batch that these slices do not have."""
        kept = {(None if period is None else period_key(period), arm) for period, cells in slices for arm in cells}
        stored = self._stored[row.id, str(self._key)]
        return [(key, arm) for key, cells in stored.items() for arm in cells if not {(key, arm), (None, arm)} & kept]

    def _add(
        self, row: EpisodeRow, period: AnyName, cells: Cells, usual: AnyName, whole: list[Slice] | None = None
    ) -> None:
        """Add to the named batch. A cell without a period is the batch's own for its arm, wherever that went."""
        stored = self._stored[row.id, str(self._key)]
        for arm, new in cells.items():
            keys = [key for key, own in stored.items() if arm in own and (period is None or key == period_key(period))]
            old = _sum(stored[key][arm] for key in keys)
            if keys and not self.replace:
                if not old.same(new):
                    lost = [] if whole is None else [(arm, stored[key][arm]) for key, arm in self._left_out(row, whole)]
                    raise InputError(
                        f"batch {text_of(self.batch)!r} of episode {row.name!r} already has {old} for arm "
                        f"{self.transaction.arms.names[arm]!r}, not {new}; to overwrite it, ask to `replace`"
                        + self._loss(lost)
                        + ". A late outcome needs a name of its own" * (not new.trials)
                    )
                continue
            for key in keys[1:]:
                self._swap(row, self._key, arm, stored[key][arm], NONE, key)
            where = keys[0] if keys else usual if period is None else period
            self._swap(row, self._key, arm, stored[where][arm] if keys else NONE, new, where)

    def _raise_totals(self, row: EpisodeRow, totals: Cells) -> None:
        """What the totals have grown by belongs to the latest plan, or else is a period of its own."""
        log, imported = row.state.log, self._stored[row.id, TOTALS][START]
        grown_in = grown(log.count) if imported and is_unplanned(log.open) else log.open
        for arm, new in self._imported(row, None, cells_of(row.state.counts), imported, totals).items():
            earlier = imported.pop(arm, NONE)
            more = new.minus(earlier) if new.trials > earlier.trials and self._contains(new, earlier) else None
            if more is None:  # it shrank, so there is no telling which period's share was wrong
                self._drop(row, GROWTH, [arm])
            self._read([row], [GROWTH] if grown_in == log.open and earlier.trials else [])
            part = self._stored[row.id, GROWTH][period_key(grown_in)].get(arm, NONE)
            self._swap(row, GROWTH, arm, part, _sum([part, more or new]), grown_in)
            imported |= {arm: new} if new.trials else {}
            self._unsaved.add((row.id, TOTALS, START))

    def _raise_periods(self, row: EpisodeRow, slices: list[Slice]) -> None:
        """Each period of the file has its own totals so far. Periods that it lacks stay as they are."""
        whole, undated = cells_of(row.state.counts), self._stored[row.id, TOTALS][START]
        sums = {
            arm: _sum(cells.get(arm, NONE) for _, cells in slices) for arm in {a for _, cells in slices for a in cells}
        }
        if not self.replace and sums.keys() == whole.keys() and all(sums[arm].same(whole[arm]) for arm in sums):
            return
        if undated and not self.replace:
            raise InputError(
                f"episode {row.name!r} has totals that were imported without periods, which this file may or may not "
                f"include. If not, give it a `batch` name; if so, ask to `replace`{self._loss(undated.items())}"
            )
        if undated:
            self._drop(row, GROWTH, list(undated))
            undated.clear()
            self._unsaved.add((row.id, TOTALS, START))
        for period, totals in slices:
            found, imported = row.state.log.find(period), self._stored[row.id, PERIOD_TOTALS][period_key(period)]
            stored = (
                cells_of(found.counts)
                if found
                else cells_of(row.state.counts)
                if period == START and not row.state.log.count
                else {}
            )
            for arm, new in self._imported(row, period, stored, imported, totals).items():
                self._swap(row, PERIOD_TOTALS, arm, imported.get(arm, NONE), new, period)

    def _imported(self, row: EpisodeRow, period: AnyName, stored: Cells, imported: Cells, totals: Cells) -> Cells:
        """What each arm's imported share must become for the study to have `totals`, where it changes."""
        changed = {}
        for arm in sorted(stored.keys() | totals.keys()):
            old, new, earlier = (cells.get(arm, NONE) for cells in (stored, totals, imported))
            if new.same(old) or (not self.replace and (new.same(earlier) or arm not in totals)):
                continue
            where = f"episode {row.name!r}, {'' if period is None else f'period {text_of(period)!r}, '}"
            where += f"arm {self.transaction.arms.names[arm]!r}: the study has {old} and the import {new}"
            ways = "If it holds only new outcomes, give it a `batch` name; if the right totals, ask to `replace`"
            ways += self._loss((arm, cell) for arm, cell in imported.items() if arm not in totals)
            direct, late = old.minus(earlier), period is not None and new.trials >= old.trials
            if not self.replace and not old.same(earlier) and not row.cumulative:
                if period is None and self._stored[row.id, PERIOD_TOTALS]:
                    raise InputError(f"{where}, but earlier imports had periods; name this one's `period` column too")
                raise InputError(f"{where}, which may or may not include what was recorded directly. {ways}")
            if not self.replace and not late and not self._contains(new, old):
                raise InputError(f"{where}, so it is not the same export grown. {ways}")
            if direct.trials and not self._contains(new, direct):
                raise InputError(f"{where}, which cannot hold the {direct} that were recorded directly")
            changed[arm] = new.minus(direct._replace(scatter=0.0) if not direct.trials else direct)
        return changed

    def _contains(self, whole: Counts, part: Counts) -> bool:
        """Whether more trials could have turned `part` into `whole`."""
        trials, total, slack = whole.trials - part.trials, whole.total - part.total, 1e-9 * (1 + abs(whole.total))
        if trials <= 0:
            return whole.same(part)
        family = self.transaction.arms.family
        return (family == "gaussian" or total >= -slack) and (family != "bernoulli" or total <= trials + slack)

    def _loss(self, cells: Iterable[tuple[int, Counts]]) -> str:
        lost = [f"arm {text_of(self.transaction.arms.names[arm])}: {counts}" for arm, counts in cells]
        return f". That would also delete what this file lacks: {some(lost)}" if lost else ""

    def _drop(self, row: EpisodeRow, batch: str, arms: list[int]) -> None:
        self.transaction.load_keyed([row], self._read([row], [batch]))
        for key, cells in self._stored[row.id, batch].items():
            for arm in cells.keys() & arms:
                self._swap(row, batch, arm, cells[arm], NONE, key)

    def _swap(self, row: EpisodeRow, batch: str | None, arm: int, old: Counts, new: Counts, period: AnyName) -> None:
        state = row.state
        if old is NONE:
            state.take(self.transaction.arms, arm, new, period)
        elif old != new:
            swap_outcome(self.transaction.arms, state.counts, state.log, arm, old, new, period)
            state.answer(arm, max(new.trials - old.trials, 0.0))
        self.gained, self.earned = self.gained + int(new.trials - old.trials), self.earned + new.total - old.total
        self._changed.add(row.id)
        if batch is not None:
            cells = self._stored[row.id, batch][key := period_key(period)]
            cells[arm] = new
            if not (new.trials or new.total):
                del cells[arm]
            self._unsaved.add((row.id, batch, key))


def cells_of(counts: Floats) -> Cells:
    return {arm: Counts(*cell) for arm, cell in enumerate(counts.T.tolist()) if cell[0]}


def _sum(parts: Iterable[Counts]) -> Counts:
    def plus(first: Counts, second: Counts) -> Counts:
        apart = float(between(first.trials, first.total, second.trials, second.total))
        return Counts(first.trials + second.trials, first.total + second.total, first.scatter + second.scatter + apart)

    return reduce(plus, parts, NONE)


def _digest(slices: list[Slice]) -> str:
    rows = sorted(
        (*(() if period is None else (period_key(period),)), arm, int(counts.trials), f"{counts.total:.10g}")
        for period, cells in slices
        for arm, counts in cells.items()
    )
    return hashlib.sha256(repr(rows).encode()).hexdigest()[:16]
