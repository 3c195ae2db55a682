"""Localising numbers: their separators, and the units and ordinal endings that are attached to them."""

import string
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Self

import regex
from pydantic import BaseModel

from dragoman.core.corpus import Pair
from dragoman.formats.languages import Direction
from dragoman.text.characters import SPACES
from dragoman.text.conventions.cldr import Separators, has_dotted_ordinals, number_separators
from dragoman.text.spans import literal_spans

_MIN_EVIDENCE = 3
_DIGITS = regex.compile(r"\d+")
_WRITTEN_NUMBER = regex.compile(rf"\d+(?:[.,'’]\d+|[{SPACES}]\d{{3}}(?!\d))*")
_NUMBER = regex.compile(r"(?P<sign>\p{Sc}?)(?P<digits>\d(?:[\d.,'\u00a0\u202f]*\d)?)(?P<suffix>[A-Za-zµ]{1,4}|%)?")
_ENGLISH_ORDINAL = regex.compile(r"\d*(?:1st|2nd|3rd|\dth)")
_ORDINAL = "th"
"""The key under which the four English ordinal endings are learnt as one."""
_PREVIOUS_WORD = regex.compile(r"(?r)([\p{L}§]+)\.? ?$")
_NUMBERED_THING = regex.compile(r"(?i)v|ver\w*|release|build|sec\w*|chap\w*|para\w*|fig\w*|§+")
_HEADING = regex.compile(r"\.? \p{Lu}\p{Ll}{3}")


class NumberStyle(BaseModel):
    """How a corpus's targets write the numbers of its sources."""

    group: str | None = None
    """The mark between thousands. If it is None, the corpus shows none and CLDR decides."""
    decimal: str | None = None
    labels: list[str] = []
    """The source words after which `4.2` names something and is no quantity."""
    suffixes: dict[str, str] = {}
    """What follows the digits in the target, by what is attached to them in the source, as " mg" for "mg"."""

    @classmethod
    def learn(cls, pairs: Iterable[Pair], source_language: str) -> Self:
        """Count how each number of a source is written in its target."""
        separators = number_separators(source_language)
        groups = Counter[str]()
        decimals_by_previous_word = defaultdict[str, Counter[str]](Counter)
        suffixes = defaultdict[str, Counter[str]](Counter)
        for before, number, after, (*marks, following) in _translated_numbers(pairs):
            if suffix := number["suffix"]:
                suffixes[_suffix_key(number)][_translated_suffix(suffix, following)] += 1
            quantity = _quantity_pattern(separators).fullmatch(number["digits"]) if separators else None
            if quantity and not _is_label(before, after):
                groups.update(marks[:1] if quantity["group"] else [])
                decimals_by_previous_word[_previous_word(before).lower()].update(
                    marks[-1:] if quantity["decimal"] else []
                )
        # Each word has few votes, or a manual's many "section 4.4" would outvote its quantities.
        votes = Counter[str]()
        for counts in decimals_by_previous_word.values():
            votes.update({mark: min(count, _MIN_EVIDENCE) for mark, count in counts.items()})
        decimal = _usual(votes)
        labels = [word for word, counts in decimals_by_previous_word.items() if _usual(counts) not in (None, decimal)]
        usual_suffixes = {suffix: _usual(counts, min_evidence=2) for suffix, counts in suffixes.items()}
        return cls(
            group=_usual(groups),
            decimal=decimal,
            labels=sorted(filter(None, labels)),
            suffixes={suffix: usual for suffix, usual in usual_suffixes.items() if usual is not None},
        )

    def localize(self, span: str, before: str, after: str, direction: Direction) -> str:
        """Return a span as the target writes it, given the text around it. A version, a date or a code stays."""
        number = _NUMBER.fullmatch(span)
        if not number:
            return span
        digits = number["digits"]
        if not digits.isdigit() and not _is_label(before, after) and _previous_word(before).lower() not in self.labels:
            digits = self._with_target_separators(digits, direction)
        suffix = number["suffix"] or ""
        key = _suffix_key(number)
        default = "." if key == _ORDINAL and has_dotted_ordinals(direction.target) else suffix
        learnt = self.suffixes.get(key, default)
        return number["sign"] + digits + (suffix if learnt == _ORDINAL else learnt)

    def _with_target_separators(self, digits: str, direction: Direction) -> str:
        source = number_separators(direction.source)
        quantity = _quantity_pattern(source).fullmatch(digits) if source else None
        if not source or not quantity:
            return digits
        target = number_separators(direction.target) or source
        decimal = self.decimal or target.decimal
        group = target.group if self.group is None else self.group
        if group == decimal:  # the corpus shows only one of them, and departs from CLDR in it
            if self.decimal:
                group = "," if decimal == "." else "."
            else:
                decimal = "," if group == "." else "."
        whole = group.join(_DIGITS.findall(quantity["whole"]))
        return whole + decimal + quantity["fraction"] if quantity["decimal"] else whole


