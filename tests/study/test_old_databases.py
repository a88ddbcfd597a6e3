"""Databases that released commits wrote open whole, on SQLite and PostgreSQL, even if an upgrade was killed."""

import csv
import json
import shutil
import signal
import sqlite3
from contextlib import closing

import polars as pl
import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from helpers import FIXTURES, python

import slopewise as sw
from slopewise.model.jsonable import jsonable
from slopewise.study import create, read_export
from slopewise.study.database.connection import MIGRATIONS

WHOLE = "study-0003-whole.db"  # own arms, metrics, answered alarms, revised plans, a closed test and a search
SHOWN = json.loads((FIXTURES / "study-0003-whole.json").read_text())  # by the commit that wrote it


def engine_for(storage):
    url = storage.replace("postgresql:", "postgresql+psycopg:") if "://" in storage else f"sqlite:///{storage}"
    return sa.create_engine(url, poolclass=sa.NullPool)


def restore(fixture, storage):
    """Put a fixture in a storage, in its own format. PostgreSQL gets that format's tables, and the file's rows."""
    if "://" not in storage:
        return shutil.copy(FIXTURES / fixture, storage)
    theirs, ours = sa.MetaData(), sa.MetaData()
    with engine_for(str(FIXTURES / fixture)).connect() as source, engine_for(storage).begin() as target:
        config = Config(attributes={"connection": target})
        config.set_main_option("script_location", str(MIGRATIONS))
        command.upgrade(config, fixture.split("-")[1][:4])
        theirs.reflect(source)
        ours.reflect(target)
        for table in ours.sorted_tables:
            rows = source.execute(theirs.tables[table.name].select()).mappings().all()
            if rows and table.name != "slopewise_version":
                target.execute(table.insert(), rows)
            if table.autoincrement_column is not None:
                key = table.autoincrement_column
                sequence = sa.func.pg_get_serial_sequence(table.name, key.name)
                target.execute(sa.select(sa.func.setval(sequence, sa.func.max(key))))
    return storage


def format_of(storage):
    with engine_for(storage).connect() as connection:
        return connection.exec_driver_sql("SELECT version_num FROM slopewise_version").scalar()


def exported(path):
    """The rows of an export, whose last column is JSON."""
    _, *rows = csv.reader(path.read_text().splitlines())
    settings = [json.loads(row.pop() or "{}") for row in rows]
    for planned in (entry for own in settings for entry in own.get("planned", ())):
        planned[3] = {arm: seen for arm, seen in enumerate(planned[3]) if seen}  # trailing zeros may be left off
        del planned[5:]  # this, and the loop below, drop what format 4 has added
    for own in settings:
        for name in ("version", "designs", "in_parts"):
            own.pop(name, None)
        if "guards" in own:
            own["guards"] = {name: value for name, value in own["guards"].items() if value}
    return rows, settings


def assert_as_it_was(study, name):
    shown = SHOWN[name]
    assert jsonable(study.summary()) == shown["summary"]
    gain = study.gain()
    assert [gain.value, gain.trials, gain.unplanned, gain.doubted, gain.uncounted] == pytest.approx(shown["gain"])
    for episode in study:
        told, was = study[episode].explain(), shown["episodes"][str(episode)]
        assert list(told.faulty_periods) == was["faulty"]
        counts = study[episode].counts  # an explanation shows only the trials that are evidence
        stored = dict(zip(counts.arms.names, counts.counts[:2, 0].T.tolist(), strict=True))
        rows = [[row.arm, *stored.get(row.arm, (0, 0)), row.planned, row.failures, row.marks] for row in told.arms]
        assert jsonable(rows) == [row[:3] + row[4:] for row in was["rows"]]
        assert [row.pending for row in told.arms] == pytest.approx([row[3] for row in was["rows"]])


def test_every_study_shows_what_it_showed(storage, tmp_path):
    restore(WHOLE, storage)
    for name in SHOWN:
        study = sw.Study(name, storage=storage)
        study.service.prepare()
        assert_as_it_was(study, name)
        study.export(tmp_path / "audit.csv", audit=True)
        assert (tmp_path / "audit.csv").read_text() == (FIXTURES / f"audit-2-{name}.csv").read_text()
        study.export(tmp_path / "export.csv")
        assert exported(tmp_path / "export.csv") == exported(FIXTURES / f"export-3-{name}.csv")


