"""A decision, and the safeguards that it is asked to keep to."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.model import checks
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
    def is_checked(self) -> bool:
        """Whether the split alarm holds the traffic against it."""
        return self.caps is not None and bool(self.trials.any())

    @property
    def probabilities(self) -> Floats:
        """The chance that one of its trials goes to each arm."""
        return np.asarray(self.trials / max(self.trials.sum(), 1))

    def over(self, arms: int) -> "Decision":
        """With the arms that were added since."""
        more = (0, arms - len(self.trials))
        reasons = np.pad(self.reasons, more, constant_values=ADDED)
        return replace(self, trials=np.pad(self.trials, more), reasons=reasons, excluded=np.pad(self.excluded, more))


def reasons_of(picked: Ints, offered: Bools, capped: Bools, floor: Ints | int) -> Ints:
    """`picked` is the policy's last reason for each arm, or −1 where it never chose it."""
    unpicked = np.where(floor, FLOOR, PASSED_OVER)
    return np.where(offered, np.where(capped, CAPPED, np.where(picked < 0, unpicked, picked)), NOT_OFFERED)


class Request(NamedTuple):
    """The safeguards that a split is asked to keep to. One that is None stays as it was."""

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
