"""Threads, locks, connections and secrets."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PureWindowsPath

import pytest
from helpers import PRICES

import slopewise as sw
from slopewise.formats.files import sqlite_uri
from slopewise.study.database import connection as database
from slopewise.study.database.address import url_of


def administer(url, statement):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        found = connection.execute(statement.format(name=url.rpartition("/")[2]))
        return found.fetchone() if found.description else None


def test_threads_create_files_at_once(tmp_path):
    start = threading.Barrier(8)

    def create(number):
        start.wait()
        sw.Study("s", PRICES, storage=tmp_path / f"{number}.db").episode("mug").record(5, 1)
        return sw.Study("s", storage=tmp_path / f"{number}.db").history.trials.sum()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(create, range(16))) == [1] * 16


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_a_strict_default_isolation_loses_no_write(postgres, level):
    administer(url := postgres(), f"ALTER DATABASE {{name}} SET default_transaction_isolation = '{level}'")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: sw.Study("s", PRICES, storage=url).episode("mug").record(5, 1), range(30)))
    assert sw.Study("s", storage=url).history.trials.sum() == 30


def test_a_lock_holds_up_its_own_study_only_and_not_for_ever(storage, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.2)
    first, second = (sw.Study(name, PRICES, storage=storage) for name in "ab")
    mug = first.episode("mug")
    with first._access.writing():
        with pytest.raises(sw.StorageError, match=r"another writer kept .* locked"):
            mug.record(5, 1)
        if storage.startswith("postgres"):
            second.episode("mug").record(5, 1)
    assert mug.record(5, 1) == first.history.trials.sum() == 1


def test_studies_share_connections_and_running_out_is_a_clear_error(postgres, monkeypatch):
    monkeypatch.setattr(database, "LOCK_WAIT_SECONDS", 0.2)
    url = postgres()
    studies = [sw.Study(f"s{number}", PRICES, storage=url) for number in range(20)]
    assert administer(url, "SELECT count(*) FROM pg_stat_activity WHERE datname = '{name}'")[0] <= 3
    held = [studies[0]._access.database._pool.connect() for _ in range(15)]
    with pytest.raises(sw.StorageError, match="every connection"):
        studies[1].episode("mug")
    for connection in held:
        connection.close()


def test_a_database_without_an_encoding_keeps_names(postgres):
    administer(url := postgres(), "CREATE DATABASE {name}ascii ENCODING SQL_ASCII TEMPLATE template0 LOCALE 'C'")
    sw.Study("é", PRICES, storage=url + "ascii").episode("чай").record(5, 1)
    assert sw.Study("é", storage=url + "ascii").history.episodes == ("чай",)


@pytest.mark.parametrize(
    ("kind", "address"),
    [
        (Path, "postgresql://u:secret@127.0.0.1:{}/db"),
        (str, "host=127.0.0.1 port={} password=secret"),
        (str, "postgresql://u:top@secret@127.0.0.1:{}/db?hostaddr=127.0.0.1"),
        (str, "postgresql://u:secret@127.0.0.1:{}/db"),
        (str, "postgresql://u@127.0.0.1:{}/db?password=secret"),
        (str, "postgresql://127.0.0.1:{}/db?hostaddr=127.0.0.1&user=me@corp&password=secret"),
        (str, "postgresql://127.0.0.1:{}/db?hostaddr=127.0.0.1&password=top@secret"),
        (str, "postgresql:u:secret@127.0.0.1:{}"),
        (str.encode, "postgresql://u:secret@127.0.0.1:{}/db"),
    ],
)
def test_no_password_reaches_a_message_or_a_file_name(kind, address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket() as idle, pytest.raises(sw.InputError) as refusal:  # noqa: PT012
        idle.bind(("127.0.0.1", 0))
        sw.Study("s", PRICES, storage=kind(address.format(idle.getsockname()[1])))
    assert "secret" not in str(refusal.value)
    assert not list(tmp_path.iterdir())


def test_windows_paths_name_no_host():
    assert sqlite_uri(PureWindowsPath(r"\\server\share\a b?.db")) == "file:////server/share/a%20b%3F.db"
    assert sqlite_uri(PureWindowsPath(r"C:\s.db")) == "file:///C:/s.db"


def test_addresses_that_only_look_odd_are_taken():
    assert url_of("user=alice/s.db").database.endswith("s.db")
    assert url_of("postgresql://u:p%40?@127.0.0.1/db?application_name=a@b").password == "p@?"
