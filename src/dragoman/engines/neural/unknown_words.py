"""What a model of whole words writes for one that it lacks (Jean et al. 2015)."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from dragoman.align.aligner import align
from dragoman.align.gibbs import MAX_LENGTH
from dragoman.align.symmetry import symmetrize
from dragoman.core.budget import Budget
from dragoman.core.kernels import Array
from dragoman.core.vocabulary import GrowingVocabulary, Vocabulary
from dragoman.engines.neural.attention import claims
from dragoman.text.characters import JOINER, has_letters

MARK = "<unk>"

Words = Sequence[str]


def learn_dictionary(
    pairs: Sequence[tuple[Words, Words]], *, seed: int, threads: int, budget: Budget
) -> dict[str, str]:
    """For each source word, the one that our aligner links it to most often."""
    pairs, growing = [pair for pair in pairs if all(0 < len(side) <= MAX_LENGTH for side in pair)], GrowingVocabulary()
    if not pairs:
        return {}
    sources, targets = (growing.encode(side) for side in zip(*pairs, strict=True))
    directions = align(sources, targets, list(growing), seed=seed, threads=threads, budget=budget)
    links, spell = symmetrize(directions, "intersection"), Vocabulary(list(growing)).decode
    linked = (side.values[side.offsets[links.rows] + links.values[:, at]] for at, side in enumerate((sources, targets)))
    counts = Counter(zip(*(spell(ids.tolist()) for ids in linked), strict=True))
    return {source: target for (source, target), _ in reversed(counts.most_common()) if has_letters(target)}


def replace_unknown(
    read: Words, written: Words, attention: Array, dictionary: Mapping[str, str], method: str
) -> list[str]:
    """`written` has an empty string for each unknown word, and `attention` is [written, read]."""
    is_word = np.array(list(map(has_letters, read)))  # the others are never unknown

    def replacement(weights: Array) -> str:
        word = read[int(np.argmax(weights + is_word))]
        return {"dictionary": dictionary.get(word, word), "copy": word, "mark": MARK}[method].strip(JOINER)

    return [word or replacement(weights) for word, weights in zip(written, claims(attention), strict=True)]
