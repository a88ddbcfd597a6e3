import shutil
import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from helpers import FIXTURES, PRICES, python

import slopewise as sw
from slopewise.study.database import schema

OPEN = """import sys, slopewise as sw
episode = sw.Study("s", sw.Arms([5, 7, 9], payoff=[5, 7, 9]), storage=sys.argv[1]).episode("e")
"""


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
    shutil.copy(FIXTURES / "study-0001.db", path)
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
        sw.Study("s", PRICES, storage=path)
    assert path.read_bytes() == content


def test_a_missing_study_is_not_created(tmp_path):
    with pytest.raises(sw.InputError, match="no study"):
        sw.Study("s", storage=tmp_path / "typo.db")
    assert not list(tmp_path.iterdir())


def test_format_0001_opens(tmp_path):
    study = sw.Study("s", storage=shutil.copy(FIXTURES / "study-0001.db", tmp_path))
    assert (study.arms, study.retired, study.open_episodes) == (PRICES, (9,), (("b", 2),))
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
    with sw.Study("s", PRICES, storage=storage)._access.database.reading() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": schema.VERSION_TABLE})
        assert (context.get_current_revision(), compare_metadata(context, schema.metadata)) == (schema.VERSION, [])
