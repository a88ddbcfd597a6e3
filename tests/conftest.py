import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest
from hypothesis import settings

from slopewise.cli import main

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")
ROOT = Path(__file__).parent.parent


@pytest.fixture
def examples():
    return ROOT / "examples"


@pytest.fixture
def shared():
    """Real data, which is not ours to ship."""
    folder = Path(os.environ.get("SLOPEWISE_DATA", ROOT.parent / "shared"))
    if not (folder / "logs").is_dir():
        pytest.skip("the real tables and logs are not here; set SLOPEWISE_DATA")
    return folder


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs a command in an empty folder, checks its exit status, and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments, status=0):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main(list(map(str, arguments)))
        printed = capsys.readouterr()
        assert stop.value.code == status, printed.err
        return printed.err if status else printed.out

    return command


@pytest.fixture(scope="session")
def postgres():
    """Starts a server on loopback, and yields a function that makes an empty database."""
    found = shutil.which("initdb") or next(iter(sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))), None)
    if found is None:
        if os.environ.get("SLOPEWISE_REQUIRE_POSTGRES"):
            pytest.fail("there is no PostgreSQL server binary")
        pytest.skip("there is no PostgreSQL server binary (initdb)")
    psycopg = pytest.importorskip("psycopg")
    tools, numbers = Path(found).resolve().parent, count()
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
        if user:
            shutil.chown(folder, user)

        def tool(name, *arguments):
            subprocess.run(
                [tools / name, "-D", f"{folder}/data", *arguments],
                user=user,
                cwd=folder,
                check=True,
                capture_output=True,
            )

        def database():
            name = f"test{next(numbers)}"
            with psycopg.connect(f"postgresql://tester@127.0.0.1:{port}/postgres", autocommit=True) as connection:
                connection.execute(f"CREATE DATABASE {name}")
            return f"postgresql://tester@127.0.0.1:{port}/{name}"

        @contextmanager
        def down():
            tool("pg_ctl", "-w", "-m", "fast", "stop")
            try:
                yield
            finally:
                tool(*start)

        start = "pg_ctl", "-w", "-l", f"{folder}/log", "-o", f"-h 127.0.0.1 -p {port} -k {folder}", "start"
        tool("initdb", "-U", "tester", "-A", "trust", "-E", "UTF8", "--no-sync")
        tool(*start)
        database.down = down
        try:
            yield database
        finally:
            tool("pg_ctl", "-m", "immediate", "stop")


@pytest.fixture(params=["sqlite", "postgres"])
def storage(request, tmp_path):
    return str(tmp_path / "study.db") if request.param == "sqlite" else request.getfixturevalue("postgres")()


@pytest.fixture(scope="module")
def browser():
    """Per module, since Playwright keeps an event loop running in the thread."""
    if (program := shutil.which("chromium") or shutil.which("google-chrome")) is None:
        if os.environ.get("SLOPEWISE_REQUIRE_BROWSER"):
            pytest.fail("there is no Chromium")
        pytest.skip("there is no Chromium")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """A tab, which must raise no error of a script's, and fetch nothing from elsewhere."""
    faults = []
    with browser.new_context() as context:
        context.set_default_timeout(120_000)
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on(
            "request",
            lambda sent: sent.url.startswith(("file:", "data:", "http://127.0.0.1:")) or faults.append(sent.url),
        )
        yield tab
    assert faults == []
