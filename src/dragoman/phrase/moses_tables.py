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

_ENTRIES_PER_CHUNK = 2**16
_MAX_TARGET_LENGTH = 255  # a link's positions are bytes
_LINK = re.compile(r"(\d{1,9})-(\d{1,9})")


class MosesTableReader:
    """A reader of one phrase table, and then of any reordering tables for it."""

    def __init__(
        self, lines: Iterable[str], name: str, width: int, max_source_length: int, vocabulary: GrowingVocabulary
    ) -> None:
        """Read a phrase table with `width` scores on each line. Longer source phrases are left out."""
        self._name = name
        self._vocabulary = vocabulary
        self._pairs: list[tuple[str, str]] = []
        self._source_ids: dict[str, int] = {}
        self._pattern_ids: dict[str, int] = {}
        self._reordering_tables: list[tuple[Array, Array]] = []
        self._line_numbers = array("i")
        source_of = array("i")
        pattern_of = array("i")
        scores = array("d")
        counts = array("f")
        for number, fields in _split_fields(lines):
            try:
                source, target, score_field, link_field, count_field = [*fields, "", ""][:5]
                if not source or source.count(" ") >= max_source_length:
                    continue
                line_scores = score_field.split()
                line_counts = count_field.split()
                if len(line_scores) != width:
                    raise ValueError
                scores.extend(map(float, line_scores))
                counts.extend(map(float, line_counts) if len(line_counts) == 3 else (0, 0, 0))
            except ValueError:
                raise DragomanError(
                    f"{name}, line {number}: expected `source ||| target ||| {width} scores`, as num-features says. "
                    "Give a phrase table in Moses' text format."
                ) from None
            self._pairs.append((source, target))
            source_of.append(self._source_ids.setdefault(source, len(self._source_ids)))
            pattern_of.append(self._pattern_ids.setdefault(link_field, len(self._pattern_ids)))
            self._line_numbers.append(number)
        if not self._pairs:
            raise DragomanError(f"{name} has no phrase pair. Give a phrase table in Moses' text format.")
        self._source_of = np.array(source_of)
        self._pattern_of = np.array(pattern_of)
        self._counts = np.reshape(counts, (-1, 3))
        self._scores = _log_probabilities(np.reshape(scores, (-1, width)), name)

    def add_reordering(self, lines: Iterable[str], name: str, width: int, *, has_targets: bool) -> None:
        """Read a lexicalised reordering table. A phrase pair that it lacks scores nothing, as in Moses."""
        key_length = 2 if has_targets else 1
        row_of_scores: dict[str, int] = {}
        row_of_phrases: dict[tuple[str, ...], int] = {}
        probabilities = array("d", [1.0] * width)  # the first row is for the pairs that it lacks
        for number, fields in _split_fields(lines):
            try:
                score_field = fields[key_length]
                if score_field not in row_of_scores:
                    probabilities.extend(map(float, score_field.split()))
                    row_of_scores[score_field] = len(row_of_scores) + 1
                if len(probabilities) != (len(row_of_scores) + 1) * width:
                    raise ValueError
            except (ValueError, IndexError):
                key = "source ||| target" if has_targets else "source"
                raise DragomanError(
                    f"{name}, line {number}: expected `{key} ||| {width} scores`, as its "
                    "type= says. Give a reordering table in Moses' text format."
                ) from None
            row_of_phrases[tuple(fields[:key_length])] = row_of_scores[score_field]
        rows = np.array([row_of_phrases.get(pair[:key_length], 0) for pair in self._pairs])
        if not rows.any():
            raise DragomanError(
                f"{name} has none of the phrases of {self._name}. Give the table that was made with it."
            )
        self._reordering_tables.append((rows, _log_probabilities(np.reshape(probabilities, (-1, width)), name)))

    def build(self) -> PhraseTable:
        """Return all that has been read as one table, and add its words to the vocabulary."""
        sources = self._vocabulary.encode(source.split(" ") for source in self._source_ids)
        targets = self._vocabulary.encode(target.split(" ") if target else () for _, target in self._pairs)
        patterns = list(map(_parse_links, self._pattern_ids))
        link_patterns = Ragged.from_lengths(np.vstack(patterns), map(len, patterns))
        trie, nodes = Trie.from_rows(sources)
        order = np.argsort(nodes[self._source_of], kind="stable")

        # The joint reordering table has a row for each combination of rows that some pair has.
        joint_rows = np.zeros(len(order), np.int64)
        reordering = np.empty((1, 0))
        for rows, scores in self._reordering_tables:
            combinations, joint_rows = np.unique(joint_rows * len(scores) + rows, return_inverse=True)
            reordering = np.hstack([reordering[combinations // len(scores)], scores[combinations % len(scores)]])

        count_columns = 3 if self._counts.any() else 0
        table = PhraseTable.build(
            trie,
            nodes[self._source_of[order]],
            targets.take(order),
            self._scores[order],
            self._counts[order, :count_columns],
            (joint_rows[order], reordering),
            (self._pattern_of[order], link_patterns),
        )
        is_invalid = table.has_stray_links() | (table.targets.lengths > _MAX_TARGET_LENGTH)
        if is_invalid.any():
            number = self._line_numbers[order[is_invalid].min()]
            raise DragomanError(
                f"{self._name}, line {number}: expected links such as `0-0 1-1` within a "
                f"pair of at most {_MAX_TARGET_LENGTH} target words. Give a phrase table in Moses' text format."
            )
        return table


def _parse_links(text: str) -> Array:
    """Return the links [links, 2] in `text`. A malformed one becomes a link that no phrase pair can have."""
    impossible = (_MAX_TARGET_LENGTH, _MAX_TARGET_LENGTH)
    matches = map(_LINK.fullmatch, text.split())
    links = [(int(match[1]), int(match[2])) if match else impossible for match in matches]
    return np.minimum(np.array(links, np.int64).reshape(-1, 2), _MAX_TARGET_LENGTH)


def _split_fields(lines: Iterable[str]) -> Iterator[tuple[int, list[str]]]:
    """Yield the number and the fields of each line that is not blank."""
    for number, line in enumerate(lines, 1):
        if "  " in line or "\t" in line:
            line = " ".join(filter(None, line.replace("\t", " ").split(" ")))
        if line.strip(" "):
            yield number, [field.strip(" ") for field in line.split("|||")]


def _log_probabilities(probabilities: Array, name: str) -> Array:
    if not (np.isfinite(probabilities) & (probabilities >= 0)).all():
        raise DragomanError(f"{name} has a score that is negative or not a number. Give probabilities, not logs.")
    return np.log(np.maximum(probabilities, np.exp(LOWEST_SCORE))).astype(np.float32)


def format_phrase_table(table: PhraseTable, tokens: Sequence[str]) -> Iterator[str]:
    """Yield the lines of a Moses phrase table. `tokens` spell the word ids."""
    patterns = [" ".join(f"{source}-{target}" for source, target in links.tolist()) for links in table.link_patterns]
    for entries, pairs in _format_pairs(table, tokens):
        scores = _format_rows(np.exp(table.scores[entries], dtype=float), digits=6)
        counts = _format_rows(table.counts[entries], digits=9)
        links = (patterns[row] for row in table.link_rows[entries].tolist())
        yield from map("{} ||| {} ||| {} ||| {} ||| |||".format, pairs, scores, links, counts)


def format_reordering_table(table: PhraseTable, columns: slice, tokens: Sequence[str]) -> Iterator[str]:
    """Yield the lines of the Moses reordering table for the model that has these `columns`."""
    rows = _format_rows(np.exp(table.reordering[:, columns], dtype=float), digits=6)
    for entries, pairs in _format_pairs(table, tokens):
        scores = (rows[row] for row in table.reordering_rows[entries].tolist())
        yield from map("{} ||| {}".format, pairs, scores)


def format_lexicon(lexicon: Lexicon, predicted_side: int, tokens: Sequence[str]) -> Iterator[str]:
    """Yield the lines of a Moses lexical table: the predicted word, the word it is conditioned on, the probability.

    `predicted_side` is the source (0) or the target (1).
    """
    sides = [lexicon.keys >> 32, lexicon.keys & 0xFFFFFFFF]
    columns = sides[predicted_side], sides[1 - predicted_side], lexicon.probabilities[:, predicted_side]
    for *words, probability in zip(*(column.tolist() for column in columns), strict=True):
        predicted, condition = ("NULL" if word == NULL else tokens[word] for word in words)
        yield f"{predicted} {condition} {probability:.7f}"


def _format_pairs(table: PhraseTable, tokens: Sequence[str]) -> Iterator[tuple[Array, list[str]]]:
    """Yield the entries in chunks, with `source ||| target` for each."""
    for start in range(0, table.size, _ENTRIES_PER_CHUNK):
        entries = np.arange(start, min(start + _ENTRIES_PER_CHUNK, table.size))
        sides = []
        for phrases in (table.sources.sequences(table.source_nodes(entries)), table.targets.take(entries)):
            words = [tokens[word] for word in phrases.values.tolist()]
            sides.append([" ".join(words[first:end]) for first, end in pairwise(phrases.offsets.tolist())])
        yield entries, list(map("{} ||| {}".format, *sides))


def _format_rows(values: Array, digits: int) -> list[str]:
    template = " ".join([f"%.{digits}g"] * values.shape[1])
    return [template % tuple(row) for row in values.tolist()]
