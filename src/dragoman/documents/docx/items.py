"""The content of a Word paragraph as a flat list of items, and the fields, controls and ranges that group them."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from dragoman.documents.xml import sibling_tag
from dragoman.formats.xml import Element, local_name

_RANGE_STARTS = {"bookmarkStart", "commentRangeStart", "permStart"}
_RANGE_ENDS = {"bookmarkEnd": "bookmarkStart", "commentRangeEnd": "commentRangeStart", "permEnd": "permStart"}
_PROSE_FIELDS = {"IF", "INDEX", "QUOTE", "REF", "STYLEREF", "TOC"}
# A content control with one of these properties shows a value that Word chooses or fills in.
_VALUE_CONTROLS = {"checkbox", "citation", "comboBox", "dataBinding", "date", "dropDownList", "equation", "picture"}
# These show nothing where they stand: an entry of an index or a table, or a bookmark's value.
_HIDDEN_FIELDS = {"ADVANCE", "RD", "SET", "TA", "TC", "XE"}


@dataclass(eq=False, slots=True)
class Formatting:
    """A run's properties. Runs with an equal `appearance` look alike."""

    properties: Element | None
    appearance: tuple[object, ...]


class Text(NamedTuple):
    """The text of a run."""

    text: str
    formatting: Formatting


class Leaf(NamedTuple):
    """An element that is kept whole. It has a formatting if it stands in a run."""

    element: Element
    formatting: Formatting | None


class Enter(NamedTuple):
    """The start of an element that holds runs, which stand in `inner`."""

    leaf: Leaf
    inner: Element


class Leave(NamedTuple):
    """The end of an element that holds runs."""


Item = Text | Leaf | Enter | Leave


class Handling(Enum):
    """How the content of a group of items is translated."""

    IN_SENTENCE = auto()
    """Its words are words of the sentence, as those of a hyperlink are."""
    APART = auto()
    """It stands in the sentence as one word, and is translated by itself. Word may replace it, so no other word may
    stray into it."""
    KEPT = auto()
    """It stands in the sentence as one word, and stays as it is."""
    HIDDEN = auto()
    """It takes no room in the sentence, and stays as it is."""


def attribute(element: Element, name: str) -> str:
    """Return the value of an attribute in the element's own namespace, which is empty if it is missing."""
    return element.get(sibling_tag(element, name), "")


def match_ends(items: list[Item]) -> dict[int, int]:
    """Return the index of each group's last item by that of its first. Groups never cross.

    A group is a container, a field, or a range such as a bookmark. A container wins over a field that would cross it,
    and a field over a range.
    """
    ends = {}
    containers: list[int] = []
    fields: list[list[int]] = [[]]  # those that have begun in the paragraph, and in each open container
    for index, item in enumerate(items):
        if isinstance(item, Enter):
            containers.append(index)
            fields.append([])
        elif isinstance(item, Leave):
            ends[containers.pop()] = index
            fields.pop()
        elif _field_character(item) == "begin":
            fields[-1].append(index)
        elif _field_character(item) == "end" and fields[-1]:
            ends[fields[-1].pop()] = index
    return ends | _match_ranges(items, ends)


def classify_group(items: list[Item], start: int, ends: dict[int, int]) -> tuple[int, Handling]:
    """Return where the content of the group that begins at `start` begins, and how it is translated."""
    first = items[start]
    if isinstance(first, Enter):
        return start + 1, _handling_of_container(first.leaf.element)
    if _field_character(first) != "begin":
        return start + 1, Handling.IN_SENTENCE
    code = []
    index = start + 1
    while index < ends[start] and _field_character(items[index]) != "separate":
        item = items[index]
        if isinstance(item, Leaf) and local_name(item.element) == "instrText":
            code.append(item.element.text or "")
        # A field within the code has a separator of its own. A mere range is looked into.
        is_nested = index in ends and (isinstance(item, Enter) or _field_character(item) == "begin")
        if isinstance(item, Enter):
            code += (text.text or "" for text in item.inner.iterfind("{*}r/{*}instrText"))
        index = ends[index] + 1 if is_nested else index + 1
    handling = _handling_of_field("".join(code))
    has_result = index < ends[start]
    return index + 1, handling if has_result or handling is Handling.HIDDEN else Handling.KEPT


def _match_ranges(items: list[Item], group_ends: dict[int, int]) -> dict[int, int]:
    """Match the starts and ends of the ranges that cross neither each other nor a group, nor a field's separator."""
    ends = {}
    last_items = set(group_ends.values())
    open_ranges: list[dict[tuple[str, str], int]] = [{}]
    for index, item in enumerate(items):
        if index in group_ends:
            open_ranges.append({})
        elif index in last_items:
            open_ranges.pop()
        elif isinstance(item, Leaf):
            name = local_name(item.element)
            starts = open_ranges[-1]
            if name == "fldChar":
                starts.clear()
            elif name in _RANGE_STARTS:
                starts.setdefault((name, attribute(item.element, "id")), index)
            elif name in _RANGE_ENDS and (key := (_RANGE_ENDS[name], attribute(item.element, "id"))) in starts:
                ends[starts[key]] = index
                while key in starts:
                    starts.popitem()
    return ends


def _field_character(item: Item) -> str:
    """Return `begin`, `separate` or `end` for the characters that delimit a complex field."""
    if isinstance(item, Leaf) and local_name(item.element) == "fldChar":
        return attribute(item.element, "fldCharType")
    return ""


def _handling_of_container(element: Element) -> Handling:
    name = local_name(element)
    if name == "fldSimple":
        return _handling_of_field(attribute(element, "instr"))
    if name != "sdt":
        return Handling.IN_SENTENCE
    properties = {local_name(child) for child in element.iterfind("{*}sdtPr/*")}
    if "showingPlcHdr" in properties:
        return Handling.APART
    if properties & _VALUE_CONTROLS:
        return Handling.KEPT
    return Handling.APART if "text" in properties else Handling.IN_SENTENCE


def _handling_of_field(code: str) -> Handling:
    field_type, *arguments = code.upper().split(maxsplit=20) or [""]
    if field_type == "HYPERLINK":
        return Handling.IN_SENTENCE
    if field_type in _HIDDEN_FIELDS:
        return Handling.HIDDEN
    shows_paragraph_number = field_type in ("REF", "STYLEREF") and {r"\N", r"\R", r"\S", r"\W"} & set(arguments)
    return Handling.APART if field_type in _PROSE_FIELDS and not shows_paragraph_number else Handling.KEPT
