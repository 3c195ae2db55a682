"""Progress bars for translating. They are drawn on standard error, where that is a terminal."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path

from rich import progress as bars

from dragoman.core.console import console
from dragoman.core.errors import DragomanError
from dragoman.core.translator import Progress
from dragoman.formats.lines import open_bytes


@contextmanager
def _progress_bar(counter: bars.ProgressColumn, *, enabled: bool = True) -> Iterator[bars.Progress]:
    columns = (bars.TextColumn("Translating"), bars.BarColumn(24), counter, bars.TimeRemainingColumn())
    shown = enabled and console.is_terminal
    bar = bars.Progress(
        *columns, console=console, transient=True, refresh_per_second=4, redirect_stdout=False, disable=not shown
    )
    with bar if shown else nullcontext():
        yield bar


@contextmanager
def compilation_progress() -> Iterator[None]:
    """Show which kernel is being compiled, from the first one on."""
    from dragoman.core.compilation import listeners

    status = console.status("")

    def show(kernel: str) -> None:
        status.update(f"Compiling the kernels for this processor, which is done once: {kernel}")
        if console.is_terminal:
            status.start()

    listeners.append(show)
    try:
        yield
    finally:
        listeners.remove(show)
        status.stop()


@contextmanager
def share_progress() -> Iterator[Progress]:
    """Show a bar of the share that is translated, and give the function that moves it."""
    with _progress_bar(bars.TaskProgressColumn()) as bar:
        task = bar.add_task("", total=1)
        yield lambda share: bar.update(task, completed=share)


@contextmanager
def line_progress(file: Path | None, output: Path | None) -> Iterator[Callable[[int], None]]:
    """Show a bar of the lines that are translated, and give the function that is told their number.

    The bar keeps off a terminal that the text itself is typed in or printed on.
    """
    reads_stdin = file in (None, Path("-"))
    writes_stdout = output in (None, Path("-"))
    text_is_on_terminal = (reads_stdin and sys.stdin.isatty()) or (writes_stdout and sys.stdout.isatty())
    with _progress_bar(bars.MofNCompleteColumn(), enabled=not text_is_on_terminal) as bar:
        task = bar.add_task("", total=None)
        if not bar.disable and file and not reads_stdin and file.is_file():
            # A huge file must not delay the start.
            threading.Thread(target=_count_lines, args=(file, bar, task), daemon=True).start()
        yield lambda lines: bar.update(task, completed=lines)


def _count_lines(file: Path, bar: bars.Progress, task: bars.TaskID) -> None:
    with suppress(DragomanError), open_bytes(file) as stream:  # reading it will report the same error
        lines = 0
        block = b"\n"
        for block in iter(partial(stream.read, 2**20), b""):
            lines += block.count(b"\n")
        bar.update(task, total=lines if block.endswith(b"\n") else lines + 1)
