"""Cutting a passage into the segments that go to the translator, each of a bounded size."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence

import regex

from dragoman.documents.passages import Mark, MarkKind, Part

MAX_SEGMENT_CHARACTERS = 10_000
MAX_SEGMENT_MARKS = 1_000

# Each is searched from the right. A word of three letters or fewer before a full stop may be an abbreviation.
_SENTENCE_END = regex.compile(r"(?r)(?:\w{4}\.|[!?।؟])\s{1,40}(?=[^\s\p{Ll}\d])|[。！？](?![」』”）])")
_WORD_END = regex.compile(r"(?r)[ \t\r\n]")


def split_segments(parts: Sequence[Part]) -> Iterator[list[Part]]:
    """Yield lists that together hold all of `parts`. Each edge comes in a list of its own."""
    segment: list[Part] = []
    for part in parts:
        if isinstance(part, Mark) and part.kind is MarkKind.EDGE:
            yield from _cut_to_size(segment)
            yield [part]
            segment = []
        else:
            segment.append(part)
    yield from _cut_to_size(segment)


def _cut_to_size(parts: list[Part]) -> Iterator[list[Part]]:
    """Cut an outsize segment, which bounds the cost of placing a mark and keeps the whole linear."""
    length = sum(len(part) for part in parts if isinstance(part, str))
    if length <= MAX_SEGMENT_CHARACTERS and len(parts) <= MAX_SEGMENT_MARKS:
        if parts:
            yield parts
        return
    text = "".join(part if isinstance(part, str) else "\ufffc" for part in parts)
    cuts = _find_cuts(parts, text)
    next_cut = next(cuts, len(text))
    segment: list[Part] = []
    start = 0
    for part in parts:
        end = start + (len(part) if isinstance(part, str) else 1)
        position = start
        while next_cut < end:
            if position < next_cut:
                segment.append(text[position:next_cut])
            yield segment
            segment = []
            position = next_cut
            next_cut = next(cuts, len(text))
        segment.append(part if position == start else text[position:end])
        start = end
    yield segment


def _find_cuts(parts: list[Part], text: str) -> Iterator[int]:
    """Yield positions in `text`, where a mark is one character: after a sentence if possible, or else after a word."""
    mark_positions = []
    position = 0
    for part in parts:
        if isinstance(part, Mark):
            mark_positions.append(position)
        position += len(part) if isinstance(part, str) else 1
    start = 0
    while True:
        end = start + MAX_SEGMENT_CHARACTERS
        first_excess_mark = bisect_left(mark_positions, start) + MAX_SEGMENT_MARKS
        if first_excess_mark < len(mark_positions):
            end = min(end, mark_positions[first_excess_mark])
        if end >= len(text):
            return
        boundary = _SENTENCE_END.search(text, start, end) or _WORD_END.search(text, start, end)
        start = boundary.end() if boundary else end
        yield start
