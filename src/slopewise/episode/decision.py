"""A decision, and the limits that it has to keep to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.types import Bools, Floats, Ints, Name

PASSED_OVER, FLOOR, CAPPED, NOT_OFFERED = range(4, 8)  # reasons beyond a policy's own


@dataclass(frozen=True)
class Decision:
    """Trials for each arm; one choice is a decision of one trial. Arrays are `(K,)`."""

    trials: Ints
    reasons: Ints
    excluded: Bools  # by the caller, who thereby also kept them from being the winner
    floor: int = 0  # the least trials of an arm on offer
    favourite: int | None = None  # the arm that looked best at the time

    @property
    def probabilities(self) -> Floats:
        """The chance that one of its trials goes to each arm."""
        return np.asarray(self.trials / max(self.trials.sum(), 1))


def reasons_of(picked: Ints, offered: Bools, capped: Bools, floor: int) -> Ints:
    """`picked` is the policy's last reason for each arm, or −1 where it never chose it."""
    unpicked = FLOOR if floor else PASSED_OVER
    return np.where(offered, np.where(capped, CAPPED, np.where(picked < 0, unpicked, picked)), NOT_OFFERED)


def limits(
    arms: Arms, n: int, min_share: float, max_share: float, caps: Mapping[Name, int] | None, allowed: Bools
) -> tuple[int, Ints]:
    """The floor for every allowed arm and each arm's cap, in trials. Refuses limits that cannot all be met."""
    count = int(allowed.sum())
    n, min_share = checks.whole(n, "n"), checks.number(min_share, "min_share", 0, 1)
    if min_share * count > 1 + 1e-9:
        raise InputError(f"min_share {min_share:g} for each of {count} arms is more than the whole")
    floor = min(math.ceil(min_share * n - 1e-9), n // count)
    ceiling = math.floor(checks.number(max_share, "max_share", 0, 1) * n + 1e-9)
    if max_share * count >= 1 - 1e-9:  # only rounding stands in the way
        ceiling = max(ceiling, -(-n // count))
    most = np.where(allowed, ceiling, 0)
    if caps is not None and not isinstance(caps, Mapping):
        raise InputError(f"caps must map arms to their most trials, not {caps!r}")
    for name, cap in (caps or {}).items():
        arm = arms.position(name)
        most[arm] = min(most[arm], checks.whole(cap, f"the cap of arm {name!r}"))
    if (tight := allowed & (most < floor)).any():
        arm = int(tight.argmax())
        raise InputError(f"arm {arms.names[arm]!r} is capped at {most[arm]} trials, but min_share asks for {floor}")
    if most.sum(dtype=float) < n:
        raise InputError(f"the caps leave room for {most.sum():,} trials, not {n:,}")
    return floor, most
