"""Sentence pairs, and where they came from."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

Pair = tuple[str, str]
StrPath = str | PathLike[str]
CorpusPath = StrPath | tuple[StrPath, StrPath]
"""A file, a folder, the prefix of two files, or the two files themselves."""


@dataclass
class Corpus:
    """What one file, or one pair of files, holds."""

    name: str
    pairs: list[Pair] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)
    """Where each pair stands, counted from 1."""
    unit: str = "line"
    """What `lines` counts."""
    skipped: dict[str, list[int]] = field(default_factory=dict)
    """The lines that were left out, by reason."""
    files: tuple[Path, ...] = ()

    def add(self, source: str, target: str, line: int) -> None:
        self.pairs.append((source, target))
        self.lines.append(line)

    def skip(self, reason: str, line: int) -> None:
        self.skipped.setdefault(reason, []).append(line)
