"""Opening, checking and migrating a study database, and its transactions."""

import math
import os
import shutil
import tempfile
import threading
import time
import weakref
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from slopewise.formats.files import as_path
from slopewise.model import checks
from slopewise.model.errors import InputError, StorageError
from slopewise.study.database import schema
from slopewise.study.database.address import label_of, url_of, without_secrets

MIGRATIONS = Path(__file__).parent / "migrations"
LOCK_WAIT_SECONDS = 120
CONNECT_SECONDS = 10
STALL_SECONDS = 40  # of silence from a writer that holds a study's lock, after which PostgreSQL ends it
SILENT_WAITS = 5  # lock waits without an answer from PostgreSQL, after which the connection is given up
LEAST_SILENT_SECONDS = 20
POSTGRES_LOCK = 0x736C6F7065  # "slope"
MOST_CHECKED_BYTES = 50_000_000  # a larger file is not read through each time that it is opened
_migrating = threading.Lock()  # Alembic keeps its context in globals


class _Pool:
    """Connections, which close when the last Database that uses them is gone."""

    def __init__(self, url: sa.URL, wait: float) -> None:
        options: dict[str, Any] = {"timeout": wait}
        if remote := url.get_backend_name() != "sqlite":
            options = {"client_encoding": "utf8", "connect_timeout": url.query.get("connect_timeout", CONNECT_SECONDS)}
            options["prepare_threshold"] = None  # a pooler may give each transaction another connection
        try:
            if remote:
                from slopewise.study.database.silence import cursor_with_limit

                options["cursor_factory"] = cursor_with_limit(max(SILENT_WAITS * wait, LEAST_SILENT_SECONDS))
            self._engine = sa.create_engine(
                url,
                isolation_level="AUTOCOMMIT",  # transactions are begun by hand, to take the lock first
                connect_args=options,
                pool_pre_ping=remote,
                pool_timeout=wait,
            )
        except ImportError:
            raise InputError("PostgreSQL needs a driver: install slopewise with its `postgres` extra") from None
        if not remote:  # builds of SQLite differ in these
            pragmas = "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON"
            sa.event.listen(self._engine, "connect", lambda connection, _: connection.executescript(pragmas))
        self._process = os.getpid()
        weakref.finalize(self, _dispose, self._engine, self._process)

    def connect(self) -> sa.Connection:
        if self._process != os.getpid():  # a forked child must not share its parent's connections
            self._engine.dispose(close=False)
            self._process = os.getpid()
        return self._engine.connect()


_server_pools = weakref.WeakValueDictionary[tuple[sa.URL, float], _Pool]()


def _shared_pool(url: sa.URL, wait: float) -> _Pool:
    """Return the pool that this process's Databases share for a server."""
    return _server_pools.get((url, wait)) or _server_pools.setdefault((url, wait), _Pool(url, wait))


