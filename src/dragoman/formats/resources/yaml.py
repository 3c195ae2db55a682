"""YAML files of messages, as Rails, Symfony and others have them."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import yaml

from dragoman.formats.languages import is_language_code, language_distance
from dragoman.formats.resources.outline import (
    CATEGORIES,
    MAX_DEPTH,
    Entry,
    Form,
    Outline,
    Plural,
    ResourceSyntaxError,
    Value,
    as_siblings,
    split_parts,
)

LOCALE = re.compile(r"[a-z]{2}(?:[-_][A-Za-z]{2,4}){0,2}")
"""What is taken for a language's code without being told. Nearly any three letters are the code of some language."""

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_PROPERTIES = re.compile(r"(?:[&!]\S*+\s++)*+")
_COLON = re.compile(r"[ \t]*:")
_UNPRINTABLE = re.compile("[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")


class _Node(NamedTuple):
    """A node with its aliases left as they are, so that none can multiply the work."""

    event: Any
    start: int
    end: int
    children: list["_Node"]

    @property
    def members(self) -> list[tuple["_Node", "_Node"]]:
        """A mapping's keys with their values."""
        is_mapping = isinstance(self.event, yaml.MappingStartEvent)
        return list(zip(self.children[::2], self.children[1::2], strict=True)) if is_mapping else []

    @property
    def name(self) -> str:
        """What a key says."""
        return getattr(self.event, "value", "")


def outline_yaml(text: str, language: str) -> Outline:
    """Return the outline of a file. A root key counts as its language's if it is like `language`, or plainly a code."""
    root = _parse(text)
    if root is None:
        return Outline([])
    if not isinstance(root.event, yaml.MappingStartEvent) or (root.event.flow_style and root.children):
        raise ResourceSyntaxError(root.start, "its messages do not stand under keys, one on a line")
    if len(root.members) == 1:
        ((key, content),) = root.members
        is_plain_code = LOCALE.fullmatch(key.name) and is_language_code(key.name)
        is_group = not content.name and not (content.children and content.event.flow_style)
        if is_group and (is_plain_code or language_distance(key.name, language) is not None):
            label = Value(key.start, key.end, key.name, partial(_spell, "", 0, False))
            return Outline(_read_group(text, content, _find_value(text, key)), label)
    return Outline(_read_group(text, root, text.rfind("\n", 0, root.start) + 1))


def _parse(text: str) -> _Node | None:
    unclosed = [_Node(None, 0, 0, [])]
    try:
        events: Iterator[Any] = yaml.parse(text, _LOADER)
        for event in events:
            start, stop = event.start_mark.index, event.end_mark.index
            if isinstance(event, yaml.CollectionStartEvent):
                if len(unclosed) > MAX_DEPTH:
                    raise ResourceSyntaxError(start, f"it is nested over the limit of {MAX_DEPTH} deep")
                unclosed.append(_Node(event, start, start, []))
            elif isinstance(event, yaml.CollectionEndEvent):
                node = unclosed.pop()
                end = stop if node.event.flow_style else node.children[-1].end
                unclosed[-1].children.append(node._replace(end=end))
            elif isinstance(event, yaml.NodeEvent):
                end = start + len(text[start:stop].rstrip(" \n"))
                unclosed[-1].children.append(_Node(event, start, end, []))
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        cause = getattr(error, "problem", None) or getattr(error, "reason", "")
        raise ResourceSyntaxError(mark.index if mark else 0, f"it is not YAML that can be read ({cause})") from None
    documents = [node for node in unclosed[0].children if node.end > node.start]
    if len(documents) > 1:
        raise ResourceSyntaxError(documents[1].start, "it holds several documents")
    return documents[0] if documents else None


