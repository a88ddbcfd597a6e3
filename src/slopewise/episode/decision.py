"""A decision, and the limits that it has to keep to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.names import Name

# Reasons beyond a policy's own.
PASSED_OVER, FLOOR, CAPPED, NOT_OFFERED, HOLDOUT, WITHDRAWN, OVER_LIMIT, ADDED = range(4, 12)


class Guards(NamedTuple):
    """The safeguards of an episode's splits. Each stays in force until a split is asked for with another."""

    min_share: float = 0.0
    max_share: float = 1.0
    holdout: float = 0.0
    max_loss: float | None = None


@dataclass(frozen=True)
class Decision:
    """Trials for each arm; one choice is a decision of one trial. Arrays are `(K,)`."""

    trials: Ints
    reasons: Ints
    excluded: Bools  # by the caller, who thereby also kept them from being the winner
    floor: int = 0  # the least trials of an arm on offer
    favourite: int | None = None  # the arm that looked best at the time
    guards: Guards | None = None  # None for a single choice
    caps: list[list[int]] | None = None  # arms and their most trials; None if the traffic is not to be held against it

    @property
    def probabilities(self) -> Floats:
        """The chance that one of its trials goes to each arm."""
        return np.asarray(self.trials / max(self.trials.sum(), 1))

    def over(self, arms: int) -> "Decision":
        """With the arms that were added since."""
        more = (0, arms - len(self.trials))
        reasons = np.pad(self.reasons, more, constant_values=ADDED)
        return replace(self, trials=np.pad(self.trials, more), reasons=reasons, excluded=np.pad(self.excluded, more))


def reasons_of(picked: Ints, offered: Bools, capped: Bools, floor: int) -> Ints:
    """`picked` is the policy's last reason for each arm, or −1 where it never chose it."""
    unpicked = FLOOR if floor else PASSED_OVER
    return np.where(offered, np.where(capped, CAPPED, np.where(picked < 0, unpicked, picked)), NOT_OFFERED)


class Request(NamedTuple):
    """A batch to share out. A safeguard that is None stays as it was."""

    n: int
    min_share: float | None = None
    max_share: float | None = None
    holdout: float | None = None
    max_loss: float | None = None
    caps: Mapping[Name, int] | None = None


def guards_of(request: Request, standing: Guards) -> Guards:
    """An infinite `max_loss` is none."""
    given = {
        name: checks.number(value, name, 0, math.inf if name == "max_loss" else 1, finite=False)
        for name in Guards._fields
        if (value := getattr(request, name)) is not None
    }
    guards = standing._replace(**given)
    return guards._replace(max_loss=None) if guards.max_loss == math.inf else guards


def bounds_of(
    arms: Arms, request: Request, guards: Guards, control: int | None, offered: Bools
) -> tuple[int, Ints, Ints]:
    """The floor of an arm on offer, and each arm's least and most trials.

    Refuses what is asked for and cannot be met. A share that only still stands gives way as far as it must.
    """
    count, n = int(np.count_nonzero(offered)), checks.whole(request.n, "n")
    has_control = control is not None and offered[control]
    if (request.holdout or (request.max_loss is not None and guards.max_loss is not None)) and not has_control:
        raise InputError("`holdout` and `max_loss` need a control arm that is on offer")
    min_share, max_share, holdout = guards.min_share, guards.max_share, guards.holdout * has_control
    if request.min_share is None:
        min_share = min(min_share, 1 / count, (1 - holdout) / max(count - 1, 1))
    if request.max_share is None:
        max_share = max(max_share, 1 / count)
    if min_share * count + max(holdout - min_share, 0) > 1 + 1e-9:
        beside = ", with the holdout," * bool(holdout)
        raise InputError(f"min_share {min_share:g} for each of {count} arms{beside} is more than the whole")
    held, floor = math.ceil(holdout * n - 1e-9), min(math.ceil(min_share * n - 1e-9), n // count)
    floor = min(floor, (n - held) // max(count - 1, 1)) if held > floor else floor
    ceiling = math.floor(max_share * n + 1e-9)
    if max_share * count >= 1 - 1e-9:  # only rounding stands in the way
        ceiling = max(ceiling, -(-n // count))
    least, most = offered * floor, offered * ceiling
    if control is not None and holdout:
        least[control], most[control] = max(floor, held), max(ceiling, held)
    if request.caps is not None and not isinstance(request.caps, Mapping):
        raise InputError(f"caps must map arms to their most trials, not {request.caps!r}")
    for name, cap in (request.caps or {}).items():
        arm = arms.position(name)
        most[arm] = min(most[arm], checks.whole(cap, f"the cap of arm {name!r}"))
    if (tight := most < least).any():
        arm = int(tight.argmax())
        asker = "min_share" if least[arm] == floor else "the holdout"
        raise InputError(f"arm {arms.names[arm]!r} is capped at {most[arm]} trials, but {asker} asks for {least[arm]}")
    if most.sum(dtype=float) < n:
        raise InputError(f"the caps leave room for {most.sum():,} trials, not {n:,}")
    return floor, least, most
