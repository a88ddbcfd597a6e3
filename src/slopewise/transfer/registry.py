"""Learners by name, and which of them a policy can use."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError, unknown
from slopewise.model.history import History, matched
from slopewise.model.transfer import NOTHING, ONLINE, Transfer, check_fits, has_bounds
from slopewise.policies.base import Compiled, Policy
from slopewise.policies.registry import uses_prior
from slopewise.transfer.auto import AutoTransfer
from slopewise.transfer.base import Learner
from slopewise.transfer.chain import Chain
from slopewise.transfer.denoised import Denoised
from slopewise.transfer.pairwise import Pairwise
from slopewise.transfer.prior import Prior
from slopewise.transfer.quantile import Max, Quantile

Source: TypeAlias = Transfer | Callable[[History], Transfer]  # a fixed transfer, or a learner of one


@dataclass(frozen=True)
class NoTransfer(Learner):
    method = "none"

    def _learn(self, history: History) -> Transfer:
        return Transfer(self.method, arms=history.arms, notes=("Nothing carries over, as asked.",))


LEARNERS: dict[str, type[Learner]] = {
    kind.method: kind for kind in (AutoTransfer, Quantile, Max, Denoised, Pairwise, Prior, NoTransfer)
}


def learn(history: History, method: str | Callable[[History], Transfer] = "auto", **options: object) -> Transfer:
    """What carries over from `history` to the next episode. Print the result to see why.

    `method` is "auto", "quantile" (the paper's), "max", "denoised", "pairwise", "prior" or "none";
    `options` go to the class of that name.

    >>> history = History(Arms([0, 1]), [[100, 100]], [[20, 60]])
    >>> round(learn(history, "quantile", margin=0.1).lipschitz, 2)
    0.5
    """
    if callable(method) and not isinstance(method, type):
        if options:
            raise InputError(f"give options such as {next(iter(options))!r} to the learner object itself")
        return method(history)
    return checks.build("method", method, LEARNERS, options)(history)


def source_for(transfer: object, policy: Policy, arms: Arms) -> Source:
    """What a `transfer=` argument means for this policy. Refuses one that the policy would ignore."""
    chained = isinstance(policy, Compiled) and policy.uses_chain
    if isinstance(transfer, str):
        if transfer not in (*LEARNERS, "online"):
            raise unknown("transfer", transfer, [*LEARNERS, "online"])
        if transfer == "auto" and chained:
            return Chain()
        if transfer == "none" or (transfer == "auto" and not policy.uses_bounds and not uses_prior(policy)):
            return NOTHING
        if transfer == "auto":
            return AutoTransfer(bounds=not uses_prior(policy))
        transfer = ONLINE if transfer == "online" else LEARNERS[transfer]()
    if isinstance(transfer, Transfer):
        check_fits(transfer, arms)
        bounds, prior = has_bounds(transfer), transfer._prior is not None
        if transfer.method == "online" and not isinstance(policy, Compiled):
            raise InputError("the 'online' transfer works with built-in policies only")
        if transfer.method == "auto" and (policy.uses_bounds and not bounds):
            return transfer  # the history was too short for bounds, as it may be when "auto" is named
        sloped = transfer.method == "online" or transfer.lipschitz < float("inf")
    elif isinstance(transfer, Learner):
        bounds, prior, sloped = transfer.gives_bounds, transfer.gives_prior, transfer.needs_coords
    elif callable(transfer) and not isinstance(transfer, type):
        bounds, prior, sloped = True, True, False
    else:
        raise InputError(
            f"transfer must be a name, a learner such as Quantile(), or a Lipschitz(...), not {transfer!r}"
        )
    name = getattr(transfer, "method", "given")
    if (bounds or prior) and not (bounds and policy.uses_bounds) and not (prior and uses_prior(policy)):
        takes = "rise bounds only" if policy.uses_bounds else '"auto" or "none"' if chained else "no transfer"
        raise InputError(f"the policy {policy.name!r} cannot use the {name!r} transfer: it takes {takes}")
    if isinstance(transfer, Transfer) and transfer._chain is not None and not chained:
        raise InputError(f"the policy {policy.name!r} cannot use the light policy's transfer")
    if sloped and arms.points is None:
        raise InputError(f"the {name!r} transfer is a slope, which needs coordinates; these arms have only names")
    return transfer


def apply(source: Source, history: History | None, arms: Arms) -> Transfer:
    if isinstance(source, Transfer):
        return source
    transfer = source(matched(history, arms))
    if not isinstance(transfer, Transfer):
        raise InputError(f"a learner must return a transfer, such as Lipschitz(2), not {transfer!r}")
    return transfer
