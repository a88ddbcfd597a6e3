"""Learners by name, and which of them a policy can use."""

import math
from collections.abc import Callable, Set
from dataclasses import dataclass, replace
from typing import TypeAlias

from slopewise.model import checks
from slopewise.model.arms import Space
from slopewise.model.errors import InputError
from slopewise.model.history import History, randomised_part, trusted
from slopewise.model.transfer import (
    NOTHING,
    ONLINE,
    Bounds,
    ChainPrior,
    CurvePrior,
    Forest,
    Jumps,
    Lipschitz,
    Mixture,
    OnlineSlope,
    PeriodEffects,
    SalesPrior,
    Surfaces,
    Transfer,
    Typical,
    axis_length,
    is_rescaled,
)
from slopewise.policies.base import Compiled, Policy
from slopewise.transfer.auto import AutoTransfer
from slopewise.transfer.base import Learner
from slopewise.transfer.denoised import Denoised
from slopewise.transfer.pairwise import Pairwise
from slopewise.transfer.prior import Prior
from slopewise.transfer.quantile import Max, Quantile

Source: TypeAlias = Transfer | Callable[[History], Transfer]  # a fixed transfer, or a learner of one


@dataclass(frozen=True)
class NoTransfer(Learner):
    method = "none"

    def _learn(self, history: History) -> Transfer:
        return Transfer(self.method, notes=("Nothing carries over, as asked.",))


@dataclass(frozen=True)
class BesidePrior(Learner):
    """A policy's own learner, and the default one for the belief."""

    own: Learner

    method = "auto"
    gives = frozenset({CurvePrior})

    def _learn(self, history: History) -> Transfer:
        own = self.own._learn(history)  # noqa: SLF001  a learner too
        prior = AutoTransfer(bounds=False)._learn(history)  # noqa: SLF001
        return replace(prior, notes=(*prior.notes, *own.notes), learned=(*prior.learned, *own.learned))


LEARNERS: dict[str, type[Learner]] = {
    kind.method: kind for kind in (AutoTransfer, Quantile, Max, Denoised, Pairwise, Prior, NoTransfer)
}
# What "auto" means for a policy: the learner of the first of these parts that it can use.
AUTO: dict[type, Source] = {CurvePrior: AutoTransfer(bounds=False), Bounds: AutoTransfer()}
PART_NAMES = {CurvePrior: "a prior", ChainPrior: '"auto" or "none"', Bounds: "rise bounds"}
# Parts that only accompany another, and so do not decide whether a policy can use a transfer.
AUXILIARY_PARTS = frozenset({Typical, Forest, Mixture, Jumps, PeriodEffects, SalesPrior, Surfaces})


def learn(history: History, method: str | Callable[[History], Transfer] = "auto", **options: object) -> Transfer:
    """Learn what carries over from past episodes to the next.

    Args:
        history: the past episodes.
        method: "auto", "quantile" (the paper's), "max", "denoised", "pairwise", "prior" or "none"; or a learner.
        options: for the learner of that name, such as `beta` and `margin`.

    Returns:
        A Transfer. Print it to see what was learned, and why.

    Raises:
        InputError: the method or an option is unknown, or the method needs coordinates that the arms lack.

    >>> from slopewise import Arms
    >>> history = History(Arms([0, 1]), [[100, 100]], [[20, 60]])
    >>> round(learn(history, "quantile", margin=0.1).lipschitz, 2)
    0.5
    """
    if callable(method) and not isinstance(method, type):
        if options:
            raise InputError(f"give options such as {next(iter(options))!r} to the learner object itself")
        return method(history)
    return checks.build("method", method, LEARNERS, options)(history)


