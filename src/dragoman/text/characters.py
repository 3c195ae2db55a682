"""The kinds of character that the text pipeline tells apart, and the normal form of text."""

import unicodedata

import regex

# Unicode sets its noncharacters aside for a program's internal use. Any that do turn up in text to be
# translated are carried around the network, so they cannot be confused with ours.
PLACEHOLDERS = "".join(map(chr, range(0xFDD0, 0xFDD8)))
"""These placeholders stand for a sentence's first, second, ... span that is copied rather than translated."""
JOINER = "\ufdef"
"""The joiner stands where two tokens touch with no space between them."""
TAG = "\ufdee"
"""This character opens the name of a token that tells the network something, and that no text spells."""

QUOTE_PAIRS = ('""', "“”", "„“", "„”", "””", "«»", "»«", "「」", "『』")
QUOTES = "".join(dict.fromkeys("".join(QUOTE_PAIRS)))
"""The double quotation marks. Single ones cannot be told from apostrophes."""
SPACES = " \u00a0\u202f"
"""The ordinary space, and the two no-break spaces that go inside numbers and before punctuation."""

# Contents of regex sets, in the syntax of `regex.V1`.
RESERVED = r"\ufdd0-\ufdef"
BREAKS = r"\t\n\v\f\r\x1c-\x1e\x85\u2028\u2029"
WORD = r"\p{L}\p{M}\p{N}\u200c\u200d"
SPACELESS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}\u3001-\u30ff\uff01-\uffef"
SPACED_WORD = rf"[{WORD}]--[{SPACELESS}]"

SPACELESS_CHARACTER = regex.compile(f"[{SPACELESS}]")
CHUNK = regex.compile(r"[^ \t]+")
"""A chunk is what stands between two spaces or tabs."""

_ODD_SPACE = regex.compile(rf" [ {BREAKS}]+|[{BREAKS}][ {BREAKS}]*")
# Unicode counts Cherokee's letters as capitals, although hardly any text uses its small ones.
_CASELESS_LETTER = regex.compile(r"[\p{Lo}\p{Cherokee}]")


def normalize(text: str) -> str:
    """Return `text` with composed accents, single spaces and no byte-order marks."""
    if not text.isprintable() or "  " in text:
        text = _ODD_SPACE.sub(" ", text.replace("\ufeff", ""))
    return unicodedata.normalize("NFC", text)


def has_letters(text: str) -> bool:
    """Tell whether `text` has a letter of any script."""
    return any(map(str.isalpha, text))


def has_caseless_letters(text: str) -> bool:
    """Tell whether `text` has letters of a script without capitals, such as Chinese or Arabic."""
    return _CASELESS_LETTER.search(text) is not None
