"""A Bandit as a snapshot."""

from typing import Any, NamedTuple

import numpy as np

from slopewise.bandit import settings
from slopewise.bandit.policies import as_policy
from slopewise.compiled.rng import derived
from slopewise.compiled.types import Floats
from slopewise.episode.core import EpisodeCore
from slopewise.episode.past import Past, history_of
from slopewise.episode.periods import PeriodLog
from slopewise.episode.state import EpisodeState, Hold, Watch
from slopewise.formats.encoding import decode_arms, decode_name, decode_payoff, encode_arms, encode_name, encode_payoff
from slopewise.formats.progress import decode_progress, encode_progress
from slopewise.formats.snapshot import Snapshot, parsing, read_snapshot, write_snapshot
from slopewise.formats.transfers import decode_learned, encode_learned
from slopewise.links.tracks import decode_tracks, encode_tracks
from slopewise.model import checks
from slopewise.model.arms import Arms, paid
from slopewise.model.errors import InputError
from slopewise.model.features import Features, checked_features
from slopewise.model.periods import START
from slopewise.model.transfer import Transfer
from slopewise.policies.base import Policy
from slopewise.transfer.features import adapted
from slopewise.transfer.memory import Memory
from slopewise.transfer.registry import Source, source_for


class SavedBandit(NamedTuple):
    policy: Policy
    asked: str | Source  # the `transfer` argument
    seed: int
    memory: Memory
    core: EpisodeCore
    features: Features
    payoff: Floats | None


def write_bandit(path: object, bandit: SavedBandit) -> None:
    core, memory = bandit.core, bandit.memory
    state, hold, player = core.current_state(), core.hold, core.player
    pasts = [*memory.rows.values(), Past(state.counts, state.log, bandit.features, bandit.payoff)]
    periods = [past.log.periods[place] for past in pasts for place in range(past.log.count)]
    transfer, arrays = encode_learned(memory.transfer)
    header = {
        "arms": encode_arms(memory.arms),
        "policy": settings.encode_policy(bandit.policy),
        "learner": None if isinstance(bandit.asked, Transfer) else settings.encode_transfer(bandit.asked),
        "seed": bandit.seed,
        "episodes": list(map(encode_name, memory.rows)),
        "traits": [_encode_traits(past) for past in pasts],  # the present episode's come last
        "unlearned": memory.unlearned,
        "transfer": transfer,
        "progress": encode_progress(state),
        "fading": {"clock": state.log.clock, "aged": state.log.aged},
        "fit": {"fitted": state.log.fitted, "unfitted": state.log.unfitted},
        "hold": {"arm": hold.arm, "choices": int(hold.choices_left), "records": int(hold.records_left)},
        "random": int(player.tally.rng[0]) if player.generator is None else player.generator.bit_generator.state,
    }
    arrays["counts"] = np.stack([past.counts for past in pasts], axis=1)
    arrays["periods"] = np.array([period.counts for period in periods]).reshape(-1, *state.counts.shape).swapaxes(0, 1)
    arrays |= {"ages": np.array([period.age for period in periods]), "played": player.counts}
    if state.watch is not None:
        header["unforgotten"] = state.watch.unforgotten
        arrays |= {"faded": state.watch.faded, "cusums": state.watch.sums} | encode_tracks(
            state.watch.tracks, state.watch.hints
        )
    arrays |= {f"policy_{name}": values for name, values in (player.routine.kept if player.routine else {}).items()}
    write_snapshot(path, "bandit", header, arrays)


def _encode_traits(past: Past) -> dict[str, Any]:
    periods = [encode_name(past.log.periods[place].name) for place in range(past.log.count)]
    stored = {"periods": periods, "open": encode_name(past.log.open), "features": dict(past.features)}
    return stored | {"payoff": encode_payoff(past.payoff)}


def _pasts(arms: Arms, saved: Snapshot) -> list[Past]:
    traits, pasts = saved.header["traits"], []
    count = sum(len(own["periods"]) for own in traits)
    rows = zip(saved.counts("periods", arms, count).swapaxes(0, 1).copy(), saved.array("ages", count), strict=True)
    for own, counts in zip(traits, saved.counts("counts", arms, len(traits)).swapaxes(0, 1).copy(), strict=True):
        log = PeriodLog(decode_name(own["open"]))
        for name, (row, age) in zip(own["periods"], rows, strict=False):
            log.begin(decode_name(name), row).age = float(age)
        pasts.append(Past(counts, log, checked_features(own["features"]), decode_payoff(own["payoff"], len(arms))))
    return pasts


