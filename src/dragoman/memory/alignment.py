"""Word alignment of a single pair, from what a model already knows of its words. New words take the gaps."""

from bisect import bisect_left
from collections.abc import Sequence
from difflib import get_close_matches
from itertools import chain, groupby, product, takewhile
from operator import eq
from typing import NamedTuple

import numpy as np

from dragoman.core.corpus import Pair
from dragoman.core.kernels import Array
from dragoman.core.translator import TokenLink, Translation
from dragoman.memory.index import WORD
from dragoman.text.spans import Span
from dragoman.text.words import token_links_of

MAX_ALIGNED_CHARACTERS = 1500  # the work is quadratic

_DIAGONAL_TENSION = 2.0
_MIN_ASSOCIATION = 0.01
_MIN_ASSOCIATION_TO_GROW = 0.03
_MIN_COGNATE_PREFIX = 4
_MAX_GAP = 3
_MIN_LIKENESS = 0.75
_MIN_CONTENT_BYTES = 4  # in UTF-8, where the scripts with the shorter words take more for each letter


class AlignedPair(NamedTuple):
    """A pair with links between its words, as `WORD` finds them."""

    source: str
    target: str
    source_spans: list[Span]
    target_spans: list[Span]
    targets_of: list[list[int]]
    sources_of: list[list[int]]
    correction: range | None
    """The source words that have a translation which the model did not foresee, if it foresaw all the rest."""

    @property
    def token_links(self) -> tuple[TokenLink, ...]:
        """The links as offsets in the two texts."""
        linked = zip(self.source_spans, self.targets_of, strict=True)
        return tuple(span + self.target_spans[target] for span, targets in linked for target in targets)

    def project(self, start: int, end: int) -> range | None:
        """Return the target words of a source span, if the two make a phrase pair whose edges are linked."""
        if not self.targets_of[start] and not self.targets_of[end - 1]:
            return None
        targets = [target for linked in self.targets_of[start:end] for target in linked]
        span = range(min(targets), max(targets) + 1)
        is_consistent = all(start <= source < end for target in span for source in self.sources_of[target])
        return span if is_consistent else None


def align_pair(pair: Pair, associations: Array) -> AlignedPair:
    """Link words by competitive linking (Melamed 2000), grow the links, and fill the gaps between them.

    `associations` [source words, target words] run from 0, for words that nothing connects, to 1.
    """
    source, target = (list(WORD.finditer(text)) for text in pair)
    source_words, target_words = ([word[0].casefold() for word in side] for side in (source, target))
    links = _Links(source_words, target_words)
    associations = _with_spelling(associations, source_words, target_words)
    places = [(np.arange(len(side)) + 0.5) / max(len(side), 1) for side in (source, target)]
    scores = associations * np.exp(-_DIAGONAL_TENSION * np.abs(places[0][:, None] - places[1]))
    rows, columns = np.nonzero(associations >= _MIN_ASSOCIATION)
    order = np.argsort(-scores[rows, columns], kind="stable")
    cells = list(zip(rows[order].tolist(), columns[order].tolist(), strict=True))
    for row, column in cells:
        if not links.targets_of[row] and not links.sources_of[column]:
            links.add(row, column)
    for row, column in cells:
        if links.can_grow_to(row, column) and associations[row, column] >= _MIN_ASSOCIATION_TO_GROW:
            links.add(row, column)
    correction = links.find_correction(links.fill_gaps())
    source_spans, target_spans = ([word.span() for word in side] for side in (source, target))
    return AlignedPair(*pair, source_spans, target_spans, links.targets_of, links.sources_of, correction)


def associate_by_analogy(pair: Pair, machine: Translation) -> Array:
    """Associate each source word with the target words that resemble its words in a `machine` translation."""
    source_starts = [word.start() for word in WORD.finditer(pair[0])]
    target_words = [word.casefold() for word in WORD.findall(pair[1])]
    associations = np.zeros((len(source_starts), len(target_words)))
    for source_start, source_end, target_start, target_end in token_links_of(pair[0], machine):
        rows = slice(bisect_left(source_starts, source_start), bisect_left(source_starts, source_end))
        for word in WORD.findall(machine.text[target_start:target_end]):
            alike = get_close_matches(word.casefold(), target_words, cutoff=_MIN_LIKENESS)
            associations[rows, [column for column, other in enumerate(target_words) if other in alike]] = 0.5
    return associations


