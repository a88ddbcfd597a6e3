"""A policy and a transfer as stored values. A user's own code is stored by name only."""

import math
from typing import Any

from slopewise.bandit.policies import POLICIES
from slopewise.formats.encoding import encode_options
from slopewise.model import checks
from slopewise.model.errors import InputError
from slopewise.model.transfer import Lipschitz
from slopewise.policies.base import Policy
from slopewise.transfer.base import Learner
from slopewise.transfer.registry import LEARNERS


def encode_policy(policy: Policy) -> dict[str, Any]:
    if type(policy) in POLICIES.values():
        return {"name": policy.name, "options": encode_options(policy)}
    return {"own": policy.name}


def decode_policy(value: dict[str, Any]) -> Policy:
    if "own" in value:
        raise InputError(f"this was made with your own policy, {value['own']}; pass it again as `policy`")
    return checks.build("policy", value["name"], POLICIES, value["options"])


def encode_transfer(transfer: object) -> dict[str, Any]:
    if isinstance(transfer, str):
        return {"name": transfer}
    if isinstance(transfer, Lipschitz):
        if math.isinf(transfer.lipschitz):
            return {"lipschitz": None}
        return {"lipschitz": transfer.lipschitz}
    if isinstance(transfer, Learner) and type(transfer) in LEARNERS.values():
        return {"name": transfer.method, "options": encode_options(transfer)}
    return {"own": getattr(transfer, "__name__", repr(transfer))}


def decode_transfer(value: dict[str, Any]) -> Any:
    if "own" in value:
        raise InputError(
            f"this was made with the transfer {value['own']}, which is not stored; pass it again as `transfer`"
        )
    if "lipschitz" in value:
        if value["lipschitz"] is None:
            return Lipschitz(math.inf, scaled=True)
        return Lipschitz(value["lipschitz"], scaled=True)
    if "options" in value:
        return checks.build("method", value["name"], LEARNERS, value["options"])
    return value["name"]
