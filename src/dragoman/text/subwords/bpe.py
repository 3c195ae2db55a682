"""Byte-pair encoding: subword-nmt's codes files, and splitting words by them."""

from collections.abc import Container, Iterable
from itertools import pairwise
from typing import Self

from dragoman.core.errors import DragomanError

END = "</w>"  # closes the last piece of a word
CONTINUED = "@@"  # in subword-nmt's text output, closes every other piece
MAX_WORD_LENGTH = 1000  # splitting is quadratic at worst, so longer words are split a stretch at a time

Merge = tuple[str, str]


class Codes:
    """The merges of byte-pair encoding (Sennrich, Haddow and Birch 2016), in the order that they were learnt."""

    def __init__(self, merges: Iterable[Merge], *, separate_end: bool = False) -> None:
        self.merges = list(merges)
        # In version 0.1 files END is a symbol of its own; since 0.2 it is part of the last character.
        self.separate_end = separate_end
        self._ranks = {merge: rank for rank, merge in reversed(list(enumerate(self.merges)))}
        self.halves = {left + right: (left, right) for left, right in self._ranks}

    @classmethod
    def parse(cls, lines: Iterable[str], name: str) -> Self:
        """Read the lines of a codes file, which errors call `name`."""
        merges = []
        version = "0.1"
        for number, line in enumerate(lines, 1):
            if number == 1 and line.startswith("#version:"):
                version = line.removeprefix("#version:").strip()
            elif len(symbols := words_of(line)) == 2:
                merges.append((symbols[0], symbols[1]))
            elif symbols:
                raise DragomanError(
                    f"{name}, line {number}: a merge is two symbols with a space between them. "
                    "Give a file made by `dragoman bpe learn` or by subword-nmt."
                )
        if version not in ("0.1", "0.2"):
            raise DragomanError(f"{name}, line 1: codes of version {version} are unknown; use 0.1 or 0.2.")
        return cls(merges, separate_end=version == "0.1")

    def lines(self) -> list[str]:
        """Return the lines of a codes file."""
        return [f"#version: {'0.1' if self.separate_end else '0.2'}", *map(" ".join, self.merges)]

    def split(self, word: str) -> list[str]:
        """Return the pieces of `word`, of which the last ends in END."""
        symbols = [*word, END] if self.separate_end else characters_of(word)
        pieces = [
            piece
            for start in range(0, len(symbols), MAX_WORD_LENGTH)
            for piece in self._merged(symbols[start : start + MAX_WORD_LENGTH])
        ]
        return _with_end_attached(pieces)

    def restrict(self, pieces: Iterable[str], known: Container[str]) -> list[str]:
        """Undo merges until each piece is in `known` or is a single character."""
        pending = list(pieces)[::-1]
        result = []
        while pending:
            piece = pending.pop()
            if piece in known or piece not in self.halves:
                result.append(piece)
            else:
                pending += reversed(self.halves[piece])
        return _with_end_attached(result)

    def _merged(self, symbols: list[str]) -> list[str]:
        while ranks := [self._ranks[pair] for pair in pairwise(symbols) if pair in self._ranks]:
            symbols = apply_merge(symbols, self.merges[min(ranks)])
        return symbols


class WholeWords(Codes):
    """Codes that leave every word in one piece."""

    def __init__(self) -> None:
        super().__init__([])

    def split(self, word: str) -> list[str]:
        return [word + END]


def words_of(line: str) -> list[str]:
    """Split a line at its spaces alone."""
    return [word for word in line.split(" ") if word]


def characters_of(word: str) -> list[str]:
    """Return the symbols that a word begins as, before any merge."""
    return [*word[:-1], word[-1] + END]


def apply_merge(symbols: list[str], merge: Merge) -> list[str]:
    """Return `symbols` with every occurrence of the pair joined, from left to right."""
    left, right = merge
    result: list[str] = []
    for symbol in symbols:
        if symbol == right and result and result[-1] == left:
            result[-1] = left + right
        else:
            result.append(symbol)
    return result


def join_pieces(pieces: Iterable[str]) -> list[str]:
    """Return the words that `pieces` spell."""
    return words_of("".join([piece[: -len(END)] + " " if piece.endswith(END) else piece for piece in pieces]))


def mark_pieces(pieces: list[str]) -> str:
    """Return a word's pieces as subword-nmt prints them: `low@@ est`."""
    *inner, last = [*pieces[:-1], pieces[-1].removesuffix(END)]
    if last.endswith(CONTINUED):  # the word's own "@@" is parted, or it would read as the mark
        inner.append(last[:-1])
        last = last[-1]
    return f"{CONTINUED} ".join([*inner, last])


def marked(piece: str) -> str:
    """Return one piece as subword-nmt prints it."""
    return piece.removesuffix(END) if piece.endswith(END) else piece + CONTINUED


def unmark_pieces(line: str) -> str:
    """Join the pieces of a line that subword-nmt printed into words again."""
    return line.removesuffix(CONTINUED).replace(f"{CONTINUED} ", "")


def parse_vocabulary(lines: Iterable[str], name: str, threshold: int) -> set[str]:
    """Return the pieces that a subword-nmt vocabulary file counts at least `threshold` times."""
    frequent_pieces = set()
    for number, line in enumerate(lines, 1):
        match words_of(line):
            case [piece, count] if count.isdecimal():
                if int(count) >= threshold:
                    frequent_pieces.add(piece.removesuffix(CONTINUED) if piece.endswith(CONTINUED) else piece + END)
            case [_, *_]:
                raise DragomanError(f"{name}, line {number}: expected a subword, a space and its count.")
    return frequent_pieces


def _with_end_attached(pieces: list[str]) -> list[str]:
    return [*pieces[:-2], pieces[-2] + END] if pieces[-1] == END else pieces
