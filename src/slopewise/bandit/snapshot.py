"""A Bandit as a snapshot."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from slopewise.bandit import settings
from slopewise.bandit.policies import as_policy
from slopewise.bandit.task import Task, chooser_for
from slopewise.compiled.rng import derived
from slopewise.compiled.types import Floats, Ints
from slopewise.episode.chooser import Chooser
from slopewise.episode.holding import Hold
from slopewise.episode.state import EpisodeState
from slopewise.episode.terms import Terms
from slopewise.formats.encoding import (
    decode_arms,
    decode_name,
    decode_payoff,
    decode_space,
    encode_arms,
    encode_name,
    encode_payoff,
    encode_space,
)
from slopewise.formats.progress import (
    decode_beside,
    decode_limits,
    decode_progress,
    encode_beside,
    encode_limits,
    encode_progress,
)
from slopewise.formats.snapshot import Snapshot, parsing, read_snapshot, write_snapshot
from slopewise.formats.transfers import decode_learned, encode_learned
from slopewise.links.following import Follower, Watch, link_rates
from slopewise.links.stored import encode_tracks, restore_tracks
from slopewise.links.tracking import fresh_tracks
from slopewise.model import checks
from slopewise.model.arms import Arms
from slopewise.model.errors import InputError
from slopewise.model.features import checked_features
from slopewise.model.history import Past, history_of
from slopewise.model.periods import START, PeriodLog, period_key
from slopewise.model.transfer import CurvePrior, Transfer
from slopewise.policies.base import Policy
from slopewise.policies.player import Player
from slopewise.transfer.memory import Memory
from slopewise.transfer.registry import Source, source_for


class SavedBandit(NamedTuple):
    policy: Policy
    asked: str | Source  # the `transfer` argument
    seed: int
    memory: Memory
    chooser: Chooser
    task: Task


def write_bandit(path: object, bandit: SavedBandit) -> None:
    memory = bandit.memory
    task = bandit.task
    terms = task.terms
    state = bandit.chooser.current_state()
    play_header, play_arrays = _encode_play(bandit.chooser, state)
    pasts = [*memory.rows.values(), Past(task.arms, state.counts, state.log, terms.features, task.payoff)]
    lists = {id(arms): arms for arms in (memory.listed or task.arms, *(past.arms for past in pasts))}
    numbers = {key: number for number, key in enumerate(lists)}
    transfer, transfer_arrays = encode_learned(memory.transfer)
    learner = None
    if not isinstance(bandit.asked, Transfer):
        learner = settings.encode_transfer(bandit.asked)
    header = {
        "space": encode_space(memory.space),
        "lists": [encode_arms(arms, memory.space) for arms in lists.values()],
        "by_control": [arms.is_placed_by_control for arms in lists.values()],
        "listed": memory.listed is not None,  # whether every past episode's arms are from the first list
        "terms": {"aim": terms.aim, "control": terms.control, "min_days": terms.min_days, "ranged": terms.ranged},
        "limits": encode_limits(terms.limits),
        "policy": settings.encode_policy(bandit.policy),
        "learner": learner,
        "seed": bandit.seed,
        "episodes": list(map(encode_name, memory.rows)),
        "traits": [_encode_traits(past) | {"list": numbers[id(past.arms)]} for past in pasts],  # the present one last
        "unlearned": memory.unlearned,
        "transfer": transfer,
    }
    write_snapshot(path, "bandit", header | play_header, transfer_arrays | _count_arrays(pasts) | play_arrays)


def _encode_play(chooser: Chooser, state: EpisodeState) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the header's entries and the arrays with which the present episode's play can be resumed."""
    hold = chooser.hold
    player = chooser.player
    aged = chooser.watch.aged if isinstance(chooser, Follower) else 0
    header: dict[str, Any] = {
        "progress": encode_progress(state),
        "fading": {"clock": state.log.clock, "aged": aged},
        "fit": {"fitted": chooser.fitted, "unfitted": chooser.unfitted},
        "hold": {"arm": hold.arm, "choices": int(hold.choices_left), "records": int(hold.records_left)},
        "random": _random_state(player),
    }
    arrays: dict[str, Any] = {"played": player.counts}
    if isinstance(chooser, Follower):
        watch = chooser.watch
        header["unforgotten"] = watch.unforgotten
        header["outage_has_ended"] = watch.outage_has_ended
        arrays |= {"faded": watch.faded, "cusums": watch.sums} | encode_tracks(watch.tracks)
    if player.routine:
        arrays |= {f"policy_{name}": values for name, values in player.routine.kept.items()}
    return header, arrays


