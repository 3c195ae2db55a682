"""Cutting a long text into pieces that can wait their turn, and joining their translations."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice

from dragoman.core.translator import Translation, Translator
from dragoman.formats.languages import base_language
from dragoman.text.sentences import join_translations, split_sentences
from dragoman.text.words import split_at_spaces

_LONGEST_PIECE = 1000  # characters
_STRETCH = re.compile(rf".{{1,{_LONGEST_PIECE}}}(?:(?<= )|$)|.{{{_LONGEST_PIECE}}}", re.DOTALL)


class Pieces:
    """A translator would cut at the same places, so the result is the same, short of a sentence longer than a piece."""

    def __init__(self, texts: Sequence[str], translator: Translator) -> None:
        language = None if translator.pretokenized else base_language(translator.source)
        self._by_text = [list(_cut(text, language)) for text in texts]
        self.texts = list(chain.from_iterable(self._by_text))

    def join(self, found: Sequence[list[Translation]]) -> list[list[Translation]]:
        """A text's second candidate takes the second of each piece, and so on."""
        remaining = iter(found)
        lists = ((pieces, list(islice(remaining, len(pieces)))) for pieces in self._by_text)
        return [
            own[0] if len(own) == 1 else [_joined(pieces, own, rank) for rank in range(max(map(len, own)))]
            for pieces, own in lists
        ]


def _cut(text: str, language: str | None) -> Iterator[str]:
    if len(text) <= _LONGEST_PIECE:
        yield text
        return
    piece = ""
    for sentence in split_sentences(text, language):
        for stretch in _STRETCH.findall(sentence):
            if len(piece) + len(stretch) > _LONGEST_PIECE:
                yield piece
                piece = ""
            piece += stretch
    yield piece


def _joined(pieces: list[str], lists: list[list[Translation]], rank: int) -> Translation:
    chosen = [own[min(rank, len(own) - 1)] for own in lists]
    texts = [one.text for one in chosen]
    for at in range(1, len(texts)):
        last, first = texts[at - 1][-1:], texts[at][:1]
        if last.strip() and first.strip() and texts[at] != pieces[at]:  # they were cut in a script without spaces
            texts[at] = join_translations([last, texts[at]], [True, True])[1:]
    places = zip(_first_words(pieces), _first_words(texts), chosen, strict=True)
    links = tuple((source + one, target + other) for source, target, own in places for one, other in own.alignment)
    total = math.fsum(one.log_probability for one in chosen)
    return Translation("".join(texts), math.fsum(one.score for one in chosen) / len(chosen), total, alignment=links)


def _first_words(pieces: list[str]) -> Iterator[int]:
    """The number of each piece's first word, among those between the spaces of the whole."""
    count, before = 0, " "
    for piece in pieces:
        count -= before[-1] not in " \t" and piece[:1] not in " \t"
        yield count
        count, before = count + len(split_at_spaces(piece)), piece or before
