"""Each compiled kernel against its twin."""

import math

import numpy as np
import pytest
import twins
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import slopewise as sw
from slopewise.lab.simulation import run_words
from slopewise.model import families, pending
from slopewise.model.arms import FAMILIES
from slopewise.model.evidence import evidence
from slopewise.model.slopes import steepest_slopes
from slopewise.model.smoothness import broad_prior, joined
from slopewise.policies.auto import DOUBT, OPTIMISM
from slopewise.policies.player import Player
from slopewise.policies.posterior import belief
from slopewise.policies.registry import as_policy
from slopewise.policies.state import BEST, GUARD
from slopewise.theory.simplex import empty_program, solve

seeds = st.integers(0, 2**32)
chances = st.floats(1e-6, 1 - 1e-6)


def player_with(arms, policy, transfer, trials, totals):
    player = Player(arms, policy, transfer, 1)
    player.tally.trials[:], player.tally.totals[:] = trials, totals
    return player


@given(st.sampled_from(FAMILIES), chances, chances)
def test_divergence(family, p, q):
    assert families.divergence(FAMILIES.index(family), p, q, 2.0) == pytest.approx(
        twins.kl(family, p, q, 2), rel=1e-8, abs=1e-14
    )


def test_divergence_at_the_edges():
    pairs = [(0, 0.5), (1, 0.5), (0.5, 1), (0.5, 0), (0.5, 1.2), (1, 1)]
    expected = [math.log(2), math.log(2), math.inf, math.inf, math.inf, 0]
    assert [families.divergence(0, float(p), float(q), 1.0) for p, q in pairs] == pytest.approx(expected)


def test_latent_scales():
    means = np.array([0.01, 0.5, 0.9])
    for family, expected in enumerate([np.arcsin(np.sqrt(means)), means, np.sqrt(means), np.log(means)]):
        assert families.latents_of(family, means) == pytest.approx(expected)
        assert families.means_of(family, expected) == pytest.approx(means)


def test_a_reading_moves_a_belief_to_the_conjugate_mean():
    centre, worth, trials, total, reading = (np.array([[x]]) for x in (math.asin(0.5), 12.0, 4.0, 3.0, 0.0))
    families.observe_all(0, centre, worth, trials, total, reading)
    assert np.sin((12 * centre + 4 * reading) / 16) ** 2 == pytest.approx((12 * 0.25 + 3) / 16)


@pytest.mark.parametrize(
    ("family", "mean", "law"),
    [
        (0, 0.3, stats.bernoulli(0.3)),
        (1, 5.0, stats.norm(5, 2)),
        (2, 2.5, stats.poisson(2.5)),
        (2, 900.0, stats.poisson(900)),
        (3, 4.0, stats.expon(0, 4)),
    ],
)
def test_draws_follow_their_law(family, mean, law):
    draws = np.array([families.draw(family, mean, 4.0, np.uint64(7), place) for place in range(20_000)])
    cuts = law.ppf(np.linspace(0.05, 0.95, 10))
    assert (draws[:, None] <= cuts).mean(axis=0) == pytest.approx(law.cdf(cuts), abs=0.012)


@given(seeds, st.integers(1, 12), st.integers(1, 12), st.sampled_from(["dense", "degenerate", "scaled"]))
def test_simplex_agrees_with_highs(seed, rows, columns, kind):
    rng = np.random.default_rng(seed)
    table, costs = rng.random((rows, columns)), rng.random(columns) + 0.01
    if kind == "degenerate":  # repeated rows, equal costs, and many ties
        table, costs = rng.integers(2, size=(3, columns))[rng.integers(3, size=rows)].astype(float), np.ones(columns)
    if kind == "scaled":
        table *= 10.0 ** rng.integers(-4, 2, size=(rows, 1)) * (rng.random(table.shape) < 0.5)
    table[np.arange(rows), rng.integers(columns, size=rows)] += table.sum(axis=1) == 0
    program = empty_program(12)
    program.table[:rows, :columns], program.costs[:columns] = table, costs
    assert solve(program, rows, columns) == pytest.approx(twins.highs(costs, table)[0], rel=1e-7)
    assert (table @ program.solution[:columns] >= 1 - 1e-6).all()
    assert costs @ program.solution[:columns] == pytest.approx(twins.highs(costs, table)[0], rel=1e-7)


@given(seeds, st.sampled_from(["max", "min"]), st.sampled_from([None, "decreasing", "increasing"]))
def test_evidence_and_slopes(seed, goal, trend):
    rng = np.random.default_rng(seed)
    arms = sw.Arms(rng.random(6), payoff=rng.uniform(1, 2, 6), goal=goal, trend=trend)
    trials, means = rng.integers(1, 50, 6), rng.random(6)
    worse = twins.values(arms, means) < twins.values(arms, means).max()
    assert evidence(arms, sw.Lipschitz(1), trials, means)[worse] == pytest.approx(
        twins.evidence(arms, trials, means, 1)[worse], abs=1e-9
    )
    means[0] = np.nan
    assert steepest_slopes(arms, means[None])[0] == pytest.approx(twins.steepest(arms, means))


