"""The threads of this pool each take whole batches, and help with the others' steps when there is none left."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from typing import Any, TypeVar

from dragoman.nn.hardware import torch_threads
from dragoman.nn.packed.buffers import BufferPool

Job = TypeVar("Job")
Result = TypeVar("Result")

current_pool: ContextVar["ThreadPool | None"] = ContextVar("pool", default=None)
"""The pool whose job this thread is running, if any."""


class ThreadPool:
    """This thread pool is the calling thread and `threads - 1` others. Several threads may call it at once."""

    def __init__(self, threads: int, *, lends_to_torch: bool = False) -> None:
        """With `lends_to_torch`, threads that have no job become torch's intra-op threads instead."""
        self.threads = threads
        self.buffers = BufferPool()
        self._lends_to_torch = lends_to_torch
        self._executor = ThreadPoolExecutor(max(threads - 1, 1), "dragoman")
        self._busy_threads: set[int] = set()

    @property
    def idle_count(self) -> int:
        """Return how many threads are free to help with a step."""
        return 0 if self._lends_to_torch else max(self.threads - len(self._busy_threads), 0)

    def start_helpers(self, count: int, function: Callable[..., None], *arguments: Any) -> None:
        """Have `count` threads call `function`, without waiting for them."""
        for _ in range(count):
            self._executor.submit(function, *arguments)

    def map(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        """Return the result of `function` for each job. Jobs begin in order, so the longest should come first."""
        queue = deque(enumerate(jobs))
        results: dict[int, Result] = {}
        workers = max(min(self.threads, len(jobs)), 1)

        def work() -> None:
            current_pool.set(self)
            self._busy_threads.add(threading.get_ident())
            try:
                with torch_threads(self.threads // workers if self._lends_to_torch else 1):
                    while True:
                        try:
                            index, job = queue.popleft()
                        except IndexError:
                            return
                        results[index] = function(job)
            finally:
                queue.clear()  # after an error or Ctrl-C, the others finish only what they have begun
                self._busy_threads.discard(threading.get_ident())
                current_pool.set(None)

        # Set here first, so that the others find one thread as torch's default, and restore the same.
        with torch_threads(1):
            futures = [self._executor.submit(work) for _ in range(workers - 1)]
            try:
                work()
            finally:
                started = [future for future in futures if not future.cancel()]
                wait(started)
        for future in started:
            future.result()
        return [results[index] for index in range(len(jobs))]
