"""The evidence that two texts translate each other, from their lengths and from IBM Model 1 (Brown et al. 1993).

Evidence is the log of the odds against two texts that have nothing to do with each other. Model 1 would learn any pair
by heart, so the pairs are dealt into folds, and each is judged by what the other folds show.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from dragoman.core.kernels import Array, inlined, kernel
from dragoman.core.ragged import Ragged

_MAX_BAG = 512  # tokens on one side of what is weighed at once
_MIN_PAIRS_FOR_LENGTHS = 20
_FOLDS = 12
_MAX_FOLD_BLOCK = 16  # neighbours share a fold, or a wrong pair would speak for its own text's other pairings
_MAX_CELLS = 3_000_000  # pairs of words that are trained on
_ITERATIONS = 4
_NULL_PROBABILITY = 0.2
_MIN_COUNT = 0.1
_MIN_PROBABILITY = 0.01
_SMOOTHING = 1.0  # the prior's weight, in occurrences of a word
_COPY_PROBABILITY = 0.5  # the prior for a word's own spelling, as of a name or a number
_TRUSTS = (0.05, 0.15, 0.3, 0.5, 0.7, 0.85)
_PAIRS_FOR_TRUST = 2000
_LEXICAL_WEIGHT = 0.35  # the two directions tell much the same, and the words are not independent
_LENGTH_OFFSET = 3  # characters
_STEADY_LENGTH = 30  # characters; the ratio of lengths varies less as texts grow beyond this


class Texts(NamedTuple):
    """One side of a corpus, as bags of tokens from a vocabulary that both sides share."""

    tokens: Array
    offsets: Array
    characters: Array
    """[texts + 1]: the number of characters before each text."""

    @classmethod
    def of(cls, bags: Ragged, lengths: Array) -> Self:
        """Put the bags together with the lengths of their texts."""
        return cls(bags.values, bags.offsets, np.append(0, np.cumsum(lengths, dtype=np.int64)))

    @property
    def bags(self) -> Ragged:
        """The tokens of each text."""
        return Ragged(self.tokens, self.offsets)


class LengthModel(NamedTuple):
    """Laplace distributions of a target's log length: given its source's (Gale and Church 1993), and alone."""

    log_ratio: float
    spread: float
    typical_log_length: float
    spread_alone: float

    @classmethod
    def fit(cls, source_lengths: Array, target_lengths: Array, *, are_paired: bool) -> Self:
        """Fit it by medians, which wrong pairs hardly move. Unpaired lengths give only their ratio."""
        log_sources = np.log(source_lengths + _LENGTH_OFFSET)
        log_targets = np.log(target_lengths + _LENGTH_OFFSET)
        typical = float(np.median(log_targets))
        spread_alone = max(float(np.mean(np.abs(log_targets - typical))), 0.3)
        if not are_paired:
            return cls(
                math.log(np.mean(np.exp(log_targets)) / np.mean(np.exp(log_sources))), 0.25, typical, spread_alone
            )
        log_ratio = float(np.median(log_targets - log_sources))
        deviations = np.abs(log_targets - log_sources - log_ratio) * np.sqrt(1 + source_lengths / _STEADY_LENGTH)
        return cls(log_ratio, float(np.clip(np.median(deviations) / math.log(2), 0.15, 0.5)), typical, spread_alone)


class Lexicon(NamedTuple):
    """The expected links between words. Each array with folds leaves out the pairs of that fold."""

    offsets: Array
    """[vocabulary + 1]: where the entries of each source word begin."""
    targets: Array
    links: Array
    """[entries, folds]"""
    occurrences: Array
    """[sides, vocabulary, folds]"""
    unexplained: Array
    """[sides, vocabulary, folds]: the share of a word's probability that its entries leave to the unigram model."""
    unigrams: Array
    """[sides, vocabulary]"""
    fold_block: int

    @classmethod
    def train(cls, sources: Texts, targets: Texts, source_rows: Array, target_rows: Array, vocabulary: int) -> Self:
        """Train on the pairs of these rows by EM, in which both directions must agree (Liang et al. 2006)."""
        fold_block = int(np.clip(len(sources.offsets) // (4 * _FOLDS), 1, _MAX_FOLD_BLOCK))
        sizes = sources.bags.lengths[source_rows] * targets.bags.lengths[target_rows]
        order = np.random.default_rng(0).permutation(len(sizes))
        order = order[(sizes[order] > 0) & (sizes[order] <= 60**2)]
        trained = np.sort(order[np.cumsum(sizes[order]) <= _MAX_CELLS])
        bags = sources.bags.take(source_rows[trained]), targets.bags.take(target_rows[trained])
        folds = source_rows[trained] // fold_block % _FOLDS

        unigrams = np.stack([np.bincount(side.tokens, minlength=vocabulary) + 0.5 for side in (sources, targets)])
        unigrams /= unigrams.sum(axis=1, keepdims=True)
        keys, links = _expected_links(bags, folds, unigrams)
        entry_words = np.divmod(keys, vocabulary)
        occurrences = np.stack([_count_by_fold(side.values, folds[side.rows], None, vocabulary) for side in bags])
        rarer = np.minimum(occurrences[0].sum(axis=1)[entry_words[0]], occurrences[1].sum(axis=1)[entry_words[1]])
        kept = links.sum(axis=1) >= np.maximum(_MIN_COUNT, _MIN_PROBABILITY * rarer)
        links = _without_each_fold(links[kept])
        occurrences = _without_each_fold(occurrences)
        explained = np.zeros_like(occurrences)
        for side, words in enumerate(entry_words):
            np.add.at(explained[side], words[kept], links)
        return cls(
            np.searchsorted(entry_words[0][kept], np.arange(vocabulary + 1)),
            entry_words[1][kept].astype(np.int32),
            links,
            occurrences,
            np.maximum(1 - explained / (occurrences + _SMOOTHING), 0).astype(np.float32),
            unigrams,
            fold_block,
        )


class PairModel(NamedTuple):
    """All that is needed to weigh the evidence for pairings of these texts. One thread at a time may use it."""

    sources: Texts
    targets: Texts
    lengths: LengthModel
    lexicon: Lexicon
    trust: float
    """The weight of Model 1 in its interpolation with the unigram model."""
    places: Array
    """[vocabulary]: room for where each word stands in the target at hand, or -1."""
    sums: Array
    """[sides, tokens]: room for the probability that each word gets from the other side."""

    @classmethod
    def train(cls, sources: Texts, targets: Texts, source_rows: Array, target_rows: Array, vocabulary: int) -> Self:
        """Learn from the pairs of these rows. With none, it knows only the ratio of lengths, and that words are copied.

        The lexicon is trusted as far as it predicts the pairs that it has left out, which in a short text is little.
        """
        source_lengths = np.diff(sources.characters)
        target_lengths = np.diff(targets.characters)
        if len(source_rows) >= _MIN_PAIRS_FOR_LENGTHS:
            lengths = LengthModel.fit(source_lengths[source_rows], target_lengths[target_rows], are_paired=True)
        else:
            lengths = LengthModel.fit(source_lengths, target_lengths, are_paired=False)
        lexicon = Lexicon.train(sources, targets, source_rows, target_rows, vocabulary)
        room = np.full(vocabulary, -1, np.int32), np.zeros((2, _MAX_BAG))
        models = [cls(sources, targets, lengths, lexicon, trust, *room) for trust in reversed(_TRUSTS)]
        step = len(source_rows) // _PAIRS_FOR_TRUST + 1
        return max(models, key=lambda model: model.weigh(source_rows[::step], target_rows[::step]).sum())

    def weigh(self, source_rows: Array, target_rows: Array) -> Array:
        """Return the evidence for each pairing of one source with one target."""
        beads = np.stack([source_rows, source_rows + 1, target_rows, target_rows + 1], axis=1)
        return self.weigh_beads(beads).astype(np.float32)

    def weigh_beads(self, beads: Array) -> Array:
        """Return the evidence for each pairing of runs, given as [beads, (source start, end, target start, end)]."""
        evidence = np.empty(len(beads))
        _weigh_beads(self, np.ascontiguousarray(beads, np.int64), evidence)
        return evidence


@inlined
def length_evidence(model: PairModel, source_start: int, source_end: int, target_start: int, target_end: int) -> float:
    """Weigh the lengths of a run of sources and a run of targets."""
    lengths = model.lengths
    source_length = model.sources.characters[source_end] - model.sources.characters[source_start]
    target_length = model.targets.characters[target_end] - model.targets.characters[target_start]
    log_target = math.log(target_length + _LENGTH_OFFSET)
    spread = lengths.spread / math.sqrt(1 + min(source_length, 300) / _STEADY_LENGTH)
    deviation = abs(log_target - math.log(source_length + _LENGTH_OFFSET) - lengths.log_ratio) / spread
    if deviation > 3:  # translators add and omit, so the tails are heavier than Laplace's
        deviation = 3 + 3 * math.log(deviation / 3)
    deviation_alone = min(abs(log_target - lengths.typical_log_length) / lengths.spread_alone, 3)
    return math.log(lengths.spread_alone / spread) + deviation_alone - deviation


@inlined
def lexical_evidence(model: PairModel, source_start: int, source_end: int, target_start: int, target_end: int) -> float:
    """Weigh the words of a run of sources and a run of targets, in both directions."""
    lexicon = model.lexicon
    source = model.sources.tokens[model.sources.offsets[source_start] : model.sources.offsets[source_end]]
    target = model.targets.tokens[model.targets.offsets[target_start] : model.targets.offsets[target_end]]
    if not len(source) or not len(target):
        return 0.0
    fold = source_start // lexicon.fold_block % _FOLDS
    target_rest = 0.0
    for place in range(len(target)):
        model.places[target[place]] = place
        model.sums[1, place] = 0
        target_rest += lexicon.unexplained[1, target[place], fold]
    source_rest = 0.0
    for source_place in range(len(source)):
        word = source[source_place]
        source_total = lexicon.occurrences[0, word, fold] + _SMOOTHING
        source_rest += lexicon.unexplained[0, word, fold]
        model.sums[0, source_place] = 0
        for entry in range(lexicon.offsets[word], lexicon.offsets[word + 1]):
            translation = lexicon.targets[entry]
            if model.places[translation] >= 0:
                links = lexicon.links[entry, fold]
                model.sums[1, model.places[translation]] += links / source_total
                model.sums[0, source_place] += links / (lexicon.occurrences[1, translation, fold] + _SMOOTHING)
        if model.places[word] >= 0:
            target_total = lexicon.occurrences[1, word, fold] + _SMOOTHING
            model.sums[1, model.places[word]] += _COPY_PROBABILITY * _SMOOTHING / source_total
            model.sums[0, source_place] += _COPY_PROBABILITY * _SMOOTHING / target_total
    evidence = 0.0
    for place in range(len(source)):
        evidence += _word_evidence(model, 0, source[place], fold, model.sums[0, place], target_rest, len(target))
    for place in range(len(target)):
        linked = model.sums[1, model.places[target[place]]]
        evidence += _word_evidence(model, 1, target[place], fold, linked, source_rest, len(source))
    for place in range(len(target)):
        model.places[target[place]] = -1
    return _LEXICAL_WEIGHT * evidence


@inlined
def _word_evidence(model: PairModel, side: int, word: int, fold: int, linked: float, rest: float, others: int) -> float:
    """Compare a word's probability given the other side with its unigram probability."""
    occurrences = model.lexicon.occurrences[side, word, fold]
    familiarity = occurrences / (
        occurrences + 2 * _SMOOTHING
    )  # nothing predicts a rare word, so its absence is no sign
    ratio = 1 - familiarity + (familiarity * rest + linked / model.lexicon.unigrams[side, word]) / others
    return math.log(1 - model.trust + model.trust * ratio)


@kernel
def _weigh_beads(model: PairModel, beads: Array, evidence: Array) -> None:
    for index in range(len(beads)):
        bead = beads[index]
        evidence[index] = length_evidence(model, bead[0], bead[1], bead[2], bead[3])
        evidence[index] += lexical_evidence(model, bead[0], bead[1], bead[2], bead[3])


def _expected_links(bags: tuple[Ragged, Ragged], folds: Array, unigrams: Array) -> tuple[Array, Array]:
    """Return the sorted keys of the pairs of words that are linked at all, and their links as [keys, folds]."""
    sources, targets = bags
    vocabulary = unigrams.shape[1]
    # A cell joins a source token and a target token of one pair.
    rows = sources.rows
    cells = Ragged(np.arange(len(targets.values), dtype=np.int32), targets.offsets).take(rows)
    cell_tokens = np.repeat(np.arange(len(rows), dtype=np.int32), cells.lengths), cells.values
    cell_keys = sources.values[cell_tokens[0]].astype(np.int64) * vocabulary + targets.values[cell_tokens[1]]
    keys, cell_entries = np.unique(cell_keys, return_inverse=True)
    del cell_keys
    entry_words = np.divmod(keys, vocabulary)
    counts = np.where(entry_words[0] == entry_words[1], 10.0, 1.0) * np.bincount(cell_entries, minlength=len(keys))
    posteriors = np.zeros(0, np.float32)
    for _ in range(_ITERATIONS):
        posteriors = np.ones(len(cell_entries), np.float32)
        for side, other in ((0, 1), (1, 0)):
            totals = np.bincount(entry_words[other], counts, vocabulary) + _SMOOTHING
            probabilities = (counts / totals[entry_words[other]]).astype(np.float32)[cell_entries]
            null = _NULL_PROBABILITY * unigrams[side, bags[side].values] * bags[other].lengths[bags[side].rows]
            sums = np.bincount(cell_tokens[side], probabilities, len(null)) + null
            posteriors *= probabilities / sums.astype(np.float32)[cell_tokens[side]]
        posteriors = np.sqrt(posteriors)
        counts = np.bincount(cell_entries, posteriors, len(keys))
    is_linked = counts >= _MIN_COUNT
    linked_cells = np.flatnonzero(is_linked[cell_entries])
    entries = (np.cumsum(is_linked) - 1)[cell_entries[linked_cells]]
    cell_folds = folds[rows[cell_tokens[0][linked_cells]]]
    return keys[is_linked], _count_by_fold(entries, cell_folds, posteriors[linked_cells], int(is_linked.sum()))


def _count_by_fold(items: Array, folds: Array, weights: Array | None, size: int) -> Array:
    counts = np.bincount(items.astype(np.int64) * _FOLDS + folds, weights, size * _FOLDS)
    return counts.reshape(size, _FOLDS).astype(np.float32)


def _without_each_fold(counts: Array) -> Array:
    return np.maximum(counts.sum(axis=-1, keepdims=True) - counts, 0)
