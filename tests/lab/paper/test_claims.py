"""Each claim holds in a made-up world that is as the paper says, and fails in one that is not."""

from types import SimpleNamespace

import numpy as np
import pytest

import slopewise as sw
from slopewise.lab.paper import estimators, risk

ROUNDS, RUNS, EPISODES = np.arange(1, 101) * 500, 100, 400
LOG, ROOT, LINE = 10 * np.log(ROUNDS), np.sqrt(ROUNDS), ROUNDS / 100
STUCK = np.arange(RUNS)[:, None] < 16


def spike(changes):
    curves = {"π(∞)": LOG, "π(200)": LOG, "π(0.1)": LINE, "π(online)": 2 * LINE}
    world = curves | {"slopes": np.where(STUCK, 0.1, 200 + 0 * ROUNDS), "arm": 0} | changes
    made, rng = risk.Spike(RUNS, 50_000, 0, sw.DEL()), np.random.default_rng(0)
    trials = 50_000 * np.where(STUCK, np.eye(6)[world["arm"]], np.eye(6)[3])
    for label in risk.PAPER | risk.COMPANIONS:
        runs = rng.uniform(0.9, 1.1, (RUNS, 1)) * world.get(label, LOG)
        made._played[label] = SimpleNamespace(
            rounds=ROUNDS, curves=runs, regret=runs[:, -1], slopes=world["slopes"], trials=trials
        )
    return made


def walks(lipschitz, changes):
    made, rng = estimators.Walks(lipschitz, EPISODES, 100, 0, sw.DEL()), np.random.default_rng(0)
    steep = lipschitz == 5
    world = {"slopes": rng.permutation(np.linspace(*((1.5, 6.5) if steep else (0.6, 0.9)), EPISODES))}
    world |= {"true": 0.5 if steep else 0.95, "β = 0.3": 80, "true L": 60 if steep else 90} | changes.get(lipschitz, {})
    made.slopes = world["slopes"](made_slopes(lipschitz)) if callable(world["slopes"]) else world["slopes"]
    made.true_slopes, made.companions = np.full(EPISODES, world["true"] * lipschitz), {}
    made.regrets = {
        label: rng.normal(world.get(label, 100), 1, EPISODES) for label in (*estimators.ESTIMATORS, "true L", "L = ∞")
    }
    return made


def made_slopes(lipschitz):
    return walks(lipschitz, {}).slopes


def verdicts(changes):
    one, gentle, steep = spike(changes), walks(0.5, changes), walks(5, changes)
    figures = risk.figure1(one), risk.figure4(one), estimators.figure3(steep)
    figures += estimators.figure5(gentle, steep), estimators.figure6(gentle, steep)
    return {claim.text: claim.held for figure in figures for claim in figure.claims}


def low_at_first(slopes):
    return slopes * np.where(np.arange(EPISODES) < 30, 0.2, 1)


WRONG = [
    ("π(∞) and π(200) do alike", {"π(∞)": 2 * LOG}),
    *(
        (f"{label} has logarithmic regret", {label: curve})
        for label in ("π(∞)", "π(200)")
        for curve in (ROOT, 1e4 + LINE)
    ),
    *((f"{label} has nearly linear regret", {label: 9 * ROOT}) for label in ("π(0.1)", "π(online)")),
    ("π(online) does worse than π(0.1)", {"π(online)": LINE / 2}),
    ("16 runs in 100 get stuck", {"slopes": np.full((RUNS, 100), 0.1)}),
    ("The bottom 20% take arm 1 for the best", {"arm": 1}),
    ("A low estimate seldom recovers", {"slopes": np.where(STUCK | (ROUNDS < 9000), 0.1, 200)}),
    *(
        (f"The largest slope overshoots at L = {at}", {at: {"slopes": lambda s, at=at: s.clip(max=at)}})
        for at in (5, 0.5)
    ),
    *((f"Quantiles settle after 30 episodes at L = {at}", {at: {"slopes": low_at_first}}) for at in (5, 0.5)),
    ("β = 0.3 gives the most accurate estimate", {5: {"slopes": lambda s: s - 1}}),
    ("β = 0.5 falls short of L", {5: {"slopes": lambda s: s + 2}}),
    *((f"β = 0.3 has less regret than {other}", {5: {other: 70}}) for other in ("β = 0.1", "β = 0.5", "max", "L = ∞")),
    ("More slopes are tight at L = 0.5 than at 5", {0.5: {"true": 0.5}}),
    ("At L = 0.5 even β = 0.5 is safe", {0.5: {"slopes": lambda s: s / 2}}),
    *((f"Knowing L = {at} lowers regret", {at: {"true L": 110}}) for at in (5, 0.5)),
    ("Knowing L gains more at 5 than at 0.5", {5: {"true L": 95}}),
]


def test_every_claim_can_hold_and_has_a_wrong_world():
    assert verdicts({}) == {claim: True for claim, _ in WRONG}


@pytest.mark.parametrize(("claim", "changes"), WRONG, ids=[claim for claim, _ in WRONG])
def test_a_wrong_curve_fails(claim, changes):
    assert not verdicts(changes)[claim]
