"""A Fleet as a snapshot."""

from typing import NamedTuple

import numpy as np

from slopewise.formats.encoding import decode_arms, encode_arms
from slopewise.formats.snapshot import Snapshot, parsing, read_snapshot, write_snapshot
from slopewise.formats.transfers import decode_learned, encode_learned
from slopewise.links.budget import Budget, fresh_budget, is_limited
from slopewise.links.light import rates_of
from slopewise.links.network import COUNTS, Links, counts_in, fresh_links
from slopewise.links.older import restore_older_accounts
from slopewise.links.stored import encode_records, encode_tracks, restore_records, restore_tracks
from slopewise.links.tracking import Tracks, fresh_tracks
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.history import from_counts
from slopewise.transfer.memory import Memory


class SavedFleet(NamedTuple):
    arms: Arms
    detect_changes: bool
    share: bool
    links: Links
    tracks: Tracks
    memory: Memory
    budget: Budget


def write_fleet(path: object, fleet: SavedFleet) -> None:
    links = fleet.links
    memory = fleet.memory
    transfer, arrays = encode_learned(memory.transfer)
    header = {"arms": encode_arms(fleet.arms), "detect_changes": fleet.detect_changes, "share": fleet.share}
    header |= {"finished": memory.finished, "unlearned": memory.unlearned, "transfer": transfer}
    arrays |= {
        "counts": counts_in(links.cells).swapaxes(0, 1),
        "sums": links.cells[..., COUNTS:],
        "unforgotten": links.unforgotten,
    }
    arrays |= {"held": links.held, "hold": links.hold, "words": links.rng, "changes": links.changes}
    arrays["pending"] = links.pending
    arrays |= encode_tracks(fleet.tracks)
    if is_limited(fleet.budget):
        header["max_failure"] = fleet.budget.limit
        arrays |= encode_records("accounts", fleet.budget.accounts)
    write_snapshot(path, "fleet", header, arrays | {"history": memory.history().counts})


def read_fleet(path: object) -> SavedFleet:
    saved = read_snapshot(path, "fleet")
    with parsing(path, "fleet"):
        if saved.header["version"] == 1:
            _from_version_1(saved)
        header = saved.header
        size = len(saved.arrays["held"])
        arms = decode_arms(header["arms"])
        links = fresh_links(saved.array("words", size, dtype=np.uint64), len(arms))
        links.cells[..., :COUNTS] = np.moveaxis(saved.counts("counts", arms, size)[:2], 0, 2)
        links.cells[..., COUNTS:] = saved.array("sums", size, len(arms), 2, least=0)
        links.unforgotten[:] = saved.array("unforgotten", size, least=0)
        links.hold[:] = saved.array("hold", size)
        links.held[:] = saved.array("held", size, least=0, dtype=np.int32)
        links.changes[:] = saved.array("changes", size, least=0, dtype=np.int64)
        if saved.version > 3:
            links.pending[:] = saved.array("pending", size, len(arms), least=0)
        checks.whole(links.held.max(), "held", 0, len(arms) - 1)
        transfer = decode_learned(arms, header["transfer"], saved)
        history = from_counts(arms, saved.counts("history", arms, saved.arrays["history"].shape[1]))
        memory = Memory(history, transfer)
        memory.finished = checks.whole(header["finished"], "finished")
        memory.unlearned = float(header["unlearned"])
        detect_changes = bool(header["detect_changes"])
        share = bool(header["share"])
        tracks = fresh_tracks(arms, size, detect_changes)
        restore_tracks(saved, rates_of(arms, transfer), tracks)
        return SavedFleet(
            arms=arms,
            detect_changes=detect_changes,
            share=share,
            links=links,
            tracks=tracks,
            memory=memory,
            budget=_budget(saved, arms, size),
        )


def _budget(saved: Snapshot, arms: Arms, size: int) -> Budget:
    budget = fresh_budget(size, saved.header.get("max_failure"), arms.goal)
    if is_limited(budget) and saved.version < 4:
        restore_older_accounts(saved, budget.accounts)
    elif is_limited(budget):
        restore_records(saved, "accounts", budget.accounts)
    return budget


def _from_version_1(saved: Snapshot) -> None:
    header, arrays = saved
    ring = np.roll(arrays["ring"], -header["finished"], axis=0)
    for name, counts in (("history", ring[ring[:, 0].any(axis=1)]), ("counts", arrays["counts"])):
        arrays[name] = np.pad(counts.swapaxes(0, 1), ((0, 1), (0, 0), (0, 0)))
    transfer = {"method": "chain", "lipschitz": np.inf, "notes": [], "details": {}, "horizon": 0, "variance": 0}
    header |= {"unlearned": 0, "transfer": transfer}
