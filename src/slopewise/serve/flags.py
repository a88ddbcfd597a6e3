"""Episodes as OpenFeature flags."""

import asyncio
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from functools import partial
from typing import Any

from slopewise.model.errors import InputError, StorageError
from slopewise.model.names import text_of
from slopewise.serve import jobs
from slopewise.serve.access import Refusal
from slopewise.serve.bodies import LONGEST_NAME, MOST_FLAGS
from slopewise.serve.grouping import Grouped
from slopewise.serve.settings import Settings
from slopewise.study import TYPES, Answer, Lacking, Service, Visit, Visitors, episode_key, flag_key, flag_type, name_in

ANSWER_SECONDS = 2.0  # a new visitor is assigned within this time or not at all
LOCK_SECONDS = 0.8  # how long a new visitor waits for each lock
UNASSIGNED = Lacking.ASSIGNMENT, Lacking.PLAN


def key_for(flag: str) -> str:
    """Return the key of a flag's episode. That is "" if none can have the name; one that is too long is refused."""
    name = name_in(flag)
    if len(name) > LONGEST_NAME:
        raise Refusal(400, "GENERAL", f"an episode's name can have at most {LONGEST_NAME:,} characters", flag[:50])
    try:
        return episode_key(name)
    except InputError:
        return ""


def not_found(flag: str) -> Refusal:
    return Refusal(404, "FLAG_NOT_FOUND", f"the study has no episode {flag!r}", flag)


class Flags:
    """The evaluator of flags, which looks visitors up and assigns new ones.

    `quick` waits only briefly for a lock. `patient` waits longer, and is used by the `writer` alone.
    """

    def __init__(
        self, settings: Settings, quick: Service, patient: Visitors, writer: Executor, slow: jobs.Jobs
    ) -> None:
        self._visitors = quick.visitors(self._elect, settings.schedule)
        self._patient = patient
        self._writer = writer
        self._look_up = Grouped(self._visitors.look_up)
        self._assign = Grouped(partial(self._visitors.assign, holdout=settings.schedule.holdout))
        self._jobs = slow
        self._floats = settings.floats
        self._reader = ThreadPoolExecutor(1)

    async def evaluate(
        self, flags: Sequence[str], visitor: str, is_gone: Callable[[], bool], starts: bool = True
    ) -> list[dict[str, Any] | Refusal]:
        """Return the visitor's arm for each flag. With `starts=False`, a flag that would start a trial is not found."""
        deadline = time.monotonic() + ANSWER_SECONDS
        self._loop = asyncio.get_running_loop()
        visits = [
            Visit(key_for(flag), visitor, lambda: time.monotonic() < deadline and not is_gone()) for flag in flags
        ]
        answers = list(await self._look_up(visits))
        new = [place for place, answer in enumerate(answers) if answer in UNASSIGNED and starts]
        if new:
            for place, answer in zip(new, await self._assign([visits[place] for place in new]), strict=True):
                if answer in UNASSIGNED:
                    raise StorageError("new visitors waited too long for the database, and were not counted")
                answers[place] = answer
        outdated = [answer for answer in answers if isinstance(answer, Answer) and answer.outdated]
        if outdated:  # marked by the writer, so ahead of their outcomes
            self._writer.submit(self._patient.mark, outdated).add_done_callback(jobs.log_failure)
        return [self._evaluation(flag, answer) for flag, answer in zip(flags, answers, strict=True)]

    async def met(self, visitor: str) -> list[str]:
        """Return the flags that a visitor has met, which a bulk evaluation covers if it names none."""
        keys = await asyncio.wrap_future(self._reader.submit(self._visitors.met, visitor, MOST_FLAGS))
        return sorted(map(flag_key, keys))

    def _elect(self, episode: str) -> None:
        self._loop.call_soon_threadsafe(self._jobs.start, jobs.elect, episode)

    def _evaluation(self, flag: str, answer: Answer | Lacking) -> dict[str, Any] | Refusal:
        """Return an answer in OFREP's form."""
        if answer is Lacking.WINNER:
            return Refusal(400, "GENERAL", "every arm is retired, or has no payoff", flag)
        if isinstance(answer, Lacking):
            return not_found(flag)
        assignment = answer.assignment
        name = answer.arms.names[answer.arm]
        kind = flag_type(answer.arms, self._floats)
        metadata: dict[str, Any] = {"counted": False}
        if assignment:
            metadata = {"counted": True, "period": assignment.period, "probability": assignment.probability}
        value = TYPES[kind](name)
        reason = "SPLIT" if assignment else "STATIC"
        return {"key": flag, "value": value, "variant": text_of(name), "reason": reason, "metadata": metadata}
