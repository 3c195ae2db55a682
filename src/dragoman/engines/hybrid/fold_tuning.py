"""Tuning the decoder's weights on the training corpus, where the development pairs are too few for so many."""

import logging
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.kernels import Array
from dragoman.core.threads import in_parallel
from dragoman.engines.hybrid.features.folds import SHARPNESS, split_folds, tables_of
from dragoman.engines.hybrid.features.likelihood import CountedSpec
from dragoman.engines.hybrid.features.spec import TrainingContext
from dragoman.engines.hybrid.features.table import FEATURES
from dragoman.engines.hybrid.system import Hybrid
from dragoman.engines.phrase.translator import share_out
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import count_matches
from dragoman.phrase.decoder import Decoder, SearchSettings, Tables
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.tuning.mert import FEWEST_PAIRS, tune
from dragoman.tuning.weights import flatten, unflatten

logger = logging.getLogger(__name__)

_MOST_WORDS, _WORDS_A_SECOND = 40_000, 1200  # through all the rounds, on one core
_ROUNDS, _BEAM, _NBEST, _SENTENCES_AT_ONCE = 4, 20, 30, 128


class _Batch(NamedTuple):
    tables: Tables
    pairs: AlignedCorpus


def tune_on_folds(context: TrainingContext, hybrid: Hybrid, rounds: int, budget: Budget) -> Hybrid:
    """The decoder's own weights, and those of the counted features in it, which are counted afresh for each fold.

    Any other feature has seen the whole corpus, and is left out. One that was trained for BLEU needs no tuning.
    """
    settings, threads = context.settings, context.cpu.threads
    others = [name for name in settings.applied("decoder") if not isinstance(FEATURES[name], CountedSpec)]
    affordable = _WORDS_A_SECOND * threads * max(budget.seconds_left(), 1)
    batches = _batches(context, int(min(affordable, _MOST_WORDS)))
    if sum(len(batch.pairs.sources) for batch in batches) < FEWEST_PAIRS:
        return hybrid

    def translate(weights: Array) -> NBest:
        listed = in_parallel(partial(_list_batch, weights, settings), batches, threads)
        sizes, values, counts = map(np.concatenate, zip(*listed, strict=True))
        return NBest.of(np.repeat(np.arange(len(sizes)), sizes), values, counts)

    neutral = hybrid.neutral_weights("decoder")
    without_others = replace(hybrid, settings=settings.model_copy(update=dict.fromkeys(others, "off")))
    tuned = without_others.neutral_weights("decoder")
    climbing = settings.model_copy(update={"restarts": 1})  # over so many lists, BLEU has few false summits
    start, free, rounds = [flatten(tuned)], hybrid.free_weights(tuned), min(rounds, _ROUNDS)
    found = tune(
        translate, start, free, climbing, rounds=rounds, seed=context.job.run.seed, threads=threads, budget=budget
    )
    best = max(tried := list(found), key=lambda one: one.bleu)
    logger.info(f"On the training pairs, in folds, tuning took BLEU from {tried[0].bleu:.1f} to {best.bleu:.1f}.")
    trained_for = {
        FEATURES[name].weight_name: [1 / SHARPNESS] * hybrid.features[name].width
        for name in others
        if FEATURES[name].trains_for_bleu
    }
    return hybrid.with_weights("decoder", neutral | unflatten(tuned, best.weights) | trained_for)


def _batches(context: TrainingContext, most_words: int) -> list[_Batch]:
    settings, batches = context.settings, list[_Batch]()
    counted = [spec for name in settings.applied("decoder") if isinstance(spec := FEATURES[name], CountedSpec)]
    for rest, pairs in split_folds(context, most_words):
        tables = tables_of(context, rest)
        tables = replace(tables, features=[spec.count(context, rest) for spec in counted])
        rows = np.arange(len(pairs.sources))
        batches += (_Batch(tables, pairs.take(rows[own])) for own in share_out(len(rows), _SENTENCES_AT_ONCE, 1))
    return batches


def _list_batch(weights: Array, settings: SearchSettings, batch: _Batch) -> tuple[Array, Array, Array]:
    """The sizes of the lists, and their candidates' values and BLEU counts."""
    found = Decoder(batch.tables, weights, settings).search(batch.pairs.sources, _BEAM, _NBEST)
    return np.bincount(found.sentences), found.values, count_matches(found.words, batch.pairs.targets, found.sentences)