def _translated_numbers(pairs: Iterable[Pair]) -> Iterator[tuple[str, regex.Match[str], str, list[str]]]:
    """Yield each number that is not plain digits, between its neighbours, and what the target has in and after it."""
    for source, target in pairs:
        for start, end in literal_spans(source) if _DIGITS.search(source) else ():
            number = _NUMBER.fullmatch(source, start, end)
            if number and not number[0].isdigit():
                groups = _DIGITS.findall(number["digits"])
                for translated in _WRITTEN_NUMBER.finditer(target):
                    if "".join(_DIGITS.findall(translated[0])) == "".join(groups):
                        marks = _marks_between(groups, translated[0])
                        yield source[:start], number, source[end:], [*marks, target[translated.end() :][:6]]
                        break


def _marks_between(groups: list[str], number: str) -> list[str]:
    """Return what a number has between these groups of its digits, which may be nothing."""
    marks = []
    position = 0
    for group in groups[:-1]:
        position += len(group)
        marks.append(number[position : position + 1].strip(string.digits))
        position += len(marks[-1])
    return marks


def _translated_suffix(suffix: str, following: str) -> str:
    """Return what stands for a number's `suffix`, from the text that follows the same digits in the target."""
    if kept := regex.match(rf"[{SPACES}]?{regex.escape(suffix)}(?!\p{{Latin}})", following):
        return _ORDINAL if suffix in ("st", "nd", "rd") else kept[0]
    if suffix not in ("st", "nd", "rd", "th"):
        return suffix  # a unit that this target spells out must not be lost in another
    ending = regex.match(r"\.?[\p{Latin}ºª]{1,4}\b|\.(?= )", following)
    return ending[0] if ending else ""


def _suffix_key(number: regex.Match[str]) -> str:
    return _ORDINAL if _ENGLISH_ORDINAL.fullmatch(number[0]) else number["suffix"] or ""


def _previous_word(before: str) -> str:
    word = _PREVIOUS_WORD.search(before[-40:])
    return word[1] if word else ""


def _is_label(before: str, after: str) -> bool:
    """Tell whether a number with a separator names something, as in `Python 3.11`, `section 4.2` or `2.1 Overview`."""
    word = _previous_word(before)
    if not word:
        return not before.strip() and _HEADING.match(after) is not None
    is_name = word[0].isupper() and (word != before.strip() or not word.istitle())
    return is_name or _NUMBERED_THING.fullmatch(word) is not None


@cache
def _quantity_pattern(separators: Separators) -> regex.Pattern[str]:
    group = f"[{SPACES}]" if separators.group in SPACES else regex.escape(separators.group.replace("’", "'"))
    whole = rf"[1-9]\d{{0,2}}(?:(?P<group>{group})\d{{3}})+|0|[1-9]\d*"
    return regex.compile(rf"(?P<whole>{whole})(?:(?P<decimal>{regex.escape(separators.decimal)})(?P<fraction>\d+))?")


def _usual(counts: Counter[str], min_evidence: int = _MIN_EVIDENCE) -> str | None:
    return counts.most_common(1)[0][0] if counts.total() >= min_evidence else None
