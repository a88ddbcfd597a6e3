import csv
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import slopewise as sw
from slopewise.storage import schema
from slopewise.storage.export import read_export

ARMS = sw.Arms([5, 7, 9], payoff=[5, 7, 9])
OPEN = """import sys, slopewise as sw
episode = sw.Study("s", sw.Arms([5, 7, 9], payoff=[5, 7, 9]), storage=sys.argv[1]).episode("e")
"""


def history(trials, totals, episodes=("a",), arms=ARMS):
    return sw.History(arms, trials, totals, episodes=episodes)


def python(code, *arguments):
    return subprocess.Popen([sys.executable, "-c", code, *arguments], stdout=subprocess.PIPE, text=True)


def test_a_reopened_study_decides_as_a_live_one(storage):
    live, plans = sw.Study("live", ARMS, storage=storage, seed=3), []
    sw.Study("reopened", ARMS, storage=storage, seed=3)
    for study in (lambda: live, lambda: sw.Study("reopened", storage=storage)):
        study().import_history(history([[99] * 3] * 2, [[30, 20, 5], [35, 28, 9]], ["a", "b"]))
        plans.append([])
        for day in range(3):
            plans[-1].append((study().episode("c").allocate(90), study().episode("c").choose()))
            study().episode("c").record(7, 10, trials=40, batch=day)
    assert plans[0] == plans[1]
    assert live.history.episodes == ("a", "b", "c")


def test_an_episode_never_learns_from_itself(storage):
    study = sw.Study("s", ARMS, storage=storage, transfer="max")
    study.import_history(history([[10, 0, 10]] * 2, [[9, 0, 1], [5, 0, 3]], ["a", "b"]))
    assert [study.episode(name).transfer.lipschitz for name in "ab"] == pytest.approx([0.2, 0.8])
    study.episode("b").record(5, 10, trials=10)
    assert study.episode("a").transfer.lipschitz == pytest.approx(0.45)


def test_batches_count_once(storage):
    study = sw.Study("s", ARMS, storage=storage)
    episode = study.episode("a")
    for _ in range(2):
        episode.record(5, 3, trials=10, batch="monday")
    with pytest.raises(sw.InputError, match="already has 3 from 10"):
        episode.record(5, 4, trials=10, batch="monday")
    assert study.history.totals.tolist() == [[3, 0, 0]]
    episode.record(5, 4, trials=12, batch="monday", replace=True)
    episode.record(5, 1), episode.record(5, 1)
    assert (study.history.trials[0, 0], study.history.totals[0, 0]) == (14, 6)


def test_imports_count_once_and_fail_whole(storage):
    study, first = sw.Study("s", ARMS, storage=storage), history([[10, 10, 0]], [[3, 2, 0]])
    grown = history([[15, 10, 4], [1, 0, 0]], [[4, 2, 1], [1, 0, 0]], ["a", "b"])
    assert [study.import_history(h) for h in (first, first, grown, first, grown)] == [20, 0, 10, 0, 0]
    with pytest.raises(sw.InputError, match="not the same export grown"):
        study.import_history(history([[5, 5, 5], [20, 9, 4]], [[0, 0, 0], [4, 2, 1]], ["new", "a"]))
    assert (study.history.episodes, study.history.trials.tolist()) == (("a", "b"), grown.trials.tolist())
    study.episode("a").record(5, 1)
    later = history([[30, 10, 4]], [[9, 2, 1]])
    with pytest.raises(sw.InputError, match="recorded directly"):
        study.import_history(later)
    assert study.import_history(later, replace=True) == 14
    assert study.import_history(history([[31, 10, 4]], [[9, 2, 1]])) == 1
    with pytest.warns(UserWarning, match="imported before"):
        assert [study.import_history(first, batch="extra") for _ in range(2)] == [20, 0]
    assert study.import_history(history([[0, 0, 7]], [[0, 0, 1]]), batch="extra", replace=True) == 7 - 20


def test_what_was_replaced_can_come_back(storage):
    study = sw.Study("s", ARMS, storage=storage)
    first, grown = history([[10, 10, 0]], [[3, 2, 0]]), history([[20, 20, 0]], [[6, 4, 0]])
    steps = [(first, False), (grown, False), (first, True), (grown, False)]
    assert [study.import_history(h, replace=replace) for h, replace in steps] == [20, 20, -20, 20]
    study.import_history(history([[5, 5, 0]], [[1, 1, 0]], ["b"]), batch="monday")
    study.import_history(history([[5, 0, 0]], [[1, 0, 0]], ["b"]), batch="monday", replace=True)
    study.episode("b").record(7, 2, trials=4, batch="monday")
    assert study.history.trials[1].tolist() == [5, 4, 0]


