"""The checks that need only a segment: its placeholders, its tags and its numbers."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dragoman.formats.tags import TAG, pair_tags

_PLACEHOLDER = re.compile(
    r"%%|%[A-Z_]{3,64}%?|%\w{3,64}%(?![\w(])|%(?:\d{1,3}\$|\([^()\s]{1,64}\))?[-+#0']{0,5}[\d*]{0,5}(?:\.[\d*]{1,5})?"
    r"(?:<PRI\w{1,12}>|(?:hh?|ll?|[Ljzt](?=[diuxX]))?[A-Za-z@])|%L?\d{1,2}|\{\{[^{}]{1,200}\}\}"
    r"|[$%]?\{[\w.$\[\]-]{0,64}(?:[:!,][^{}]{1,40})?\}|\$\(\w{1,64}\)|\$[A-Za-z_]\w{1,63}\$?"
)
_LITERAL_HINT = re.compile(r"[\d%{<$]")
_PERCENTAGE = re.compile(r"(?<=\d)%(?=[^\W\d]{2})")  # as in the German "100%ig"
_ARGUMENT_NUMBER = re.compile(r"(?<=%)\d{1,3}\$")
_SELECTOR = re.compile(r"\{\s*(\w+)\s*,\s*(?:plural|select|selectordinal)\s*,")
_BRANCH_START = re.compile(r"(?<=[,}])\s*(?:offset:\d+\s*)?(?:=\d+|\w+)\s*\{")
_ATTRIBUTE = re.compile(r"""([\w:-]+)\s*=\s*("[^"]*"|'[^']*'|[^\s>]+)""")
_LOCALISED_ATTRIBUTES = {"alt", "aria-label", "label", "lang", "name", "placeholder", "title"}
_VOID_TAGS = {"br", "hr", "img", "input", "wbr"}
_NUMBER = re.compile(r"\d+(?:[.,:]\d+|[ \u00a0\u202f\u2009']\d{3}(?!\d))*")
_DIGITS = re.compile(r"\d+")
_THOUSANDS_SEPARATOR = re.compile(r"(?<!^0)\D(?=\d{3}(?!\d))")
_AFTERNOON = re.compile(r"\d ?p\.?m\b", re.IGNORECASE)
_LARGEST_SPELT_NUMBER = 12
_ITEMS_NAMED = 5


class Fault(NamedTuple):
    """Something that is wrong with a translation."""

    kind: str
    message: str


def find_lost_literals(source: str, target: str) -> Iterator[Fault]:
    """Yield a fault for the placeholders, the tags and the numbers that a translation has lost, gained or altered."""
    if not _LITERAL_HINT.search(source + target):
        return
    is_icu = bool(_SELECTOR.search(source))
    yield from _compare("placeholder", *(_list_placeholders(text, is_icu) for text in (source, target)))
    yield from _check_tags(source, target, is_icu)
    if not is_icu:  # its branches are numbered, and differ between languages
        yield from _check_numbers(*(without_codes(text) for text in (source, target)))


def without_codes(text: str) -> str:
    """Return the text that a reader sees, with a space for each placeholder."""
    return _PLACEHOLDER.sub(
        " ", TAG.sub(lambda tag: "" if _is_markup(tag, text) else tag[0], _PERCENTAGE.sub(" ", text))
    )


def _list_placeholders(text: str, is_icu: bool) -> list[str]:
    if is_icu:  # a language has as many branches as it has plural forms
        names = {f"{{{name}}}" for name in _SELECTOR.findall(text)}
        return sorted(names.union(_PLACEHOLDER.findall(_BRANCH_START.sub(" ", _SELECTOR.sub(",", text)))))
    found = _PLACEHOLDER.findall(_PERCENTAGE.sub(" ", text))
    return [_ARGUMENT_NUMBER.sub("", placeholder) for placeholder in found if placeholder != "%%"]


