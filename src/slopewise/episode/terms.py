"""What an episode is run for, and on what conditions."""

from collections.abc import Mapping
from typing import NamedTuple

from slopewise.compiled.types import Floats
from slopewise.model import checks
from slopewise.model.errors import InputError
from slopewise.model.features import NO_FEATURES, Features
from slopewise.model.metrics import Limit
from slopewise.policies.auto import Auto
from slopewise.policies.base import Policy

AIMS = EARN, FIND = "earn", "find"
WEEK = 7


class Draw(NamedTuple):
    """A switchback period's arm, and the chances with which it was drawn."""

    arm: int
    chances: Floats


class Terms(NamedTuple):
    """Arms go by position."""

    aim: str = EARN
    control: int | None = None
    limits: Mapping[str, Limit] = {}
    min_days: int = WEEK  # that dated periods must span before it may stop without a winner
    ranged: bool = False  # any point of the space may be tried, and its arms are those considered so far
    unpaid: tuple[int, ...] = ()  # arms that have no payoff, while others have
    closed: bool = False
    features: Features = NO_FEATURES
    kept: int | None = None  # the arm that visitors get now that it is closed, where that is settled
    earlier: int | None = None  # else the one that they got last
    paused: bool = False
    retired: tuple[int, ...] = ()
    arm_name: str = ""  # what its arms are amounts of, such as "discount"
    unconfirmed: tuple[int, ...] = ()  # prices so far from the others that they are not offered until confirmed
    earlier_draw: Draw | None = None  # of the period that is being planned again, which keeps its arm


def checked_aim(aim: object, policy: Policy | None = None) -> str:
    if checks.one_of(aim, "aim", AIMS) == FIND and policy is not None and not isinstance(policy, Auto):
        raise InputError(f"the policy {policy.name!r} chooses so as to earn; the `aim` 'find' needs the default one")
    return str(aim)
