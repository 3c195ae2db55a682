"""Atomic writes, which complete or change nothing, and clear errors for files that cannot be written or read."""

import gzip
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from dragoman.core.errors import DragomanError

PARTIAL_SUFFIX = ".partial"
_LINES_PER_WRITE = 4096


@contextmanager
def explain_write_errors(path: Path) -> Iterator[None]:
    """Turn an OSError inside the context into a `DragomanError` that names `path` and the remedy."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise DragomanError(
            f"Cannot write {path}: {error.strerror or error}. Nothing that was there has been lost; "
            "free some space or choose another place, and run the command again."
        ) from error


@contextmanager
def atomic_writer(path: Path) -> Iterator[BinaryIO]:
    """Give a stream whose bytes replace `path` only once all of them are on the disk."""
    with explain_write_errors(path):
        if path.exists() and not path.is_file():  # a pipe or a device must not be renamed over
            with path.open("wb") as stream:
                yield stream
            return
        final = path.resolve()
        partial = _partial_path(final)
        try:
            with partial.open("wb") as stream:
                if final.exists():  # first, so that a private file's new content is never open to others
                    shutil.copymode(final, partial)
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            partial.replace(final)
        finally:
            partial.unlink(missing_ok=True)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    """Give a folder to fill, which becomes `path` only once it is complete. `path` must be new or empty."""
    with explain_write_errors(path):
        require_new_folder(path)
        final = path.resolve()
        partial = _partial_path(final)
        partial.mkdir(parents=True)
        try:
            yield partial
            for file in filter(Path.is_file, partial.rglob("*")):
                with file.open("rb+") as stream:
                    os.fsync(stream.fileno())
            partial.replace(final)
        finally:
            shutil.rmtree(partial, ignore_errors=True)


def require_new_folder(path: Path) -> None:
    """Refuse a `path` that exists and is not an empty folder."""
    with explain_write_errors(path):
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise DragomanError(f"{path} already holds something. Give -o a new folder.")


def _partial_path(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")


def write_atomically(path: Path, content: str | bytes) -> None:
    """Replace the file at `path` by `content`, completely or not at all."""
    with atomic_writer(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Write `lines` atomically in UTF-8, compressed if the name ends in `.gz`."""
    remaining = iter(lines)
    is_compressed = path.suffix.lower() == ".gz"
    with (
        atomic_writer(path) as file,
        gzip.GzipFile("", "wb", 2, file, mtime=0) if is_compressed else nullcontext(file) as stream,
    ):
        while block := list(islice(remaining, _LINES_PER_WRITE)):
            stream.write("\n".join([*block, ""]).encode())


@contextmanager
def explain_damage(
    path: Path, *other_errors: type[Exception], remedy: str = "Copy the model folder again, or train it anew."
) -> Iterator[None]:
    """Report any error in reading a file that a program made as damage to `path`, with the `remedy`."""
    damage_errors: tuple[type[Exception], ...] = (
        OSError,
        ValueError,
        LookupError,
        TypeError,
        RecursionError,
        *other_errors,
    )
    try:
        yield
    except damage_errors as error:
        cause = " ".join(str(error).split("\n")[:3])[:300]
        raise DragomanError(f"{path} is missing, truncated or damaged ({cause}). {remedy}") from error
