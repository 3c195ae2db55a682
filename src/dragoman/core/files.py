"""Our own files: writing that completes or changes nothing, and clear errors when either way fails."""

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
_LINES_AT_ONCE = 4096


@contextmanager
def explain_write_errors(path: Path) -> Iterator[None]:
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
    """A stream whose bytes replace `path` only once all of them are on the disk."""
    with explain_write_errors(path):
        if path.exists() and not path.is_file():  # a pipe or a device must not be renamed over
            with path.open("wb") as stream:
                yield stream
            return
        partial = _partial_beside(final := path.resolve())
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
    """A folder to fill, which becomes `path` only once it is complete. That must be new or empty."""
    with explain_write_errors(path):
        require_new_folder(path)
        partial = _partial_beside(final := path.resolve())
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
    with explain_write_errors(path):
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise DragomanError(f"{path} already holds something. Give -o a new folder.")


def _partial_beside(path: Path) -> Path:
    return path.with_name(f".{path.name}.{os.getpid()}{PARTIAL_SUFFIX}")


def write_atomically(path: Path, content: str | bytes) -> None:
    with atomic_writer(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    """Atomically, in UTF-8, and compressed if the name ends in `.gz`."""
    remaining, compressed = iter(lines), path.suffix.lower() == ".gz"
    with (
        atomic_writer(path) as file,
        gzip.GzipFile("", "wb", 2, file, mtime=0) if compressed else nullcontext(file) as stream,
    ):
        while block := list(islice(remaining, _LINES_AT_ONCE)):
            stream.write("\n".join([*block, ""]).encode())


@contextmanager
def explain_damage(
    path: Path, *also: type[Exception], remedy: str = "Copy the model folder again, or train it anew."
) -> Iterator[None]:
    """For reading a file that a program made, where any surprise means that it is not as it was written."""
    surprises: tuple[type[Exception], ...] = (OSError, ValueError, LookupError, TypeError, RecursionError, *also)
    try:
        yield
    except surprises as error:
        cause = " ".join(str(error).split("\n")[:3])[:300]
        raise DragomanError(f"{path} is missing, truncated or damaged ({cause}). {remedy}") from error
