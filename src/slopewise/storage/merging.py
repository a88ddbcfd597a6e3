"""The rules by which outcomes enter a study once, and only once."""

import hashlib
from collections.abc import Iterable

import numpy as np

from slopewise.model.counts import between
from slopewise.model.errors import InputError
from slopewise.model.names import key_of, text_of
from slopewise.model.types import AnyName, Floats
from slopewise.storage.encoding import encode_name
from slopewise.storage.ledger import IMPORTED, NAMED, UNNAMED, Counts, EpisodeRow, Ledger


def batch_key(batch: AnyName) -> str:
    encode_name(batch)
    return NAMED + key_of(batch)


def check_distinct(episodes: Iterable[AnyName]) -> None:
    """Refuse names that a study cannot store, or cannot tell apart."""
    seen: dict[str, AnyName] = {}
    for name in episodes:
        encode_name(name)
        if (other := seen.setdefault(key_of(name), name)) is not name:
            raise InputError(f"two episodes, {other!r} and {name!r}, read the same, so a study cannot tell them apart")


def padded(values: list[float] | list[int], count: int) -> Floats:
    """Values by position, with zeros for arms that were added since."""
    return np.array([*values, *[0.0] * (count - len(values))], dtype=float)


def digest_of(cells: dict[int, Counts]) -> str:
    rows = sorted((arm, counts.trials, f"{counts.total:.10g}") for arm, counts in cells.items())
    return hashlib.sha256(repr(rows).encode()).hexdigest()[:16]


def add_import(
    ledger: Ledger, row: EpisodeRow, cells: dict[int, Counts], batch: AnyName, replace: bool
) -> tuple[int, bool]:
    """Add a file's counts as one batch. Returns the trials gained, and whether the same counts came in before."""
    digest, stored = digest_of(cells), ledger.cells(row, batch_key(batch))
    repeated = any(entry.endswith(digest) for entry in row.progress.imports)
    if not repeated:
        row.progress.imports = [*row.progress.imports, NAMED + digest]
    return add(ledger, row, (dict.fromkeys(stored, Counts()) if replace else {}) | cells, batch, replace), repeated


def add(ledger: Ledger, row: EpisodeRow, cells: dict[int, Counts], batch: AnyName, replace: bool) -> int:
    """Add outcomes, under a batch's name unless that is None. Returns the trials gained."""
    key = UNNAMED if batch is None else batch_key(batch)
    stored = {arm: counts for arm, counts in ledger.cells(row, key).items() if counts.trials}
    if batch is None:
        return _store(
            ledger, row, key, stored, {arm: stored.get(arm, Counts()).plus(new) for arm, new in cells.items()}
        )
    for arm, new in cells.items():
        if arm in stored and not stored[arm].same(new) and not replace:
            raise InputError(
                f"batch {text_of(batch)!r} of episode {row.name!r} already has {_said(stored[arm])} for arm "
                f"{ledger.arms.names[arm]!r}, not {_said(new)}; to overwrite it, ask to `replace`"
            )
    fresh = {arm: new for arm, new in cells.items() if replace or arm not in stored}
    return _store(ledger, row, key, stored, fresh)


def bring_up_to(ledger: Ledger, row: EpisodeRow, totals: dict[int, Counts], replace: bool) -> int:
    """Take an episode's totals so far, as a cumulative export has them. Returns the trials gained."""
    digest = digest_of(totals)
    if digest in row.progress.imports and not replace:
        return 0
    stored, imported, changed = ledger.cells(row), ledger.cells(row, IMPORTED), {}
    for arm in stored.keys() | totals.keys():
        old, new, earlier = (cells.get(arm, Counts()) for cells in (stored, totals, imported))
        if new.same(old) or (new.same(earlier) and not replace) or (arm not in totals and not replace):
            continue
        where = f"episode {row.name!r}, arm {ledger.arms.names[arm]!r}"
        where += f": the study has {_said(old)} and the import {_said(new)}"
        if not replace and not old.same(earlier) and not row.progress.cumulative:
            raise InputError(
                f"{where}, which may or may not include what was recorded directly. Give the import a `batch` "
                "name to add it, or ask to `replace` the study's totals with it"
            )
        if not replace and not _contains(ledger, new, old):
            raise InputError(
                f"{where}, so it is not the same export grown. Give the import a `batch` name to add it, "
                "or ask to `replace` the study's totals with it"
            )
        direct = _minus(old, earlier)
        if not _contains(ledger, new, direct):
            raise InputError(f"{where}, which cannot hold the {_said(direct)} that were recorded directly")
        changed[arm] = _minus(new, direct)
    if replace:  # earlier totals are then remembered as a batch's are: for a warning, and no longer to skip them
        row.progress.imports = [NAMED + entry.removeprefix(NAMED) for entry in row.progress.imports]
    row.progress.imports = [*row.progress.imports, digest]
    row.progress.cumulative |= replace
    ledger.save(row)
    return _store(ledger, row, IMPORTED, imported, changed)


def _store(ledger: Ledger, row: EpisodeRow, key: str, before: dict[int, Counts], cells: dict[int, Counts]) -> int:
    cells = {arm: counts for arm, counts in cells.items() if counts != before.get(arm)}
    gained = {arm: counts.trials - before.get(arm, Counts()).trials for arm, counts in cells.items()}
    if cells:
        state = ledger.state(row)
        for arm, trials in gained.items():
            state.take(arm, max(float(trials), 0.0), 0.0, 0.0)
        ledger.put(row, key, cells)
        ledger.save(row, state)
    return sum(gained.values())


def _contains(ledger: Ledger, whole: Counts, part: Counts) -> bool:
    """Whether more trials could have turned `part` into `whole`."""
    trials, total, slack = whole.trials - part.trials, whole.total - part.total, 1e-9 * (1 + abs(whole.total))
    if trials <= 0:
        return whole.same(part)
    family = ledger.arms.family
    return (family == "gaussian" or total >= -slack) and (family != "bernoulli" or total <= trials + slack)


def _minus(whole: Counts, part: Counts) -> Counts:
    trials, total = whole.trials - part.trials, whole.total - part.total
    if not trials:
        return Counts()
    return Counts(
        trials, total, max(whole.scatter - part.scatter - float(between(part.trials, part.total, trials, total)), 0)
    )


def _said(counts: Counts) -> str:
    return f"{counts.total:.10g} from {counts.trials:,} trials"
