"""A learned transfer, as part of a snapshot."""

from typing import Any

import numpy as np

from slopewise.formats.snapshot import Snapshot
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.transfer import ChainPrior, CurvePrior, Forest, Mixture, Part, Transfer, Typical


def encode_learned(transfer: Transfer) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its share of the header, and its arrays."""
    typical = transfer.part(Typical) or Typical()
    header: dict[str, Any] = {"method": transfer.method, "lipschitz": transfer.lipschitz, "notes": transfer.notes}
    header |= {"details": dict(transfer.details), "horizon": typical.horizon, "variance": typical.variance}
    arrays: dict[str, Any] = {} if transfer.rise is None else {"rise": transfer.rise}
    if chain := transfer.part(ChainPrior):
        arrays["chain"] = chain.chain
    if prior := transfer.part(CurvePrior):
        log_weights, centres, factors, nuggets = prior.mixture
        arrays |= {"prior_log_weights": log_weights, "prior_centres": centres}
        arrays |= {"prior_factors": factors, "prior_nuggets": nuggets, "prior_jumps": prior.jumps}
    if forest := transfer.part(Forest):
        header["forest_columns"] = forest.columns
        arrays |= {"forest_roots": forest.roots, "forest_tests": forest.tests, "forest_thresholds": forest.thresholds}
        arrays |= {"forest_values": forest.values, "forest_shapes": forest.shapes, "forest_ranges": forest.ranges}
    return header, arrays


def decode_learned(arms: Arms, header: dict[str, Any], saved: Snapshot) -> Transfer:
    count, array = len(arms), saved.array
    parts: list[Part] = [Typical(*(checks.number(header[name], name, 0) for name in ("horizon", "variance")))]
    if "chain" in saved.arrays:
        parts.append(ChainPrior(array("chain", 3, count)))
    if "prior_factors" in saved.arrays:
        size, _, rank = saved.arrays["prior_factors"].shape
        centres, nuggets = array("prior_centres", size, count), array("prior_nuggets", size, count, least=0)
        mixture = Mixture(array("prior_log_weights", size), centres, array("prior_factors", size, count, rank), nuggets)
        parts.append(CurvePrior(mixture, array("prior_jumps", count, least=0) if saved.is_current else np.zeros(count)))
    if "forest_columns" in header:
        parts.append(_forest(count, header["forest_columns"], saved))
    rise = array("rise", count, count, finite=False) if "rise" in saved.arrays else None
    notes = tuple(header["notes"])
    return Transfer(header["method"], float(header["lipschitz"]), rise, arms, notes, header["details"], tuple(parts))


def _forest(arms: int, columns: list[list[Any]], saved: Snapshot) -> Forest:
    (nodes, rank), trees = saved.arrays["forest_values"].shape, len(saved.arrays["forest_roots"])
    roots, tests = (
        saved.array("forest_roots", trees, least=0, dtype=np.int64),
        saved.array("forest_tests", nodes, 4, least=0, dtype=np.int64),
    )
    if (
        max(roots.max(), tests[:, 1:].max()) >= nodes
        or tests[:, 0].max() >= len(columns)
        or (np.arange(nodes) > tests[:, 1:].T).any()
    ):
        raise ValueError("a tree leads nowhere")
    arrays = (
        saved.array("forest_thresholds", nodes),
        saved.array("forest_values", nodes, rank),
        saved.array("forest_shapes", rank, arms),
    )
    return Forest(
        tuple((name, text) for name, text in columns),
        saved.array("forest_ranges", len(columns), 3),
        roots,
        tests,
        *arrays,
    )
