"""Rows without a period stand for the whole episode so far. What they grew by goes to the latest plan's period."""

from collections import Counter
from collections.abc import Sequence
from functools import reduce

from slopewise.model.arms import mean_range
from slopewise.model.cells import EMPTY, Cell
from slopewise.model.errors import InputError
from slopewise.model.names import AnyName
from slopewise.model.periods import grown, is_unplanned
from slopewise.study.database.counts import CountRow
from slopewise.study.database.rows import EpisodeRow
from slopewise.study.imports.incoming import Imported, ImportOptions


def period_of_growth(row: EpisodeRow, earlier: Sequence[CountRow]) -> AnyName:
    """Return the period that takes the growth of an episode's totals, given its `earlier` rows of totals."""
    log = row.state.log
    if earlier and is_unplanned(log.open):
        return grown(log.count)
    return log.open


def split_over_periods(row: EpisodeRow, parts: dict[str, Cell], wanted: Cell, growing: str) -> dict[str, Cell]:
    """Return one arm's totals by period, changed so that they add up to `wanted`.

    Further trials go to the period `growing`. Any other change goes to the newest periods that can take it.
    """
    if not parts:
        return {growing: wanted}
    places = row.state.log.places
    parts = {key: parts[key] for key in sorted(parts, key=lambda key: -places.get(key, 0))}
    had = reduce(Cell.plus, parts.values())
    if wanted.trials > had.trials:
        grown_part = parts.pop(growing, EMPTY).plus(wanted.minus(had))
        parts = {growing: grown_part} | parts
        had = reduce(Cell.plus, parts.values())

    low, high = mean_range(row.arms.family)
    fewer = had.trials - wanted.trials
    change = wanted.total - had.total
    fitted = {}
    for key, part in parts.items():
        trials = max(part.trials - fewer, 0.0)
        if trials:
            total = min(max(part.total + change, low * trials), high * trials)
            fitted[key] = Cell(trials, total, part.scatter)
        else:
            total = 0.0
            fitted[key] = EMPTY
        fewer -= part.trials - trials
        change -= total - part.total
    spare = wanted.scatter - reduce(Cell.plus, fitted.values()).scatter
    for key, part in fitted.items():
        if part.trials:
            fitted[key] = part._replace(scatter=max(part.scatter + spare, 0.0))
            spare = min(part.scatter + spare, 0.0)
    return fitted


def takes_over_totals(episode: Imported, earlier: Sequence[CountRow], options: ImportOptions) -> bool:
    """Return whether a file with periods takes the place of an episode's `earlier` totals, which had none.

    Raises:
        InputError: they may or may not be the same trials, and the user has not said.
    """
    row, past, places = episode
    known = {*row.state.log.keys, *(total.period for total in earlier)}
    if options.extra or all(period.key in known for period in past.log if period.counts[:2].any()):
        return False  # each of these periods has been met before, and is judged by its rows
    theirs: Counter[int] = Counter()
    for place, trials in zip(places, past.counts[0].tolist(), strict=True):
        theirs[place] += int(trials)
    ours: Counter[int] = Counter()
    for total in earlier:
        ours[total.arm] += int(total.cell.trials)
    if options.replace and theirs >= ours:
        return True
    includes = ""
    if theirs >= ours:
        includes = "; if it includes them all, ask to `replace` them"
    raise InputError(
        f"episode {row.name!r} has {ours.total():,} trials that were imported without periods, and this "
        f"file has periods. If its trials are others, say that they are `extra`{includes}"
    )
