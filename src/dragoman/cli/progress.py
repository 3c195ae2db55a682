"""Progress bars for translating. They are drawn on standard error, where that is a terminal."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Self

from rich import progress as bars

from dragoman.core.console import console
from dragoman.core.errors import DragomanError
from dragoman.core.translator import Progress
from dragoman.formats.lines import open_bytes


@contextmanager
def _bar(counter: bars.ProgressColumn, *, wanted: bool = True) -> Iterator[bars.Progress]:
    columns = (bars.TextColumn("Translating"), bars.BarColumn(24), counter, bars.TimeRemainingColumn())
    shown = wanted and console.is_terminal
    bar = bars.Progress(
        *columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False, disable=not shown
    )
    with bar if shown else nullcontext():
        yield bar


@contextmanager
def share_progress() -> Iterator[Progress]:
    with _bar(bars.TaskProgressColumn()) as bar:
        task = bar.add_task("", total=1)
        yield lambda share: bar.update(task, completed=share)


class LineProgress:
    """Counts the lines translated. It keeps off a terminal that the text itself is typed in or printed on."""

    def __init__(self, file: Path | None, output: Path | None) -> None:
        typed, printed = (path in (None, Path("-")) for path in (file, output))
        wanted = not (typed and sys.stdin.isatty()) and not (printed and sys.stdout.isatty())
        self._file, self._lines = None if typed else file, 0
        self._showing = _bar(bars.MofNCompleteColumn(), wanted=wanted)

    def __enter__(self) -> Self:
        self._bar = self._showing.__enter__()
        self._task = self._bar.add_task("", total=None)
        if not self._bar.disable and self._file and self._file.is_file():
            threading.Thread(target=self._count_lines, daemon=True).start()  # a huge file must not delay the start
        return self

    def __exit__(self, *_: object) -> None:
        self._showing.__exit__(None, None, None)

    def begin(self, lines: int) -> tuple[int, Progress]:
        """The number of the first of the next `lines`, and what to tell of their progress."""
        first, self._lines = self._lines, self._lines + lines
        return first, lambda share: self._bar.update(self._task, completed=first + round(share * lines))

    def _count_lines(self) -> None:
        with suppress(DragomanError), open_bytes(self._file) as stream:  # reading it will report the same error
            lines, block = 0, b"\n"
            for block in iter(partial(stream.read, 2**20), b""):
                lines += block.count(b"\n")
            self._bar.update(self._task, total=lines + (not block.endswith(b"\n")))