def _read_group(text: str, mapping: _Node, start: int) -> list[Entry]:
    entries = []
    for key, node in mapping.members:
        entry = Entry(key.name, key.start, node.end, is_needed=not _has_alias(node), is_blank=node.start == node.end)
        if node.members and not node.event.flow_style and not _is_plural(node):
            entry.children = _read_group(text, node, _find_value(text, key))
            entry.end = entry.children[-1].end
            entry.is_needed = any(child.is_needed for child in entry.children)
        else:
            parts = _read_parts(text, node, _find_value(text, key), "", key.event.start_mark.column)
            entry.values, entry.plurals = split_parts(parts)
        entries.append(entry)
    return as_siblings(text, start, entries)


def _find_value(text: str, key: _Node) -> int:
    """Return the offset after a key's colon."""
    colon = _COLON.match(text, key.end)
    if not colon:
        raise ResourceSyntaxError(key.start, "a key has no colon on its line")
    return colon.end()


def _read_parts(
    text: str, node: _Node, start: int, name: str, indent: int, in_flow: bool = False
) -> Iterator[Value | Plural]:
    """Yield what a node has to translate. Its key ends at `start`, and stands at the column `indent`."""
    in_flow = in_flow or bool(getattr(node.event, "flow_style", False))
    if _is_plural(node):
        forms = {}
        for key, form in node.members:
            value = _read_value(text, form, name, key.event.start_mark.column, in_flow)
            forms[key.name] = Form(key.start if in_flow else start, form.end, (key.start, key.end), value)
            start = form.end
        yield Plural(forms, name, ", " * in_flow)
    elif node.members:
        for key, child in node.members:
            yield from _read_parts(text, child, key.end + 1, f"{name}.{key.name}", key.event.start_mark.column, in_flow)
    elif node.children:
        for index, child in enumerate(node.children):
            yield from _read_parts(text, child, child.start, f"{name}[{index}]", child.event.start_mark.column, in_flow)
    elif _is_string(node):
        yield _read_value(text, node, name, indent, in_flow)


def _read_value(text: str, node: _Node, name: str, indent: int, in_flow: bool) -> Value:
    properties = _PROPERTIES.match(text, node.start, node.end)
    start = properties.end() if properties else node.start
    style = text[start : node.end].partition("\n")[0] if node.event.style in ("|", ">") else node.event.style or ""
    return Value(start, node.end, node.name, partial(_spell, style, indent, in_flow), name)


def _is_string(node: _Node) -> bool:
    """A number, a date, a truth value and a Ruby symbol are none."""
    event = node.event
    if not isinstance(event, yaml.ScalarEvent) or event.tag not in (None, "!", "tag:yaml.org,2002:str"):
        return False
    is_typed = not yaml.resolver.Resolver().resolve(yaml.ScalarNode, event.value, (True, False)).endswith(":str")
    return bool(event.style) or not (is_typed or event.value.startswith(":"))


def _is_plural(node: _Node) -> bool:
    names = {key.name for key, _ in node.members}
    if "other" not in names or not names <= set(CATEGORIES) or not all(_is_string(form) for _, form in node.members):
        return False
    return len(names) > 1 or "count" in node.children[1].name


def _has_alias(node: _Node) -> bool:
    return isinstance(node.event, yaml.AliasEvent) or any(map(_has_alias, node.children))


def _spell(style: str, indent: int, in_flow: bool, text: str) -> str:
    """Write a text in the source's `style` if it reads back the same, and else in double quotation marks."""
    if style[:1] in ("|", ">"):
        lines = text.rstrip("\n").replace("\n", "\n\n" if style[0] == ">" else "\n").split("\n")
        spelling = "\n".join([style, *(line and " " * (indent + 2) + line for line in lines)])
    else:
        spelling = "'{}'".format(text.replace("'", "''")) if style == "'" else text
    if style != '"' and ("\n" not in text or style[:1] in ("|", ">")):
        with suppress(ResourceSyntaxError):
            node = _parse(f"k: [{spelling}]" if in_flow else f"{' ' * indent}k: {spelling}\n")
            read = node.children[1:] if node else []
            read = read[0].children if in_flow and read else read
            if len(read) == 1 and _is_string(read[0]) and read[0].name == text:
                return spelling
    return _UNPRINTABLE.sub(lambda character: f"\\u{ord(character[0]):04x}", json.dumps(text, ensure_ascii=False))