def test_a_replace_that_changes_no_count_still_says_that_imports_include_records(tmp_path):
    study = sw.Study("s", ARMS, storage=tmp_path / "s.db")
    study.episode("a").record(5, 3, trials=10)
    assert study.import_history(history([[10, 0, 0]], [[3, 0, 0]]), replace=True) == 0
    assert study.import_history(history([[15, 0, 0]], [[4, 0, 0]])) == 5


def test_one_repeated_episode_among_new_ones_is_warned_about(tmp_path):
    study = sw.Study("s", ARMS, storage=tmp_path / "s.db")
    study.import_history(history([[10, 10, 0]], [[3, 2, 0]]))
    with pytest.warns(UserWarning, match="imported before for 'a',"):
        study.import_history(history([[10, 10, 0], [9, 9, 9]], [[3, 2, 0], [1, 1, 1]], ["a", "b"]), batch="x")


@pytest.mark.parametrize(
    "names",
    [
        ["2026-01-01 10:00:00", "2026-01-01 10:00:00.000000", "2026-01-01T10:00"],
        [pd.Timestamp("2026-01-01 10:00:00.25"), np.datetime64("2026-01-01T10:00:00.250"), "2026-01-01 10:00:00.25"],
        [np.datetime64("2026-01-01"), pd.Timestamp("2026-01-01"), "2026-01-01"],
        [True, "true", "TRUE"],
    ],
)
def test_times_and_booleans_are_one_episode_in_every_format(names, tmp_path):
    study = sw.Study("s", ARMS, storage=tmp_path / "s.db")
    assert [study.import_history(history([[1, 0, 0]], [[1, 0, 0]], [name])) for name in names] == [1, 0, 0]


def test_an_episode_is_one_however_its_name_was_saved(tmp_path):
    study = sw.Study("s", ARMS, storage=tmp_path / "s.db")
    for name in (7, "7.0", " 7", "2026-01-01", "2026-01-01 00:00:00"):
        study.import_history(history([[1, 0, 0]], [[1, 0, 0]], [name]))
    assert (study.history.episodes, study.history.trials.sum()) == ((7, "2026-01-01"), 2)


def test_an_export_keeps_types_and_settings(tmp_path):
    arms = sw.Arms([[1, 2], [3, 4], [5, 7]], names=[(1, "a"), "007", 2.0], scale="log", family="poisson", goal="min")
    study = sw.Study("s", arms, storage=tmp_path / "s.db")
    study.episode(("x", 1)).record("007", 12, trials=3)
    study.episode("Total").close()
    study.retire_arm(2.0)
    study.export(tmp_path / "out.csv")
    for path in (tmp_path / "out.csv", Path(__file__).parent / "fixtures/export-1.csv"):
        back = read_export(path)
        assert (back.history.arms, back.history.episodes) == (arms, (("x", 1), "Total"))
        assert (back.retired.tolist(), back.closed.tolist()) == ([False, False, True], [False, True])
        assert back.history.totals.tolist() == [[0, 12, 0], [0, 0, 0]]


def test_plans_stay_pending_until_reported(storage):
    episode = sw.Study("s", ARMS, storage=storage).episode("a")

    def waiting():
        return sum(row.pending for row in episode.explain().arms)

    episode.allocate(100, batch="monday")
    split = episode.allocate(60, batch="monday", min_share=0.2)
    assert (waiting(), [row.planned for row in episode.explain().arms]) == (60, list(split.values()))
    for arm, trials in split.items():
        episode.record(arm, 1, trials=trials, batch="monday")
    assert waiting() == 0
    episode.close()
    episode.record(5, 1)
    with pytest.raises(sw.InputError, match="closed"):
        episode.choose()


def test_arms_come_and_go(storage):
    study = sw.Study("s", ARMS, storage=storage)
    episode = study.episode("a")
    episode.record(9, 90, trials=100), episode.allocate(10)
    study.add_arm(13, payoff=13), study.retire_arm(9)
    assert (study.arms.points.ravel().tolist(), study.retired) == ([0, 0.5, 1, 2], (9,))
    assert episode.explain().arms[3].reason == "not on offer"
    assert list(episode.allocate(50)) == [5, 7, 13]
    assert episode.best() != 9
    assert study.history.trials.tolist() == [[0, 0, 100, 0]]
    with pytest.raises(sw.InputError, match=r"also has 13; arm 7 has payoff 7.0, not 8.0"):
        sw.Study("s", sw.Arms([5, 7, 9], payoff=[5, 8, 9]), storage=storage)


