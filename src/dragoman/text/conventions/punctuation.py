"""Keeping a sentence's kind of ending, and writing its quotation marks in the target's style."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence
from typing import Self

import regex
from pydantic import BaseModel

from dragoman.core.corpus import Pair
from dragoman.text.characters import QUOTE_PAIRS, QUOTES, SPACELESS_CHARACTER, SPACES
from dragoman.text.conventions.cldr import quotation_marks
from dragoman.text.placeholders import Masked
from dragoman.text.spans import Span

_MIN_EVIDENCE = 10
_MIN_ENDING_SHARE = 0.15
_MAX_LABEL_WORDS = 8

_ENDING = regex.compile(r"[ \u00a0\u202f]?(?:\.{3}|…{1,2}|[.。।۔։።:：?？؟!！,;，、；،؛])(?<![.!?][!?]|\w\.\.)$|$")
_MARKS_BY_KIND = {
    "stop": ".。।۔։።",
    "ellipsis": ("...", "…", "……"),
    "colon": ":：",
    "question": "?？؟",
    "exclamation": "!！",
    "comma": ",;，、；،؛",
}
_KIND_OF_MARK = {mark: kind for kind, marks in _MARKS_BY_KIND.items() for mark in marks} | {"": "none"}
# These mean something in a program's label, whatever the language. The others vary among languages.
_KINDS_KEPT_BY_DEFAULT = ("none", "ellipsis", "colon")
_CLOSING_MARK = regex.compile(rf"[\p{{Pe}}{QUOTES}'’!?.]")
_LAST_WORD = regex.compile(r"(?r)[\w.]*$")
_QUOTE = regex.compile(f"[{QUOTES}]")
_INCH_MARK = regex.compile(r'(?<=\d)"')
ENCLOSING_MARK = regex.compile(rf"[()\[\]（）{QUOTES}]")
_CLOSING_BRACKETS = {"(": ")）", "（": ")）", "[": "]"}
_CODE_BEFORE_STRING = regex.compile(r"(?r)(?:\w\(|[=;&]\s?|\w\[)$")


class PunctuationStyle(BaseModel):
    """How a corpus's targets render the punctuation of its sources."""

    endings: dict[str, list[str]] = {}
    """The usual endings of the targets, the commonest first, by the ending of their sources."""
    quotes: dict[str, tuple[str, str]] = {}
    """The targets' usual quotation marks, for sources whose own are `straight` or `curly`."""

    @classmethod
    def learn(cls, pairs: Iterable[Pair]) -> Self:
        """Count the endings and the quotation marks of the pairs."""
        endings = defaultdict[str, Counter[str]](Counter)
        quotes = defaultdict[str, Counter[tuple[str, str]]](Counter)
        for source, target in pairs:
            source_ending = _ending_of(source)
            target_ending = _ending_of(target)
            if source_ending is not None and target_ending is not None:
                endings[source_ending.strip()][target_ending] += 1
            if _QUOTE.search(source) and (source_quotations := find_quotations(source)):
                style = _style_of(source, source_quotations)
                quotes[style].update(_marks_of(target, span) for span in find_quotations(target) or ())
        return cls(
            endings={
                ending: [usual for usual, count in counts.most_common() if count >= _MIN_ENDING_SHARE * counts.total()]
                for ending, counts in endings.items()
                if counts.total() >= _MIN_EVIDENCE
            },
            quotes={
                style: counts.most_common(1)[0][0]
                for style, counts in quotes.items()
                if counts.total() >= _MIN_EVIDENCE
            },
        )

    def match_ending(self, translation: str, source: str, abbreviations: Container[str]) -> str:
        """Return the translation with an ending of a kind that the corpus has for that of `source`."""
        source_ending = _ending_of(source)
        ending = _ending_of(translation)
        if source_ending is None or ending is None:
            return translation
        source_ending = source_ending.strip()
        kind = _KIND_OF_MARK[source_ending]
        if kind == "none" and not self.endings and source.count(" ") >= _MAX_LABEL_WORDS:
            return translation  # with no corpus to say otherwise, it is a sentence whose stop was forgotten
        allowed = self.endings.get(source_ending) or ([source_ending] if kind in _KINDS_KEPT_BY_DEFAULT else [])
        if kind in ("ellipsis", "colon"):  # translators who drop these do not license it
            allowed = allowed[:1]
        if not allowed or _KIND_OF_MARK[ending.strip()] in (_KIND_OF_MARK[usual.strip()] for usual in allowed):
            return translation
        body = translation.removesuffix(ending)
        last_word = _LAST_WORD.findall(body)[0]
        if ending == "." and (last_word in abbreviations or "." in last_word):
            return translation + allowed[0].lstrip(".")
        return body + allowed[0]

    def restyle_quotes(self, translation: str, source: Masked, protected: Sequence[Span], language: str) -> str:
        """Return the translation with its quotation marks in the style of `language`, except in `protected` spans.

        Straight marks are also those of code, so they change only if the corpus shows that they should.
        """
        source_text = source.whole
        source_quotations = find_quotations(source_text, source.places)
        if not source_quotations or not all(_is_plain(source_text, span) for span in source_quotations):
            return translation
        style = _style_of(source_text, source_quotations)
        fallback = ('"', '"') if style == "straight" else self.quotes.get("straight") or quotation_marks(language)
        opening, closing = self.quotes.get(style) or fallback
        pieces = []
        done = 0
        for start, end in find_quotations(translation, protected) or ():
            if translation[start] == '"' and _CODE_BEFORE_STRING.search(translation[max(start - 3, 0) : start]):
                continue
            pieces += [translation[done:start], opening, translation[start + 1 : end - 1].strip(SPACES), closing]
            done = end
        return "".join([*pieces, translation[done:]])


