"""Everything between a user's text and a model's token ids, whatever the tokens are."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from typing import NamedTuple, Self

from dragoman.core.vocabulary import BOS, UNK, Vocabulary
from dragoman.text.characters import PLACEHOLDERS, QUOTES, has_letters, normalize
from dragoman.text.conventions.identifiers import find_code_words, find_names
from dragoman.text.faults import Fault, find_fault, split_around
from dragoman.text.glossary import Glossary, Match
from dragoman.text.placeholders import Masked, Replaced, find_copies, mask_pair
from dragoman.text.rules import Surface, TextRules
from dragoman.text.sentences import halve
from dragoman.text.spans import unseen_spans
from dragoman.text.subwords.bpe import END
from dragoman.text.tokenizer import detokenize
from dragoman.text.truecasing import capitalize, from_capitals, from_title_case, is_in_capitals

MAX_TERM_LENGTH = 24
"""The most tokens that search will write for one term."""

_MAX_CHARACTERS_PER_TOKEN = 100
_LOOKALIKES = {"’": "'", "'": "’", "\u00a0": " ", "\u202f": " ", "\u2009": " ", "\u2011": "-", "\u00ad": ""}
_FURTHER_LOOKALIKES = {**dict.fromkeys(QUOTES, '"'), "…": "...", "‘": "'"}


class Term(NamedTuple):
    """A glossary's term in a sentence, for constrained decoding."""

    start: int
    end: int
    """The term's place among the source's tokens, after any prompt."""
    spellings: tuple[tuple[int, ...], ...]
    """The ids of its translation, and perhaps those that it has at the start of a sentence."""
    words: int = 1
    """The number of its words in the source."""


class Hint(NamedTuple):
    """A learnt translation of a phrase of a sentence."""

    start: int
    end: int
    """The phrase's offsets in the sentence's whole text."""
    target: str
    probability: float
    is_term: bool
    """Whether it is sure enough to be enforced, as a glossary's term is."""


@dataclass(frozen=True)
class Sentence:
    """A stretch of the source that a model translates in one go."""

    ids: list[int]
    masked: Masked
    surface: Surface = field(default_factory=Surface)
    terms: tuple[Term, ...] = ()
    glossary: Glossary | None = None
    """The glossary that the terms come from."""
    hints: tuple[Hint, ...] | None = None
    """None if what has been learnt is not to be consulted."""