def _check_tags(source: str, target: str, is_icu: bool) -> Iterator[Fault]:
    sides = [
        [_identify_tag(tag) for tag in TAG.finditer(text) if _is_markup(tag, source + target)]
        for text in (source, target)
    ]
    faults = list(_compare("tag", *(map(set, sides) if is_icu else sides)))
    yield from faults
    counts = [len(TAG.findall(text)) for text in (source, target)]
    if not faults and not is_icu and counts[0] and counts[0] != counts[1]:
        yield Fault("tag", f"the source has {counts[0]} in angle brackets, and the translation {counts[1]}")
    source_pairs, target_pairs = (pair_tags([tag for tag in tags if not _is_void(tag)]) for tags in sides)
    if not faults and source_pairs is not None and target_pairs is None:
        yield Fault("tag", "tags out of order")


def _is_markup(tag: re.Match[str], context: str) -> bool:
    """Tell a tag from a word in angle brackets, such as `<file name>`, which is rightly translated."""
    return bool(tag[1]) or _is_void(tag[0]) or "=" in tag[0] or f"</{tag[2]}>" in context


def _is_void(tag: str) -> bool:
    return tag.endswith("/>") or TAG.findall(tag)[0][1].lower() in _VOID_TAGS


def _identify_tag(tag: re.Match[str]) -> str:
    attributes = sorted(
        f' {name}="{value.strip(chr(34) + chr(39))}"'
        for name, value in _ATTRIBUTE.findall(tag[0])
        if name.lower() not in _LOCALISED_ATTRIBUTES
    )
    return f"<{tag[1]}{tag[2]}{''.join(attributes)}{'/' * _is_void(tag[0])}>"


def _check_numbers(source: str, target: str) -> Iterator[Fault]:
    """A number may be regrouped, a date reordered and a time converted, and a small number may become a word."""
    in_source, in_target = (Counter(_NUMBER.findall(_with_ascii_digits(text))) for text in (source, target))
    missing = in_source - in_target
    added = in_target - in_source
    for identify in (_ungroup, _list_groups):
        source_keys, target_keys = (
            Counter(key for number in side.elements() for key in identify(number)) for side in (missing, added)
        )
        missing, added = (
            Counter({number: count for number, count in side.items() if any(rest[key] for key in identify(number))})
            for side, rest in ((missing, source_keys - target_keys), (added, target_keys - source_keys))
        )
    if not missing or _AFTERNOON.search(source):
        return
    if added:
        yield Fault("number", f"number changed: {_name(missing)} became {_name(added)}")
        return
    large = [number for number in missing if len(number) > 2 or int(number) > _LARGEST_SPELT_NUMBER]
    if lost := [number for number in large if number not in in_target]:
        yield Fault("number", f"number missing: {_name(lost)}")


def _with_ascii_digits(text: str) -> str:
    return (
        text
        if text.isascii()
        else _DIGITS.sub(lambda digits: "".join(str(unicodedata.digit(digit)) for digit in digits[0]), text)
    )


def _ungroup(number: str) -> list[str]:
    return [_THOUSANDS_SEPARATOR.sub("", number)]


def _list_groups(number: str) -> list[str]:
    return [group.lstrip("0") or "0" for group in _DIGITS.findall(number)]


def _compare(kind: str, in_source: Iterable[str], in_target: Iterable[str]) -> Iterator[Fault]:
    source_counts = Counter(in_source)
    target_counts = Counter(in_target)
    missing = source_counts - target_counts
    added = target_counts - source_counts
    if missing and added:
        yield Fault(kind, f"{kind} altered: {_name(missing)} became {_name(added)}")
    elif missing:
        yield Fault(kind, f"{kind} missing: {_name(missing)}")
    elif added:
        yield Fault(kind, f"{kind} {'doubled' if added.keys() <= source_counts.keys() else 'added'}: {_name(added)}")


def _name(items: Iterable[str]) -> str:
    names = [" ".join(item[:60].split()) for item in items]
    return " ".join(names[:_ITEMS_NAMED]) + " …" * (len(names) > _ITEMS_NAMED)
