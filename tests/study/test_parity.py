"""A Bandit, a Bandit that is reloaded before every step, and a Study drive one core, so they must agree."""

import dataclasses

import numpy as np
import pytest

import slopewise as sw

MEANS = np.array([0.3, 0.28, 0.2, 0.1])


def rewards(family, mean, size, rng):
    return {
        "bernoulli": rng.random(size) < mean,
        "gaussian": rng.normal(mean, 0.5, size),
        "poisson": rng.poisson(mean, size),
        "exponential": rng.exponential(mean, size),
    }[family].astype(float)


def script(decider, family):
    """Plans that are reported late, in part or not at all, among single records. Yields what each step shows."""
    rng, unreported = np.random.default_rng(0), []
    for day in range(8):
        options = [{"min_share": 0.05}, {"allowed": [5, 7, 11]}, {"caps": {7: 40}}][day % 3]
        unreported += decider().allocate(300, **options).items()
        yield decider().explain()
        for arm, trials in [unreported.pop(0) for _ in range(day % 2 * 7)] + [(9, 1), (5, 1)]:
            drawn = rewards(family, MEANS[(arm - 5) // 2], trials, rng)
            decider().record(arm, drawn.sum(), trials=trials, squares=drawn @ drawn if family == "gaussian" else None)
        yield decider().explain()


@pytest.mark.parametrize(
    ("family", "policy"),
    [*((family, "auto") for family in ("bernoulli", "gaussian", "poisson", "exponential")), ("bernoulli", "thompson")],
)
@pytest.mark.parametrize("past", [0, 20])
def test_one_script_gives_one_result(family, policy, past, tmp_path):
    arms, rng = sw.Arms([5, 7, 9, 11], payoff=[5, 7, 9, 11], family=family), np.random.default_rng(1)
    drawn = rewards(family, (MEANS * rng.uniform(0.7, 1.3, (past, 1)))[..., None], (past, 4, 50), rng)
    squares = (drawn**2).sum(axis=2) if family == "gaussian" else None
    history = sw.History(arms, np.full((past, 4), 50), drawn.sum(axis=2), squares=squares)
    bandit, reloaded = (sw.Bandit(arms, policy=policy, history=history, seed=3) for _ in range(2))
    study = sw.Study("s", arms, storage=tmp_path / "s.db", policy=policy, seed=3)
    study.import_history(history)

    def reload():
        nonlocal reloaded
        reloaded.save(tmp_path / "saved")
        return (reloaded := sw.Bandit.load(tmp_path / "saved"))

    deciders = lambda: bandit, reload, lambda: study.episode("new")
    for first, *others in zip(*(script(decider, family) for decider in deciders), strict=True):
        for other in others:
            assert (other.best, other.settled, other.verdict) == (first.best, first.settled, first.verdict)
            for ours, theirs in zip(first.arms, other.arms, strict=True):
                figures, expected = dataclasses.asdict(theirs), dataclasses.asdict(ours)
                for name in ("reason", "metrics", "marks"):
                    assert figures.pop(name) == expected.pop(name)
                assert figures == pytest.approx(expected, rel=1e-6, nan_ok=True)
    assert sum(row.pending for row in first.arms) > 0


@pytest.fixture(params=["bandit", "study"])
def decider(request, tmp_path):
    arms = sw.Arms([1, 2, 3])
    made = sw.Bandit(arms) if request.param == "bandit" else sw.Study("s", arms, storage=tmp_path / "s.db").episode("e")
    for arm, wins in {1: 10, 2: 50, 3: 90}.items():
        made.record(arm, wins, trials=100)
    return made


def test_best_and_explain_keep_to_allowed(decider):
    told = decider.explain(allowed=[1, 2])
    assert (decider.best(allowed=[1, 2]), told.best, told.arms[2].chance_best) == (2, 2, 0)
    assert decider.best() == decider.explain().best == 3


@pytest.mark.parametrize("decide", [lambda d: d.allocate(100, allowed=[1, 2]), lambda d: d.choose([1, 2])])
def test_an_explanation_keeps_to_its_decision(decider, decide):
    decide(decider)
    told = decider.explain()
    assert (told.best, told.arms[2].chance_best, told.arms[2].reason) == (2, 0, "not on offer")
    assert decider.explain(allowed=[1, 2, 3]).best == 3
    decider.choose()
    assert decider.explain().best == 3


def test_trials_that_a_float_cannot_count_are_refused(decider):
    decider.record(1, 0, trials=2**53 - 101)
    with pytest.raises(sw.InputError, match="at most"):
        decider.record(1, 0, trials=2)
    assert decider.explain().arms[0].trials == 2**53 - 1


@pytest.mark.parametrize("family", ["bernoulli", "gaussian", "poisson", "exponential"])
def test_many_periods_and_late_outcomes_give_one_result(family, tmp_path):
    arms, rng = sw.Arms([5, 7, 9], payoff=[5, 6, 8], family=family), np.random.default_rng(0)
    bandit, reloaded = (sw.Bandit(arms, seed=3) for _ in range(2))
    episode = sw.Study("s", arms, storage=tmp_path / "s.db", seed=3).episode("long")
    for day in range(52):
        split = dict.fromkeys(arms.names, 60)
        if day % 17 == 0:
            reloaded.save(tmp_path / "saved")
            reloaded = sw.Bandit.load(tmp_path / "saved")
            split, *others = (decider.allocate(180, min_share=0.2) for decider in (bandit, reloaded, episode))
            assert others == [split, split]
        arm = arms.names[day % 3]
        for tried in (arm, arms.names[(day + 1) % 3]):
            drawn = rewards(family, MEANS[(tried - 5) // 2] * (1 + day % 7 / 7), split[tried], rng)
            for decider in (bandit, reloaded, episode):
                squares = drawn @ drawn if family == "gaussian" else None
                decider.record(tried, drawn.sum(), trials=len(drawn), squares=squares, period=day)
        for decider in (bandit, reloaded, episode) if day > 32 and day % 4 == 0 else ():
            decider.record(arm, 1 if day % 8 else -1, trials=0, period=day - 33)
    first, *others = (decider.explain() for decider in (bandit, reloaded, episode))
    assert first.details["periods"] == 52
    for other in others:
        assert other.table() == first.table()
        assert other.expected_loss == pytest.approx(first.expected_loss, rel=1e-6)
