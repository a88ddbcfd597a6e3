"""A Fleet with a loss limit against outer-loop link adaptation (OLLA), on synthetic cellular links."""

import argparse
from collections import deque

import numpy as np
from common import print_row
from scipy.signal import lfilter
from scipy.special import expit, logit

import slopewise as sw

BITS = np.linspace(0.3, 5.5, 24)
HALFWAY = 10 * np.log10(2**BITS - 1) + 2  # the dB at which half of a coding's blocks arrive
LINKS, SLOTS, UNTIMED, LATE, EVERY, STEEPNESS, LIMIT = 30, 8000, 1000, 4, 8, 2.5, 0.1
CHANNELS = {"still": None, "fading over 1,000 slots": 1000, "fading over 50 slots": 50}


def signals(slots_to_fade, rng):
    """Each slot's dB, and the biased, noisy and late reading that the sender has of it."""
    signal = np.tile(rng.uniform(6, 16, LINKS), (SLOTS, 1))
    if slots_to_fade:
        kept = 1 - 1 / slots_to_fade
        signal += 4 * lfilter([np.sqrt(1 - kept**2)], [1, -kept], rng.normal(size=signal.shape), axis=0)
    read = np.round(signal + rng.uniform(-3, 3, LINKS) + rng.normal(size=signal.shape))
    return signal, read[np.maximum(np.arange(SLOTS) // EVERY * EVERY - LATE, 0)]


def olla(step):
    """It knows each coding's true threshold."""
    offsets, needed = np.zeros(LINKS), HALFWAY + logit(1 - LIMIT) / STEEPNESS

    def record(picks, arrived):
        at_end = np.where(arrived, picks == len(BITS) - 1, picks == 0)
        offsets[:] += step / LIMIT * (arrived - (1 - LIMIT)) * ~at_end

    return lambda reading: (needed <= (reading + offsets)[:, None]).sum(axis=1).clip(1) - 1, record


def fleet(hinted):
    arms, ids = sw.Arms(BITS, payoff=BITS, trend="decreasing"), np.arange(LINKS)
    links = sw.Fleet(arms, LINKS, seed=0, max_failure=LIMIT)
    return lambda reading: links.choose(ids, hints=reading if hinted else None), lambda *outcome: links.record(
        ids, *outcome
    )


def play(controller, signal, readings, draws):
    """Bits a slot, and the worst link's share of losses."""
    (choose, record), sent, flying = controller, [], deque()
    for slot in range(SLOTS):
        picks = choose(readings[slot])
        flying.append((picks, draws[slot] < expit(STEEPNESS * (signal[slot] - HALFWAY[picks]))))
        sent.append(flying[-1])
        if len(flying) > LATE:
            record(*flying.popleft())
    picks, arrived = map(np.array, zip(*sent[UNTIMED:], strict=True))
    return (BITS[picks] * arrived).mean(), 1 - arrived.mean(axis=0).min()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    print_row("channel", "throughput / OLLA's", "without the readings", "worst link's losses", header=True)
    for name, slots_to_fade in CHANNELS.items():
        world = *signals(slots_to_fade, rng), rng.random((SLOTS, LINKS))
        rival = max(play(olla(step), *world)[0] for step in (0.003, 0.01, 0.03, 0.1))
        (bits, lost), (blind, _) = (play(fleet(hinted), *world) for hinted in (True, False))
        print_row(name, bits / rival, blind / rival, f"{lost:.1%}")
