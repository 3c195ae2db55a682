"""Cutting a text into the stretches that are translated one at a time, and joining their translations."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise

import regex
import sentencex

from dragoman.text.characters import BREAKS, PLACEHOLDERS, SPACELESS_CHARACTER
from dragoman.text.conventions.cldr import has_dotted_ordinals
from dragoman.text.placeholders import Masked
from dragoman.text.spans import literal_spans

_BREAK = regex.compile(f"([{BREAKS}]+)")
_FULL_WIDTH_STOPS = tuple("。！？、，；：")
_MARKS = [tuple(map(regex.escape, marks)) for marks in ('""', "“”", "„“", "„”", "«»", "»«", "「」", "()", "[]")]
_QUOTATION = regex.compile("|".join(f"{left}[^{left}{right}]++{right}" for left, right in _MARKS))
_FINAL_STOP = regex.compile(r"\p{Sentence_Terminal}[\s\p{Quotation_Mark})\]]{0,3}$")
_PLACES_TO_CUT = [regex.compile(place) for place in (r"[.!?;:,] |[。！？；：，、]", " ", r"\X")]  # best first
_WORD_BEFORE_STOP = regex.compile(r"(?r)(\w{1,20})\.\s{0,4}")
_STOP_IN_CODE = regex.compile(r"\.[\p{Sc}\p{Sm}_#@]")  # as in $Sheet3.$D$2
_WORD_AND_STOP = regex.compile(r"(\p{L}{1,10})\b(\.(?P<continues> [\p{Ll}\d]|,)?)?")
_MAX_ABBREVIATION_LENGTH = 7
_ABBREVIATION_SHARE = 0.9


def split_sentences(text: str, language: str | None, abbreviations: Container[str] | None = ()) -> Iterator[str]:
    """Yield parts that add up to `text`: sentences, and the tabs and line breaks that also end one.

    With no language, only tabs and line breaks do. The rules of the language are refined by what follows each full
    stop and by the corpus's `abbreviations`, unless those are None.
    """
    for block in _BREAK.split(text):
        if language is None or block.isspace():
            yield block
        else:
            yield from _split_block(block, language, abbreviations)


def learn_abbreviations(texts: Iterable[str]) -> set[str]:
    """Find the words that nearly always have a full stop, also where the sentence goes on (Kiss and Strunk 2006)."""
    occurrences = Counter[str]()
    stopped = Counter[str]()
    continued = Counter[str]()
    for text in texts:
        for word, stop, continuation in _WORD_AND_STOP.findall(text):
            occurrences[word] += 1
            if stop:
                stopped[word] += 1
                continued[word] += bool(continuation)
    return {
        word
        for word, count in continued.items()
        if count > 1 and 2 * count > stopped[word] >= _ABBREVIATION_SHARE * occurrences[word]
    }


def _split_block(text: str, language: str, abbreviations: Container[str] | None) -> list[str]:
    starts = [sentence["start_index"] for sentence in sentencex.get_sentence_boundaries(language, text)[1:]]
    if starts and abbreviations is not None:
        has_capitals = not text.islower()
        starts = [start for start in starts if not _continues(text, start, language, abbreviations, has_capitals)]
    # sentencex keeps a quotation whole, but a network that is given several sentences at once drops some.
    for quotation in _QUOTATION.finditer(text):
        quoted = quotation[0][1:-1]
        if _FINAL_STOP.search(quoted) and len(inner := _split_block(quoted, language, abbreviations)) > 1:
            # Each mark becomes a part of its own, which is copied.
            starts += [quotation.start(), *accumulate(map(len, inner), initial=quotation.start() + 1), quotation.end()]
    if starts:
        spans = literal_spans(text, extended=abbreviations is not None)
        inside_spans = {place for start, end in spans for place in range(start + 1, end)}
        starts = sorted(set(starts) - inside_spans - {0, len(text)})
    return [text[start:end] for start, end in pairwise([0, *starts, len(text)])]


def _continues(text: str, place: int, language: str, abbreviations: Container[str], has_capitals: bool) -> bool:
    """Tell whether the full stop before `place` belongs to an abbreviation, an ordinal or code, and so ends nothing."""
    if _STOP_IN_CODE.match(text, place - 1):
        return True
    stopped = _WORD_BEFORE_STOP.match(text, max(place - 25, 0), place)
    if not stopped:
        return False
    word = stopped[1]
    following = text[place : place + 1]
    if word.isdigit():
        return len(word) <= 3 and (has_dotted_ordinals(language) or following.islower())
    is_short = len(word) <= _MAX_ABBREVIATION_LENGTH
    return word in abbreviations or (is_short and (following.isdigit() or (following.islower() and has_capitals)))


def halve(masked: Masked) -> tuple[Masked, Masked]:
    """Cut near the middle: after a clause if possible, else after a word, else anywhere but in a span."""
    text = masked.interleave(PLACEHOLDERS[0] * len(masked.spans))
    middle = len(text) // 2
    margin = max(1, len(text) // 5)
    for places in _PLACES_TO_CUT:
        if cuts := [place.end() for place in places.finditer(text, margin - 1, len(text) - margin)]:
            break
    cut = min(cuts, key=lambda cut: abs(cut - middle), default=middle)
    ends = list(accumulate(len(plain) + 1 for plain in masked.plain))  # each just past the following span
    index = bisect_left(ends, cut + 1)
    plain = masked.plain[index]
    offset = cut - (ends[index] - len(plain) - 1)
    return (
        Masked([*masked.plain[:index], plain[:offset]], masked.spans[:index]),
        Masked([plain[offset:], *masked.plain[index + 1 :]], masked.spans[index:]),
    )


def join_translations(parts: Sequence[str], is_translated: Sequence[bool]) -> str:
    """Join `parts`, with the gaps between the translated ones suited to the target's script."""
    joined = list(parts)
    for index in range(1, len(parts)):
        if not is_translated[index]:
            continue
        previous = parts[index - 1]
        if is_translated[index - 1] and not SPACELESS_CHARACTER.search(previous[-1:] + parts[index][:1]):
            joined[index] = " " + parts[index]
        elif (
            index > 1 and is_translated[index - 2] and previous == " " and parts[index - 2].endswith(_FULL_WIDTH_STOPS)
        ):
            joined[index - 1] = ""
    return "".join(joined)
