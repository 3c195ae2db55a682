"""Loading models, and serving them under uvicorn until the process is told to stop."""

import gc
import signal
import socket
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from dragoman.api.arguments import PRECISIONS, as_names, as_paths, require_choice
from dragoman.core.console import console
from dragoman.core.corpus import StrPath
from dragoman.core.errors import DragomanError
from dragoman.engines.base import LoadOptions
from dragoman.engines.registry import resolve
from dragoman.loading.model_pool import Aids, load_all
from dragoman.runtime.hardware import Hardware
from dragoman.server.app import make_app
from dragoman.server.limits import MAX_HEAD_BYTES, Limits
from dragoman.server.origins import OriginPolicy

_SECONDS_TO_FINISH = 20
# A parser can hold the GIL for longer than uvicorn's 5 seconds. A connection would then be closed on an unread request.
_SECONDS_TO_KEEP_ALIVE = 75
_SWITCH_INTERVAL = 0.0002


def serve(
    models: StrPath | Sequence[StrPath],
    *,
    host: str = "127.0.0.1",
    port: int = 5000,
    directions: str | Sequence[str] = (),
    api_keys: str | Collection[str] = (),
    allow_origins: str | Sequence[str] = (),
    limits: Limits | None = None,
    learn: bool = False,
    show_matches: bool = False,
    glossary: StrPath | Sequence[StrPath] = (),
    memory: StrPath | Sequence[StrPath] = (),
    glossary_store: StrPath | None = None,
    precision: str = "auto",
    threads: int | None = None,
    device: str | None = None,
    encoding: str | None = None,
) -> None:
    """Serve LibreTranslate's API, DeepL's and a web page, until Ctrl-C or SIGTERM. The address goes to standard error.

    Every direction of `models` is loaded, unless `directions`, such as "en:de,de:en", narrows them. Of two models for
    a direction, the first serves. Port 0 takes any that is free.
    With `api_keys`, translating and detecting need one of those keys.
    `allow_origins` are the other web pages that may call the server, such as "https://example.org", or "*" for all.
    The server also answers to their host names, as it does to `host` and to IP addresses.
    With `learn`, `POST /suggest` teaches the models. With that or `show_matches`, clients see the words of matches.
    Each file of `glossary` and `memory` is used for the directions whose languages it names. `encoding` is theirs.
    `glossary_store` is the file that keeps the glossaries of DeepL's clients. By default it is with the user's data.
    `precision`, `threads` and `device` are as in `dragoman.load`.
    """
    model_paths = as_names(models)
    keys = [api_keys] if isinstance(api_keys, str) else list(api_keys)
    if not model_paths:
        raise DragomanError("There is nothing to serve. Name a model in `models`.")
    if not all(keys):
        raise DragomanError("`api_keys` holds an empty key, which no client can send. Leave it out.")
    require_choice("--precision", precision, PRECISIONS)
    options = LoadOptions(Hardware.choose(threads, device), precision=precision)
    policy = OriginPolicy(host, [allow_origins] if isinstance(allow_origins, str) else allow_origins)
    for model in map(resolve, model_paths if learn else ()):
        if not model.run:
            raise DragomanError(
                f"{model} is no model folder of ours, so it cannot keep what it learns. Make one with "
                "`dragoman learn MODEL CORPUS -o FOLDER`, or leave out --learn."
            )
    # Listening comes first, so that a port in use is reported before the wait for the models.
    with listen(host, port) as listener:
        aids = Aids(as_paths(glossary), as_paths(memory), encoding)
        translators = load_all(model_paths, directions, aids, options)
        store = Path(glossary_store) if glossary_store else None
        app = make_app(
            translators,
            limits or Limits(),
            keys,
            policy,
            learns=learn,
            shows_matches=show_matches,
            glossary_store=store,
        )
        server = make_server(app)
        served = ", ".join(dict.fromkeys(f"{translator.source}:{translator.target}" for translator in translators))
        url_host = f"[{host}]" if ":" in host else host
        with _stopping_on_signals(server), _low_latency_interpreter():
            console.print(f"Serving {served} at http://{url_host}:{listener.getsockname()[1]}/")
            server.run([listener])


def listen(host: str, port: int) -> socket.socket:
    """Return a socket that listens on `host` and `port`."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=2048)
    except (OSError, OverflowError, UnicodeError, TypeError) as error:
        raise DragomanError(f"Cannot listen on {host}, port {port}: {error}. Give another --host or --port.") from error
    # Its connections inherit this. asyncio would set it only on a socket that names its protocol.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def make_server(app: FastAPI) -> uvicorn.Server:
    """Return a server for `app` that keeps no log of requests, since their addresses may hold text."""
    config = uvicorn.Config(
        app,
        http="h11",
        ws="none",
        h11_max_incomplete_event_size=MAX_HEAD_BYTES,
        access_log=False,
        log_config=None,
        log_level="error",
        server_header=False,
        timeout_keep_alive=_SECONDS_TO_KEEP_ALIVE,
        timeout_graceful_shutdown=_SECONDS_TO_FINISH,
    )
    return uvicorn.Server(config)


@contextmanager
def _stopping_on_signals(server: uvicorn.Server) -> Iterator[None]:
    """Make Ctrl-C and SIGTERM a clean end. uvicorn raises the signal again once it has stopped."""

    def stop(*_: object) -> None:
        server.should_exit = True

    with ExitStack() as restoring:
        if threading.current_thread() is threading.main_thread():
            for signal_number in (signal.SIGINT, signal.SIGTERM):
                previous_handler = signal.signal(signal_number, stop)
                restoring.callback(signal.signal, signal_number, previous_handler)
        yield


@contextmanager
def _low_latency_interpreter() -> Iterator[None]:
    """Keep the garbage collector and the GIL from holding up short requests, and put both back afterwards."""
    gc.collect()
    gc.freeze()  # Otherwise each full collection walks through all that is loaded, while every client waits.
    # Translating gives up the GIL at every kernel. While a document is parsed, it waits this long to get it back.
    previous_interval = sys.getswitchinterval()
    sys.setswitchinterval(_SWITCH_INTERVAL)
    try:
        yield
    finally:
        sys.setswitchinterval(previous_interval)
        gc.unfreeze()
