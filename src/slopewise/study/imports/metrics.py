"""Taking in a file's other metrics. A memo keeps the files' share of each, apart from what was recorded or served."""

from collections.abc import Sequence

from slopewise.model.cells import EMPTY, Cell
from slopewise.model.errors import InputError
from slopewise.model.metrics import FAILED, Sums, checked_metrics
from slopewise.model.periods import START, period_key
from slopewise.study.database.counts import METRIC, ROWS, CountRow, memos_of, put_memos
from slopewise.study.database.transaction import Transaction
from slopewise.study.imports.incoming import Imported, ImportOptions


def take_metrics(transaction: Transaction, episodes: Sequence[Imported], options: ImportOptions) -> None:
    """Bring the rows' metrics up to date with the file's."""
    kinds = {name: f"{METRIC}{name} {ROWS}" for episode in episodes for name, _, _ in episode.past.log.metrics}
    shares = memos_of(transaction, [episode.row.id for episode in episodes], list(kinds.values()))
    memos = []
    for row, past, places in episodes:
        checked_metrics(dict.fromkeys(past.log.metrics.names(), 0), row.traits.limits)
        metrics = row.state.log.metrics
        for (name, key, arm), given in past.log.metrics.moved(dict(enumerate(places))).items():
            if key == START and options.batch is not None and name != FAILED:
                key = period_key(options.batch)
            share = shares.get((row.id, key, arm, kinds[name]), EMPTY)
            where = f"episode {row.name!r}, period {key!r}, arm {row.arms.names[arm]!r}, metric {name!r}"
            merged = _merged(metrics.get((name, key, arm)), share, given, options, where)
            if merged is not None:
                metrics[name, key, arm] = merged
                memos.append(CountRow(row.id, key, arm, kinds[name], Cell(given.trials, given.total)))
    put_memos(transaction, memos)


def _merged(stored: Sums | None, share: Cell, given: Sums, options: ImportOptions, where: str) -> Sums | None:
    """Return what a metric has to become, or None if it stays. `share` is what earlier files gave of it."""
    if stored is None:
        return given
    is_beside_records = options.extra and not _is_same(share, stored)
    if is_beside_records and share.is_empty:
        return stored.plus(given)
    if _is_same(share, given) and (options.extra or not options.replace):
        return None
    earlier = share if is_beside_records else stored
    if options.stale or _is_same(earlier, given):
        return None
    has_grown = (given.trials, given.total) > (earlier.trials, earlier.total)
    if not (options.replace or has_grown):
        raise InputError(
            f"{where}: the study has {earlier.total:g}, and the file {given.total:g}. If the file corrects it, ask "
            "to `replace`; if it is the older, say that it is `stale`"
        )
    if not is_beside_records:
        return given
    return stored._replace(
        trials=stored.trials + given.trials - float(share.trials), total=stored.total + given.total - float(share.total)
    )


def _is_same(one: Cell | Sums, other: Cell | Sums) -> bool:
    return bool((one.trials, one.total) == (other.trials, other.total))
