"""The rule by which a file's rows meet what a study has.

A row is identified by its episode, arm and period. One that is new is stored, one that is there already changes
nothing, and one that has only grown is brought up to date. Any other is refused, unless the user has said what it is.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Ints
from slopewise.episode.outcomes import fitted_total
from slopewise.model.arms import mean_range
from slopewise.model.cells import EMPTY, Cell, pool
from slopewise.model.errors import InputError
from slopewise.model.names import key_of, text_of
from slopewise.model.outcomes import ROUNDING
from slopewise.model.periods import START
from slopewise.study.database.counts import LATE, PEAK, ROWS, TOTALS, CountRow, CountRows, memos_of
from slopewise.study.database.transaction import Transaction
from slopewise.study.imports.incoming import SO_FAR, Imported, ImportOptions, Incoming


class Fate(IntEnum):
    """What becomes of a cell."""

    NEW = 0
    ALREADY = 1
    CORRECTED = 2
    STALE = 3
    NO_TRIALS = 4


class Stored(NamedTuple):
    """What the study has for each incoming cell."""

    all_sources: Cell
    same_source: Cell  # the one that the cell would be stored under
    late: Cell  # from files of late outcomes, beside that


class Merged(NamedTuple):
    """Arrays have an entry for each incoming cell."""

    fates: Ints
    wanted: Cell  # what its own source has to become, if it is new or corrected
    peaks: list[CountRow]  # memos of the cells that were corrected downward
    is_short: Bools  # it has fewer trials than were recorded or served, and takes the place of those too

    @property
    def is_written(self) -> Bools:
        return np.asarray((self.fates == Fate.NEW) | (self.fates == Fate.CORRECTED))


def is_late(incoming: Incoming) -> Bools:
    """Return the cells that are late outcomes of a period."""
    return np.asarray((incoming.cells.trials == 0) & (incoming.cells.total != 0) & (incoming.periods != SO_FAR))


def late_source(options: ImportOptions) -> str:
    if options.batch is None:
        return LATE
    return f"{LATE}:{key_of(options.batch)}"


def joined(incoming: Incoming, episodes: Sequence[Imported], rows: CountRows, options: ImportOptions) -> Stored:
    """Return what the study has for each cell. `rows` are the stored ones of its periods, and those of TOTALS."""
    owner_of = {episode.row.id: owner for owner, episode in enumerate(episodes)}
    period_of = {key: number for number, key in enumerate(incoming.names)}
    owners = np.array([owner_of[episode] for episode in rows.episodes.tolist()], np.int64)
    periods = np.array([period_of.get(key, SO_FAR) for key in rows.periods], np.int64)
    sources = np.array(rows.sources, np.dtypes.StringDType())
    in_period = np.where(periods == SO_FAR, -1, incoming.positions(owners, periods, rows.arms))
    so_far = incoming.positions(owners, np.full_like(periods, SO_FAR), rows.arms)

    def pooled(is_wanted: Bools | bool, positions: Ints = in_period) -> Cell:
        chosen = np.flatnonzero(is_wanted & (positions >= 0))
        return pool(rows.cells.at(chosen), positions[chosen], len(incoming.arms))

    is_totals = incoming.periods == SO_FAR
    own = pooled(sources == late_source(options)).where(is_late(incoming), pooled(sources == ROWS))
    own = pooled(sources == TOTALS, so_far).where(is_totals, own)
    all_sources = pooled(True)
    for place in np.flatnonzero(is_totals).tolist():
        whole = episodes[incoming.owners[place]].row.state.counts[:, incoming.arms[place]]
        all_sources.trials[place], all_sources.total[place], all_sources.scatter[place] = whole
    return Stored(all_sources, own, pooled(np.strings.startswith(sources, LATE)))


class Merger:
    """Judges every incoming cell, and refuses the import at the first that the user has to decide."""

    def __init__(
        self,
        transaction: Transaction,
        episodes: Sequence[Imported],
        incoming: Incoming,
        stored: Stored,
        options: ImportOptions,
        is_older: Bools,
        is_cumulative: bool,
    ) -> None:
        """`is_older` marks the episodes whose whole file is known to be older than the study's."""
        self._transaction = transaction
        self._episodes = episodes
        self._incoming = incoming
        self._stored = stored
        self._options = options
        self._is_cumulative = is_cumulative
        self._is_older = is_older[incoming.owners]
        self._keys = list(incoming.names)
        self._is_late = is_late(incoming)
        self._from_files = stored.same_source.plus(stored.late)
        self._recorded_or_served = stored.all_sources.minus(self._from_files)
        self._compared = self._from_files if options.extra else stored.all_sources
        self._fate_if_different = Fate.STALE if options.stale else Fate.CORRECTED

    def merged(self) -> Merged:
        options = self._options
        cells = self._incoming.cells
        fates = np.where(self._is_late, self._fates_of_late(), self._fates_of_rows())
        fates[self._is_older] = Fate.STALE
        is_corrected = fates == Fate.CORRECTED
        if not options.replace:
            self._refuse_second_late(is_corrected & self._is_late)
        is_corrected &= ~self._is_late
        if not options.extra:
            self._refuse_overlap(is_corrected)
        peaks = self._check_corrections(np.flatnonzero(is_corrected))

        included = EMPTY if options.extra else self._recorded_or_served
        corrected = cells.minus(self._stored.late).minus(included)
        is_short = is_corrected & (corrected.trials < 0)
        merged = Merged(fates, corrected.where(is_corrected, cells), peaks, is_short)
        self._refuse_impossible(merged)
        self._refuse_impossible_totals(merged)
        return merged

    def _fates_of_rows(self) -> Ints:
        options = self._options
        cells = self._incoming.cells
        all_sources, own, _ = self._stored
        empties = self._incoming.may_empty & (own.trials > 0)
        rules = [
            (all_sources.is_empty & (cells.trials > 0), Fate.NEW),
            ((cells.trials == 0) & ~empties, Fate.NO_TRIALS),
            (cells.same(self._compared), Fate.ALREADY),
            (cells.same(own) & (not options.replace), Fate.ALREADY),  # other outcomes have come since
            ((self._from_files.trials == 0) & options.extra, Fate.NEW),
        ]
        conditions, fates = zip(*rules, strict=True)
        found: Ints = np.select(conditions, fates, self._fate_if_different)
        return found

    def _fates_of_late(self) -> Ints:
        own = self._stored.same_source
        conditions = [own.is_empty, own.same(self._incoming.cells)]
        return np.select(conditions, [Fate.NEW, Fate.ALREADY], self._fate_if_different)

    def _refuse_second_late(self, differs: Bools) -> None:
        """Refuse a second, different row of late outcomes: it could be more of them, or all so far."""
        for place in np.flatnonzero(differs).tolist():
            raise InputError(
                f"{self._where(place)}: late outcomes of {self._stored.same_source.total[place]:g} were imported "
                f"before, and the file has {self._incoming.cells.total[place]:g}. If they are further ones, give the "
                "file a `batch` name of its own; if they are all so far, ask to `replace`"
            )

    def _refuse_overlap(self, is_corrected: Bools) -> None:
        """Refuse a correction if it is unclear whether the file includes trials that were recorded or served."""
        could_include = self._incoming.cells.trials >= self._recorded_or_served.trials
        could_include |= self._incoming.periods != SO_FAR  # a period's row may also correct them
        is_unclear = is_corrected & ~self._recorded_or_served.is_empty & ~(could_include & self._options.replace)
        for place in np.flatnonzero(is_unclear).tolist():
            ways = "If the file's trials are others, say that they are `extra`"
            if could_include[place]:
                ways += "; if it includes them, ask to `replace`"
            if self._incoming.periods[place] == SO_FAR:
                ways += ". If earlier files had a `period`, name this one's too"
            direct = (
                f"Of the study's, {self._recorded_or_served.at(place)} came by the server, or by a record or `batch`"
            )
            raise InputError(f"{self._conflict(place)}. {direct}. {ways}")

    def _check_corrections(self, places: Ints) -> list[CountRow]:
        """Refuse the first that is more than growth, unless the file may replace. Returns the new peaks.

        After a correction downward, an old file would look like growth. So a cell's peak is remembered.
        """
        incoming = self._incoming
        before = self._compared.at(places)
        after = incoming.cells.at(places)
        could_grow = (after.trials >= before.trials) & (after.total >= before.total - ROUNDING * np.abs(before.total))
        if self._transaction.space.family == "gaussian":
            could_grow |= after.trials > before.trials
        ids = np.array([episode.row.id for episode in self._episodes], np.int64)[incoming.owners[places]].tolist()
        keys = [self._key_of(period) for period in incoming.periods[places].tolist()]
        cells = list(zip(ids, keys, incoming.arms[places].tolist(), [PEAK] * len(ids), strict=True))
        memos = memos_of(self._transaction, set(ids), [PEAK])
        peak_trials = np.array([memos[cell].trials if cell in memos else -1 for cell in cells])

        # A second file without periods could as well be another day's, unless it is said to have running totals.
        may_grow = (self._options.batch is None) & ((incoming.periods[places] != SO_FAR) | self._is_cumulative)
        is_growth = could_grow & (after.trials > peak_trials) & may_grow
        if not self._options.replace and not is_growth.all():
            place = places[~is_growth][0]
            ways = "If the file corrects the study, as after a refund, ask to `replace`"
            ways += "; if it is the older, say that it is `stale`"
            if incoming.periods[place] == SO_FAR:
                ways += "; if it has the totals so far, say that they are `cumulative`"
            if incoming.periods[place] == SO_FAR or self._options.batch is not None:
                ways += "; if it holds only new outcomes, give it a `batch` name of its own"
            raise InputError(f"{self._conflict(place)}. {ways}")
        is_peak = ~could_grow & (before.trials >= peak_trials)
        return [CountRow(*cells[row], before.at(row)) for row in np.flatnonzero(is_peak).tolist()]

    def _refuse_impossible(self, merged: Merged) -> None:
        """Refuse a cell whose period's total reward would no longer fit its trials."""
        all_sources, own, _ = self._stored
        trials = all_sources.trials + merged.wanted.trials - own.trials
        change = merged.wanted.total - own.total
        low, high = mean_range(self._transaction.space.family)
        total = all_sources.total + change
        is_doubtful = (total < low) | (total > high * np.maximum(trials, 1)) | ((trials == 0) & (total != 0))
        for place in np.flatnonzero(is_doubtful & merged.is_written & (self._incoming.periods != SO_FAR)):
            row = self._episodes[self._incoming.owners[place]].row
            period = self._incoming.names[self._keys[self._incoming.periods[place]]]
            try:
                fitted_total(
                    row.arms, self._incoming.arms[place], trials[place], all_sources.total[place], change[place], period
                )
            except InputError as error:
                raise InputError(f"episode {row.name!r}: {error}") from None

    def _refuse_impossible_totals(self, merged: Merged) -> None:
        """Refuse totals so far that would correct what came by period or record: they do not say which period."""
        trials, total, _ = merged.wanted
        low, high = mean_range(self._transaction.space.family)
        slack = ROUNDING * np.abs(self._incoming.cells.total)
        is_outside = (total + slack < low) | (total - slack > high * np.maximum(trials, 1))
        is_impossible = (trials < 0) | is_outside | ((trials == 0) & (np.abs(total) > slack))
        for place in np.flatnonzero(is_impossible & merged.is_written & (self._incoming.periods == SO_FAR)).tolist():
            raise InputError(
                f"{self._conflict(place)}. That would change outcomes that were imported by period, recorded or "
                "served, and this file does not say in which period; import it with a `period`"
            )

    def _key_of(self, period: int) -> str:
        if period == SO_FAR:
            return START
        return self._keys[period]

    def _conflict(self, place: int) -> str:
        stored = self._compared.at(place)
        given = self._incoming.cells.at(place)
        return f"{self._where(place)}: the study has {stored}, and the file {given}"

    def _where(self, place: int) -> str:
        incoming = self._incoming
        row = self._episodes[incoming.owners[place]].row
        period = ""
        if incoming.periods[place] != SO_FAR:
            period = f"period {text_of(incoming.names[self._keys[incoming.periods[place]]])!r}, "
        return f"episode {row.name!r}, {period}arm {row.arms.names[incoming.arms[place]]!r}"
