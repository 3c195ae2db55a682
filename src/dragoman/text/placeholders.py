"""Carrying spans around the network: a slot stands in for each, and is filled again afterwards."""

from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Self

import regex

from dragoman.text.characters import JOINER, SLOTS, SPACED_WORD, has_letters
from dragoman.text.spans import Span

_SLOT, _SLOT_SET = regex.compile(f"([{SLOTS}])"), frozenset(SLOTS)
_FUSES = regex.compile(f"[[{SPACED_WORD}]{SLOTS}]", regex.V1)  # what would run into a span beside it
_TAKES_NEXT_ARGUMENT = regex.compile(r"%[^$(){}]*[A-Za-z@]|\{(?:[:!][^{}]*)?\}")


class Replaced(str):
    """A span that is not copied, but gives way to its `replacement`."""

    replacement: str

    def __new__(cls, text: str, replacement: str) -> Self:
        (span := super().__new__(cls, text)).replacement = replacement
        return span


def as_filled(span: str) -> str:
    return span.replacement if isinstance(span, Replaced) else span


@dataclass(frozen=True)
class Masked:
    """`plain[0]`, `spans[0]`, `plain[1]`, ... make up a text. The spans are to be copied."""

    plain: list[str]
    spans: list[str]

    @classmethod
    def around(cls, text: str, spans: Iterable[Span]) -> Self:
        edges = [0, *(edge for span in spans for edge in span), len(text)]
        parts = [text[start:end] for start, end in pairwise(edges)]
        return cls(parts[::2], parts[1::2])

    @classmethod
    def weave(cls, stretches: Sequence[Self], spans: Sequence[str]) -> Self:
        """The `stretches` with one of `spans` between each two. Spans that touch become one."""
        parts = [""]
        for stretch, following in zip(stretches, [*spans, None], strict=True):
            parts[-1] += stretch.plain[0]
            for span, plain in [*zip(stretch.spans, stretch.plain[1:], strict=True), (following, "")]:
                if span is None:
                    continue
                if len(parts) > 1 and not parts[-1] and not (_is_argument(span) or _is_argument(parts[-2])):
                    parts[-2:] = [parts[-2] + span, plain]
                else:
                    parts += [span, plain]
        return cls(parts[::2], parts[1::2])

    def interleave(self, fillers: Iterable[str]) -> str:
        if not self.spans:
            return self.plain[0]
        return self.plain[0] + "".join(filler + plain for filler, plain in zip(fillers, self.plain[1:], strict=False))

    @property
    def whole(self) -> str:
        return self.interleave(self.spans)

    @property
    def filled(self) -> str:
        """What stands for its translation when there is nothing to translate."""
        return self.interleave(map(as_filled, self.spans))

    @property
    def places(self) -> list[Span]:
        """Of the spans, in the whole."""
        edges = list(accumulate(len(part) for own in zip(self.plain, self.spans, strict=False) for part in own))
        return list(zip(edges[::2], edges[1::2], strict=True))

    @property
    def slotted(self) -> str:
        """What the network reads. There must be no more spans than slots."""
        return self.interleave(SLOTS)

    def with_only(self, kept: Container[int]) -> Self:
        """The spans whose numbers are not `kept` become plain text."""
        plain, spans = [self.plain[0]], []
        for index, (span, following) in enumerate(zip(self.spans, self.plain[1:], strict=True)):
            if index in kept:
                spans.append(span)
                plain.append(following)
            else:
                plain[-1] += span + following
        return type(self)(plain, spans)

    def trimmed(self) -> tuple[str, Self, str]:
        """The text without the spaces and symbols at its edges, between those. It must hold a letter.

        An emoji or a quotation mark there has no bearing on the translation, and its place is certain.
        """
        plain, spans = self.plain, self.spans
        if not spans and plain[0] == plain[0].strip():
            return "", self, ""
        first, last = 0, len(spans)
        while not plain[first].strip() and _is_decoration(spans[first]):
            first += 1
        while not plain[last].strip() and _is_decoration(spans[last - 1]):
            last -= 1
        inner = plain[first : last + 1]
        inner[0] = inner[0].lstrip()
        opening = Masked([*plain[:first], plain[first].removesuffix(inner[0])], spans[:first])
        inner[-1], end = inner[-1].rstrip(), inner[-1]
        closing = Masked([end.removeprefix(inner[-1]), *plain[last + 1 :]], spans[last:])
        return opening.whole, type(self)(inner, spans[first:last]), closing.whole

    def with_each_slot_once(self, words: list[str]) -> list[str]:
        """`words` of a translation, with no other slots. One that they lack is put as far along as in the source."""
        if not self.spans and _SLOT_SET.isdisjoint(words):
            return words
        own, source = SLOTS[: len(self.spans)], self.slotted
        words = [
            word for at, word in enumerate(words) if word not in _SLOT_SET or (word in own and words.index(word) == at)
        ]
        for slot in own:
            if slot not in words:
                before, _, after = source.partition(slot)
                end = len(words)
                while end and not has_letters(words[end - 1]) and words[end - 1] not in SLOTS:
                    end -= 1  # closing punctuation stays last
                share = len(before) / (len(before) + len(after)) if has_letters(after) else 1
                at = round(share * end)
                while 0 < at < end and (words[at].startswith(JOINER) or words[at - 1].endswith(JOINER)):
                    at += 1
                words.insert(at, slot)
        return words

    def fill(self, translation: str) -> str:
        """`translation` with the spans back in their slots."""
        if not self.spans:
            return translation
        parts = _SLOT.split(translation)
        order = [SLOTS.index(slot) for slot in parts[1::2]]
        # "%s" and "{}" take their values by position, so however the slots moved they keep their order.
        arguments = iter(sorted(index for index in order if _is_argument(self.spans[index])))
        order = [next(arguments) if _is_argument(self.spans[index]) else index for index in order]
        filled = parts[0]
        for place, index in enumerate(order):
            span, after = as_filled(self.spans[index]), parts[2 * place + 2]
            last, first = self._neighbours(index)
            if not is_tag(span) and _FUSES.match(filled[-1:]) and not _FUSES.match(last):
                filled += " "
            parted = not is_tag(span) and _FUSES.match(after[:1]) and not _FUSES.match(first)
            filled += span + (" " if parted else "") + after
        return filled

    def _neighbours(self, index: int) -> tuple[str, str]:
        """The characters on either side of a span in the source."""
        before = self.plain[index] or (self.spans[index - 1] if index else "")
        after = self.plain[index + 1] or "".join(self.spans[index + 1 : index + 2])
        return before[-1:], after[:1]


