"""The outline of a resource file: where each entry, value and plural form stands in its text."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from dragoman.core.version import NOTE_PREFIX
from dragoman.formats.xml_spans import Span, find_elements

CATEGORIES = ("zero", "one", "two", "few", "many", "other")
"""The plural categories of CLDR."""
MAX_DEPTH = 100

KeyPath = tuple[str, ...]

_TRAILING_COMMENT = re.compile(rf"[ \t]*+(?!\S+ {NOTE_PREFIX})(?:#.*|//.*|/\*.*?\*/|<!--.*?-->)")


class ResourceSyntaxError(ValueError):
    """A fault at an offset of a file's text."""

    def __init__(self, offset: int, cause: str) -> None:
        super().__init__(cause)
        self.offset = offset


class Value(NamedTuple):
    """A text to translate, which the file spells from `start` to `end`."""

    start: int
    end: int
    text: str
    spell: Callable[[str], str]
    """Gives what the file would have there for another text."""
    name: str = ""
    """What tells it from the other values of its entry."""


class Form(NamedTuple):
    """One form of a plural, with the blanks before it."""

    start: int
    end: int
    label: tuple[int, int]
    """Where it names its category."""
    value: Value


class Plural(NamedTuple):
    """The forms of a message by their categories, `other` among them. They follow each other in the file."""

    forms: dict[str, Form]
    name: str = ""
    separator: str = ""
    spell_label: Callable[[str], str] = str
    exact: frozenset[int] = frozenset()
    """The counts that have variants of their own."""


@dataclass(eq=False, slots=True)
class Entry:
    """What a key stands for: a message, which is merged as a whole, or a group of further entries."""

    key: str
    start: int
    end: int
    values: Sequence[Value] = ()
    plurals: Sequence[Plural] = ()
    children: Sequence["Entry"] = ()
    is_needed: bool = True
    """Whether a translated file should have it too, even if it has nothing to translate."""
    is_blank: bool = False
    """Whether it only holds the place of a translation."""
    gap_start: int = 0
    """Where the comments and the blanks before it begin."""

    def texts(self) -> Iterator[tuple[str, str]]:
        """Yield the name and the text of each value in the entry."""
        yield from ((value.name, value.text) for value in self.values)
        for plural in self.plurals:
            yield from ((f"{plural.name}[{category}]", form.value.text) for category, form in plural.forms.items())
        for child in self.children:
            # A plural that has only `other` cannot be told from a group.
            own_name = f"[{child.key}]" if child.key in CATEGORIES else f".{child.key}"
            yield from ((own_name + name, text) for name, text in child.texts())


class Outline(NamedTuple):
    """The entries of a file."""

    entries: Sequence[Entry]
    language: Value | None = None
    """The key that names the file's language, if all the entries stand under one."""


def split_parts(parts: Iterable[Value | Plural]) -> tuple[list[Value], list[Plural]]:
    """Return the values and the plurals among the parts of an entry."""
    parts = list(parts)
    return [part for part in parts if isinstance(part, Value)], [part for part in parts if isinstance(part, Plural)]


def as_siblings(text: str, start: int, entries: list[Entry]) -> list[Entry]:
    """Finish the entries of a group whose content begins at `start`.

    Each gets the comment that ends its line, the gap before it, and a key that no other has.
    """
    seen = Counter[str]()
    for entry in entries:
        if comment := _TRAILING_COMMENT.match(text, entry.end):
            entry.end = comment.end()
        entry.gap_start = min(start, entry.start)
        start = entry.end
        seen[entry.key] += 1
        if seen[entry.key] > 1:
            entry.key += f"#{seen[entry.key]}"
        texts = [value_text for _, value_text in entry.texts()] if not entry.children else []
        entry.is_blank |= bool(texts) and not any(texts)
    return entries


def walk(entries: Sequence[Entry], parent: KeyPath = ()) -> Iterator[tuple[KeyPath, Entry]]:
    """Yield each entry with its path, a group before its children."""
    for entry in entries:
        yield (*parent, entry.key), entry
        yield from walk(entry.children, (*parent, entry.key))


def find_root(text: str) -> Span:
    """Return the root element of a file in XML."""
    try:
        (root,) = find_elements(text)
    except ValueError:
        raise ResourceSyntaxError(0, "its document type cannot be told from its elements") from None
    return root
