"""What is known of tracked links, as part of a snapshot."""

from typing import Any

import numpy as np

from slopewise.formats.snapshot import Snapshot
from slopewise.links.light import Rates
from slopewise.links.margins import VARIANCES
from slopewise.links.older import restore_older_tracks
from slopewise.links.tracking import Tracks


def encode_records(name: str, records: Any) -> dict[str, Any]:
    """Return an array for each field of some records."""
    return {f"{name}_{field}": np.asarray(records[field]) for field in records.dtype.names}


def restore_records(saved: Snapshot, name: str, records: Any, rows: Any = slice(None)) -> None:
    """Fill some rows of `records` with what `encode_records` made of those rows."""
    for field in records.dtype.names:
        records[field][rows] = saved.array(f"{name}_{field}", *records[field][rows].shape)


def encode_tracks(tracks: Tracks) -> dict[str, Any]:
    """Return the arrays to store. Only the links that are tracked have margins."""
    margins = tracks.margins
    tracked = tracks.left > 0
    arrays = {"tracks_left": tracks.left, "unprobed": tracks.unprobed, "offsets": margins.offsets[tracked]}
    arrays |= encode_records("tracks", tracks.state)
    arrays |= encode_records("filters", margins.filters[tracked])
    arrays |= encode_records("readings", margins.readings[tracked])
    arrays |= encode_records("choices", margins.choices[tracked])
    arrays |= encode_records("line", margins.line)
    return arrays


def restore_tracks(saved: Snapshot, rates: Rates | None, tracks: Tracks) -> None:
    """Fill fresh `tracks` from a snapshot. `rates` is None for rewards that have no margins."""
    if saved.version < 4:
        restore_older_tracks(saved, rates, tracks)
    else:
        _restore_latest(saved, tracks)
    _check(tracks.margins)


def _restore_latest(saved: Snapshot, tracks: Tracks) -> None:
    margins = tracks.margins
    tracks.left[:] = saved.array("tracks_left", len(tracks.left))
    tracks.unprobed[:] = saved.array("unprobed", len(tracks.left))
    tracked = tracks.left > 0
    margins.offsets[tracked] = saved.array("offsets", *margins.offsets[tracked].shape)
    restore_records(saved, "tracks", tracks.state)
    restore_records(saved, "filters", margins.filters, tracked)
    restore_records(saved, "readings", margins.readings, tracked)
    restore_records(saved, "choices", margins.choices, tracked)
    restore_records(saved, "line", margins.line)


def _check(margins: Any) -> None:
    """Refuse numbers that kernels take a root of, or use as an index, if they are negative."""
    parts = (margins.offsets[:, VARIANCES], margins.readings["count"], margins.readings["variance"])
    if any((part < 0).any() for part in parts):
        raise ValueError("a count or a variance is negative")
