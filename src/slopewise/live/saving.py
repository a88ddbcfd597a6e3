"""A Bandit as a snapshot."""

from typing import TYPE_CHECKING, Any

import numpy as np

from slopewise.live import settings
from slopewise.live.allocation import Split
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.history import from_scatter, scatter_of
from slopewise.model.transfer import Mixture, Transfer
from slopewise.policies.registry import as_policy
from slopewise.storage import snapshot
from slopewise.storage.encoding import decode_arms, decode_name, encode_arms, encode_name
from slopewise.transfer.memory import Memory

if TYPE_CHECKING:
    from slopewise.live.bandit import Bandit

_COUNTERS = ("choices", "choices_left", "records", "records_left", "held_at")
_MEASURES = ("sum", "recorded", "next_check", "patience")


def save(bandit: "Bandit", path: object) -> None:
    history, transfer, latest = bandit.history, bandit.transfer, bandit._latest_split()
    header = {
        "arms": encode_arms(bandit.arms),
        "policy": settings.encode_policy(bandit._policy),
        "learner": None if isinstance(bandit._asked, Transfer) else settings.encode_transfer(bandit._asked),
        "detect_changes": bandit._tracker is not None,
        "episodes": list(map(encode_name, history.episodes)),
        "unlearned": bandit._memory.unlearned,
        "transfer": {
            "method": transfer.method,
            "lipschitz": transfer.lipschitz,
            "notes": transfer.notes,
            "details": dict(transfer.details),
            "horizon": transfer._horizon,
            "variance": transfer._variance,
        },
        "latest": None if latest is None else latest.stored(),
        "random": [bandit._rng.bit_generator.state, bandit._player.random_state()],
        "hold": {name: getattr(bandit, f"_{name}") for name in _COUNTERS + _MEASURES},
    }
    learned = {"rise": transfer.rise, "chain": transfer._chain}
    learned |= {
        f"prior_{name}": values for name, values in (transfer._prior._asdict() if transfer._prior else {}).items()
    }
    arrays = {"history": np.stack([history.trials, history.totals, scatter_of(history)]), **_working_arrays(bandit)}
    snapshot.write_snapshot(path, "bandit", header, arrays | {name: v for name, v in learned.items() if v is not None})


def load(kind: type["Bandit"], path: object, policy: Any, transfer: Any) -> "Bandit":
    header, arrays = snapshot.read_snapshot(path, "bandit")
    with snapshot.parsing(path, "bandit"):
        arms, stored_policy, learner = decode_arms(header["arms"]), header["policy"], header["learner"]
        trials, totals, scatter = arrays["history"]
        history = from_scatter(arms, trials, totals, scatter, list(map(decode_name, header["episodes"])))
        inherited, detect = _transfer(arms, header["transfer"], arrays), header["detect_changes"]
    if transfer is None:
        transfer = inherited if learner is None else settings.decode_transfer(learner)
    if policy is not None and settings.encode_policy(as_policy(policy)) != stored_policy:
        name = stored_policy.get("name") or stored_policy["own"]
        raise InputError(f"{path} was saved with the policy {name!r}, and cannot resume with another")
    policy = settings.decode_policy(stored_policy) if policy is None else policy
    bandit = kind(arms, policy=policy, transfer=transfer, detect_changes=detect)
    with snapshot.parsing(path, "bandit"):
        bandit._memory = Memory(history, bandit._memory.source, inherited)
        bandit._memory.unlearned = float(header["unlearned"])
        bandit._begin()
        for name, values in _working_arrays(bandit).items():
            snapshot.fill(values, arrays[name])
        bandit._rng.bit_generator.state = header["random"][0]
        bandit._player.resume(header["random"][1])
        for name, value in header["hold"].items():
            if name in _COUNTERS + _MEASURES:
                setattr(bandit, f"_{name}", checks.whole(value, name) if name in _COUNTERS else float(value))
        bandit._held = arms.names[bandit._held_at]
        bandit._latest = None if header["latest"] is None else Split.restored(header["latest"], len(arms))
    return bandit


def _working_arrays(bandit: "Bandit") -> dict[str, Any]:
    state = bandit._player.state
    arrays = {name: getattr(state.tally, name) for name in ("trials", "totals", "scatter", "pending")}
    arrays |= {f"posterior_{name}": values for name, values in state.posterior._asdict().items()}
    arrays |= {f"tracker_{name}": values for name, values in (vars(bandit._tracker) if bandit._tracker else {}).items()}
    return arrays | {"memory": state.memory}


def _transfer(arms: Arms, stored: dict[str, Any], arrays: dict[str, Any]) -> Transfer:
    def array(name: str, *shape: int) -> Any:
        values = np.zeros(shape)
        snapshot.fill(values, arrays[name])
        return values

    count, prior = len(arms), None
    if "prior_factors" in arrays:
        parts, _, rank = arrays["prior_factors"].shape
        shapes = [(parts,), (parts, count), (parts, count, rank), (parts, count)]
        prior = Mixture(*(array(f"prior_{name}", *shape) for name, shape in zip(Mixture._fields, shapes, strict=True)))
    return Transfer(
        stored["method"],
        float(stored["lipschitz"]),
        array("rise", count, count) if "rise" in arrays else None,
        arms,
        tuple(stored["notes"]),
        stored["details"],
        _prior=prior,
        _chain=array("chain", 3, count) if "chain" in arrays else None,
        _horizon=float(stored["horizon"]),
        _variance=float(stored["variance"]),
    )
