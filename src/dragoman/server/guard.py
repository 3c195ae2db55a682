"""What happens around every request: its body is read within the limit, it is counted, and no fault escapes."""

import asyncio
import logging
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dragoman.server.errors import Refusal, too_large
from dragoman.server.metrics import Metrics

logger = logging.getLogger(__name__)

_CLIENT_LEFT = 499  # as nginx counts it
_SECONDS_FOR_A_BODY = 120


@contextmanager
def silenced_parsers() -> Iterator[None]:
    """Their warnings quote what they read."""
    loggers = map(logging.getLogger, ("dragoman.documents", "python_multipart", "translate", "markdown_it"))
    levels = {own: own.level for own in loggers}
    for own in levels:
        own.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for own, level in levels.items():
            own.setLevel(level)


def _as_response(refusal: Refusal) -> JSONResponse:
    message = str(refusal).encode(errors="replace").decode()
    body = {"error": message, "code": refusal.code} if refusal.code else {"error": message}
    return JSONResponse(body, refusal.status, {"Retry-After": "1"} if refusal.status == 429 else None)


class Guard:
    def __init__(self, app: ASGIApp, most_bytes: int, metrics: Metrics) -> None:
        self._app, self._most_bytes, self._metrics = app, most_bytes, metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, statuses = time.perf_counter(), list[int]()

        async def send_and_note(message: Message) -> None:
            statuses.extend(filter(None, [message.get("status")]))
            await send(message)

        try:
            if (body := await self._read_body(scope, receive)) is not None:
                await self._answer(scope, body, receive, send_and_note)
        except Exception as error:
            if not isinstance(error, Refusal):  # its message might quote the client's text
                trace = "".join(traceback.format_tb(error.__traceback__))
                logger.error(f"A request failed with {type(error).__name__}.\n{trace}")
            refusal = error if isinstance(error, Refusal) else Refusal(500, "The server failed on this request.")
            if not statuses:
                await _as_response(refusal)(scope, receive, send_and_note)
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.requests.labels(route, statuses[0] if statuses else _CLIENT_LEFT).inc()
        self._metrics.seconds.labels(route).observe(time.perf_counter() - started)

    async def _read_body(self, scope: Scope, receive: Receive) -> bytes | None:
        """None if the client has left."""
        body, stated = bytearray(), int(dict(scope["headers"]).get(b"content-length", 0))
        try:
            async with asyncio.timeout(_SECONDS_FOR_A_BODY):
                while max(stated, len(body)) + len(scope["query_string"]) <= self._most_bytes:
                    if (message := await receive())["type"] != "http.request":
                        return None
                    body += message.get("body", b"")
                    if not message.get("more_body") and len(body) <= self._most_bytes:
                        return bytes(body)
        except TimeoutError:
            raise Refusal(408, "The body took too long to come.") from None
        raise too_large("bytes", self._most_bytes)

    async def _answer(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """The work stops if the client leaves, which is all that `receive` has still to tell."""

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        answering, leaving = asyncio.ensure_future(self._app(scope, replay, send)), asyncio.ensure_future(receive())
        try:
            await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            leaving.cancel()
