"""Cutting a text into the stretches that are translated one at a time, and joining their translations."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import regex
import sentencex

from dragoman.text.characters import BREAKS, SLOTS, SPACELESS
from dragoman.text.placeholders import Masked
from dragoman.text.spans import literal_spans

_BREAK = regex.compile(f"([{BREAKS}]+)")
_SPACELESS = regex.compile(f"[{SPACELESS}]")
_FULL_WIDTH_STOPS = tuple("。！？、，；：")
_MARKS = [tuple(map(regex.escape, marks)) for marks in ('""', "“”", "„“", "„”", "«»", "»«", "「」", "()", "[]")]
_QUOTATION = regex.compile("|".join(f"{left}[^{left}{right}]++{right}" for left, right in _MARKS))
_FINAL_STOP = regex.compile(r"\p{Sentence_Terminal}[\s\p{Quotation_Mark})\]]{0,3}$")
_PLACES_TO_CUT = [regex.compile(place) for place in (r"[.!?;:,] |[。！？；：，、]", " ", r"\X")]  # best first


def split_sentences(text: str, language: str | None) -> Iterator[str]:
    """Parts that add up to `text`: sentences, and the tabs and line breaks that also end one.

    With no language, only tabs and line breaks do.
    """
    for block in _BREAK.split(text):
        if language is None or block.isspace():
            yield block
        else:
            yield from _sentences(block, language)


def _sentences(text: str, language: str) -> list[str]:
    """sentencex keeps a quotation whole, but a network given several sentences at once drops some."""
    starts = [found["start_index"] for found in sentencex.get_sentence_boundaries(language, text)[1:]]
    for quotation in _QUOTATION.finditer(text):
        quoted = quotation[0][1:-1]
        if _FINAL_STOP.search(quoted) and len(inner := _sentences(quoted, language)) > 1:
            # Each mark becomes a part of its own, which is copied.
            starts += [quotation.start(), *accumulate(map(len, inner), initial=quotation.start() + 1), quotation.end()]
    if starts:
        spans = literal_spans(text, pretokenized=False)
        inside = {at for start, end in spans for at in range(start + 1, end)}
        starts = sorted(set(starts) - inside - {0, len(text)})
    return [text[start:end] for start, end in pairwise([0, *starts, len(text)])]


def halve(masked: Masked) -> tuple[Masked, Masked]:
    """Cut near the middle: after a clause if possible, else after a word, else anywhere but in a span."""
    text = masked.interleave(SLOTS[0] * len(masked.spans))
    middle, margin = len(text) // 2, max(1, len(text) // 5)
    for places in _PLACES_TO_CUT:
        if cuts := [place.end() for place in places.finditer(text, margin - 1, len(text) - margin)]:
            break
    cut = min(cuts, key=lambda cut: abs(cut - middle), default=middle)
    ends = list(accumulate(len(plain) + 1 for plain in masked.plain))  # each just past the following span
    index = bisect_left(ends, cut + 1)
    plain = masked.plain[index]
    within = cut - (ends[index] - len(plain) - 1)
    return (
        Masked([*masked.plain[:index], plain[:within]], masked.spans[:index]),
        Masked([plain[within:], *masked.plain[index + 1 :]], masked.spans[index:]),
    )


def join_translations(parts: Sequence[str], translated: Sequence[bool]) -> str:
    """`parts` in a row, with the gaps between `translated` ones suited to the target's script."""
    joined = list(parts)
    for at in range(1, len(parts)):
        if not translated[at]:
            continue
        if translated[at - 1] and not _SPACELESS.search(parts[at - 1][-1:] + parts[at][:1]):
            joined[at] = " " + parts[at]
        elif at > 1 and translated[at - 2] and parts[at - 1] == " " and parts[at - 2].endswith(_FULL_WIDTH_STOPS):
            joined[at - 1] = ""
    return "".join(joined)
