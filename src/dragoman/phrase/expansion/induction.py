"""Bilingual lexicon induction for the OOV phrases of a phrase table.

The translation candidates of a source phrase are its nearest neighbours among the target's embeddings, and a logistic
regression gives each a probability. It is fitted for each corpus, on rare phrases whose entries are held out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dragoman.core.cooccurrence import l2_normalize
from dragoman.core.kernels import Array
from dragoman.phrase.expansion.embeddings import PhraseEmbeddings, find_keys, pack_phrases
from dragoman.phrase.expansion.neighbours import nearest_neighbours, neighbour_similarities
from dragoman.phrase.table import PhraseTable

_CANDIDATES_RETRIEVED = 100
_CANDIDATES_KEPT = 5
_SPELLING_NEIGHBOURS = 3
_HUBNESS_NEIGHBOURS = 10
_HUBNESS_SAMPLE = 4000
_MAX_RARE_COUNT = 2
_MAX_HELD_OUT = 3000  # source phrases
_MIN_SEED_CONFIDENCE = 0.05
_MIN_EXAMPLES = 10
_MIN_WORD_PROBABILITY = 0.015
_MIN_BIGRAM_PROBABILITY = 0.2  # two words have their own translations to fall back on
_SPELLING_WEIGHT = 0.7
_CCA_RIDGE = 0.1
_L2_PENALTY = 0.1
_NEWTON_STEPS = 12
_BATCH_SIZE = 4096


class InducedPairs(NamedTuple):
    """Translations of OOV phrases, with their probabilities. Phrases are keys, as in `PhraseEmbeddings`."""

    sources: Array
    targets: Array
    probabilities: Array


NO_INDUCED_PAIRS = InducedPairs(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))


class _Dictionary(NamedTuple):
    """The phrase table's entries that have embeddings on both sides, as rows of those."""

    sources: Array
    targets: Array
    confidences: Array
    """The product of each entry's two conditional probabilities."""
    counts: Array
    """[entries, 3]: how often the target, the source and the pair were seen."""

    def select(self, rows: Array) -> "_Dictionary":
        return _Dictionary(*(column[rows] for column in self))