@pytest.mark.parametrize(
    ("lipschitz", "payoff", "options"),
    [
        (5, None, {}),
        (math.inf, None, {}),
        (0.5, None, {"cap_all": False}),
        (2, [1, 1.2, 1.4, 1.6, 1.8, 2], {"settle": True}),
        (5, None, {"tolerance": 0.001, "forcing": 2, "cap": 3}),
    ],
)
@pytest.mark.parametrize("seed", [0, 1])
def test_del_is_algorithm_1_round_for_round(lipschitz, payoff, options, seed):
    rng = np.random.default_rng(seed)
    arms = sw.Arms([0, 0.8, 0.85, 0.9, 0.95, 1], payoff=payoff, names=range(6), scale="none")
    means = sw.scenario("steep", 1, seed)[1][0] if seed else np.array([0.9, 0.2, 0.3, 0.2, 0.1, 0.2])
    bandit, (trials, totals) = (
        sw.Bandit(arms, policy=sw.DEL(**options), transfer=sw.Lipschitz(lipschitz), seed=0),
        np.zeros((2, 6)),
    )
    for _ in range(700):
        arm = bandit.choose()
        assert arm in twins.algorithm_1(arms, trials, totals, lipschitz, **options)
        reward = float(rng.random() < means[arm])
        bandit.record(arm, reward)
        trials[arm] += 1
        totals[arm] += reward


@pytest.mark.parametrize("goal", ["max", "min"])
@pytest.mark.parametrize("lipschitz", [0.5, math.inf])
def test_del_holds_only_rounds_that_the_worst_outcomes_would_exploit(goal, lipschitz):
    rng, holds = np.random.default_rng(0), []
    for case in range(150):
        arms = sw.Arms(rng.random(4), payoff=rng.uniform(1, 3, 4) if case % 2 else None, goal=goal)
        trials = np.round(10 ** rng.uniform(0.7, 3, 4))
        totals = trials * rng.uniform(0.02, 0.98, 4)
        leader, hold, reason = player_with(arms, sw.DEL(), sw.Lipschitz(lipschitz), trials, totals).decide()
        if hold > 1:
            holds.append(hold)
            trials[leader] += hold - 1
            totals[leader] += (hold - 1) * (goal == "min")
            level, others = math.log(trials.sum() + 1), np.arange(4) != leader
            assert reason == BEST
            assert twins.leaders(arms, trials, totals / trials) == {leader}
            assert trials.min() > level / math.log(level)
            assert (twins.evidence(arms, trials, totals / trials, lipschitz)[others] >= 1.1 * level).all()
    assert len(holds) > 20
    assert np.median(holds) > 4


@given(
    seeds,
    st.sampled_from([(sw.OSSB, twins.ossb), (sw.KLUCB, twins.klucb), (sw.CKLUCB, twins.cklucb), (sw.IMED, twins.imed)]),
)
def test_index_policies(seed, pair):
    rng, (policy, twin) = np.random.default_rng(seed), pair
    arms, trials = sw.Arms(rng.random(4), payoff=rng.uniform(1, 1.5, 4)), np.round(10 ** rng.uniform(0, 3, 4))
    totals = trials * rng.uniform(0.2, 0.6, 4)
    assert player_with(arms, policy(), sw.Lipschitz(1), trials, totals).decide()[0] in twin(arms, trials, totals, 1)


@pytest.mark.parametrize("family", FAMILIES)
def test_thompson_picks_each_arm_with_its_posterior_chance(family):
    rng, trials, totals = np.random.default_rng(0), np.array([5.0, 12, 30]), np.array([2.0, 6, 14])
    shape = 50_000, 3
    draws = {
        "bernoulli": rng.beta(1 + totals, 1 + trials - totals, shape),
        "gaussian": rng.normal(totals / trials, np.sqrt(2 / trials), shape),
        "poisson": rng.gamma(1 + totals, 1 / trials, shape),
        "exponential": 1 / rng.gamma(trials, 1 / totals, shape),
    }[family]
    arms = sw.Arms([0, 1, 2], family=family, variance=2 if family == "gaussian" else None)
    player = player_with(arms, sw.Thompson(), sw.Lipschitz(math.inf), trials, totals)
    picks = [player.decide()[0] for _ in range(10_000)]
    assert np.bincount(picks) / 10_000 == pytest.approx(np.bincount(draws.argmax(axis=1)) / 50_000, abs=0.02)


