"""A Fleet as a snapshot."""

from typing import NamedTuple

import numpy as np

from slopewise.formats.encoding import decode_arms, encode_arms
from slopewise.formats.snapshot import Snapshot, parsing, read_snapshot, write_snapshot
from slopewise.formats.transfers import decode_learned, encode_learned
from slopewise.links.budget import COLUMNS, OUT, Budget, fresh_budget
from slopewise.links.hints import Hints
from slopewise.links.light import Rates, rates_of
from slopewise.links.network import Links, counts_in, fresh_links
from slopewise.links.tracking import Tracks
from slopewise.links.tracks import decode_tracks, encode_tracks
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.history import from_counts
from slopewise.transfer.memory import Memory

# The arrays of a Fleet with a limit, and the fields that they hold.
MARGINS = {f"margins_{field}": field for field in ("means", "covariances", "offsets", "sent", "lateness", "state")}


class SavedFleet(NamedTuple):
    arms: Arms
    detect_changes: bool
    share: bool
    links: Links
    tracks: Tracks
    hints: Hints
    memory: Memory
    budget: Budget | None


def write_fleet(path: object, fleet: SavedFleet) -> None:
    links = fleet.links
    memory = fleet.memory
    transfer, arrays = encode_learned(memory.transfer)
    header = {"arms": encode_arms(fleet.arms), "detect_changes": fleet.detect_changes, "share": fleet.share}
    header |= {"finished": memory.finished, "unlearned": memory.unlearned, "transfer": transfer}
    arrays |= {
        "counts": counts_in(links.cells).swapaxes(0, 1),
        "sums": links.cells[..., 2:],
        "unforgotten": links.unforgotten,
    }
    arrays |= {"held": links.held, "hold": links.hold, "words": links.rng, "changes": links.changes}
    arrays["unprobed"] = links.unprobed
    arrays["pending"] = links.pending
    arrays |= encode_tracks(fleet.tracks, fleet.hints)
    if (budget := fleet.budget) is not None:
        header["max_failure"] = budget.limit
        arrays["accounts"] = budget.accounts
        arrays |= {name: getattr(budget.margins, field) for name, field in MARGINS.items()}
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
        links.cells[..., :2] = np.moveaxis(saved.counts("counts", arms, size)[:2], 0, 2)
        links.cells[..., 2:] = saved.array("sums", size, len(arms), 2, least=0)
        links.unforgotten[:] = saved.array("unforgotten", size, least=0)
        links.hold[:] = saved.array("hold", size)
        links.held[:] = saved.array("held", size, least=0, dtype=np.int32)
        links.changes[:] = saved.array("changes", size, least=0, dtype=np.int64)
        if saved.version > 3:
            links.unprobed[:] = saved.array("unprobed", size)
            links.pending[:] = saved.array("pending", size, len(arms), least=0)
        checks.whole(links.held.max(), "held", 0, len(arms) - 1)
        transfer = decode_learned(arms, header["transfer"], saved)
        history = from_counts(arms, saved.counts("history", arms, saved.arrays["history"].shape[1]))
        memory = Memory(history, transfer)
        memory.finished = checks.whole(header["finished"], "finished")
        memory.unlearned = float(header["unlearned"])
        detect_changes = bool(header["detect_changes"])
        share = bool(header["share"])
        tracks, hints = decode_tracks(saved, size, len(arms))
        return SavedFleet(
            arms=arms,
            detect_changes=detect_changes,
            share=share,
            links=links,
            tracks=tracks,
            hints=hints,
            memory=memory,
            budget=_budget(saved, rates_of(arms, transfer), size),
        )


def _budget(saved: Snapshot, rates: Rates, size: int) -> Budget | None:
    if "max_failure" not in saved.header:
        return None
    budget = fresh_budget(rates, size, saved.header["max_failure"])
    columns = COLUMNS if saved.version > 3 else OUT  # earlier versions did not count the choices that were out
    budget.accounts[:, :columns] = saved.array("accounts", size, columns)
    for name, field in MARGINS.items():
        getattr(budget.margins, field)[:] = saved.array(name, *getattr(budget.margins, field).shape)
    return budget


def _from_version_1(saved: Snapshot) -> None:
    header, arrays = saved
    ring = np.roll(arrays["ring"], -header["finished"], axis=0)
    for name, counts in (("history", ring[ring[:, 0].any(axis=1)]), ("counts", arrays["counts"])):
        arrays[name] = np.pad(counts.swapaxes(0, 1), ((0, 1), (0, 0), (0, 0)))
    transfer = {"method": "chain", "lipschitz": np.inf, "notes": [], "details": {}, "horizon": 0, "variance": 0}
    header |= {"unlearned": 0, "transfer": transfer}
