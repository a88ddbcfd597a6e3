"""Splitting a batch of trials: the policy chooses again and again, with its earlier choices pending."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from slopewise.live.estimates import Estimates
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.types import Bools, Ints, Name
from slopewise.policies.player import Player

MOST_STEPS = 1000


@dataclass(frozen=True)
class Split:
    """A decision, and what shaped it. Arrays are `(K,)`."""

    trials: Ints
    reasons: Ints  # the policy's last reason for each arm; −1 where it never chose it
    allowed: Bools
    capped: Bools
    floor: int = 0
    favourite: int | None = None  # the arm that looked best at the time

    def stored(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in vars(self).items()}

    @classmethod
    def restored(cls, stored: dict[str, Any], count: int) -> "Split":
        """Arms that were added since count as not on offer."""
        trials, reasons, allowed, capped = (
            np.pad(stored[name], (0, count - len(stored[name]))) for name in ("trials", "reasons", "allowed", "capped")
        )
        return cls(trials, reasons, allowed, capped, stored["floor"], stored["favourite"])


def single(count: int, arm: int, reason: int, allowed: Bools) -> Split:
    chosen = np.arange(count) == arm
    return Split(chosen.astype(np.int64), np.where(chosen, reason, -1), allowed, np.zeros(count, np.bool_))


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


def split(player: Player, n: int, floor: int, most: Ints, allowed: Bools) -> Split:
    """Share out `n` trials. The player's pending counts and mask are left as they were."""
    tally, before = player.tally, player.tally.pending.copy()
    trials, reasons = np.where(allowed, floor, 0), np.full(len(most), -1)
    left, portion = int(n - trials.sum()), math.ceil(n / MOST_STEPS)
    try:
        while left:
            tally.pending[:], tally.allowed[:] = before + trials, trials < most
            arm, _, reason = player.decide()
            reasons[arm] = reason
            more = min(portion, left, int(most[arm] - trials[arm]))
            trials[arm] += more
            left -= more
    finally:
        tally.pending[:], tally.allowed[:] = before, True
    return Split(
        trials, reasons, allowed, allowed & (trials == most) & (most < n), floor, Estimates(player).best(allowed)
    )
