"""Everything between a user's text and a model's token ids, whatever the tokens are."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple, Self

from dragoman.core.vocabulary import BOS, UNK, Vocabulary
from dragoman.text.bpe import END, words_of
from dragoman.text.characters import SLOTS, has_caseless_letters, has_letters, normalize
from dragoman.text.glossary import Glossary, Match
from dragoman.text.placeholders import Masked, Replaced, mask_pair
from dragoman.text.sentences import halve, split_sentences
from dragoman.text.spans import literal_spans, unseen_spans
from dragoman.text.tokenizer import detokenize, tokenize
from dragoman.text.truecasing import ordinary_case

LONGEST_TERM = 24
"""Tokens that search will write for one term."""

_MOST_CHARACTERS_A_TOKEN = 100
_SET_APART = {ord(slot): f" {slot} " for slot in SLOTS}
_LOOKALIKES = {"’": "'", "'": "’", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2011": "-", "\u00ad": ""}


class Term(NamedTuple):
    """Of a glossary, for search to write."""

    start: int
    end: int
    """Its place among the source's tokens, after any prompt."""
    spellings: tuple[tuple[int, ...], ...]
    """Its translation's ids, and perhaps those that it has at the start of a sentence."""
    words: int = 1
    """That it has in the source."""


@dataclass(frozen=True)
class Sentence:
    """A stretch of the source that a model translates in one go."""

    ids: list[int]
    masked: Masked
    capitals: bool
    terms: tuple[Term, ...] = ()
    glossary: Glossary | None = None
    """The glossary that the terms come from."""


