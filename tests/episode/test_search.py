"""Searches: tuning over a list or a whole space, with and without a past."""

import itertools
import json
import math
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import slopewise as sw

AXES = {"rate": sw.Axis(1e-4, 1, scale="log"), "depth": sw.Axis(1, 12, integer=True), "kind": ["a", "b", "c"]}
SPACE = sw.Space(AXES, family="gaussian", goal="min", variance=0)
GRID = list(itertools.product(np.logspace(-4, 0, 13).tolist(), range(1, 13), "abc"))
COLUMNS = {"episode": "task", "arm": list(AXES), "reward": "loss", "missing": "failed"}


def loss(point, best=-3.0):
    rate, depth, kind = point
    return 1 + (math.log10(rate) - best) ** 2 + (depth - 9) ** 2 / 8 + (kind != "c")


def table(tasks=5, rows=40, sign=1, best=lambda task: -3.0):
    rng, lines = np.random.default_rng(0), []
    for task in range(tasks):
        for point in (GRID[k] for k in rng.permutation(len(GRID))[:rows]):
            lines.append((f"t{task}", *point, sign * 10.0**task * loss(point, best(task)), best(task)))
    return pl.DataFrame(lines, ["task", *AXES, "loss", "size"], orient="row")


def search(decider, trials, objective=loss):
    seen = []
    for _ in range(trials):
        seen.append((point := decider.choose(), value := objective(point)))
        decider.fail(point) if value is None else decider.record(point, value)
    return seen


def least(seen):
    return min(value for _, value in seen if value is not None)


@pytest.mark.parametrize("arms", [SPACE, SPACE.arms(GRID)], ids=["space", "list"])
def test_it_repeats_nothing_and_history_speeds_it_up(arms):
    history = sw.read_history(table(), **COLUMNS, space=SPACE)
    helped, alone = (sw.Bandit(arms, history=past, aim="find", seed=0) for past in (history, None))
    seen, unaided = search(helped, 20), search(alone, 20)
    assert len({point for point, _ in seen}) == len({point for point, _ in unaided}) == 20
    unaided_starts = [least(search(sw.Bandit(arms, aim="find", seed=seed), 5)) for seed in range(7)]
    assert least(seen[:5]) < 1.6 < np.median(unaided_starts)
    assert loss(helped.best()) == least(seen) < 1.15
    told = helped.explain()
    assert told.details["history_weight"] > 0.5
    assert (told.best, told.outcome, sorted(told.resembles)) == (helped.best(), "go on", [f"t{k}" for k in range(5)])


def test_a_reversed_history_is_set_aside():
    bandit = sw.Bandit(SPACE.arms(GRID), history=sw.read_history(table(sign=-1), **COLUMNS, space=SPACE), seed=0)
    assert least(search(bandit, 15)) < 1.3
    assert bandit.explain().details["history_weight"] < 0.1


def test_the_size_of_the_losses_makes_no_difference():
    runs = [search(sw.Bandit(SPACE.arms(GRID), seed=0), 12, lambda p, k=k: k * loss(p)) for k in (1, 2.0**-40, 2.0**60)]
    assert len({tuple(point for point, _ in seen) for seen in runs}) == 1


def test_failures_are_avoided_here_and_in_the_next_task():
    def crashing(point):
        return None if point[1] > 7 else loss(point)

    bandit = sw.Bandit(SPACE, seed=0)
    first = search(bandit, 30, crashing)
    assert bandit.best()[1] <= 7
    assert sum(row.failures for row in bandit.explain().arms) == sum(value is None for _, value in first) < 15
    bandit.next_episode()
    assert search(bandit, 1, crashing)[0][1] is not None


