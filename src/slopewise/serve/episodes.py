"""The routes that list, create, change and explain episodes."""

import asyncio
from concurrent.futures import Executor
from typing import Any

from fastapi import APIRouter, Request, Response

from slopewise import Limit, Study
from slopewise.model.errors import InputError
from slopewise.model.jsonable import jsonable
from slopewise.model.names import text_of
from slopewise.serve import jobs
from slopewise.serve.access import Refusal, answer, body_of
from slopewise.serve.bodies import CHANGE, CREATION, documented, parsed
from slopewise.serve.flags import key_for, not_found
from slopewise.serve.settings import API
from slopewise.study import episode_key, flag_key


def _limit_of(ends: dict[str, float] | None) -> Limit | None:
    """Return the limit with these ends, or None for a limit that is lifted."""
    if ends is None:
        return None
    return Limit(**ends)


def _store(study: Study, name: Any, given: dict[str, Any], state: str | None, is_new: bool) -> None:
    """Create or change an episode, and open or pause it if `state` says so. Closing it is left to the caller."""
    if not is_new and not (name and name in study):
        raise not_found(text_of(name))
    if is_new and name in study:
        raise Refusal(409, "GENERAL", f"the episode {name!r} exists; change it with PATCH")
    if "limits" in given:
        given["limits"] = {metric: _limit_of(ends) for metric, ends in given["limits"].items()}
    study.episode(name, **given, open=state == "open", paused=state == "paused" or None)


def episode_routes(study: Study, writer: Executor, slow: jobs.Jobs, floats: bool) -> APIRouter:
    router = APIRouter(prefix="/v1/episodes")

    async def apply(name: Any, given: dict[str, Any], is_new: bool) -> Any:
        """Create, change or close an episode as a request's body says, and return its outline."""
        state = given.pop("state", None)
        keep = given.pop("keep", None)
        if (keep is not None and state != "closed") or (state == "closed" and (given or is_new)):
            raise InputError("to close an episode, send the state 'closed' alone, or with the arm to keep")
        await asyncio.wrap_future(writer.submit(_store, study, name, given, state, is_new))
        if state == "closed":
            keep_text = "" if keep is None else text_of(keep)
            await slow.run(jobs.close, API, name, keep_text)
        return jsonable(await asyncio.to_thread(lambda: study[name].outline(floats)))

    @router.get("")
    async def list_episodes() -> Response:
        """Each episode's name, key as a flag, state, trials and reward."""
        entries = await asyncio.to_thread(study.summary)
        lines = [entry._asdict() | {"flag": flag_key(episode_key(entry.episode))} for entry in entries]
        return answer({"episodes": jsonable(lines)})

    @router.post("", openapi_extra=documented(CREATION), status_code=201, responses={409: {"description": "It exists"}})
    async def create_episode(request: Request) -> Response:
        """With the study's arms, or its own. Returns its settings, with its key and type as a flag."""
        given = parsed(CREATION, await body_of(request))
        return answer(await apply(given.pop("episode"), given, is_new=True), 201)

    @router.patch("/{episode:path}", openapi_extra=documented(CHANGE, key="episode"))
    async def change_episode(request: Request) -> Response:
        """What is left out stays as it was. `state` pauses it, opens it again, or closes it, on the arm to `keep`."""
        key = key_for(request.path_params["episode"])
        given = parsed(CHANGE, await body_of(request))
        return answer(await apply(key, given, is_new=False))

    @router.get("/{episode:path}", openapi_extra=documented(key="episode"))
    async def explain_episode(request: Request) -> Response:
        """Its estimates, verdict and latest plan."""
        name = request.path_params["episode"]
        key = key_for(name)
        if not key:
            return not_found(name).response()
        explanation = await slow.run(jobs.explain, key)
        if explanation is None:
            return not_found(name).response()
        return answer(explanation)

    return router
