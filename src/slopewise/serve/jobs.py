"""Slow work, in processes of its own so that it stalls no request."""

import asyncio
import logging
import math
import multiprocessing
import os
import signal
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import cache
from typing import Any, TypeVar

from slopewise import Study
from slopewise.compiled.threads import die_with_parent
from slopewise.model.errors import InputError, StorageError
from slopewise.model.jsonable import jsonable
from slopewise.model.wording import counted
from slopewise.serve.settings import API, Settings

T = TypeVar("T")
WORKERS = 3  # the console keeps to all but one, so that it never holds up a plan
NICENESS = 10  # of the workers, so that requests come first
POLL_SECONDS = 2.0  # between looks for episodes that lack a plan
EXPIRY_SECONDS = 3600  # between erasures of visitors who are past their time
log = logging.getLogger("slopewise.serve")


@cache
def study_of(settings: Settings) -> Study:
    return Study(settings.name, storage=settings.storage, lock_wait=settings.lock_wait, user=API)


def plan(settings: Settings) -> int:
    """Plan the episodes that are due, and return how many. Raise InputError if some were refused and none planned."""
    refused: list[str] = []
    count = study_of(settings).service.plan(settings.schedule, lambda name, why: refused.append(f"{name!r}: {why}"))
    if refused and not count:
        raise InputError(f"{counted(len(refused), 'episode')} cannot be planned, such as {refused[0]}")
    return count


def warm_up(settings: Settings) -> None:
    """Load the libraries and open the study, so that the first plan or page need not wait for that."""
    study_of(settings)


def expire(settings: Settings) -> int:
    return study_of(settings).service.visitors().expire(settings.retain or math.inf)


def close(settings: Settings, user: str, episode: str, keep: str) -> None:
    own = study_of(settings).acting_as(user)[episode]
    arm = own.find(keep) if keep else None
    own.close(arm)


def elect(settings: Settings, episode: str) -> None:
    study_of(settings).service.visitors().elect(episode)


def explain(settings: Settings, episode: str) -> Any:
    """Return an episode's state and explanation for JSON, or None if there is no such episode."""
    study = study_of(settings)
    if episode not in study:
        return None
    standing = {name: value for name, value in study[episode].outline().items() if name in ("state", "keep")}
    return jsonable({"episode": episode, **standing, **vars(study[episode].explain())})


def log_failure(done: Any) -> None:
    """Log the error of a finished task, for work that nobody waits for."""
    if not done.cancelled() and (error := done.exception()):
        log.warning("%s", error)


def _prepare_worker() -> None:
    die_with_parent()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the server, which then ends its workers
    if hasattr(os, "nice"):
        os.nice(NICENESS)


class Jobs:
    """A pool of worker processes. A job is a function of the settings and of hashable arguments."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pool = self._new_pool()
        self._under_way: dict[object, asyncio.Future[Any]] = {}
        self._started: dict[object, asyncio.Task[Any]] = {}
        self.is_warm = False

    def start(self, job: Callable[..., object], *arguments: str) -> None:
        """Start a job without waiting for it. One that has failed is not tried again for a while."""
        key = (job, *arguments)
        if key not in self._started:
            task = asyncio.create_task(self.run(job, *arguments))
            self._started[key] = task
            task.add_done_callback(log_failure)
            task.add_done_callback(lambda _: task.get_loop().call_later(POLL_SECONDS, self._started.pop, key))

    async def run(self, job: Callable[..., T], *arguments: Hashable) -> T:
        """Return a job's result from a worker. Callers that ask for the same while it is under way share one answer."""
        key = (job, *arguments)
        pool = self._pool
        try:
            if key not in self._under_way:
                self._under_way[key] = asyncio.wrap_future(pool.submit(job, self._settings, *arguments))
                self._under_way[key].add_done_callback(lambda _: self._under_way.pop(key))
            result: T = await asyncio.shield(self._under_way[key])
        except BrokenProcessPool:
            if pool is self._pool:  # another caller may have replaced it already
                self._pool = self._new_pool()
            raise StorageError("a worker process died, and is being replaced; try again") from None
        return result

    async def keep_planning(self, study: Study, planned: Callable[[int], object], failed: Callable[[], object]) -> None:
        """Plan episodes as they fall due, and erase expired visitors, until cancelled."""
        schedule = self._settings.schedule
        expired = -math.inf

        while True:
            try:
                if not self.is_warm:
                    await self.run(warm_up)
                    self.is_warm = True
                if self._settings.retain and time.monotonic() > expired + min(EXPIRY_SECONDS, self._settings.retain):
                    expired = time.monotonic()
                    self.start(expire)
                if await asyncio.to_thread(study.service.unplanned, schedule, 1):
                    count = await self.run(plan)
                    if count:
                        planned(count)
                        log.info("planned %s", counted(count, "episode"))
            except Exception as error:  # whatever it was, the last plans stand, and the next try may work
                failed()
                log.error("cannot plan: %s", error, exc_info=not isinstance(error, InputError))
            await asyncio.sleep(min(POLL_SECONDS, schedule.seconds - time.time() % schedule.seconds + 0.01))

    def close(self) -> None:
        """End the workers at once. That is safe, since a plan is stored whole or not at all."""
        for worker in multiprocessing.active_children():
            worker.terminate()
        self._pool.shutdown(cancel_futures=True)

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn"), _prepare_worker)
