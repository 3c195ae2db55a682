"""Sentence pairs, their context and their tags, and where they came from."""

import unicodedata
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain, pairwise
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, Self

from dragoman.core.errors import require
from dragoman.core.spool import Spool, mapped

Pair = tuple[str, str]
StrPath = str | PathLike[str]
CorpusPath = StrPath | tuple[StrPath, StrPath]
"""A file, a folder, the prefix of two files, or the two files themselves."""

Skipped = Spool[tuple[int, Pair | None]]
"""The lines that were left out of a corpus for one reason, with their text if it was read."""


_NEIGHBOUR_CHARACTERS = 16  # few enough that a paragraph and its nearest sentence give the same


class Context(NamedTuple):
    """What tells apart the translations of one source."""

    key: str | None = None
    """A message's `msgctxt` or name. It is empty for a message without one, and None for other text."""
    before: str = ""
    after: str = ""
    """The end of the previous segment's source, and the beginning of the next one's."""

    @classmethod
    def between(cls, previous: str, following: str, key: str | None = None) -> Self:
        """Return the context of a segment that has these neighbours."""
        previous, following = (unicodedata.normalize("NFC", text) for text in (previous, following))
        return cls(key, previous.rstrip()[-_NEIGHBOUR_CHARACTERS:], following.lstrip()[:_NEIGHBOUR_CHARACTERS])


class Tag(NamedTuple):
    """One end of an inline element, at an offset in a plain text."""

    position: int
    spelling: str
    """As in HTML, such as `<b>` and `</b>`. An element of any other kind is numbered, as `<1>` and `</1>`."""


Tags = tuple[Tag, ...]


class Unit(NamedTuple):
    """A translation unit: a pair, with all else that a translation memory keeps of it."""

    source: str
    target: str
    context: Context = Context()
    source_tags: Tags = ()
    target_tags: Tags = ()

    @classmethod
    def from_plain(cls, source: str, target: str, context: Any, *tags: Any) -> Self:
        """Rebuild a unit whose parts were stored as plain lists or tuples."""
        return cls(source, target, Context(*context), *(tuple(Tag(*tag) for tag in side) for side in tags))


@dataclass
class Corpus:
    """A corpus is the sentence pairs of one file or one pair of files, with a record of what was skipped."""

    name: str
    pairs: Spool[Pair] = field(default_factory=Spool)
    lines: "array[int]" = field(default_factory=lambda: array("i"))
    """The line number of each pair, counted from 1."""
    unit: str = "line"
    """The unit that `lines` counts, for messages."""
    skipped: dict[str, Skipped] = field(default_factory=dict)
    """The lines that were left out, by reason."""
    files: tuple[Path, ...] = ()
    names_languages: bool = True
    """Whether the file names its languages. If not, it gives the same pairs whichever are asked for."""
    annotations: Spool[tuple[Any, ...]] = field(default_factory=Spool)
    """The row, the key and the tags of each pair that has a key or tags."""

    def add_unit(self, unit: Unit, line: int) -> None:
        """Append the unit that was read at `line`. Its neighbours are those that it has here."""
        if unit.context.key is not None or unit.source_tags or unit.target_tags:
            tags = (list(map(tuple, side)) for side in (unit.source_tags, unit.target_tags))
            self.annotations.append((len(self.pairs), unit.context.key, *tags))
        self.add(unit.source, unit.target, line)

    def units(self) -> Iterator[Unit]:
        """Yield each pair with its context and its tags."""
        annotations = iter(self.annotations)
        annotation = next(annotations, None)
        previous = ""
        for row, ((source, target), (following, _)) in enumerate(pairwise(chain(self.pairs, [("", "")]))):
            if annotation and annotation[0] == row:
                _, key, *tags = annotation
                yield Unit.from_plain(source, target, Context.between(previous, following, key), *tags)
                annotation = next(annotations, None)
            else:
                yield Unit(source, target, Context.between(previous, following))
            previous = source

    def add(self, source: str, target: str, line: int) -> None:
        """Append the pair that was read at `line`."""
        self.pairs.append((str(source), str(target)))
        self.lines.append(line)

    def skip(self, reason: str, line: int, pair: Pair | None = None) -> None:
        """Record that `line` was left out for `reason`."""
        if reason not in self.skipped:
            self.skipped[reason] = Spool()
        self.skipped[reason].append((int(line), pair and (str(pair[0]), str(pair[1]))))


def flipped(pairs: Sequence[Pair]) -> Sequence[Pair]:
    """Return a view of `pairs` with source and target swapped."""
    return mapped(itemgetter(1, 0), pairs)


def doubled(texts: Sequence[str]) -> Sequence[Pair]:
    """Return a view that pairs each text with itself."""
    return mapped(lambda text: (text, text), texts)


def side_of(pairs: Sequence[Pair], side: int) -> Sequence[str]:
    """Return a view of the sources of `pairs` if `side` is 0, or of their targets if it is 1."""
    return mapped(itemgetter(side), pairs)


def all_pairs(corpora: Sequence[Corpus]) -> list[Pair]:
    """Return the pairs of all the corpora in one list, and refuse corpora that have none."""
    _require_pairs(corpora)
    return [pair for corpus in corpora for pair in corpus.pairs]


def all_units(corpora: Sequence[Corpus]) -> Iterator[Unit]:
    """Give the units of all the corpora, and refuse corpora that have none."""
    _require_pairs(corpora)
    return chain.from_iterable(corpus.units() for corpus in corpora)


def _require_pairs(corpora: Sequence[Corpus]) -> None:
    has_pairs = any(corpus.pairs for corpus in corpora)
    require(has_pairs, f"There is no pair in {corpora[0].name}. Give a corpus with translations in it.")
