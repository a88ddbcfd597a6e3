"""A search without history against Optuna's TPE, on synthetic functions with exact and with noisy results."""

import argparse

import numpy as np
import optuna
from common import geometric_mean, print_row

import slopewise as sw

EVALUATIONS = 60
RUNS = 5
NOISE = 0.03  # its standard deviation, as a share of a random point's median loss
NEGLIGIBLE = 0.001  # the same share, of a loss that counts as none


def bowl(offsets):
    return offsets**2 @ np.geomspace(1, 10, len(offsets))


def valley(offsets):
    return offsets[0] ** 2 + 30 * (offsets[1] - 2 * offsets[0] ** 2) ** 2 + offsets[2:] @ offsets[2:]


def ripples(offsets):
    return (10 * offsets**2 + 0.3 * (1 - np.cos(20 * offsets))).sum()


def two_that_matter(offsets):
    return bowl(offsets[:2])


# Each is a loss of the offsets from its best point, where it is 0, and has so many axes.
FUNCTIONS = {bowl: 6, valley: 3, ripples: 3, two_that_matter: 10}


def loss_ratio(function, is_noisy, rng):
    """Return the true loss of the point that slopewise recommends, over that of TPE's best."""
    names = [f"x{axis}" for axis in range(FUNCTIONS[function])]
    best_point = rng.uniform(0.1, 0.9, len(names))
    typical = np.median([function(point - best_point) for point in rng.random((200, len(names)))])
    seed = int(rng.integers(2**31))

    def true_loss(point):
        return function(np.array(point) - best_point)

    def measured_loss(point):
        if is_noisy:
            return true_loss(point) + rng.normal(0, NOISE * typical)
        return true_loss(point)

    variance = None if is_noisy else 0
    space = sw.Space({name: sw.Axis(0, 1) for name in names}, family="gaussian", goal="min", variance=variance)
    search = sw.Bandit(space, aim="find", seed=seed)
    for _ in range(EVALUATIONS):
        point = search.choose()
        search.record(point, measured_loss(point))

    rival = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    rival.optimize(lambda trial: measured_loss([trial.suggest_float(name, 0, 1) for name in names]), EVALUATIONS)
    floor = NEGLIGIBLE * typical
    return (true_loss(search.best()) + floor) / (true_loss(list(rival.best_params.values())) + floor)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    print_row("loss / TPE's", "axes", "exact", "noisy", header=True)
    for function, axes in FUNCTIONS.items():
        ratios = [geometric_mean(loss_ratio(function, noisy, rng) for _ in range(RUNS)) for noisy in (False, True)]
        print_row(function.__name__.replace("_", " "), axes, *ratios)
