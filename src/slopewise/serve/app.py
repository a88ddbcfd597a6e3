"""The routes."""

import asyncio
import gc
import hashlib
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from importlib.metadata import version
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import HTMLResponse
from pydantic_core import to_json
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slopewise.model.errors import InputError, StorageError
from slopewise.serve import jobs
from slopewise.serve.bodies import ERASURE, EVALUATION_BODY, OUTCOME, OUTCOMES, documented, parsed
from slopewise.serve.flags import Flags, key_for, not_found
from slopewise.serve.guard import EVALUATION, LIVENESS, Guard, Refusal, body_of
from slopewise.serve.settings import Settings
from slopewise.study.study import Study
from slopewise.study.visitors import Credit

REFUSALS = {400: "Bad request", 401: "No valid token", 403: "Not allowed", 404: "No such episode"}
REFUSALS |= {413: "Too large", 503: "The database is down"}


def create_app(settings: Settings) -> FastAPI:
    study, slow, registry = (
        Study(settings.name, storage=settings.storage),
        jobs.Jobs(settings),
        prometheus.CollectorRegistry(),
    )
    settings.schedule.share(len(study.arms) if study.arms else 1)  # refuse now what no plan could meet
    study.visitors.look_up([])
    study.access.database.read_beside_writers()
    flags = Flags(study.visitors, settings.schedule.holdout, slow)
    plans = prometheus.Counter("slopewise_plans", "Episodes that this server has planned", registry=registry)
    prometheus.ProcessCollector(registry=registry)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        gc.freeze()  # or the collector would walk all the libraries every few thousand requests
        planning = asyncio.create_task(slow.keep_planning(study, plans.inc))
        yield
        planning.cancel()
        slow.close()

    responses: dict[int | str, dict[str, Any]] = {status: {"description": text} for status, text in REFUSALS.items()}
    app = FastAPI(
        title="slopewise",
        version=version("slopewise"),
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
        responses=responses,
    )

    @app.post(EVALUATION + "/{episode:path}", openapi_extra=documented(EVALUATION_BODY, key="episode"))
    async def evaluate_flag(request: Request) -> Response:
        """The visitor's arm in an episode. Their first evaluation counts as a trial."""
        flag = request.path_params["episode"]
        context = parsed(EVALUATION_BODY, await body_of(request, flag), flag)["context"]
        (answer,) = await flags.evaluate([flag], context["targetingKey"])
        return answer.response() if isinstance(answer, Refusal) else _json(answer)

    # The same route ahead of FastAPI's own, which documents it but spends a third of each request on unused features.
    app.router.routes.insert(0, Route(EVALUATION + "/{episode:path}", evaluate_flag, methods=["POST"]))

    @app.post(EVALUATION, openapi_extra=documented(EVALUATION_BODY), responses={304: {"description": "Unchanged"}})
    async def evaluate_flags(request: Request) -> Response:
        """The same for the context's `flags`; by default all of a small study, or those that the visitor has met."""
        context = parsed(EVALUATION_BODY, await body_of(request))["context"]
        named = context["flags"] if "flags" in context else await flags.unnamed(context["targetingKey"])
        answers = await flags.evaluate(list(dict.fromkeys(named)), context["targetingKey"])
        response = _json({"flags": [answer.body if isinstance(answer, Refusal) else answer for answer in answers]})
        tag = response.headers["ETag"] = f'"{hashlib.blake2b(response.body, digest_size=16).hexdigest()}"'
        unchanged = tag in request.headers.get("If-None-Match", "")
        return Response(status_code=304, headers={"ETag": tag}) if unchanged else response

    @app.post("/v1/outcomes", openapi_extra=documented(OUTCOME, OUTCOMES))
    async def credit_outcomes(request: Request) -> Response:
        """Store one outcome or a list of them, all or none."""
        body = await body_of(request)
        outcomes = parsed(OUTCOMES, body) if body.lstrip().startswith(b"[") else [parsed(OUTCOME, body)]
        fresh = await asyncio.to_thread(study.visitors.credit, [Credit(**one) for one in outcomes], settings.window)
        return _json({"stored": sum(fresh), "repeated": len(fresh) - sum(fresh)})

    @app.post("/v1/erasures", openapi_extra=documented(ERASURE))
    async def erase_visitor(request: Request) -> Response:
        """Forget a visitor. The counts stay."""
        return _json(
            {"erased": await asyncio.to_thread(study.erase, parsed(ERASURE, await body_of(request))["visitor"])}
        )

    @app.get("/v1/episodes/{episode:path}", openapi_extra=documented(key="episode"))
    async def explain_episode(request: Request) -> Response:
        """Its estimates, verdict and latest plan."""
        name = request.path_params["episode"]
        explanation = await slow.run(jobs.explain, name) if key_for(name) else None
        return not_found(name).response() if explanation is None else _json(explanation)

    @app.get("/", response_class=HTMLResponse)
    async def report() -> Response:
        """The study's report."""
        return HTMLResponse(await slow.run(jobs.report))

    @app.get(LIVENESS)
    async def liveness() -> Response:
        """It needs no token, and does not ask the database."""
        return _json({"status": "ok"})

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        return Response(prometheus.generate_latest(registry), media_type=prometheus.CONTENT_TYPE_LATEST)

    for kind in (Refusal, InputError):
        app.add_exception_handler(kind, _refused)
    app.add_middleware(Guard, settings=settings)
    app.add_middleware(_Timed, registry=registry)
    if settings.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.origins,
            allow_methods=["GET", "POST"],
            allow_headers=["*"],
            expose_headers=["ETag"],
        )
    return app


def _json(value: object) -> Response:
    return Response(to_json(value), media_type="application/json")


async def _refused(request: Request, error: Exception) -> Response:
    key = request.path_params.get("episode")
    if isinstance(error, StorageError):  # its words name the database, which is not for every caller to know
        jobs.log.warning("%s", error)
        return Refusal(503, "GENERAL", "the database cannot be used just now; try again", key).response()
    return (error if isinstance(error, Refusal) else Refusal(400, "GENERAL", str(error), key)).response()


class _Timed:
    def __init__(self, app: ASGIApp, registry: prometheus.CollectorRegistry) -> None:
        self._app, labels = app, ["route", "status"]
        seconds = prometheus.Histogram("slopewise_request_seconds", "Time to answer", labels, registry=registry)
        self._histogram = cache(seconds.labels)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def timed(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("endpoint"), "__name__", "none")
                self._histogram(route, message["status"]).observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, timed)
