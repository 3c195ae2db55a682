"""Beam search on a packed Transformer, with continuous batching: a finished sentence makes room for the next.

A batch with rows to spare spends them on drafts, as speculative decoding does (Leviathan et al. 2023). Where search
then takes the drafted tokens, it moves on by several for one step of the network. The result is the same either way.
"""

import math
from collections import deque
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.translator import Progress
from dragoman.inference.batch import Batch, BatchPool
from dragoman.inference.output import OutputLayer
from dragoman.inference.search_kernels import (
    FINISHED,
    NODE,
    NODES_USED,
    NONE,
    OPEN,
    SENTENCE,
    Beams,
    Job,
    advance,
    list_rows,
)
from dragoman.nn.packed.thread_pool import ThreadPool
from dragoman.nn.packed.tile import TILE_ROWS
from dragoman.search.beam_kernels import EXTENSION, BeamOptions, Hypothesis
from dragoman.search.guard_rules import GuardRules
from dragoman.search.guidance import Guidance

MIN_ROWS_PER_THREAD = 24  # fewer are not worth reading the weights twice for
_REFILLED_SHARE = 0.25  # of a batch's slots; fewer sentences would not keep the encoder busy
_SOURCE_TOKENS_PER_SLOT = 64  # so that the memory needed does not depend on what the input holds


class SearchTask(NamedTuple):
    """The sentences of one call, and how to search for their translations."""

    sources: Ragged
    max_lengths: Ints
    options: BeamOptions
    rules: GuardRules
    output: OutputLayer
    batch_size: int
    """The most sentences that a thread has at a time."""
    extra_tokens: Callable[[Ints], Iterable[Ints]] | None = None
    """Gives the extra tokens of the sentences at some rows, if `output` has any."""
    guidance: Guidance | None = None
    drafts: bool = True

    def take(self, rows: Ints) -> "SearchTask":
        """Return the task for some of the sentences, which has no extra tokens."""
        guidance = self.guidance and self.guidance.take(rows.tolist())
        return self._replace(sources=self.sources.take(rows), max_lengths=self.max_lengths[rows], guidance=guidance)


def beam_search(
    batches: BatchPool, threads: ThreadPool, task: SearchTask, progress: Progress | None = None
) -> list[list[Hypothesis]]:
    """Return the best finished hypotheses of each source, the best first. They do not depend on the other sources."""
    options = task.options
    count = len(task.sources)
    kept = 1 if options.nbest == 1 else 2 * options.beam  # several may read the same
    finished = np.zeros((count, kept), FINISHED)
    finished["score"] = -np.inf
    offsets = np.append(0, np.cumsum(kept * task.max_lengths))
    tokens = np.empty(offsets[-1], np.int32)
    job = Job(options, task.rules, task.rules.licences(task.sources), task.max_lengths, finished, tokens, offsets)
    queue = deque(np.argsort(-task.sources.lengths, kind="stable").tolist())
    workers = min(threads.threads, count, math.ceil(count * options.beam / MIN_ROWS_PER_THREAD))
    done = [0] * workers

    def work(worker: int) -> None:
        try:
            with batches.borrow() as batch:
                search = _Search(batch, task, job, min(task.batch_size, math.ceil(count / workers)))
                while search.refill(queue):
                    if newly_done := search.step():
                        done[worker] += newly_done
                        if progress:
                            progress(sum(done) / count)
        except BaseException:
            queue.clear()  # after an error or Ctrl-C, the others finish only what they have begun
            raise

    threads.map(work, range(workers))
    results = []
    for start, max_length, entries in zip(offsets.tolist(), task.max_lengths.tolist(), finished.tolist(), strict=False):
        hypotheses = [
            Hypothesis(tokens[start + place * max_length :][:length].tolist(), total, score)
            for place, (total, length, score) in enumerate(entries)
            if score > -math.inf
        ]
        results.append(sorted(hypotheses, key=lambda hypothesis: -hypothesis.score))
    return results


