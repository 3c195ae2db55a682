"""Tuning a hybrid's passes in turn, each on what the passes before it give."""

import logging
from collections.abc import Sequence
from itertools import takewhile
from string import digits
from typing import NamedTuple

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.kernels import Array
from dragoman.core.threads import parallel_map
from dragoman.engines.hybrid.features.table import FEATURES
from dragoman.engines.hybrid.folder import System
from dragoman.engines.hybrid.settings import Pass
from dragoman.engines.hybrid.system import BY_ORDER, Hybrid
from dragoman.engines.phrase.pool import FIRST_PASS, ORIGIN
from dragoman.engines.phrase.translator import batch_sentences
from dragoman.engines.phrase.tuning import NBestSearch, affordable_pairs, encode_tuning_pairs, nbest_generator
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu
from dragoman.nn.hardware import torch_threads
from dragoman.phrase.derivations import Derivations
from dragoman.phrase.features import Sources
from dragoman.text.pipeline import Sentence
from dragoman.tuning.metric import Score, describe_counts
from dragoman.tuning.reranking import FittedWeights, fit_weights, one_best_counts
from dragoman.tuning.rounds import best_round, run_tuning
from dragoman.tuning.settings import MIN_TUNING_PAIRS
from dragoman.tuning.weights import NamedWeights, feature_names, flatten, unflatten

logger = logging.getLogger(__name__)

_DEFAULT_WEIGHTS = {spec.weight_name.rstrip(digits): spec.default_weight for spec in FEATURES.values()}
"""The default weight of each feature, by its name less its number."""
_DEFAULT_WEIGHTS["Language"] = _DEFAULT_WEIGHTS["RNN"]
_DECODER_CANDIDATE_BONUS = 1000.0  # large enough to rule out the candidates that only the network found
_MAX_ROUNDS = 5  # they begin from tuned weights, and are expensive
_RELATIVE_COST = 2  # of those rounds, over all the rounds of the plain decoder


class SystemComparison(NamedTuple):
    """Development sentences, and the counts [sentences, statistics] of some systems' translations of them."""

    sentences: Sequence[Sentence]
    references: Sequence[str]
    counts: dict[System, Array]
    before_reranking: Array
    """The counts of the hybrid without its n-best pass."""


def tune_search(
    hybrid: Hybrid, pass_name: Pass, pairs: list[Pair], *, rounds: int, seed: int, threads: int, budget: Budget
) -> Hybrid:
    """Tune the decoder's pass or the lattices'. With no `rounds`, give it default weights.

    The first round has the new features' weights at zero, and so costs little.
    """
    initial = hybrid.weights_of(pass_name)
    # The first pass's score is on a tenth of the others' scale, which would mislead MERT's angles.
    scales = np.array([0.1 if name == FIRST_PASS else 1.0 for name in feature_names(initial)])
    start = flatten(initial) * scales

    def search_with(weights: Array) -> NBestSearch:
        weighted = hybrid.with_weights(pass_name, unflatten(initial, weights / scales))

        def search(sources: Sources) -> tuple[Derivations, Array]:
            derivations = weighted.search(sources, None, hybrid.settings.tuning_nbest)
            values = derivations.values if pass_name == "decoder" else weighted.feature_values(derivations)
            return derivations, values / scales

        return search

    metric = hybrid.metric
    pairs = affordable_pairs(pairs, budget, threads, _RELATIVE_COST)
    translate = nbest_generator(hybrid.model, pairs, metric, threads, search_with)
    with torch_threads(1):
        if not rounds:
            defaults = default_weights(initial, translate(start).values)
            return hybrid.with_weights(pass_name, unflatten(initial, defaults))
        tunable = hybrid.tunable_mask(initial)
        rounds = min(rounds, _MAX_ROUNDS)
        results = list(
            run_tuning(
                translate,
                [start],
                tunable,
                hybrid.settings,
                rounds=rounds,
                seed=seed,
                threads=threads,
                metric=metric,
                budget=budget,
            )
        )
    best = best_round(results)
    before, after = (describe_counts(result.counts) for result in (results[0], best))
    logger.info(f"In the {pass_name}, {len(results)} rounds of tuning went from {before} to {after}.")
    return hybrid.with_weights(pass_name, unflatten(initial, best.weights / scales))


