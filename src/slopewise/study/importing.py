"""Bringing a History into a study."""

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.episode.past import pasts_of, rows_of
from slopewise.model.arms import has_payoffs, revised
from slopewise.model.errors import InputError
from slopewise.model.history import History, payoffs_of, recast
from slopewise.model.names import AnyName
from slopewise.model.pooling import pooled
from slopewise.study import roster
from slopewise.study.database.transaction import Transaction
from slopewise.study.recording import Intake, cells_of
from slopewise.study.settings import revise


def store_history(
    transaction: Transaction, history: History, batch: AnyName, replace: bool, add_arms: bool
) -> tuple[int, list[AnyName]]:
    """The trials gained, and the episodes whose counts had come in before."""
    if has_payoffs(history.arms) and not has_payoffs(transaction.arms):  # a catalogue, whose products have their own
        payoffs, history = payoffs_of(history), recast(history, revised(history.arms, payoff=None))
        history.payoffs = payoffs
    places = np.array(_places(transaction, history, add_arms))
    arms = transaction.arms

    def placed(counts: Floats) -> Floats:
        """Two spellings of an arm may have one place."""
        whole = np.zeros((*counts.shape[:2], len(arms)))
        whole[..., : places.max() + 1] = pooled(counts.swapaxes(1, 2), places).swapaxes(1, 2)
        return whole

    ours = history if history.arms.names == arms.names else recast(history, arms, placed)
    rows, pasts = transaction.named(history.episodes, add=True, dormant=batch is None), pasts_of(ours)
    changed = []
    for row, past in zip(rows, pasts, strict=True) if history.features or history.payoffs is not None else ():
        own = [] if past.payoff is None else zip(places.tolist(), past.payoff.tolist(), strict=True)
        payoff = {arms.names[place]: value for place, value in own if value == value}
        features = {name: value for name, value in past.features.items() if value is not None}
        if revise(arms, row, {"payoff": payoff or None, "features": features}):
            changed.append(row)
    transaction.save(changed, taught=True)
    slices = [
        [(name if past.log.count else None, cells_of(counts)) for name, counts in rows_of(past)] for past in pasts
    ]
    intake = Intake(transaction, rows, batch, replace, {name for own in slices for name, _ in own}, importing=True)
    again = intake.bring_up_to(slices) if batch is None else intake.add_imports(slices)
    return intake.finish(), again


def _places(transaction: Transaction, history: History, add_arms: bool) -> list[int]:
    """Where each of a history's arms stands in the study."""
    theirs, places = history.arms, []
    if theirs.family != transaction.arms.family:
        raise InputError(f"the history has {theirs.family} rewards, but the study has {transaction.arms.family}")
    if history.squares is None and theirs.variance is not None and transaction.arms.variance is None:
        raise InputError("the study estimates its Gaussian variance, so the history needs `squares`")
    paid = has_payoffs(theirs)
    for i, name in enumerate(theirs.names):
        place = roster.find(transaction.arms, name)
        if place is None:
            if not add_arms:
                raise InputError(f"arm {name!r} is not in the study; add it first, or import with `add_arms`")
            coords = None if theirs.coords is None or transaction.arms.coords is None else theirs.coords[i]
            arms = roster.with_arm(
                transaction.arms, name, coords, theirs.payoff[i] if paid else None, theirs.groups and theirs.groups[i]
            )
            place = len(transaction.arms)
            transaction.set_arms(arms, np.append(transaction.active, True))
        elif (
            paid
            and history.payoffs is None
            and not np.isclose(theirs.payoff[i], transaction.arms.payoff[place], rtol=1e-9, atol=0)
        ):
            raise InputError(
                f"arm {name!r} has a payoff of {theirs.payoff[i]:g}, but {transaction.arms.payoff[place]:g} in the study"
            )
        places.append(place)
    return places
