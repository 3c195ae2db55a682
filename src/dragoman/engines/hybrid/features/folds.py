"""N-best lists of the training corpus, as a system that had not seen their sentences would make them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.threads import parallel_map
from dragoman.core.trie import Trie
from dragoman.engines.hybrid.features.spec import TrainingContext
from dragoman.engines.phrase.training import add_word_forms_and_backoff, estimate_tables
from dragoman.engines.phrase.translator import split_into_batches
from dragoman.features.orientations import distinct_contexts
from dragoman.metrics.bleu_counts import count_matches, sentence_bleu
from dragoman.phrase.decoder import Decoder, Tables
from dragoman.phrase.expansion.entries import with_induced_pairs
from dragoman.phrase.expansion.induction import NO_INDUCED_PAIRS
from dragoman.phrase.lexicon import AlignedCorpus

SHARPNESS = 10.0
"""The factor from the decoder's scores to about log-probabilities.

The decoder's weights add up to one, and then the language model's is about a tenth.
"""
_MAX_DECODED_WORDS = 500_000  # each takes about a kilobyte in its lists
_MAX_SENTENCE_LENGTH = 100  # words
_BATCH_SENTENCES = 32  # a batch is one step of sparse reordering's training
_BATCHES_PER_TIME_CHECK = 4  # for each thread


class NBestBatch(NamedTuple):
    """The n-best lists of a batch of sentences, with what expected BLEU training needs of each candidate."""

    offsets: Array
    """Where each sentence's candidates begin."""
    scores: Array
    """The decoder's scores, times `SHARPNESS`."""
    sentence_bleu: Array
    words: Ragged
    reordering_contexts: Array
    context_ids: Ragged
    """For each candidate, its phrases' rows in `reordering_contexts`."""
    references: Ragged


def split_folds(context: TrainingContext, max_words: int) -> Iterator[tuple[AlignedCorpus, AlignedCorpus]]:
    """Yield for each fold the rest of the corpus, and the pairs to decode. Later folds are cut off at `max_words`.

    The copies of a source stay in one fold, as translation memories repeat themselves.
    """
    corpus = context.corpus
    lengths = corpus.sources.lengths
    distinct, source_ids = np.unique(Trie.from_rows(corpus.sources)[1], return_inverse=True)
    ranks = np.random.default_rng(context.job.run.seed).permutation(len(distinct))[source_ids]
    folds = ranks * context.settings.folds // len(distinct)
    order = np.argsort(ranks, kind="stable")
    to_decode = order[(np.cumsum(lengths[order]) <= max_words) & (lengths[order] <= _MAX_SENTENCE_LENGTH)]
    for fold in np.unique(folds[to_decode]):
        rest = np.flatnonzero((folds != fold) | (len(distinct) == 1))
        yield corpus.take(rest), corpus.take(to_decode[folds[to_decode] == fold])


def build_fold_tables(context: TrainingContext, rest: AlignedCorpus) -> Tables:
    """Count the decoder's tables from `rest`. They take the whole corpus's weights, but are not expanded."""
    further_models = context.phrases.tables.features
    # Up to format 6, the one language model reads the monolingual text too.
    text = rest.targets if further_models else Ragged.concatenate([rest.targets, context.mono])
    manifest = context.phrases.manifest
    tables, lexicon = estimate_tables(rest, text, manifest.settings, context.cpu.threads, quiet=True)
    tables = replace(tables, features=further_models)
    if manifest.guesses:
        tables = with_induced_pairs(tables, NO_INDUCED_PAIRS)
    return add_word_forms_and_backoff(tables, rest, lexicon, context.phrases.pipeline, manifest.settings)


def decode_folds(context: TrainingContext, budget: Budget) -> list[NBestBatch]:
    """Decode each fold with the tables of the others. If time is short, the later sentences are left out."""
    batches: list[NBestBatch] = []
    for rest, pairs in split_folds(context, _MAX_DECODED_WORDS):
        decoder = Decoder(build_fold_tables(context, rest), context.phrases.weights, context.phrases.manifest.settings)
        for new_batches in decode_nbest(context, decoder, pairs):
            batches += new_batches
            if budget.is_spent():
                return batches
        del decoder  # or two folds' tables would be in memory at once
    return batches


def decode_nbest(context: TrainingContext, decoder: Decoder, pairs: AlignedCorpus) -> Iterator[list[NBestBatch]]:
    """Yield the n-best lists of the `pairs` that are not too long, a few batches at a time."""
    settings = context.settings
    threads = context.cpu.threads
    short_enough = np.flatnonzero(pairs.sources.lengths <= _MAX_SENTENCE_LENGTH)

    def decode_batch(rows: slice) -> NBestBatch:
        sources = pairs.sources.take(short_enough[rows])
        references = pairs.targets.take(short_enough[rows])
        derivations = decoder.search(sources, settings.feature_beam, settings.training_nbest)
        contexts, context_ids = distinct_contexts(derivations)
        return NBestBatch(
            offsets=np.searchsorted(derivations.sentences, np.arange(len(sources) + 1)),
            scores=SHARPNESS * derivations.totals,
            sentence_bleu=sentence_bleu(count_matches(derivations.words, references, derivations.sentences)),
            words=derivations.words,
            reordering_contexts=contexts,
            context_ids=context_ids,
            references=references,
        )

    batches = split_into_batches(len(short_enough), _BATCH_SENTENCES, 1)
    step = _BATCHES_PER_TIME_CHECK * threads
    for start in range(0, len(batches), step):
        yield parallel_map(decode_batch, batches[start : start + step], threads)
