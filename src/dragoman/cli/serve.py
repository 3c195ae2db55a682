"""The command `dragoman serve`."""

from pathlib import Path
from typing import Annotated

import typer

import dragoman
from dragoman.cli import options
from dragoman.core.errors import DragomanError
from dragoman.formats.lines import CONVERT_TO_UTF8, read_lines
from dragoman.server.limits import Limits


def serve(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Of two for a direction, the first serves.")],
    host: Annotated[str, typer.Option(help="The address to listen on.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any that is free.")] = 5000,
    directions: Annotated[
        list[str] | None, typer.Option(metavar="en:de,de:en", help="Load only these of the models' directions.")
    ] = None,
    api_keys: Annotated[Path | None, typer.Option(metavar="FILE", help="Require one of the keys on its lines.")] = None,
    allow_origin: Annotated[
        list[str] | None,
        typer.Option(metavar="ORIGIN", help="Let pages at this origin call the server, and answer to its host name."),
    ] = None,
    body_limit: Annotated[int, typer.Option(min=1, help="Bytes in a request or an upload.")] = Limits.body_bytes,
    char_limit: Annotated[int, typer.Option(min=1, help="Characters in a request's texts.")] = Limits.characters,
    batch_limit: Annotated[int, typer.Option(min=1, help="Texts in a request's list.")] = Limits.texts,
    queue_limit: Annotated[int, typer.Option(min=1, help="Requests that may wait.")] = Limits.queued_requests,
    keep_minutes: Annotated[float, typer.Option(min=0.01, max=10_000, help="Until a translated file is deleted.")] = 30,
    learn: Annotated[
        bool, typer.Option("--learn", help="Let clients correct translations, for all and for good.")
    ] = False,
    show_matches: Annotated[
        bool, typer.Option("--show-matches", help="Give clients the words of near matches.")
    ] = False,
    glossary: options.Glossary = None,
    memory: options.Memory = None,
    glossary_store: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where the glossaries of DeepL's clients are kept.")
    ] = None,
    precision: options.Precision = options.Precisions.AUTO,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Answer HTTP requests as LibreTranslate and DeepL do, and serve a web page."""
    keys = _read_keys(api_keys) if api_keys else []
    limits = Limits(
        body_bytes=body_limit,
        characters=char_limit,
        texts=batch_limit,
        queued_requests=queue_limit,
        stored_seconds=60 * keep_minutes,
    )
    dragoman.serve(
        models,
        host=host,
        port=port,
        directions=directions or [],
        api_keys=keys,
        allow_origins=allow_origin or [],
        limits=limits,
        learn=learn,
        show_matches=show_matches,
        glossary=glossary or [],
        memory=memory or [],
        glossary_store=glossary_store,
        precision=precision,
        threads=threads,
        device=device,
        encoding=encoding,
    )


def _read_keys(path: Path) -> list[str]:
    lines = read_lines(path, remedy=CONVERT_TO_UTF8)
    keys = [line.strip() for line in lines if line.strip()]
    if not keys:
        raise DragomanError(f"{path} holds no key. Put one on each line, or leave out --api-keys.")
    return keys
