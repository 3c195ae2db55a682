"""Running the application under uvicorn."""

import socket

import uvicorn
from fastapi import FastAPI

from dragoman.core.errors import DragomanError

_LONGEST_HEAD = 2**20  # some clients put a whole file in the address
_SECONDS_TO_FINISH = 20


def listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET, backlog=2048
        )
    except (OSError, UnicodeError, TypeError) as error:
        raise DragomanError(f"Cannot listen on {host}, port {port}: {error}. Give another --host or --port.") from error
    # Its connections inherit this. asyncio would set it only on a socket that names its protocol.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def make_server(app: FastAPI) -> uvicorn.Server:
    """It has no log of requests, since their addresses may hold text."""
    config = uvicorn.Config(
        app,
        http="h11",
        ws="none",
        h11_max_incomplete_event_size=_LONGEST_HEAD,
        access_log=False,
        log_config=None,
        log_level="error",
        server_header=False,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    return uvicorn.Server(config)
