"""Sentence pairs, and where they came from."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from os import PathLike
from pathlib import Path

from dragoman.core.errors import require
from dragoman.core.spool import Spool, mapped

Pair = tuple[str, str]
StrPath = str | PathLike[str]
CorpusPath = StrPath | tuple[StrPath, StrPath]
"""A file, a folder, the prefix of two files, or the two files themselves."""

Skipped = Spool[tuple[int, Pair | None]]
"""The lines that were left out of a corpus for one reason, with their text if it was read."""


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
    pairs = [pair for corpus in corpora for pair in corpus.pairs]
    require(pairs, f"There is no pair in {corpora[0].name}. Give a corpus with translations in it.")
    return pairs
