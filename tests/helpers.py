"""What several test files use."""

import datetime
import subprocess
import sys
from pathlib import Path

import numpy as np
from hypothesis import strategies as st

import slopewise as sw
from slopewise.policies.player import Player

FIXTURES = Path(__file__).parent / "fixtures"
PRICES = sw.Arms([5, 7, 9], payoff=[5, 7, 9])
RATES = sw.Arms([1, 2, 3, 4], payoff=[2, 3, 4, 5], trend="decreasing")


def play(bandit, means, rounds, seed=0):
    choices = []
    for draw in np.random.default_rng(seed).random(rounds).tolist():
        choices.append(bandit.choose())
        bandit.record(choices[-1], float(draw < means[choices[-1]]))
    return choices


class Stubborn(sw.Policy):
    def __init__(self, answer=0):
        self.answer = answer

    def choose(self, view):
        return self.answer


class Sampler(sw.Policy):
    def choose(self, view):
        draws = view.rng.beta(1 + view.totals, 1 + view.trials - view.totals) * view.arms.payoff
        return np.where(view.allowed, draws if view.arms.goal == "max" else -draws, -np.inf).argmax()


def send(fleet, means, packets, seed=0, frames=1):
    rng, ids, picks = np.random.default_rng(seed), np.arange(len(fleet)), []
    for _ in range(packets):
        picks.append(fleet.choose(ids))
        fleet.record(ids, picks[-1], rng.binomial(frames, np.array(means)[picks[-1]]), frames)
    return np.array(picks)


seeds = st.integers(0, 2**32)


def player_with(arms, policy, transfer, trials, totals):
    player = Player(arms, policy, transfer, 1)
    player.tally.trials[:], player.tally.totals[:] = trials, totals
    return player


def sampled(arms, means, trials, seed=0):
    trials = np.broadcast_to(trials, np.shape(means))
    return sw.History(arms, trials, np.random.default_rng(seed).binomial(trials, means))


def history(trials, totals, episodes=("a",), arms=PRICES):
    return sw.History(arms, trials, totals, episodes=episodes)


def python(code, *arguments):
    return subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE, text=True)


def day(number):
    return str(datetime.date(2025, 6, 2) + datetime.timedelta(number))


def shop(storage, products=0):
    study = sw.Study("shop", sw.Arms([0, 10, 20], payoff=[10, 9, 8]), storage=storage, seed=0, arm_name="discount")
    study.describe({name: {"control": 0} for name in ("mug #2", "Crème", *(f"toys-{k}" for k in range(products)))})
    return study


def confirmed(study, history, **options):
    """Import it, and agree to whatever it takes away."""
    code = study.import_history(history, dry_run=True, **options).code
    return study.import_history(history, confirm=code, **options)
