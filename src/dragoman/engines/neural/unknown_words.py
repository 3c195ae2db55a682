"""UNK replacement (Jean et al. 2015): what a model of whole words writes for an out-of-vocabulary (OOV) word."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from dragoman.align.aligner import align
from dragoman.align.gibbs import MAX_LENGTH
from dragoman.align.symmetrization import symmetrize
from dragoman.core.budget import Budget
from dragoman.core.kernels import Array
from dragoman.core.vocabulary import GrowingVocabulary, Vocabulary
from dragoman.engines.neural.attention import normalize_by_source
from dragoman.text.characters import JOINER, has_letters

UNKNOWN_MARK = "<unk>"

Words = Sequence[str]


def learn_dictionary(
    pairs: Sequence[tuple[Words, Words]], *, seed: int, threads: int, budget: Budget
) -> dict[str, str]:
    """Return for each source word the target word that our aligner links it to most often."""
    pairs = [pair for pair in pairs if all(0 < len(side) <= MAX_LENGTH for side in pair)]
    if not pairs:
        return {}
    vocabulary = GrowingVocabulary()
    sources, targets = (vocabulary.encode(side) for side in zip(*pairs, strict=True))
    alignments = align(sources, targets, list(vocabulary), seed=seed, threads=threads, budget=budget)
    links = symmetrize(alignments, "intersection")
    source_ids = sources.values[sources.offsets[links.rows] + links.values[:, 0]]
    target_ids = targets.values[targets.offsets[links.rows] + links.values[:, 1]]
    decode = Vocabulary(list(vocabulary)).decode
    counts = Counter(zip(decode(source_ids.tolist()), decode(target_ids.tolist()), strict=True))
    return {source: target for (source, target), _ in reversed(counts.most_common()) if has_letters(target)}


def replace_unknown(
    source_words: Words, target_words: Words, attention: Array, dictionary: Mapping[str, str], method: str
) -> list[str]:
    """Replace each OOV word, an empty string in `target_words`, by way of the source word that it attends to.

    `attention` is [target words, source words], and `method` is dictionary, copy or mark.
    """
    is_word = np.array(list(map(has_letters, source_words)))  # the others are never unknown
    replaced = list(target_words)
    for position, (word, weights) in enumerate(zip(target_words, normalize_by_source(attention), strict=True)):
        if not word:
            attended = source_words[int(np.argmax(weights + is_word))]
            by_method = {"dictionary": dictionary.get(attended, attended), "copy": attended, "mark": UNKNOWN_MARK}
            replaced[position] = by_method[method].strip(JOINER)
    return replaced