def _count_arrays(pasts: list[Past]) -> dict[str, Floats]:
    """Return the counts of all episodes and of all their periods. Each one's arms follow those of the one before."""
    periods = [period for past in pasts for period in past.log]
    return {
        "counts": np.concatenate([past.counts for past in pasts], axis=1),
        "periods": np.concatenate([np.zeros((3, 0)), *(period.counts for period in periods)], axis=1),
        "ages": np.concatenate([_period_ages(past) for past in pasts]),
    }


def _random_state(player: Player) -> int | Mapping[str, Any]:
    if player.generator is None:
        return int(player.tally.rng[0])
    return player.generator.bit_generator.state


def _period_ages(past: Past) -> Floats:
    if past.log.ages is None:
        return np.zeros(past.log.count)
    return past.log.ages


def _encode_traits(past: Past) -> dict[str, Any]:
    stored = {"periods": [encode_name(period.name) for period in past.log], "open": encode_name(past.log.open)}
    stored["payoffs"] = [encode_payoff(period.payoff) for period in past.log]
    return stored | {"features": dict(past.features), "payoff": encode_payoff(past.payoff)} | encode_beside(past.log)


def _pasts(lists: list[Arms], saved: Snapshot) -> list[Past]:
    traits = saved.header["traits"]
    pasts = []
    widths, sizes = np.array([(len(lists[own["list"]]), len(own["periods"])) for own in traits]).T

    def pieces(name: str, widths: Ints) -> Iterator[Floats]:
        whole = saved.counts(name, lists[0], width=int(widths.sum()))
        return (piece.copy() for piece in np.split(whole, widths.cumsum()[:-1], axis=1))

    rows = zip(pieces("periods", widths.repeat(sizes)), saved.array("ages", sizes.sum()), strict=False)
    for own, counts in zip(traits, pieces("counts", widths), strict=True):
        log = PeriodLog(decode_name(own["open"]))
        arms = lists[own["list"]]
        periods = list(zip(own["periods"], own["payoffs"], rows, strict=False))
        if periods:
            log.names = tuple(decode_name(name) for name, _, _ in periods)
            log.keys = tuple(map(period_key, log.names))
            log.counts = np.array([row for _, _, (row, _) in periods])
            ages = np.array([age for _, _, (_, age) in periods])
            log.ages = ages if ages.any() else None
        for key, (_, payoff, _) in zip(log.keys, periods, strict=True):
            own_payoff = decode_payoff(payoff, len(arms))
            if own_payoff is not None:
                log.set_payoff(key, own_payoff)
        log.arrange()
        decode_beside(own, log, len(arms))
        pasts.append(
            Past(arms, counts, log, checked_features(own["features"]), decode_payoff(own["payoff"], len(arms)))
        )
    return pasts


def read_bandit(path: object, policy: Any, asked: Any) -> SavedBandit:
    """Return the saved bandit. `policy` and `asked`, the `transfer` argument, are the stored ones where None."""
    saved = read_snapshot(path, "bandit")
    with parsing(path, "bandit"):
        for upgrade in (_from_version_1, _from_version_2)[saved.version - 1 :]:
            upgrade(saved)
        header = saved.header
        space = decode_space(saved.header["space"])
        lists = [decode_arms(own, space) for own in header["lists"]]
        names = list(map(decode_name, header["episodes"]))
        for arms, is_placed_by_control in zip(lists, header.get("by_control", ()), strict=False):
            arms.is_placed_by_control = is_placed_by_control
        *pasts, now = _pasts(lists, saved)
        listed = lists[0] if header["listed"] else None
        history = history_of(space, names, pasts, listed)
        inherited = decode_learned(lists[0], header["transfer"], saved)
        stored_policy = dict(header["policy"])
        learner = header["learner"]
        seed = checks.entropy(int(header["seed"]))
    if asked is None:
        if learner is None:
            asked = inherited
        else:
            asked = settings.decode_transfer(learner)
    policy = _policy_to_resume(path, policy, stored_policy)
    source = source_for(asked, policy, space, believed=True)

    with parsing(path, "bandit"):
        task = _task(saved, now)
        # Earlier versions learned no prior for a policy that takes none, and the belief needs one.
        lacks_prior = saved.version < 3 and asked == "auto" and CurvePrior not in inherited.parts
        learned = None if lacks_prior else inherited
        memory = Memory(history, source, learned)
        memory.unlearned = checks.number(header["unlearned"], "unlearned", 0)
        chooser = chooser_for(
            task,
            policy,
            memory.transfer,
            state=_state(saved, now),
            seed=derived(seed, len(pasts)),
            watch=_watch(saved, now.arms, memory.transfer),
        )
        _restore_play(chooser, saved, now.arms)
    return SavedBandit(policy=policy, asked=asked, seed=seed, memory=memory, chooser=chooser, task=task)


