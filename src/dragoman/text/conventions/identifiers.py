"""Identifiers and names: which of them a corpus translates, and finding the unknown ones that must stay whole."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

import regex

from dragoman.core.corpus import Pair
from dragoman.text.spans import Span, literal_spans

ORDINARY_TEXT = ""
"""This stands in place of a translation for what only looks like an identifier, such as `and/or`."""

_IDENTIFIER = regex.compile(r"(?:--?)?\p{L}[\w.\-]*\w")
_CODE_WORD = regex.compile(r"\b(?:\p{Lu}[\p{Lu}\d]+|\p{L}*\p{Ll}\p{Lu}\w*)\b")
_CAPITALISED_WORD = regex.compile(r"(?<![\w'’\-])\p{Lu}\p{Ll}[\p{L}\p{M}]*+(?:-\p{Lu}[\p{L}\p{M}]++)*+(?![\w\-])")
_ABBREVIATION = regex.compile(r"\b(\p{L}{2,7})\.(?= |,)")
_MIN_NAMES = 20


def learn_identifier_translations(pairs: Iterable[Pair]) -> dict[str, str]:
    """Return the usual translation of each identifier that the targets do not usually copy.

    Where both sides of a pair have equally many identifiers that the other lacks, they are paired in order.
    """
    votes = defaultdict[str, Counter[str]](Counter)
    for source, target in pairs:
        identifiers = _identifiers_in(source)
        if not identifiers:
            continue
        for identifier in identifiers:
            votes[identifier][identifier] += identifier in target
        source_only = [word for word in _code_in(source) if word not in target]
        target_only = [word for word in _code_in(target) if word not in source]
        if len(source_only) == len(target_only) or not target_only:
            for word, translation in zip(source_only, target_only or [ORDINARY_TEXT] * len(source_only), strict=True):
                if word in identifiers:
                    votes[word][translation] += 1
    translations = {}
    for identifier, counts in votes.items():
        translation, count = counts.most_common(1)[0]
        # A target may have left something out, so one omission does not show that it is ordinary text.
        if count > max(counts[identifier], translation == ORDINARY_TEXT):
            translations[identifier] = translation
    return translations


def copies_rare_names(pairs: Sequence[Pair]) -> bool:
    """Tell whether a word that occurs once, with a capital inside a sentence, is usually copied.

    It is not from German, whose nouns have capitals, or into another script.
    """
    counts = Counter(word for source, _ in pairs for word in _CAPITALISED_WORD.findall(source, 1))
    is_copied = [
        word in target for source, target in pairs for word in _CAPITALISED_WORD.findall(source, 1) if counts[word] == 1
    ]
    return len(is_copied) < _MIN_NAMES or sum(is_copied) > len(is_copied) / 3


def find_names(text: str, knows: Callable[[str], bool], casing: Mapping[str, str], min_words: int) -> Iterator[Span]:
    """Yield each run of at least `min_words` capitalised words that are unknown, or are names beside unknown ones."""
    run: list[regex.Match[str]] = []
    for word in [*_CAPITALISED_WORD.finditer(text), None]:
        is_name = word is not None and (casing.get(word[0].casefold()) == word[0] or not knows(word[0]))
        if run and not (word and is_name and text[run[-1].end() : word.start()] == " "):
            # A lone capital at the start of a sentence does not show a name.
            is_evident = len(run) > 1 or run[0].start() > 0
            if len(run) >= min_words and is_evident and not all(knows(member[0]) for member in run):
                yield run[0].start(), run[-1].end()
            run = []
        if word and is_name:
            run.append(word)


def find_code_words(text: str, knows: Callable[[str], bool], knows_exactly: Callable[[str], bool]) -> Iterator[Span]:
    """Yield each unknown word in capitals or in camel case, and each function whose name is known only as a word.

    `text` is a stretch between spans, so a name at its very end may be followed by its arguments too.
    """
    for word in _CODE_WORD.finditer(text):
        if not (knows_exactly if text[word.end() : word.end() + 1] in ("(", "") else knows)(word[0]):
            yield word.span()


def find_abbreviations(sentence: str, knows: Callable[[str], bool]) -> Iterator[Span]:
    """Yield each unknown word with a full stop inside a sentence, which would otherwise be taken for its end."""
    return (word.span() for word in _ABBREVIATION.finditer(sentence) if not knows(word[1]))


def _identifiers_in(text: str) -> list[str]:
    return [text[start:end] for start, end in literal_spans(text) if _IDENTIFIER.fullmatch(text, start, end)]


def _code_in(text: str) -> list[str]:
    """List the identifiers of a text in order, with the words in capitals or camel case that may stand for one."""
    spans = literal_spans(text)
    words = [word.span() for word in _CODE_WORD.finditer(text)]
    outside = [span for span in words if not any(start <= span[0] < end for start, end in spans)]
    found = (text[start:end] for start, end in sorted([*spans, *outside]))
    return list(dict.fromkeys(filter(_IDENTIFIER.fullmatch, found)))
