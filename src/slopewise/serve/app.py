"""The routes."""

import asyncio
import gc
import hashlib
import math
import time
from collections.abc import AsyncIterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import asynccontextmanager, suppress
from functools import cache
from importlib.metadata import version
from typing import Any

import prometheus_client as prometheus
from fastapi import FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from slopewise import Study
from slopewise.model.errors import InputError, StorageError
from slopewise.serve import jobs
from slopewise.serve.access import (
    EVALUATION,
    LIVENESS,
    OUTCOME_PATH,
    READINESS,
    AccessControl,
    Refusal,
    answer,
    body_of,
)
from slopewise.serve.bodies import ERASURE, EVALUATION_BODY, ONE_EVALUATION, OUTCOME, OUTCOMES, documented, parsed
from slopewise.serve.console.routes import Console, missing_page
from slopewise.serve.episodes import episode_routes
from slopewise.serve.flags import LOCK_SECONDS, Flags
from slopewise.serve.settings import API, Settings
from slopewise.study import Credit, Credited, name_in

REFUSALS = {
    400: "Bad request",
    401: "No valid token",
    403: "Not allowed",
    404: "No such episode",
    413: "Too large",
    503: "The database is down",
}


def create_app(settings: Settings) -> FastAPI:
    """Return the application that serves a study: its flags, outcomes, episodes, metrics and console."""
    # The same study twice: `quick` waits only briefly for another writer, and `study` as long as the settings say.
    quick = Study(settings.name, storage=settings.storage, lock_wait=LOCK_SECONDS, user=API)
    study = Study(settings.name, storage=settings.storage, lock_wait=settings.lock_wait, user=API)
    slow = jobs.Jobs(settings)
    writer = ThreadPoolExecutor(1)
    flags = Flags(settings, quick.service, study.service.visitors(), writer, slow)
    console = Console(settings, study, writer, slow)
    instruments = _Instruments()
    quick.service.on_lock_wait(instruments.lock_waits.observe)
    study.service.on_lock_wait(instruments.lock_waits.observe)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        gc.freeze()  # or the collector would walk all the libraries every few thousand requests
        planning = asyncio.create_task(slow.keep_planning(quick, instruments.plans.inc, instruments.failures.inc))
        refreshing = asyncio.create_task(console.latest.keep_fresh())
        yield
        refreshing.cancel()
        planning.cancel()
        writer.shutdown()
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
    _add_flag_routes(app, flags)
    _add_outcome_routes(app, settings, study, writer)
    app.include_router(episode_routes(study, writer, slow, settings.floats))
    app.router.routes.extend(console.routes)
    _add_monitoring_routes(app, settings, quick, slow, instruments)

    for kind in (Refusal, InputError):
        app.add_exception_handler(kind, _refused)
    app.add_middleware(
        AccessControl, settings=settings, pages={route.path for route in console.routes}, missing=missing_page
    )
    app.add_middleware(_Timed, registry=instruments.registry)
    if settings.origins:
        app.add_middleware(
            CORSMiddleware,
            allow_origins=settings.origins,
            allow_methods=["GET", "POST", "PATCH"],
            allow_headers=["*"],
            expose_headers=["ETag"],
        )
    return app


class _Instruments:
    """The Prometheus metrics of one server process."""

    def __init__(self) -> None:
        registry = prometheus.CollectorRegistry()
        self.registry = registry
        self.plans = prometheus.Counter("slopewise_plans", "Episodes that this server has planned", registry=registry)
        self.failures = prometheus.Counter("slopewise_plan_failures", "Attempts to plan that failed", registry=registry)
        self.plan_age = prometheus.Gauge(
            "slopewise_plan_age_seconds", "The age of the oldest plan in force", registry=registry
        )
        self.unplanned = prometheus.Gauge(
            "slopewise_unplanned_episodes", "Open ones with no plan for now", registry=registry
        )
        self.lock_waits = prometheus.Histogram(
            "slopewise_lock_wait_seconds", "Time spent waiting to write", registry=registry
        )
        prometheus.ProcessCollector(registry=registry)


def _flag_entry(evaluated: object) -> object:
    """Return a flag's entry in the answer to a bulk evaluation: its value, or the body of its refusal."""
    if isinstance(evaluated, Refusal):
        return evaluated.body
    return evaluated