def test_a_missing_loss_is_read_as_a_failure():
    rows = table().with_columns(pl.when(pl.col("depth") <= 6).then("loss"))
    history = sw.read_history(rows, **COLUMNS, space=SPACE)
    assert history.lengths.sum() == rows["loss"].count()
    assert sw.Bandit(SPACE.arms(GRID), history=history).choose()[1] <= 6
    with pytest.raises(sw.InputError, match="the cell is empty"):
        sw.read_history(rows, **COLUMNS | {"missing": "error"}, space=SPACE)


@pytest.mark.parametrize("change", ["column gone", "cells empty", "narrower space", "axis more"])
def test_past_tasks_may_have_other_parameters(change):
    rows, columns = table().unique(["task", "rate", "depth"], maintain_order=True), COLUMNS | {"space": SPACE}
    if change == "cells empty":
        rows = rows.with_columns(kind=pl.lit(None, pl.String))
    elif change == "axis more":
        more = sw.Space(AXES | {"size": [-3.0, 0]}, family="gaussian", goal="min", variance=0)
        columns |= {"arm": [*AXES, "size"], "space": more}
    else:
        fewer = sw.Space(
            {"rate": sw.Axis(1e-4, 0.1, scale="log"), "depth": AXES["depth"]}, family="gaussian", goal="min", variance=0
        )
        columns |= {"arm": ["rate", "depth"], "space": fewer if change == "narrower space" else SPACE}
    rate, depth, _ = sw.Bandit(SPACE, history=sw.read_history(rows, **columns), seed=0).choose()
    assert loss((rate, depth, "c")) < 2.2


def test_features_say_which_past_tasks_count():
    rows = table(8, best=lambda task: -3.5 if task % 2 else -0.5)
    history = sw.read_history(rows, **COLUMNS, space=SPACE, features="size")
    rates = [sw.Bandit(SPACE.arms(GRID), history=history, features={"size": size}).choose()[0] for size in (-3.5, -0.5)]
    assert rates[0] < 0.005 < 0.02 < rates[1]


@pytest.mark.parametrize("arms", [SPACE, SPACE.arms(GRID)], ids=["space", "list"])
def test_workers_get_different_settings_and_a_study_agrees_with_itself(arms, tmp_path):
    bandit = sw.Bandit(arms, seed=0)
    search(bandit, 5)
    taken = [bandit.choose() for _ in range(4)] + [point for point, n in bandit.allocate(4).items() if n]
    assert len(set(taken)) == 8
    workers = [sw.Study("s", arms, storage=tmp_path / "s.db", aim="find", seed=0).episode("e") for _ in range(2)]
    seen = search(workers[0], 6, lambda point: None if point[2] == "a" else loss(point))
    taken = [worker.choose() for worker in workers * 3]
    assert len({*taken, *(point for point, _ in seen)}) == 12
    assert loss(workers[1].best()) == least(seen)


def test_a_saved_search_goes_on_as_it_would_have(tmp_path):
    bandit = sw.Bandit(SPACE, history=sw.read_history(table(), **COLUMNS, space=SPACE), aim="find", seed=0)
    search(bandit, 6, lambda point: None if point[2] == "b" else loss(point))
    bandit.save(tmp_path / "b")
    assert search(sw.Bandit.load(tmp_path / "b"), 4) == search(bandit, 4)


def test_a_short_list_is_won_once_all_of_it_is_measured():
    bandit = sw.Bandit(sw.Arms(names=list("abc"), family="gaussian", variance=0), seed=0)
    assert bandit.explain().best is None
    assert {arm for arm, _ in search(bandit, 3, "cab".index)} == set("abc")
    assert (bandit.explain().outcome, bandit.best(), bandit.choose()) == ("wins", "b", "b")


def test_noisy_rewards_on_many_arms_are_searched_too():
    rng, space = np.random.default_rng(0), sw.Space(AXES, family="gaussian", goal="min")
    bandit = sw.Bandit(space.arms(GRID), aim="find", seed=0)
    search(bandit, 40, lambda point: loss(point) + rng.normal(0, 0.2))
    assert loss(bandit.best()) < 1.5


