"""A transfer, asked at one episode's arms and features."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from slopewise.beliefs.prior import Placing
from slopewise.model.arms import MOST_COMPARED, Arms
from slopewise.model.errors import InputError, some
from slopewise.model.features import NO_FEATURES, Features, columns_of
from slopewise.model.placing import beside, in_space
from slopewise.model.transfer import (
    ChainPrior,
    CurvePrior,
    Forest,
    Jumps,
    Mixture,
    Part,
    Surfaces,
    Transfer,
    check_fits,
)
from slopewise.transfer.forest import encoded, familiarity, predict

# With features that are all known and familiar. Trusting them further gains more where they are right.
TRUST = 0.995  # the share of the learned weight that goes to what they predict
STILL_UNLIKE = 0.05  # what is left of the chance that the episode is unlike all past ones


def placed(transfer: Transfer, arms: Arms, features: Features = NO_FEATURES) -> Transfer:
    """What an episode with these arms and features inherits. It can be placed again."""
    return placed_all(transfer, [arms], [features])[0]


def placed_all(transfer: Transfer, lists: Sequence[Arms], episodes: Sequence[Features]) -> list[Transfer]:
    plain = {key: _at(transfer, arms) for key, arms in {id(arms): arms for arms in lists}.items()}
    forest, transfers = transfer.part(Forest), []
    if forest is None:
        return [plain[id(arms)][0] for arms in lists]
    table = encoded(forest.columns, columns_of(episodes), len(episodes))
    for arms, shift, known in zip(lists, predict(forest, table), familiarity(forest, table), strict=True):
        own, placing = plain[id(arms)]
        if (
            (known := 1 - (1 - known) ** 2) and placing and (mixture := own.part(Mixture))
        ):  # one strange value among many matters little
            broad, centres = (
                math.exp(mixture.log_weights[-1]) * (1 - known * (1 - STILL_UNLIKE)),
                mixture.centres.copy(),
            )
            log_weights = np.log([(1 - broad) * known * TRUST, (1 - broad) * (1 - known * TRUST), broad])
            centres[0] += placing.at_arms(shift)
            own = _with(own, mixture._replace(log_weights=log_weights, centres=centres))
        transfers.append(own)
    return transfers


def _at(transfer: Transfer, arms: Arms) -> tuple[Transfer, Placing | None]:
    check_fits(transfer, arms)
    if transfer.part(Surfaces) and transfer.space != arms.space:
        if arms.variance == 0:
            raise InputError("this transfer was learned over another space. Pass the history instead")
        transfer = replace(transfer, learned=tuple(part for part in transfer.learned if not isinstance(part, Surfaces)))
    if len(arms) > MOST_COMPARED:  # they can only be searched
        return transfer, None
    listed, prior, placing = transfer.arms, transfer.part(CurvePrior), None
    if prior is not None:
        placing = Placing(prior, _as_learned(transfer, arms))
        transfer = _with(transfer, placing.mixture(), Jumps(placing.own(prior.jumps)))
    if listed is not None and listed.names != arms.names and (transfer.rise is not None or transfer.part(ChainPrior)):
        rise, rows = None, np.array([listed.position(name) if name in listed else -1 for name in arms.names])
        if transfer.rise is not None:
            rise = np.where(np.minimum.outer(rows, rows) < 0, math.inf, transfer.rise[np.ix_(rows, rows)])
        learned = tuple(part for part in transfer.learned if not isinstance(part, ChainPrior))
        transfer = replace(transfer, rise=rise, arms=arms, learned=learned)
    return transfer, placing


def _as_learned(transfer: Transfer, arms: Arms) -> Arms:
    """The arms in the space that the transfer was learned over."""
    assert transfer.space is not None
    there = in_space(arms, transfer.space) if transfer.arms is None else beside(arms, transfer.arms)
    if there is None or len(there) < len(arms):
        raise InputError(
            f"this transfer was learned on other arms ({some(transfer.arms.names if transfer.arms else ())}), and says "
            f"nothing of {some(name for name in arms.names if not (there and name in there))}. Pass the history instead"
        )
    return there


def _with(transfer: Transfer, *parts: Part) -> Transfer:
    """A Lipschitz has no learned parts, so this is only ever a plain Transfer."""
    kinds = tuple(map(type, parts))
    return replace(transfer, learned=(*(part for part in transfer.learned if not isinstance(part, kinds)), *parts))
