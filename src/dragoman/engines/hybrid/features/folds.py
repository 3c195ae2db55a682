"""N-best lists of the training corpus, as a system that had not seen their sentences would make them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.threads import in_parallel
from dragoman.core.trie import Trie
from dragoman.engines.hybrid.features.spec import TrainingContext
from dragoman.engines.phrase.training import count_tables
from dragoman.engines.phrase.translator import share_out
from dragoman.features.orientations import distinct_turns
from dragoman.metrics.bleu_counts import count_matches, sentence_bleu
from dragoman.phrase.decoder import Decoder, Tables
from dragoman.phrase.expansion.entries import with_guesses
from dragoman.phrase.expansion.guessing import NO_GUESSES
from dragoman.phrase.lexicon import AlignedCorpus

SHARPNESS = 10.0
"""The decoder's weights add up to one, and then the language model's is about a tenth."""
_MOST_WORDS = 500_000  # that are decoded; each takes about a kilobyte in its lists
_LONGEST = 100  # words
_SENTENCES_A_STEP = 32  # of sparse reordering's training
_BATCHES_A_CHECK = 4  # for each thread


class Lists(NamedTuple):
    """For a batch of sentences."""

    offsets: Array
    scores: Array
    """The decoder's, scaled to be about log-probabilities."""
    qualities: Array
    words: Ragged
    turns: Array
    turns_taken: Ragged
    references: Ragged


def split_folds(context: TrainingContext, most_words: int) -> Iterator[tuple[AlignedCorpus, AlignedCorpus]]:
    """For each fold, the rest of the corpus and the pairs to decode. Later folds are left out beyond `most_words`.

    The copies of a source stay together, as translation memories repeat themselves.
    """
    corpus, lengths = context.corpus, context.corpus.sources.lengths
    distinct, numbers = np.unique(Trie.of_rows(corpus.sources)[1], return_inverse=True)
    ranks = np.random.default_rng(context.job.run.seed).permutation(len(distinct))[numbers]
    order, folds = np.argsort(ranks, kind="stable"), ranks * context.settings.folds // len(distinct)
    wanted = order[(np.cumsum(lengths[order]) <= most_words) & (lengths[order] <= _LONGEST)]
    for fold in np.unique(folds[wanted]):
        rest = np.flatnonzero((folds != fold) | (len(distinct) == 1))
        yield corpus.take(rest), corpus.take(wanted[folds[wanted] == fold])


def tables_of(context: TrainingContext, rest: AlignedCorpus) -> Tables:
    """They take the same weights as the whole corpus's, but hold no guesses."""
    tables, _ = count_tables(rest, context.mono, context.settings, context.cpu.threads, quiet=True)
    return with_guesses(tables, NO_GUESSES) if context.phrases.tables.expanded else tables


def decode_folds(context: TrainingContext, budget: Budget) -> list[Lists]:
    """With the weights as they are. If time is short, the later sentences are left out."""
    settings, found = context.settings, list[Lists]()
    for rest, pairs in split_folds(context, _MOST_WORDS):
        for lists in decode(context, Decoder(tables_of(context, rest), context.phrases.weights, settings), pairs):
            found += lists
            if budget.is_spent():
                return found
    return found


def decode(context: TrainingContext, decoder: Decoder, pairs: AlignedCorpus) -> Iterator[list[Lists]]:
    """A few batches at a time."""
    settings, threads = context.settings, context.cpu.threads
    usable = np.flatnonzero(pairs.sources.lengths <= _LONGEST)

    def list_batch(rows: slice) -> Lists:
        sources, references = (side.take(usable[rows]) for side in pairs.sides)
        found = decoder.search(sources, settings.feature_beam, settings.training_nbest)
        offsets = np.searchsorted(found.sentences, np.arange(len(sources) + 1))
        qualities = sentence_bleu(count_matches(found.words, references, found.sentences))
        return Lists(offsets, SHARPNESS * found.totals, qualities, found.words, *distinct_turns(found), references)

    batches, step = share_out(len(usable), _SENTENCES_A_STEP, 1), _BATCHES_A_CHECK * threads
    return (in_parallel(list_batch, batches[start : start + step], threads) for start in range(0, len(batches), step))
