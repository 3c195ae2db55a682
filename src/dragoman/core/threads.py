"""A parallel map over a thread pool, for kernels, which hold no GIL."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def parallel_map(function: Callable[[Job], Result], jobs: Iterable[Job], threads: int) -> list[Result]:
    """Return `function(job)` for each of `jobs`, in order, computed by a pool of `threads`.

    After an error or Ctrl-C, only the jobs that have begun are finished.
    """
    jobs = list(jobs)
    if min(threads, len(jobs)) <= 1:
        return list(map(function, jobs))
    failed = threading.Event()  # the caller may wake too late to cancel the jobs that wait

    def attempt(job: Job) -> list[Result]:
        try:
            return [] if failed.is_set() else [function(job)]
        except BaseException:
            failed.set()
            raise

    with ThreadPoolExecutor(threads, "dragoman") as pool:
        return [result for results in pool.map(attempt, jobs) for result in results]
