"""The checks. Each says whether a policy passes; its docstring is what a failure prints."""

from collections import Counter
from collections.abc import Callable, Sequence

import numpy as np

from slopewise.bandit.bandit import Bandit
from slopewise.lab.simulation import replay, simulate
from slopewise.model.arms import Arms
from slopewise.policies.base import Policy

ARMS = Arms([0, 1, 2, 3])
MEANS = [0.1, 0.3, 0.8, 0.4]


def _play(bandit: Bandit, means: Sequence[float], rounds: int, allowed: list[int] | None = None) -> list[int]:
    choices = []
    for draw in np.random.default_rng(0).random(rounds):
        choices.append(bandit.choose(allowed))
        bandit.record(choices[-1], draw < means[choices[-1]])
    return choices


def _mostly_pulls(policy: Policy, arms: Arms, arm: int) -> bool:
    trials = simulate(arms, MEANS, 1000, policy=policy, runs=10, seed=0).trials
    return bool(trials[:, arm].mean() > 600)


def finds_the_best(policy: Policy) -> bool:
    """On an easy problem, most pulls must go to the best arm."""
    return _mostly_pulls(policy, ARMS, 2)


def weighs_payoffs(policy: Policy) -> bool:
    """The best arm is the one of highest payoff × mean, and a payoff may be 0."""
    return _mostly_pulls(policy, Arms([0, 1, 2, 3], payoff=[0, 1, 1, 10]), 3)


def minimises(policy: Policy) -> bool:
    """With goal="min", most pulls must go to the arm of least value."""
    return _mostly_pulls(policy, Arms([0, 1, 2, 3], goal="min"), 0)


def obeys_allowed(policy: Policy) -> bool:
    """Only allowed arms may be chosen, even when the best is not among them."""
    bandit = Bandit(ARMS, policy=policy, seed=0)
    _play(bandit, MEANS, 100)
    return set(_play(bandit, MEANS, 50, [0, 3])) <= {0, 3} and bandit.choose([1]) == 1


def repeats_with_a_seed(policy: Policy) -> bool:
    """One seed must give one result: take chance from view.rng, and keep no state on the policy."""
    first, second = (_play(Bandit(ARMS, policy=policy, seed=1), MEANS, 200) for _ in range(2))
    serial, threaded = (simulate(ARMS, MEANS, 200, policy=policy, runs=4, seed=1, threads=n).trials for n in (1, 2))
    return first == second and np.array_equal(serial, threaded)


def spreads_pending_choices(policy: Policy) -> bool:
    """Choices made before any outcome must not all go to one arm: count view.pending, or use chance."""
    bandit = Bandit(ARMS, policy=policy, seed=0)
    return max(Counter(bandit.choose() for _ in range(100)).values()) < 80


def splits_ties(policy: Policy) -> bool:
    """Between two equal arms, the first choice must depend on the seed."""
    return 8 <= sum(Bandit(Arms([0, 1]), policy=policy, seed=seed).choose() for seed in range(50)) <= 42


def survives_extremes(policy: Policy) -> bool:
    """One arm, rewards that are all 0 or all 1, and very large counts must all work."""
    cases: list[list[float]] = [[0.5], [0, 0, 0], [1, 1, 1], [0.001, 0.999]]
    for means in cases:
        bandit = Bandit(Arms(range(len(means))), policy=policy, seed=0)
        _play(bandit, means, 50)
        bandit.record(0, 0, trials=10**9)
        if sum(bandit.allocate(20).values()) != 20:
            return False
    return True


def runs_through_episodes(policy: Policy) -> bool:
    """A replay must play every round of every episode, whatever was learned from the earlier ones."""
    return bool((replay(ARMS, [MEANS] * 6, 100, policy=policy, seed=0).trials.sum(axis=2) == 100).all())


CHECKS: list[Callable[[Policy], bool]] = [
    finds_the_best,
    weighs_payoffs,
    minimises,
    obeys_allowed,
    repeats_with_a_seed,
    spreads_pending_choices,
    splits_ties,
    survives_extremes,
    runs_through_episodes,
]
