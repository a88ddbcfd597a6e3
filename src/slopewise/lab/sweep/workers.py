"""Running cells on local processes or on Dask. Both yield (key, regrets) as cells finish."""

import logging
import multiprocessing
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError, ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from functools import cache

from slopewise.compiled.threads import die_with_parent
from slopewise.lab.sweep.cell import Cell, code_digests, run_cell, run_cell_afar
from slopewise.model.errors import InputError

FRUITLESS_RESTARTS = 3
CONNECT_SECONDS = 15
MOST_WINDOWS_WORKERS = 61  # that ProcessPoolExecutor takes there


def on_local_cores(cells: dict[str, Cell], workers: int) -> Iterator[tuple[str, list[float]]]:
    if workers == 1:
        yield from ((key, run_cell(cell)) for key, cell in cells.items())
        return
    left = dict(cells)
    fruitless = 0
    if sys.platform == "win32":
        workers = min(workers, MOST_WINDOWS_WORKERS)
    while left:
        pool = ProcessPoolExecutor(min(workers, len(left)), multiprocessing.get_context("spawn"), die_with_parent)
        try:
            futures = {pool.submit(run_cell, cell): key for key, cell in left.items()}
            for future in as_completed(futures):
                yield futures[future], future.result()
                del left[futures[future]]
                fruitless = 0
        except BrokenProcessPool:
            fruitless += 1
            if fruitless > FRUITLESS_RESTARTS:
                raise InputError(
                    f"workers keep dying, at or soon after the cell {next(iter(left.values())).label}"
                ) from None
        finally:
            pool.shutdown(cancel_futures=True)


def on_dask(cells: dict[str, Cell], address: str) -> Iterator[tuple[str, list[float]]]:
    """The scheduler itself gives a dead worker's cells to the others."""
    try:
        import distributed
    except ImportError:
        raise InputError("a scheduler needs Dask: install slopewise with its `dask` extra") from None
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
    log = logging.getLogger("distributed.client")
    level = log.level
    try:
        log.setLevel(logging.CRITICAL)  # it would print tracebacks for what is said below
        with client:
            digests = cache(code_digests)
            futures = {}
            for key, cell in cells.items():
                expected = [digests(own.name, own.folder)[0] for own in (cell.policy, cell.learner)]
                futures[client.submit(run_cell_afar, cell, expected, pure=False)] = key
            for future in distributed.as_completed(futures, loop=client.loop):
                try:
                    yield futures[future], future.result()
                except distributed.KilledWorker:
                    raise InputError(f"workers keep dying at the cell {cells[futures[future]].label}") from None
    except Exception as error:
        if not isinstance(error, CancelledError | OSError) and not type(error).__module__.startswith("distributed"):
            raise
        message = f"the Dask scheduler at {address} is gone. Finished cells are kept: run this again to resume"
        raise InputError(message) from None
    finally:
        log.setLevel(level)
