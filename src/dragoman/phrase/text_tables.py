"""Phrase, reordering and lexical tables in the text format of Moses, which holds probabilities and not their logs."""

import re
from array import array
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np

from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.trie import Trie
from dragoman.core.vocabulary import GrowingVocabulary
from dragoman.phrase.lexicon import NULL, Lexicon
from dragoman.phrase.table import LOWEST_SCORE, PhraseTable

_ENTRIES_AT_ONCE = 2**16
_LONGEST_TARGET = 255
_LINK = re.compile(r"(\d{1,9})-(\d{1,9})")


class TableReader:
    """Reads a phrase table, then any reordering tables for it."""

    def __init__(
        self, lines: Iterable[str], name: str, width: int, longest: int, vocabulary: GrowingVocabulary
    ) -> None:
        """Each line has `width` scores. Source phrases of over `longest` words are left out."""
        self._entries: list[tuple[str, str]] = []
        self._reordering: list[tuple[Array, Array]] = []
        self._sources, self._vocabulary, self._patterns = dict[str, int](), vocabulary, dict[str, int]()
        source_of, pattern_of, scores, counts, line_of = array("i"), array("i"), array("d"), array("f"), array("i")
        for number, fields in _fields(lines):
            try:
                source, target, values, links, seen = [*fields, "", ""][:5]
                scores_before, own_counts = len(scores), seen.split()
                if not source or source.count(" ") >= longest:
                    continue
                scores.extend(map(float, values.split()))
                if len(scores) != scores_before + width:
                    raise ValueError
                counts.extend(map(float, own_counts) if len(own_counts) == 3 else (0, 0, 0))
            except ValueError:
                raise DragomanError(
                    f"{name}, line {number}: expected `source ||| target ||| {width} scores`, as num-features says. "
                    "Give a phrase table in Moses' text format."
                ) from None
            self._entries.append((source, target))
            source_of.append(self._sources.setdefault(source, len(self._sources)))
            pattern_of.append(self._patterns.setdefault(links, len(self._patterns)))
            line_of.append(number)
        if not self._entries:
            raise DragomanError(f"{name} has no phrase pair. Give a phrase table in Moses' text format.")
        self._name, self._lines, self._counts = name, line_of, np.reshape(counts, (-1, 3))
        self._source_of, self._pattern_of = np.array(source_of), np.array(pattern_of)
        self._scores = _logs(np.reshape(scores, (-1, width)), name)

    def add_reordering(self, lines: Iterable[str], name: str, width: int, *, by_target: bool) -> None:
        """A pair that the table lacks scores nothing, as in Moses."""
        rows, row_of, values = dict[str, int](), dict[tuple[str, ...], int](), array("d", [1.0] * width)
        for number, fields in _fields(lines):
            try:
                if (text := fields[1 + by_target]) not in rows:
                    values.extend(map(float, text.split()))
                    rows[text] = len(rows) + 1
                if len(values) != (len(rows) + 1) * width:
                    raise ValueError
            except (ValueError, IndexError):
                raise DragomanError(
                    f"{name}, line {number}: expected `source ||| {'target ||| ' * by_target}{width} scores`, as its "
                    "type= says. Give a reordering table in Moses' text format."
                ) from None
            row_of[tuple(fields[: 1 + by_target])] = rows[text]
        own = np.array([row_of.get(entry[: 1 + by_target], 0) for entry in self._entries])
        if not own.any():
            raise DragomanError(
                f"{name} has none of the phrases of {self._name}. Give the table that was made with it."
            )
        self._reordering.append((own, _logs(np.reshape(values, (-1, width)), name)))

    def table(self) -> PhraseTable:
        sources = self._vocabulary.encode(source.split(" ") for source in self._sources)
        targets = self._vocabulary.encode(target.split(" ") if target else () for _, target in self._entries)
        patterns = list(map(_parse_links, self._patterns))
        links = Ragged.from_lengths(np.vstack(patterns), map(len, patterns))
        trie, nodes = Trie.of_rows(sources)
        order = np.argsort(nodes[self._source_of], kind="stable")
        rows, reordering = np.zeros(len(order), np.int64), np.empty((1, 0))
        for own_rows, own in self._reordering:
            both, rows = np.unique(rows * len(own) + own_rows, return_inverse=True)
            reordering = np.hstack([reordering[both // len(own)], own[both % len(own)]])
        counts = self._counts[order, : 3 * self._counts.any()]
        by_entry = nodes[self._source_of[order]], targets.take(order), self._scores[order], counts
        table = PhraseTable.build(trie, *by_entry, (rows[order], reordering), (self._pattern_of[order], links))
        if (wrong := table.stray_links() | (table.targets.lengths > _LONGEST_TARGET)).any():
            raise DragomanError(
                f"{self._name}, line {self._lines[order[wrong].min()]}: expected links such as `0-0 1-1` within a "
                f"pair of at most {_LONGEST_TARGET} target words. Give a phrase table in Moses' text format."
            )
        return table


def _parse_links(text: str) -> Array:
    """What is no link becomes one that no pair can have."""
    links = [_LINK.fullmatch(link) for link in text.split()]
    places = [tuple(map(int, link.groups())) if link else (_LONGEST_TARGET,) * 2 for link in links]
    return np.minimum(np.array(places, np.int64).reshape(-1, 2), _LONGEST_TARGET)


def _fields(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    for number, line in enumerate(lines, 1):
        if "  " in line or "\t" in line:
            line = " ".join(filter(None, line.replace("\t", " ").split(" ")))
        if line.strip(" "):
            yield number, [field.strip(" ") for field in line.split("|||")]


def _logs(probabilities: Array, name: str) -> Array:
    if not (np.isfinite(probabilities) & (probabilities >= 0)).all():
        raise DragomanError(f"{name} has a score that is negative or not a number. Give probabilities, not logs.")
    return np.log(np.maximum(probabilities, np.exp(LOWEST_SCORE))).astype(np.float32)


def phrase_lines(table: PhraseTable, names: Sequence[str]) -> Iterator[str]:
    """`names` spell each id."""
    patterns = Ragged(table.link_values, table.link_offsets)
    links = [" ".join(f"{source}-{target}" for source, target in own.tolist()) for own in patterns]
    for entries, pairs in _spelt_pairs(table, names):
        scores, counts = _numbers(np.exp(table.scores[entries], dtype=float), 6), _numbers(table.counts[entries], 9)
        own_links = (links[row] for row in table.link_rows[entries].tolist())
        yield from map("{} ||| {} ||| {} ||| {} ||| |||".format, pairs, scores, own_links, counts)


def reordering_lines(table: PhraseTable, columns: slice, names: Sequence[str]) -> Iterator[str]:
    rows = _numbers(np.exp(table.reordering[:, columns], dtype=float), 6)
    for entries, pairs in _spelt_pairs(table, names):
        yield from map("{} ||| {}".format, pairs, (rows[row] for row in table.reordering_rows[entries].tolist()))


def lexicon_lines(lexicon: Lexicon, predicted: int, names: Sequence[str]) -> Iterator[str]:
    """The `predicted` word, which is the source's (0) or the target's (1); the other; the probability."""
    columns = lexicon.words[predicted], lexicon.words[1 - predicted], lexicon.probabilities[:, predicted]
    for *words, probability in zip(*(column.tolist() for column in columns), strict=True):
        yield " ".join([*("NULL" if word == NULL else names[word] for word in words), f"{probability:.7f}"])


def _spelt_pairs(table: PhraseTable, names: Sequence[str]) -> Iterator[tuple[Array, list[str]]]:
    for start in range(0, table.size, _ENTRIES_AT_ONCE):
        entries = np.arange(start, min(start + _ENTRIES_AT_ONCE, table.size))
        sides = []
        for side in (table.sources.spell(table.source_nodes(entries)), table.targets.take(entries)):
            words = [names[word] for word in side.values.tolist()]
            sides.append([" ".join(words[first:end]) for first, end in pairwise(side.offsets.tolist())])
        yield entries, list(map("{} ||| {}".format, *sides))


def _numbers(values: Array, digits: int) -> list[str]:
    layout = " ".join([f"%.{digits}g"] * values.shape[1])
    return [layout % tuple(row) for row in values.tolist()]
