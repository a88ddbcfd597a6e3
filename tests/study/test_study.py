import pytest
from helpers import PRICES, history

import slopewise as sw


def test_a_reopened_study_decides_as_a_live_one(storage):
    live, plans = sw.Study("live", PRICES, storage=storage, seed=3), []
    sw.Study("reopened", PRICES, storage=storage, seed=3)
    for study in (lambda: live, lambda: sw.Study("reopened", storage=storage)):
        study().import_history(history([[99] * 3] * 2, [[30, 20, 5], [35, 28, 9]], ["a", "b"]))
        plans.append([])
        for day in range(3):
            plans[-1].append((study().episode("c").allocate(90), study().episode("c").choose()))
            study().episode("c").record(7, 10, trials=40, batch=day)
    assert plans[0] == plans[1]
    assert live.history.episodes == ("a", "b", "c")


def test_an_episode_never_learns_from_itself(storage):
    study = sw.Study("s", PRICES, storage=storage, transfer="max")
    study.import_history(history([[10, 0, 10]] * 2, [[9, 0, 1], [5, 0, 3]], ["a", "b"]))
    assert [study.episode(name).transfer.lipschitz for name in "ab"] == pytest.approx([0.2, 0.8])
    study.episode("b").record(5, 10, trials=10)
    assert study.episode("a").transfer.lipschitz == pytest.approx(0.45)


def test_plans_stay_pending_until_reported(storage):
    episode = sw.Study("s", PRICES, storage=storage).episode("a")

    def waiting():
        return sum(row.pending for row in episode.explain().arms)

    episode.allocate(100, batch="monday")
    split = episode.allocate(60, batch="monday", min_share=0.2)
    assert (waiting(), [row.planned for row in episode.explain().arms]) == (60, list(split.values()))
    for arm, trials in split.items():
        episode.record(arm, 1, trials=trials, batch="monday")
    assert waiting() == 0
    episode.close()
    episode.record(5, 1)
    with pytest.raises(sw.InputError, match="closed"):
        episode.choose()


def test_arms_come_and_go(storage):
    study = sw.Study("s", PRICES, storage=storage)
    episode = study.episode("a")
    episode.record(9, 90, trials=100), episode.allocate(10)
    study.add_arm(13, payoff=13), study.retire_arm(9)
    assert (study.arms.points.ravel().tolist(), study.retired) == ([0, 0.5, 1, 2], (9,))
    assert episode.explain().arms[3].reason == "added since"
    assert list(episode.allocate(50)) == [5, 7, 13]
    assert episode.best() != 9
    assert study.history.trials.tolist() == [[0, 0, 100, 0]]
    with pytest.raises(sw.InputError, match=r"also has 13; arm 7 has payoff 7.0, not 8.0"):
        sw.Study("s", sw.Arms([5, 7, 9], payoff=[5, 8, 9]), storage=storage)
