"""The threads of this pool each take whole batches, and help with the others' steps when there is none left."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")

_MAX_SECONDS_OFF_CORE = 0.02  # more than a tick of any system's clock for threads
_REST_SECONDS = 2.0

current_pool: ContextVar["ThreadPool | None"] = ContextVar("pool", default=None)
"""The pool whose job this thread is running, if any."""


class ThreadPool:
    """This thread pool is the calling thread and `threads - 1` others. Several threads may call it at once."""

    def __init__(
        self,
        threads: int,
        torch_threads: Callable[[int], AbstractContextManager[Any]] = nullcontext,
        *,
        lends_to_torch: bool = False,
    ) -> None:
        """Jobs that use torch need its function that sets the intra-op threads. Each then gets one.

        With `lends_to_torch`, threads that have no job become further intra-op threads.
        """
        self.threads = threads
        self._torch_threads = torch_threads
        self._lends_to_torch = lends_to_torch
        self._executor = ThreadPoolExecutor(threads, "dragoman")
        self._helpers_rest_until = 0.0
        self._busy_threads: list[int] = []

    @property
    def idle_count(self) -> int:
        """Return how many threads are free to help with a step."""
        if self._lends_to_torch or time.perf_counter() < self._helpers_rest_until:
            return 0
        return max(self.threads - len(set(self._busy_threads)), 0)

    def run_with_helpers(self, count: int, function: Callable[..., None], *arguments: Any) -> None:
        """Call `function`, and have `count` other threads call it too, without waiting for those.

        If other programs have the cores, the threads mostly wait for each other. Helpers then rest for a while.
        """
        seconds_off_core = time.thread_time() - time.perf_counter()
        try:
            for _ in range(count):
                self._executor.submit(function, *arguments)
        finally:  # even after Ctrl-C, or a helper might go on writing to memory that has been freed
            function(*arguments)
        seconds_off_core += time.perf_counter() - time.thread_time()
        if seconds_off_core > _MAX_SECONDS_OFF_CORE:
            self._helpers_rest_until = time.perf_counter() + _REST_SECONDS

    def overlap(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        """Do as `map` does, for jobs that spend part of their time in Python and call `map` themselves.

        One thread can then run Python while the others are in kernels. One that finds no job left joins theirs.
        """
        if min(self.threads, len(jobs)) <= 1:
            return list(map(function, jobs))

        def work(job: Job) -> Result:
            with self._being_busy():
                return function(job)

        return list(self._executor.map(work, jobs))

    def map(self, function: Callable[[Job], Result], jobs: Sequence[Job]) -> list[Result]:
        """Return the result of `function` for each job. Jobs begin in order, so the longest should come first."""
        queue = deque(enumerate(jobs))
        results: dict[int, Result] = {}
        workers = max(min(self.threads, len(jobs)), 1)

        def work() -> None:
            current_pool.set(self)
            try:
                with self._being_busy(), self._torch_threads(self.threads // workers if self._lends_to_torch else 1):
                    while True:
                        try:
                            index, job = queue.popleft()
                        except IndexError:
                            return
                        results[index] = function(job)
            finally:
                queue.clear()  # after an error or Ctrl-C, the others finish only what they have begun
                current_pool.set(None)

        # Set here first, so that the others find one thread as torch's default, and restore the same.
        with self._torch_threads(1):
            futures = [self._executor.submit(work) for _ in range(workers - 1)]
            try:
                work()
            finally:
                started = [future for future in futures if not future.cancel()]
                wait(started)
        for future in started:
            future.result()
        return [results[index] for index in range(len(jobs))]

    @contextmanager
    def _being_busy(self) -> Iterator[None]:
        self._busy_threads.append(threading.get_ident())
        try:
            yield
        finally:
            self._busy_threads.remove(threading.get_ident())