def test_what_was_sent_before_the_upgrade_counts_nothing_twice(storage):
    study = sw.Study("shop", storage=restore(WHOLE, storage))
    mug, pot = study["mug"], study["pot"]
    assert mug.record(8, 2, trials=30, batch="extra", period="2025-03-05", metrics={"returns": 1}) == 0
    late = sw.History(mug.arms, [[0, 0, 0]], [[4, 0, 0]], episodes=["mug"], periods=["2025-03-01"])
    assert study.import_history(late, batch="late orders") == 0
    assert study.import_history(sw.History(study["tin"].arms, [[250, 240]], [[22, 15]], episodes=["tin"])) == 0
    assert pot.credit(3, 1, id="order 1") is False
    assert_as_it_was(study, "shop")
    assert (mug.limits, mug.features, pot.assign("new")) == ({"returns": sw.Limit(high=0.1)}, {"kind": "kitchen"}, 20)
    assert mug.allocate(1000, batch="2025-03-07")[10] >= 250  # the holdout is still in force


@pytest.mark.parametrize("name", SHOWN)
def test_an_export_of_format_3_comes_back_whole(name, tmp_path):
    study, _ = create(name, read_export(FIXTURES / f"export-3-{name}.csv"), str(tmp_path / "s.db"))
    assert jsonable(study.summary()) == SHOWN[name]["summary"]


@pytest.mark.parametrize("fixture", ["study-0001-days.db", "study-0002.db", "study-0003.db"])
def test_postgresql_upgrades_each_format_as_sqlite_does(fixture, postgres, tmp_path):
    exports = []
    for storage in (str(tmp_path / "s.db"), postgres()):
        restore(fixture, storage)
        study = sw.Study(sw.study.studies_in(storage)[0], storage=storage)
        study.service.prepare()
        study.export(tmp_path / "out.csv")
        exports.append(((tmp_path / "out.csv").read_text(), study.gain().trials, study.summary()))
    assert exports[0] == exports[1]
    assert sum(entry.trials for entry in exports[0][2]) > 0


KILLED = """
import os, signal, sys, sqlalchemy as sa, slopewise as sw
study = sw.Study("shop", storage=sys.argv[1])

@sa.event.listens_for(sa.Engine, "after_cursor_execute")
def kill(connection, cursor, statement, *others):
    if statement.strip().startswith(sys.argv[2]):
        os.kill(os.getpid(), signal.SIGKILL)

study.service.prepare()
"""


@pytest.mark.parametrize("statement", ["INSERT INTO slopewise_counts", "DROP TABLE slopewise_sources"])
def test_an_upgrade_that_is_killed_changes_nothing(statement, storage):
    restore(WHOLE, storage)
    with python(KILLED, storage, statement) as process:
        assert process.wait() == -signal.SIGKILL
    assert format_of(storage) == "0003"
    study = sw.Study("shop", storage=storage)
    study.service.prepare()
    assert format_of(storage) == "0004"
    assert_as_it_was(study, "shop")


def test_a_file_with_a_metric_counts_once_across_the_upgrade(tmp_path):
    path = shutil.copy(FIXTURES / WHOLE, tmp_path / "old.db")
    with closing(sqlite3.connect(path)) as database, database:  # as if a file of that day had had a metric
        number, progress = database.execute("SELECT id, progress FROM slopewise_episodes WHERE key = 'mug'").fetchone()
        of_day = "SELECT cells FROM slopewise_sources WHERE episode = ? AND source = 'rows' AND period = '2025-03-02'"
        arm, trials, orders, _ = json.loads(database.execute(of_day, [number]).fetchone()[0])[0]
        progress = json.loads(progress)
        progress["metrics"].append(["complaints", "2025-03-02", arm, trials, 3, 0, 1, 0])
        database.execute("UPDATE slopewise_episodes SET progress = ? WHERE id = ?", [json.dumps(progress), number])
    study = sw.Study("shop", storage=path)
    row = {"product": "mug", "day": "2025-03-02", "price": study["mug"].arms.names[arm], "n": trials, "orders": orders}
    columns = {"episode": "product", "period": "day", "arm": "price", "trials": "n", "reward": "orders"}
    again = sw.read_history(pl.DataFrame([row | {"complaints": 3}]), **columns, metrics=["complaints"])
    study.import_history(again, extra=True)
    sums = study["mug"].counts.pasts[0].log.metrics["complaints", "2025-03-02", arm]
    assert (sums.trials, sums.total) == (trials, 3)
