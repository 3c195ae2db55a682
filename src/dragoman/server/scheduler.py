"""One thread translates for all requests. Each batch takes from them in turn, so a long one holds up no other."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from dragoman.core.translator import Translation, Translator
from dragoman.server.errors import too_busy, too_large
from dragoman.server.settings import Limits

Lists = list[list[Translation]]

_SECONDS_A_BATCH = 0.1
_SECONDS_TO_RETURN = 0.002  # for each client that a batch has answered
_FEWEST_CHARACTERS, _MOST_CHARACTERS = 1000, 100_000  # in a full batch
_OVERHEAD = 10  # characters that a text counts for, beyond its own


class Query(NamedTuple):
    """Texts share a batch if they share this."""

    translator: Translator
    n: int
    details: bool


@dataclass(eq=False)
class _Job:
    query: Query
    texts: Sequence[str]
    size: int
    future: Future[Lists] = field(default_factory=Future)
    found: Lists = field(default_factory=list)


class Scheduler:
    def __init__(self, limits: Limits, note_batch: Callable[[int], None]) -> None:
        """`note_batch` is told the number of texts in each."""
        self._limits, self._note_batch = limits, note_batch
        self._jobs, self._changed, self._is_open = deque[_Job](), threading.Condition(), True
        self._budgets: dict[Translator, float] = {}
        self.queued_characters = 0
        self._thread = threading.Thread(target=self._run, name="translating", daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        return self._thread.is_alive()

    def submit(self, query: Query, texts: Sequence[str]) -> Future[Lists]:
        """Cancelling the future drops whatever has not been begun."""
        job, limits = _Job(query, texts, sum(map(len, texts)) + _OVERHEAD * len(texts)), self._limits
        if job.size > limits.queued_characters:
            raise too_large("characters", limits.queued_characters)
        with self._changed:
            is_full = (
                len(self._jobs) >= limits.queued_requests
                or self.queued_characters + job.size > limits.queued_characters
            )
            if is_full or not self._is_open:
                raise too_busy()
            job.future.add_done_callback(lambda _: self._forget(job))
            self._jobs.append(job)
            self.queued_characters += job.size
            self._changed.notify()
        return job.future

    def close(self) -> None:
        with self._changed:
            self._is_open, jobs = False, list(self._jobs)
            self._changed.notify()
        for job in jobs:
            _settle(job.future.set_exception, too_busy())
        self._thread.join()

    def _forget(self, job: _Job) -> None:
        with self._changed:
            self._jobs.remove(job)
            self.queued_characters -= job.size

    def _run(self) -> None:
        while batch := self._next_batch():
            try:
                self._translate(batch)
            except Exception:
                for job, count in batch.items():  # so that one request's text fails no other
                    try:
                        self._translate({job: count})
                    except Exception as error:
                        _settle(job.future.set_exception, error)
            del batch

    def _next_batch(self) -> dict[_Job, int]:
        """How many of its next texts each job gives. The one whose turn it is chooses the query."""
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or not self._is_open)
            if not self._is_open:
                return {}
            query = self._jobs[0].query
            turns, batch = deque(job for job in self._jobs if job.query == query), dict[_Job, int]()
            room = self._budgets.get(query.translator, _FEWEST_CHARACTERS)
            while turns and room > 0:
                job = turns.popleft()
                if (at := len(job.found) + batch.setdefault(job, 0)) < len(job.texts):
                    room -= len(job.texts[at]) + _OVERHEAD
                    batch[job] += 1
                    turns.append(job)
            self._jobs = deque(sorted(self._jobs, key=batch.__contains__))
            return batch

    def _translate(self, batch: dict[_Job, int]) -> None:
        texts = [text for job, count in batch.items() for text in job.texts[len(job.found) : len(job.found) + count]]
        (translator, n, details), started = next(iter(batch)).query, time.monotonic()
        found = iter(translator.nbest(texts, n, details=details))
        # A slow model gets small batches, so that what comes in meanwhile never waits long.
        speed = (sum(map(len, texts)) + _OVERHEAD * len(texts)) / max(time.monotonic() - started, 1e-6)
        self._budgets[translator] = min(max(speed * _SECONDS_A_BATCH, _FEWEST_CHARACTERS), _MOST_CHARACTERS)
        self._note_batch(len(texts))
        for job, count in batch.items():
            job.found += [next(found) for _ in range(count)]
        self._answer([job for job in batch if len(job.found) == len(job.texts)], self._budgets[translator])

    def _answer(self, jobs: Sequence[_Job], budget: float) -> None:
        """Their clients get a moment to ask again. Or they would always miss a batch, and each would be half full."""
        with self._changed:
            expected, seconds = len(self._jobs), min(_SECONDS_TO_RETURN * len(jobs), _SECONDS_A_BATCH / 2)
            for job in jobs:
                _settle(job.future.set_result, job.found)
            self._changed.wait_for(
                lambda: len(self._jobs) >= expected or self.queued_characters >= budget or not self._is_open, seconds
            )


def _settle(method: Callable[..., None], outcome: object) -> None:
    with suppress(InvalidStateError):  # the client has gone
        method(outcome)