def induce_translations(
    table: PhraseTable, source: PhraseEmbeddings, target: PhraseEmbeddings, tokens: Sequence[str], threads: int
) -> InducedPairs:
    """Return translations of the source phrases that `table` lacks, or none if it has too little to learn from."""
    table_sources = pack_phrases(table.sources.sequences(table.source_nodes(np.arange(table.size))))
    source_rows = find_keys(source.keys, table_sources)
    target_rows = find_keys(target.keys, pack_phrases(table.targets))
    confidences = np.exp(table.scores[:, 0] + table.scores[:, 2])
    dictionary = _Dictionary(source_rows, target_rows, confidences, table.counts)
    dictionary = dictionary.select(np.minimum(source_rows, target_rows) >= 0)
    oov_phrases = np.flatnonzero(~np.isin(source.keys, table_sources))

    rare = np.unique(dictionary.sources[dictionary.counts[:, 1] <= _MAX_RARE_COUNT])
    held_out = np.sort(np.random.default_rng(0).permutation(rare)[: min(len(rare) // 2, _MAX_HELD_OUT)])
    is_held_out = np.isin(dictionary.sources, held_out)
    references = dictionary.select(is_held_out)
    training = dictionary.select(~is_held_out)
    seed_count = int(np.sum(training.confidences > _MIN_SEED_CONFIDENCE))
    if not len(oov_phrases) or min(len(held_out), seed_count) < _MIN_EXAMPLES:
        return NO_INDUCED_PAIRS

    candidates, features = _CandidateGenerator.fit(source, target, training, threads).generate(held_out)
    is_correct = np.isin(held_out[:, None] << 32 | candidates, references.sources << 32 | references.targets)
    if is_correct.sum() < _MIN_EXAMPLES:
        return NO_INDUCED_PAIRS
    weights = _fit_logistic_regression(features.reshape(is_correct.size, -1), is_correct.ravel())

    generator = _CandidateGenerator.fit(source, target, dictionary, threads)
    thresholds = _probability_thresholds(source, target, references, tokens)
    batches = []
    for phrases in np.split(oov_phrases, range(_BATCH_SIZE, len(oov_phrases), _BATCH_SIZE)):
        candidates, features = generator.generate(phrases)
        probabilities = _sigmoid(features @ weights)
        ranks = np.argsort(np.argsort(-probabilities, axis=1), axis=1)
        rows, columns = np.nonzero((ranks < _CANDIDATES_KEPT) & (probabilities > thresholds[phrases, None]))
        source_keys = source.keys[phrases[rows]]
        target_keys = target.keys[candidates[rows, columns]]
        batches.append((source_keys, target_keys, probabilities[rows, columns]))
    return InducedPairs(*map(np.concatenate, zip(*batches, strict=True)))


@dataclass(frozen=True, eq=False)
class _CandidateGenerator:
    """A cross-lingual embedding space, in which source phrases find their translation candidates."""

    source: PhraseEmbeddings
    target: PhraseEmbeddings
    source_vectors: Array
    target_vectors: Array
    """The context vectors of each side, mapped into the shared space."""
    hubness: Array
    """How near each target is to its nearest sources. One that is near to many says little (Conneau et al. 2018)."""
    seeds: _Dictionary
    """The best entry of each source."""
    target_confidences: Array
    """For each target, how surely it is the translation of something else."""
    threads: int

    @classmethod
    def fit(
        cls, source: PhraseEmbeddings, target: PhraseEmbeddings, dictionary: _Dictionary, threads: int
    ) -> "_CandidateGenerator":
        """Map both sides into one space, with the confident entries of `dictionary` as the seed dictionary."""
        confident = dictionary.select(dictionary.confidences > _MIN_SEED_CONFIDENCE)
        min_counts = np.minimum(source.counts[confident.sources], target.counts[confident.targets])
        weights = np.sqrt(confident.confidences * np.log1p(min_counts), dtype=np.float32)[:, None]
        source_map, target_map = _fit_cca(
            weights * source.contexts[confident.sources], weights * target.contexts[confident.targets]
        )
        source_vectors = l2_normalize(source.contexts @ source_map)
        target_vectors = l2_normalize(target.contexts @ target_map)

        sample = source_vectors[:: len(source_vectors) // _HUBNESS_SAMPLE + 1]
        neighbours = nearest_neighbours(target_vectors, sample, _HUBNESS_NEIGHBOURS, threads)
        hubness = neighbour_similarities(target_vectors, sample, neighbours).mean(axis=1)

        ranked = confident.select(np.argsort(-confident.confidences, kind="stable"))
        seeds = ranked.select(np.unique(ranked.sources, return_index=True)[1])
        target_confidences = np.zeros(len(target_vectors), np.float32)
        np.maximum.at(target_confidences, dictionary.targets, dictionary.confidences)
        return cls(source, target, source_vectors, target_vectors, hubness, seeds, target_confidences, threads)

    def generate(self, phrases: Array) -> tuple[Array, Array]:
        """Return the candidate targets [phrases, candidates], and their features [phrases, candidates, features]."""
        source = self.source
        target = self.target
        vectors = self.source_vectors[phrases]
        spellings = source.spellings[phrases]

        # "puppies" is spelt like "puppy", and so its translation may be like that word's.
        similar_seeds = nearest_neighbours(
            spellings, source.spellings[self.seeds.sources], _SPELLING_NEIGHBOURS, self.threads
        )
        similarities = neighbour_similarities(spellings, source.spellings, self.seeds.sources[similar_seeds])
        seed_weights = np.maximum(similarities, 0)[:, :, None] ** 3
        seed_targets = self.seeds.targets[similar_seeds]
        seed_spellings = (seed_weights * target.spellings[seed_targets]).sum(axis=1)
        seed_vectors = (seed_weights * self.target_vectors[seed_targets]).sum(axis=1)

        queries = np.hstack([vectors + seed_vectors, _SPELLING_WEIGHT * (spellings + seed_spellings)])
        points = np.hstack([self.target_vectors, _SPELLING_WEIGHT * target.spellings])
        candidates = nearest_neighbours(queries, points, _CANDIDATES_RETRIEVED, self.threads)

        context_similarity = neighbour_similarities(vectors, self.target_vectors, candidates)
        spelling_similarity = neighbour_similarities(spellings, target.spellings, candidates)
        source_log_counts = np.log(source.counts[phrases])[:, None]
        target_log_counts = np.log(target.counts)[candidates]
        log_frequency_ratio = target_log_counts - source_log_counts - np.log(target.counts.sum() / source.counts.sum())
        source_is_bigram = source.is_bigram[phrases, None]
        target_is_bigram = target.is_bigram[candidates]
        features = (
            context_similarity,
            context_similarity * source_log_counts,
            context_similarity - context_similarity.max(axis=1, keepdims=True),
            self.hubness[candidates],
            spelling_similarity,
            spelling_similarity**2,
            neighbour_similarities(seed_spellings, target.spellings, candidates),
            neighbour_similarities(seed_vectors, self.target_vectors, candidates),
            source_log_counts,
            log_frequency_ratio,
            abs(log_frequency_ratio),
            self.target_confidences[candidates],
            source_is_bigram,
            target_is_bigram,
            source_is_bigram & target_is_bigram,
            1,  # the bias
        )
        return candidates, np.stack(np.broadcast_arrays(*features), axis=2, dtype=np.float32)


def _fit_cca(sources: Array, targets: Array) -> tuple[Array, Array]:
    """Return a map for each side into the space where paired rows agree most, by canonical correlation analysis."""
    whitening = []
    for side in (sources, targets):
        eigenvalues, eigenvectors = np.linalg.eigh(side.T @ side)
        whitening.append(eigenvectors / np.sqrt(eigenvalues + _CCA_RIDGE * eigenvalues.mean() + 1e-6))
    left, correlations, right = np.linalg.svd((sources @ whitening[0]).T @ (targets @ whitening[1]))
    return whitening[0] @ left * correlations**2, whitening[1] @ right.T * correlations**2


def _fit_logistic_regression(features: Array, labels: Array) -> Array:
    """Return the weights of an L2-regularised logistic regression, found by Newton's method."""
    weights = np.zeros(features.shape[1])
    penalty = _L2_PENALTY * np.eye(features.shape[1])
    for _ in range(_NEWTON_STEPS):
        probabilities = _sigmoid(features @ weights)
        hessian = (features.T * (probabilities * (1 - probabilities))) @ features + penalty
        gradient = (labels - probabilities) @ features - penalty @ weights
        weights += np.linalg.solve(hessian, gradient)
    return weights


def _sigmoid(logits: Array) -> Array:
    return np.exp(-np.logaddexp(0, -logits))


def _probability_thresholds(
    source: PhraseEmbeddings, target: PhraseEmbeddings, references: _Dictionary, tokens: Sequence[str]
) -> Array:
    """Return for each source phrase the probability that a candidate must beat.

    An OOV word without a candidate is copied, which may be right for most that have a capital.
    """
    is_capitalized = np.array([tokens[key & 0xFFFFFFFF][:1].isupper() for key in source.keys.tolist()])
    is_name = is_capitalized & ~source.is_bigram
    names = references.select(is_name[references.sources])
    copied_names = np.sum(source.keys[names.sources] == target.keys[names.targets])
    copy_rate = copied_names / (len(np.unique(names.sources)) + 1)
    name_threshold = max(copy_rate, _MIN_WORD_PROBABILITY)
    return np.select([source.is_bigram, is_name], [_MIN_BIGRAM_PROBABILITY, name_threshold], _MIN_WORD_PROBABILITY)
