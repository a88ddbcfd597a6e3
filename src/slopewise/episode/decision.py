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

PASSED_OVER, FLOOR, CAPPED, NOT_OFFERED, HOLDOUT, WITHDRAWN = range(4, 10)  # reasons beyond a policy's own


@dataclass(frozen=True)
class Decision:
    """Trials for each arm; one choice is a decision of one trial. Arrays are `(K,)`."""

    trials: Ints
    reasons: Ints
    excluded: Bools  # by the caller, who thereby also kept them from being the winner
    floor: int = 0  # the least trials of an arm on offer
    favourite: int | None = None  # the arm that looked best at the time
    holdout: float = 0  # as they were asked for
    max_loss: float | None = None

    @property
    def probabilities(self) -> Floats:
        """The chance that one of its trials goes to each arm."""
        return np.asarray(self.trials / max(self.trials.sum(), 1))

    def over(self, arms: int) -> "Decision":
        """Arms that were added since count as not on offer."""
        more = (0, arms - len(self.trials))
        reasons = np.pad(self.reasons, more, constant_values=NOT_OFFERED)
        return replace(self, trials=np.pad(self.trials, more), reasons=reasons, excluded=np.pad(self.excluded, more))


def reasons_of(picked: Ints, offered: Bools, capped: Bools, floor: int) -> Ints:
    """`picked` is the policy's last reason for each arm, or −1 where it never chose it."""
    unpicked = FLOOR if floor else PASSED_OVER
    return np.where(offered, np.where(capped, CAPPED, np.where(picked < 0, unpicked, picked)), NOT_OFFERED)


class Request(NamedTuple):
    """A batch to share out."""

    n: int
    min_share: float = 0
    max_share: float = 1
    caps: Mapping[Name, int] | None = None
    control: int | None = None  # its position
    holdout: float = 0
    max_loss: float | None = None


def limits(arms: Arms, request: Request, offered: Bools) -> tuple[int, Ints, Ints]:
    """The floor of an arm on offer, and each arm's least and most trials. Refuses limits that cannot all be met."""
    count, n, control = int(np.count_nonzero(offered)), checks.whole(request.n, "n"), request.control
    min_share, max_share = (
        checks.number(request.min_share, "min_share", 0, 1),
        checks.number(request.max_share, "max_share", 0, 1),
    )
    holdout = checks.number(request.holdout, "holdout", 0, 1)
    if min_share * count + max(holdout - min_share, 0) > 1 + 1e-9:
        beside = ", with the holdout," * (holdout > 0)
        raise InputError(f"min_share {min_share:g} for each of {count} arms{beside} is more than the whole")
    held, floor = math.ceil(holdout * n - 1e-9), min(math.ceil(min_share * n - 1e-9), n // count)
    floor = min(floor, (n - held) // max(count - 1, 1)) if held > floor else floor
    ceiling = math.floor(max_share * n + 1e-9)
    if max_share * count >= 1 - 1e-9:  # only rounding stands in the way
        ceiling = max(ceiling, -(-n // count))
    least, most = offered * floor, offered * ceiling
    if holdout or request.max_loss is not None:
        if control is None or not offered[control]:
            raise InputError("`holdout` and `max_loss` need a control arm that is on offer")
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
