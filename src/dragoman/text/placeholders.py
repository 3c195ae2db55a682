"""Carrying spans around a translator: a placeholder stands in for each, and gives way to it again afterwards."""

from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain, pairwise
from typing import Self

import regex

from dragoman.text.characters import JOINER, PLACEHOLDERS, SPACED_WORD, has_letters
from dragoman.text.spans import Span

_PLACEHOLDER = regex.compile(f"([{PLACEHOLDERS}])")
_PLACEHOLDER_SET = frozenset(PLACEHOLDERS)
_FUSES = regex.compile(f"[[{SPACED_WORD}]{PLACEHOLDERS}]", regex.V1)  # what would run into a span beside it
_TAKES_NEXT_ARGUMENT = regex.compile(r"%[-+#',\d*.]{0,16}(?:hh?|ll?|[Lqjzt])?[A-Za-mo-z@]|\{(?:[:!][^{}]{0,64})?\}")


class Replaced(str):
    """A span that is not copied, but gives way to its `replacement`, as a term or a localised number does."""

    replacement: str

    def __new__(cls, text: str, replacement: str) -> Self:
        span = super().__new__(cls, text)
        span.replacement = replacement
        return span


def as_filled(span: str) -> str:
    """Return what a translation has for `span`."""
    return span.replacement if isinstance(span, Replaced) else span


@dataclass(frozen=True)
class Masked:
    """A text, cut into `plain[0]`, `spans[0]`, `plain[1]` and so on. Only the plain stretches are translated."""

    plain: list[str]
    spans: list[str]

    @classmethod
    def around(cls, text: str, spans: Iterable[Span]) -> Self:
        """Cut `text` at the edges of `spans`, which are in order and do not overlap."""
        edges = [0, *chain.from_iterable(spans), len(text)]
        if len(edges) == 2:  # as in most sentences
            return cls([text], [])
        parts = [text[start:end] for start, end in pairwise(edges)]
        return cls(parts[::2], parts[1::2])

    def mask(self, find_spans: Callable[[str], Iterable[Span]], *, joins: bool = True) -> Self:
        """Return the text with further spans, which are found in each plain stretch."""
        stretches = [self.around(plain, find_spans(plain)) for plain in self.plain]
        return self.weave(stretches, self.spans, joins=joins) if any(part.spans for part in stretches) else self

    @classmethod
    def weave(cls, stretches: Sequence[Self], spans: Sequence[str], *, joins: bool = True) -> Self:
        """Put one of `spans` between each two `stretches`. With `joins`, spans that touch become one."""
        parts = [""]
        for stretch, following in zip(stretches, [*spans, None], strict=True):
            parts[-1] += stretch.plain[0]
            for span, plain in [*zip(stretch.spans, stretch.plain[1:], strict=True), (following, "")]:
                if span is None:
                    continue
                if joins and len(parts) > 1 and not parts[-1] and not (is_argument(span) or is_argument(parts[-2])):
                    parts[-2:] = [parts[-2] + span, plain]
                else:
                    parts += [span, plain]
        return cls(parts[::2], parts[1::2])

    def map_plain(self, change: Callable[[str], str]) -> Self:
        """Return the text with `change` applied to each plain stretch."""
        return type(self)(list(map(change, self.plain)), self.spans)

    def interleave(self, fillers: Iterable[str]) -> str:
        """Return the text with one of `fillers` in place of each span."""
        if not self.spans:
            return self.plain[0]
        return self.plain[0] + "".join(filler + plain for filler, plain in zip(fillers, self.plain[1:], strict=False))

    @property
    def whole(self) -> str:
        """The text with its spans."""
        return self.interleave(self.spans)

    @property
    def filled(self) -> str:
        """The text with its spans as a translation has them, which serves when there is nothing to translate."""
        return self.interleave(map(as_filled, self.spans))

    @property
    def with_placeholders(self) -> str:
        """The text with placeholders, as a translator reads it. There must be no more spans than placeholders."""
        return self.interleave(PLACEHOLDERS)

    @property
    def places(self) -> list[Span]:
        """The offsets of the spans in the whole text."""
        edges = list(accumulate(map(len, chain.from_iterable(zip(self.plain, self.spans, strict=False)))))
        return list(zip(edges[::2], edges[1::2], strict=True))

    def with_only(self, kept: Container[int]) -> Self:
        """Return the text in which the spans whose indices are not `kept` have become plain."""
        plain = [self.plain[0]]
        spans = []
        for index, (span, following) in enumerate(zip(self.spans, self.plain[1:], strict=True)):
            if index in kept:
                spans.append(span)
                plain.append(following)
            else:
                plain[-1] += span + following
        return type(self)(plain, spans)

    def split_at(self, is_cut: Callable[[str], bool]) -> list[Self]:
        """Split the text so that each span that `is_cut` stands alone."""
        pieces = [type(self)([self.plain[0]], [])]
        for span, following in zip(self.spans, self.plain[1:], strict=True):
            if is_cut(span):
                pieces += [type(self)(["", ""], [span]), type(self)([following], [])]
            else:
                pieces[-1].spans.append(span)
                pieces[-1].plain.append(following)
        return pieces

    def trimmed(self) -> tuple[str, Self, str]:
        """Return the spaces and symbols at the start, the text between, and those at the end. It must hold a letter.

        An emoji or a quotation mark there has no bearing on the translation, and its place is certain.
        """
        if not self.spans and self.plain[0] == self.plain[0].strip():
            return "", self, ""
        first = 0
        last = len(self.spans)
        while not self.plain[first].strip() and _is_decoration(self.spans[first]):
            first += 1
        while not self.plain[last].strip() and _is_decoration(self.spans[last - 1]):
            last -= 1
        inner = self.plain[first : last + 1]
        inner[0] = inner[0].lstrip()
        opening = Masked([*self.plain[:first], self.plain[first].removesuffix(inner[0])], self.spans[:first])
        untrimmed_end = inner[-1]
        inner[-1] = untrimmed_end.rstrip()
        closing = Masked([untrimmed_end.removeprefix(inner[-1]), *self.plain[last + 1 :]], self.spans[last:])
        return opening.whole, type(self)(inner, self.spans[first:last]), closing.whole

    def with_each_placeholder_once(self, words: list[str], *, at_end: bool = False) -> list[str]:
        """Return a translation's words with each of this text's placeholders once, and with no others.

        One that the translation lacks is put as far along as it is in the source, or else `at_end`.
        """
        if not self.spans and _PLACEHOLDER_SET.isdisjoint(words):
            return words
        placeholders = PLACEHOLDERS[: len(self.spans)]
        words = [
            word
            for place, word in enumerate(words)
            if word not in _PLACEHOLDER_SET or (word in placeholders and words.index(word) == place)
        ]
        for placeholder in placeholders:
            if placeholder not in words:
                words.insert(self._place_for(placeholder, words, at_end), placeholder)
        return words

    def fill(self, translation: str) -> str:
        """Return a translation with the spans in place of their placeholders."""
        if not self.spans:
            return translation
        parts = _PLACEHOLDER.split(translation)
        order = [PLACEHOLDERS.index(placeholder) for placeholder in parts[1::2]]
        spellings = self._spellings(order)
        filled = parts[0]
        for index, after in zip(order, parts[2::2], strict=True):
            span = spellings[index]
            source_before, source_after = self._neighbours(index)
            if not is_tag(span) and _FUSES.match(filled[-1:]) and not _FUSES.match(source_before):
                filled += " "
            if not is_tag(span) and _FUSES.match(after[:1]) and not _FUSES.match(source_after):
                after = " " + after
            if span.endswith(".") and isinstance(self.spans[index], Replaced):  # an ordinal has its stop already
                after = after.removeprefix(".")
            filled += span + after
        return filled

    def _spellings(self, order: list[int]) -> list[str]:
        """Return each span as it is filled in. `%s` and `{}` take values in turn, so if moved they get numbers."""
        spellings = list(map(as_filled, self.spans))
        arguments = [index for index in order if is_argument(self.spans[index])]
        if arguments != sorted(arguments):
            for position, index in enumerate(sorted(arguments)):
                opening = f"%{position + 1}$" if spellings[index][0] == "%" else f"{{{position}"
                spellings[index] = opening + spellings[index][1:]
        return spellings

    def _place_for(self, placeholder: str, words: list[str], at_end: bool) -> int:
        before, _, after = self.with_placeholders.partition(placeholder)
        end = len(words)
        while end and not has_letters(words[end - 1]) and words[end - 1] not in PLACEHOLDERS:
            end -= 1  # closing punctuation stays last
        share = len(before) / (len(before) + len(after)) if has_letters(after) and not at_end else 1
        place = round(share * end)
        while 0 < place < end and (words[place].startswith(JOINER) or words[place - 1].endswith(JOINER)):
            place += 1
        return place

    def _neighbours(self, index: int) -> tuple[str, str]:
        """Return the characters on either side of a span in the source."""
        before = self.plain[index] or (self.spans[index - 1] if index else "")
        after = self.plain[index + 1] or "".join(self.spans[index + 1 : index + 2])
        return before[-1:], after[:1]


