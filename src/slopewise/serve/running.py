"""Running the server, in one process or several on one socket."""

import logging
import multiprocessing
import multiprocessing.connection
import socket
import sys
import time

import uvicorn

from slopewise.compiled.threads import die_with_parent
from slopewise.serve.app import create_app
from slopewise.serve.protocol import Limited
from slopewise.serve.settings import Settings

GRACE_SECONDS = 30  # that requests in flight get after SIGTERM
MOST_CONNECTIONS = 900  # of one process
OTHER_FILES = 124  # that it may need to have open beside them
QUIET_SECONDS = 60
MOST_REMEMBERED = 1000


class Unrepeated(logging.Filter):
    """Lets a line through once a minute, and then says how often it came."""

    def __init__(self) -> None:
        super().__init__()
        self._seen: dict[str, tuple[float, int]] = {}

    def filter(self, record: logging.LogRecord) -> bool:
        line = record.getMessage()
        last, held = self._seen.pop(line, (-QUIET_SECONDS, 0))
        is_due = time.monotonic() - last >= QUIET_SECONDS
        if is_due:
            self._seen[line] = (time.monotonic(), 0)
        else:
            self._seen[line] = (last, held + 1)
        if len(self._seen) > MOST_REMEMBERED:
            del self._seen[next(iter(self._seen))]
        if is_due and held:
            record.msg = f"{line} (and {held:,} more times)"
            record.args = ()
        return is_due


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.addFilter(Unrepeated())
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s", handlers=[handler])
    logging.getLogger("slopewise").setLevel(logging.INFO)


def room_for_connections() -> int:
    """Raise the limit on open files as far as needed and allowed (macOS starts at 256), and return what fits in it."""
    if sys.platform == "win32":
        return MOST_CONNECTIONS
    import resource

    needed = MOST_CONNECTIONS + OTHER_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < needed:
        if hard == resource.RLIM_INFINITY:
            soft = needed
        else:
            soft = min(needed, hard)
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
        return max(soft - OTHER_FILES, soft // 4)
    return MOST_CONNECTIONS


def run(settings: Settings, listener: socket.socket, keep_alive: int, is_child: bool = False) -> None:
    if is_child:
        die_with_parent()
        start_logging()
    config = uvicorn.Config(
        create_app(settings),
        http=Limited,
        ws="none",
        log_config=None,
        access_log=False,  # addresses name visitors too
        server_header=False,
        proxy_headers=False,
        limit_concurrency=room_for_connections(),
        timeout_keep_alive=keep_alive,
        timeout_graceful_shutdown=GRACE_SECONDS,
    )
    uvicorn.Server(config).run([listener])


def run_several(settings: Settings, listener: socket.socket, keep_alive: int, workers: int) -> None:
    """Serve from several processes. If one ends, all do, so that their supervisor can start them again."""
    context = multiprocessing.get_context("spawn")
    children = [context.Process(target=run, args=(settings, listener, keep_alive, True)) for _ in range(workers)]
    try:
        for child in children:
            child.start()
        multiprocessing.connection.wait([child.sentinel for child in children])
        sys.exit(1)
    finally:
        alive = [child for child in children if child.is_alive()]
        for child in alive:
            child.terminate()
        for child in alive:
            child.join()
