"""Tuning a hybrid's passes in turn, each on what the passes before it give."""

import logging
from collections.abc import Sequence
from itertools import takewhile
from string import digits
from typing import Any, NamedTuple

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.kernels import Array
from dragoman.core.threads import in_parallel
from dragoman.engines.hybrid.features.table import FEATURES
from dragoman.engines.hybrid.folder import System
from dragoman.engines.hybrid.settings import Pass
from dragoman.engines.hybrid.system import BY_ORDER, Hybrid
from dragoman.engines.phrase.pool import FIRST_PASS, ORIGIN
from dragoman.engines.phrase.translator import batches_of
from dragoman.engines.phrase.tuning import Search, affordable, encode_tuned, list_candidates
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu
from dragoman.nn.hardware import torch_threads
from dragoman.phrase.derivations import Derivations
from dragoman.phrase.features import Sources
from dragoman.text.pipeline import Sentence
from dragoman.tuning.mert import FEWEST_PAIRS, tune
from dragoman.tuning.references import count_text_matches
from dragoman.tuning.reranking import Fitted, best_counts, fit_weights
from dragoman.tuning.weights import NamedWeights, feature_names, flatten, unflatten

logger = logging.getLogger(__name__)

_DEFAULT_WEIGHTS = {spec.weight_name.rstrip(digits): spec.default_weight for spec in FEATURES.values()}
"""By the names of the features, less their numbers."""
_DEFAULT_WEIGHTS["Language"] = _DEFAULT_WEIGHTS["RNN"]
_BONUS_FOR_PHRASES = 1000.0
_MOST_ROUNDS = 5  # they begin from tuned weights, and are dear
_COST_OF_FEATURES = 2  # of those rounds, over all the rounds of the plain decoder


class Judged(NamedTuple):
    """Sentences, and the BLEU counts [sentences, any] of some systems' translations of them, by name."""

    sentences: Sequence[Sentence]
    references: Sequence[str]
    counts: dict[System, Array]
    first_pass: Array
    """The counts of the hybrid before it reranks."""


def tune_search(
    hybrid: Hybrid, name: Pass, pairs: list[Pair], *, rounds: int, seed: int, threads: int, budget: Budget
) -> Hybrid:
    """The decoder's pass or the lattices'. The first round has the new features at zero, and so costs little."""
    neutral, settings = hybrid.weights_of(name), hybrid.settings
    free = hybrid.free_weights(neutral)
    # The first pass's score is on a tenth of the others' scale, which would mislead MERT's angles.
    scales = np.concatenate([[0.1 if key == FIRST_PASS else 1.0] * len(own) for key, own in neutral.items()])
    start = flatten(neutral) * scales

    def search(weights: Array) -> Search:
        own = hybrid.with_weights(name, unflatten(neutral, weights / scales))

        def find(sources: Sources) -> tuple[Derivations, Array]:
            found = own.search(sources, None, settings.tuning_nbest)
            return found, (found.values if name == "decoder" else own.values(found)) / scales

        return find

    translate = list_candidates(hybrid.model, affordable(pairs, budget, threads, _COST_OF_FEATURES), threads, search)
    options: dict[str, Any] = {"rounds": min(rounds, _MOST_ROUNDS), "seed": seed, "threads": threads}
    with torch_threads(1):
        if not rounds:
            usual = default_weights(neutral, translate(start).values)
            return hybrid.with_weights(name, unflatten(neutral, usual))
        tried = list(tune(translate, [start], free, settings, **options, budget=budget))
    best = max(tried, key=lambda one: one.bleu)
    logger.info(f"In the {name}, {len(tried)} rounds of tuning took BLEU from {tried[0].bleu:.1f} to {best.bleu:.1f}.")
    return hybrid.with_weights(name, unflatten(neutral, best.weights / scales))


