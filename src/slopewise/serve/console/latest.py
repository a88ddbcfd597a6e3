"""The results that pages show. They are worked out in the background, so that no page waits for a large study."""

import asyncio
import math
import pickle
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NamedTuple

from slopewise import Study
from slopewise.model.errors import InputError
from slopewise.report.programme import Programme, line_of, programme_of, unjudged
from slopewise.serve.jobs import POLL_SECONDS, log, study_of
from slopewise.serve.settings import Settings
from slopewise.study import Results, Stamp

QUICK_SECONDS = 1.0  # a page waits for a refresh if the last one took less than this
WAIT_SECONDS = 4.0  # the longest that it then waits
WATCHED_SECONDS = 300  # since the last page, for which somebody is taken to be looking
# The rest between refreshes, in seconds and as a multiple of the last one's time: when somebody looks, and else.
WATCHED_REST = (5.0, 2.0)
IDLE_REST = (900.0, 50.0)


class Snapshot(NamedTuple):
    stamp: Stamp
    programme: Programme
    results: dict[str, bytes]  # pickled one by one, so that taking them in does not stall the server


def take_snapshot(settings: Settings) -> tuple[Snapshot, float]:
    """Return the study's current results, with the seconds that it took."""
    study = study_of(settings)
    start = time.monotonic()
    stamp = study.service.stamp()
    programme, results = programme_of(study, every=False)
    pickled = {key: pickle.dumps(own) for key, own in results.items()}
    return Snapshot(stamp, programme, pickled), time.monotonic() - start


def results_now(settings: Settings, key: str, stamp: Stamp) -> Results:
    """Return an episode's current results. `stamp` only keeps this job from sharing one that began before a change."""
    return study_of(settings).reports([key])[0]


class Latest:
    """The latest snapshot of the study's results, which is refreshed in the background.

    After a change to an episode or to the whole study, such as an import, the episode's own page is made anew.
    """

    def __init__(self, study: Study, run: Callable[..., Awaitable[Any]], is_warm: Callable[[], bool]) -> None:
        self._study = study
        self._run = run
        self._is_warm = is_warm
        self._snapshot: Snapshot | None = None
        self._shown: tuple[Snapshot | None, object, Programme] | None = None  # with the changes since
        self._refreshing: asyncio.Task[None] | None = None
        self._took = 0.0
        self._ended = -math.inf
        self._watched = -math.inf
        self.failure = ""  # of the last refresh

    async def keep_fresh(self) -> None:
        while True:
            is_watched = time.monotonic() < self._watched + WATCHED_SECONDS
            least, multiple = WATCHED_REST if is_watched else IDLE_REST
            if self._is_warm() and time.monotonic() > self._ended + max(least, multiple * self._took):
                with suppress(InputError):  # the database is down, which planning reports
                    if self._is_outdated(await asyncio.to_thread(self._study.service.stamp)):
                        await self._refresh()
            await asyncio.sleep(POLL_SECONDS)

    async def programme(self) -> tuple[Programme, bool, bool]:
        """Return the programme, whether it has verdicts and a gain, and whether newer results are to come."""
        stamp, snapshot = await self._caught_up()
        since = stamp.change if snapshot else stamp
        if self._shown is None or self._shown[0] is not snapshot or self._shown[1] != since:
            self._shown = snapshot, since, await asyncio.to_thread(self._with_changes, snapshot)
        return self._shown[2], snapshot is not None, snapshot is None or snapshot.stamp != stamp

    async def results(self, key: str, now: bool = False) -> tuple[Results, float, bool]:
        """Return an episode's results, their Unix time, and whether newer ones are to come."""
        stamp, snapshot = await self._caught_up()
        if snapshot and key in snapshot.results and not now:
            changed = await asyncio.to_thread(self._study.service.changed_since, snapshot.stamp)
            if {key, None}.isdisjoint(changed):  # None stands for the whole study
                return pickle.loads(snapshot.results[key]), snapshot.programme.made, snapshot.stamp != stamp
        return await self._run(results_now, key, stamp), time.time(), False

    async def _caught_up(self) -> tuple[Stamp, Snapshot | None]:
        """Return the study's stamp and the snapshot, after waiting for a refresh if refreshes are quick."""
        asked = time.monotonic()
        stamp = await asyncio.to_thread(self._study.service.stamp)
        self._watched = asked
        with suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                for _ in range(2):  # the one under way may have begun too early
                    if self._is_warm() and self._took < QUICK_SECONDS and self._is_outdated(stamp):
                        await asyncio.shield(self._refresh())
                        if self._snapshot:
                            stamp = max(stamp, self._snapshot.stamp)
        return stamp, self._snapshot

    def _is_outdated(self, stamp: Stamp) -> bool:
        return self._snapshot is None or self._snapshot.stamp != stamp

    def _refresh(self) -> "asyncio.Task[None]":
        async def refresh() -> None:
            start = time.monotonic()
            try:
                self._snapshot, self._took = await self._run(take_snapshot)
                self.failure = ""
            except Exception as error:  # whatever it was, the last results stand, and the next try may work
                if type(error) is InputError:
                    self.failure = str(error)
                else:
                    self.failure = "the server's log says why"
                self._took = time.monotonic() - start
                log.warning("cannot refresh the console: %s", error, exc_info=not isinstance(error, InputError))
            self._ended = time.monotonic()

        if self._refreshing is None or self._refreshing.done():
            self._refreshing = asyncio.create_task(refresh())
        return self._refreshing

    def _with_changes(self, snapshot: Snapshot | None) -> Programme:
        """Return the snapshot's programme, with new lines for the episodes that have changed since."""
        if snapshot is None:
            return unjudged(self._study)
        changed = filter(None, self._study.service.changed_since(snapshot.stamp))
        return snapshot.programme.with_lines(list(map(line_of, self._study.standings(changed))))
