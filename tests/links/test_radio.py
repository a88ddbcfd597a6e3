"""Aggregates, the clock, groups, hints and retry chains, in a Fleet and in a Bandit."""

import copy
import math

import numpy as np
import pytest

import slopewise as sw

RATES = np.array([6, 9, 12, 18, 24, 36, 48, 54])
ARMS = sw.Arms(RATES, payoff=RATES, trend="decreasing")
POOR, GOOD = np.array([[1, 1, 1, 0.99, 0.02, 0, 0, 0], [1, 1, 1, 0.99, 0.99, 0.98, 0.97, 0.1]])
IDS = np.arange(40)


class Links:
    """Bandits behind a Fleet's calls."""

    def __init__(self, arms, size, seed):
        self.links = [sw.Bandit(arms, seed=seed + link, detect_changes=True) for link in range(size)]

    def choose(self, ids, now=None, hints=None):
        picks = (self.links[link].choose(now=now, hint=None if hints is None else hints[link]) for link in ids)
        return np.array(list(map(self.links[0].arms.position, picks)))

    def record(self, ids, picks, rewards, trials, now=None):
        for link, pick, reward in zip(ids, picks, rewards, strict=True):
            self.links[link].record(self.links[link].arms.names[pick], reward, trials=trials, now=now)


@pytest.fixture(params=[(sw.Fleet, 40), (Links, 6)], ids=["Fleet", "Bandit"])
def make(request):
    kind, size = request.param
    return lambda arms=ARMS: (kind(arms, size, seed=0), np.arange(size))


def send(links, deliveries, packets=16, lost_whole=0, hints=None, clock=None):
    (fleet, ids), rng, picks = links, np.random.default_rng(0), []
    for record, delivery in enumerate(deliveries):
        now = None if clock is None else clock + record / 1000
        picks.append(fleet.choose(ids, now=now, hints=None if hints is None else hints[record]))
        delivered = rng.binomial(packets, delivery[picks[-1]]) * (rng.random(len(ids)) >= lost_whole)
        fleet.record(ids, picks[-1], delivered, packets, now=now)
    return np.array(picks)


def share(picks, deliveries):
    values = np.array(deliveries) * RATES
    return np.take_along_axis(values, picks, axis=1).mean() / values.max(axis=1).mean()


def test_aggregates_that_are_lost_whole_ban_no_rate(make):
    assert share(send(make(), [GOOD] * 600, lost_whole=0.05), [GOOD] * 600) > 0.97


def test_a_link_that_improves_is_noticed(make):
    assert (send(make(), [POOR] * 400 + [GOOD] * 125)[-1] == 6).mean() >= 0.8


@pytest.mark.parametrize("packets", [1, 16])
def test_an_idle_link_grows_unsure(make, packets):
    found = []
    for resumed in (0.5, 600):
        send(links := make(), [POOR] * 500, packets, clock=0)
        found.append((send(links, [GOOD] * 10, packets, clock=resumed)[-3:] >= 6).mean())
    assert found[0] < 0.4 < 0.6 < found[1]


def test_hints_help_on_a_fading_channel_and_noise_costs_little(make):
    rng = np.random.default_rng(0)
    snr = 12 + 8 * np.sin(np.arange(1000) / 6)
    deliveries = 1 / (1 + np.exp((np.array([1, 3, 4, 6.5, 9.5, 12.5, 16.5, 18]) - snr[:, None]) / 0.4))
    good = snr[:, None] + rng.uniform(-3, 3, 40) + rng.normal(0, 1, (1000, 40))
    size = len(make()[1])
    none, helped, noise = (
        share(send(make(), deliveries, hints=None if hints is None else hints[:, :size]), deliveries)
        for hints in (None, good, rng.normal(0, 5, good.shape))
    )
    assert helped > 1.1 * none
    assert noise > 0.98 * none


