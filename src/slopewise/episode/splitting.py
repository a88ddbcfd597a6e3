"""The safeguards that take traffic from an arm."""

from collections.abc import Callable

import numpy as np

from slopewise.beliefs.belief import Belief
from slopewise.compiled.types import Bools, Floats, Ints
from slopewise.episode.decision import OVER_LIMIT, WITHDRAWN, Guards
from slopewise.model.payoffs import gains

LIKELY = 0.9  # the chance of passing `max_loss` that withdraws an arm: less is safer, and gives up on more good arms
# An arm that probably breaks a limit keeps the least share, which may yet clear it, until it surely does.
PROBABLY, SURELY = 0.95, 0.999
LOSS_DRAWS = 400


def over_limit(breaking: Floats, offered: Bools, chance: float = PROBABLY) -> Bools:
    """Where all break a limit, one has to stay: the least likely to."""
    over = offered & (breaking >= chance)
    over[np.where(offered, breaking, np.inf).argmin()] = False
    return over


def withdraw(
    believed: Callable[[], Belief],
    breaking: Floats,
    guards: Guards,
    control: int | None,
    offered: Bools,
    least: Ints,
    most: Ints,
    n: int,
) -> Ints:
    """Lower `least` and `most` for the arms that are to lose their traffic. Returns each one's reason, or −1."""
    reasons, before = np.full(len(offered), -1), most.copy()
    is_control = np.arange(len(offered)) == (control if control is not None and offered[control] else -1)
    if breaking.any():
        over = over_limit(breaking, offered)
        least[over_limit(breaking, offered, SURELY) & ~(is_control & (guards.holdout > 0))] = 0
        most[over], reasons[over] = least[over], OVER_LIMIT
    if guards.max_loss is not None and is_control.any():
        belief = believed()
        values = gains(belief.arms) * belief.draws(LOSS_DRAWS)
        bar = values[:, is_control] - guards.max_loss * np.abs(values[:, is_control])
        losers = offered & ((values < bar).mean(axis=0) >= LIKELY) & (belief.trials > 0)
        least[losers] = most[losers] = 0
        reasons[losers] = WITHDRAWN
    if (lacking := n - most.sum()) > 0:  # what no other arm may take
        sound = offered & (reasons < 0)
        most[
            (
                is_control if (is_control & sound).any() or not sound.any() else sound & (before == before[sound].max())
            ).argmax()
        ] += lacking
    return reasons
