"""A Fleet with a limit on its losses."""

import math

import numpy as np
import pytest

import slopewise as sw
from slopewise.links import budget

BITS, LINKS = np.linspace(0.5, 5, 16), 6
THRESHOLDS, IDS = 10 * np.log10(2**BITS - 1), np.arange(LINKS)
ARMS = sw.Arms(BITS, payoff=BITS, trend="decreasing")
HISTORY = sw.History(ARMS, np.full((20, 16), 200), np.tile(200 * (np.arange(16) <= 5), (20, 1)))


def send(
    fleet, slots=2500, spread=4.0, lateness=(4, 5), thresholds=THRESHOLDS, hinted=True, floor=0.0, length=1, first=None
):
    """Each link's bits a slot and share of losses, after the first 500 slots."""
    rng, fade, waiting, figures = np.random.default_rng(0), np.zeros(LINKS), {}, np.zeros((3, LINKS))
    for slot in range(slots):
        fade = 0.99 * fade + math.sqrt(1 - 0.99**2) * rng.normal(size=LINKS)
        signal = np.linspace(6, 13, LINKS) + spread * fade
        hints = -7.0 * hinted * np.round(signal + rng.normal(size=LINKS)) if hinted else None
        picks = fleet.chain(IDS, length, now=slot / 1000, hints=hints if slot or first is None else first)
        would = rng.random(picks.shape) < (1 - floor) / (1 + np.exp(3 * (thresholds[picks] - signal[:, None])))
        tried = 1 * (would.cumsum(axis=1) - would == 0)
        waiting.setdefault(slot + rng.integers(*lateness), []).append((picks, would * tried, tried))
        for late in waiting.pop(slot, [])[::-1]:
            fleet.record(IDS, *late, now=slot / 1000)
        figures += (slot >= 500) * np.sum([fleet.arms.payoff[picks] * would * tried, ~would * tried, tried], axis=2)
    return figures[0] / figures[2], figures[1] / figures[2]


@pytest.mark.parametrize(("limit", "options"), [(0.1, {"hinted": False}), (0.02, {}), (0.05, {"length": 3})])
def test_each_link_keeps_to_the_limit_and_uses_most_of_it(limit, options):
    _, lost = send(fleet := sw.Fleet(ARMS, LINKS, max_failure=limit), **options)
    assert 0.7 * limit < lost.mean() <= lost.max() < 1.1 * limit
    assert not fleet.over_limit.any()


def test_hints_help_and_feedback_out_of_order_costs_little():
    blind, hinted, mixed = (
        send(sw.Fleet(ARMS, LINKS, max_failure=0.1), **options)
        for options in ({"hinted": False}, {}, {"lateness": (0, 12)})
    )
    assert 1.08 * blind[0].mean() < 0.97 * hinted[0].mean() < mixed[0].mean()
    assert mixed[1].max() < 0.11


@pytest.mark.parametrize("trend", ["decreasing", None])
def test_a_still_link_gets_the_best_rate_within_the_limit_among_groups(trend):
    payoff, thresholds = np.r_[BITS[::2], 1.7 * BITS[::2]], np.r_[THRESHOLDS[::2], THRESHOLDS[::2] + 5]
    arms = sw.Arms(payoff, payoff=payoff, groups=[1] * 8 + [2] * 8, trend=trend)
    bits, lost = send(sw.Fleet(arms, LINKS, max_failure=0.1), spread=0, thresholds=thresholds, hinted=False)
    chances = 1 / (1 + np.exp(3 * (thresholds - np.linspace(6, 13, LINKS)[:, None])))
    assert (bits > 0.93 * (payoff * chances * (chances >= 0.9)).max(axis=1)).all()
    assert lost.max() < 0.11


def test_a_limit_that_no_rate_meets_gives_the_safest_and_says_so():
    fleet = sw.Fleet(ARMS, LINKS, max_failure=0.1)
    with pytest.warns(UserWarning, match="no rate keeps link . within a max_failure of 0.1") as caught:
        send(fleet, 1000, spread=0, floor=0.4)
    assert (len(caught), fleet.over_limit.all()) == (1, True)
    assert (fleet.choose(IDS).tolist(), fleet.choose([0], BITS > 1)[0]) == ([0] * LINKS, 2)
    bits, _ = send(fleet, 1500, spread=0)
    assert (fleet.over_limit.any(), (bits > 1.5).all()) == (False, True)


@pytest.mark.filterwarnings("ignore:no rate keeps")
def test_a_link_is_soon_off_its_safest_rate_after_an_outage():
    send(fleet := sw.Fleet(ARMS, LINKS, max_failure=0.01), 600, spread=0)
    for arrived, records in ((0, 2000), (1, 30)):
        for _ in range(records):
            fleet.record(IDS, fleet.choose(IDS), np.full(LINKS, arrived))
        assert fleet.over_limit.tolist() == [not arrived] * LINKS
    assert (send(fleet, 800, spread=0)[0] > 1).all()


@pytest.mark.parametrize("options", [{"first": -9999}, {"first": 1e90}, {"hinted": 1e60}, {"hinted": 1e-60}])
def test_a_wild_first_reading_or_the_readings_scale_costs_little(options):
    plain, odd = (send(sw.Fleet(ARMS, LINKS, max_failure=0.1), 1500, **own)[0].mean() for own in ({}, options))
    assert odd > 0.97 * plain


