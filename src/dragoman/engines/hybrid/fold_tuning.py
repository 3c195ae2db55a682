"""Tuning on folds of the training corpus, where the development pairs are too few for the decoder's weights."""

import logging
from dataclasses import replace
from functools import partial

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.kernels import Array
from dragoman.core.threads import parallel_map
from dragoman.engines.hybrid.features.folds import build_fold_tables, split_folds
from dragoman.engines.hybrid.features.likelihood import NgramSpec
from dragoman.engines.hybrid.features.spec import TrainingContext
from dragoman.engines.hybrid.features.table import FEATURES
from dragoman.engines.hybrid.system import Hybrid
from dragoman.engines.phrase.translator import split_into_batches
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import count_matches
from dragoman.phrase.decoder import Decoder, Tables
from dragoman.phrase.lexicon import AlignedCorpus
from dragoman.text.tokenizer import detokenize
from dragoman.tuning.metric import describe_counts
from dragoman.tuning.rounds import best_round, run_tuning
from dragoman.tuning.settings import MIN_TUNING_PAIRS
from dragoman.tuning.weights import flatten, unflatten

logger = logging.getLogger(__name__)

_MAX_WORDS = 40_000
_WORDS_PER_SECOND = 1200  # through all the rounds, on one core
_MAX_ROUNDS = 4
_BEAM = 20
_NBEST = 30
_BATCH_SENTENCES = 128

_Batch = tuple[Tables, AlignedCorpus]
"""Some pairs of a fold, after the tables that were counted without that fold."""


def tune_on_folds(context: TrainingContext, hybrid: Hybrid, rounds: int, budget: Budget) -> Hybrid:
    """Tune the decoder's own weights and those of its n-gram features, which are estimated afresh for each fold.

    Any other feature has seen the whole corpus, and is left out. One that was trained for BLEU needs no tuning.
    """
    settings = context.settings
    threads = context.cpu.threads
    left_out = [name for name in settings.features_in("decoder") if not isinstance(FEATURES[name], NgramSpec)]
    affordable_words = _WORDS_PER_SECOND * threads * max(budget.seconds_left(), 1)
    batches = _make_batches(context, int(min(affordable_words, _MAX_WORDS)))
    if sum(len(pairs.sources) for _, pairs in batches) < MIN_TUNING_PAIRS:
        return hybrid

    def translate(weights: Array) -> NBest:
        decoded = parallel_map(partial(_decode_batch, hybrid, weights), batches, threads)
        list_sizes, values, counts = map(np.concatenate, zip(*decoded, strict=True))
        return NBest.of(np.repeat(np.arange(len(list_sizes)), list_sizes), values, counts)

    reduced = replace(hybrid, settings=settings.model_copy(update=dict.fromkeys(left_out, "off")))
    initial_weights = reduced.neutral_weights("decoder")
    mert_settings = settings.model_copy(update={"restarts": 1})  # over so many lists, BLEU has few local optima
    results = list(
        run_tuning(
            translate,
            [flatten(initial_weights)],
            hybrid.tunable_mask(initial_weights),
            mert_settings,
            rounds=min(rounds, _MAX_ROUNDS),
            seed=context.job.run.seed,
            threads=threads,
            metric=hybrid.metric,
            budget=budget,
        )
    )
    best = best_round(results)
    before, after = (describe_counts(result.counts) for result in (results[0], best))
    logger.info(f"On the training pairs, in folds, tuning went from {before} to {after}.")
    weights = (
        hybrid.neutral_weights("decoder") | unflatten(initial_weights, best.weights) | hybrid.trained_weights("decoder")
    )
    return hybrid.with_weights("decoder", weights)


def _make_batches(context: TrainingContext, max_words: int) -> list[_Batch]:
    specs = [FEATURES[name] for name in context.settings.features_in("decoder")]
    ngram_specs = [spec for spec in specs if isinstance(spec, NgramSpec)]
    batches = []
    for rest, pairs in split_folds(context, max_words):
        tables = build_fold_tables(context, rest)
        tables = replace(
            tables, features=[*tables.features, *(spec.estimate_model(context, rest) for spec in ngram_specs)]
        )
        rows = np.arange(len(pairs.sources))
        for batch_rows in split_into_batches(len(rows), _BATCH_SENTENCES, 1):
            batches.append((tables, pairs.take(rows[batch_rows])))
    return batches


def _decode_batch(hybrid: Hybrid, weights: Array, batch: _Batch) -> tuple[Array, Array, Array]:
    """Return the sizes of a batch's n-best lists, and their candidates' feature values and counts."""
    tables, pairs = batch
    derivations = Decoder(tables, weights, hybrid.phrases.manifest.settings).search(pairs.sources, _BEAM, _NBEST)
    if hybrid.metric.name == "bleu":
        counts = count_matches(derivations.words, pairs.targets, derivations.sentences)
    else:
        spell = hybrid.phrases.pipeline.vocabulary.decode
        texts, references = (
            map(detokenize, map(spell, side.to_lists())) for side in (derivations.words, pairs.targets)
        )
        counts = hybrid.metric.count(texts, references, derivations.sentences)
    return np.bincount(derivations.sentences), derivations.values, counts
