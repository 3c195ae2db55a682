"""Keeping the training pairs in a model, as its translation memory."""

import logging
from collections.abc import Sequence

from dragoman.core.corpus import Pair
from dragoman.core.spool import concatenated
from dragoman.data.settings import CleaningSettings
from dragoman.engines.base import TrainingJob
from dragoman.loading.loader import read_own_memory
from dragoman.memory.store import TranslationMemory
from dragoman.store.layout import MEMORY

logger = logging.getLogger(__name__)

MAX_STORED_PAIRS = 2_000_000
"""A memory is held in RAM, and so keeps only the last of more pairs than this."""

_PAIRS_IN_ANY_TIME = 200_000
_PAIRS_PER_BUDGET_SECOND = 2000  # which takes about a twentieth of the time


def store_memory(job: TrainingJob) -> None:
    """Write the memory of a run that has one: its parent's pairs, its own, and those that were held out of them.

    Tuning and scoring leave the held-out pairs out of it. Pairs that the user gave for development never enter it.
    """
    run = job.run
    data = job.data
    path = job.folder / MEMORY
    keeps_memory = run.settings(CleaningSettings).keep_memory
    if keeps_memory is None:
        keeps_memory = job.plan.requested in ("auto", "guided") and not run.overrides.get("whole_lines")
    if not keeps_memory or run.directions:
        path.unlink(missing_ok=True)  # left by a run that stopped before it had stored anything else
        return
    pairs = concatenated([data.training, data.development if data.is_held_out else []])
    pairs = concatenated([_inherited_pairs(job, pairs), pairs])
    count = int(min(max(job.budget.seconds_left() * _PAIRS_PER_BUDGET_SECOND, _PAIRS_IN_ANY_TIME), MAX_STORED_PAIRS))
    if len(pairs) > count:
        logger.warning(f"The model's memory has time or room for only the last {count:,} of {len(pairs):,} pairs.")
    TranslationMemory.of(pairs[-count:], run.direction).write(path)


def _inherited_pairs(job: TrainingJob, new_pairs: Sequence[Pair]) -> list[Pair]:
    """Return the stored pairs of the model given with `--init`, but for the sources that have a new translation."""
    init = job.plan.init
    memory = read_own_memory(init) if init and init.run and init.run.direction.matches(job.run.direction) else None
    if not memory:
        return []
    new_sources = {source for source, _ in concatenated([new_pairs, job.data.development])}
    return [pair for pair in memory.pairs if pair[0] not in new_sources]
