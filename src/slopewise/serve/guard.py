"""Who may ask what, and how much."""

import base64
import hmac
import ipaddress
from contextlib import suppress
from functools import lru_cache
from urllib.parse import urlsplit

from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from slopewise.serve.settings import Settings

MOST_BODY_BYTES = 1_000_000
EVALUATION, LIVENESS = "/ofrep/v1/evaluate/flags", "/healthz"


class Refusal(Exception):
    """A request that gets no answer, with OFREP's code for why."""

    def __init__(self, status: int, code: str, details: str, key: str | None = None) -> None:
        self.status, self.body = (
            status,
            {"errorCode": code, "errorDetails": details} | ({} if key is None else {"key": key}),
        )

    def response(self) -> JSONResponse:
        headers = {401: {"WWW-Authenticate": 'Bearer, Basic realm="slopewise"'}, 503: {"Retry-After": "1"}}
        body = {name: text.encode(errors="backslashreplace").decode() for name, text in self.body.items()}
        return JSONResponse(body, self.status, headers.get(self.status))


@lru_cache(maxsize=16)
def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


async def body_of(request: Request, key: str | None = None) -> bytes:
    body = b""
    try:
        async for chunk in request.stream():
            if len(body := body + chunk) > MOST_BODY_BYTES:
                raise Refusal(413, "GENERAL", f"a body can have at most {MOST_BODY_BYTES:,} bytes", key)
    except ClientDisconnect:
        raise Refusal(400, "PARSE_ERROR", "the body was cut short", key) from None
    return body


class Guard:
    """Checks the token or, if there is none, that the request does not come from another site's page."""

    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app, self._origins = app, settings.origins
        self._full, self._evaluating = settings.token.encode(), settings.evaluate_token.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" and scope["path"] != LIVENESS else None
        await (self._app if refusal is None else refusal.response())(scope, receive, send)

    def _refusal(self, scope: Scope) -> Refusal | None:
        headers = dict(scope["headers"])
        if not (self._full or self._evaluating):
            origin, host = headers.get(b"origin", b"").decode("latin-1"), headers.get(b"host", b"localhost")
            with suppress(ValueError):
                local = is_loopback(urlsplit("//" + host.decode("latin-1")).hostname)
                if local and (not origin or {origin, "*"} & set(self._origins)):
                    return None
            return Refusal(
                403, "GENERAL", "without a token, only requests to loopback and from allowed origins are taken"
            )
        scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() == b"basic" and scope["method"] == "GET":  # a browser sends it unasked, so it can only read
            with suppress(ValueError):
                token = base64.b64decode(token).partition(b":")[2]
        elif scheme.lower() != b"bearer":
            token = headers.get(b"x-api-key", b"")
        if token and hmac.compare_digest(token.strip(), self._full or b"\n"):
            return None
        if not (token and hmac.compare_digest(token.strip(), self._evaluating or b"\n")):
            return Refusal(401, "GENERAL", "send a valid token, as Authorization: Bearer")
        evaluates = scope["path"] == EVALUATION or scope["path"].startswith(EVALUATION + "/")
        return None if evaluates else Refusal(403, "GENERAL", "the evaluation token can only evaluate flags")
