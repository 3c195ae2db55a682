"""Everything between a user's text and a network's token ids."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from pydantic import Field

from dragoman.core.corpus import Pair
from dragoman.core.settings import SettingsGroup
from dragoman.text.bpe import words_of
from dragoman.text.bpe_learning import MAX_MERGES
from dragoman.text.casing import learn_casing, ordinary_case
from dragoman.text.characters import SLOTS, has_letters, normalize
from dragoman.text.sentences import halve, split_sentences
from dragoman.text.slots import Masked, mask_pair
from dragoman.text.spans import literal_spans, unseen_spans
from dragoman.text.subwords import Subwords
from dragoman.text.tokenizer import detokenize, tokenize

_CHUNKS_REMEMBERED = 2**17
_MOST_CHARACTERS_A_TOKEN = 100
_SET_APART = {ord(slot): f" {slot} " for slot in SLOTS}
_LOOKALIKES = {"’": "'", "'": "’", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2011": "-", "\u00ad": ""}


class TextSettings(SettingsGroup):
    merges: int = Field(4000, ge=0, le=MAX_MERGES)
    """BPE merges, learnt jointly on both languages."""
    subword_threshold: int = Field(10, ge=1)
    """A subword that a language has fewer times than this is split again."""
    max_words: int = Field(200, ge=1, le=1000)
    """A training pair with more words on a side, or ten times as many characters, is dropped."""
    max_length_ratio: float = Field(3.0, ge=1)
    """A pair is dropped if its sides' lengths differ by this factor more than is usual in the corpus."""


@dataclass(frozen=True)
class Sentence:
    """A stretch of the source that the network translates in one go."""

    ids: list[int]
    masked: Masked
    capitals: bool


class TextPipeline:
    def __init__(self, subwords: Subwords, casing: Mapping[str, str], language: str, *, pretokenized: bool) -> None:
        """`language` is the source's bare code, for its rules on where sentences end."""
        self.subwords, self.casing, self.language, self.pretokenized = subwords, casing, language, pretokenized
        self._encode_source = self._encoder(subwords.source_pieces)
        self._encode_target = self._encoder(subwords.target_pieces)
        self._alphabet = {" ", *(piece for piece in subwords.source_pieces if len(piece) == 1)}
        # An apostrophe of the other style should not turn its word into an unknown one.
        self._lookalikes = {
            ord(unseen): seen
            for unseen, seen in _LOOKALIKES.items()
            if unseen not in self._alphabet and self._alphabet >= set(seen) and not pretokenized
        }

    @classmethod
    def learn(cls, pairs: Sequence[Pair], settings: TextSettings, language: str, *, pretokenized: bool) -> Self:
        """Fit a pipeline to cleaned `pairs`."""
        slotted = (mask_pair(_mask_literals(source, pretokenized), target) for source, target in pairs)
        source, target = (_count_words(side, pretokenized) for side in zip(*slotted, strict=True))
        subwords = Subwords.learn(source, target, settings.merges, settings.subword_threshold)
        casing = {} if pretokenized else learn_casing(source for source, _ in pairs)
        return cls(subwords, casing, language, pretokenized=pretokenized)

    def encode_pair(self, source: str, target: str) -> tuple[list[int], list[int]]:
        """A pair as one example, to learn from or to score."""
        masked = self._mask_unseen(_mask_literals(normalize(source).strip(), self.pretokenized))
        source, target = mask_pair(masked, normalize(target).strip())
        return self._encode_source(source), self._encode_target(target)

    def segment(self, text: str, longest: int) -> list[str | Sentence]:
        """`text` as sentences of at most `longest` tokens, and between them strings to be copied."""
        parts: list[str | Sentence] = []
        for sentence in split_sentences(text, None if self.pretokenized else self.language):
            if not has_letters(sentence):
                parts.append(sentence)
                continue
            opening, body, closing = Masked([sentence], []).trimmed()
            masked = _mask_literals(body.whole, self.pretokenized)
            plain = [normalize(stretch) for stretch in masked.plain]
            ordinary = plain if self.pretokenized else ordinary_case(plain, self.casing, self._alphabet)
            masked = self._mask_unseen(Masked(ordinary, masked.spans))
            parts += [opening, *self._fit(masked, longest, capitals=ordinary != plain), closing]
        return [part for part in parts if part]

    def render(self, sentence: Sentence, ids: Iterable[int]) -> str:
        """The text of a translation of `sentence`."""
        words = sentence.masked.with_missing_slots(self.subwords.decode(ids))
        text = " ".join(words) if self.pretokenized else detokenize(words)
        return sentence.masked.fill(text.upper() if sentence.capitals else text).strip() or sentence.masked.whole

    def _mask_unseen(self, masked: Masked) -> Masked:
        stretches = [stretch.translate(self._lookalikes) for stretch in masked.plain]
        if self._alphabet >= set("".join(stretches)):
            return Masked(stretches, masked.spans)
        found = [unseen_spans(stretch, self._alphabet, pretokenized=self.pretokenized) for stretch in stretches]
        return Masked.weave(list(map(Masked.around, stretches, found)), masked.spans)

    def _fit(self, masked: Masked, longest: int, *, capitals: bool) -> Iterator[str | Sentence]:
        """Cut a sentence until each piece is short enough, and has no more spans than there are slots."""
        if not any(map(has_letters, masked.plain)):
            yield masked.whole
            return
        opening, masked, closing = masked.trimmed()
        yield opening
        characters = sum(map(len, masked.plain))
        may_fit = len(masked.spans) <= len(SLOTS) and characters <= longest * _MOST_CHARACTERS_A_TOKEN
        if may_fit and len(ids := self._encode_source(masked.slotted)) <= longest:
            yield Sentence(ids, masked, capitals)
        else:
            for half in halve(masked):
                yield from self._fit(half, longest, capitals=capitals)
        yield closing

    def _encoder(self, pieces: Iterable[str]) -> Callable[[str], list[int]]:
        encode_word = self.subwords.encoder(pieces)

        @lru_cache(_CHUNKS_REMEMBERED)
        def encode_chunk(chunk: str) -> list[int]:
            return [token for word in _words(chunk, self.pretokenized) for token in encode_word(word)]

        return lambda text: [token for chunk in text.split(" ") if chunk for token in encode_chunk(chunk)]


def _mask_literals(text: str, pretokenized: bool) -> Masked:
    spans = literal_spans(text, pretokenized=pretokenized)
    return Masked.around(text, spans) if spans else Masked([text], [])


def _words(chunk: str, pretokenized: bool) -> list[str]:
    return words_of(chunk.translate(_SET_APART)) if pretokenized else tokenize(chunk)


def _count_words(texts: Iterable[str], pretokenized: bool) -> Counter[str]:
    counts: Counter[str] = Counter()
    for chunk, count in Counter(chunk for text in texts for chunk in text.split(" ")).items():
        for word in _words(chunk, pretokenized):
            counts[word] += count
    return counts