def mask_pair(source: Masked, target: str) -> tuple[str, str]:
    """Both sides with slots for the spans that the target copies. Other spans stay as text."""
    copied = find_copies(source, target)
    slots = dict(zip(sorted(copied), SLOTS, strict=False))
    in_target_order = sorted(copied, key=copied.__getitem__)
    return (
        source.interleave(slots.get(index, span) for index, span in enumerate(source.spans)),
        Masked.around(target, sorted(copied.values())).interleave(slots[index] for index in in_target_order),
    )


def find_copies(source: Masked, target: str) -> dict[int, Span]:
    """Where `target` has the source's spans, by their numbers."""
    copied: dict[int, Span] = {}
    free = target
    # The longest go first, or "1" would be found inside "%1$s".
    for index in sorted(range(len(source.spans)), key=lambda index: -len(source.spans[index]))[: len(SLOTS)]:
        if (start := _find_whole(free, source.spans[index])) >= 0:
            end = start + len(source.spans[index])
            copied[index] = (start, end)
            free = free[:start] + " " * (end - start) + free[end:]
    return copied


def _find_whole(text: str, span: str) -> int:
    """Where `span` first stands in `text` without being part of a longer number, or -1."""
    start = text.find(span)
    while start >= 0:
        end = start + len(span)
        digit_before = span[0].isdigit() and text[max(start - 2, 0) : start].rstrip(".,:")[-1:].isdigit()
        digit_after = span[-1].isdigit() and text[end : end + 2].lstrip(".,:")[:1].isdigit()
        if not (digit_before or digit_after):
            break
        start = text.find(span, start + 1)
    return start


def _is_argument(span: str) -> bool:
    return len(span) < 80 and _TAKES_NEXT_ARGUMENT.fullmatch(span) is not None


def is_tag(span: str) -> bool:
    return span.startswith("<") and span.endswith(">")


def _is_decoration(span: str) -> bool:
    return not any(map(str.isalnum, span)) and not _is_argument(span) and not isinstance(span, Replaced)
