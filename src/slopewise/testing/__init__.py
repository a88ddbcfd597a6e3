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
    """Run every check on Bernoulli problems, and raise one AssertionError that lists those that fail.

    `skip` names checks to leave out, such as "minimises" for a policy that only ever maximises.

    >>> check_policy("thompson")
    """
    chosen = as_policy(policy)
    by_name = {check.__name__: check for check in CHECKS}
    skipped = [checks.one_of(name, "check", tuple(by_name)) for name in ([skip] if isinstance(skip, str) else skip)]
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
        lines = [f"{name}: {e if type(e) is AssertionError else f'raised {e!r}'}" for name, e in failures.items()]
        raise AssertionError("\n  ".join([f"{chosen.name} fails {counted(len(lines), 'check')}:", *lines])) from next(
            iter(failures.values())
        )