def test_the_largest_sizes():
    space = sw.Space({f"x{k}": sw.Axis(0, 1) for k in range(30)}, family="gaussian", variance=0)
    assert len(set(search(sw.Bandit(space, seed=0), 8, sum))) == 8
    line = sw.Space({"x": sw.Axis(0, 1e5)}, family="gaussian", variance=0)
    bandit = sw.Bandit(line.arms(range(100_000)), seed=0)
    search(bandit, 12, lambda x: -abs(x - 70_000))
    assert abs(bandit.best() - 70_000) < 3000
    assert len(bandit.explain().arms) == 22
    with pytest.raises(sw.InputError, match=r"limit of 5,000.*'find'"):
        sw.Bandit(sw.Arms(range(5001)))
    with pytest.raises(sw.InputError, match="101 axes"):
        sw.Space({f"x{k}": [0, 1] for k in range(101)})
    with pytest.raises(sw.InputError, match="can only be searched"):
        sw.Bandit(line.arms([1, 2]), policy="thompson")


def test_the_command_says_how_many_evaluations_history_saves(run):
    table(4, 120).write_csv("runs.csv")
    options = "--episode task --arm rate --arm depth --arm kind --reward loss --family gaussian --goal min --variance 0"
    result = json.loads(run("backtest", "runs.csv", *options.split(), "--runs", 2, "--json"))
    needed = {name: own["value"] if isinstance(own, dict) else own[0] for name, own in result["regret"].items()}
    assert result["unit"] == "evaluations"
    assert needed["auto"] < needed["none"] < needed["random"]


def test_plenty_of_noisy_trials_outweigh_the_surface():
    space = sw.Space({"x": sw.Axis(0, 200)}, family="gaussian", variance=1)
    bandit = sw.Bandit(space.arms(range(130)), aim="find", seed=0)
    for arm, trials in bandit.allocate(130 * 400).items():
        bandit.record(arm, 3.0 * trials * (arm == 77), trials=trials)
    told = bandit.explain()
    assert (told.best, told.outcome, told.arms[77].estimate) == (77, "wins", pytest.approx(3, abs=0.05))


def test_a_search_keeps_to_limits_and_to_trusted_periods():
    bandit = sw.Bandit(sw.Arms([1, 2, 3, 4], family="gaussian", variance=0), limits={"memory": sw.Limit(high=10)})
    bandit.record(1, 100, period="doubted", metrics={"memory": 1})
    bandit.record(2, 50, period="sound"), bandit.record(3, 20, period="sound", metrics={"memory": 11})
    bandit.leave_out(["doubted"])
    assert bandit.explain().best is None
    bandit.record(4, 5, period="sound", metrics={"memory": 9})
    assert bandit.explain().best == bandit.best() == 4


def test_the_report_of_a_search_shows_the_next_point(run):
    search(sw.Study("s", SPACE, storage="s.db", seed=0).episode("e"), 4)
    run("study", "report", "s.db", "e")
    assert re.search(
        r"What to try next</h2>\s*<p><bdi>rate=.*, depth=\d+, kind=[abc]<", Path("report.html").read_text()
    )


def test_a_study_takes_past_searches_over_a_wider_range(tmp_path):
    narrow = sw.Space(AXES | {"rate": sw.Axis(1e-4, 1e-2, scale="log")}, family="gaussian", goal="min", variance=0)
    study = sw.Study("s", narrow, storage=tmp_path / "s.db", seed=0)
    rows = table().with_columns(pl.when(pl.col("depth") > 2).then("loss"))
    account = study.import_history(sw.read_history(rows, **COLUMNS, space=SPACE))
    assert (account.new, int(account)) == (200, rows["loss"].count())
    assert study.import_history(sw.read_history(rows, **COLUMNS, space=SPACE)).already == 200
    assert loss(study.episode("new").choose()) < 2.5
