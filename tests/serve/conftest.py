import os
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest


class Server(httpx.Client):
    def __init__(self, log, storage, *options, **environment):
        command = [sys.executable, "-m", "slopewise", "serve", str(storage), "--port", "0", *options]
        self.log = log
        with log.open("a") as errors:
            self.process = subprocess.Popen(
                command,
                stdout=subprocess.PIPE,
                stderr=errors,
                text=True,
                env=os.environ | {"XDG_STATE_HOME": str(log.parent)} | environment,
            )
        first = self.process.stdout.readline()
        assert first, log.read_text()
        super().__init__(base_url=first.split()[-1], timeout=120, trust_env=False)
        if made := re.search("the token is in (.*)", log.read_text()):
            self.headers["Authorization"] = f"Bearer {Path(made[1]).read_text().strip()}"
        self.get("/healthz")

    def evaluate(self, flag, visitor, **options):
        return self.post(f"/ofrep/v1/evaluate/flags/{flag}", json={"context": {"targetingKey": visitor}}, **options)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        self.process.communicate(timeout=60)
        self.close()


@pytest.fixture
def serve(tmp_path):
    """Starts servers on loopback."""
    with ExitStack() as stack:

        def start(storage, *options, **environment):
            server = Server(tmp_path / "server.log", storage, *options, **environment)
            stack.callback(lambda: server.process.poll() is None and server.stop())
            return server

        yield start
