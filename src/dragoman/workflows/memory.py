"""Keeping the training pairs in a model as its translation memory, and passing on what its parent has learnt."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

import numpy as np

from dragoman.core.corpus import Corpus, Pair, Unit
from dragoman.core.spool import concatenated, select
from dragoman.data.cleaning.basic import is_too_long
from dragoman.data.dataset import Dataset
from dragoman.data.settings import CleaningSettings
from dragoman.engines.base import TrainingJob, TrainingPlan
from dragoman.formats.languages import Direction
from dragoman.loading.loader import read_own_memory
from dragoman.memory.records import text_key
from dragoman.memory.store import TranslationMemory
from dragoman.store.layout import MEMORY
from dragoman.store.learnt import open_learnt
from dragoman.store.manifest import Run

logger = logging.getLogger(__name__)

MAX_STORED_PAIRS = 2_000_000
"""A memory is held in RAM, and so keeps only the last of more pairs than this."""

_PAIRS_IN_ANY_TIME = 200_000
_PAIRS_PER_BUDGET_SECOND = 2000  # which takes about a twentieth of the time


def store_memory(job: TrainingJob, corpora: Sequence[Corpus]) -> None:
    """Write the memory of a run that has one: its parent's units, and those of its `corpora` that cleaning has kept.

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
    inherited = _inherited_units(job, pairs)
    count = int(min(max(job.budget.seconds_left() * _PAIRS_PER_BUDGET_SECOND, _PAIRS_IN_ANY_TIME), MAX_STORED_PAIRS))
    if len(inherited) + len(pairs) > count:
        total = len(inherited) + len(pairs)
        logger.warning(f"The model's memory has time or room for only the last {count:,} of {total:,} pairs.")
        inherited = inherited[min(total - count, len(inherited)) :]
    TranslationMemory.of(chain(inherited, _as_written(pairs[-count:], corpora)), run.direction).write(path)


def inherit_learnt(plan: TrainingPlan, run: Run, folder: Path) -> None:
    """Give a new run the pairs that the model of `--init` has learnt, so that they go on coming back as they are."""
    if open_learnt(folder, run, run.direction).units(only_inherited=True):  # this run stopped before it stored more
        return
    parent = plan.init
    if not parent or not parent.run:
        return
    for direction in run.trained:
        for offered in filter(direction.matches, parent.run.offered):
            open_learnt(folder, run, direction).add(
                open_learnt(parent.path, parent.run, offered).units(), is_inherited=True
            )


def with_learnt_pairs(data: Dataset, run: Run, folder: Path, direction: Direction | None = None) -> Dataset:
    """Add the inherited pairs to the training data, in place of any older translations of their sources."""
    max_words = run.settings(CleaningSettings).max_words
    direction = direction or run.direction
    units = open_learnt(folder, run, direction).units(only_inherited=True) if direction in run.trained else []
    pairs = dict.fromkeys((text_key(unit.source), text_key(unit.target)) for unit in units)
    learnt = [pair for pair in pairs if not is_too_long(pair, max_words)]
    others = {other: with_learnt_pairs(dataset, run, folder, other) for other, dataset in data.others.items()}
    if not learnt:
        return replace(data, others=others)
    logger.info(f"Training on the {len(learnt):,} pairs that {run.init} has learnt, too.")
    corrected = {source for source, _ in learnt}
    kept = select(data.training, np.flatnonzero([source not in corrected for source, _ in data.training]))
    development = [pair for pair in data.development if pair[0] not in corrected] or data.development
    return replace(data, training=concatenated([kept, learnt]), development=development, others=others)


def _as_written(pairs: Sequence[Pair], corpora: Sequence[Corpus]) -> Iterator[Unit | Pair]:
    """Yield the units behind cleaned `pairs`, as they were written, and then the pairs that cleaning made."""
    is_found = dict.fromkeys(map(hash, pairs), False)
    for unit in chain.from_iterable(corpus.units() for corpus in corpora):
        if (digest := hash((text_key(unit.source), text_key(unit.target)))) in is_found:
            is_found[digest] = True
            yield unit
    yield from (pair for pair in pairs if not is_found[hash(pair)])


def _inherited_units(job: TrainingJob, new_pairs: Sequence[Pair]) -> list[Unit]:
    """Return the stored units of the model given with `--init`, but for the sources that have a new translation."""
    init = job.plan.init
    memory = read_own_memory(init) if init and init.run and init.run.direction.matches(job.run.direction) else None
    if not memory:
        return []
    new_sources = {source for source, _ in concatenated([new_pairs, job.data.development])}
    return [unit for unit in memory.units() if text_key(unit.source) not in new_sources]