def tune_reranking(
    hybrid: Hybrid, pairs: list[Pair], *, tunes: bool, threads: int, budget: Budget
) -> tuple[Hybrid, SystemComparison]:
    """Fit the weights of the n-best pass, or unless it `tunes`, give it default ones.

    The comparison has the hybrid's counts, cross-validated, and those of the network if it adds candidates.
    """
    order = np.random.default_rng(0).permutation(len(pairs))  # time may run out before the last
    sentences, _, references = zip(*encode_tuning_pairs(hybrid.phrases, [pairs[index] for index in order]), strict=True)
    lists, network_ranks = _decode_pools(hybrid, sentences, references, threads, budget.portion(0.9))
    neutral = hybrid.neutral_weights("nbest")
    if tunes and lists.sentence_count >= MIN_TUNING_PAIRS:
        weights, counts = fit_pool_weights(lists, neutral, threads, hybrid.metric)
        logger.info(f"Reranking scores {describe_counts(counts.sum(0))} on {len(counts):,} pairs, by cross-validation.")
    else:
        weights = default_weights(neutral, lists.values)
        counts = one_best_counts(lists, weights)
    comparison = SystemComparison(
        sentences=sentences[: lists.sentence_count],
        references=references[: lists.sentence_count],
        counts={"hybrid": counts},
        before_reranking=one_best_counts(lists, flatten(neutral)),
    )
    if hybrid.settings.pooled:
        comparison.counts["transformer"] = lists.counts[network_ranks == 0]
    return hybrid.with_weights("nbest", unflatten(neutral, weights)), comparison


def fit_pool_weights(lists: NBest, layout: NamedWeights, threads: int, metric: Score = bleu) -> FittedWeights:
    """Fit reranking weights with the network's candidates and without, and return whichever does better.

    A weak network may score the decoder's candidates well. But it favours its own, which drives its weight down.
    """
    with_network = fit_weights(lists, threads, metric)
    if ORIGIN not in layout:
        return with_network
    from_decoder = feature_names(layout).index(ORIGIN)
    decoder_only = fit_weights(lists.filter(lists.values[from_decoder] > 0), threads, metric)
    decoder_only.weights[from_decoder] = _DECODER_CANDIDATE_BONUS
    return max(with_network, decoder_only, key=lambda fitted: float(metric(fitted.counts.sum(axis=0))))


def _decode_pools(
    hybrid: Hybrid, sentences: Sequence[Sentence], references: Sequence[str], threads: int, budget: Budget
) -> tuple[NBest, Array]:
    """Return the pools of as many leading sentences as there is time for, and each candidate's rank by the network."""

    def decode_batch(rows: slice) -> tuple[Array, Array, Array, Array] | None:
        if rows.start >= 2 * MIN_TUNING_PAIRS and budget.is_spent():
            return None
        pool, values, _ = hybrid.pool_candidates(Sources.of(sentences[rows]), None, 1)
        texts = (entry.text for entry in pool.entries)
        counts = hybrid.metric.count(texts, references[rows], pool.sentences)
        network_ranks = np.array([entry.rank for entry in pool.entries], float)
        return pool.sentences + rows.start, values, counts, network_ranks

    with torch_threads(1):
        batches = takewhile(bool, parallel_map(decode_batch, batch_sentences(sentences, threads), threads))
    sentence_indices, values, counts, network_ranks = map(np.concatenate, zip(*batches, strict=True))
    return NBest.of(sentence_indices, values, counts), network_ranks


def default_weights(neutral: NamedWeights, values: Array) -> Array:
    """Return flat weights for when there is nothing to tune on, given feature `values` [weights, candidates].

    Each new feature gets its default weight. A bonus for each word makes up for what they charge for one on average.
    """
    added = {}
    for name, weights in neutral.items():
        default = 0.0 if any(weights) else _DEFAULT_WEIGHTS.get(name.rstrip(digits), 0.0)
        added[name] = [default] * len(weights)
    if orders := len(neutral.get(BY_ORDER, ())) // 2:
        added[BY_ORDER] = [0.0] * orders + [_DEFAULT_WEIGHTS["RNN"]] * orders
    changes = flatten(added)
    value_sums = values.sum(axis=1, dtype=float)
    word_penalty = np.argmax([name.startswith("WordPenalty") for name in feature_names(neutral)])
    changes[word_penalty] = -(changes @ value_sums) / min(value_sums[word_penalty], -1)
    if ORIGIN in neutral:  # a network favours its own candidates, however weak it is
        neutral = neutral | {ORIGIN: [_DECODER_CANDIDATE_BONUS, 0.0]}
    return flatten(neutral) + changes
