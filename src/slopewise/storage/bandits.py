"""A Bandit as a snapshot."""

from typing import Any, NamedTuple

import numpy as np

from slopewise.episode.core import EpisodeCore
from slopewise.episode.state import EpisodeState, Hold, Watch
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.history import counts_of, from_counts
from slopewise.model.rng import derived
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Policy
from slopewise.policies.registry import as_policy
from slopewise.storage import settings
from slopewise.storage.encoding import decode_arms, decode_name, encode_arms, encode_name
from slopewise.storage.progress import decode_decision, encode_decision
from slopewise.storage.snapshot import Snapshot, parsing, read_snapshot, write_snapshot
from slopewise.storage.transfers import decode_learned, encode_learned
from slopewise.transfer.memory import Memory
from slopewise.transfer.registry import Source, source_for


class SavedBandit(NamedTuple):
    policy: Policy
    asked: str | Source  # the `transfer` argument
    seed: int
    memory: Memory
    core: EpisodeCore


def write_bandit(path: object, bandit: SavedBandit) -> None:
    core, history = bandit.core, bandit.memory.history()
    state, hold, player = core.current_state(), core.hold, core.player
    transfer, arrays = encode_learned(core.transfer)
    header = {
        "arms": encode_arms(core.arms),
        "policy": settings.encode_policy(bandit.policy),
        "learner": None if isinstance(bandit.asked, Transfer) else settings.encode_transfer(bandit.asked),
        "seed": bandit.seed,
        "episodes": list(map(encode_name, history.episodes)),
        "unlearned": bandit.memory.unlearned,
        "transfer": transfer,
        "latest": encode_decision(state.latest),
        "decisions": state.decisions,
        "patience": state.patience,
        "next_check": state.next_check,
        "hold": {"arm": hold.arm, "choices": hold.choices_left, "records": hold.records_left},
        "random": int(player.tally.rng[0]) if player.generator is None else player.generator.bit_generator.state,
    }
    arrays |= {"history": counts_of(history), "counts": state.counts, "pending": state.pending}
    if state.watch is not None:
        header["unforgotten"] = state.watch.unforgotten
        arrays |= {"faded": state.watch.faded, "cusums": state.watch.sums}
    arrays |= {f"policy_{name}": values for name, values in (player.routine.kept if player.routine else {}).items()}
    write_snapshot(path, "bandit", header, arrays)


def read_bandit(path: object, policy: Any, asked: Any) -> SavedBandit:
    saved = read_snapshot(path, "bandit")
    with parsing(path, "bandit"):
        header = _from_version_1(saved) if saved.header["version"] == 1 else saved.header
        arms, names = decode_arms(header["arms"]), list(map(decode_name, header["episodes"]))
        history = from_counts(arms, saved.counts("history", arms, len(names)), names)
        inherited, state = decode_learned(arms, header["transfer"], saved), _state(arms, saved)
        stored_policy, learner, seed = dict(header["policy"]), header["learner"], checks.entropy(int(header["seed"]))
    if asked is None:
        asked = inherited if learner is None else settings.decode_transfer(learner)
    if policy is not None and settings.encode_policy(as_policy(policy)) != stored_policy:
        name = stored_policy.get("name") or stored_policy["own"]
        raise InputError(f"{path} was saved with the policy {name!r}, and cannot resume with another")
    policy = settings.decode_policy(stored_policy) if policy is None else as_policy(policy)
    memory = Memory(history, source_for(asked, policy, arms), inherited)
    with parsing(path, "bandit"):
        memory.unlearned = checks.number(header["unlearned"], "unlearned", 0)
        core = EpisodeCore(arms, policy, inherited, state, derived(seed, memory.finished))
        arm, choices, records = (checks.whole(header["hold"][name], name) for name in ("arm", "choices", "records"))
        core.hold, player = Hold(arms.names[arm], arm, choices, records, choices, records), core.player
        if player.generator is None:
            player.tally.rng[0] = header["random"]
        else:
            player.generator.bit_generator.state = header["random"]
        if player.routine and saved.is_current:  # otherwise the policy starts again from the counts
            for name, values in player.routine.kept.items():
                values[...] = saved.array(f"policy_{name}", *values.shape)
    return SavedBandit(policy, asked, seed, memory, core)


def _state(arms: Arms, saved: Snapshot) -> EpisodeState:
    header, watch = saved.header, None
    if "faded" in saved.arrays:
        unforgotten = checks.number(header["unforgotten"], "unforgotten", 0)
        watch = Watch(saved.counts("faded", arms), saved.array("cusums", len(arms), 2, least=0), unforgotten)
    return EpisodeState(
        saved.counts("counts", arms),
        saved.array("pending", len(arms), least=0),
        checks.positive(header["patience"], "patience"),
        checks.whole(header["decisions"], "decisions"),
        checks.number(header["next_check"], "next_check", 0, finite=False),
        decode_decision(header["latest"], len(arms)),
        watch,
    )


def _from_version_1(saved: Snapshot) -> dict[str, Any]:
    """Version 1 kept a hold's choices and outcomes apart from the counts."""
    header, arrays, hold = saved.header, saved.arrays, saved.header["hold"]
    arm, answered = hold["held_at"], hold["records"] - hold["records_left"]
    arrays["counts"] = np.array([arrays["trials"], arrays["totals"], arrays["scatter"]])
    arrays["counts"][:2, arm] += answered, hold["sum"]
    arrays["pending"][arm] = max(arrays["pending"][arm] + hold["choices"] - hold["choices_left"] - answered, 0)
    if header["detect_changes"]:
        arrays |= {"faded": arrays["counts"], "counts": arrays["tracker_whole"], "cusums": arrays["tracker_sums"]}
        header["unforgotten"] = arrays["tracker_unforgotten"][0]
    header |= {"seed": header["random"][0]["state"]["state"], "random": header["random"][1], "decisions": 0}
    header |= {"patience": hold["patience"], "next_check": hold["next_check"]}
    header["hold"] = {"arm": arm, "choices": hold["choices_left"], "records": hold["records_left"]}
    return header
