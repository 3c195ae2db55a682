"""Reading and writing lines in a way that suits both files and pipes."""

import json
import queue
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

from dragoman.core.files import explain_write_errors
from dragoman.core.outputs import OutputFile
from dragoman.formats.lines import stream_lines

_LINES_AT_ONCE, _CHARACTERS_AT_ONCE = 1024, 2**20
_PATIENCE = 0.02  # seconds to wait for a further line before working on those at hand
_LIKE_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}  # to some readers of JSON lines


def read_input(path: Path | None, encoding: str | None) -> Iterator[str]:
    """Stream the lines of `path`, or of standard input if that is None or `-`."""
    return stream_lines(None if path == Path("-") else path, encoding)


def checked_output(path: Path | None, force: bool, *inputs: Path | None) -> OutputFile | None:
    """Return the file that `-o` names, or None for standard output. One that may not be replaced is refused."""
    if path is None or path == Path("-"):
        return None
    output = OutputFile(path, force)
    output.check(inputs)
    return output


def in_batches(lines: Iterator[str]) -> Iterator[list[str]]:
    """As many lines at a time as are to be had without waiting, so a lone line is answered at once."""
    arrivals: queue.Queue[str | Exception | None] = queue.Queue(64)

    def read() -> None:
        try:
            for line in lines:
                arrivals.put(line)
            arrivals.put(None)
        except Exception as error:
            arrivals.put(error)

    threading.Thread(target=read, daemon=True).start()
    batch: list[str] = []
    size = 0
    while True:
        try:
            arrival = arrivals.get(timeout=_PATIENCE if batch else None)
        except queue.Empty:
            arrival = queue.Empty()
        if isinstance(arrival, str):
            batch.append(arrival)
            size += len(arrival)
            if len(batch) < _LINES_AT_ONCE and size < _CHARACTERS_AT_ONCE:
                continue
        if batch:
            yield batch
            batch, size = [], 0
        if arrival is None:
            return
        if not isinstance(arrival, str | queue.Empty):
            raise arrival


def json_line(value: object) -> str:
    return json.dumps(value, ensure_ascii=False).translate(_LIKE_LINE_ENDS)


def write_bytes(content: bytes) -> None:
    with explain_write_errors(Path("standard output")):
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()


def write_output(batches: Iterable[Iterable[str]], output: OutputFile | None = None) -> None:
    """Write lines in UTF-8, flushing each batch. A file appears only when it is complete."""
    with output.open() if output else nullcontext(sys.stdout.buffer) as stream:
        for batch in batches:
            with explain_write_errors(output.path if output else Path("standard output")):
                stream.write("".join(f"{line}\n" for line in batch).encode())
                stream.flush()
