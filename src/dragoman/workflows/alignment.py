"""Word links for pairs of text, as `dragoman align` prints them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dragoman.align.aligner import align
from dragoman.align.gibbs import MAX_LENGTH
from dragoman.align.symmetry import Symmetrization, symmetrize
from dragoman.core.corpus import Pair
from dragoman.core.vocabulary import GrowingVocabulary
from dragoman.text.characters import JOINER, normalize
from dragoman.text.words import spaced_links, spaced_places, split_at_spaces, split_words
from dragoman.training.journal import training_bar

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AlignedPair:
    texts: Pair
    pretokenized: bool
    links: list[list[int]]
    """Between tokens."""

    @property
    def tokens(self) -> list[list[str]]:
        return [[token.replace(JOINER, "") for token in _split(text, self.pretokenized)] for text in self.texts]

    @property
    def word_links(self) -> Sequence[Sequence[int]]:
        """Between the stretches of the texts that spaces part."""
        return (
            self.links if self.pretokenized else spaced_links(self.links, *map(spaced_places, self.texts, self.tokens))
        )


def align_pairs(
    pairs: Sequence[Pair], method: Symmetrization, *, pretokenized: bool, seed: int, threads: int
) -> Iterator[AlignedPair]:
    """One for each pair. A pair has no links if a side is empty or too long."""
    vocabulary = GrowingVocabulary()
    sources, targets = (vocabulary.encode(_split(pair[side], pretokenized) for pair in pairs) for side in (0, 1))
    too_long = np.maximum(sources.lengths, targets.lengths) > MAX_LENGTH
    if too_long.any():
        logger.warning(
            f"{too_long.sum():,} of the pairs have over {MAX_LENGTH:,} tokens on a side, and get no links. "
            f"The first is pair {too_long.argmax() + 1}."
        )
    usable = ~too_long & (np.minimum(sources.lengths, targets.lengths) > 0)
    links: Iterator[np.ndarray] = iter(())
    if len(rows := np.flatnonzero(usable)):
        sides, spellings = (sources.take(rows), targets.take(rows)), list(map(normalize, vocabulary))
        with training_bar("Aligning") as show:
            directions = align(*sides, spellings, seed=seed, threads=threads, progress=lambda share: show("", share))
        links = iter(symmetrize(directions, method))
    for pair, has_links in zip(pairs, usable.tolist(), strict=True):
        yield AlignedPair(pair, pretokenized, next(links).tolist() if has_links else [])


def _split(text: str, pretokenized: bool) -> list[str]:
    return split_at_spaces(text) if pretokenized else split_words(normalize(text), pretokenized=False)