class Pipeline(ABC):
    """A pipeline turns text into sentences of token ids, and their translations into text.

    `segment` goes one way. `render` and then `restore` go the other. A subclass says what the tokens are.
    """

    source_vocabulary: Vocabulary
    target_vocabulary: Vocabulary
    target_tokens: int
    """The size of the output vocabulary. A translation can hold only the ids below it."""
    unwritable_ids: Sequence[int] = ()
    """The output ids that spell nothing, or nothing in the target language."""
    placeholder_ids = range(0)
    """The ids of the placeholders, if they are tokens of their own."""
    inner_ids: Sequence[int] = ()
    """The ids of the subwords that are known not to end a word."""
    continuing_ids: Sequence[int] = ()
    """The ids of the subwords that are known not to begin a word."""
    prompt_ids: Sequence[int] = ()
    """The ids that every source begins with."""
    start_id = BOS
    """The id that the decoder reads first."""
    glossary: Glossary | None = None

    def __init__(self, source_pieces: Iterable[str], casing: Mapping[str, str], rules: TextRules) -> None:
        """`casing` has the usual form of the source words that are not usually in lower case."""
        self.casing = casing
        self.rules = rules
        self.pretokenized = rules.pretokenized
        self._alphabet = {" ", *(piece for piece in source_pieces if len(piece) == 1)}
        # An apostrophe of the other style should not turn its word into an unknown one.
        lookalikes = _LOOKALIKES | _FURTHER_LOOKALIKES if rules.conventions else _LOOKALIKES
        self._lookalikes = {
            ord(unseen): seen
            for unseen, seen in lookalikes.items()
            if unseen not in self._alphabet and self._alphabet >= set(seen) and not self.pretokenized
        }

    def with_glossary(self, glossary: Glossary | None) -> Self:
        """Return a pipeline that finds the terms of `glossary` when it segments text. It shares all else with this."""
        if glossary is self.glossary:
            return self
        view = copy.copy(self)
        view.glossary = glossary
        return view

    def protecting(self, patterns: Sequence[str]) -> Self:
        """Return a pipeline that also copies what these regular expressions match. It shares all else with this."""
        view = copy.copy(self)
        view.rules = replace(self.rules, protect=tuple(dict.fromkeys([*self.rules.protect, *patterns])))
        return view

    def segment(self, text: str, longest: int) -> list[str | Sentence]:
        """Split `text` into sentences of at most `longest` tokens, and between them strings to be copied."""
        parts: list[str | Sentence] = []
        for sentence in self.rules.split_sentences(self.rules.unescape(text)):
            marker = self.rules.list_marker(sentence)
            if not has_letters(sentence[len(marker) :]):
                parts.append(sentence)
                continue
            opening, body, closing = Masked([sentence[len(marker) :]], []).trimmed()
            masked, surface = self.rules.simplify(body.whole, self.knows_in_any_case)
            masked, surface = self._truecase(self._select_literals(masked).map_plain(normalize), surface)
            masked = self._mask_names(self._mask_unseen(masked), surface)
            masked = self.rules.localize(self._mask_terms(masked, capitals=surface.capitals))
            parts += [marker + opening, *self._fit([masked], surface, longest), closing]
        return [part for part in parts if part]

    def with_hints(self, sentence: Sentence, hints: tuple[Hint, ...]) -> Sentence:
        """Return the sentence with what has been learnt. A glossary and whatever is copied go before a learnt term."""
        if not any(hint.is_term for hint in hints):
            return replace(sentence, hints=hints)
        text = sentence.masked.whole
        capitals = sentence.surface.capitals
        required = sentence.glossary.find(text, ignores_case=capitals) if sentence.glossary else []
        taken = [*(match[:2] for match in required), *self.rules.mask_literals(text).places]
        learnt = [
            (text[hint.start : hint.end], hint.target)
            for hint in hints
            if hint.is_term and not any(start < hint.end and hint.start < end for start, end in taken)
        ]
        view = self.with_glossary(Glossary([*((text[start:end], target) for start, end, target in required), *learnt]))
        masked = view._mask_terms(sentence.masked, capitals=capitals)
        if len(masked.spans) > len(PLACEHOLDERS):
            return replace(sentence, hints=hints)
        terms = view._find_terms(masked.with_placeholders, capitals)
        ids = self._encode_source(masked.with_placeholders)
        return replace(sentence, ids=ids, masked=masked, terms=terms, hints=hints)

    def render(self, sentence: Sentence, ids: Iterable[int]) -> str:
        """Return the text that `ids` spell as a translation of `sentence`, in ordinary case and with its spans."""
        return self.join(sentence, self._decode(ids, sentence.masked))

    def join(self, sentence: Sentence, words: list[str]) -> str:
        """Do what `render` does, from the words of a translation."""
        # Among the words, a placeholder that is put back might part a glossary's term.
        words = sentence.masked.with_each_placeholder_once(words, at_end=bool(sentence.terms))
        text = " ".join(words) if self.pretokenized else detokenize(words)
        return sentence.masked.fill(text).strip() or sentence.masked.filled

    def restore(self, sentence: Sentence, rendered: str) -> str:
        """Return a rendered translation with the capitals, the ending and the marks that its source had."""
        return self.rules.restore(rendered, sentence.masked, sentence.surface)

    def find_fault(self, sentence: Sentence, rendered: str) -> Fault | None:
        """Tell what makes a rendered translation unfit to be given out, if anything does."""
        return find_fault(sentence.masked, rendered, is_thorough=self.rules.conventions is not None)

    def avoid(self, fault: Fault, sentence: Sentence, longest: int) -> list[str | Sentence]:
        """Return parts to translate in place of `sentence`, whose translations cannot have that fault."""
        pieces = [self.rules.localize(piece) for piece in split_around(fault, sentence.masked)]
        view = self.with_glossary(sentence.glossary)
        return [part for part in view._fit(pieces, sentence.surface, longest) if part]

    def whole(self, text: str) -> Sentence:
        """Encode `text` as one sentence, whatever it holds."""
        masked = self._mask(text)
        if len(masked.spans) > len(PLACEHOLDERS):
            masked = Masked([masked.whole], [])
        return Sentence(self._encode_source(masked.with_placeholders), masked)

    def encode_pair(self, source: str, target: str) -> tuple[list[int], list[int]]:
        """Encode a pair as one example, to learn from or to score."""
        source, target = mask_pair(*self._mask_pair(source, target))
        return self._encode_source(source), self._encode_target(target)

    def encode_translations(self, source: str, targets: Iterable[str]) -> list[tuple[list[int], list[int]]]:
        """Encode a rendered source with each of its rendered translations, doing the work on the source once."""
        masked = self._mask(source)
        encode_source = cache(self._encode_source)
        masked_pairs = (mask_pair(masked, normalize(target).strip()) for target in targets)
        return [(encode_source(source), self._encode_target(target)) for source, target in masked_pairs]

    def encode_translation(self, sentence: Sentence, text: str) -> list[int]:
        """Return the ids that would be rendered as `text`, with the placeholders of the spans that `sentence` has."""
        if not sentence.masked.spans:
            return self._encode_target(text)
        copies = find_copies(sentence.masked, text)
        placeholders = (PLACEHOLDERS[index] for index in sorted(copies, key=copies.__getitem__))
        return self._encode_target(Masked.around(text, sorted(copies.values())).interleave(placeholders))

    def source_spellings(self, sentence: Sentence) -> list[str]:
        """Spell each token of a sentence after the prompt."""
        return _spell_each(sentence.ids[len(self.prompt_ids) :], self.source_vocabulary)

    def target_spellings(self, ids: Iterable[int]) -> list[str]:
        """Spell each token of a translation. A special one spells nothing."""
        return _spell_each(ids, self.target_vocabulary)

    def spell_term(self, target: str) -> tuple[int, ...]:
        """Return the ids of a term's translation, or none if search could not write it."""
        ids = tuple(self._encode_target(target))
        return () if UNK in ids or not set(ids).isdisjoint(self.unwritable_ids) or len(ids) > MAX_TERM_LENGTH else ids

    @abstractmethod
    def spellings(self, vocabulary: Vocabulary) -> list[str]:
        """Return the tokens of one of this pipeline's vocabularies as other tools write them."""

    @abstractmethod
    def knows(self, word: str) -> bool:
        """Tell whether the model has seen a source word, spelt in just this way."""

    @abstractmethod
    def _encode_source(self, text: str) -> list[int]: ...

    @abstractmethod
    def _encode_target(self, text: str) -> list[int]: ...

    @abstractmethod
    def _decode(self, ids: Iterable[int], source: Masked) -> list[str]:
        """Return the words that `ids` spell. Each placeholder is a word of its own."""

    def knows_in_any_case(self, word: str) -> bool:
        """Tell whether the model has seen a source word, with or without capitals."""
        return any(map(self.knows, (word, word.lower(), word.capitalize())))

    def _mask_pair(self, source: str, target: str) -> tuple[Masked, str]:
        source, target = self.rules.simplify_pair((source, target))
        return self._mask(source), normalize(target).strip()

    def _mask(self, source: str) -> Masked:
        masked = self._select_literals(self.rules.mask_literals(normalize(source).strip()))
        return self.rules.localize(self._mask_unseen(masked))

    def _select_literals(self, masked: Masked) -> Masked:
        """Return the text with only those literal spans masked that the model must not see. By default, all."""
        return masked

    def _truecase(self, masked: Masked, surface: Surface) -> tuple[Masked, Surface]:
        if self.pretokenized:
            return masked, surface
        language = self.rules.source_language
        if is_in_capitals("".join(masked.plain)):
            plain = from_capitals(masked.plain, self.casing, self._alphabet, language)
            return Masked(plain, masked.spans), surface._replace(capitals=plain != masked.plain)
        if self.rules.conventions:
            title = masked.interleave(PLACEHOLDERS[0] * len(masked.spans))
            ordinary = from_title_case(title, self.casing, self.knows, language)
            if ordinary != title and not (self.glossary and self.glossary.find(title)):
                titled_words = frozenset(title.split()) - frozenset(ordinary.split())
                return Masked(ordinary.split(PLACEHOLDERS[0]), masked.spans), surface._replace(
                    titled_words=titled_words
                )
        return masked, surface

    def _mask_unseen(self, masked: Masked) -> Masked:
        """Mask the words that have a character which the model has never read."""
        if self._lookalikes:
            masked = masked.map_plain(lambda plain: plain.translate(self._lookalikes))
        if self._alphabet >= set("".join(masked.plain)):
            return masked
        find_spans = partial(unseen_spans, alphabet=self._alphabet, pretokenized=self.pretokenized)
        return Masked.weave([Masked.around(plain, find_spans(plain)) for plain in masked.plain], masked.spans)

    def _mask_names(self, masked: Masked, surface: Surface) -> Masked:
        """Mask the unknown names and code words, which a network would garble."""
        if not self.rules.conventions or surface.capitals:
            return masked
        masked = masked.mask(partial(find_code_words, knows=self.knows_in_any_case, knows_exactly=self.knows))
        if not self.rules.conventions.copies_names:
            return masked
        return masked.mask(partial(find_names, knows=self.knows_in_any_case, casing=self.casing, min_words=1))

    def _mask_terms(self, masked: Masked, *, capitals: bool) -> Masked:
        """Mask each term that the model could not read or write. A part of a span is no term."""
        if not self.glossary:
            return masked
        text = masked.whole
        replacements = {
            place: span.replacement if isinstance(span, Replaced) else ""
            for place, span in zip(masked.places, masked.spans, strict=True)
        }
        span_at = {place: span for span in replacements for place in range(*span)}
        for start, end, target in self.glossary.find(text, ignores_case=capitals):
            touched = {span_at[place] for place in range(start, end) if place in span_at}
            holds_whole_spans = all(start <= span_start and span_end <= end for span_start, span_end in touched)
            is_long = len(text[start:end].split()) > MAX_TERM_LENGTH // 4
            if holds_whole_spans and (touched or is_long or not self.spell_term(target)):
                opens_sentence = not self.pretokenized and text[start].isupper() and not has_letters(text[:start])
                for span in touched:
                    del replacements[span]
                replacements[start, end] = (
                    target.upper() if capitals else self._capitalized(target) if opens_sentence else target
                )
        places = sorted(replacements)
        masked = Masked.around(text, places)
        spans = [
            Replaced(span, replacements[place]) if replacements[place] else span
            for place, span in zip(places, masked.spans, strict=True)
        ]
        return Masked(masked.plain, spans)

    def _find_terms(self, text: str, capitals: bool) -> tuple[Term, ...]:
        matches = self.glossary.find(text, ignores_case=capitals) if self.glossary else []
        return tuple(self._as_terms(text, [match for match in matches if self.spell_term(match.target)]))

    def _as_terms(self, text: str, matches: list[Match]) -> Iterator[Term]:
        for match in matches:
            forms = [match.target] if self.pretokenized else [match.target, self._capitalized(match.target)]
            start, end = (len(self._encode_source(text[:edge].rstrip())) - len(self.prompt_ids) for edge in match[:2])
            spellings = tuple(filter(None, dict.fromkeys(map(self.spell_term, forms))))
            yield Term(start, end, spellings, words=text.count(" ", match.start, match.end) + 1)

    def _capitalized(self, term: str) -> str:
        """Return a term's translation as it opens a sentence. A name such as iPhone stays as it is."""
        return capitalize(term, self.rules.target_language) if term.split(" ")[0].islower() else term

    def _fit(self, pieces: list[Masked], surface: Surface, longest: int) -> Iterator[str | Sentence]:
        """Halve each piece until it is short enough, and has no more spans than there are placeholders."""
        pending: list[Masked | str] = list(reversed(pieces))
        while pending:
            piece = pending.pop()
            if isinstance(piece, str):
                yield piece
            elif not any(map(has_letters, piece.plain)):
                yield piece.filled
            else:
                opening, masked, closing = piece.trimmed()
                if opening:
                    yield opening
                if closing:
                    pending.append(closing)
                if (ids := self._encode_if_short(masked, longest)) is None:
                    pending += reversed(halve(masked))
                    continue
                yield Sentence(
                    ids, masked, surface, self._find_terms(masked.with_placeholders, surface.capitals), self.glossary
                )
                if surface.accelerator:
                    surface = surface._replace(accelerator=None)
        if surface.accelerator:  # nothing was left to translate
            yield f"({surface.accelerator.marker}{surface.accelerator.letter})"

    def _encode_if_short(self, masked: Masked, longest: int) -> list[int] | None:
        if len(masked.spans) > len(PLACEHOLDERS) or sum(map(len, masked.plain)) > longest * _MAX_CHARACTERS_PER_TOKEN:
            return None
        ids = self._encode_source(masked.with_placeholders)
        return ids if len(ids) <= longest else None


def _spell_each(ids: Iterable[int], vocabulary: Vocabulary) -> list[str]:
    return ["".join(vocabulary.decode([token])).removesuffix(END) for token in ids]
