import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import polars as pl
import pytest
from helpers import FIXTURES, python

from slopewise import InputError
from slopewise.lab.sweep.cell import run_cell_afar
from slopewise.lab.sweep.grid import read_grid

GRID = """
horizon = 200
episodes = 3
seeds = 3
scenarios = ["steep"]
policies = ["thompson", { name = "del", options = { settle = [false, true] } }, "mine:Fragile"]
learners = ["auto", "quantile"]
"""

RESULT_COLUMNS = ["scenario", "policy", "learner", "seed", "horizon", "episode", "regret"]

MINE = """
import os, pathlib, time
import slopewise as sw
HERE = pathlib.Path(__file__).parent

class Fragile(sw.Policy):
    def choose(self, view):
        try:
            (HERE / "die").unlink()
            os._exit(1)
        except FileNotFoundError:
            time.sleep(60 if (HERE / "stall").exists() else 0)
        return view.rng.integers(6), 50
"""


@pytest.fixture
def sweep(run, tmp_path):
    (tmp_path / "grid.toml").write_text(GRID)
    (tmp_path / "mine.py").write_text(MINE)
    yield lambda out, *more: json.loads(run("sweep", "grid.toml", "--out", out, *more, "--json"))
    for name in ("mine", "front"):
        sys.modules.pop(name, None)
    sys.path[:] = [entry for entry in sys.path if entry != str(tmp_path)]


def same(first, second):
    return all(
        pl.read_parquet(f"{first}/{name}.parquet").equals(pl.read_parquet(f"{second}/{name}.parquet"))
        for name in ("results", "summary")
    )


def test_results_are_tidy_and_paired(sweep):
    result = sweep("out", "--workers", 1)
    assert (result["ran"], len(result["skipped"])) == (18, 2)
    totals = pl.read_parquet("out/results.parquet").group_by("policy", "learner").agg(pl.col("regret").mean(), pl.len())
    means = {(policy, learner): regret for policy, learner, regret, _ in totals.rows()}
    assert set(totals["len"]) == {9}
    assert pl.read_parquet("out/results.parquet").columns == RESULT_COLUMNS
    for row in result["summary"]:
        assert row["difference"] == pytest.approx(
            means[row["policy"], row["learner"]] - means["thompson", "auto"], abs=1e-9
        )


def test_a_worker_that_dies_costs_only_time(sweep):
    sweep("one", "--workers", 1)
    Path("die").touch()
    sweep("two", "--workers", 2)
    assert not Path("die").exists()
    assert same("one", "two")


def test_dask_with_a_worker_that_dies(sweep):
    distributed = pytest.importorskip("distributed")
    sweep("local", "--workers", 1)
    Path("die").touch()
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        sweep("dask", "--scheduler", cluster.scheduler_address)
    assert not Path("die").exists()
    assert same("local", "dask")


def test_a_sweep_whose_scheduler_dies_says_so_and_resumes(sweep):
    pytest.importorskip("distributed")
    Path("stall").touch()
    code = """import distributed, time
cluster = distributed.LocalCluster(n_workers=1, threads_per_worker=4, processes=False, protocol="tcp",
    host="127.0.0.1", dashboard_address=None)
print(cluster.scheduler_address, flush=True)
time.sleep(200)"""
    impatient = "import slopewise.cli as c, slopewise.lab.sweep.workers as w; w.CONNECT_SECONDS = 2; c.main()"
    with python(code) as scheduler:
        command = ["sweep", "grid.toml", "--out", "out", "--scheduler", scheduler.stdout.readline().strip()]
        with subprocess.Popen(
            [sys.executable, "-c", impatient, *command], stderr=subprocess.PIPE, text=True
        ) as process:
            while len(list(Path("out/cells").glob("*.parquet"))) < 15 and process.poll() is None:
                time.sleep(0.1)
            scheduler.kill()
            said = process.communicate(timeout=100)[1]
    assert (process.returncode, "run this again to resume" in said, "Traceback" in said) == (2, True, False), said
    Path("stall").unlink()
    assert sweep("out", "--workers", 1)["reused"] == 15


def test_a_killed_sweep_resumes(sweep):
    Path("stall").touch()
    with subprocess.Popen(
        [sys.executable, "-m", "slopewise", "sweep", "grid.toml", "--out", "out", "--workers", "2"]
    ) as process:
        while len(list(Path("out/cells").glob("*.parquet"))) < 15 and process.poll() is None:
            time.sleep(0.1)
        process.kill()
    Path("stall").unlink()
    result = sweep("out", "--workers", 1)
    assert (result["ran"], result["reused"]) == (3, 15)


