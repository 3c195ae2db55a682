"""Apple's `.strings` and `.stringsdict` files."""

import re
from collections.abc import Iterator

from dragoman.formats.lines import join_surrogates
from dragoman.formats.resources.outline import (
    CATEGORIES,
    Entry,
    Form,
    Outline,
    Plural,
    ResourceSyntaxError,
    Value,
    as_siblings,
    find_root,
    split_parts,
)
from dragoman.formats.xml_spans import Span, escape, text_of

_GAP = r"(?:\s++|/\*.*?\*/|//[^\n]*+)*+"
_STRING = r'"(?:[^"\\]|\\.)*+"|[\w$+/:.-]++'
_PAIR = re.compile(rf"{_GAP}(?P<key>{_STRING}){_GAP}(?:={_GAP}(?P<value>{_STRING}){_GAP})?;", re.DOTALL)
_REST = re.compile(_GAP, re.DOTALL)
_ESCAPE = re.compile(r"\\(?:[Uu]([\da-fA-F]{4})|([0-7]{3})|(.))", re.DOTALL)
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t"}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})


def outline_strings(text: str, language: str) -> Outline:
    """Return the outline of a `.strings` file."""
    entries = []
    position = 0
    while pair := _PAIR.match(text, position):
        values = [Value(*pair.span("value"), _decode(pair["value"]), _spell)] if pair["value"] else []
        entries.append(Entry(_decode(pair["key"]), pair.start("key"), pair.end(), values))
        position = pair.end()
    rest = _REST.match(text, position)
    if rest and rest.end() < len(text):
        raise ResourceSyntaxError(rest.end(), 'this is not an entry such as "key" = "value";')
    return Outline(as_siblings(text, 0, entries))


def outline_stringsdict(text: str, language: str) -> Outline:
    """Return the outline of a `.stringsdict` file, which is a property list of plural messages."""
    root = find_root(text)
    if root.name != "plist" or [child.name for child in root.children] != ["dict"]:
        raise ResourceSyntaxError(root.start, "it is not a property list with one <dict>")
    entries = []
    for name, key, message in _members(text, root.children[0]):
        values, plurals = split_parts(_read_dictionary(text, message, ""))
        entries.append(Entry(name, key.start, message.end, values, plurals))
    return Outline(as_siblings(text, root.children[0].content_start, entries))


def _read_dictionary(text: str, dictionary: Span, path: str) -> Iterator[Value | Plural]:
    forms = {}
    start = dictionary.content_start
    for name, key, member in _members(text, dictionary):
        if member.name == "dict":
            yield from _read_dictionary(text, member, f"{path}.{name}")
        elif member.name == "string" and not name.startswith("NSStringFormat"):
            own_name = f"{path}[{name}]" if name in CATEGORIES else f"{path}.{name}"
            value = Value(member.content_start, member.content_end, text_of(text, member), escape, own_name)
            if name in CATEGORIES:
                forms[name] = Form(start, member.end, (key.content_start, key.content_end), value)
            else:
                yield value
        start = member.end
    if "other" in forms:
        yield Plural(forms, path)
    else:
        yield from (form.value for form in forms.values())


def _members(text: str, dictionary: Span) -> Iterator[tuple[str, Span, Span]]:
    keys = dictionary.children[::2]
    if len(dictionary.children) % 2 or any(key.name != "key" for key in keys):
        raise ResourceSyntaxError(dictionary.start, "a <dict> does not have a <key> before each value")
    return ((text_of(text, key), key, member) for key, member in zip(keys, dictionary.children[1::2], strict=True))


def _decode(spelling: str) -> str:
    def character(escaped: re.Match[str]) -> str:
        code, octal, letter = escaped.groups()
        return _ESCAPED.get(letter, letter) if letter else chr(int(code, 16) if code else int(octal, 8))

    return join_surrogates(_ESCAPE.sub(character, spelling[1:-1] if spelling[0] == '"' else spelling))


def _spell(text: str) -> str:
    return f'"{text.translate(_ESCAPES)}"'
