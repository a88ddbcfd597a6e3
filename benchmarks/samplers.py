"""The Optuna sampler beside TPE and random search, on noisy accuracies from the adaboost table."""

import numpy as np
import optuna
from common import arguments, print_row, tables

from slopewise.integrations.optuna import SlopewiseSampler

TRIALS, TEST_SET = 100, 100  # a trial scores a setting on this many examples

if __name__ == "__main__":
    given = arguments(__doc__)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    arms, means = tables(given.tables, "adaboost")["adaboost"]
    steps = np.column_stack([np.unique(axis, return_inverse=True)[1] for axis in arms.coords.T])
    arm_at = {tuple(step): arm for arm, step in enumerate(steps.tolist())}
    grid = {name: list(range(steps[:, axis].max() + 1)) for axis, name in enumerate(("x1", "x2"))}
    carried = SlopewiseSampler(grid, seed=given.seed)
    samplers = {
        "slopewise, with earlier studies": lambda seed: carried,
        "slopewise, each study alone": lambda seed: SlopewiseSampler(grid, seed=seed),
        "TPE": lambda seed: optuna.samplers.TPESampler(seed=seed),
        "random": lambda seed: optuna.samplers.RandomSampler(seed=seed),
    }
    print_row("points of accuracy below the best", "over all trials", "of the recommended setting", header=True)
    for label, make in samplers.items():
        rng, during, final = np.random.default_rng(given.seed), [], []
        for seed, truth in enumerate(rng.permutation(means)):
            sampler = make(seed)
            study = optuna.create_study(direction="maximize", sampler=sampler)
            for _ in range(TRIALS):
                trial = study.ask()
                mean = truth[arm_at[tuple(trial.suggest_int(name, 0, values[-1]) for name, values in grid.items())]]
                study.tell(trial, rng.binomial(TEST_SET, mean) / TEST_SET)
                during.append(truth.max() - mean)
            best = sampler.best_params(study) if isinstance(sampler, SlopewiseSampler) else study.best_params
            final.append(truth.max() - truth[arm_at[best["x1"], best["x2"]]])
        print_row(label, float(100 * np.mean(during)), float(100 * np.mean(final)))
