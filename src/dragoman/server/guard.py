"""The middleware around every request. It checks the origin, bounds the body, counts, and lets no fault escape."""

import asyncio
import logging
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from dragoman.server.errors import Refusal, message_field, too_busy, too_large
from dragoman.server.limits import MAX_HEAD_BYTES, Limits
from dragoman.server.metrics import Metrics
from dragoman.server.origins import OriginPolicy

logger = logging.getLogger(__name__)

_CLIENT_LEFT = 499  # as nginx counts it
_SMALL_BODY_BYTES = 2**16  # A body of this size is taken however much the others hold.
_PARSER_LOGGERS = ("dragoman.documents", "dragoman.formats", "python_multipart", "translate", "markdown_it")


@contextmanager
def silenced_parsers() -> Iterator[None]:
    """Silence the loggers of parsers, whose warnings quote what they read."""
    previous_levels = {parser_logger: parser_logger.level for parser_logger in map(logging.getLogger, _PARSER_LOGGERS)}
    for parser_logger in previous_levels:
        parser_logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        for parser_logger, level in previous_levels.items():
            parser_logger.setLevel(level)


@dataclass
class _Exchange:
    """What the guard knows of one request and its answer."""

    chunks: list[bytes] = field(default_factory=list)
    body_bytes: int = 0
    status: int | None = None


class Guard:
    """The guard is ASGI middleware. The application behind it gets each body whole, and may raise a `Refusal`."""

    def __init__(self, app: ASGIApp, limits: Limits, policy: OriginPolicy, metrics: Metrics) -> None:
        self._app = app
        self._limits = limits
        self._policy = policy
        self._metrics = metrics
        self._held_bytes = 0
        frame_ancestors = " ".join(policy.origins) or "'none'"
        self._security_headers = {
            "Content-Security-Policy": f"default-src 'self'; img-src data:; frame-ancestors {frame_ancestors}",
            "X-Content-Type-Options": "nosniff",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Answer one request."""
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        exchange = _Exchange()

        async def send_secured(message: Message) -> None:
            if message["type"] == "http.response.start":
                exchange.status = message["status"]
                MutableHeaders(scope=message).update(self._security_headers)
            await send(message)

        try:
            _check_head_size(scope)
            self._policy.check(scope["method"], Headers(scope=scope))
            if await self._read_body(scope, receive, exchange):
                await self._call_app(scope, exchange, receive, send_secured)
        except Exception as error:
            response = _error_response(error, scope["path"])
            traceback.clear_frames(error.__traceback__)  # Or a cycle keeps the parsed body until a full collection.
            if exchange.status is None:
                await response(scope, receive, send_secured)
        finally:
            self._held_bytes -= exchange.body_bytes
        route = getattr(scope.get("route"), "path", "other")
        self._metrics.requests.labels(route, exchange.status or _CLIENT_LEFT).inc()
        self._metrics.seconds.labels(route).observe(time.perf_counter() - started)

    async def _read_body(self, scope: Scope, receive: Receive, exchange: _Exchange) -> bool:
        """Read the body into `exchange`, and return whether the client is still there."""
        max_bytes = self._limits.body_bytes - len(scope["query_string"])
        max_held_bytes = max(self._limits.held_bytes, self._limits.body_bytes)
        if int(Headers(scope=scope).get("content-length", 0)) > max_bytes:
            raise too_large("bytes", self._limits.body_bytes)
        try:
            async with asyncio.timeout(self._limits.body_seconds):
                while (message := await receive())["type"] == "http.request":
                    chunk = message.get("body", b"")
                    exchange.chunks.append(chunk)
                    exchange.body_bytes += len(chunk)
                    self._held_bytes += len(chunk)
                    if exchange.body_bytes > max_bytes:
                        raise too_large("bytes", self._limits.body_bytes)
                    if exchange.body_bytes > _SMALL_BODY_BYTES and self._held_bytes > max_held_bytes:
                        raise too_busy()
                    if not message.get("more_body"):
                        return True
        except TimeoutError:
            raise Refusal(408, "The body took too long to come.") from None
        return False

    async def _call_app(self, scope: Scope, exchange: _Exchange, receive: Receive, send: Send) -> None:
        """Run the application, and stop it if the client leaves, which is all that `receive` has still to tell."""
        body = b"".join(exchange.chunks)
        exchange.chunks.clear()

        async def replay_body() -> Message:
            return {"type": "http.request", "body": body}

        answering = asyncio.ensure_future(self._app(scope, replay_body, send))
        leaving = asyncio.ensure_future(receive())
        try:
            await asyncio.wait([answering, leaving], return_when=asyncio.FIRST_COMPLETED)
            if answering.done():
                answering.result()
        finally:
            answering.cancel()
            leaving.cancel()


def _check_head_size(scope: Scope) -> None:
    """Apply the limit exactly. The HTTP parser applies it only to a head that it has not read whole."""
    header_bytes = sum(len(name) + len(value) for name, value in scope["headers"])
    if len(scope["raw_path"]) + len(scope["query_string"]) + header_bytes > MAX_HEAD_BYTES:
        limit = f"{MAX_HEAD_BYTES:,} bytes"
        raise Refusal(400, f"The address and the headers are over the limit of {limit}. Send the text in the body.")


def _error_response(error: Exception, path: str) -> JSONResponse:
    """Return the answer to a failed request. A fault is logged without its message, which may quote the client."""
    if not isinstance(error, Refusal):
        trace = "".join(traceback.format_tb(error.__traceback__))
        logger.error(f"A request failed with {type(error).__name__}.\n{trace}")
        return JSONResponse({message_field(path): "The server failed on this request."}, 500)
    body = {message_field(path): str(error).encode(errors="replace").decode()}
    if error.code:
        body["code"] = error.code
    return JSONResponse(body, error.status, {"Retry-After": "1"} if error.status == 429 else None)
