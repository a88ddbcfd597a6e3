"""Opening, checking and migrating a study database, and its transactions."""

import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from slopewise.model.errors import InputError, StorageError
from slopewise.storage import schema

MIGRATIONS = Path(__file__).parent / "migrations"
LOCK_WAIT_SECONDS = 120
POSTGRES_LOCK = 0x736C6F7065  # "slope"


class Database:
    """A SQLite file or a PostgreSQL database. Writers take turns; a commit is on disk when it returns."""

    def __init__(self, storage: object, *, create: bool) -> None:
        self._url = _url_of(storage)
        self._sqlite = self._url.get_backend_name() == "sqlite"
        self.label = (
            str(self._url.database) if self._sqlite else self._url.set(query={}).render_as_string(hide_password=True)
        )
        if self._sqlite:
            _check_path(Path(self.label), create)
        try:
            self._engine = sa.create_engine(
                self._url,
                isolation_level="AUTOCOMMIT",  # transactions are begun by hand, to take the lock first
                connect_args={"timeout": LOCK_WAIT_SECONDS} if self._sqlite else {},
                pool_pre_ping=not self._sqlite,
            )
        except ImportError:
            raise InputError("PostgreSQL needs a driver: install slopewise with its `postgres` extra") from None
        self._process = os.getpid()
        weakref.finalize(self, _dispose, self._engine, self._process)
        with self.reading() as connection:
            version = self._checked_version(connection)
        if version is None and not create:
            raise StorageError(f"there is no study at {self.label}; creating one needs arms")
        if version != schema.VERSION:
            with self.writing() as connection:
                _migrate(connection)

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._transaction("BEGIN" if self._sqlite else "BEGIN ISOLATION LEVEL REPEATABLE READ") as connection:
            yield connection

    @contextmanager
    def writing(self) -> Iterator[sa.Connection]:
        """All of it is stored, or none."""
        with self._transaction("BEGIN IMMEDIATE" if self._sqlite else "BEGIN") as connection:
            if not self._sqlite:
                connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({POSTGRES_LOCK})")
            yield connection

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        if self._process != os.getpid():  # a forked child must not share its parent's connections
            self._engine.dispose(close=False)
            self._process = os.getpid()
        try:
            with self._engine.connect() as connection:
                connection.exec_driver_sql(begin)
                try:
                    yield connection
                    connection.exec_driver_sql("COMMIT")
                except BaseException:
                    connection.invalidate()  # closing rolls back, whatever state the failure left
                    raise
        except sa.exc.DBAPIError as error:
            raise self._explained(error) from None

    def _checked_version(self, connection: sa.Connection) -> str | None:
        """The schema's version, or None for a database with nothing of ours in it. It only reads."""
        tables = sa.inspect(connection).get_table_names()
        if schema.VERSION_TABLE not in tables:
            if self._sqlite and tables:
                raise StorageError(f"{self.label} is a database, but not a slopewise study")
            return None
        version = str(connection.scalar(sa.text(f"SELECT version_num FROM {schema.VERSION_TABLE}")))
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

    def _explained(self, error: sa.exc.DBAPIError) -> StorageError:
        cause = (str(error.orig).splitlines() or [""])[0]
        code = str(getattr(error.orig, "sqlite_errorname", None) or getattr(error.orig, "sqlstate", None))
        if code in ("SQLITE_FULL", "53100"):
            return StorageError(f"the disk that holds {self.label} is full; nothing was stored")
        if code.startswith("SQLITE_IOERR"):
            return StorageError(f"{self.label} could not be written: its disk may be full; nothing was stored")
        if code == "SQLITE_NOTADB":
            return StorageError(f"{self.label} is not a slopewise study")
        if code.startswith("SQLITE_CORRUPT"):
            return StorageError(f"{self.label} is damaged; restore it from a backup")
        return StorageError(f"cannot use {self.label}: {cause}")


def _check_path(path: Path, create: bool) -> None:
    try:
        found, placed, size = path.exists(), path.parent.is_dir(), path.stat().st_size if path.is_file() else 0
    except OSError as error:
        raise StorageError(f"cannot use {path}: {error.strerror}") from None
    if not create and not found:
        raise StorageError(f"there is no study at {path}; creating one needs arms")
    if not placed:
        raise StorageError(f"cannot create {path}: there is no folder {path.parent}")
    if size == 1:  # which SQLite would take for an empty file
        raise StorageError(f"{path} is not a slopewise study")


def _is_whole(connection: sa.Connection, path: Path) -> bool:
    """SQLite pads a last page that was cut short with zeros, and its own check can pass on them."""
    ask = connection.exec_driver_sql
    return (
        ask("PRAGMA integrity_check(1)").scalar() == "ok"
        and path.stat().st_size % ask("PRAGMA page_size").scalar_one() == 0
    )


def _dispose(engine: sa.Engine, owner: int) -> None:
    engine.dispose(close=os.getpid() == owner)


def _url_of(storage: object) -> sa.URL:
    if not isinstance(storage, str | os.PathLike):
        raise InputError(f"storage must be a file path or a database URL, not {storage!r}")
    text = os.fspath(storage)
    try:
        url = sa.make_url(text) if "://" in text else sa.URL.create("sqlite", database=text)
    except (sa.exc.ArgumentError, ValueError):
        raise InputError("storage looks like a URL, but is not a valid one") from None
    if url.get_backend_name() in ("postgres", "postgresql"):
        return url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() != "sqlite":
        raise InputError(f"storage can be SQLite or PostgreSQL, not {url.get_backend_name()}")
    if url.database in (None, "", ":memory:"):
        raise InputError("a study needs a file; to work in memory, use a Bandit")
    return url.set(database=str(Path(str(url.database)).expanduser().absolute()))


def _migrate(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config

    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
    command.upgrade(config, "head")