def read_bandit(path: object, policy: Any, asked: Any) -> SavedBandit:
    saved = read_snapshot(path, "bandit")
    with parsing(path, "bandit"):
        header = _from_version_1(saved) if saved.header["version"] == 1 else saved.header
        arms, names = decode_arms(header["arms"]), list(map(decode_name, header["episodes"]))
        *pasts, now = _pasts(arms, saved)
        history, inherited = history_of(arms, names, pasts), decode_learned(arms, header["transfer"], saved)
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
        memory.rows, state, word = (
            dict(zip(names, pasts, strict=True)),
            _state(arms, saved, now),
            derived(seed, len(pasts)),
        )
        core = EpisodeCore(paid(arms, now.payoff), policy, adapted(inherited, now.features), state, word)
        core.player.counts[:] = saved.counts("played", arms)
        state.log.fitted, state.log.unfitted = float(header["fit"]["fitted"]), float(header["fit"]["unfitted"])
        arm, choices, records = (checks.whole(header["hold"][name], name) for name in ("arm", "choices", "records"))
        core.hold, player = (
            Hold(arms.names[arm], arm, float(choices), float(records), float(choices), float(records)),
            core.player,
        )
        if player.generator is None:
            player.tally.rng[0] = header["random"]
        else:
            player.generator.bit_generator.state = header["random"]
        if player.routine and saved.is_current:  # otherwise the policy starts again from the counts
            for name, values in player.routine.kept.items():
                values[...] = saved.array(f"policy_{name}", *values.shape)
    return SavedBandit(policy, asked, seed, memory, core, now.features, now.payoff)


def _state(arms: Arms, saved: Snapshot, now: Past) -> EpisodeState:
    header, state = saved.header, decode_progress(saved.header["progress"], now.counts)
    if state.log.count != now.log.count:
        raise ValueError("periods are missing")
    state.log.places, state.log.periods = now.log.places, now.log.periods
    state.log.clock = checks.number(header["fading"]["clock"], "clock")
    state.log.aged = checks.whole(header["fading"]["aged"], "aged")
    if "faded" in saved.arrays:
        unforgotten = checks.number(header["unforgotten"], "unforgotten", 0)
        faded, sums = saved.counts("faded", arms), saved.array("cusums", len(arms), 2, least=0)
        state.watch = Watch(faded, sums, *decode_tracks(saved, 1, len(arms)), unforgotten)
    return state


def _from_version_1(saved: Snapshot) -> dict[str, Any]:
    """Version 1 kept a hold's choices and outcomes apart from the counts."""
    header, arrays, hold = saved.header, saved.arrays, saved.header["hold"]
    arm, answered = hold["held_at"], hold["records"] - hold["records_left"]
    played = arrays["played"] = np.array([arrays["trials"], arrays["totals"], arrays["scatter"]])
    played[:2, arm] += answered, hold["sum"]
    arrays["pending"][arm] = max(arrays["pending"][arm] + hold["choices"] - hold["choices_left"] - answered, 0)
    if header["detect_changes"]:
        arrays |= {"faded": played, "cusums": arrays["tracker_sums"]}
        header["unforgotten"] = arrays["tracker_unforgotten"][0]
    counts = np.concatenate([arrays["history"], arrays.get("tracker_whole", played)[:, None]], axis=1)
    arrays |= {"counts": counts, "periods": counts[:, :0], "ages": np.zeros(0)}
    header["traits"] = [{"periods": [], "open": START, "features": {}, "payoff": None}] * counts.shape[1]
    header["progress"] = {"pending": arrays["pending"], "latest": header["latest"], "decisions": 0, "open": START}
    header["progress"] |= {"patience": hold["patience"], "next_check": hold["next_check"], "periods": 0}
    header |= {"fading": {"clock": 0, "aged": 0}, "fit": {"fitted": 0, "unfitted": 0}}
    header |= {"seed": header["random"][0]["state"]["state"], "random": header["random"][1]}
    header["hold"] = {"arm": arm, "choices": hold["choices_left"], "records": hold["records_left"]}
    return header
