import math

import numpy as np
import pytest
from helpers import RATES, send

import slopewise as sw
from slopewise.links import fleet as module


@pytest.mark.parametrize("frames", [1, 16])
@pytest.mark.parametrize(
    ("after", "best"), [([0.6, 0.1, 0.05, 0], 0), ([0.9, 0.8, 0.5, 0.9], 3)], ids=["falls", "rises against the trend"]
)
def test_links_follow_a_change(after, best, frames):
    fleet = sw.Fleet(RATES, 16, seed=0)
    assert (send(fleet, [0.9, 0.8, 0.4, 0.1], 4000 // frames, 0, frames)[-100:] == 1).mean() > 0.85
    assert (send(fleet, after, 16_000 // frames, 1, frames)[-100:] == best).mean() > 0.85
    assert (fleet.changes > 0).mean() > (0.9 if best == 0 else 0.4)  # a rarely tried arm can rise by forgetting alone


def test_reset_links_start_warm():
    wasted = []
    for share in (True, False):
        fleet = sw.Fleet(RATES, 64, seed=0, share=share)
        send(fleet, [0.9, 0.9, 0.05, 0], 500)
        fleet.reset(range(64))
        wasted.append((send(fleet, [0.9, 0.9, 0.05, 0], 30) != 1).mean())
    assert wasted[0] < wasted[1] / 2


def test_history_starts_links_warm():
    history = sw.History(RATES, np.full((30, 4), 100), [[90, 90, 2, 0]] * 30)
    assert sw.Fleet(RATES, 3, history=history).choose([0, 1, 2]).tolist() == [1, 1, 1]


def test_large_acknowledgements_do_not_unsettle_a_steady_link():
    assert (send(sw.Fleet(RATES, 16, seed=0), [0.9, 0.8, 0.4, 0.1], 500, frames=1000)[100:] == 1).mean() > 0.98


def test_masks_end_with_the_call():
    fleet = sw.Fleet(RATES, 4, seed=0)
    send(fleet, [1, 1, 1, 1], 500)
    assert fleet.choose([0, 1, 2, 0], np.eye(4, dtype=bool)[::-1]).tolist() == [3, 2, 1, 0]
    assert fleet.choose([0, 1], [True, True, False, False]).tolist() == [1, 1]
    assert fleet.choose([0, 1]).tolist() == [3, 3]
    assert fleet.choose([]).tolist() == []


def test_threads_do_not_change_results(monkeypatch):
    results = []
    for threads in (1, 3):
        monkeypatch.setattr(module, "_threads_for", lambda links, threads=threads: threads)
        fleet = sw.Fleet(RATES, 900, seed=0)
        results.append(
            [
                send(fleet, means, 20, frames=50)
                for means in ([0.9] * 4, [0.5, 0.3, 0, 0], [0.9, 0.9, 0.5, 0], [0.2, 0, 0, 0], [0.9] * 4, [0.1] * 4)
            ]
        )
    assert np.array_equal(*results)
    assert fleet.changes.sum() > 900


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda f: f.choose([0, 2]), r"ids\[1\] is 2"),
        (lambda f: f.choose([-1]), r"ids\[0\] is -1"),
        (lambda f: f.choose([0.5]), "integers"),
        (lambda f: f.choose([0, 1], [[True] * 4, [False] * 4]), "nothing for link 1"),
        (lambda f: f.choose([0, 1], [True] * 3), "shape"),
        (lambda f: f.record([0, 1], [0, 4], [1, 1]), r"picks\[1\] is 4"),
        (lambda f: f.record([0, 1], [0], [1, 1]), "2 ids but 1 picks"),
        (lambda f: f.record([0, 1], [0, 0], [1, 1], [1]), "2 ids but 1 trials"),
        (lambda f: f.record([0, 1], [0, 0], [1, math.nan]), r"rewards\[1\].*NaN"),
        (lambda f: f.record([0, 1], [0, 0], [1, 9], 8), "at most 8"),
        (lambda f: f.record([0, 1], [0, 0], [0, 0], [1, -1]), r"trials\[1\]"),
        (lambda f: f.reset([0, 5]), r"ids\[1\] is 5"),
    ],
)
def test_bad_input_changes_no_link(mistake, cause):
    fleet = sw.Fleet(RATES, 2, seed=0)
    send(fleet, [0.5] * 4, 20)
    before = [values.copy() for values in fleet._links]
    with pytest.raises(sw.InputError, match=cause):
        mistake(fleet)
    assert all(map(np.array_equal, before, fleet._links))
