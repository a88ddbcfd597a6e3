"""The console's routes. All lie at the top and link to one another relatively, so a proxy may give them a prefix."""

import asyncio
import hmac
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Hashable
from concurrent.futures import Executor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from starlette.background import BackgroundTask
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import FileResponse, HTMLResponse, RedirectResponse, Response
from starlette.routing import Route

from slopewise import Study
from slopewise.model.errors import InputError, StorageError
from slopewise.model.names import text_of
from slopewise.report.episode import View
from slopewise.report.programme import programme_values
from slopewise.report.rendering import currency_of, render, unit_of_totals
from slopewise.serve import jobs
from slopewise.serve.access import MOST_BODY_BYTES, Refusal
from slopewise.serve.console import drafts, sheets
from slopewise.serve.console.actions import act, version_of
from slopewise.serve.console.downloads import WRITERS, write_download
from slopewise.serve.console.forms import Form
from slopewise.serve.console.latest import Latest
from slopewise.serve.console.listing import PAGE_ROWS, Listing, page_number
from slopewise.serve.console.sessions import Session, Sessions
from slopewise.serve.console.words import reworded
from slopewise.serve.flags import key_for
from slopewise.serve.settings import Settings
from slopewise.study import Change, episode_key, flag_key, name_in

T = TypeVar("T")
MOST_UPLOAD_BYTES = 50_000_000
UPLOAD_SECONDS = 300
MOST_FIELDS = 2000
MOST_DECISIONS = 10  # on the programme's page
MOST_CHANGES = 20  # on a test's page
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
    "frame-ancestors 'none'; base-uri 'none'",
    "Cache-Control": "private, no-cache",  # with no-store, Back to a page that answered a form shows an error
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


class Visit(NamedTuple):
    """A request to the console, with its session if somebody is signed in, and the form and file that it sent."""

    request: Request
    session: Session | None
    form: Form = Form()
    file: UploadFile | None = None

    @property
    def user(self) -> str:
        if self.session is None:
            return ""
        return self.session.user


def link_to(key: str, page: str = "test") -> str:
    return f"{page}?name={flag_key(key)}"


