"""The rules by which an episode's settings and its plan in force decide what a visitor gets."""

import time
from itertools import compress
from typing import NamedTuple

from slopewise.episode.terms import WEEK
from slopewise.model.arms import Arms
from slopewise.model.periods import is_date
from slopewise.study.arms import offered_in
from slopewise.study.database.offers import Offer
from slopewise.study.database.plans import is_ahead
from slopewise.study.database.transaction import Transaction


class Menu(NamedTuple):
    """An offer, worked out once for all its visitors. Lists go by arm."""

    offer: Offer
    id: int  # the episode's
    arms: Arms
    usable: list[bool]  # on offer, and not withdrawn
    planned: list[int]  # the trials of the usable arms in the plan in force
    has_ended: bool  # for good or for now
    stand_in: int | None  # what a visitor gets in place of an assignment; None until a winner is stored

    @property
    def is_switchback(self) -> bool:
        """Whether all visitors now get one arm. A plan in force decides this, whatever the settings say by now."""
        plan = self.offer.plan
        if plan is None:
            return self.offer.row.state.safeguards.switchback
        return plan.arms[0].chance is not None

    @property
    def counts_visitors(self) -> bool:
        """Whether each visitor counts as a trial.

        False for a switchback whose trials are days, as a plan of so few trials shows. Its results come by file.
        """
        return not (self.is_switchback and self.arms.family != "bernoulli" and 0 < sum(self.planned) <= WEEK)

    def is_current(self) -> bool:
        """Return False once a plan for a later date has started."""
        return not self.offer.next_period or is_ahead(self.offer.next_period)

    def chances(self, holdout: float) -> list[float]:
        """Return a new visitor's chance of each arm. The control gets the larger of this holdout and its own."""
        row = self.offer.row
        holdout = max(holdout, row.state.safeguards.holdout or 0)
        weights: list[float] = list(self.planned)
        if not any(weights):  # then the usable arms are equally likely
            weights = list(self.usable)
        control = row.traits.control
        if control is not None and self.usable[control] and not self.is_switchback:
            others = sum(weights) - weights[control]
            weights[control] = max(weights[control], others * holdout / max(1 - holdout, 1e-12))
        whole = sum(weights)
        return [weight / whole for weight in weights]

    def period(self, scheduled: str | None = None) -> str:
        """Return the key of the period of a visitor who comes now: the period of the plan in force.

        If a later period is `scheduled` and only waits for its plan, it is that one, as a file of the day's results
        will have it. A switchback's period lasts until its next draw. Without a plan the period is today, in UTC.
        """
        if self.offer.plan is None:
            return time.strftime("%Y-%m-%d", time.gmtime(time.time()))
        planned = self.offer.plan.period
        if scheduled and is_date(planned) and not self.is_switchback:
            return max(planned, scheduled)
        return planned

    def meanwhile(self) -> int:
        """Return the arm to show while the winner is being sought: the control, or else the most planned."""
        control = self.offer.row.traits.control
        return max(compress(range(len(self.usable)), self.usable), key=lambda arm: (arm == control, self.planned[arm]))


def menu_of(transaction: Transaction, offer: Offer) -> Menu:
    row = offer.row
    usable: list[bool] = offered_in(transaction, row).tolist()
    trials = [0] * len(usable)
    if offer.plan:
        trials[: len(offer.plan.arms)] = [arm.trials for arm in offer.plan.arms]
        withdrawn = set(offer.plan.withdrawn()) - {row.traits.kept}
        left = [is_on and arm not in withdrawn for arm, is_on in enumerate(usable)]
        if any(left):
            usable = left
    planned = [count if is_on else 0 for count, is_on in zip(trials, usable, strict=True)]
    # The control until the episode is closed, and then the arm that was kept; or else the winner.
    preferred = row.traits.kept if row.closed else row.traits.control
    stand_in = next((arm for arm in (preferred, offer.winner) if arm is not None and usable[arm]), None)
    return Menu(
        offer=offer,
        id=row.id,
        arms=row.arms,
        usable=usable,
        planned=planned,
        has_ended=row.closed or row.traits.paused,
        stand_in=stand_in,
    )