def test_what_one_link_learns_of_a_reading_serves_a_new_one():
    fleet, rng = sw.Fleet(ARMS, 42, seed=0, share=False), np.random.default_rng(0)
    for record in range(600):
        good = (record // 10 + IDS) % 2
        picks = fleet.choose(IDS, hints=10 + 10 * good + rng.normal(0, 1, 40))
        fleet.record(IDS, picks, rng.binomial(16, np.where(good, GOOD[picks], POOR[picks])), 16)
    for _ in range(2):
        picks = fleet.choose([40, 41], hints=[10, 20])
        fleet.record([40, 41], picks, np.round(16 * np.array([POOR[picks[0]], GOOD[picks[1]]])), 16)
    assert picks.tolist() == [3, 6]


def test_a_trend_holds_within_each_group_only(make):
    """Two streams fail altogether, which says nothing of the faster rates on one."""
    speeds, groups = [13, 26, 52, 65, 13, 26, 39, 52], [1] * 4 + [2] * 4
    arms = sw.Arms(speeds, payoff=speeds, names=range(8), groups=groups, trend="decreasing")
    assert (send(make(arms), [np.array([1, 1, 1, 0.95, 0, 0, 0, 0])] * 100)[20:] == 3).mean() > 0.95
    assert sw.lower_bound(arms, [1, 1, 1, 0.9, 0.1, 0.1, 0, 0]).constant == 0


def test_groups_are_stored(tmp_path):
    arms = sw.Arms([1, 1], names=["a", "b"], groups=[(1, 20), (2, 20)], trend="decreasing")
    study = sw.Study("s", arms, storage=tmp_path / "s.db")
    with pytest.raises(sw.InputError, match="needs a `group`"):
        study.add_arm("c", coords=2)
    study.add_arm("c", coords=2, group=(2, 20))
    assert sw.Study("s", storage=tmp_path / "s.db").arms.groups == ((1, 20), (2, 20), (2, 20))
    with pytest.raises(sw.InputError, match="same point"):
        sw.Arms([1, 1], names=["a", "b"], groups=[1, 1])


def test_a_chain_falls_back_and_each_rate_gets_its_own_attempts():
    fleet = sw.Fleet(ARMS, 40, seed=0)
    send((fleet, IDS), [GOOD] * 300, 1)
    assert (copy.deepcopy(fleet).choose(IDS) == (chains := fleet.chain(IDS, 4))[:, 0]).all()
    assert chains[chains[:, 0] == 6][0].tolist() == [6, 5, 4, 0]
    assert fleet.chain([0], 3, RATES == 24).tolist() == [[4, 4, 4]]
    still = sw.Fleet(ARMS, 1, detect_changes=False)
    still.record([0], [[6, 5, 0]], [[0, 1, 0]], [[2, 1, 0]])
    assert still._links.cells[0].T[:2].tolist() == [[0, 0, 0, 0, 0, 1, 2, 0], [0, 0, 0, 0, 0, 1, 0, 0]]
    with pytest.raises(sw.InputError, match="need its shape"):
        still.record([0], [[6, 5, 0]], [[0, 1, 0]])


@pytest.mark.parametrize("kind", [sw.Fleet, sw.Bandit])
def test_a_resumed_link_equals_an_unbroken_one(kind, tmp_path):
    hints, channel = np.tile([[10.0], [20.0]], (50, 1)).repeat(2, axis=0), [POOR, POOR, GOOD, GOOD] * 50
    first = sw.Fleet(ARMS, 1, seed=0) if kind is sw.Fleet else Links(ARMS, 1, 0)
    send((first, [0]), channel, hints=hints, clock=0)
    (first if kind is sw.Fleet else first.links[0]).save(tmp_path / "saved")
    second = kind.load(tmp_path / "saved")
    if kind is sw.Bandit:
        second, loaded = copy.copy(first), second
        second.links = [loaded]
    assert np.array_equal(*(send((links, [0]), channel, hints=hints, clock=0.3) for links in (first, second)))


def test_one_link_at_a_time_is_the_same_as_all_at_once():
    together, apart, rng = (
        sw.Fleet(ARMS, 2, seed=0, share=False),
        sw.Fleet(ARMS, 2, seed=0, share=False),
        np.random.default_rng(0),
    )
    for record in range(300):
        hints, sent = rng.normal(size=2), int(rng.integers(1, 3))
        picks = together.choose([0, 1], now=record, hints=hints)
        assert [apart.choose([link], now=record, hints=[hints[link]])[0] for link in (0, 1)] == picks.tolist()
        together.record([0, 1], picks, wins := rng.binomial(sent, POOR[picks]), sent, now=record)
        for link in (0, 1):
            apart.record([link], [picks[link]], [wins[link]], sent, now=record)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"now": math.nan}, r"now\[0\] is nan"),
        ({"hints": [math.inf]}, r"hints\[0\] is inf"),
        ({"now": [1, 2]}, "1 ids but 2"),
        ({"hints": ["a"]}, "numbers"),
    ],
)
def test_bad_times_and_readings_are_refused(options, cause):
    with pytest.raises(sw.InputError, match=cause):
        sw.Fleet(ARMS, 1).choose([0], **options)
    with pytest.raises(sw.InputError, match="need `detect_changes`"):
        sw.Bandit(ARMS).choose(now=1)


def test_late_and_disordered_times_do_not_age_a_link():
    timed, untimed, rng = sw.Fleet(ARMS, 1, seed=0), sw.Fleet(ARMS, 1, seed=0), np.random.default_rng(0)
    for record in range(400):
        picks = timed.choose([0], now=record / 1000)
        assert picks == untimed.choose([0])
        timed.record([0], picks, won := rng.random(1) < POOR[picks], now=record / 1000 - rng.uniform(0.02, 0.05))
        untimed.record([0], picks, won)
    timed.choose([0], now=1000)
    assert timed._links.cells[..., :2].sum() < 1e-6


def test_a_moving_link_finds_a_fast_rate_beyond_several_that_fail(make):
    """The trend is wrong, as when rates on one and two streams are given as one."""
    delivery = np.array([1, 1, 1, 0, 0, 0, 0.95, 0])
    assert (send(make(), [delivery] * 2500)[-100:] == 6).mean() > 0.9


@pytest.mark.parametrize("packets", [1, 16])
@pytest.mark.parametrize("hinted", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_links_best_rate_is_never_one_that_has_died(packets, hinted, seed):
    link, rng = sw.Bandit(ARMS, detect_changes=True, seed=seed), np.random.default_rng(seed)
    for step in range(700):
        delivery, snr = (GOOD, 25) if step < 500 else (POOR, 12)
        rate = link.choose(now=step / 100, hint=snr + rng.normal() if hinted else None)
        link.record(rate, rng.binomial(packets, delivery[ARMS.position(rate)]), trials=packets, now=step / 100)
    explanation = link.explain()
    assert link.best() == explanation.best == 18
    assert explanation.arms[ARMS.position(48)].estimate < 0.3


def test_a_links_best_rate_is_one_that_it_has_sent():
    link = sw.Bandit(ARMS, detect_changes=True, seed=0)
    link.record(6, 16, trials=16)
    explanation = link.explain()
    assert link.best() == explanation.best == 6
    assert not explanation.settled
    assert np.isnan([arm.without_history for arm in explanation.arms]).tolist() == [False] + [True] * 7