def test_processes_create_and_write_at_once(storage):
    writers = [
        python(OPEN + "for k in range(25): episode.record(5, 1); episode.record(7, 1, batch=k)", storage)
        for _ in range(4)
    ]
    assert [(writer.communicate(), writer.returncode)[1] for writer in writers] == [0] * 4
    assert sw.Study("s", storage=storage).history.trials.tolist() == [[100, 25, 0]]


def test_a_record_that_returned_survives_a_kill(storage):
    with python(OPEN + "for _ in range(10**5): episode.record(5, 1); print(flush=True)", storage) as writer:
        for _ in range(30):
            writer.stdout.readline()
        writer.kill()
        returned = 30 + len(writer.stdout.read())
    assert sw.Study("s", storage=storage).history.trials.sum() in (returned, returned + 1)


def test_a_full_disk_is_a_clear_error(tmp_path):
    code = """import os, resource
resource.setrlimit(resource.RLIMIT_FSIZE, (os.path.getsize(sys.argv[1]),) * 2)
try:
    for k in range(10**4): episode.record(5, 1, batch=str(k) * 100)
except sw.StorageError as error: print(k, error)"""
    stored, message = python(OPEN + code, tmp_path / "s.db").communicate()[0].split(" ", 1)
    assert "full" in message
    assert sw.Study("s", storage=tmp_path / "s.db").history.trials.sum() == int(stored)


@pytest.mark.parametrize("fault", ["newer", "foreign", "text", "cut", "nicked", "scribbled"])
def test_other_files_are_refused_untouched(fault, tmp_path):
    path = tmp_path / "s.db"
    shutil.copy(Path(__file__).parent / "fixtures/study-0001.db", path)
    statements = {
        "newer": "UPDATE slopewise_version SET version_num = '9999'",
        "foreign": "DROP TABLE slopewise_version",
    }
    if fault in statements:
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:
            connection.execute(statements[fault])
    whole = path.read_bytes()
    damaged = {"cut": whole[:-5000], "nicked": whole[:-1], "scribbled": whole[:-4096] + b"\xff" * 4096}
    content = {"text": b"\n", **damaged}.get(fault, whole)
    path.write_bytes(content)
    with pytest.raises(
        sw.StorageError,
        match="damaged" if fault in damaged else "newer" if fault == "newer" else "not a slopewise",
    ):
        sw.Study("s", ARMS, storage=path)
    assert path.read_bytes() == content


def test_a_missing_study_is_not_created(tmp_path):
    with pytest.raises(sw.InputError, match="no study"):
        sw.Study("s", storage=tmp_path / "typo.db")
    assert not list(tmp_path.iterdir())


def test_format_0001_opens(tmp_path):
    study = sw.Study("s", storage=shutil.copy(Path(__file__).parent / "fixtures/study-0001.db", tmp_path))
    assert (study.arms, study.retired, study.open_episodes) == (ARMS, (9,), (("b", 2),))
    assert (study.history.trials.tolist(), study.history.totals.tolist()) == (
        [[10, 10, 4], [21, 0, 0]],
        [[3, 2, 1], [6, 0, 0]],
    )
    episode = study.episode(("b", 2))
    assert sum(row.planned for row in episode.explain().arms) == 50
    episode.record(5, 5, trials=20, batch="monday")
    assert study.history.trials.sum() == 45
    assert episode.transfer.details["beta"] == 0.5


def test_migrations_build_the_schema(storage):
    with sw.Study("s", ARMS, storage=storage)._database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert (context.get_current_revision(), compare_metadata(context, schema.metadata)) == (schema.VERSION, [])


def test_the_export_reads_back_and_holds_no_formula(tmp_path):
    names = ["=1+1", "+x", "'=quoted", " padded ", "'tis", 'a,"b"\nc', "@é"]
    arms = sw.Arms(None, names=names, payoff=np.arange(7) / 3, family="gaussian")
    study = sw.Study("s", arms, storage=tmp_path / "s.db")
    for reward in (-1.5, 0.1):
        study.episode("-cmd").record("=1+1", reward)
    study.episode("empty")
    study.export(tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        assert not any(cell[0] in "=+-@" for row in csv.reader(file) for cell in row[:2])
    columns = {name: name for name in ("episode", "arm", "trials", "reward", "payoff", "squares")}
    back, original = sw.read_history(tmp_path / "out.csv", **columns, family="gaussian"), study.history
    assert (back.arms, back.episodes) == (arms, original.episodes)
    assert np.array([back.trials, back.totals, back.squares]) == pytest.approx(
        np.array([original.trials, original.totals, original.squares])
    )
    with pytest.raises(sw.InputError, match="is a database"):
        study.export(tmp_path / "s.db")
