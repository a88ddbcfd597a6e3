"""A decision, and the safeguards that it is asked to keep to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model import checks
from slopewise.model.designs import Design
from slopewise.model.names import Name

# Reasons beyond a policy's own.
PASSED_OVER = 4  # other arms were more worth trying
FLOOR = 5  # it has only the trials that every arm on offer gets
CAPPED = 6  # it has the most trials that it may get
NOT_OFFERED = 7  # it is not on offer, or was not allowed
HOLDOUT = 8  # it is the control, and has its holdout
WITHDRAWN = 9  # it is likely to earn too much less than the control
OVER_LIMIT = 10  # it cannot be kept
ADDED = 11  # it was added after the decision
MODEST = 12  # its share is held down until it has been tried more
DRAWN = 13  # it was drawn for a switchback's whole period
NOT_DRAWN = 14  # another arm was drawn for that period
KEPT_OUT = NOT_OFFERED, WITHDRAWN, OVER_LIMIT  # the reasons for which an arm can get no trials

# For a control with no stated holdout, since a period in which it has no chance adds nothing to the gain.
USUAL_HOLDOUT = 0.05
USUAL_SWITCHBACK_HOLDOUT = 0.02  # a chance need not be large enough to round to a trial


class Safeguards(NamedTuple):
    """The safeguards of an episode's splits. Each stays in force until a split is asked for with another."""

    min_share: float = 0.0
    max_share: float = 1.0
    holdout: float | None = None  # the usual one, as far as the other safeguards leave room for it
    max_loss: float | None = None
    switchback: bool = False


@dataclass(frozen=True)
class Decision:
    """Trials for each arm; one choice is a decision of one trial. Arrays are `(K,)`."""

    trials: Ints
    reasons: Ints
    excluded: Bools  # by the caller, who thereby also kept them from being the winner
    floor: int = 0  # the least trials of an arm on offer
    favourite: int | None = None  # the arm that looked best at the time
    safeguards: Safeguards | None = None  # None for a single choice
    caps: list[list[int]] | None = None  # arms and their most trials; None if the split alarm is not to check it
    chances: Floats | None = None  # with which each arm was drawn, if it is a switchback

    @property
    def is_checked(self) -> bool:
        """Whether the split alarm compares the traffic with this decision."""
        return self.caps is not None and bool(self.trials.any())

    @property
    def design(self) -> Design:
        if self.chances is None:
            return Design.SPLIT
        return Design.SWITCHBACK

    def over(self, arms: int) -> "Decision":
        """Return the decision padded to this many arms. Those that were added since have no trials."""
        more = (0, arms - len(self.trials))
        reasons = np.pad(self.reasons, more, constant_values=ADDED)
        wider = replace(self, trials=np.pad(self.trials, more), reasons=reasons, excluded=np.pad(self.excluded, more))
        if self.chances is None:
            return wider
        return replace(wider, chances=np.pad(self.chances, more))


def reasons_of(picked: Ints, offered: Bools, capped: Bools, floor: Ints | int) -> Ints:
    """Return each arm's reason. `picked` is the policy's last reason for each, or −1 where it never chose it."""
    unpicked = np.where(floor, FLOOR, PASSED_OVER)
    reasons = np.where(picked < 0, unpicked, picked)
    reasons = np.where(capped, CAPPED, reasons)
    return np.where(offered, reasons, NOT_OFFERED)


class Request(NamedTuple):
    """The safeguards that a split is asked to keep to. One that is None stays as it was."""

    min_share: float | None = None
    max_share: float | None = None
    holdout: float | None = None
    max_loss: float | None = None
    caps: Mapping[Name, int] | None = None
    switchback: bool | None = None


def safeguards_of(request: Request, standing: Safeguards) -> Safeguards:
    """Return the standing safeguards, updated by those of the request. An infinite `max_loss` lifts that one."""
    given: dict[str, Any] = {}
    for name, most in (("min_share", 1), ("max_share", 1), ("holdout", 1), ("max_loss", math.inf)):
        value = getattr(request, name)
        if value is not None:
            given[name] = checks.number(value, name, 0, most, finite=False)
    if request.switchback is not None:
        given["switchback"] = bool(checks.one_of(request.switchback, "switchback", (True, False)))
    safeguards = standing._replace(**given)
    if safeguards.max_loss == math.inf:
        return safeguards._replace(max_loss=None)
    return safeguards


def holdout_in_force(safeguards: Safeguards, has_control: bool) -> float:
    """Return the control's holdout: the stated one, or else the usual one."""
    if safeguards.holdout is not None:
        return safeguards.holdout
    if not has_control:
        return 0.0
    if safeguards.switchback:
        return USUAL_SWITCHBACK_HOLDOUT
    return USUAL_HOLDOUT