def find_quotations(text: str, protected: Sequence[Span] = ()) -> list[Span] | None:
    """Return the spans from each opening quotation mark to its closing one, or None if the marks do not pair up."""
    skipped = {place for start, end in protected for place in range(start, end)}
    places = [mark.start() for mark in _QUOTE.finditer(text) if mark.start() not in skipped]
    if len(places) % 2:
        places = [place for place in places if not _INCH_MARK.match(text, place)]
    if len(places) % 2:
        return None
    return [(start, end + 1) for start, end in zip(places[::2], places[1::2], strict=True)]


def count_enclosures(text: str) -> int | None:
    """Count the pairs of brackets and quotation marks that hold something, or return None if one has no partner."""
    open_marks: list[regex.Match[str]] = []
    count = 0
    for mark in ENCLOSING_MARK.finditer(text):
        innermost = open_marks[-1][0] if open_marks else None
        if innermost and mark[0] in _CLOSING_BRACKETS.get(innermost, QUOTES):
            count += bool(text[open_marks.pop().end() : mark.start()].strip(SPACES + ".,"))
        elif mark[0] in _CLOSING_BRACKETS or (mark[0] in QUOTES and not _closes_by_its_spacing(text, mark.start())):
            open_marks.append(mark)
        else:
            return None
    return None if open_marks else count


def drop_stray_marks(translation: str, source: str) -> str:
    """Return the translation without its brackets and quotation marks, if they do not pair up and `source` has none."""
    if count_enclosures(translation) is not None or ENCLOSING_MARK.search(source):
        return translation
    return " ".join(filter(None, ENCLOSING_MARK.sub("", translation).split(" ")))


def _closes_by_its_spacing(text: str, place: int) -> bool:
    before = text[place - 1 : place] or " "
    after = text[place + 1 : place + 2] or " "
    return before.isalnum() and not SPACELESS_CHARACTER.match(before) and not after.isalnum()


def _ending_of(text: str) -> str | None:
    """Return the final punctuation with the space before it, which may be nothing. None says that it is not simple."""
    match = _ENDING.search(text[-6:])
    assert match
    return None if not match[0] and _CLOSING_MARK.match(text[-1:]) else match[0]


def _is_plain(text: str, quotation: Span) -> bool:
    """Tell whether two marks surely belong together. Those of nested quotations are found in the wrong pairs."""
    start, end = quotation
    marks = text[start] + text[end - 1]
    is_padded = text[start + 1] in SPACES or text[end - 2] in SPACES
    return marks in QUOTE_PAIRS and (marks == "«»" or not is_padded)


def _style_of(text: str, quotations: Sequence[Span]) -> str:
    return "straight" if all(text[start] == '"' for start, _ in quotations) else "curly"


def _marks_of(text: str, quotation: Span) -> tuple[str, str]:
    start, end = quotation
    is_padded = end - start > 4 and text[start + 1] in SPACES and text[end - 2] in SPACES
    width = 2 if is_padded else 1
    return text[start : start + width], text[end - width : end]
