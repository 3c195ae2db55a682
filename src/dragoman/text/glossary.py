"""Terms with fixed translations, and finding them in text."""

from collections.abc import Iterable
from typing import NamedTuple

import regex

from dragoman.core.corpus import Pair
from dragoman.text.characters import SPACED_WORD, normalize

MAX_TERM_LENGTH = 200  # characters

_TOKEN = regex.compile(rf"[[{SPACED_WORD}]_]+|(?!\s)\X", regex.V1)


class Match(NamedTuple):
    start: int
    end: int
    target: str


class Glossary:
    """Case is ignored, except in a term with a capital after its first letter, and between terms that differ by it."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        """Of two translations of a term, the first counts."""
        self._entries: dict[tuple[str, ...], dict[str, str]] = {}
        self._beginnings = set[tuple[str, ...]]()
        for source, target in pairs:
            key = tuple(map(_folded, _TOKEN.findall(source := normalize(source).strip())))
            self._entries.setdefault(key, {}).setdefault(source, normalize(target).strip())
            self._beginnings.update(key[:length] for length in range(1, len(key) + 1))

    @property
    def targets(self) -> set[str]:
        return {target for entries in self._entries.values() for target in entries.values()}

    def find(self, text: str, *, ignores_case: bool = False) -> list[Match]:
        """Whole words only, in order. Of two terms that overlap, the longer is taken."""
        tokens, found = list(_TOKEN.finditer(text)), list[Match]()
        folded = [_folded(token[0]) for token in tokens]
        for first in range(len(tokens)):
            last = first
            while last < len(tokens) and (key := tuple(folded[first : last + 1])) in self._beginnings:
                start, end = tokens[first].start(), tokens[last].end()
                if target := _choose(self._entries.get(key, {}), text[start:end], ignores_case):
                    found.append(Match(start, end, target))
                last += 1
        taken, chosen = set[int](), []
        for match in sorted(found, key=lambda match: match.start - match.end):
            if taken.isdisjoint(places := range(match.start, match.end)):
                taken.update(places)
                chosen.append(match)
        return sorted(chosen)


def _folded(token: str) -> str:
    return token.casefold().replace("’", "'")


def _choose(entries: dict[str, str], text: str, ignores_case: bool) -> str | None:
    # Each word of a title may have its capital.
    loose = (
        target
        for source, target in entries.items()
        if ignores_case or source.istitle() or source[1:] == source[1:].lower()
    )
    return entries.get(text) or next(loose, None)