class Console:
    def __init__(self, settings: Settings, study: Study, writer: Executor, slow: jobs.Jobs) -> None:
        self._settings = settings
        self._study = study
        self._writer = writer
        self._slow = slow
        self._sessions = Sessions(settings, study.service)
        self._turns = asyncio.Semaphore(jobs.WORKERS - 1)
        self.latest = Latest(study, self._run, lambda: slow.is_warm)
        shown = {
            "/": self._programme,
            "/test": self._test,
            "/close": self._closing,
            "/changes": self._changes,
            "/new": self._new,
            "/upload": self._uploading,
            "/sign-in": self._home,
        }
        shown |= {f"/{name}": self._download for name in WRITERS}
        sent = {
            "/sign-in": self._sign_in,
            "/sign-out": self._sign_out,
            "/test": self._change,
            "/new": self._new,
            "/upload": self._upload,
            "/changes": self._undo,
        }
        self.routes = [self._route(path, page, "GET") for path, page in shown.items()]
        self.routes += [self._route(path, page, "POST") for path, page in sent.items()]

    def _route(self, path: str, page: Callable[[Visit], Awaitable[Response]], method: str) -> Route:
        async def console(request: Request) -> Response:
            visit = Visit(request, None)
            try:
                visit = Visit(request, await asyncio.to_thread(self._sessions.of, request))
                if visit.session is None and (method, path) != ("POST", "/sign-in"):
                    here = ""
                    if method == "GET":
                        here = f"{path[1:]}?{request.url.query}".rstrip("?")
                    response = await self._page("sign-in.html", visit, 401, next=here, error="")
                else:
                    if method == "POST":
                        visit = await _with_form(visit, path)
                    response = await page(visit)
            except (Refusal, InputError) as error:
                status, problem = _status_of(error)
                response = await self._page("problem.html", visit, status, error=problem)
            finally:
                await request.close()
            response.headers.update(HEADERS)
            if response.status_code == 401:
                response.headers["WWW-Authenticate"] = "Bearer"
            return response

        return Route(path, console, methods=[method])

    async def _page(self, template: str, visit: Visit, status: int = 200, **values: Any) -> Response:
        values = {"layout": "console.html", "study": self._study.name, "session": visit.session, **values}
        values |= {"reworded": reworded, "now": time.time(), "form": values.get("form", visit.form), "here": template}
        return HTMLResponse(await asyncio.to_thread(render, template, __package__, **values), status)

    async def _run(self, job: Callable[..., T], *arguments: Hashable) -> T:
        async with self._turns:
            return await self._slow.run(job, *arguments)

    async def _write(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.wrap_future(self._writer.submit(work, *arguments))

    async def _home(self, visit: Visit) -> Response:
        return RedirectResponse("./", 303)

    async def _sign_in(self, visit: Visit) -> Response:
        form = visit.form
        target = "./"
        if re.fullmatch(r"[\w.]*(\?[!-~]*)?", form["next"]):  # only to one of the console's own pages
            target += form["next"]
        response = RedirectResponse(target, 303)
        try:
            await asyncio.to_thread(self._sessions.begin, visit.request, response, form["user"], form["token"])
        except StorageError:
            raise
        except InputError as error:
            return await self._page("sign-in.html", visit, 401, next=form["next"], error=str(error))
        return response

    async def _sign_out(self, visit: Visit) -> Response:
        response = RedirectResponse("./", 303)
        await self._write(self._sessions.end, visit.request, response)
        return response

    async def _programme(self, visit: Visit) -> Response:
        programme, is_judged, is_stale = await self.latest.programme()
        listing = await asyncio.to_thread(Listing, programme, visit.request.query_params)
        return await self._page(
            "overview.html",
            visit,
            **programme_values(programme, self._settings.currency),
            listing=listing,
            lines=listing.lines,
            decisions=programme.decisions[:MOST_DECISIONS],
            link=lambda line: link_to(line.key),
            is_judged=is_judged,
            is_stale=is_stale,
            failure=self.latest.failure,
        )

    async def _key(self, visit: Visit) -> str:
        flag = visit.request.query_params.get("name", "")
        key = key_for(flag)
        if not key or not await asyncio.to_thread(self._study.__contains__, key):
            raise Refusal(404, "GENERAL", f"there is no test named {name_in(flag)!r}")
        return key

    async def _test(self, visit: Visit) -> Response:
        return await self._test_page("test.html", visit, now=False)

    async def _closing(self, visit: Visit) -> Response:
        return await self._test_page("close.html", visit, now=True)

    async def _test_page(self, template: str, visit: Visit, now: bool) -> Response:
        key = await self._key(visit)
        # Read the changes first, so that the results are at least as new as the version that the page's forms carry.
        changes = await asyncio.to_thread(self._read_changes, key, MOST_CHANGES + 1, 0)
        results, made, is_stale = await self.latest.results(key, now)
        values = {"view": View(results, self._settings.currency), "made": made, "is_stale": is_stale, "flag": flag_key}
        values |= {
            "changes": changes[:MOST_CHANGES],
            "has_more": len(changes) > MOST_CHANGES,
            "seen": version_of(changes),
        }
        return await self._page(template, visit, 200, link=link_to, failure=self.latest.failure, **values)

    async def _change(self, visit: Visit) -> Response:
        key = await self._write(act, self._study.acting_as(visit.user), await self._key(visit), visit.form)
        if key is None:  # the test was deleted
            return RedirectResponse("./", 303)
        return RedirectResponse(link_to(key), 303)

    async def _undo(self, visit: Visit) -> Response:
        number = visit.form.number("undo", "the import's number", 1)
        if number is None:
            raise InputError("the form does not say which import to take back")
        await self._run(sheets.undo, visit.user, int(number))
        return RedirectResponse("changes", 303)

    async def _changes(self, visit: Visit) -> Response:
        query = visit.request.query_params
        key = None
        if "name" in query:
            key = await self._key(visit)
        page = page_number(query.get("page", ""))
        found = await asyncio.to_thread(self._read_changes, key, PAGE_ROWS + 1, (page - 1) * PAGE_ROWS)
        values: dict[str, Any] = {
            "changes": found[:PAGE_ROWS],
            "has_more": len(found) > PAGE_ROWS,
            "page": page,
            "key": key,
        }
        values["imports"] = []
        if key is None and page == 1:
            imports = await asyncio.to_thread(self._study.imports)
            values["imports"] = [one for one in imports if one.can_be_undone][:MOST_CHANGES]
        return await self._page("changes.html", visit, 200, link=link_to, **values)

    def _read_changes(self, key: str | None, most: int, skip: int) -> list[Change]:
        return self._study.changes(key, most=most, skip=skip)

    async def _new(self, visit: Visit) -> Response:
        if visit.request.method == "POST":
            form = visit.form
        else:
            form = await asyncio.to_thread(drafts.first_form, self._study)
        status = 200
        error = ""
        forecast = None
        try:
            if form["do"] == "create":
                await self._run(drafts.create, visit.user, form)
                return RedirectResponse(link_to(episode_key(form["name"])), 303)
            if form["do"] == "forecast":
                forecast = await self._run(drafts.try_draft, form)
        except InputError as refusal:
            status, error = _status_of(refusal)
        (programme, *_) = await self.latest.programme()
        study = self._study
        space, arm_name = await asyncio.to_thread(lambda: (study.space, study.arm_name))
        currency = currency_of(space.family, any(form.every("payoff")), self._settings.currency)
        values = {"form": form, "rows": drafts.rows_of(form), "error": error, "forecast": forecast}
        values |= {"features": programme.features, "is_rate": space.family == "bernoulli", "arm_name": arm_name}
        values |= {"has_places": list(space.axes) not in ([], ["x1"]), "currency": self._settings.currency}
        return await self._page("new.html", visit, status, amount=lambda v: unit_of_totals([v], currency)(v), **values)

    async def _uploading(self, visit: Visit) -> Response:
        return await self._page("upload.html", visit, most=MOST_UPLOAD_BYTES // 10**6)

    async def _upload(self, visit: Visit) -> Response:
        form = visit.form
        settings = self._settings
        if form["kind"] not in sheets.COLUMNS or not (form["upload"] or (visit.file and visit.file.filename)):
            raise InputError("choose a file, and say whether it has results or products")
        if visit.file is not None:
            upload = await asyncio.to_thread(sheets.keep, settings, text_of(visit.file.filename), visit.file.file)
            asyncio.get_running_loop().call_later(sheets.KEPT_SECONDS, sheets.discard, settings, upload)
            form = Form((("upload", upload), ("kind", form["kind"])))
        name = sheets.path_of(settings, form["upload"]).name
        review = await self._run(sheets.review, visit.user, form)
        values = {"review": review, "form": review.form, "file": name, "columns": sheets.COLUMNS[form["kind"]]}
        status = 400 if review.error else 200
        return await self._page("review.html", visit, status, **values)

    async def _download(self, visit: Visit) -> Response:
        name = visit.request.url.path.rpartition("/")[2]
        path = Path(self._settings.scratch, secrets.token_hex(16))
        await self._run(write_download, name, path)
        return FileResponse(path, filename=name, background=BackgroundTask(path.unlink))


def missing_page(path: str) -> Response:
    """Return the page for a mistyped address. It says nothing of the study, as nobody may be signed in."""
    home = "../" * (path.count("/") - 1) or "./"
    return HTMLResponse(render("missing.html", __package__, home=home), 404, HEADERS)


async def _with_form(visit: Visit, path: str) -> Visit:
    """Return the visit with its form and file. A form has to come from one of the console's own pages."""
    request = visit.request
    if request.headers.get("sec-fetch-site", "none") not in ("same-origin", "none"):
        raise Refusal(403, "GENERAL", "that form came from another site, so nothing was changed")
    _check_length(request, is_upload=path == "/upload")
    try:
        sent = (await request.form(max_files=int(path == "/upload"), max_fields=MOST_FIELDS)).multi_items()
    except (HTTPException, ClientDisconnect):
        raise Refusal(400, "GENERAL", "the form is damaged, or was cut short") from None
    fields = [(name, value) for name, value in sent if isinstance(value, str)]
    proof = Form(tuple(fields))["proof"].encode(errors="replace")
    expected = visit.session and visit.session.proof
    if expected and path != "/sign-in" and not hmac.compare_digest(proof, expected.encode()):
        raise Refusal(403, "GENERAL", "that form is from an earlier sign-in, so nothing was changed; reload its page")
    file = next((value for _, value in sent if not isinstance(value, str)), None)
    return visit._replace(form=Form(tuple(field for field in fields if field[0] != "proof")), file=file)


def _check_length(request: Request, is_upload: bool) -> None:
    """Refuse a form that does not state its length, or is too long. An upload gets more bytes and more time."""
    stated = request.headers.get("content-length", "")
    if not stated.isdecimal():
        raise Refusal(413, "GENERAL", "a form must state its length")
    size = int(stated)
    if is_upload:  # even one that is refused is read to its end, or a browser shows no answer
        request.state.allow(size, UPLOAD_SECONDS)
    most = MOST_UPLOAD_BYTES if is_upload else MOST_BODY_BYTES
    if size > most:
        raise Refusal(413, "GENERAL", f"that is over {most // 10**6} MB")


def _status_of(error: Exception) -> tuple[int, str]:
    """Return the HTTP status and the message to show for an error."""
    if isinstance(error, StorageError):
        jobs.log.warning("%s", error)
        return 503, "the database cannot be used just now; try again"
    if isinstance(error, Refusal):
        return error.status, error.body["errorDetails"]
    return 400, str(error)