def tune_reranking(
    hybrid: Hybrid, pairs: list[Pair], *, tunes: bool, threads: int, budget: Budget
) -> tuple[Hybrid, Judged]:
    """The counts are the hybrid's, cross-validated, and those of the network if it adds candidates."""
    pairs = [pairs[at] for at in np.random.default_rng(0).permutation(len(pairs))]  # time may run out before the last
    sentences, _, references = zip(*encode_tuned(hybrid.phrases, pairs), strict=True)
    lists, ranks = list_pools(hybrid, sentences, references, threads, budget.portion(0.9))
    neutral = hybrid.neutral_weights("nbest")
    if tunes and lists.sentences >= FEWEST_PAIRS:
        weights, counts = fit_pool(lists, neutral, threads)
        logger.info(f"Reranking scores {bleu(counts.sum(0)):.1f} BLEU on {len(counts):,} pairs, by cross-validation.")
    else:
        counts = best_counts(lists, weights := default_weights(neutral, lists.values))
    listed, first_pass = slice(lists.sentences), best_counts(lists, flatten(neutral))
    judged = Judged(sentences[listed], references[listed], {"hybrid": counts}, first_pass)
    if hybrid.settings.pooled:
        judged.counts["transformer"] = lists.counts[ranks == 0]
    return hybrid.with_weights("nbest", unflatten(neutral, weights)), judged


def fit_pool(lists: NBest, like: NamedWeights, threads: int) -> Fitted:
    """With the network's candidates or without, whichever does better.

    A weak network may judge the decoder's candidates well. But it favours its own, which drives its weight down.
    """
    fitted, names = fit_weights(lists, threads), feature_names(like)
    if ORIGIN not in like:
        return fitted
    decoded = names.index(ORIGIN)
    without = fit_weights(lists.only(lists.values[decoded] > 0), threads)
    without.weights[decoded] = _BONUS_FOR_PHRASES
    return max(fitted, without, key=lambda own: float(bleu(own.counts.sum(axis=0))))


def list_pools(
    hybrid: Hybrid, sentences: Sequence[Sentence], references: Sequence[str], threads: int, budget: Budget
) -> tuple[NBest, Array]:
    """The lists of as many of the first sentences as there is time for, and each candidate's rank by the network."""

    def list_batch(rows: slice) -> tuple[Array, Array, Array, Array] | None:
        if rows.start >= 2 * FEWEST_PAIRS and budget.is_spent():
            return None
        pool, values, _ = hybrid.pool(Sources.of(sentences[rows]), None, 1)
        texts, pretokenized = (entry.text for entry in pool.entries), hybrid.phrases.pipeline.pretokenized
        counts = count_text_matches(pretokenized, texts, references[rows], pool.sentences)
        return pool.sentences + rows.start, values, counts, np.array([entry.rank for entry in pool.entries], float)

    with torch_threads(1):
        batches = takewhile(bool, in_parallel(list_batch, batches_of(sentences, threads), threads))
    *columns, ranks = map(np.concatenate, zip(*batches, strict=True))
    return NBest.of(*columns), ranks


def default_weights(neutral: NamedWeights, values: Array) -> Array:
    """For want of tuning. A bonus for each word makes up for what the new features charge for one on average."""
    added = {
        key: [0.0 if any(own) else _DEFAULT_WEIGHTS.get(key.rstrip(digits), 0.0)] * len(own)
        for key, own in neutral.items()
    }
    if half := len(neutral.get(BY_ORDER, ())) // 2:
        added[BY_ORDER] = [0.0] * half + [_DEFAULT_WEIGHTS["RNN"]] * half
    changes, sums = flatten(added), values.sum(axis=1, dtype=float)
    words = np.argmax([name.startswith("WordPenalty") for name in feature_names(neutral)])
    changes[words] = -(changes @ sums) / min(sums[words], -1)
    # A network favours its own candidates, however weak it is.
    return flatten(neutral | {key: [_BONUS_FOR_PHRASES, 0.0] for key in neutral if key == ORIGIN}) + changes
