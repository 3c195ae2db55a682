"""Reading and writing lines in a way that suits both files and pipes."""

import json
import sys
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from dragoman.core.files import explain_write_errors
from dragoman.core.outputs import OutputFile

_LIKE_LINE_ENDS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}  # to some readers of JSON lines


def checked_output(path: Path | None, force: bool, *inputs: Path | None) -> OutputFile | None:
    """Return the file that `-o` names, or None for standard output. One that may not be replaced is refused."""
    if path is None or path == Path("-"):
        return None
    output = OutputFile(path, force)
    output.check(inputs)
    return output


def json_line(value: object) -> str:
    """Return `value` as JSON that no reader of JSON lines would break in two."""
    return json.dumps(value, ensure_ascii=False).translate(_LIKE_LINE_ENDS)


def write_bytes(content: bytes) -> None:
    """Write `content` to standard output as it is."""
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


def write_each(lines: Iterable[str], output: OutputFile | None) -> None:
    """Write each line as soon as it is made."""
    write_output(([line] for line in lines), output)
