"""Keyboard accelerators, such as the `&` of `E&xit`: taken out before translating, and put back once."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import regex

from dragoman.core.corpus import Pair
from dragoman.text.characters import SPACED_WORD, SPACELESS
from dragoman.text.spans import Span, literal_spans

_MAX_LABEL_LENGTH = 200
_MARKED_WORD = regex.compile(
    r"(?<![\w&~\\/])(?P<before>[\p{L}\p{M}]*+)(?P<marker>[&_~])(?P<after>\p{L}[\p{L}\p{M}]*+)(?![\w&~;/(=]|\.\w)"
)
# Scripts without an alphabet add the key in brackets, as in `保存(_S)`.
_BRACKETED_KEY = regex.compile(r" ?[(（](?P<marker>[&_~])(?P<letter>[A-Za-z0-9])[)）]")
_KEY = regex.compile(rf"[[\p{{L}}]--[{SPACELESS}\p{{Hangul}}]]", regex.V1)
_IN_WORD = regex.compile(f"[{SPACED_WORD}]", regex.V1)
_TRAILING_MARKS = regex.compile(r"[\s.…:：。?？!！]*", regex.REVERSE)


class Accelerator(NamedTuple):
    """The mark of a label's shortcut key, and the letter that it stood before."""

    marker: str
    letter: str

    def insert(self, translation: str, spans: Iterable[Span]) -> str:
        """Mark the same letter if the translation has it, preferably at the start of a word, or else its first one."""
        in_spans = {place for start, end in spans for place in range(start, end)}
        keys = [key for key in _KEY.finditer(translation) if key.start() not in in_spans]
        same_letter = [key.start() for key in keys if key[0].casefold() == self.letter.casefold()]
        word_initial = [place for place in same_letter if not _IN_WORD.match(translation[place - 1 : place] or " ")]
        if places := word_initial or same_letter or [key.start() for key in keys]:
            return translation[: places[0]] + self.marker + translation[places[0] :]
        body = _TRAILING_MARKS.sub("", translation, count=1)
        return f"{body}({self.marker}{self.letter.upper()}){translation[len(body) :]}"


def remove_accelerator(label: str, is_word: Callable[[str], bool]) -> tuple[str, Accelerator | None]:
    """Return a label without its accelerator. `is_word` tells `wi_ndow`, which has one, from `max_size`."""
    if len(label) > _MAX_LABEL_LENGTH or not ("&" in label or "_" in label or "~" in label):
        return label, None
    if key := _BRACKETED_KEY.search(label):
        return label[: key.start()] + label[key.end() :], Accelerator(key["marker"], key["letter"])
    words = [word for word in _MARKED_WORD.finditer(label) if _is_accelerated(word, is_word)]
    if len(words) != 1:
        return label, None
    start, end = words[0].span("marker")
    return label[:start] + label[end:], Accelerator(words[0]["marker"], words[0]["after"][0])


def remove_accelerators(source: str, target: str) -> Pair:
    """Return a training pair without its accelerators. A marked word that stands on both sides is an identifier."""
    plain_source, accelerator = remove_accelerator(source, lambda _: True)
    if accelerator is None:
        return source, target
    if any(word["before"] and word["marker"] == "_" and word[0] in target for word in _MARKED_WORD.finditer(source)):
        return source, target
    marker = regex.escape(accelerator.marker)
    plain_target = _BRACKETED_KEY.sub("", target, count=1)
    if plain_target == target and len(regex.findall(rf"{marker}\w", target)) == 1:
        plain_target = regex.sub(rf"{marker}(?=\w)", "", target)
    return plain_source, plain_target


def _is_accelerated(word: regex.Match[str], is_word: Callable[[str], bool]) -> bool:
    before, marker, after = word["before"], word["marker"], word["after"]
    joined = before + after
    if any(start < word.start() < end for start, end in literal_spans(word.string, extended=False)):
        return False  # as in a URL's query
    if marker != "_":
        return not (before and joined.isupper()) or (len(joined) > 3 and is_word(joined))  # not R&D or AT&T
    if joined.istitle() or (not before and joined[0].isupper()):
        return True
    # In a whole sentence, `_init` or `file_name` is far likelier to be code than a label with a key.
    is_sentence = regex.search(r"[^.]\.\s*$", word.string) is not None
    is_compound = min(len(before), len(after)) > 2 and is_word(before) and is_word(after)
    return not is_sentence and not is_compound and is_word(joined)
