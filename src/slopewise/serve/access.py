"""Access control: which token may use which route, and how large a body may be."""

import base64
import hmac
import ipaddress
import re
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from pydantic_core import to_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from slopewise.serve.settings import Settings

MOST_BODY_BYTES = 1_000_000
EVALUATION = "/ofrep/v1/evaluate/flags"
LIVENESS = "/healthz"
API_PATH = re.compile(r"/(v1/|ofrep/|metrics$|openapi.json$)")
OUTCOME_PATH = "/v1/outcomes"
READINESS = "/readyz"


class Refusal(Exception):
    """The error that refuses a request, with its HTTP status and OFREP's code for the reason."""

    def __init__(self, status: int, code: str, details: str, key: str | None = None) -> None:
        self.status = status
        self.body = {"errorCode": code, "errorDetails": details}
        if key is not None:
            self.body["key"] = key

    def response(self) -> JSONResponse:
        body = {name: text.encode(errors="backslashreplace").decode() for name, text in self.body.items()}
        headers = {"Retry-After": "1"} if self.status == 503 else None
        response = JSONResponse(body, self.status, headers)
        if self.status == 401:
            for challenge in ('Basic realm="slopewise"', "Bearer"):
                response.headers.append("WWW-Authenticate", challenge)  # a browser sees only the first on a line
        return response


def answer(value: object, status: int = 200) -> Response:
    return Response(to_json(value), status, media_type="application/json")


@lru_cache(maxsize=16)
def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


async def body_of(request: Request, key: str | None = None) -> bytes:
    body = b""
    try:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MOST_BODY_BYTES:
                raise Refusal(413, "GENERAL", f"a body can have at most {MOST_BODY_BYTES:,} bytes", key)
    except ClientDisconnect:
        raise Refusal(400, "PARSE_ERROR", "the body was cut short", key) from None
    return body


class AccessControl:
    """Checks the token. Where there is none, it checks that the request does not come from another site's page.

    A request for one of the console's `pages` may lack the token, and is then left to show a session. A browser that
    asks for any other page gets the one that `missing` makes of its path.
    """

    def __init__(
        self, app: ASGIApp, settings: Settings, pages: Collection[str], missing: Callable[[str], Response]
    ) -> None:
        self._missing = missing
        self._app = app
        self._settings = settings
        self._pages = pages
        self._tokens = [token.encode() for token in (settings.token, settings.outcome_token, settings.evaluate_token)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["path"] in (LIVENESS, READINESS):
            await self._app(scope, receive, send)
            return
        if self._is_mistyped(scope):
            await self._missing(scope["path"])(scope, receive, send)
            return
        refusal = self._refusal(scope)
        if scope["path"] in self._pages and (refusal is None or refusal.status == 401):
            scope["state"]["has_token"] = refusal is None
            refusal = None
        if refusal is None:
            await self._app(scope, receive, send)
        else:
            await refusal.response()(scope, receive, send)

    def _is_mistyped(self, scope: Scope) -> bool:
        if scope["path"] in self._pages or API_PATH.match(scope["path"]):
            return False
        return b"html" in dict(scope["headers"]).get(b"accept", b"")

    def _refusal(self, scope: Scope) -> Refusal | None:
        """Return why a request is refused, or None if it may pass."""
        headers = dict(scope["headers"])
        path = scope["path"]
        evaluates = path == EVALUATION or path.startswith(EVALUATION + "/")
        token = _token_in(headers, scope["method"])
        is_main = is_outcome = is_evaluate = False
        if token:
            is_main, is_outcome, is_evaluate = [
                bool(own) and hmac.compare_digest(token.strip(), own) for own in self._tokens
            ]
        if is_main:
            return None
        if evaluates and (self._settings.open_flags or is_outcome or is_evaluate):
            return None
        if path == OUTCOME_PATH and is_outcome:
            return None
        if is_outcome:
            return Refusal(403, "GENERAL", "this token can only evaluate flags and send outcomes")
        if is_evaluate:
            return Refusal(403, "GENERAL", "this token can only evaluate flags")
        if self._settings.token:
            return Refusal(401, "GENERAL", "send a valid token, as Authorization: Bearer")
        if self._is_local(headers):
            return None
        return Refusal(403, "GENERAL", "without a token, only requests to loopback and from allowed origins are taken")

    def _is_local(self, headers: dict[bytes, bytes]) -> bool:
        """Return whether a request is addressed to loopback, with no origin, the server's own or an allowed one."""
        origin = headers.get(b"origin", b"").decode("latin-1")
        host = headers.get(b"host", b"localhost").decode("latin-1")
        try:
            hostname = urlsplit("//" + host).hostname
        except ValueError:
            return False
        if not is_loopback(hostname):
            return False
        return origin in ("", f"http://{host}") or bool({origin, "*"} & set(self._settings.origins))


def _token_in(headers: dict[bytes, bytes], method: str) -> bytes:
    """Return the token that a request carries, which is empty if there is none."""
    scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
    if scheme.lower() == b"basic" and method == "GET":  # a browser sends it unasked, so it can only read
        with suppress(ValueError):
            token = base64.b64decode(token).partition(b":")[2]
    elif scheme.lower() != b"bearer":
        token = headers.get(b"x-api-key", b"")
    return token
