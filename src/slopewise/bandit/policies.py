"""Policies by name."""

from slopewise.links.light import Light
from slopewise.model import checks
from slopewise.model.errors import InputError
from slopewise.policies.auto import Auto
from slopewise.policies.base import Compiled, Policy
from slopewise.policies.cklucb import CKLUCB
from slopewise.policies.directed import DEL
from slopewise.policies.imed import IMED
from slopewise.policies.klucb import KLUCB
from slopewise.policies.ossb import OSSB
from slopewise.policies.thompson import Thompson

POLICIES: dict[str, type[Compiled]] = {
    kind.__name__.lower(): kind for kind in (Auto, DEL, IMED, Thompson, KLUCB, OSSB, CKLUCB, Light)
}


def as_policy(policy: object) -> Policy:
    if isinstance(policy, Policy):
        if not isinstance(policy, Compiled) and type(policy).choose is Policy.choose:
            raise InputError(f"the policy {policy.name} must define choose(view)")
        if isinstance(policy, Compiled) and type(policy).choose is not Policy.choose:
            raise InputError(
                f"{type(policy).__name__} extends a built-in policy, which is compiled and would never call its "
                "choose(view); extend slopewise.Policy instead"
            )
        return policy
    if isinstance(policy, str):
        return checks.build("policy", policy, POLICIES, {})
    if isinstance(policy, type) and issubclass(policy, Policy):
        raise InputError(f"policy must be an object, not a class: pass {policy.__name__}()")
    raise InputError(f"policy must be a name or an instance of a slopewise.Policy subclass, not {policy!r}")
