"""`dragoman serve`"""

import gc
import signal
from pathlib import Path
from typing import Annotated

import typer

from dragoman.cli import options
from dragoman.core.console import console
from dragoman.core.errors import DragomanError
from dragoman.formats.lines import read_lines
from dragoman.server.settings import Limits
from dragoman.systems import api


def serve(
    models: Annotated[list[Path], typer.Argument(metavar="MODEL...", help="Of two for a direction, the first serves.")],
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 5000,
    directions: Annotated[
        list[str] | None, typer.Option(metavar="en:de,de:en", help="Load only these of the models' directions.")
    ] = None,
    api_keys: Annotated[Path | None, typer.Option(metavar="FILE", help="Require one of the keys on its lines.")] = None,
    body_limit: Annotated[int, typer.Option(min=1, help="Bytes in a request or an upload.")] = Limits.body_bytes,
    char_limit: Annotated[int, typer.Option(min=1, help="Characters in a request's texts.")] = Limits.characters,
    batch_limit: Annotated[int, typer.Option(min=1, help="Texts in a request's list.")] = Limits.texts,
    queue_limit: Annotated[int, typer.Option(min=1, help="Requests that may wait.")] = Limits.queued_requests,
    keep_minutes: Annotated[float, typer.Option(min=0.01, max=10_000, help="Until a translated file is deleted.")] = 30,
    glossary: options.Glossary = None,
    memory: options.Memory = None,
    precision: options.Precision = options.Precisions.AUTO,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Answer HTTP requests as LibreTranslate does, and serve a web page."""
    keys = [key for line in read_lines(api_keys) if (key := line.strip())] if api_keys else []
    if api_keys and not keys:
        raise DragomanError(f"{api_keys} holds no key. Put one on each line, or leave out --api-keys.")
    api.choose_threads(threads)

    from dragoman.server.app import make_app
    from dragoman.server.running import listen, make_server
    from dragoman.systems.fleet import Aids, load_all

    with listen(host, port) as listener:
        aids = Aids(glossary or [], memory or [], encoding)
        translators = load_all(models, directions or [], aids, precision=precision, threads=threads, device=device)
        limits = Limits(
            body_limit, char_limit, batch_limit, queued_requests=queue_limit, stored_seconds=60 * keep_minutes
        )
        server = make_server(make_app(translators, limits, keys))
        # uvicorn sends itself the signal again once it has stopped, and ours is a clean end.
        for kind in (signal.SIGINT, signal.SIGTERM):
            signal.signal(kind, lambda *_: setattr(server, "should_exit", True))
        gc.collect()
        gc.freeze()  # or each full collection would walk through all that is loaded, while every client waits
        served = ", ".join(dict.fromkeys(f"{one.source}:{one.target}" for one in translators))
        console.print(f"Serving {served} at http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/")
        server.run([listener])
