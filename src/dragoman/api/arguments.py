"""Checking and converting the arguments that several functions share."""

import math
from collections.abc import Collection, Sequence
from os import PathLike
from pathlib import Path

from dragoman.core.budget import Budget
from dragoman.core.corpus import Corpus, CorpusPath, Pair, StrPath, all_pairs
from dragoman.core.errors import require
from dragoman.data.documents import read_corpora_or_documents
from dragoman.formats.languages import Direction
from dragoman.text.rules import compile_protected

CorpusArgument = CorpusPath | list[CorpusPath]
"""A file, a folder, the prefix of two files, or a tuple of the two files. A list gives several corpora."""
PathsArgument = StrPath | Sequence[StrPath] | None

PRECISIONS = ("auto", "fp32", "bf16", "int8")


def as_corpora(corpus: CorpusArgument | None) -> list[CorpusPath]:
    """Return one corpus, several or none as a list."""
    require(not isinstance(corpus, tuple) or len(corpus) == 2, "A tuple is the two sides of one corpus. Use a list.")
    if isinstance(corpus, list):
        return corpus
    return [corpus] if corpus else []


def as_names(names: PathsArgument) -> list[StrPath]:
    """Return one model's name, several or none as a list, each as it was written, which `resolve` needs."""
    return [names] if isinstance(names, str | PathLike) else list(names or [])


def as_paths(paths: PathsArgument) -> list[Path]:
    """Return one path, several or none as a list."""
    return list(map(Path, as_names(paths)))


def read_named_corpora(corpus: CorpusArgument, direction: Direction, encoding: str | None) -> list[Corpus]:
    """Read the pairs that each corpus has in `direction`. There is at least one corpus."""
    corpora = read_corpora_or_documents(as_corpora(corpus), direction, encoding)
    require(corpora, "Name a corpus, or two files with --pair.")
    return corpora


def read_pairs(corpus: CorpusArgument, source: str, target: str, encoding: str | None = None) -> list[Pair]:
    """Read every pair of `corpus` in these languages, without cleaning. There is at least one."""
    return all_pairs(read_named_corpora(corpus, Direction(source, target), encoding))


def start_budget(minutes: float | None, steps: int | None) -> Budget:
    """Start the clock of a command that takes `minutes` of wall time, or `steps`, or works until converged."""
    require(minutes is None or steps is None, "Give --minutes or --steps, not both.")
    require(minutes is None or 0 < minutes < math.inf, "--minutes must be a number above zero.")
    require(steps is None or steps > 0, "--steps must be 1 or more.")
    return Budget(minutes and minutes * 60, steps)


def require_choice(flag: str, value: str | None, choices: Collection[str]) -> None:
    """Refuse a value that is given and is not among the `choices`."""
    require(value is None or value in choices, f"{flag} {value} is unknown. Choose from: {', '.join(choices)}.")


def require_seed(seed: int) -> None:
    """Refuse a seed that the random generators cannot take."""
    require(0 <= seed < 2**63, "--seed must be a whole number from 0 up.")


def as_patterns(protect: str | Sequence[str]) -> tuple[str, ...]:
    """Return one regular expression or several as a tuple, and refuse any that is not valid."""
    patterns = (protect,) if isinstance(protect, str) else tuple(dict.fromkeys(protect))
    compile_protected(patterns)
    return patterns
