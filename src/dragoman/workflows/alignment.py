"""Word links for pairs of text, as `dragoman align` prints them."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dragoman.align.aligner import align
from dragoman.align.gibbs import MAX_LENGTH
from dragoman.align.symmetrization import Symmetrization, symmetrize
from dragoman.core.corpus import Pair
from dragoman.core.vocabulary import GrowingVocabulary
from dragoman.text.characters import JOINER, normalize
from dragoman.text.words import locate_tokens, spaced_places, split_at_spaces, split_words
from dragoman.training.progress import training_bar

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class AlignedPair:
    """An aligned pair is a sentence pair with the links between its tokens."""

    texts: Pair
    pretokenized: bool
    links: list[list[int]]
    """The positions of a source and a target token, for each link."""

    @property
    def tokens(self) -> list[list[str]]:
        """The tokens of the source and of the target."""
        return [[token.replace(JOINER, "") for token in _split(text, self.pretokenized)] for text in self.texts]

    @property
    def word_links(self) -> Sequence[Sequence[int]]:
        """The links between the words that spaces part, rather than between tokens."""
        if self.pretokenized:
            return self.links
        sources, targets = map(spaced_places, self.texts, map(locate_tokens, self.texts, self.tokens))
        return sorted({(sources[source], targets[target]) for source, target in self.links})


def align_pairs(
    pairs: Sequence[Pair], method: Symmetrization, *, pretokenized: bool, seed: int, threads: int
) -> Iterator[AlignedPair]:
    """Align `pairs`, and yield each with its links. A pair has none if a side is empty or too long."""
    vocabulary = GrowingVocabulary()
    sources = vocabulary.encode(_split(source, pretokenized) for source, _ in pairs)
    targets = vocabulary.encode(_split(target, pretokenized) for _, target in pairs)
    too_long = np.maximum(sources.lengths, targets.lengths) > MAX_LENGTH
    if too_long.any():
        logger.warning(
            f"{too_long.sum():,} of the pairs have over {MAX_LENGTH:,} tokens on a side, and get no links. "
            f"The first is pair {too_long.argmax() + 1}."
        )
    usable = ~too_long & (np.minimum(sources.lengths, targets.lengths) > 0)
    links: Iterator[np.ndarray] = iter(())
    rows = np.flatnonzero(usable)
    if len(rows):
        sides = sources.take(rows), targets.take(rows)
        spellings = list(map(normalize, vocabulary))
        with training_bar("Aligning") as show:
            directions = align(*sides, spellings, seed=seed, threads=threads, progress=lambda share: show("", share))
        links = iter(symmetrize(directions, method))
    for pair, has_links in zip(pairs, usable.tolist(), strict=True):
        yield AlignedPair(pair, pretokenized, next(links).tolist() if has_links else [])


def _split(text: str, pretokenized: bool) -> list[str]:
    return split_at_spaces(text) if pretokenized else split_words(normalize(text), pretokenized=False)
