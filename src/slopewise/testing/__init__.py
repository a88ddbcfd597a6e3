"""The conformance suite: what any policy has to do to work everywhere that a built-in one does."""

import warnings
from collections.abc import Iterable

from slopewise.bandit.policies import as_policy
from slopewise.model import checks
from slopewise.model.errors import TransferWarning
from slopewise.model.wording import counted
from slopewise.policies.base import Policy
from slopewise.testing.conformance import CHECKS

__all__ = ["check_policy"]


def check_policy(policy: str | Policy, *, skip: Iterable[str] = ()) -> None:
    """Run the conformance checks on a policy, on Bernoulli problems.

    The checks are "finds_the_best", "weighs_payoffs", "minimises", "obeys_allowed", "repeats_with_a_seed",
    "spreads_pending_choices", "splits_ties", "survives_extremes" and "runs_through_episodes".

    Args:
        policy: A Policy, or the name of a built-in one.
        skip: The names of checks to leave out, such as "minimises" for a policy that only ever maximises.

    Raises:
        AssertionError: If any check fails or raises. The message lists them all, and the cause is the first.
        InputError: If the policy or a name in `skip` is unknown.

    >>> check_policy("thompson")
    """
    chosen = as_policy(policy)
    by_name = {check.__name__: check for check in CHECKS}
    if isinstance(skip, str):
        skip = [skip]
    skipped = [checks.one_of(name, "check", tuple(by_name)) for name in skip]
    failures: dict[str, Exception] = {}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", TransferWarning)
        for name, check in by_name.items():
            try:
                if name not in skipped and not check(chosen):
                    failures[name] = AssertionError(check.__doc__)
            except Exception as error:
                failures[name] = error
    if failures:
        first_error = next(iter(failures.values()))
        raise AssertionError(_failure_message(chosen, failures)) from first_error


def _failure_message(policy: Policy, failures: dict[str, Exception]) -> str:
    lines = [f"{policy.name} fails {counted(len(failures), 'check')}:"]
    for name, error in failures.items():
        if type(error) is AssertionError:
            lines.append(f"{name}: {error}")
        else:
            lines.append(f"{name}: raised {error!r}")
    return "\n  ".join(lines)
