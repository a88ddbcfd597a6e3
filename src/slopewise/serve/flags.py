"""Episodes as OpenFeature flags."""

import asyncio
from collections.abc import Sequence
from functools import lru_cache, partial
from typing import Any

from slopewise.model.arms import Arms
from slopewise.model.errors import InputError, StorageError
from slopewise.model.names import text_of
from slopewise.serve import jobs
from slopewise.serve.bodies import LONGEST_NAME, MOST_FLAGS
from slopewise.serve.grouping import Grouped
from slopewise.serve.guard import Refusal
from slopewise.study.database.transaction import episode_key
from slopewise.study.visitors import NEEDS_WINNER, UNKNOWN_EPISODE, Answer, Visit, Visitors

FEW_EPISODES = 20  # up to which a bulk evaluation that names no flags takes in all


def key_for(flag: str) -> str:
    """The key of the episode; empty, which none has, if none can have that name."""
    if len(flag) > LONGEST_NAME:
        raise Refusal(400, "GENERAL", f"an episode's name can have at most {LONGEST_NAME:,} characters", flag[:50])
    try:
        return episode_key(flag)
    except InputError:
        return ""


def not_found(flag: str) -> Refusal:
    return Refusal(404, "FLAG_NOT_FOUND", f"the study has no episode {flag!r}", flag)


@lru_cache(maxsize=4096)
def _values(arms: Arms) -> list[Any]:
    """A provider checks a value's type, so all arms have the same: boolean, integer, float or else text."""
    kinds = set(map(type, arms.names))
    if kinds in ({bool}, {int}):
        return list(arms.names)
    return list(map(float if kinds <= {int, float} else text_of, arms.names))


class Flags:
    def __init__(self, visitors: Visitors, holdout: float, slow: jobs.Jobs) -> None:
        self._desk, self._jobs = visitors, slow
        self._look_up, self._assign = Grouped(visitors.look_up), Grouped(partial(visitors.assign, holdout=holdout))

    async def evaluate(self, flags: Sequence[str], visitor: str) -> list[dict[str, Any] | Refusal]:
        visits = [Visit(key_for(flag), visitor) for flag in flags]
        answers, refused = await self._look_up(visits), dict[Visit, Refusal]()
        while waiting := [
            v for v, a in zip(visits, answers, strict=True) if isinstance(a, int) and a != UNKNOWN_EPISODE
        ]:
            for visit in (v for v, a in zip(visits, answers, strict=True) if a == NEEDS_WINNER):
                try:
                    await self._jobs.run(jobs.elect, visit.episode)
                except StorageError:
                    raise
                except InputError as error:
                    refused[visit] = Refusal(400, "GENERAL", str(error), visit.episode)
            done = dict(zip(waiting, await self._assign(waiting), strict=True)) | dict.fromkeys(
                refused, UNKNOWN_EPISODE
            )
            answers = [done.get(visit, answer) for visit, answer in zip(visits, answers, strict=True)]
        return [
            refused.get(visit) or not_found(flag) if isinstance(answer, int) else _success(flag, answer)
            for flag, visit, answer in zip(flags, visits, answers, strict=True)
        ]

    async def unnamed(self, visitor: str) -> list[str]:
        """What a bulk evaluation takes in if it names no flags. In a catalogue, that starts no trial."""

        def find() -> list[str]:
            with self._desk.access.reading() as transaction:
                few = transaction.running(most=FEW_EPISODES + 1, closed_too=True)
            return few if len(few) <= FEW_EPISODES else sorted(self._desk.met(visitor, MOST_FLAGS))

        return await asyncio.to_thread(find)


def _success(flag: str, answer: Answer) -> dict[str, Any]:
    own, variant = answer.assignment, text_of(answer.arms.names[answer.arm])
    metadata = {"counted": True, "period": own.period, "probability": own.probability} if own else {"counted": False}
    value, reason = _values(answer.arms)[answer.arm], "SPLIT" if own else "STATIC"
    return {"key": flag, "value": value, "variant": variant, "reason": reason, "metadata": metadata}