def _policy_to_resume(path: object, given: Any, stored: dict[str, Any]) -> Policy:
    """Return the stored policy, or the `given` one, which must be the same."""
    if given is None:
        return settings.decode_policy(stored)
    policy = as_policy(given)
    if settings.encode_policy(policy) != stored:
        name = stored.get("name") or stored["own"]
        raise InputError(f"{path} was saved with the policy {name!r}, and cannot resume with another")
    return policy


def _task(saved: Snapshot, now: Past) -> Task:
    terms = Terms(**saved.header["terms"], limits=decode_limits(saved.header["limits"]), features=now.features)
    checks.whole(terms.control or 0, "the control", 0, len(now.arms) - 1)
    return Task(now.arms, now.payoff, terms)


def _restore_play(chooser: Chooser, saved: Snapshot, arms: Arms) -> None:
    """Give a new chooser the saved one's played counts, hold, random state and policy state."""
    header = saved.header
    chooser.player.counts[:] = saved.counts("played", arms)
    chooser.fitted = float(header["fit"]["fitted"])
    chooser.unfitted = float(header["fit"]["unfitted"])
    arm, choices, records = (checks.whole(header["hold"][name], name) for name in ("arm", "choices", "records"))
    chooser.hold = Hold(
        name=arms.names[arm],
        arm=arm,
        choices=float(choices),
        records=float(records),
        choices_left=float(choices),
        records_left=float(records),
    )
    player = chooser.player
    if player.generator is None:
        player.tally.rng[0] = header["random"]
    else:
        player.generator.bit_generator.state = header["random"]
    if player.routine and saved.version > 2:  # otherwise the policy starts again from the counts
        for name, values in player.routine.kept.items():
            values[...] = saved.array(f"policy_{name}", *values.shape)


def _state(saved: Snapshot, now: Past) -> EpisodeState:
    state = decode_progress(saved.header["progress"], now.counts)
    if saved.header["progress"]["periods"] != now.log.count:
        raise ValueError("periods are missing")
    log = state.log
    state.log = replace(now.log, open=log.open, traffic=log.traffic, metrics=log.metrics, designs=log.designs)
    state.log.clock = checks.number(saved.header["fading"]["clock"], "clock")
    if state.log.clock and state.log.ages is None:
        state.log.ages = np.zeros(state.log.count)
    return state


def _watch(saved: Snapshot, arms: Arms, transfer: Transfer) -> Watch | None:
    if "faded" not in saved.arrays:
        return None
    faded = saved.counts("faded", arms)
    sums = saved.array("cusums", len(arms), 2, least=0)
    unforgotten = checks.number(saved.header["unforgotten"], "unforgotten", 0)
    aged = checks.whole(saved.header["fading"]["aged"], "aged")
    tracks = fresh_tracks(arms, 1, detect=True)
    restore_tracks(saved, link_rates(arms, transfer), tracks)
    return Watch(faded, sums, tracks, unforgotten, aged, outage_has_ended=bool(saved.header.get("outage_has_ended")))


def _from_version_2(saved: Snapshot) -> None:
    """Version 2 had one list of arms."""
    header, arrays = saved
    header |= {"space": encode_space(decode_arms(header["arms"]).space), "lists": [header["arms"]]}
    header["traits"] = [own | {"list": 0, "payoffs": [None] * len(own["periods"])} for own in header["traits"]]
    header |= {"listed": True, "terms": {}, "limits": {}}
    arrays |= {name: arrays[name].reshape(3, -1) for name in ("counts", "periods")}


def _from_version_1(saved: Snapshot) -> None:
    """Version 1 kept a hold's choices and outcomes apart from the counts."""
    header = saved.header
    arrays = saved.arrays
    hold = saved.header["hold"]
    arm = hold["held_at"]
    answered = hold["records"] - hold["records_left"]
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
