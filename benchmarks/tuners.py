"""The Optuna sampler without a grid, beside TPE, Optuna's Gaussian process and Ax, on synthetic tasks.

GPSampler needs torch, and Ax needs ax-platform. One that is not installed is left out.
"""

import argparse
import importlib.util
import logging
import math
import time
import warnings

import numpy as np
import optuna
from common import print_row

from slopewise.integrations.optuna import SlopewiseSampler

EVALUATIONS, EARLIER = 30, 4
RANGES = {"rate": (1e-5, 1.0), "decay": (1e-6, 0.1), "drop": (0.0, 0.8), "depth": (1, 16)}
KINDS = ["relu", "tanh", "gelu"]


class Task:
    """A bent valley whose floor, width and units differ from task to task. High rates with deep models diverge."""

    def __init__(self, rng):
        self.best = np.array([0.7, 0.25, 0.3, 0.75]) + rng.normal(0, 0.1, 4)
        self.weights, self.unit = np.array([12, 2, 4, 6]) * rng.lognormal(0, 0.4, 4), rng.lognormal(0, 3)
        self.kinds = dict(zip(KINDS, np.array([0.2, 0.6, 0]) + rng.normal(0, 0.15, 3), strict=True))

    def loss(self, rate, decay, drop, depth, kind):
        shares = np.array([1 + math.log10(rate) / 5, 1.2 + math.log10(decay) / 5, drop / 0.8, (depth - 1) / 15])
        apart = shares - self.best
        apart[0] += 0.5 * apart[3]
        ripple = 0.05 * math.sin(14 * shares[1]) * math.sin(11 * shares[2])
        diverged = 100.0 * (shares[0] + 0.3 * shares[3] > 1.15)
        return self.unit * (1 + self.weights @ apart**2 + self.kinds[kind] + ripple + diverged)

    def __call__(self, trial):
        rate, decay = (trial.suggest_float(name, *RANGES[name], log=True) for name in ("rate", "decay"))
        drop, depth = trial.suggest_float("drop", *RANGES["drop"]), trial.suggest_int("depth", *RANGES["depth"])
        return self.loss(rate, decay, drop, depth, trial.suggest_categorical("kind", KINDS))

    def least(self):
        from scipy.optimize import minimize

        def at(x, depth, kind):
            return self.loss(10 ** x[0], 10 ** x[1], x[2], depth, kind) / self.unit

        kind, bounds = min(self.kinds, key=self.kinds.get), [(-5, 0), (-6, -1), (0, 0.8)]
        starts = [([-2.5, decay, 0.3], depth) for decay in (-5.5, -4.5, -3.5) for depth in range(6, 17)]
        return self.unit * min(minimize(at, x, (depth, kind), bounds=bounds).fun for x, depth in starts)


def study_of(task, sampler):
    (study := optuna.create_study(sampler=sampler)).optimize(task, EVALUATIONS)
    return study


def by_optuna(make):
    return lambda task, earlier, seed: [trial.value for trial in study_of(task, make(earlier, seed)).trials]


def by_ax(task, earlier, seed):
    from ax.api.client import Client
    from ax.api.configs import ChoiceParameterConfig, RangeParameterConfig

    logging.disable(logging.WARNING)
    client, losses = Client(random_seed=seed), []
    parameters = [ChoiceParameterConfig(name="kind", values=KINDS, parameter_type="str", is_ordered=False)]
    for name, bounds in RANGES.items():
        kind, scaling = "int" if name == "depth" else "float", "log" if name in ("rate", "decay") else None
        parameters.append(RangeParameterConfig(name=name, bounds=bounds, parameter_type=kind, scaling=scaling))
    client.configure_experiment(parameters=parameters)
    client.configure_optimization(objective="-loss")
    for _ in range(EVALUATIONS):
        ((number, setting),) = client.get_next_trials(max_trials=1).items()
        losses.append(task.loss(**setting))
        client.complete_trial(number, {"loss": losses[-1]})
    return losses


TUNERS = {
    "slopewise, with earlier studies": (None, by_optuna(lambda past, seed: SlopewiseSampler(earlier=past, seed=seed))),
    "slopewise, alone": (None, by_optuna(lambda _, seed: SlopewiseSampler(seed=seed))),
    "TPE": (None, by_optuna(lambda _, seed: optuna.samplers.TPESampler(seed=seed))),
    "GPSampler": ("torch", by_optuna(lambda _, seed: optuna.samplers.GPSampler(seed=seed))),
    "Ax": ("ax", by_ax),
    "random": (None, by_optuna(lambda _, seed: optuna.samplers.RandomSampler(seed=seed))),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, default=6)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(given.seed)
    earlier = [study_of(Task(rng), optuna.samplers.TPESampler(seed=seed)) for seed in range(EARLIER)]
    tasks, found = [Task(rng) for _ in range(given.tasks)], {}
    floors = np.array([task.least() for task in tasks])
    for label, (needs, tune) in TUNERS.items():
        if needs is None or importlib.util.find_spec(needs):
            importlib.import_module(needs or "scipy.spatial")
            start = time.process_time()
            losses = np.array([tune(task, earlier, seed) for seed, task in enumerate(tasks)])
            found[label] = np.minimum.accumulate(losses, axis=1) / floors[:, None] - 1, time.process_time() - start
    print_row("above the least loss", "after 5", "after 10", f"after {EVALUATIONS}", "time / TPE's", header=True)
    for label, (gaps, seconds) in found.items():
        medians = np.median(gaps[:, [4, 9, -1]], axis=0)
        print_row(label, *(f"{gap:.0%}" for gap in medians), f"{seconds / found['TPE'][1]:.1f}")