class Database:
    """A SQLite file or a PostgreSQL database. A study's writers take turns; a commit is on disk when it returns."""

    def __init__(self, storage: object, *, create: bool, lock_wait: float | None = None) -> None:
        self._url = url = url_of(storage)
        self._wait: float = LOCK_WAIT_SECONDS
        if lock_wait is not None:
            self._wait = checks.positive(lock_wait, "lock_wait", 86_400)
        self.waited: Callable[[float], object] = lambda seconds: None  # is called with each wait for the write lock
        self._sqlite = url.get_backend_name() == "sqlite"
        self.label = label_of(url)
        self.is_new_file = False
        if self._sqlite:
            _check_path(Path(self.label), create)
            self.is_new_file = not os.path.lexists(self.label)
            self._pool = _Pool(url, self._wait)
        else:
            self._pool = _shared_pool(url, self._wait)
        self._copy: tuple[object, Database, tempfile.TemporaryDirectory[str]] | None = None
        with self._transaction(self._looking()) as connection:
            version = self._checked_version(connection)
        if version is None and not create:
            raise StorageError(f"there is no study at {self.label}; creating one needs arms or a space")
        self.is_empty = version is None
        self._outdated = version != schema.VERSION

    def upgrade(self) -> None:
        """Bring the tables up to date, for good. Any write does this first."""
        if self._outdated:
            with self._transaction(self._locking(None)) as connection, _migrating:
                _migrate(connection)
            self._outdated = False

    def read_beside_writers(self) -> None:
        """Switch a SQLite file to write-ahead logging, for good, so that a writer holds up no reader."""
        self.upgrade()
        if self._sqlite:
            with self._transaction("PRAGMA journal_mode = WAL") as connection:
                connection.exec_driver_sql("BEGIN")

    def scrub(self) -> None:
        """Empty SQLite's log, which keeps what has been deleted."""
        end = time.monotonic() + self._wait
        while self._sqlite:
            with self._transaction("PRAGMA busy_timeout = 50") as connection:  # it keeps writers out while it waits
                is_busy = connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one()[0]
                connection.exec_driver_sql(f"PRAGMA busy_timeout = {math.ceil(1000 * self._wait)}")
                connection.exec_driver_sql("BEGIN")
            if not is_busy:
                return
            time.sleep(0.2)
            if time.monotonic() > end:
                raise StorageError(
                    f"the rows are deleted, but a reader keeps them in the log of {self.label}; try again"
                )

    def back_up(self, path: object) -> None:
        """Copy a SQLite file as it is at one moment, while others go on using it."""
        if not self._sqlite:
            raise InputError("a PostgreSQL database is backed up with its own pg_dump")
        if (target := as_path(path)).exists():
            raise InputError(f"{target} exists; a backup goes to a new file")
        try:
            with tempfile.TemporaryDirectory(prefix=".slopewise-", dir=target.parent) as folder:
                copy = Path(folder) / "study.db"
                self._copy_to(copy)
                with copy.open("r+b") as file:
                    os.fsync(file.fileno())
                shutil.copymode(self.label, copy)
                copy.replace(target)
        except OSError as error:
            raise StorageError(f"cannot write {target}: {error.strerror}") from None

    def _copy_to(self, path: Path) -> None:
        with self._transaction("SELECT 1") as connection:
            connection.exec_driver_sql("VACUUM INTO ?", (str(path),))
            connection.exec_driver_sql("BEGIN")

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        """Yield a connection for reading. An older database is shown as if upgraded, and stays as it is."""
        if self._is_outdated():
            context = self._upgraded_view(None)
        else:
            context = self._transaction(self._looking())
        with context as connection:
            yield connection

    @contextmanager
    def writing(self, study: str, commit: bool = True) -> Iterator[sa.Connection]:
        """Yield a connection whose writes are all stored, or none. Without `commit`, not even an upgrade is kept."""
        if commit:
            self.upgrade()
        if self._is_outdated():
            context = self._upgraded_view(study)
        else:
            context = self._transaction(self._locking(study), commit)
        with context as connection:
            yield connection

    def _looking(self) -> str:
        """Return the SQL that begins a transaction for reading."""
        if self._sqlite:
            return "BEGIN"
        return "BEGIN ISOLATION LEVEL REPEATABLE READ"

    def _locking(self, study: str | None) -> str:
        """Return the SQL that begins a transaction with a study's write lock; or with None, that for migrations."""
        key = POSTGRES_LOCK
        if study is not None:
            key += zlib.crc32(study.encode()) + 1
        if self._sqlite:
            return "BEGIN IMMEDIATE"
        # At a stricter level, a writer that had waited for the lock would not see what the last one wrote.
        begin = f"BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = {math.ceil(1000 * self._wait)}; "
        if study is not None:
            begin += f"SET LOCAL idle_in_transaction_session_timeout = '{max(STALL_SECONDS, self._wait // 3):.0f}s'; "
        return f"{begin} SELECT pg_advisory_xact_lock({key})"

    def _is_outdated(self) -> bool:
        if self._outdated:  # another process may have upgraded it since
            with self._transaction(self._looking()) as connection:
                self._outdated = self._version(connection) != schema.VERSION
        return self._outdated

    @contextmanager
    def _upgraded_view(self, study: str | None) -> Iterator[sa.Connection]:
        """Yield a connection to an upgraded view of an older database, which itself stays as it is.

        A SQLite file is copied, as it may be read-only. PostgreSQL upgrades in a transaction that is rolled back.
        """
        if not self._sqlite:
            with self._transaction(self._locking(None), commit=False) as connection:
                with _migrating:
                    _migrate(connection)
                yield connection
            return
        files = [path.stat() for path in (Path(self.label), Path(f"{self.label}-wal")) if path.exists()]
        stamp = [(file.st_mtime_ns, file.st_size) for file in files]
        if self._copy is None or self._copy[0] != stamp:
            folder = tempfile.TemporaryDirectory(prefix="slopewise-")
            self._copy_to(Path(folder.name) / "study.db")
            copied = Database(f"{folder.name}/study.db", create=True)
            copied.upgrade()
            self._copy = stamp, copied, folder
        _, copied, _ = self._copy
        if study is None:
            context = copied.reading()
        else:
            context = copied.writing(study, commit=False)
        with context as connection:
            yield connection

    def _version(self, connection: sa.Connection) -> str | None:
        if not sa.inspect(connection).has_table(schema.VERSION_TABLE):
            return None
        return str(connection.scalar(sa.text(f"SELECT version_num FROM {schema.VERSION_TABLE}")))

    @contextmanager
    def _transaction(self, begin: str, commit: bool = True) -> Iterator[sa.Connection]:
        try:
            with self._pool.connect() as connection:
                try:
                    start = time.perf_counter()
                    try:
                        connection.exec_driver_sql(begin)
                    finally:
                        if begin == "BEGIN IMMEDIATE" or "advisory" in begin:
                            self.waited(time.perf_counter() - start)
                    yield connection
                    connection.exec_driver_sql("COMMIT" if commit else "ROLLBACK")
                except InputError:
                    connection.exec_driver_sql("ROLLBACK")
                    raise
                except BaseException:
                    connection.invalidate()  # closing rolls back, whatever state the failure left
                    raise
        except sa.exc.DBAPIError as error:
            raise self._explained(error) from None
        except sa.exc.TimeoutError:
            raise StorageError(f"every connection to {self.label} stayed busy for {self._wait:g} s") from None

    def _checked_version(self, connection: sa.Connection) -> str | None:
        """Return the schema's version, or None for a database with nothing of ours in it, without writing."""
        tables = sa.inspect(connection).get_table_names()
        if (version := self._version(connection)) is None:
            if self._sqlite and tables:
                raise StorageError(f"{self.label} is a database, but not a slopewise study")
            return None
        if not version.isdigit():
            raise StorageError(f"{self.label} is damaged; restore it from a backup")
        if version not in {path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/*.py")}:
            raise StorageError(
                f"{self.label} has format {version}, from a newer slopewise than this one ({schema.VERSION}); "
                "upgrade to open it"
            )
        whole = not self._sqlite or _is_whole(connection, Path(self.label))
        if not whole or (version == schema.VERSION and schema.metadata.tables.keys() - tables):
            raise StorageError(f"{self.label} is damaged; restore it from a backup")
        return version

    def _explained(self, error: sa.exc.DBAPIError) -> InputError:
        cause = without_secrets((str(error.orig).splitlines() or [""])[0], self._url)
        code = str(getattr(error.orig, "sqlite_errorname", None) or getattr(error.orig, "sqlstate", None))
        if code in ("SQLITE_FULL", "53100"):
            return StorageError(f"the disk that holds {self.label} is full; nothing was stored")
        if code.startswith("SQLITE_IOERR"):
            return StorageError(f"{self.label} could not be written: its disk may be full; nothing was stored")
        if code in ("SQLITE_BUSY", "55P03"):
            return StorageError(f"another writer kept {self.label} locked for {self._wait:g} s; nothing was stored")
        if code == "54000":
            return InputError("a name is too long for PostgreSQL to index: keep it under 2,000 bytes")
        if code == "SQLITE_NOTADB":
            return StorageError(f"{self.label} is not a slopewise study")
        if code.startswith("SQLITE_CORRUPT"):
            return StorageError(f"{self.label} is damaged; restore it from a backup")
        return StorageError(f"cannot use {self.label}: {cause}")


def _check_path(path: Path, create: bool) -> None:
    try:
        found = path.exists()
        has_folder = path.parent.is_dir()
        size = path.stat().st_size if path.is_file() else 0
    except OSError as error:
        raise StorageError(f"cannot use {path}: {error.strerror}") from None
    if not create and not found:
        raise StorageError(f"there is no study at {path}; creating one needs arms or a space")
    if not has_folder:
        raise StorageError(f"cannot create {path}: there is no folder {path.parent}")
    if size == 1:  # which SQLite would take for an empty file
        raise StorageError(f"{path} is not a slopewise study")


def _is_whole(connection: sa.Connection, path: Path) -> bool:
    """SQLite pads a last page that was cut short with zeros, and its own check can pass on them."""
    ask = connection.exec_driver_sql
    size = path.stat().st_size
    sound = size > MOST_CHECKED_BYTES or ask("PRAGMA integrity_check(1)").scalar() == "ok"
    return sound and not size % ask("PRAGMA page_size").scalar_one()


def _dispose(engine: sa.Engine, owner: int) -> None:
    engine.dispose(close=os.getpid() == owner)


def _migrate(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
