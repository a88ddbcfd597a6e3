import os

import numpy as np
import pytest
from helpers import FIXTURES, RATES, Sampler, play, send

import slopewise as sw
from slopewise.formats import snapshot

MEANS = [0.3, 0.5, 0.45, 0.2]


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"detect_changes": True},
        {"policy": "light"},
        {"policy": sw.OSSB(epsilon=0.1), "transfer": sw.Quantile(beta=0.5)},
        {"policy": "imed"},
        {"transfer": sw.Lipschitz(2, scaled=True)},
        {"policy": Sampler()},
    ],
)
def test_a_resumed_bandit_equals_an_unbroken_one(options, tmp_path):
    bandit = sw.Bandit(sw.Arms(range(4)), seed=0, **options)
    for episode in range(9):
        bandit.next_episode()
        play(bandit, MEANS, 333, episode)
    bandit.choose()
    bandit.save(tmp_path / "saved")
    own = {"policy": Sampler()} if isinstance(options.get("policy"), Sampler) else {}
    loaded = sw.Bandit.load(tmp_path / "saved", **own)
    assert str(loaded.explain()) == str(bandit.explain())
    for episode in range(4):
        assert play(loaded, MEANS, 300, episode) == play(bandit, MEANS, 300, episode)
        loaded.next_episode(), bandit.next_episode()
    assert np.array_equal(loaded.history.totals, bandit.history.totals)


def test_a_resumed_fleet_equals_an_unbroken_one(tmp_path):
    fleet = sw.Fleet(RATES, 20)
    send(fleet, [0.9] * 4, 200), send(fleet, MEANS, 200)
    fleet.save(tmp_path / "saved")
    assert np.array_equal(
        send(sw.Fleet.load(tmp_path / "saved"), [0.9, 0.9, 0, 0], 500), send(fleet, [0.9, 0.9, 0, 0], 500)
    )


@pytest.mark.parametrize("kind", [sw.Bandit, sw.Fleet])
def test_bad_files_are_refused(kind, tmp_path, monkeypatch):
    path, made = tmp_path / "saved", {sw.Bandit: sw.Bandit(RATES), sw.Fleet: sw.Fleet(RATES, 50)}
    made[kind].save(path)
    whole = path.read_bytes()
    flipped = bytearray(whole)
    flipped[200] ^= 1
    for content in (b"", b"hello", whole[: len(whole) // 2], whole[:-1], flipped, whole.replace(b"), }", b" , }")):
        path.write_bytes(content)
        with pytest.raises(sw.InputError, match="cut short or damaged"):
            kind.load(path)
    made[sw.Fleet if kind is sw.Bandit else sw.Bandit].save(path)
    with pytest.raises(sw.InputError, match="holds a slopewise"):
        kind.load(path)
    with monkeypatch.context() as patch:
        patch.setattr(snapshot, "VERSION", 99)
        made[kind].save(path)
    with pytest.raises(sw.InputError, match="newer"):
        kind.load(path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    sw.Fleet(RATES, 3).save(tmp_path / "saved")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(sw.StorageError, match="No space"):
        sw.Fleet(RATES, 9).save(tmp_path / "saved")
    assert len(sw.Fleet.load(tmp_path / "saved")) == 3
    assert os.listdir(tmp_path) == ["saved"]


def test_format_1_opens():
    bandit = sw.Bandit.load(FIXTURES / "bandit-1.npz")
    assert bandit.history.totals.tolist() == [[90, 80, 40, 10]] * 5
    assert [row.trials for row in bandit.explain().arms] == [0, 7, 0, 0]
    assert bandit.choose() in RATES.names
    fleet = sw.Fleet.load(FIXTURES / "fleet-1.npz")
    assert (fleet.arms, fleet.changes.tolist(), fleet.choose([0]).tolist()) == (RATES, [0, 1], [3])


@pytest.mark.parametrize("name", ["holding", "watching", "light"])
def test_a_format_1_bandit_saved_in_the_middle_of_a_hold_loses_nothing(name):
    bandit = sw.Bandit.load(FIXTURES / f"bandit-1-{name}.npz")
    assert sum(row.pending for row in bandit.explain().arms) == pytest.approx(2)
    assert bandit.choose() == bandit.best() == 2
    bandit.next_episode()
    assert bandit.history.trials[5:].sum() == 500
    assert bandit.history.totals[5:].sum() == {"holding": 378, "watching": 378, "light": 379}[name]


@pytest.mark.parametrize("kind", [sw.Bandit, sw.Fleet])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -777, 299])
def test_impossible_counts_are_refused(kind, bad, tmp_path):
    saved = sw.Bandit(RATES) if kind is sw.Bandit else sw.Fleet(RATES, 1, detect_changes=False)
    saved.record(*((1, 300) if kind is sw.Bandit else ([0], [0], [300])), trials=777)
    saved.save(tmp_path / "good.npz")
    arrays = dict(np.load(tmp_path / "good.npz"))
    np.savez(
        tmp_path / "bad.npz", **{k: np.where(v == 777, bad, v) if (v == 777).any() else v for k, v in arrays.items()}
    )
    with pytest.raises(sw.StorageError, match="damaged"):
        kind.load(tmp_path / "bad.npz")
