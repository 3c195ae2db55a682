"""Batching a stream of lines without waiting for those that have not arrived."""

import queue
import threading
from collections.abc import Iterator

_LINES_AT_ONCE = 1024
_CHARACTERS_AT_ONCE = 2**20
_PATIENCE = 0.02  # seconds to wait for a further line before working on those at hand


def in_batches(lines: Iterator[str], processes: int = 1) -> Iterator[list[str]]:
    """Yield as many lines at a time as have arrived, so that a lone line is answered at once.

    A batch has room for so many `processes` to share it.
    """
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
            if len(batch) < processes * _LINES_AT_ONCE and size < processes * _CHARACTERS_AT_ONCE:
                continue
        if batch:
            yield batch
            batch = []
            size = 0
        if arrival is None:
            return
        if not isinstance(arrival, str | queue.Empty):
            raise arrival
