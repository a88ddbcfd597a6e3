"""Spreading work over threads, in a way that Ctrl-C can stop."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import TypeVar

import numba

T = TypeVar("T")
R = TypeVar("R")
SHARE = 256  # items that a thread takes at a time
_worker = threading.local()


def thread_count() -> int:
    """NUMBA_NUM_THREADS, or what `numba.set_num_threads` was given."""
    try:
        numba.threading_layer()  # type: ignore[attr-defined]
    except ValueError:  # asking would start Numba's threads, which fixes the start method and makes a fork unsafe
        return int(vars(numba.config)["NUMBA_NUM_THREADS"])
    return int(numba.get_num_threads())


def in_threads(work: Callable[[T], R], items: Sequence[T], threads: int) -> list[R]:
    """Return `work` of each item. After an error or Ctrl-C, the threads end at their next `checkpoint`."""
    if threads == 1 or len(items) <= 1:
        return list(map(work, items))
    stop = threading.Event()
    with ThreadPoolExecutor(threads, initializer=lambda: setattr(_worker, "stop", stop)) as pool:
        try:
            return list(pool.map(work, items))
        finally:
            stop.set()


def checkpoint() -> None:
    if hasattr(_worker, "stop") and _worker.stop.is_set():
        raise CancelledError


def die_with_parent() -> None:
    """A process that is killed must not leave its workers behind."""

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    threading.Thread(target=wait, daemon=True).start()
