"""The rules of a model's text processing that do not depend on its tokens. Each step has its inverse.

From the source                      To the translation
`unescape`, `split_sentences`        `finish_text`: escapes, quotation marks and spacing
`simplify`, and truecasing           `restore`: the ending, the capitals and the accelerator
`mask_literals` and `localize`       `Masked.fill`
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import accumulate
from typing import NamedTuple, Self

import regex
from pydantic import BaseModel

from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.core.spool import sample
from dragoman.formats.languages import Direction, base_language
from dragoman.text.characters import QUOTES
from dragoman.text.conventions.accelerators import Accelerator, remove_accelerator, remove_accelerators
from dragoman.text.conventions.identifiers import ORDINARY_TEXT, copies_rare_names, learn_identifier_translations
from dragoman.text.conventions.numbers import NumberStyle
from dragoman.text.conventions.punctuation import PunctuationStyle, drop_stray_marks
from dragoman.text.conventions.spacing import SpacingStyle
from dragoman.text.placeholders import Masked, Replaced, as_filled, find_copies, mask_pair
from dragoman.text.sentences import learn_abbreviations, split_sentences
from dragoman.text.spans import Span, literal_spans
from dragoman.text.truecasing import restore_capitals, to_upper

_PAIRS_SAMPLED = 50_000
_CONTEXT = 60  # characters on either side of a number that can tell what it is
_INVISIBLE = regex.compile("[\u00ad\u2060]")  # the soft hyphen and the word joiner
_ESCAPED_QUOTE = regex.compile(r"""(?<!\\)\\(?=['"])""")
_UNESCAPED_QUOTE = regex.compile(r"""(?<!\\)(?=['"])""")
_LIST_MARKER = regex.compile(r"\s*(?:[-–—*+•·◦▪‣]|\(?(?:\d{1,3}|[a-z]|[ivx]{2,4})\))\s+")


class Conventions(BaseModel):
    """What a model has learnt of how its corpus is written. With no corpus, the defaults and CLDR decide."""

    numbers: NumberStyle = NumberStyle()
    punctuation: PunctuationStyle = PunctuationStyle()
    spacing: SpacingStyle = SpacingStyle()
    identifiers: dict[str, str] = {}
    """The translations of the identifiers that are not copied."""
    copies_names: bool = False
    source_abbreviations: list[str] = []
    target_abbreviations: list[str] = []


class Surface(NamedTuple):
    """What was taken off a sentence before it was translated, to be put back on its translation."""

    capitals: bool = False
    titled_words: frozenset[str] = frozenset()
    """The words of a title that lost their capitals."""
    accelerator: Accelerator | None = None


@dataclass(frozen=True)
class TextRules:
    """How raw text in a direction is prepared for translation, and how the translation is finished."""

    direction: Direction
    pretokenized: bool = False
    conventions: Conventions | None = None
    """None for tokenised text, and for a model of format 6 or before, which was trained with only the basic steps."""
    protect: tuple[str, ...] = ()
    """The user's regular expressions for further spans to copy."""

    @cached_property
    def source_language(self) -> str:
        """The source's bare language code."""
        return base_language(self.direction.source)

    @cached_property
    def target_language(self) -> str:
        """The target's bare language code."""
        return base_language(self.direction.target)

    def learn(self, pairs: Sequence[Pair]) -> Self:
        """Return these rules with the conventions of cleaned `pairs`, if they have conventions at all."""
        if self.conventions is None:
            return self
        pairs = list(map(self.simplify_pair, sample(pairs, _PAIRS_SAMPLED)))
        conventions = Conventions(
            numbers=NumberStyle.learn(pairs, self.direction.source),
            punctuation=PunctuationStyle.learn(pairs),
            spacing=SpacingStyle.learn(target for _, target in pairs),
            identifiers=learn_identifier_translations(pairs),
            copies_names=copies_rare_names(pairs),
            source_abbreviations=sorted(learn_abbreviations(source for source, _ in pairs)),
            target_abbreviations=sorted(learn_abbreviations(target for _, target in pairs)),
        )
        return replace(self, conventions=conventions)

    def protected_spans(self, text: str) -> list[Span]:
        """List the matches of the user's patterns in order. Those that overlap become one."""
        if not self.protect:
            return []
        padded = text + " "
        spans: list[Span] = []
        for start, end in sorted(
            match.span() for pattern in self._protected_patterns for match in pattern.finditer(text)
        ):
            if self.pretokenized:  # a placeholder stands for whole tokens only
                start = text.rfind(" ", 0, start + 1) + 1
                end = padded.find(" ", end) if end > start else start
            if spans and start < spans[-1][1]:
                spans[-1] = spans[-1][0], max(spans[-1][1], end)
            elif text[start:end].strip():
                spans.append((start, end))
        return spans

    def unescape(self, text: str) -> str:
        """Take the backslashes from quotation marks and apostrophes if they all have one, as in Android's resources."""
        if self.conventions is None or "\\" not in text or _UNESCAPED_QUOTE.search(text):
            return text
        return self._mask_protected(text).map_plain(lambda plain: _ESCAPED_QUOTE.sub("", plain)).whole

    def split_sentences(self, text: str) -> list[str]:
        """Return parts that add up to `text`: sentences, list markers and breaks. No protected span is cut."""
        abbreviations = self.conventions.source_abbreviations if self.conventions else None
        parts = list(split_sentences(text, None if self.pretokenized else self.source_language, abbreviations))
        if self.protect:
            inside_spans = {place for start, end in self.protected_spans(text) for place in range(start + 1, end)}
            ends = [end for end in accumulate(map(len, parts)) if end not in inside_spans]
            parts = [text[start:end] for start, end in zip([0, *ends], ends, strict=False)]
        return parts

    def list_marker(self, sentence: str) -> str:
        """Return the bullet or the number that opens an item of a list, with its spaces, or else nothing."""
        marker = _LIST_MARKER.match(sentence) if self.conventions else None
        return marker[0] if marker and not self.protected_spans(sentence[: marker.end() + _CONTEXT]) else ""

    def simplify(self, sentence: str, is_word: Callable[[str], bool]) -> tuple[Masked, Surface]:
        """Mask the literal spans of a sentence, and take out its soft hyphens and its accelerator."""
        if self.conventions is None:
            return self.mask_literals(sentence), Surface()
        masked = self._mask_protected(sentence).map_plain(lambda plain: _INVISIBLE.sub("", plain))
        accelerator = None
        for index, plain in enumerate(masked.plain):
            if accelerator is None:
                masked.plain[index], accelerator = remove_accelerator(plain, is_word)
        return self._mask_standard(masked), Surface(accelerator=accelerator)

    def simplify_pair(self, pair: Pair) -> Pair:
        """Return a pair to learn from, without what `simplify` takes out of a sentence."""
        if self.conventions is None:
            return pair
        source, target = (_ESCAPED_QUOTE.sub("", _INVISIBLE.sub("", text)) for text in pair)
        return (source, target) if self.protected_spans(source) else remove_accelerators(source, target)

    def mask_literals(self, text: str) -> Masked:
        """Mask what the user protects, and the placeholders, addresses, code and numbers."""
        return self._mask_standard(self._mask_protected(text))

    def mask_pair(self, pair: Pair) -> Pair:
        """Return a pair to learn from, with a placeholder on both sides for each literal span that both have."""
        source, target = self.simplify_pair(pair)
        return mask_pair(self.localize(self.mask_literals(source)), target)

    def localize(self, masked: Masked) -> Masked:
        """Give each number and identifier the form that the corpus's targets have for it, if that is another."""
        if self.conventions is None or not masked.spans:
            return masked
        text = masked.whole
        spans = []
        for span, (start, end) in zip(masked.spans, masked.places, strict=True):
            if isinstance(span, Replaced) or self.protected_spans(span):
                spans.append(span)
                continue
            context = text[max(start - _CONTEXT, 0) : start], text[end : end + _CONTEXT]
            localized = self.conventions.identifiers.get(span) or self.localize_number(span, *context)
            spans.append(span if localized == span else Replaced(span, localized))
        return Masked(masked.plain, spans)

    def localize_number(self, span: str, before: str, after: str) -> str:
        """Return a span as the target writes it, if it is a number between `before` and `after`."""
        return self.conventions.numbers.localize(span, before, after, self.direction) if self.conventions else span

    def restore(self, translation: str, source: Masked, surface: Surface) -> str:
        """Give the translation of a sentence the source's kind of ending, and what `surface` took off the source."""
        if self.conventions:
            translation = drop_stray_marks(translation, source.filled)
            if not translation.endswith(tuple(map(as_filled, source.spans))):
                abbreviations = self.conventions.target_abbreviations
                translation = self.conventions.punctuation.match_ending(
                    translation, source.with_placeholders, abbreviations
                )
        if surface == Surface():
            return translation
        masked = Masked.around(translation, sorted(find_copies(source, translation).values()))
        if surface.capitals:
            masked = masked.map_plain(lambda plain: to_upper(plain, self.target_language))
        if surface.titled_words:
            masked = masked.map_plain(lambda plain: restore_capitals(plain, surface.titled_words, self.target_language))
        return surface.accelerator.insert(masked.whole, masked.places) if surface.accelerator else masked.whole

    def finish_text(self, translation: str, source: str) -> str:
        """Give the translation of a whole text the target's quotation marks and spacing, and the source's escapes."""
        if self.conventions is None or translation == source:
            return translation
        unescaped = self.unescape(source)
        if any(mark in translation for mark in QUOTES):
            literals = self.mask_literals(translation).places
            translation = self.conventions.punctuation.restyle_quotes(
                translation, self.mask_literals(unescaped), literals, self.direction.target
            )
        masked = self._mask_protected(translation).map_plain(self.conventions.spacing.respace)
        return (masked if unescaped == source else masked.map_plain(partial(_UNESCAPED_QUOTE.sub, r"\\"))).whole

    @cached_property
    def _protected_patterns(self) -> list[regex.Pattern[str]]:
        return compile_protected(self.protect)

    def _mask_protected(self, text: str) -> Masked:
        return Masked.around(text, self.protected_spans(text))

    def _mask_standard(self, masked: Masked) -> Masked:
        identifiers: Mapping[str, str] = self.conventions.identifiers if self.conventions else {}

        def find_spans(text: str) -> Iterator[Span]:
            for start, end in literal_spans(text, pretokenized=self.pretokenized, extended=bool(self.conventions)):
                if identifiers.get(text[start:end]) != ORDINARY_TEXT:
                    yield start, end

        if masked.spans:
            return masked.mask(find_spans)
        return Masked.around(masked.whole, find_spans(masked.whole))


def compile_protected(patterns: Sequence[str]) -> list[regex.Pattern[str]]:
    """Compile the user's regular expressions, and refuse one that is not valid."""
    compiled = []
    for pattern in patterns:
        try:
            compiled.append(regex.compile(pattern))
        except (regex.error, RecursionError, OverflowError) as error:
            raise DragomanError(
                f"--protect {pattern[:80]!r} is not a regular expression: {error}. "
                "Put a backslash before a bracket or another mark that is meant as text."
            ) from None
    return compiled