def test_a_changed_grid_reuses_only_what_is_unchanged(sweep):
    sweep("out", "--workers", 1)
    Path("mine.py").write_text(MINE + "# edited")
    assert sweep("out", "--workers", 1)["ran"] == 3
    Path("grid.toml").write_text(GRID.replace("200", "100"))
    assert sweep("out", "--workers", 1)["reused"] == 0
    assert set(pl.read_parquet("out/results.parquet")["horizon"]) == {100}


def test_own_code_counts_by_where_it_is_defined(sweep):
    Path("front.py").write_text("from mine import Fragile")
    Path("grid.toml").write_text(GRID.replace("mine:", "front:"))
    sweep("out", "--workers", 1)
    Path("mine.py").write_text(MINE + "# edited")
    assert sweep("out", "--workers", 1)["ran"] == 3


@pytest.mark.parametrize(
    "line",
    [
        "from parts import ARM",
        "import parts.deep; ARM = parts.deep.ARM",
        "ARM = __import__('importlib').import_module('parts.' + 'deep').ARM",
    ],
)
def test_a_change_to_a_module_that_a_policy_imports_is_noticed(line, tmp_path):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "__init__.py").write_text("from .deep import ARM")
    policy = f"import slopewise as sw\nclass One(sw.Policy):\n def choose(self, view):\n  {line}\n  return ARM, 9"
    (tmp_path / "fixed.py").write_text(policy)
    grid = 'horizon = 20\nepisodes = 1\nseeds = 1\nscenarios = ["steep"]\npolicies = ["fixed:One"]\nlearners = ["none"]'
    (tmp_path / "grid.toml").write_text(grid)
    command, found = (
        [sys.executable, "-m", "slopewise", "sweep", "grid.toml", "--out", "out", "--workers", "1", "--json"],
        [],
    )
    for text in ("ARM = 0", "ARM = 3  # edited", "ARM = 3  # edited"):
        (tmp_path / "parts" / "deep.py").write_text(text)
        ran = json.loads(subprocess.check_output(command, cwd=tmp_path))["ran"]
        found.append((ran, pl.read_parquet(tmp_path / "out" / "results.parquet")["regret"].sum()))
    assert [ran for ran, _ in found] == [1, 1, 0]
    assert found[0][1] != found[1][1] == found[2][1]


def test_a_worker_refuses_code_that_has_changed_since_it_was_imported(sweep):
    cell = read_grid(Path("grid.toml")).cells[-1]
    assert len(run_cell_afar(cell, [cell.policy.digests()[0], ""])) == 3
    Path("mine.py").write_text(MINE + "# edited")
    with pytest.raises(InputError, match="start the workers again"):
        run_cell_afar(cell, [cell.policy.digests()[0], ""])
    other = replace(cell, policy=cell.policy._replace(name="mine:Other"))  # of the module that it already has
    with pytest.raises(InputError, match="start the workers again"):
        run_cell_afar(other, [other.policy.digests()[0], ""])


def test_format_1_opens():
    results = FIXTURES / "sweep-1.parquet"
    assert pl.read_parquet_metadata(results)["slopewise_format"] == "1"
    assert pl.read_parquet(results).columns == RESULT_COLUMNS


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("horizon", "horizn", "Did you mean 'horizon'"),
        ("settle", "setle", "Did you mean 'settle'"),
        ("options", "option", "Did you mean 'options'"),
        ("mine:", "absent:", "cannot load"),
        ("= 3", "=", "line 3"),
        ("seeds = 3", "seeds = 20240101", "how many seeds"),
        ("episodes = 3", "episodes = 10_000_000", "episodes in all"),
        pytest.param("200", "[" * 5000 + "]" * 5000, "nested more than 32", id="deep"),
        pytest.param("200", "[" * 40 + "]" * 40, "nested more than 32", id="less deep"),
        pytest.param("horizon", "a." * 40_000 + "a", "nested more than 32", id="dotted"),
        pytest.param("200", "200" + " " * 100_000, "at most 100,000 characters", id="long"),
    ],
)
def test_a_bad_grid(sweep, run, old, new, cause):
    Path("grid.toml").write_text(GRID.replace(old, new))
    assert cause in run("sweep", "grid.toml", "--out", "out", status=2)
    assert not Path("out").exists()
