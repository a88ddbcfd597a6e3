"""Giving up on a PostgreSQL connection that has gone silent, as old ones do after a failover.

The network cannot tell: a proxy in between goes on acknowledging. So each statement gets a time limit, and one thread
shuts the socket of any that is past it. The driver then reports a lost connection, and the pool makes new ones.
"""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import Any

import psycopg

CHECK_SECONDS = 1.0


class _Watchdog:
    def __init__(self) -> None:
        self._deadlines: dict[int, float] = {}  # by the socket's descriptor
        self._lock = threading.Lock()
        threading.Thread(target=self._watch, name="slopewise-watchdog", daemon=True).start()

    @contextmanager
    def watching(self, descriptor: int, seconds: float) -> Iterator[None]:
        with self._lock:
            self._deadlines[descriptor] = time.monotonic() + seconds
        try:
            yield
        finally:
            with self._lock:
                self._deadlines.pop(descriptor, None)

    def _watch(self) -> None:
        while True:
            time.sleep(CHECK_SECONDS)
            with self._lock:
                for descriptor, deadline in self._deadlines.items():
                    if time.monotonic() > deadline:
                        with suppress(OSError), socket.socket(fileno=socket.dup(descriptor)) as silent:
                            silent.shutdown(socket.SHUT_RDWR)


@cache
def _watchdog_of(process: int) -> _Watchdog:
    """Return this process's watchdog. Each has its own, since a thread does not survive a fork."""
    return _Watchdog()


def cursor_with_limit(seconds: float) -> type[psycopg.Cursor[Any]]:
    """Return a `cursor_factory` whose statements fail if the server does not answer within that time."""

    class LimitedCursor(psycopg.Cursor[Any]):
        def execute(self, *arguments: Any, **options: Any) -> Any:
            with _watchdog_of(os.getpid()).watching(self.connection.fileno(), seconds):
                return super().execute(*arguments, **options)

        def executemany(self, *arguments: Any, **options: Any) -> None:
            with _watchdog_of(os.getpid()).watching(self.connection.fileno(), seconds):
                super().executemany(*arguments, **options)

    return LimitedCursor
