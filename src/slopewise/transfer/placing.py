"""Placing a transfer: evaluating what was learned at one episode's arms and features."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.inference.batches import batches
from slopewise.inference.prior import Placing
from slopewise.model.arms import MOST_COMPARED, Arms
from slopewise.model.errors import InputError, some
from slopewise.model.features import NO_FEATURES, Features, columns_of
from slopewise.model.names import Name
from slopewise.model.placing import beside, in_space
from slopewise.model.transfer import (
    ChainPrior,
    CurvePrior,
    Forest,
    Jumps,
    Mixture,
    Part,
    SalesPrior,
    Surfaces,
    Transfer,
    check_fits,
)
from slopewise.transfer.forest import encoded, familiarity, predicted_weights
from slopewise.transfer.ladders import in_frame, rungs_among

# With features that are all known and familiar. Trusting them further gains more where they are right.
TRUST = 0.995  # the share of the learned weight that goes to what they predict
STILL_UNLIKE = 0.05  # what is left of the chance that the episode is unlike all past ones


def placed(transfer: Transfer, arms: Arms, features: Features = NO_FEATURES) -> Transfer:
    """Return what an episode with these arms and features inherits. The result can be placed again."""
    return placed_all(transfer, [arms], [features])[0]


def placed_all(transfer: Transfer, lists: Sequence[Arms], episodes: Sequence[Features]) -> list[Transfer]:
    """Return `placed` for many episodes. Those with the same arms and no features get the same object."""
    forest = transfer.part(Forest)
    if forest is None:
        distinct = list({id(arms): arms for arms in lists}.values())
        by_arms = dict(zip(map(id, distinct), _placed_at(transfer, distinct, None), strict=True))
        return [by_arms[id(arms)] for arms in lists]
    return _placed_at(transfer, lists, encoded(forest.columns, columns_of(episodes), len(episodes)))


def _placed_at(transfer: Transfer, lists: Sequence[Arms], features: Floats | None) -> list[Transfer]:
    """Return the transfer placed at each list of arms. `features` has a row for each, in the forest's columns."""
    transfers = [_fitted_to(transfer, arms) for arms in lists]
    prior = transfer.part(CurvePrior)
    forest = transfer.part(Forest)
    if prior is None:
        return transfers
    frame = transfer.details.get("prices_relative_to")
    rungs = None
    if frame:
        rungs = rungs_among(prior.sites)
    for places in batches((len(arms), len(arms) * len(prior.anchors)) for arms in lists):
        if len(lists[places[0]]) > MOST_COMPARED:  # they can only be searched
            continue
        as_learned = [_as_learned(transfer, lists[place]) for place in places]
        if rungs is not None:
            as_learned = [in_frame(arms, str(frame), rungs) for arms in as_learned]
        placing = Placing(prior, as_learned)
        mixtures = placing.mixture()
        if forest is not None and features is not None:
            _follow_features(mixtures, placing, forest, features[places])
        jumps = map(Jumps, placing.own(prior.jumps))
        for place, mixture, own_jumps in zip(places, map(Mixture, *mixtures), jumps, strict=True):
            transfers[place] = _with_parts(transfers[place], mixture, own_jumps)
        sales = transfer.part(SalesPrior)
        if sales:
            for place, mixture in zip(places, map(Mixture, *Placing(sales.curves, as_learned).mixture()), strict=True):
                transfers[place] = _with_parts(transfers[place], sales._replace(placed=mixture))
    return transfers


def _follow_features(mixtures: Mixture, placing: Placing, forest: Forest, features: Floats) -> None:
    """Move the first component to the forest's prediction, and weight it by how familiar the features are."""
    known = 1 - (1 - familiarity(forest, features)) ** 2  # one strange value among many matters little
    rows = np.flatnonzero(known)
    known = known[rows]
    broad = np.exp(mixtures.log_weights[rows, -1]) * (1 - known * (1 - STILL_UNLIKE))
    weights = [(1 - broad) * known * TRUST, (1 - broad) * (1 - known * TRUST), broad]
    mixtures.log_weights[rows] = np.log(np.column_stack(weights))
    mixtures.centres[rows, 0] += shifts_at(placing, forest, features)[rows]


def shifts_at(placing: Placing, forest: Forest, features: Floats) -> Floats:
    """Return `(E, K)` how far the forest expects each episode's arms to lie from the usual curve."""
    return np.asarray(np.einsum("ekr,er->ek", placing.at_arms(forest.shapes.T), predicted_weights(forest, features)))


def _fitted_to(transfer: Transfer, arms: Arms) -> Transfer:
    """Return the transfer without the parts that do not suit these arms, and with any rise bounds in their order."""
    check_fits(transfer, arms)
    if transfer.part(Surfaces) and transfer.space != arms.space:
        if arms.variance == 0:
            raise InputError("this transfer was learned over another space. Pass the history instead")
        transfer = replace(transfer, learned=tuple(part for part in transfer.learned if not isinstance(part, Surfaces)))
    listed = transfer.arms
    goes_by_position = transfer.rise is not None or transfer.part(ChainPrior)
    if listed is None or listed.names == arms.names or not goes_by_position or len(arms) > MOST_COMPARED:
        return transfer
    rise = None
    if transfer.rise is not None:
        rows = np.array([_position_in(listed, name) for name in arms.names])
        rise = np.where(np.minimum.outer(rows, rows) < 0, math.inf, transfer.rise[np.ix_(rows, rows)])
    learned = tuple(part for part in transfer.learned if not isinstance(part, ChainPrior))
    return replace(transfer, rise=rise, arms=arms, learned=learned)


def _position_in(arms: Arms, name: Name) -> int:
    """Return the position of the arm of this name, or −1 if there is none."""
    if name in arms:
        return arms.position(name)
    return -1


def _as_learned(transfer: Transfer, arms: Arms) -> Arms:
    """The arms in the space that the transfer was learned over."""
    assert transfer.space is not None
    if transfer.arms is None:
        located: Arms | None = in_space(arms, transfer.space)
    else:
        located = beside(arms, transfer.arms)
    if located is None or len(located) < len(arms):
        learned_on = transfer.arms.names if transfer.arms else ()
        missing = (name for name in arms.names if not (located and name in located))
        raise InputError(
            f"this transfer was learned on other arms ({some(learned_on)}), and says "
            f"nothing of {some(missing)}. Pass the history instead"
        )
    return located


def _with_parts(transfer: Transfer, *parts: Part) -> Transfer:
    """Return the transfer with these parts in place of any of the same types.

    A Lipschitz has no learned parts, so this is only ever given a plain Transfer.
    """
    kinds = tuple(map(type, parts))
    return replace(transfer, learned=(*(part for part in transfer.learned if not isinstance(part, kinds)), *parts))
