"""Dynamic batching. One thread translates for all requests in turn, so that a long one holds up no other."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

from dragoman.core.translator import Translation, Translator
from dragoman.server.errors import too_busy, too_large
from dragoman.server.limits import Limits
from dragoman.server.pieces import MAX_PIECE_LENGTH

NBestLists = list[list[Translation]]

_SECONDS_A_BATCH = 0.1
_SECONDS_TO_RETURN = 0.002  # for each client that a batch has answered
_SECONDS_TO_DOUBLE = 0.25  # of translating, for a budget to double

# Costs and budgets are in characters.
_COST_PER_TEXT = 10
_MIN_BUDGET = 100  # about a tenth of a second's work for a slow hybrid
_MAX_BUDGET = 100_000
_SHORT_JOB_COST = 250
_MIN_SHORT_JOBS_BUDGET = 1000  # Short jobs would wait for each other anyway, and are done sooner in one batch.


class Query(NamedTuple):
    """A query is how texts are to be translated. Texts can share a batch if they share it."""

    translator: Translator
    n: int
    details: bool


@dataclass(eq=False)
class _Job:
    query: Query
    texts: Sequence[str]
    characters: int
    future: Future[NBestLists] = field(default_factory=Future)
    nbest_lists: NBestLists = field(default_factory=list)

    @property
    def is_short(self) -> bool:
        return self.characters + _COST_PER_TEXT * len(self.texts) <= _SHORT_JOB_COST


_Batch = dict[_Job, list[str]]


class Scheduler:
    """The scheduler queues jobs, and batches their texts within a budget that follows the translator's speed."""

    def __init__(self, limits: Limits, note_batch: Callable[[int], None]) -> None:
        """Start the translating thread. `note_batch` is told the number of texts in each batch."""
        self.queued_characters = 0
        self._limits = limits
        self._note_batch = note_batch
        self._jobs = deque[_Job]()
        self._changed = threading.Condition()
        self._is_open = True
        # A translator that follows a client's glossary is dropped in time, and its budgets go with it.
        self._budgets = WeakKeyDictionary[Translator, dict[tuple[int, bool], float]]()
        self._thread = threading.Thread(target=self._run, name="translating", daemon=True)
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        """Whether the translating thread still runs."""
        return self._thread.is_alive()

    def max_piece_length(self, query: Query) -> int:
        """Return the length of a text that would take the time of about two batches."""
        return min(2 * int(self._budget(query)), MAX_PIECE_LENGTH)

    def submit(self, query: Query, texts: Sequence[str], *, is_continuation: bool = False) -> Future[NBestLists]:
        """Queue a job. Cancelling the future drops the texts that have not been begun.

        A full queue does not refuse the continuation of a request, since the work that is done would be lost.
        """
        job = _Job(query, texts, sum(map(len, texts)))
        if job.characters > self._limits.queued_characters:
            raise too_large("characters", self._limits.queued_characters)
        if not texts:
            job.future.set_result([])
            return job.future
        with self._changed:
            is_full = (
                len(self._jobs) >= self._limits.queued_requests
                or self.queued_characters + job.characters > self._limits.queued_characters
            )
            if not self._is_open or (is_full and not is_continuation):
                raise too_busy()
            job.future.add_done_callback(lambda _: self._remove(job))
            self._jobs.append(job)
            self.queued_characters += job.characters
            self._changed.notify()
        return job.future

    def close(self) -> None:
        """Refuse the jobs that wait, and end the thread."""
        with self._changed:
            self._is_open = False
            jobs = list(self._jobs)
            self._changed.notify()
        for job in jobs:
            _settle(job.future.set_exception, too_busy())
        self._thread.join()

    def _budget(self, query: Query) -> float:
        """A translator is taken to be slow until it has shown otherwise."""
        return self._budgets.get(query.translator, {}).get((query.n, query.details), _MIN_BUDGET)

    def _remove(self, job: _Job) -> None:
        with self._changed:
            self._jobs.remove(job)
            self.queued_characters -= job.characters

    def _run(self) -> None:
        while batch := self._next_batch():
            try:
                self._translate(batch)
            except Exception:
                self._translate_separately(batch)
            with self._changed:  # Jobs that came in meanwhile go before those that have just had their turn.
                self._jobs = deque(sorted(self._jobs, key=batch.__contains__))
            del batch  # Its texts are not to be kept while the thread waits.

    def _next_batch(self) -> _Batch:
        """Take a text from each job in turn while the budget lasts. The first chooses the query, and always fits."""
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or not self._is_open)
            if not self._is_open:
                return {}
            query = self._jobs[0].query
            turns = deque(job for job in self._jobs if job.query == query)
        budget = self._budget(query)
        batch: _Batch = {}
        batch_cost = 0
        while turns:
            job = turns.popleft()
            position = len(job.nbest_lists) + len(batch.get(job, ()))
            if position == len(job.texts):
                continue
            cost = len(job.texts[position]) + _COST_PER_TEXT
            allowed_cost = max(budget, _MIN_SHORT_JOBS_BUDGET) if job.is_short else budget
            if not batch or batch_cost + cost <= allowed_cost:
                batch.setdefault(job, []).append(job.texts[position])
                batch_cost += cost
                turns.append(job)
        return batch

    def _translate(self, batch: _Batch) -> None:
        query = next(iter(batch)).query
        texts = [text for job_texts in batch.values() for text in job_texts]
        started = time.monotonic()
        nbest_lists = iter(query.translator.nbest(texts, query.n, details=query.details))
        seconds = time.monotonic() - started
        cost = sum(map(len, texts)) + _COST_PER_TEXT * len(texts)
        budget = _adjust_budget(self._budget(query), cost, seconds)
        self._budgets.setdefault(query.translator, {})[query.n, query.details] = budget
        self._note_batch(len(texts))
        for job, job_texts in batch.items():
            job.nbest_lists += [next(nbest_lists) for _ in job_texts]
        self._answer([job for job in batch if len(job.nbest_lists) == len(job.texts)], budget)

    def _translate_separately(self, batch: _Batch) -> None:
        """Retry a failed batch job by job, so that one request's text fails no other."""
        for job, texts in batch.items():
            try:
                self._translate({job: texts})
            except Exception as error:
                _settle(job.future.set_exception, error)

    def _answer(self, finished: Sequence[_Job], budget: float) -> None:
        """Answer finished jobs. Their clients get a moment to ask again, or they would miss every other batch."""
        full_batch = max(budget, _MIN_SHORT_JOBS_BUDGET)
        timeout = min(_SECONDS_TO_RETURN * len(finished), _SECONDS_A_BATCH / 2)
        with self._changed:
            expected_jobs = len(self._jobs)
            for job in finished:
                _settle(job.future.set_result, job.nbest_lists)
            self._changed.wait_for(
                lambda: len(self._jobs) >= expected_jobs or self.queued_characters >= full_batch or not self._is_open,
                timeout,
            )


def _adjust_budget(budget: float, cost: int, seconds: float) -> float:
    """Return the budget after a batch of `cost` took `seconds`. It falls at once, but rises only with the time spent.

    Text that is merely copied, such as addresses or a memory's matches, takes no time. If that raised the budget at
    once, the next batch of prose would take minutes.
    """
    affordable = cost * _SECONDS_A_BATCH / max(seconds, 1e-6)
    if seconds > _SECONDS_A_BATCH:
        return min(max(affordable, _MIN_BUDGET), _MAX_BUDGET)
    grown = budget * 2 ** (seconds / _SECONDS_TO_DOUBLE)
    return max(budget, min(affordable, grown, _MAX_BUDGET))


def _settle(set_outcome: Callable[..., None], outcome: object) -> None:
    with suppress(InvalidStateError):  # The client has left, and the future is cancelled.
        set_outcome(outcome)
