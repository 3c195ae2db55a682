"""Truecasing: text in capitals or in title case is translated as ordinary text, by its language's rules of case."""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Set
from itertools import islice

import regex

from dragoman.text.characters import has_caseless_letters

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_WORD_WITH_CLITIC = regex.compile(r"\p{L}[\p{L}\p{M}'’]*")
_PROSE_PUNCTUATION = regex.compile(r"[^.][.。]$|[,;]| [-–>] ")
_SENTENCES_SAMPLED = 50_000
_USUAL_SHARE = 0.7  # titles and menus capitalise anything, so a bare majority is not enough
_MAX_MINOR_WORD_LENGTH = 4  # a title leaves "of" and "with" in lower case
_MIN_UNMISTAKABLE_TITLE = 3  # words; with no corpus to show its names, "Bill Gates" would pass for a title

# The tailorings of Unicode's SpecialCasing.txt and CLDR that `str` does not apply.
_LANGUAGES_WITH_DOTLESS_I = ("tr", "az", "crh", "gag")
_DOTTED_CAPITAL = str.maketrans("i", "İ")
_DOTLESS_SMALL = str.maketrans("Iİ", "ıi")
_GREEK_ACCENT = regex.compile(r"(?<=\p{Greek}\u0308?)[\u0301\u0342]")


def to_upper(text: str, language: str) -> str:
    """Return `text` in capitals. Turkish keeps the dot of its i, and Greek drops its accents."""
    if language in _LANGUAGES_WITH_DOTLESS_I:
        text = text.translate(_DOTTED_CAPITAL)
    if language == "el":
        text = unicodedata.normalize("NFC", _GREEK_ACCENT.sub("", unicodedata.normalize("NFD", text)))
    return text.upper()


def to_lower(text: str, language: str) -> str:
    """Return `text` in lower case, in which a Turkish I has no dot."""
    return (text.translate(_DOTLESS_SMALL) if language in _LANGUAGES_WITH_DOTLESS_I else text).lower()


def capitalize(text: str, language: str) -> str:
    """Return `text` with a capital as its first letter, and the rest as it is."""
    first = text[:1].translate(_DOTTED_CAPITAL) if language in _LANGUAGES_WITH_DOTLESS_I else text[:1]
    return first.title() + text[1:]


def capitalizes_nouns(language: str) -> bool:
    """Tell whether a capital at the start of a sentence may be the word's own, though it is no name."""
    return language in ("de", "gsw", "lb", "nds")


def learn_casing(sentences: Iterable[str]) -> dict[str, str]:
    """Return the usual form of each word that is not usually in lower case, by its case-folded form."""
    counts: Counter[str] = Counter()
    for sentence in islice(sentences, _SENTENCES_SAMPLED):
        words = _WORD.findall(sentence)
        # A capital at the start of a sentence says nothing about the word.
        counts.update(words[1:] if words and words[0].istitle() else words)
    forms: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)
    for word, count in counts.items():
        forms[word.casefold()].append((count, word))
    usual_forms = {}
    for folded, counted_forms in forms.items():
        count, word = max(counted_forms)
        if word != folded and count >= _USUAL_SHARE * sum(count for count, _ in counted_forms):
            usual_forms[folded] = word
    return usual_forms


def is_in_capitals(text: str) -> bool:
    """Tell whether a text is written in capitals. An acronym does not make a Chinese sentence so."""
    return text.isupper() and sum(map(str.isupper, text)) > 1 and not has_caseless_letters(text)


def from_capitals(stretches: list[str], casing: Mapping[str, str], alphabet: Set[str], language: str) -> list[str]:
    """Return a sentence in capitals, given as the stretches between its spans, as it would usually be written."""
    is_first = True

    def truecase(match: regex.Match[str]) -> str:
        nonlocal is_first
        lowered = to_lower(match[0], language)
        word = casing.get(lowered.casefold()) or casing.get(capitalize(lowered, language).casefold(), lowered)
        if is_first and match[0][0] in alphabet:
            word = match[0][0] + word[1:]
        is_first = False
        return word if alphabet >= set(word) else match[0]  # a word that will be copied stays as it is

    return [_WORD.sub(truecase, stretch) for stretch in stretches]


def from_title_case(text: str, casing: Mapping[str, str], knows: Callable[[str], bool], language: str) -> str:
    """Return a title such as `Close All Open Windows` in ordinary case, and any other text as it is.

    Names keep their capitals. Those are the words that usually have one, and those that are unknown without it.
    """
    if not text[:1].isupper() or _PROSE_PUNCTUATION.search(text):
        return text
    words = _WORD_WITH_CLITIC.findall(text)
    if not words[-1][0].isupper() or any(word.islower() and len(word) > _MAX_MINOR_WORD_LENGTH for word in words):
        return text
    if not casing and len(words) < _MIN_UNMISTAKABLE_TITLE:
        return text

    def truecase(word: regex.Match[str]) -> str:
        lowered = to_lower(word[0], language)
        keeps_capital = word.start() == 0 or not word[0].istitle() or casing.get(word[0].casefold()) == word[0]
        return word[0] if keeps_capital or len(word[0]) == 1 or not knows(lowered) else lowered

    return _WORD.sub(truecase, text)


def restore_capitals(translation: str, titled_words: Container[str], language: str) -> str:
    """Give their capitals back to the words of a title that the translation has copied."""

    def restore(word: regex.Match[str]) -> str:
        titled = capitalize(word[0], language)
        return titled if len(titled) > _MAX_MINOR_WORD_LENGTH and titled in titled_words else word[0]

    return _WORD.sub(restore, translation)
