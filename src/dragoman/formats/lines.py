"""Reading lines of text from a file, a gzip file or standard input."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path
from typing import IO, NamedTuple, cast

from dragoman.core.corpus import StrPath
from dragoman.core.errors import DragomanError

MAX_LINE_LENGTH = 1_000_000  # characters
MAX_FILE_SIZE = 2**29  # of a file that is held in memory, once decompressed
MAX_FILE_LINES = 10_000_000  # of such a file
MAX_CORPUS_LINES = 100_000_000  # of a file that is copied to a temporary one
MAX_CORPUS_CHARACTERS = 2**35

# Bytes that the encoding cannot decode arrive as surrogates. NUL is what UTF-16 looks like as UTF-8.
_UNDECODED = re.compile("[\0\udc80-\udcff]")
_NAME_THE_ENCODING = "Name its encoding with --encoding, for example cp1252, latin-1 or utf-16."
CONVERT_TO_UTF8 = "Convert it to UTF-8, for example with iconv."
"""The remedy for a model's file in another encoding, since --encoding does not apply to those."""


TextArgument = StrPath | Iterable[str] | None
"""The name of a file, or the lines themselves. None and `-` are standard input."""


class NamedText(NamedTuple):
    """The lines of a text, with its name for messages and its file if it has one."""

    lines: Iterator[str]
    name: str
    path: Path | None = None


def format_of(path: Path) -> str:
    """Return the suffix that tells the format: `.tmx` for `Memory.TMX.gz`."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


@contextmanager
def open_bytes(path: Path | None) -> Iterator[IO[bytes]]:
    """Open the decompressed content of `path`, or standard input if there is no path."""
    try:
        if path is None:
            # Not sys.stdin: Python cannot shut down while another thread is waiting on that.
            with open(0, "rb", closefd=False) as stream:
                yield stream
        else:
            with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
                yield cast(IO[bytes], file)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise DragomanError(f"{path} is not a whole gzip file ({error}). Copy or compress it again.") from error
    except OSError as error:
        raise DragomanError(f"Cannot read {path}: {error.strerror or error}. Check the path.") from error


def read_bytes(path: Path) -> bytes:
    """Return the whole of a file, decompressed, within the limit on size."""
    _check_size(path, path.stat().st_size if path.is_file() else 0)
    content = io.BytesIO()
    with open_bytes(path) as stream:
        while block := stream.read(2**20):
            content.write(block)
            _check_size(path, content.tell())
    return content.getvalue()


def read_lines(path: Path, encoding: str | None = None, *, remedy: str = _NAME_THE_ENCODING) -> list[str]:
    """Return all the lines of a file, within the limits on one that is held in memory."""
    decoded = _decode_lines(io.BytesIO(read_bytes(path)), str(path), encoding, remedy)
    lines = list(islice(decoded, MAX_FILE_LINES + 1))
    if len(lines) > MAX_FILE_LINES:
        raise DragomanError(f"{path} holds more than the limit of {MAX_FILE_LINES:,} lines. Split it.")
    return lines


def stream_lines(path: Path | None, encoding: str | None = None, *, remedy: str = _NAME_THE_ENCODING) -> Iterator[str]:
    """Yield the lines of a file of any size, or of standard input, each as soon as it has arrived."""
    with open_bytes(path) as stream:
        yield from _decode_lines(stream, str(path or "standard input"), encoding, remedy)


def open_text(text: TextArgument, encoding: str | None) -> NamedText:
    """Return the lines of a text, which are read only as they are needed, with a name for messages."""
    if text is not None and not isinstance(text, str | PathLike):
        return NamedText(iter(text), "the text")
    path = None if text is None or Path(text) == Path("-") else Path(text)
    return NamedText(stream_lines(path, encoding), str(path or "standard input"), path)


def corpus_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """Yield the lines of a file as `stream_lines` does, within the limits on a corpus."""
    characters = 0
    for number, line in enumerate(stream_lines(path, encoding)):
        characters += len(line)
        if number >= MAX_CORPUS_LINES or characters > MAX_CORPUS_CHARACTERS:
            raise DragomanError(
                f"{path} holds more than the limit of {MAX_CORPUS_LINES:,} lines or {MAX_CORPUS_CHARACTERS:,} "
                "characters. Split it into smaller files."
            )
        yield line


def _decode_lines(stream: IO[bytes], name: str, encoding: str | None, remedy: str) -> Iterator[str]:
    """Yield the lines of `stream`. Only a line feed ends a line, and a carriage return before it is dropped."""
    try:
        codec = "utf-8-sig" if codecs.lookup(encoding or "utf-8").name == "utf-8" else encoding
        text = io.TextIOWrapper(stream, codec, errors="surrogateescape", newline="\n")
    except LookupError:
        raise DragomanError(f"--encoding {encoding} is unknown. Try utf-8, utf-16 or cp1252.") from None
    number = 0
    try:
        # The three further characters leave room for CRLF, and for one that shows a line to be too long.
        while line := text.readline(MAX_LINE_LENGTH + 3):
            number += 1
            if _UNDECODED.search(line):
                raise _wrong_encoding(name, number, encoding, remedy)
            if number == 1 and not line.endswith("\n") and "\r" in line.rstrip("\r"):
                raise DragomanError(
                    f"{name}: its lines end in a bare carriage return (\\r), as on classic Mac OS. "
                    "Save it with LF or CRLF line endings."
                )
            line = line.removesuffix("\n").removesuffix("\r")
            if len(line) > MAX_LINE_LENGTH:
                raise DragomanError(
                    f"{name}, line {number}: longer than the limit of {MAX_LINE_LENGTH:,} characters. "
                    "Break it into shorter lines."
                )
            yield line
    except UnicodeError:
        raise _wrong_encoding(name, number + 1, encoding, remedy) from None


def _wrong_encoding(name: str, number: int, encoding: str | None, remedy: str) -> DragomanError:
    return DragomanError(f"{name}, line {number}: not {encoding or 'UTF-8'} text. {remedy}")


def _check_size(path: Path, size: int) -> None:
    if size > MAX_FILE_SIZE:
        raise DragomanError(
            f"{path} holds more than the limit of {MAX_FILE_SIZE >> 20} MiB. Split it into smaller files."
        )


def join_surrogates(text: str) -> str:
    """Return a text whose escapes were UTF-16 code units with whole characters in their place."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
