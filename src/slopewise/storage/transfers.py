"""A learned transfer, as part of a snapshot."""

from typing import Any

from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.transfer import ChainPrior, CurvePrior, Mixture, Part, Transfer, Typical
from slopewise.storage.snapshot import Snapshot


def encode_learned(transfer: Transfer) -> tuple[dict[str, Any], dict[str, Any]]:
    """Its share of the header, and its arrays."""
    typical = transfer.part(Typical) or Typical()
    header = {"method": transfer.method, "lipschitz": transfer.lipschitz, "notes": transfer.notes}
    header |= {"details": dict(transfer.details), "horizon": typical.horizon, "variance": typical.variance}
    arrays = {} if transfer.rise is None else {"rise": transfer.rise}
    if chain := transfer.part(ChainPrior):
        arrays["chain"] = chain.chain
    if prior := transfer.part(CurvePrior):
        log_weights, centres, factors, nuggets = prior.mixture
        arrays |= {"prior_log_weights": log_weights, "prior_centres": centres}
        arrays |= {"prior_factors": factors, "prior_nuggets": nuggets}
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
        parts.append(CurvePrior(mixture))
    rise = array("rise", count, count, finite=False) if "rise" in saved.arrays else None
    notes = tuple(header["notes"])
    return Transfer(header["method"], float(header["lipschitz"]), rise, arms, notes, header["details"], tuple(parts))
