"""Answering many requests with one transaction."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

T = TypeVar("T")
R = TypeVar("R")
LARGEST_GROUP = 256  # requests


class Grouped(Generic[T, R]):
    """A batcher of calls: while a thread does `work` on one group of items, the next group gathers."""

    def __init__(self, work: Callable[[list[T]], Sequence[R]]) -> None:
        self._work = work
        self._thread = ThreadPoolExecutor(1)
        self._waiting: list[tuple[Sequence[T], asyncio.Future[Sequence[R]]]] = []
        self._task: asyncio.Task[None] | None = None

    def __call__(self, items: Sequence[T]) -> asyncio.Future[Sequence[R]]:
        loop = asyncio.get_running_loop()
        future: asyncio.Future[Sequence[R]] = loop.create_future()
        self._waiting.append((items, future))
        self._task = self._task or loop.create_task(self._drain())
        return future

    async def _drain(self) -> None:
        while self._waiting:
            await asyncio.sleep(0)  # those that have already arrived join in
            group = self._waiting[:LARGEST_GROUP]
            self._waiting = self._waiting[LARGEST_GROUP:]
            start = 0
            done = asyncio.wrap_future(self._thread.submit(self._work, [item for items, _ in group for item in items]))
            await asyncio.wait([done])
            for items, future in group:
                if future.cancelled():
                    pass
                elif error := done.exception():
                    future.set_exception(error)
                else:
                    future.set_result(done.result()[start : start + len(items)])
                start += len(items)
        self._task = None
