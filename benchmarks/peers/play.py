"""Plays one library's policies through a job from standard input. It runs in that library's environment.

Each maker yields (label, start), where start(arms) gives (choose, record) for a new episode.
"""

import json
import random
import statistics
import sys
import time
import warnings

BUDGET = 15  # seconds per policy and problem


def slopewise():
    import slopewise as sw

    bandits = {}

    def start(arms):
        if arms in bandits:
            bandits[arms].next_episode()
        else:
            bandits[arms] = sw.Bandit(sw.Arms(range(arms)), seed=0)
        return bandits[arms].choose, bandits[arms].record

    yield "slopewise", start


def river():
    from river import bandit, proba

    def starter(make):
        def start(arms):
            policy, names = make(), list(range(arms))
            return lambda: policy.pull(names), policy.update

        return start

    yield "river ε-greedy", starter(lambda: bandit.EpsilonGreedy(0.1, seed=0))
    yield "river Thompson", starter(lambda: bandit.ThompsonSampling(proba.Beta(), seed=0))


def gittins():
    import gittins

    def start(arms):
        state, candidates, latest = (
            gittins.create(bits=12, horizon=1e9),
            [(str(arm), {}) for arm in range(arms)],
            [None],
        )

        def choose():
            latest[0] = gittins.decide(state, {}, candidates, 0.0, "benchmark")
            return latest[0].chosen

        return choose, lambda arm, reward: gittins.learn(state, latest[0].decision_id, reward, 0.0)

    yield "gittins", start


def vowpalwabbit():
    from vowpalwabbit import Workspace

    def start(arms):
        workspace, rng, latest = Workspace(f"--cb_explore {arms} --epsilon 0.1 --quiet"), random.Random(0), [None]

        def choose():
            latest[0] = workspace.predict("|")
            return rng.choices(range(arms), latest[0])[0]

        return choose, lambda arm, reward: workspace.learn(f"{arm + 1}:{-reward}:{latest[0][arm]} |")

    yield "Vowpal Wabbit ε-greedy", start


def mabwiser():
    from mabwiser.mab import MAB, LearningPolicy

    def start(arms):
        policy = MAB(list(range(arms)), LearningPolicy.ThompsonSampling(), seed=0)
        policy.fit([], [])
        return policy.predict, lambda arm, reward: policy.partial_fit([arm], [int(reward)])

    yield "MABWiser Thompson", start


def bayesianbandits():
    import numpy as np
    from bayesianbandits import Agent, Arm, DirichletClassifier, ThompsonSampling

    def start(arms):
        members = [Arm(arm, lambda draws: draws[..., 1], DirichletClassifier({0: 1.0, 1: 1.0})) for arm in range(arms)]
        agent = Agent(members, ThompsonSampling(), random_seed=0)
        return lambda: agent.pull()[0], lambda arm, reward: agent.update(np.array([int(reward)]))

    yield "bayesianbandits Thompson", start


def smpybandits():
    import numpy as np
    from SMPyBandits import Policies

    np.random.seed(0)  # noqa: NPY002  it draws from the global generator

    def starter(kind):
        def start(arms):
            policy = kind(arms)
            policy.startGame()
            return policy.choice, policy.getReward

        return start

    yield "SMPyBandits Thompson", starter(Policies.Thompson)
    yield "SMPyBandits OSSB", starter(Policies.OSSB)


def play(start, episodes, horizon):
    """The median episode's time per decision, learning between episodes included; and each episode's regret."""
    choose, record = start(2)
    for _ in range(100):  # load or compile whatever is lazy
        record(choose(), 1.0)
    rng, deadline, times, regrets = random.Random(0), time.perf_counter() + BUDGET, [], []
    for means in episodes:
        draws, began = [rng.random() for _ in range(horizon)], time.perf_counter()
        (choose, record), earned, played = start(len(means)), 0.0, 0
        while played < horizon and (not played or time.perf_counter() < deadline):
            for draw in draws[played : played + 50]:
                arm = choose()
                record(arm, 1.0 if draw < means[arm] else 0.0)
                earned += means[arm]
            played += 50
        times.append((time.perf_counter() - began) / played)
        if played < horizon:
            break
        regrets.append(horizon * max(means) - earned)
    return {"seconds": statistics.median(times[: len(regrets) or 1]), "regrets": regrets}


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job = json.load(sys.stdin)
    makers = globals()[job["peer"].lower()]()
    results = {label: play(start, job["means"], job["horizon"]) for label, start in makers if job["label"] in label}
    print("\n" + json.dumps(results))
