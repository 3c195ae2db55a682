"""The progress bar of training, and its log in JSON Lines."""

import json
import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Self

from rich.progress import BarColumn, Progress, TextColumn

from dragoman.core.console import console
from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage, explain_write_errors

LOG = "log.jsonl"
CHECKPOINT = "checkpoint.safetensors"


@contextmanager
def training_bar(title: str = "Training") -> Iterator[Callable[[str, float | None], None]]:
    """Show a progress bar, and yield a function that sets its status and the share that is done, if that is known."""
    columns = (TextColumn(title), BarColumn(24), TextColumn("{task.description}"))
    bar = Progress(*columns, console=console, transient=True, refresh_per_second=2, disable=not console.is_terminal)
    task = bar.add_task("", total=None)
    with nullcontext() if bar.disable else bar:
        yield lambda status, share: bar.update(task, description=status, completed=share or 0, total=share and 1)


class TrainingLog:
    """A progress bar where there is a terminal, and a file with a JSON object on each line."""

    def __init__(self, path: Path, keep_bytes: int) -> None:
        """The log is cut to `keep_bytes`, since the rest came after the checkpoint and will be done again."""
        self._path = path
        with explain_write_errors(path), path.open("ab") as log:
            self.size = log.truncate(min(keep_bytes, log.tell()))

    def __enter__(self) -> Self:
        self._bar = training_bar()
        self.show = self._bar.__enter__()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.__exit__(None, None, None)

    def write(self, event: str, **values: Any) -> None:
        """Append a whole line to the log, or nothing."""
        rounded = {name: float(f"{value:.6g}") if isinstance(value, float) else value for name, value in values.items()}
        line = json.dumps({"event": event, **rounded}).encode() + b"\n"
        with explain_write_errors(self._path):
            try:
                with self._path.open("ab") as log:
                    log.write(line)
            except OSError:
                os.truncate(self._path, self.size)  # a full disk may have taken a part of the line
                raise
        self.size += len(line)


def read_log(folder: Path, fields: Sequence[str]) -> list[dict[str, float]]:
    """Return the `fields` and the seconds of each entry in a model's log that has any of those fields."""
    path = folder / LOG
    if not path.is_file():
        raise DragomanError(f"{folder} has no {LOG}. Give the folder of a model that was trained or tuned there.")
    log = []
    with explain_damage(path):
        *lines, _unfinished = path.read_bytes().split(b"\n")  # training may still be writing
        entries = [json.loads(line) for line in lines if line.strip()]
        for entry in entries:
            values = {name: float(entry[name]) for name in fields if name in entry}
            if values:
                log.append(values | {"seconds": float(entry["seconds"])})
    if not log:
        raise DragomanError(f"{path} has nothing to draw yet. Let the training go on for a while.")
    return log


def format_time_left(seconds: float | None) -> str:
    """Describe the time that is left for a status line. None stands for a run without a budget."""
    if seconds is None:
        return "until converged"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02} left" if seconds else "done"