class _Search:
    """One thread's share of a task."""

    def __init__(self, batch: Batch, task: SearchTask, job: Job, slot_count: int) -> None:
        beam = task.options.beam
        network = batch.network
        self._batch = batch
        self._task = task
        self._job = job
        self._source_lengths = task.sources.lengths + 1
        self._first_tokens = np.array(network.first_tokens, np.int32)
        self._guidance = task.guidance.pack(network.shape.target_tokens) if task.guidance else None
        # One tile of rows costs little more than one row, while a matmul waits for a large network's weights.
        self._spare_rows = TILE_ROWS if task.drafts else 0
        self._max_rows = max(slot_count * beam, self._spare_rows) + slot_count * (len(self._first_tokens) - 1)
        self._busy_count = 0
        longest_source = int(self._source_lengths.max())
        source_capacity = max(slot_count * _SOURCE_TOKENS_PER_SLOT, longest_source)
        self._source_owners = np.zeros(source_capacity, np.int64)
        """For each entry of the sources' cache, one more than the slot that it was last given to."""
        length = max(longest_source, int(task.max_lengths.max()) + len(self._first_tokens))
        batch.reserve(rows=self._max_rows, length=length, sources=source_capacity)
        slots = np.zeros(slot_count, SENTENCE)
        slots["index"] = NONE
        self._beams = Beams(
            slots=slots,
            hypotheses=np.empty((slot_count, beam), OPEN),
            finished_scores=np.empty((slot_count, beam)),
            extra_tokens=np.empty((slot_count, task.output.extra_count), np.int32),
            columns=task.output.copy_columns(),
            nodes=np.empty(len(batch.targets.parents), NODE),
            parents=batch.targets.parents,
            counters=np.array([NONE, 0], np.int32),
            rows=batch.rows,
            extensions=np.empty(beam, EXTENSION),
            successors=np.empty(beam, OPEN),
            eos_totals=np.empty(beam, np.float32),
            prefix=np.empty(length, np.int32),
            forbidden=np.empty(task.rules.max_forbidden, np.int64),
        )

    def refill(self, queue: deque[int]) -> bool:
        """Begin further sentences if there is room for enough of them. Tell whether any is under way."""
        slots = self._beams.slots
        if queue and self._busy_count <= (1 - _REFILLED_SHARE) * len(slots):
            is_free = slots["index"] == NONE
            free_entries = np.flatnonzero(np.append(True, is_free)[self._source_owners])
            if rows := self._take(queue, len(slots) - self._busy_count, len(free_entries)):
                self._begin(np.array(rows), np.flatnonzero(is_free)[: len(rows)], free_entries)
        return self._busy_count > 0

    def step(self) -> int:
        """Run the network once, and return how many sentences are done by it."""
        batch = self._batch
        needed = int(self._beams.counters[NODES_USED]) + 3 * self._max_rows
        if needed > len(self._beams.nodes):
            batch.reserve(targets=needed)
            nodes = np.resize(self._beams.nodes, len(batch.targets.parents)).view(NODE)
            self._beams = self._beams._replace(nodes=nodes, parents=batch.targets.parents)
        row_count = list_rows(self._job, self._beams, self._first_tokens, self._guidance, self._spare_rows)
        done = advance(self._job, self._beams, batch.step(row_count, self._task.output), self._guidance)
        self._busy_count -= done
        return done

    def _take(self, queue: deque[int], max_count: int, max_tokens: int) -> list[int]:
        """Take from the queue as many sentences as fit."""
        rows: list[int] = []
        while len(rows) < max_count:
            try:
                row = queue.popleft()
            except IndexError:  # another thread may have emptied it since any check
                break
            max_tokens -= self._source_lengths[row]
            if max_tokens < 0:
                queue.appendleft(row)
                break
            rows.append(row)
        return rows

    def _begin(self, rows: Ints, free_slots: Ints, free_entries: Ints) -> None:
        task = self._task
        lengths = self._source_lengths[rows]
        entries = free_entries[: lengths.sum()]
        self._source_owners[free_entries] = 0
        self._source_owners[entries] = free_slots.repeat(lengths) + 1
        sentences = np.zeros(len(rows), SENTENCE)
        sentences["index"] = rows
        sentences["source_end"] = self._batch.encode(task.sources.take(rows), entries)
        sentences["source_length"] = lengths
        self._beams.slots[free_slots] = sentences
        self._busy_count += len(rows)
        if task.extra_tokens:
            for slot, tokens in zip(free_slots, task.extra_tokens(rows), strict=True):
                self._beams.extra_tokens[slot] = task.output.fill_extras(tokens)
                task.output.gather_extras(self._beams.extra_tokens[slot], self._batch.extra_panels(task.output)[slot])