@given(seeds)
def test_posterior_weights_and_choice_are_the_textbook_ones(seed):
    """For Gaussian rewards nothing is approximated, so all of it can be held to dense formulas."""
    rng, count = np.random.default_rng(seed), 7
    arms = sw.Arms(rng.random(count), family="gaussian", variance=0.5)
    prior = joined([broad_prior(arms, 0.3, 0.7), broad_prior(arms, 0, 3)], [0.9, 0.1])
    player = Player(arms, sw.Auto(), sw.Transfer("test", _prior=prior, _horizon=5000), 0)
    for arm in rng.integers(count - 1, size=12):
        player.add(arm, float(trials := rng.integers(1, 30)), trials * rng.normal(0.3, 0.3))
        chosen = player.decide()[0]
    trials, tried = player.tally.trials, player.tally.trials > 0
    readings, scores, beliefs = player.tally.totals / np.maximum(trials, 1), [], []
    for part in range(2):
        covariance = prior.factors[part] @ prior.factors[part].T + np.diag(prior.nuggets[part])
        beliefs.append(twins.gaussian_posterior(prior.centres[part], covariance, readings, trials / 0.5))
        found = [belief(prior, player.state.posterior, part, arm) for arm in range(count)]
        assert np.transpose(found) == pytest.approx(np.array(beliefs[-1]), abs=1e-8)
        seen = covariance[np.ix_(tried, tried)] + np.diag(0.5 / trials[tried])
        scores.append(
            prior.log_weights[part]
            + stats.multivariate_normal(prior.centres[part][tried], seen).logpdf(readings[tried])
        )
    assert np.diff(player.state.posterior.log_weights) == pytest.approx(np.diff(scores), abs=1e-7)
    odds, hopes = max(scores) - np.array(scores), []
    for (means, variances), against in zip(beliefs, [odds[0], min(odds[1], math.log(DOUBT * count))], strict=True):
        widths = OPTIMISM * (np.log1p((5000 - trials.sum() - 1) * np.minimum(variances / 2, 1)) - against)
        hopes.append(np.where(widths >= 0, means + np.sqrt(np.abs(widths) * variances), -np.inf))
    assert chosen in twins.best_of(np.max(hopes, axis=0))


@pytest.mark.parametrize(("leader", "rival", "guarded"), [(3000, 0, False), (20_000, 10, True), (20_000, 60, False)])
def test_guard(leader, rival, guarded):
    """At 20,000 pulls the floor is 4.0 nats, and each failure of the rival gives 0.105."""
    arm, _, reason = player_with(
        sw.Arms([0, 1]), sw.IMED(), sw.Lipschitz(0), [leader, rival], [leader / 10, 0]
    ).decide()
    assert (reason == GUARD) == guarded
    assert arm == 1 or not guarded


@given(seeds, st.sampled_from([None, "decreasing"]))
def test_light(seed, trend):
    rng = np.random.default_rng(seed)
    arms, trials = sw.Arms(range(6), payoff=rng.uniform(1, 2, 6), trend=trend), np.round(10 ** rng.uniform(0, 4.5, 6))
    totals = rng.binomial(trials.astype(int), rng.random(6))
    player = player_with(arms, sw.Light(), sw.Lipschitz(math.inf), trials, totals)
    assert player.decide()[0] in twins.light(arms, player.setup.chains, trials, totals)


def test_fleet_records_and_chooses_as_single_links_would():
    rng, arms = np.random.default_rng(0), sw.Arms([1, 2, 3], payoff=[1, 2, 3], trend="decreasing")
    fleet, links = sw.Fleet(arms, 3, seed=0, share=False), [twins.WatchedLink(3) for _ in range(3)]
    for call in range(600):
        ids, picks, sent = rng.integers(3, size=5), rng.integers(3, size=5), rng.integers(1, 9, size=5)
        wins = rng.binomial(sent, np.array([0.9, 0.6, 0.3] if call < 300 else [0.5, 0.2, 0.1])[picks])
        fleet.record(ids, picks, wins, sent)
        for link, *outcome in zip(ids, picks, wins, sent, strict=True):
            links[link].record(*outcome)
    assert fleet.changes.tolist() == [link.changes for link in links]
    assert fleet.changes.min() > 0
    assert fleet._links.counts == pytest.approx(np.array([[link.trials, link.totals] for link in links]))
    for pick, link in zip(fleet.choose([0, 1, 2], [True] * 3), links, strict=True):
        assert pick in twins.light(arms, fleet._rates.chains, link.trials, link.totals)


@pytest.mark.parametrize("policy", ["auto", "del", "imed", "thompson", "light"])
def test_the_simulator_loop_is_step_then_pull(policy):
    arms, means, word = sw.Arms([0, 1, 2]), [0.2, 0.5, 0.45], int(run_words(3, 1, 1)[0, 0])
    player, left = Player(arms, as_policy(policy), sw.Lipschitz(math.inf), word), 1000
    while left:
        arm, hold, _ = player.decide()
        player.tally.trials[arm] += min(hold, left)
        player.tally.totals[arm] = twins.bernoulli_wins(word, arm, means[arm], int(player.tally.trials[arm]))
        left -= min(hold, left)
    result = sw.simulate(arms, means, 1000, policy=policy, seed=3)
    assert result.trials[0].tolist() == player.tally.trials.tolist()
    assert result.totals[0].tolist() == player.tally.totals.tolist()
    assert result.regret[0] == pytest.approx(result.trials[0] @ [0.3, 0, 0.05])


def test_pending():
    waiting = np.array([10.0, 4, 0.01])
    expected = pending.answered(waiting, np.array([0, 3.0, 0]), 100)
    pending.answer(waiting, 1, 3.0, 100.0)
    assert waiting == pytest.approx(expected)
    assert expected == pytest.approx(np.array([10, 1, 0]) * math.exp(-0.03))
