"""What is known of tracked links, as part of a snapshot."""

from typing import Any

import numpy as np

from slopewise.formats.snapshot import Snapshot
from slopewise.links.hints import BINS, LOW, MOST_BLUR, PLACE, REACH, Hints, no_hints
from slopewise.links.tracking import Tracks, fresh_tracks


def encode_tracks(tracks: Tracks, hints: Hints) -> dict[str, Any]:
    scale = hints.scale if np.isfinite(hints.scale[LOW]) else np.zeros(0)
    arrays = {"tracks_left": tracks.left, "tracks_recent": tracks.recent, "tracks_state": tracks.state}
    return arrays | {"hints_counts": hints.counts, "hints_scale": scale}


def decode_tracks(saved: Snapshot, links: int, arms: int) -> tuple[Tracks, Hints]:
    """Return a snapshot's tracks and hints; fresh ones for version 1, which tracked no link."""
    tracks = fresh_tracks(links, arms)
    hints = no_hints(arms)
    if saved.version > 1:
        tracks.left[:] = saved.array("tracks_left", links)
        tracks.state[:] = saved.array("tracks_state", *tracks.state.shape)
        tracks.recent[:] = saved.array("tracks_recent", *tracks.recent.shape, least=0)
        hints.counts[:] = saved.array("hints_counts", *hints.counts.shape, least=0)
        if saved.arrays["hints_scale"].size:
            hints.scale[:] = saved.array("hints_scale", len(hints.scale))
        if tracks.state[:, PLACE].max() >= BINS or tracks.state[:, REACH].max() > MOST_BLUR:
            raise ValueError("a reading is off the scale")
    return tracks, hints