def mask_pair(source: Masked, target: str) -> tuple[str, str]:
    """Return both sides with placeholders for the spans that the target has too. Other spans stay as text."""
    copies = find_copies(source, target)
    placeholders = dict(zip(sorted(copies), PLACEHOLDERS, strict=False))
    in_target_order = sorted(copies, key=copies.__getitem__)
    return (
        source.interleave(placeholders.get(index, span) for index, span in enumerate(source.spans)),
        Masked.around(target, sorted(copies.values())).interleave(placeholders[index] for index in in_target_order),
    )


def find_copies(source: Masked, target: str) -> dict[int, Span]:
    """Return where `target` has the source's spans or their replacements, by the spans' indices."""
    copies: dict[int, Span] = {}
    unclaimed = target
    # The longest go first, or "1" would be found inside "%1$s".
    for index in sorted(range(len(source.spans)), key=lambda index: -len(source.spans[index]))[: len(PLACEHOLDERS)]:
        for spelling in dict.fromkeys([as_filled(source.spans[index]), source.spans[index]]):
            start = _find_whole(unclaimed, spelling)
            if start >= 0:
                end = start + len(spelling)
                copies[index] = (start, end)
                unclaimed = unclaimed[:start] + " " * len(spelling) + unclaimed[end:]
                break
    return copies


def is_argument(span: str) -> bool:
    """Tell whether a span prints the next argument of a format string, as `%s` and `{}` do."""
    return _TAKES_NEXT_ARGUMENT.fullmatch(span) is not None


def is_tag(span: str) -> bool:
    """Tell whether a span is a tag of HTML or XML."""
    return span.startswith("<") and span.endswith(">")


def _find_whole(text: str, span: str) -> int:
    """Return where `span` first stands in `text` without being part of a longer number, or -1."""
    start = text.find(span)
    while start >= 0:
        end = start + len(span)
        digit_before = span[0].isdigit() and text[max(start - 2, 0) : start].rstrip(".,:")[-1:].isdigit()
        digit_after = span[-1].isdigit() and text[end : end + 2].lstrip(".,:")[:1].isdigit()
        if not (digit_before or digit_after):
            break
        start = text.find(span, start + 1)
    return start


def _is_decoration(span: str) -> bool:
    return not any(map(str.isalnum, span)) and not is_argument(span) and not isinstance(span, Replaced)
