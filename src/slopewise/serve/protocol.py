"""HTTP with limits on what a client may make the server hold."""

import asyncio
import re

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from slopewise.serve.access import MOST_BODY_BYTES

MOST_HEAD_BYTES = 32_768
REQUEST_SECONDS = 20
MOST_REQUEST_BYTES = 2 * MOST_BODY_BYTES
_REQUEST = re.compile(rb"(?=POST /|PATCH /|GET /)")
MOST_PIECES = 16
_UPGRADE = re.compile(rb"\r\nupgrade:[^\r]*", re.IGNORECASE)


class Limited(HttpToolsProtocol):
    """uvicorn's HTTP protocol, with limits on a request's size and on the time that it takes to arrive.

    An Upgrade header is dropped, since the parser would otherwise skip the request's body.
    """

    _head = b""
    _head_bytes = 0
    _bytes = 0
    _is_between_requests = True
    _is_in_head = False
    _most_bytes = MOST_REQUEST_BYTES
    _deadline: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._expect_more(True)

    def connection_lost(self, exc: Exception | None) -> None:
        self._expect_more(False)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        pieces = [data]
        if b"upgrade:" in data.lower():  # its request may come in one packet with the end of the request before it
            pieces = _REQUEST.split(data, MOST_PIECES)
        for piece in pieces:
            if piece and not self.transport.is_closing():
                self._take(piece)

    def _take(self, data: bytes) -> None:
        """Pass data on to the parser, or refuse a request that has grown too large."""
        if self._is_between_requests:
            self._unset_keepalive_if_required()
            self._bytes = 0
            data = self._with_whole_head(data)
        elif self._is_in_head:  # of a request that came straight after another
            self._head_bytes += len(data.partition(b"\r\n\r\n")[0])
        if self._head_bytes > MOST_HEAD_BYTES:
            self._refuse(b"431 Request Header Fields Too Large")
            return
        self._bytes += len(data)
        if self._bytes > self._most_bytes:  # its trailers, say, or a body that has been refused
            self._refuse(b"413 Content Too Large")
            return
        if data:
            super().data_received(data)
        self._expect_more(not data or not self._is_between_requests)

    def _with_whole_head(self, data: bytes) -> bytes:
        """Return a new request's bytes so far, without an Upgrade header; or none, while its head is incomplete."""
        head, end, rest = (self._head + data).lstrip(b"\r\n").partition(b"\r\n\r\n")
        self._head_bytes = len(head)
        if not end:  # hold the head back until it is whole
            self._head = head
            return b""
        self._head = b""
        if b"upgrade:" in head.lower():
            head = _UPGRADE.sub(b"", head)
        return head + end + rest

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._is_between_requests = False
        self._is_in_head = True
        self.scope["state"] |= {"is_gone": self.transport.is_closing, "allow": self._allow}

    def _allow(self, size: int, seconds: float) -> None:
        """Allow a larger body and more time for this request, once its sender is known."""
        if self._deadline is not None:
            self._deadline.cancel()
            self._most_bytes = size + MOST_REQUEST_BYTES
            self._deadline = self.loop.call_later(seconds, self.transport.abort)

    def on_headers_complete(self) -> None:
        self._is_in_head = False
        self._head_bytes = 0
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._is_between_requests = True
        self._most_bytes = MOST_REQUEST_BYTES
        self._expect_more(False)
        super().on_message_complete()

    def _expect_more(self, expects: bool) -> None:
        """Start the request's deadline, unless it is running; or cancel it, if no more data is expected."""
        if expects and self._deadline is None:
            self._deadline = self.loop.call_later(REQUEST_SECONDS, self.transport.abort)
        elif not expects and self._deadline is not None:
            self._deadline.cancel()
            self._deadline = None

    def _refuse(self, status: bytes) -> None:
        self.transport.write(b"HTTP/1.1 " + status + b"\r\ncontent-length: 0\r\nconnection: close\r\n\r\n")
        self.transport.close()
