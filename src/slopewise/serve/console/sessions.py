"""Signing in. A session is a random cookie whose hash is in the database, so that signing out ends it everywhere."""

import hmac
import secrets
import zlib
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from slopewise.model.errors import InputError
from slopewise.serve.settings import API, Settings
from slopewise.study import Service

SESSION_SECONDS = 12 * 3600


class Session(NamedTuple):
    user: str
    proof: str  # what its forms carry, which no other site can know; empty where the token itself was sent


class Sessions:
    """Hashes are keyed by the token, so a new token ends every session."""

    def __init__(self, settings: Settings, service: Service) -> None:
        self._settings = settings
        self._service = service
        # A browser sends a cookie to all of a host's ports, so each console needs a name of its own. One byte of the
        # token's hash tells consoles apart that have all else in common, and is too little to test guesses with.
        place = zlib.crc32(f"{settings.name} {service.seed} {service.location}".encode(errors="replace"))
        self._cookie = f"slopewise_{place:08x}{self._hash('cookie', '')[0]:02x}"

    def of(self, request: Request) -> Session | None:
        secret = request.cookies.get(self._cookie)
        if secret and (user := self._service.user_of_session(self._hash("session", secret))):
            return Session(user, self._hash("form", secret).hex())
        if not request.state.has_token:
            return None
        if self._settings.token:
            return Session(API, "")
        return Session("console", "")

    def begin(self, request: Request, response: Response, user: str, token: str) -> None:
        if not hmac.compare_digest(self._hash("token", token.strip()), self._hash("token", self._settings.token)):
            raise InputError("that is not the server's main token")
        secret = secrets.token_urlsafe(32)
        self._service.begin_session(self._hash("session", secret), user, SESSION_SECONDS)
        is_secure = request.headers.get("origin", "").startswith("https:")  # behind a proxy, only the browser knows
        response.set_cookie(self._cookie, secret, SESSION_SECONDS, secure=is_secure, httponly=True, samesite="lax")

    def end(self, request: Request, response: Response) -> None:
        self._service.end_session(self._hash("session", request.cookies.get(self._cookie, "")))
        response.delete_cookie(self._cookie)

    def _hash(self, use: str, text: str) -> bytes:
        message = f"{use} {self._settings.name} {text}".encode(errors="replace")
        return hmac.digest(self._settings.token.encode(), message, "sha256")