@pytest.mark.parametrize("trend", ["decreasing", None])
@pytest.mark.parametrize("hints", [None, 0.0])
@pytest.mark.parametrize("limit", [None, 0.1])
def test_a_link_starts_from_history(trend, hints, limit):
    arms, trials = sw.Arms(BITS, payoff=BITS, trend=trend), np.full((20, len(BITS)), 200)
    history = sw.History(arms, trials, trials * (np.arange(len(BITS)) <= 5))
    assert sw.Fleet(arms, 1, history=history, max_failure=limit).choose([0], hints=hints)[0] in range(3, 7)


def test_an_account_matches_a_plain_formula():
    fleet, rng, debt = sw.Fleet(ARMS, 1, max_failure=0.1), np.random.default_rng(0), 0.0
    for signal in 8 + rng.normal(size=200):
        (arm,) = fleet.choose([0], hints=[signal])
        won = float(signal > THRESHOLDS[arm])
        fleet.record([0], [arm], [won])
        debt = max(debt + (1 - won - 0.098) / 6, -5)
        account = fleet._budget.accounts[0]
        assert account.debt == pytest.approx(debt)
        assert budget.price_of(fleet._budget, 0) == pytest.approx(2 * account.payoff * (2 ** min(debt, 4) - 2**-5))


@pytest.mark.parametrize("options", [{}, {"detect_changes": False}, {"history": HISTORY}])
def test_a_limit_that_is_never_neared_costs_nothing(options):
    free, limited = (sw.Fleet(ARMS, LINKS, seed=0, max_failure=limit, **options) for limit in (None, 1 - 1e-9))
    limited._budget.accounts["debt"] = budget.LEAST
    assert send(limited)[0] == pytest.approx(send(free)[0], rel=0.01)


@pytest.mark.parametrize("limit", [None, 0.1])
@pytest.mark.parametrize("hints", [None, 0.0])
def test_without_detect_changes_a_link_stops_trying_rates_that_fail(limit, hints):
    tries = []
    for detect in (True, False):
        fleet = sw.Fleet(ARMS, 1, max_failure=limit, detect_changes=detect, seed=0)
        picks = []
        for _ in range(6000):
            picks.append(fleet.choose([0], hints=hints))
            fleet.record([0], picks[-1], picks[-1] <= 4)
        tries.append((np.array(picks[3000:]) > 4).sum())
    assert tries[1] < 10 < tries[0]


def test_it_goes_on_from_a_snapshot_and_starts_over_at_a_reset(tmp_path):
    send(fleet := sw.Fleet(ARMS, LINKS, max_failure=0.1, share=False), 600)
    fleet.save(tmp_path / "fleet.npz")
    assert sw.Fleet.load(tmp_path / "fleet.npz").max_failure == 0.1
    assert np.array_equal(send(sw.Fleet.load(tmp_path / "fleet.npz"), 600), send(fleet, 600))
    fleet.reset(IDS)
    fresh = sw.Fleet(ARMS, LINKS, max_failure=0.1, share=False)
    assert np.array_equal(send(fleet, 600, hinted=False), send(fresh, 600, hinted=False))


@pytest.mark.parametrize("limit", [0, 1, 10, -0.1, "0.1", math.nan])
def test_a_limit_is_a_share(limit):
    with pytest.raises(sw.InputError, match="max_failure"):
        sw.Fleet(ARMS, 1, max_failure=limit)


@pytest.mark.filterwarnings("ignore:no rate keeps")
def test_outages_that_recur_are_not_forgiven():
    fleet, flagged = sw.Fleet(ARMS, 1, max_failure=0.1), []
    for slot in range(3000):
        fleet.record([0], picks := fleet.choose([0]), (picks < 8) & (slot % 100 >= 20))
        flagged += [fleet.over_limit[0]] * (slot >= 1500)
    assert all(flagged)


def test_first_readings_that_barely_differ_do_no_harm():
    fleet = sw.Fleet(ARMS, LINKS, max_failure=0.1)
    for k in range(8):
        fleet.choose(IDS, hints=-60 + 1e-8 * k)
    assert send(fleet, 1500)[1].max() < 0.12


def test_losses_that_no_rate_avoids_do_not_strand_a_link_on_a_slow_one():
    clean, hit = (
        send(sw.Fleet(ARMS, LINKS, max_failure=0.1), 5000, 0, hinted=0, floor=floor)[0] for floor in (0, 0.07)
    )
    assert (hit / clean).mean() > 0.85


@pytest.mark.parametrize("late", [0, 30])
def test_a_chain_answers_one_choice_however_many_of_its_rates_were_tried(late):
    fleet = sw.Fleet(ARMS, 1, max_failure=0.5, seed=0)
    waiting = []
    for _ in range(200):
        waiting.append(fleet.chain([0], 3))
        if len(waiting) > late:
            fleet.record([0], waiting.pop(0), [[0, 1, 0]], [[1, 1, 0]])
    assert fleet._budget.accounts[0].out == late
    assert fleet._links.pending.any() == (late > 0)


def test_a_choice_that_was_never_sent_is_no_longer_awaited():
    fleet = sw.Fleet(ARMS, 1, max_failure=0.1)
    fleet.record([0], fleet.choose([0]), [0], trials=0)
    assert fleet._budget.accounts[0].out == 0
