"""Threads that each take whole batches, and help with the others' steps when there is none left."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

from dragoman.nn.hardware import torch_threads
from dragoman.nn.packed.buffers import SpareBuffers

Job = TypeVar("Job")
Result = TypeVar("Result")


class _Member(threading.local):
    crew: "Crew | None" = None


this_thread = _Member()


class Crew:
    """The calling thread and `threads - 1` others. Several threads may call at once."""

    def __init__(self, threads: int, *, lends_to_torch: bool = False) -> None:
        """With `lends_to_torch`, threads that have no job work inside torch's operations instead."""
        self.threads, self._lends_to_torch = threads, lends_to_torch
        self._pool = ThreadPoolExecutor(max(threads - 1, 1), "dragoman")
        self._busy: set[int] = set()
        self.spare_buffers = SpareBuffers()

    @property
    def idle(self) -> int:
        return 0 if self._lends_to_torch else max(self.threads - len(self._busy), 0)

    def call_helpers(self, count: int, function: Callable[..., None], *arguments: Any) -> None:
        """Nobody waits for them."""
        for _ in range(count):
            self._pool.submit(function, *arguments)

    def map(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        """Jobs are begun in their order, so the longest should come first."""
        pending, results = deque(enumerate(jobs)), {}
        workers = max(min(self.threads, len(jobs)), 1)

        def work() -> None:
            this_thread.crew = self
            self._busy.add(threading.get_ident())
            try:
                with torch_threads(self.threads // workers if self._lends_to_torch else 1):
                    while job := _next(pending):
                        results[job[0]] = function(job[1])
            finally:
                pending.clear()  # after an error or Ctrl-C, the others finish only what they have begun
                self._busy.discard(threading.get_ident())
                this_thread.crew = None

        # Set here first, so that the others find one thread as torch's default, and restore the same.
        with torch_threads(1):
            others = [self._pool.submit(work) for _ in range(workers - 1)]
            try:
                work()
            finally:
                wait(others := [other for other in others if not other.cancel()])
        for other in others:
            other.result()
        return [results[index] for index in range(len(jobs))]


def _next(pending: deque[Job]) -> Job | None:
    try:
        return pending.popleft()
    except IndexError:
        return None