class Pipeline(ABC):
    source_vocabulary: Vocabulary
    target_vocabulary: Vocabulary
    target_tokens: int
    """The ids below this are all that a translation can hold."""
    unwritable_ids: Sequence[int] = ()
    """Of those, the ones that spell nothing, or nothing in the target language."""
    slot_ids = range(0)
    inner_ids: Sequence[int] = ()
    """Of the subwords that are known not to end a word."""
    continuing_ids: Sequence[int] = ()
    """Of those that are known not to begin one."""
    prompt_ids: Sequence[int] = ()
    """What every source begins with."""
    start_id = BOS
    """What the decoder reads first."""
    glossary: Glossary | None = None

    def __init__(self, pieces: Iterable[str], casing: Mapping[str, str], language: str, *, pretokenized: bool) -> None:
        """`pieces` are the source's subwords, and `language` its bare code, for the rules on where sentences end."""
        self.casing, self.language, self.pretokenized = casing, language, pretokenized
        self._alphabet = {" ", *(piece for piece in pieces if len(piece) == 1)}
        # An apostrophe of the other style should not turn its word into an unknown one.
        self._lookalikes = {
            ord(unseen): seen
            for unseen, seen in _LOOKALIKES.items()
            if unseen not in self._alphabet and self._alphabet >= set(seen) and not pretokenized
        }

    def with_glossary(self, glossary: Glossary | None) -> Self:
        """Return a pipeline that finds the terms of `glossary` when it segments text. It shares all else with this."""
        if glossary is self.glossary:
            return self
        view = copy.copy(self)
        view.glossary = glossary
        return view

    @abstractmethod
    def spellings(self, vocabulary: Vocabulary) -> list[str]:
        """Its subwords as other tools write them."""

    def encode_pair(self, source: str, target: str) -> tuple[list[int], list[int]]:
        """A pair as one example, to learn from or to score."""
        source, target = self._slot_pair(source, target)
        return self._encode_source(source), self._encode_target(target)

    def encode_translations(self, source: str, targets: Iterable[str]) -> list[tuple[list[int], list[int]]]:
        """`encode_pair` for each target, with the work on the source done once."""
        masked, encode = self._mask(source), cache(self._encode_source)
        slotted = (mask_pair(masked, normalize(target).strip()) for target in targets)
        return [(encode(source), self._encode_target(target)) for source, target in slotted]

    def whole(self, text: str) -> Sentence:
        """`text` as one sentence, whatever it holds."""
        masked = self._mask(text)
        masked = masked if len(masked.spans) <= len(SLOTS) else Masked([masked.whole], [])
        return Sentence(self._encode_source(masked.slotted), masked, capitals=False)

    def segment(self, text: str, longest: int) -> list[str | Sentence]:
        """`text` as sentences of at most `longest` tokens, and between them strings to be copied."""
        parts: list[str | Sentence] = []
        for sentence in split_sentences(text, None if self.pretokenized else self.language):
            if not has_letters(sentence):
                parts.append(sentence)
                continue
            opening, body, closing = Masked([sentence], []).trimmed()
            masked = self._mask_literals(body.whole)
            plain = [normalize(stretch) for stretch in masked.plain]
            # An acronym does not make a Chinese sentence one in capitals.
            keeps_case = self.pretokenized or any(map(has_caseless_letters, plain))
            ordinary = plain if keeps_case else ordinary_case(plain, self.casing, self._alphabet)
            masked = self._mask_terms(self._mask_unseen(Masked(ordinary, masked.spans)), capitals=ordinary != plain)
            parts += [opening, *self._fit(masked, longest, capitals=ordinary != plain), closing]
        return [part for part in parts if part]

    def render(self, sentence: Sentence, ids: Iterable[int]) -> str:
        """The text of a translation of `sentence`."""
        return self.join(sentence, self._decode(ids, sentence.masked))

    def join(self, sentence: Sentence, words: list[str]) -> str:
        """`render`, from words."""
        words = sentence.masked.with_each_slot_once(words)
        text = " ".join(words) if self.pretokenized else detokenize(words)
        return sentence.masked.fill(text.upper() if sentence.capitals else text).strip() or sentence.masked.filled

    def source_spellings(self, sentence: Sentence) -> list[str]:
        """For each token after the prompt."""
        return _spelt(sentence.ids[len(self.prompt_ids) :], self.source_vocabulary)

    def target_spellings(self, ids: Iterable[int]) -> list[str]:
        """For each token. A special one spells nothing."""
        return _spelt(ids, self.target_vocabulary)

    def spell_term(self, target: str) -> tuple[int, ...]:
        """The ids of a term's translation, or none if search could not write it."""
        ids = tuple(self._encode_target(target))
        return () if UNK in ids or not set(ids).isdisjoint(self.unwritable_ids) or len(ids) > LONGEST_TERM else ids

    @abstractmethod
    def _encode_source(self, slotted: str) -> list[int]: ...

    @abstractmethod
    def _encode_target(self, slotted: str) -> list[int]: ...

    @abstractmethod
    def _decode(self, ids: Iterable[int], source: Masked) -> list[str]:
        """Words, with each slot one of its own."""

    def _slot_pair(self, source: str, target: str) -> tuple[str, str]:
        return mask_pair(self._mask(source), normalize(target).strip())

    def _mask(self, source: str) -> Masked:
        return self._mask_unseen(self._mask_literals(normalize(source).strip()))

    def _mask_literals(self, text: str) -> Masked:
        return mask_literals(text, pretokenized=self.pretokenized)

    def _mask_unseen(self, masked: Masked) -> Masked:
        stretches = [stretch.translate(self._lookalikes) for stretch in masked.plain]
        if self._alphabet >= set("".join(stretches)):
            return Masked(stretches, masked.spans)
        found = [unseen_spans(stretch, self._alphabet, pretokenized=self.pretokenized) for stretch in stretches]
        return Masked.weave(list(map(Masked.around, stretches, found)), masked.spans)

    def _mask_terms(self, masked: Masked, *, capitals: bool) -> Masked:
        """A term that the model could not read or write goes around it in a slot. One inside a span is no term."""
        if not self.glossary:
            return masked
        text, spans = masked.whole, dict.fromkeys(masked.places, "")
        covered = {at: span for span in spans for at in range(*span)}
        for start, end, target in self.glossary.find(text, ignores_case=capitals):
            touched = {covered[at] for at in range(start, end) if at in covered}
            is_long = len(text[start:end].split()) > LONGEST_TERM // 4
            if all(start <= own[0] and own[1] <= end for own in touched) and (
                touched or is_long or not self.spell_term(target)
            ):
                opens = not self.pretokenized and text[start].isupper() and not has_letters(text[:start])
                target = target.upper() if capitals else _capitalised(target) if opens else target
                for span in touched:
                    del spans[span]
                spans[start, end] = target
        masked = Masked.around(text, places := sorted(spans))
        return Masked(
            masked.plain,
            [Replaced(own, spans[at]) if spans[at] else own for at, own in zip(places, masked.spans, strict=True)],
        )

    def _find_terms(self, slotted: str, capitals: bool) -> tuple[Term, ...]:
        matches = self.glossary.find(slotted, ignores_case=capitals) if self.glossary else []
        return tuple(self._as_terms(slotted, [match for match in matches if self.spell_term(match.target)]))

    def _as_terms(self, slotted: str, matches: list[Match]) -> Iterator[Term]:
        for match in matches:
            forms = [match.target] if self.pretokenized else [match.target, _capitalised(match.target)]
            start, end = (len(self._encode_source(slotted[:at].rstrip())) - len(self.prompt_ids) for at in match[:2])
            yield Term(
                start,
                end,
                tuple(filter(None, dict.fromkeys(map(self.spell_term, forms)))),
                slotted.count(" ", *match[:2]) + 1,
            )

    def _fit(self, masked: Masked, longest: int, *, capitals: bool) -> Iterator[str | Sentence]:
        """Cut a sentence until each piece is short enough, and has no more spans than there are slots."""
        if not any(map(has_letters, masked.plain)):
            yield masked.filled
            return
        opening, masked, closing = masked.trimmed()
        yield opening
        characters = sum(map(len, masked.plain))
        may_fit = len(masked.spans) <= len(SLOTS) and characters <= longest * _MOST_CHARACTERS_A_TOKEN
        if may_fit and len(ids := self._encode_source(masked.slotted)) <= longest:
            yield Sentence(ids, masked, capitals, self._find_terms(masked.slotted, capitals), self.glossary)
        else:
            for half in halve(masked):
                yield from self._fit(half, longest, capitals=capitals)
        yield closing


def _capitalised(text: str) -> str:
    """A name such as iPhone stays as it is."""
    return text[0].title() + text[1:] if text.split(" ")[0].islower() else text


def _spelt(ids: Iterable[int], vocabulary: Vocabulary) -> list[str]:
    return ["".join(vocabulary.decode([token])).removesuffix(END) for token in ids]


def mask_literals(text: str, *, pretokenized: bool) -> Masked:
    spans = literal_spans(text, pretokenized=pretokenized)
    return Masked.around(text, spans) if spans else Masked([text], [])


def split_chunk(chunk: str, *, pretokenized: bool) -> list[str]:
    """The words of text that holds no space."""
    return words_of(chunk.translate(_SET_APART)) if pretokenized else tokenize(chunk)
