"""Terms with fixed or forbidden translations, and finding them in text."""

import sys
from collections.abc import Iterable
from typing import NamedTuple

import regex

from dragoman.core.corpus import Pair
from dragoman.text.characters import SPACED_WORD, normalize

_TOKEN = regex.compile(rf"[[{SPACED_WORD}]_]+|(?!\s)\X", regex.V1)

_Key = tuple[str, ...]
"""The tokens of a term, in one case."""


class Match(NamedTuple):
    """The place of a term in a text, and the term's translation."""

    start: int
    end: int
    target: str


class Glossary:
    """A glossary finds source terms in text, and gives their translations.

    Case is ignored, except in a term with a capital after its first letter, and between terms that differ by it.
    """

    def __init__(self, pairs: Iterable[Pair], forbidden: Iterable[Pair] = ()) -> None:
        """Of two translations of a term, the first counts, unless it is among the `forbidden` ones."""
        self.forbidden = dict.fromkeys(pair for pair in map(_normalized, forbidden) if pair[1])
        """Source terms, which may be empty, each with a translation that must not be written."""
        self._entries: dict[_Key, dict[str, str]] = {}
        self._lengths_by_first_token: dict[str, set[int]] = {}
        for source, target in map(_normalized, pairs):
            key = _key(source)
            if key and target and (source, target) not in self.forbidden:
                self._entries.setdefault(key, {}).setdefault(source, target)
                self._lengths_by_first_token.setdefault(key[0], set()).add(len(key))

    @property
    def targets(self) -> set[str]:
        """The translations that may have to be written."""
        return {target for entries in self._entries.values() for target in entries.values()}

    def overridden_by(self, pairs: Iterable[Pair]) -> "Glossary":
        """Return a glossary with these terms too, which count first. What is forbidden stays so."""
        own = (pair for entries in self._entries.values() for pair in entries.items())
        return Glossary([*pairs, *own], self.forbidden)

    def translation_of(self, term: str) -> str | None:
        """Return the translation of a whole term, if it has one."""
        return _choose(self._entries.get(_key(term), {}), term, ignores_case=False)

    def find(self, text: str, *, ignores_case: bool = False) -> list[Match]:
        """List the terms in `text` in order, as whole words only. Of two terms that overlap, the longer is taken."""
        tokens = list(_TOKEN.finditer(text))
        folded = [_folded(token[0]) for token in tokens]
        matches = []
        for first, token in enumerate(tokens):
            for length in self._lengths_by_first_token.get(folded[first], ()):
                entries = self._entries.get(tuple(folded[first : first + length]))
                if entries and first + length <= len(tokens):
                    end = tokens[first + length - 1].end()
                    if target := _choose(entries, text[token.start() : end], ignores_case):
                        matches.append(Match(token.start(), end, target))
        taken = set[int]()
        chosen = []
        for match in sorted(matches, key=lambda match: match.start - match.end):
            positions = range(match.start, match.end)
            if taken.isdisjoint(positions):
                taken.update(positions)
                chosen.append(match)
        return sorted(chosen)


def _normalized(pair: Pair) -> Pair:
    source, target = pair
    return normalize(source).strip(), normalize(target).strip()


def _key(term: str) -> _Key:
    return tuple(sys.intern(_folded(token)) for token in _TOKEN.findall(term))


def _folded(token: str) -> str:
    return token.casefold().replace("’", "'")


def _choose(entries: dict[str, str], text: str, ignores_case: bool) -> str | None:
    """Choose among terms that differ only by case: the one spelt as `text`, or else one whose case does not matter."""
    # Each word of a title may have its capital.
    caseless = (
        target
        for source, target in entries.items()
        if ignores_case or source.istitle() or source[1:] == source[1:].lower()
    )
    return entries.get(text) or next(caseless, None)