def _add_flag_routes(app: FastAPI, flags: Flags) -> None:
    """Add OFREP's routes, which evaluate one flag or several."""

    @app.post(EVALUATION + "/{episode:path}", openapi_extra=documented(ONE_EVALUATION, key="episode"))
    async def evaluate_flag(request: Request) -> Response:
        """The visitor's arm in an episode. Their first evaluation counts as a trial."""
        flag = request.path_params["episode"]
        context = parsed(ONE_EVALUATION, await body_of(request, flag), flag)["context"]
        (found,) = await flags.evaluate([flag], context["targetingKey"], request.scope["state"].get("is_gone", bool))
        if isinstance(found, Refusal):
            return found.response()
        return answer(found)

    # The same route ahead of FastAPI's own, which documents it but spends a third of each request on unused features.
    app.router.routes.insert(0, Route(EVALUATION + "/{episode:path}", evaluate_flag, methods=["POST"]))

    @app.post(EVALUATION, openapi_extra=documented(EVALUATION_BODY), responses={304: {"description": "Unchanged"}})
    async def evaluate_flags(request: Request) -> Response:
        """The same for the context's `flags`; without any, for those that the visitor has met."""
        context = parsed(EVALUATION_BODY, await body_of(request))["context"]
        if "flags" in context:
            named = context["flags"]
        else:
            named = await flags.met(context["targetingKey"])
        answers = await flags.evaluate(
            list(dict.fromkeys(named)),
            context["targetingKey"],
            request.scope["state"].get("is_gone", bool),
            "flags" in context,
        )
        response = answer({"flags": [_flag_entry(one) for one in answers]})
        tag = f'"{hashlib.blake2b(response.body, digest_size=16).hexdigest()}"'
        if tag in request.headers.get("If-None-Match", ""):
            return Response(status_code=304, headers={"ETag": tag})
        response.headers["ETag"] = tag
        return response


def _with_episode_key(credit: Credit) -> Credit:
    """Return the credit with its episode's own key, in place of the flag's key that a request may give."""
    if isinstance(credit.episode, str):
        return credit._replace(episode=name_in(credit.episode))
    return credit


def _add_outcome_routes(app: FastAPI, settings: Settings, study: Study, writer: Executor) -> None:
    """Add the routes that store visitors' outcomes and erase visitors."""

    def credit(credits: list[Credit], deadline: float) -> list[Credited]:
        if time.monotonic() > deadline:
            raise StorageError("outcomes waited too long for the database, and were not stored")
        credits = [_with_episode_key(one) for one in credits]
        return study.service.visitors().credit(credits, settings.window)

    @app.post(OUTCOME_PATH, openapi_extra=documented(OUTCOME, OUTCOMES))
    async def credit_outcomes(request: Request) -> Response:
        """Store one outcome or a list of them, all or none."""
        body = await body_of(request)
        if body.lstrip().startswith(b"["):
            outcomes = parsed(OUTCOMES, body)
        else:
            outcomes = [parsed(OUTCOME, body)]
        credits = [Credit(**one) for one in outcomes]
        fates = await asyncio.wrap_future(writer.submit(credit, credits, time.monotonic() + settings.lock_wait))
        stored = sum(fate.is_new for fate in fates)
        left_out = sum(fate.is_left_out for fate in fates)
        counts = {"stored": stored, "repeated": len(fates) - stored - left_out}
        if left_out:
            counts["left_out"] = left_out
        return answer(counts)

    @app.post("/v1/erasures", openapi_extra=documented(ERASURE))
    async def erase_visitor(request: Request) -> Response:
        """Forget a visitor. The counts stay."""
        visitor = parsed(ERASURE, await body_of(request))["visitor"]
        return answer({"erased": await asyncio.wrap_future(writer.submit(study.erase, visitor))})


def _add_monitoring_routes(
    app: FastAPI, settings: Settings, quick: Study, slow: jobs.Jobs, instruments: _Instruments
) -> None:
    """Add the routes for liveness, readiness and Prometheus."""

    def plan_age() -> float:
        instruments.unplanned.set(quick.service.unplanned(settings.schedule))
        return time.time() - (quick.service.last_planned() or math.nan)

    @app.get(LIVENESS)
    async def liveness() -> Response:
        """It needs no token, and does not ask the database."""
        return answer({"status": "ok"})

    @app.get(READINESS)
    async def readiness() -> Response:
        """It needs no token. The database answers, and the process that plans has started."""
        await asyncio.to_thread(quick.service.stamp)
        if not slow.is_warm:
            return Refusal(503, "GENERAL", "warming up").response()
        return answer({"status": "ready"})

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        """For Prometheus."""
        instruments.plan_age.set(math.nan)
        with suppress(StorageError):
            instruments.plan_age.set(await asyncio.to_thread(plan_age))
        return Response(prometheus.generate_latest(instruments.registry), media_type=prometheus.CONTENT_TYPE_LATEST)


async def _refused(request: Request, error: Exception) -> Response:
    key = request.path_params.get("episode")
    if isinstance(error, StorageError):  # its words name the database, which is not for every caller to know
        jobs.log.warning("%s", error)
        return Refusal(503, "GENERAL", "the database cannot be used just now; try again", key).response()
    if isinstance(error, Refusal):
        return error.response()
    return Refusal(400, "GENERAL", str(error), key).response()


class _Timed:
    """Middleware that measures the time until each response starts, by route and status."""

    def __init__(self, app: ASGIApp, registry: prometheus.CollectorRegistry) -> None:
        self._app = app
        labels = ["route", "status"]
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
