"""The faults that make a translation unfit to be given out, and how a sentence is cut so that they cannot occur."""

from enum import Enum

import regex

from dragoman.text.characters import has_letters
from dragoman.text.conventions.punctuation import ENCLOSING_MARK, count_enclosures
from dragoman.text.placeholders import Masked, as_filled, is_argument
from dragoman.text.spans import literal_spans

_DIGITS = regex.compile(r"\d+")
_TIME = regex.compile(r"\d\d?:\d\d")
_CODE = regex.compile(r"\p{L}.*\d")


class Fault(Enum):
    """What is wrong with a translation, whatever its score."""

    ARGUMENT_ORDER = "placeholders such as %s, which take their values in turn, have changed places"
    LOST_LITERAL = "a number or a code that the model read is missing"
    BROKEN_ENCLOSURE = "a bracket or a quotation mark has lost its partner or its contents"
    NO_WORDS = "all the words are gone"


def find_fault(source: Masked, translation: str, *, is_thorough: bool) -> Fault | None:
    """Return the first fault of a translation, if it has any. Only a thorough check looks beyond the arguments."""
    if any(is_argument(span) and as_filled(span) not in translation for span in source.spans):
        return Fault.ARGUMENT_ORDER
    if not is_thorough:
        return None
    for plain in filter(_DIGITS.search, source.plain):
        if any(_is_lost(plain[start:end], translation) for start, end in literal_spans(plain)):
            return Fault.LOST_LITERAL
    if (enclosures := count_enclosures(source.filled)) and (count_enclosures(translation) or 0) < enclosures:
        return Fault.BROKEN_ENCLOSURE
    letters_in_spans = sum(character.isalpha() for span in source.spans for character in as_filled(span))
    if sum(map(str.isalpha, translation)) <= letters_in_spans and any(map(has_letters, source.plain)):
        return Fault.NO_WORDS
    return None


def split_around(fault: Fault, source: Masked) -> list[Masked]:
    """Return pieces of a sentence to translate one by one, in which whatever went wrong is copied in its place."""
    match fault:
        case Fault.ARGUMENT_ORDER:
            return source.split_at(is_argument)
        case Fault.LOST_LITERAL:
            return [source.mask(literal_spans, joins=False)]
        case Fault.BROKEN_ENCLOSURE:
            masked = source.mask(lambda plain: (mark.span() for mark in ENCLOSING_MARK.finditer(plain)), joins=False)
            return masked.split_at(lambda span: ENCLOSING_MARK.search(span) is not None)
        case Fault.NO_WORDS:
            return [Masked(["", ""], [source.filled])]


def _is_lost(literal: str, translation: str) -> bool:
    """A code must stand as it is. The digits of a number or a date may be regrouped, and a time may be converted."""
    if _CODE.match(literal):
        return literal not in translation
    if _TIME.match(literal) and _TIME.search(translation):
        return False
    digits = "".join(str(int(digit)) for digit in "".join(_DIGITS.findall(translation)))
    return any(group.lstrip("0") not in digits for group in _DIGITS.findall(literal) if group.isascii())
