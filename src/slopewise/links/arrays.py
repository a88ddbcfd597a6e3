"""A Fleet's arguments, checked and in the layouts that its kernels are compiled for."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slopewise.compiled.jit import kernel
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.links.following import LARGEST
from slopewise.links.network import entry_at
from slopewise.model.errors import InputError

_NONE = np.zeros(0)
_ARRAY = np.ndarray
_PLAIN: dict[type, type] = {np.bool_: float, np.float64: float, np.int64: int}


def only(given: Any) -> Any:
    """The one plain number in a list or array of one, or the number itself; else NaN."""
    kind = type(given)
    if kind is list or kind is tuple:
        if len(given) != 1:
            return math.nan
        kind = type(given := given[0])
    elif kind is _ARRAY:
        if given.ndim != 1 or len(given) != 1:
            return math.nan
        kind = type(given := given.item())
    if kind is int or kind is float or kind is bool:
        return given
    if kind in _PLAIN:
        return _PLAIN[kind](given)
    return math.nan


def as_array(given: ArrayLike, what: str) -> Any:
    try:
        return np.asarray(given)
    except ValueError:
        raise InputError(f"{what} has rows of different lengths") from None


def _flat(given: ArrayLike, what: str, kinds: str, dtype: type, wanted: str) -> Any:
    values = as_array(given, what)
    if values.ndim > 1 or (values.size and values.dtype.kind not in kinds):
        raise InputError(f"{what} must be a flat array of {wanted}, not {values.dtype} of shape {values.shape}")
    flags = values.flags
    # Any other layout would be a new signature, and be compiled anew.
    fits = values.ndim == 1 and values.dtype == dtype and flags.c_contiguous and flags.writeable and flags.aligned
    if fits:
        return values
    return np.array(values, dtype, ndmin=1)


def numbers(given: ArrayLike, what: str) -> Floats:
    values: Floats = _flat(given, what, "biuf", np.float64, "numbers")
    return values


def indices(given: ArrayLike, what: str, limit: int) -> Ints:
    values: Ints = _flat(given, what, "iu", np.int64, "integers")
    if (place := first_outside(values, limit)) >= 0:
        raise InputError(f"{what}[{place}] is {values[place]}, outside 0 to {limit - 1}")
    return values


def readings(given: ArrayLike | None, what: str, count: int, gaps: bool = False) -> Floats:
    """Return one number for each of `count` ids, or one for all; empty for None. `gaps` permits NaN, for none."""
    if given is None:
        return _NONE
    values = numbers(given, what)
    if len(values) != count and np.ndim(given):
        raise InputError(f"there are {count} ids but {len(values)} values of {what}")
    if gaps:
        bad = np.abs(values) > LARGEST
        wanted = f"finite and at most {LARGEST:g} in size, or NaN"
    else:
        bad = ~(np.abs(values) <= LARGEST)
        wanted = f"finite and at most {LARGEST:g} in size"
    if bad.any():
        raise InputError(f"{what}[{bad.argmax()}] is {values[bad.argmax()]}, but must be {wanted}")
    return values


def mask_rows(allowed: ArrayLike, links: Ints, count: int) -> Bools:
    mask = as_array(allowed, "allowed")
    if mask.dtype != bool or mask.shape not in ((count,), (len(links), count)):
        raise InputError(
            f"allowed must be booleans of shape ({count},) or ({len(links)}, {count}), "
            f"not {mask.dtype} of shape {mask.shape}"
        )
    rows: Bools = np.require(mask.reshape(-1, count), requirements=("C", "W"))
    has_arm = rows.any(axis=1)
    if not has_arm.all():
        if mask.ndim == 2:
            raise InputError(f"allowed allows nothing for link {links[has_arm.argmin()]}")
        raise InputError("allowed allows nothing")
    return rows


@kernel
def first_outside(values: Ints, limit: int) -> int:
    """Return the place of the first value outside 0 to limit − 1, or −1."""
    faults = 0  # counted first, since a loop that cannot end early runs in vector registers
    for place in range(len(values)):
        faults += not 0 <= values[place] < limit
    if faults:
        for place in range(len(values)):
            if not 0 <= values[place] < limit:
                return place
    return -1


@kernel
def first_impossible(rewards: Floats, trials: Floats) -> int:
    """Return the place of the first reward that its trials cannot have given, or −1."""
    if len(trials) == 1 and trials[0] == 1:  # the usual case is checked as in `first_outside`
        faults = 0
        for place in range(len(rewards)):
            faults += not 0 <= rewards[place] <= 1
        if not faults:
            return -1
    for place in range(len(rewards)):
        sent = entry_at(trials, place)
        if not (0 <= rewards[place] <= sent <= 2.0**53 and sent == int(sent)):
            return place
    return -1