def _with_spelling(associations: Array, source_words: Sequence[str], target_words: Sequence[str]) -> Array:
    """Associate the words that are spelt alike, or that begin alike."""
    associations = associations.copy()
    by_beginning: dict[str, list[int]] = {}
    for column, word in enumerate(target_words):
        by_beginning.setdefault(word[:_MIN_COGNATE_PREFIX], []).append(column)
    for row, word in enumerate(source_words):
        for column in by_beginning.get(word[:_MIN_COGNATE_PREFIX], ()):
            other = target_words[column]
            shared = sum(1 for _ in takewhile(bool, map(eq, word, other)))
            is_short_word = word.isalpha() and len(word) < _MIN_COGNATE_PREFIX  # which two languages share by chance
            likeness = 0.05 if is_short_word else 0.6 * shared / max(len(word), len(other))
            associations[row, column] = max(associations[row, column], likeness)
    return associations


class _Links:
    """The links of a pair so far."""

    def __init__(self, source_words: Sequence[str], target_words: Sequence[str]) -> None:
        self._words = source_words, target_words
        self.targets_of: list[list[int]] = [[] for _ in source_words]
        self.sources_of: list[list[int]] = [[] for _ in target_words]

    def add(self, source: int, target: int) -> None:
        self.targets_of[source].append(target)
        self.sources_of[target].append(source)

    def can_grow_to(self, source: int, target: int) -> bool:
        """Tell whether one of the words is free, and stands beside one that is linked to the other."""
        if not self.targets_of[source]:
            return any(abs(other - source) == 1 for other in self.sources_of[target])
        return not self.sources_of[target] and any(abs(other - target) == 1 for other in self.targets_of[source])

    def fill_gaps(self) -> list[tuple[range, range]]:
        """Link runs of free source and target words whose neighbours leave no other choice. Return those runs."""
        filled = []
        sources = _free_runs(self._words[0], self.targets_of)
        targets = _free_runs(self._words[1], self.sources_of)
        for needed in (2, 1, 0):
            fitting = [runs for runs in product(sources, targets) if self._count_anchors(*runs) >= needed]
            for source_run, target_run in fitting:
                if sum(source_run == first or target_run == second for first, second in fitting) == 1:
                    pair_up = zip if len(source_run) == len(target_run) else product
                    for cell in pair_up(source_run, target_run):
                        self.add(*cell)
                    filled.append((source_run, target_run))
                    sources.remove(source_run)
                    targets.remove(target_run)
        return filled

    def find_correction(self, gaps: Sequence[tuple[range, range]]) -> range | None:
        """Return the source of the only gap, if content words fill it in place, and no such word is left free."""
        if len(gaps) != 1 or self._count_anchors(*gaps[0]) < 2:
            return None
        sources, targets = gaps[0]
        linked = chain(
            zip(self._words[0], self.targets_of, strict=True), zip(self._words[1], self.sources_of, strict=True)
        )
        if any(is_content_word(word) and not partners for word, partners in linked):
            return None
        return sources if all(is_content_word(self._words[1][target]) for target in targets) else None

    def _count_anchors(self, sources: range, targets: range) -> int:
        """Count the sides on which the two runs have neighbours that are linked to each other."""
        count = 0
        for source, target in ((sources.start - 1, targets.start - 1), (sources.stop, targets.stop)):
            if 0 <= source < len(self.targets_of):
                count += target in self.targets_of[source]
            else:
                count += not 0 <= target < len(self.sources_of)
        return count


def is_content_word(word: str) -> bool:
    """Guess from its length that a word is no article or particle."""
    return word.isalpha() and len(word.encode()) >= _MIN_CONTENT_BYTES


def _free_runs(words: Sequence[str], partners: Sequence[list[int]]) -> list[range]:
    """List the short runs of words without a link."""
    runs = []
    for is_free, group in groupby(range(len(words)), lambda place: words[place].isalpha() and not partners[place]):
        places = list(group)
        if is_free and len(places) <= _MAX_GAP:
            runs.append(range(places[0], places[-1] + 1))
    return runs
