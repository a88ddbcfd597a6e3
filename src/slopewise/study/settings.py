"""Changing what an episode of a study has of its own."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from slopewise.compiled.types import Floats
from slopewise.model.arms import Arms, mask_of, payoff_from
from slopewise.model.errors import InputError, unknown
from slopewise.model.features import checked_features
from slopewise.study.database.rows import EpisodeRow, Traits, encode_traits
from slopewise.study.outlook import offered_by


def revise(arms: Arms, row: EpisodeRow, given: Mapping[str, Any]) -> bool:
    """Take in the options of `Study.episode`, and say whether anything changed. None leaves one as it was."""
    payoff, allowed, features, control = before = row.traits
    try:
        if not isinstance(given, Mapping):
            raise InputError(f"its options must be a mapping, not {given!r}")
        for option in given.keys() - {*Traits._fields, "open"}:
            raise unknown("option", option, [*Traits._fields, "open"])
        if given.get("payoff") is not None:
            payoff = overlaid(payoff, payoff_from(arms, given["payoff"]))
        if (mask := mask_of(arms, given.get("allowed"))) is not None:
            allowed = tuple(np.flatnonzero(mask).tolist())
        if given.get("control") is not None:
            control = arms.position(given["control"])
        if control is not None and allowed is not None and control not in allowed:
            raise InputError(f"its control, {arms.names[control]!r}, is not among its allowed arms")
        traits = Traits(payoff, allowed, {**features, **checked_features(given.get("features"))}, control)
        if control is not None and not offered_by(arms, np.ones(len(arms), np.bool_), traits)[control]:
            raise InputError(f"its control, {arms.names[control]!r}, has no payoff, as its other arms have")
        row.traits = traits
    except InputError as error:
        raise InputError(f"episode {row.name!r}: {error}") from None
    if woken := (row.dormant or row.closed) and bool(given.get("open")):
        row.dormant = row.closed = False
    return woken or encode_traits(row.traits) != encode_traits(before)


def overlaid(old: Floats | None, new: Floats) -> Floats:
    return new if old is None else np.where(np.isnan(new), old, new)
