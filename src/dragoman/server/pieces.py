"""Cutting long texts into pieces that can wait their turn, and joining the pieces' translations."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from dragoman.core.translator import Query, Translation, Translator
from dragoman.formats.languages import base_language
from dragoman.text.characters import has_letters
from dragoman.text.sentences import split_sentences
from dragoman.text.spans import literal_spans
from dragoman.translators.pivot import PivotTranslator
from dragoman.translators.segments import TranslatorWrapper
from dragoman.translators.sentences import join_pieces

MAX_PIECE_LENGTH = 1000
# A cut inside a sentence changes its translation, so a sentence of this length stays whole however slow the model is.
_WHOLE_SENTENCE_LENGTH = 500
_CUT_POINTS = [regex.compile(pattern) for pattern in (r"[.!?;:,] |[。！？；：，、]", " ", r"\X")]  # best first


class _Part(NamedTuple):
    text: str
    is_piece: bool
    """A part that is no piece is copied: the space between two sentences, or a sentence without letters."""


class Pieces:
    """The pieces of some texts: a short text whole, and a longer one sentence by sentence.

    A translator splits and joins sentences in the same way, so only a cut inside a sentence changes the result.
    """

    def __init__(
        self,
        texts: Sequence[str],
        translator: Translator,
        max_length: int = MAX_PIECE_LENGTH,
        by_sentence: bool = False,
    ) -> None:
        """Cut the texts that have over `max_length` characters, which is as much as the translator does quickly.

        With `by_sentence`, the shorter ones are cut into sentences too.
        """
        self._translator = translator
        self._by_sentence = by_sentence
        self._language = None if translator.pretokenized else base_language(translator.source)
        # A short request cannot hold the others up for long, so it is spared the cuts that only speed calls for.
        total_length = sum(map(len, texts))
        self._max_length = MAX_PIECE_LENGTH if total_length <= _WHOLE_SENTENCE_LENGTH else max_length
        whole_length = MAX_PIECE_LENGTH if total_length <= MAX_PIECE_LENGTH else _WHOLE_SENTENCE_LENGTH
        self._max_sentence_length = max(max_length, whole_length)
        self._parts_by_text = [list(self._cut_text(text)) for text in texts]
        self.texts = [part.text for parts in self._parts_by_text for part in parts if part.is_piece]

    def join(self, nbest_lists: Sequence[list[Translation]], n: int = 1) -> list[list[Translation]]:
        """Return up to `n` candidates for each text, given the candidates for each piece."""
        remaining = iter(nbest_lists)
        joined = []
        for parts in self._parts_by_text:
            candidates = [next(remaining) if part.is_piece else [] for part in parts]
            is_whole = len(parts) == 1 and parts[0].is_piece
            joined.append(candidates[0] if is_whole else join_pieces([part.text for part in parts], candidates, n))
        return joined

    def pair(self, nbest_lists: Sequence[list[Translation]]) -> list[list[tuple[str, Translation]]]:
        """Return for each text its pieces, each with the best of its candidates."""
        pairs = zip(self.texts, (nbest[0] for nbest in nbest_lists), strict=True)
        return [[next(pairs) for part in parts if part.is_piece] for parts in self._parts_by_text]

    def _cut_text(self, text: str) -> Iterator[_Part]:
        if (len(text) <= self._max_length and not self._by_sentence) or _is_in_memory(text, self._translator):
            yield _Part(text, is_piece=True)
            return
        for sentence in split_sentences(text, self._language):
            for stretch in self._cut_sentence(sentence):
                opening, body, closing = (
                    stretch.partition(stretch.strip()) if has_letters(stretch) else (stretch, "", "")
                )
                parts = [_Part(opening, is_piece=False), _Part(body, is_piece=True), _Part(closing, is_piece=False)]
                yield from (part for part in parts if part.text)

    def _cut_sentence(self, sentence: str) -> Iterator[str]:
        """Cut an over-long sentence after a clause if possible, else after a word, and never in a URL or the like."""
        if len(sentence) <= self._max_sentence_length:
            yield sentence
            return
        spans = literal_spans(sentence, pretokenized=self._translator.pretokenized)
        start = 0
        while len(sentence) - start > self._max_length:
            window = (start + self._max_length // 2, start + self._max_length)
            cut = next(match.end() for pattern in _CUT_POINTS if (match := pattern.search(sentence, *window)))
            next_span = bisect_right(spans, cut, key=lambda span: span[1])
            if next_span < len(spans) and spans[next_span][0] < cut:
                cut = spans[next_span][1]
            yield sentence[start:cut]
            start = cut
        yield sentence[start:]


def _is_in_memory(text: str, translator: Translator) -> bool:
    """Tell whether a translation memory holds the whole text, which its pieces would not match."""
    inner = translator.inner if isinstance(translator, TranslatorWrapper) else None
    recalls = (
        reader.open_memory() for reader in (translator, *([inner.first] if isinstance(inner, PivotTranslator) else []))
    )
    return any(recall and recall(Query(text)) for recall in recalls)
