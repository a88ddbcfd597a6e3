"""A learned transfer, as part of a snapshot."""

import math
from typing import Any

import numpy as np

from slopewise.formats.encoding import decode_arms, decode_name, decode_space, encode_arms, encode_name, encode_space
from slopewise.formats.snapshot import Snapshot
from slopewise.inference.basis import BROAD_LEVEL
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.transfer import (
    ChainPrior,
    CurvePrior,
    Forest,
    Mixture,
    Part,
    PeriodEffects,
    SalesPrior,
    Scored,
    Surfaces,
    Transfer,
    Typical,
    known_effects,
)

SALES = "sales_"  # before the names of the arrays of the prior over ordinary sales


def encode_learned(transfer: Transfer) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a transfer's entries for a snapshot's header, and its arrays."""
    typical = transfer.part(Typical) or Typical()
    space = transfer.space
    header: dict[str, Any] = {"method": transfer.method, "lipschitz": transfer.lipschitz, "notes": transfer.notes}
    header |= {"details": dict(transfer.details), "horizon": typical.horizon, "variance": typical.variance}
    header |= {"effects": dict(known_effects(transfer)), "space": space and encode_space(space)}
    header["arms"] = transfer.arms and encode_arms(transfer.arms, space)
    arrays: dict[str, Any] = {}
    if transfer.rise is not None:
        arrays["rise"] = transfer.rise
    if chain := transfer.part(ChainPrior):
        arrays["chain"] = chain.chain
    if prior := transfer.part(CurvePrior):
        own_header, own_arrays = _encode_prior(prior)
        header |= own_header
        arrays |= own_arrays
    if sales := transfer.part(SalesPrior):
        own_header, own_arrays = _encode_prior(sales.curves)
        header["sales"] = own_header | {"weight": sales.weight}
        arrays |= {SALES + name: values for name, values in own_arrays.items()}
    if forest := transfer.part(Forest):
        header["forest_columns"] = forest.columns
        arrays |= {"forest_roots": forest.roots, "forest_tests": forest.tests, "forest_thresholds": forest.thresholds}
        arrays |= {"forest_values": forest.values, "forest_shapes": forest.shapes, "forest_ranges": forest.ranges}
    if surfaces := transfer.part(Surfaces):
        header["scored"] = [[own.name, own.best.tolist(), own.keys, dict(own.features)] for own in surfaces.episodes]
        for place, own in enumerate(surfaces.episodes):
            arrays[f"scored_{place}"] = np.column_stack([own.scores, own.points])
    return header, arrays


def _encode_prior(prior: CurvePrior) -> tuple[dict[str, Any], dict[str, Any]]:
    log_weights, centres, factors, nuggets = prior.learned
    arrays = {"prior_log_weights": log_weights, "prior_centres": centres, "prior_factors": factors}
    arrays |= {"prior_nuggets": nuggets, "prior_jumps": prior.jumps, "prior_anchors": prior.anchors}
    arrays |= {"prior_offsets": prior.offsets, "prior_spares": prior.nuggets}
    return {"sites": list(map(encode_name, prior.sites)), "broad": prior.broad}, arrays


def decode_learned(arms: Arms | None, header: dict[str, Any], saved: Snapshot) -> Transfer:
    """Return the transfer in a snapshot. Before version 3, that was over the snapshot's one list of `arms`."""
    space = arms.space if arms else None
    array = saved.array
    if saved.version > 2:
        space = header["space"] and decode_space(header["space"])
        arms = header["arms"] and decode_arms(header["arms"], space)
    count = len(arms or ())
    figures = (checks.number(header.get(name, 0), name, 0) for name in ("horizon", "variance"))
    parts: list[Part] = [Typical(*figures)]
    if effects := header.get("effects"):
        parts.append(PeriodEffects({key: checks.number(effect, "an effect") for key, effect in effects.items()}))
    if "chain" in saved.arrays:
        parts.append(ChainPrior(array("chain", 3, count)))
    if "prior_factors" in saved.arrays:
        prior = _prior(arms, header, saved)
        parts.append(prior)
        if "forest_columns" in header:
            parts.append(_forest(len(prior.sites), header["forest_columns"], saved))
    if "sales" in header:
        own = {name.removeprefix(SALES): values for name, values in saved.arrays.items() if name.startswith(SALES)}
        curves = _prior(arms, header["sales"], saved._replace(arrays=own))
        parts.append(SalesPrior(curves, checks.number(header["sales"]["weight"], "the weight of sales", 0)))
    if "scored" in header:
        parts.append(_surfaces(header["scored"], saved))
    rise = None
    if "rise" in saved.arrays:
        rise = array("rise", count, count, finite=False)
    notes = tuple(header["notes"])
    slope = float(header["lipschitz"])
    return Transfer(
        method=header["method"],
        lipschitz=slope,
        rise=rise,
        arms=arms,
        notes=notes,
        details=header["details"],
        learned=tuple(parts),
        space=space,
    )


def _surfaces(stored: list[list[Any]], saved: Snapshot) -> Surfaces:
    episodes = []
    for place, (name, best, keys, features) in enumerate(stored):
        array_name = f"scored_{place}"
        table = saved.array(array_name, *saved.arrays[array_name].shape)  # a row is a score, and then its point
        episodes.append(
            Scored(
                name=name, points=table[:, 1:], best=np.array(best), keys=keys, scores=table[:, 0], features=features
            )
        )
    return Surfaces(tuple(episodes))


def _prior(arms: Arms | None, header: dict[str, Any], saved: Snapshot) -> CurvePrior:
    (size, count, rank) = saved.arrays["prior_factors"].shape
    array = saved.array
    centres = array("prior_centres", size, count)
    nuggets = array("prior_nuggets", size, count, least=0)
    mixture = Mixture(array("prior_log_weights", size), centres, array("prior_factors", size, count, rank), nuggets)
    if saved.version > 1:
        jumps = array("prior_jumps", count, least=0)
    else:
        jumps = np.zeros(count)
    if saved.version > 2:
        sites = list(map(decode_name, header["sites"]))
        anchors = saved.arrays["prior_anchors"]
        weight, centre, scale = checks.array(header["broad"], "broad").tolist()
        anchors = array("prior_anchors", *anchors.shape)
        offsets = array("prior_offsets", count)
        spares = array("prior_spares", size, least=0)
    else:  # the arms were the sites, and the broad part came last
        assert arms is not None
        sites = list(arms.sites)
        if arms.points is None:
            anchors = np.zeros((count, 0))
        else:
            anchors = np.array(arms.points)
        weight = mixture.log_weights[-1]
        centre = centres[-1, 0]
        scale = abs(mixture.factors[-1, 0, 0]) / math.sqrt(BROAD_LEVEL)
        mixture = Mixture(*(part[:-1] for part in mixture))
        offsets = np.zeros(count)
        spares = nuggets[:-1].mean(axis=1)
    if len(sites) != count or not 0 < len(anchors) <= count:
        raise ValueError("the sites do not fit")
    numbers = {site: number for number, site in enumerate(sites)}
    return CurvePrior(
        sites=numbers,
        anchors=anchors,
        learned=mixture,
        offsets=offsets,
        nuggets=spares,
        broad=(weight, centre, scale),
        jumps=jumps,
    )


def _forest(arms: int, columns: list[list[Any]], saved: Snapshot) -> Forest:
    (nodes, rank) = saved.arrays["forest_values"].shape
    trees = len(saved.arrays["forest_roots"])
    roots = saved.array("forest_roots", trees, least=0, dtype=np.int64)
    tests = saved.array("forest_tests", nodes, 4, least=0, dtype=np.int64)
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