def source_for(transfer: object, policy: Policy, space: Space, believed: bool = False) -> Source:
    """Return the source that a `transfer=` argument means for this policy. Refuse one that the policy would ignore.

    With `believed`, "auto" also learns the prior of the episode's belief, whether or not the policy uses it. But a
    policy's `learner` that is a plain function is used alone, as it would be if it were given as the transfer.
    """
    usable = policy.usable_parts
    if isinstance(transfer, str):
        checks.one_of(transfer, "transfer", (*LEARNERS, "online"))
        if transfer == "auto":
            return _automatic(policy, believed)
        if transfer == "none":
            return NOTHING
        if transfer == "online":
            transfer = ONLINE
        else:
            transfer = LEARNERS[transfer]()
    if isinstance(transfer, Transfer):
        if transfer.method == "auto" and Bounds in usable and Bounds not in transfer.parts:
            return transfer  # the history was too short for bounds, as it may be when "auto" is named
        gives: Set[type] = transfer.parts.keys() - AUXILIARY_PARTS
        is_slope = OnlineSlope in gives or transfer.lipschitz < math.inf
    elif isinstance(transfer, Learner):
        gives = transfer.gives
        is_slope = transfer.needs_coords
    elif callable(transfer) and not isinstance(transfer, type):
        gives = {Bounds, CurvePrior}
        is_slope = False
    else:
        raise InputError(
            f"transfer must be a name, a learner such as Quantile(), or a Lipschitz(...), not {transfer!r}"
        )
    _check_usable(transfer, policy, space, gives, is_slope)
    if isinstance(transfer, Lipschitz):
        _require_units(transfer, space)
    return transfer


def _check_usable(transfer: object, policy: Policy, space: Space, gives: Set[type], is_slope: bool) -> None:
    """Raise InputError if the policy or the space cannot use a source that `gives` these parts."""
    usable = policy.usable_parts
    name = getattr(transfer, "method", "given")
    if space.variance == 0 and gives and not getattr(transfer, "guides", False) and name != "given":
        raise InputError(
            f"rewards with a `variance` of 0 are searched, which takes the transfer 'auto' or 'none', not {name!r}"
        )
    if gives and not gives & usable:
        takes = " or ".join(text for part, text in PART_NAMES.items() if part in usable) or "no transfer"
        only = ""
        if OnlineSlope in gives and not isinstance(policy, Compiled):
            only = ", which works with built-in policies only"
        raise InputError(f"the policy {policy.name!r} cannot use the {name!r} transfer{only}: it takes {takes}")
    if is_slope and not space.axes:
        raise InputError(f"the {name!r} transfer is a slope, which needs coordinates; these arms have only names")


def _require_units(slope: Lipschitz, space: Space) -> None:
    """Refuse a slope that does not state its units, where they change its meaning."""
    if slope.states_units or not 0 < slope.lipschitz < math.inf or not is_rescaled(space):
        return
    constant = f"{slope.lipschitz:g}"
    ways = f"`Lipschitz({constant}, scaled=True)` if that is the most change from one end of an axis to the other"
    if axis_length(space) is not None:
        ways += f", or `Lipschitz({constant}, per_unit_of=arms)` if it is the most for each of the axis's own units"
    raise InputError(f"say in which units the slope {constant} is. Write {ways}")


def _automatic(policy: Policy, believed: bool) -> Source:
    """Return the source that "auto" means for this policy."""
    own = policy.learner
    if own is not None:
        if not callable(own):
            raise InputError(f"the policy's `learner` must be a function of a History, or None, not {own!r}")
        if believed and isinstance(own, Learner):
            return BesidePrior(own)
        return own
    for part, source in AUTO.items():
        if part in policy.usable_parts:
            return source
    if believed:
        return AUTO[CurvePrior]
    return NOTHING


def apply(source: Source, history: History) -> Transfer:
    """Return a fixed transfer as it is, or what a learner learns from the history."""
    if isinstance(source, Transfer):
        return source
    if not isinstance(source, Learner):  # a Learner selects these trials itself
        history = randomised_part(trusted(history))
    transfer = source(history)
    if not isinstance(transfer, Transfer):
        raise InputError(f"a learner must return a transfer, such as Lipschitz(2, scaled=True), not {transfer!r}")
    return transfer
