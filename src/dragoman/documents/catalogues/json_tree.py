"""A JSON text as a tree of its strings, each with its place, so that the text can be edited around them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dragoman.core.errors import DragomanError

MAX_VALUES = 500_000
MAX_DEPTH = 100

# The last quotation mark is optional so that a string without one is scanned only once.
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{},]')


class JsonString(NamedTuple):
    """A string, with the span of its spelling, quotation marks included."""

    text: str
    start: int
    end: int
    line: int


@dataclass(slots=True)
class Member:
    """A key and its value. A number, a boolean and null all have the value None."""

    separator_start: int
    """Where the comma before the member stands, or the object's brace."""
    key: JsonString
    value: "JsonValue" = None


class JsonObject(list[Member]):
    """The members of a JSON object in order, repeated keys included."""


JsonValue = JsonString | JsonObject | list["JsonValue"] | None


def parse_json(text: str, path: Path) -> JsonValue:
    """Returns the strings, objects and arrays of a JSON text with their places, which `json` does not give."""
    if _has_too_many_values(text):
        raise DragomanError(f"{path} has more than the limit of {MAX_VALUES:,} values. Split it.")
    too_deep = f"{path} is nested deeper than the limit of {MAX_DEPTH} levels. Flatten it."
    try:
        json.loads(text, object_pairs_hook=len, parse_int=len)
    except json.JSONDecodeError as error:
        raise DragomanError(
            f"{path}, line {error.lineno}: not JSON that can be read ({error.msg}). Mend it."
        ) from error
    except RecursionError:
        raise DragomanError(too_deep) from None
    return _build_tree(text, too_deep)


def _has_too_many_values(text: str) -> bool:
    """Counts the commas and opening brackets, since a value follows each. Nothing is built yet."""
    count = 0
    # A value has four tokens at most, so that a text of nothing but closing brackets is not scanned to its end.
    for token in islice(_TOKEN.finditer(text), 4 * (MAX_VALUES + 1)):
        count += token[0] in ("[", "{", ",")
        if count > MAX_VALUES:
            return True
    return False


def _build_tree(text: str, too_deep: str) -> JsonValue:
    top: list[JsonValue] = []
    containers: list[JsonObject | list[JsonValue]] = [top]
    separator_start: int | None = None
    line = 1
    counted = 0
    for token in _TOKEN.finditer(text):
        container = containers[-1]
        value: JsonValue
        if token[0] == ",":
            separator_start = token.start()
            continue
        if token[0] in ("]", "}"):
            containers.pop()
            continue
        if token[0] in ("[", "{"):
            value = JsonObject() if token[0] == "{" else []
            containers.append(value)
            if len(containers) > MAX_DEPTH + 1:
                raise DragomanError(too_deep)
        else:
            line += text.count("\n", counted, token.start())
            counted = token.end()
            value = JsonString(json.loads(token[0]), token.start(), token.end(), line)
        if not isinstance(container, JsonObject):
            container.append(value)
        elif separator_start is not None and isinstance(value, JsonString):
            container.append(Member(separator_start, value))
        else:
            container[-1].value = value
        separator_start = token.start() if token[0] == "{" else None
    return top[0] if top else None


def children_of(value: JsonValue) -> list[JsonValue]:
    """Returns the values of an object or an array."""
    if isinstance(value, JsonObject):
        return [member.value for member in value]
    return [] if value is None or isinstance(value, JsonString) else value


def keys_of(value: JsonValue) -> set[str]:
    """Returns the keys of an object, and none for any other value."""
    return {member.key.text for member in value} if isinstance(value, JsonObject) else set()


def strings_in(value: JsonValue) -> Iterator[JsonString]:
    """Yields the string values at any depth."""
    if isinstance(value, JsonString):
        yield value
    for child in children_of(value):
        yield from strings_in(child)
