"""Android's string resources: strings, arrays and plurals."""

import re
from collections.abc import Iterator

from translate.storage.aresource import AndroidResourceUnit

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
)
from dragoman.formats.xml_spans import OTHER_ENTITY, Span, escape, split_content

PROTECTED = rf"<xliff:g\b[^<>]*+>[^<]*+</xliff:g>|{OTHER_ENTITY}"
"""What stands in a message as it does in the file, and is not translated."""

_SPECIAL = re.compile(r'\\u([\da-fA-F]{4})|\\(.)|(")|([ \t\n]+)', re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t"}
_REFERENCE = re.compile(r"\s*[@?]")
_QUANTITY = re.compile(r"quantity\s*=\s*[\"'](\w+)")


def outline_android(text: str, language: str) -> Outline:
    """Return the outline of a file such as `values/strings.xml`."""
    root = find_root(text)
    if root.name != "resources":
        raise ResourceSyntaxError(root.start, "it is XML of another kind than Android's <resources>")
    entries = [_read_entry(text, element, root) for element in root.children]
    return Outline(as_siblings(text, root.content_start, entries))


def _read_entry(text: str, element: Span, root: Span) -> Entry:
    kind = (element.name == "item" and element.attribute("type")) or element.name
    kind = "array" if kind == "string-array" else kind
    names = ["" if kind == "string" else kind, element.attribute("name"), element.attribute("product")]
    entry = Entry("/".join(filter(None, names)), element.start, element.end)
    items = [child for child in element.children if child.name == "item"]
    if "false" in (element.attribute("translatable"), root.attribute("translatable")):
        entry.is_needed = False
        return entry
    if kind == "string":
        entry.values = list(_read_values(text, element, ""))
    elif element.name == "string-array":
        entry.values = [value for index, item in enumerate(items) for value in _read_values(text, item, f"[{index}]")]
    elif kind == "plurals":
        forms = dict(_read_forms(text, element.content_start, items))
        if "other" in forms and len(forms) == len(items):
            entry.plurals = [Plural(forms)]
        else:
            entry.values = [form.value._replace(name=f"[{category}]") for category, form in forms.items()]
    entry.is_needed = bool(entry.values or entry.plurals)
    return entry


def _read_forms(text: str, start: int, items: list[Span]) -> Iterator[tuple[str, Form]]:
    for item in items:
        quantity = _QUANTITY.search(text, item.start, item.content_start)
        if quantity and quantity[1] in CATEGORIES:
            for value in _read_values(text, item, ""):
                yield quantity[1], Form(start, item.end, quantity.span(1), value)
        start = item.end


def _read_values(text: str, element: Span, name: str) -> Iterator[Value]:
    """Yield the element's value, unless that refers to another resource. Tags stay real, escaped or in CDATA."""
    content = text[element.content_start : element.content_end]
    if _REFERENCE.match(content) or element.attribute("translatable") == "false":
        return
    stretches = list(split_content(content))
    markup = {stretch for stretch, is_tag in stretches if is_tag} | set(re.findall(OTHER_ENTITY, content))
    is_cdata = not element.children and "<![CDATA[" in content

    def spell(translation: str) -> str:
        if is_cdata:
            return f"<![CDATA[{_escape(translation).replace(']]>', ']]]]><![CDATA[>')}]]>"
        pieces = re.split(f"({'|'.join(map(re.escape, markup))})", translation) if markup else [translation]
        spelt = "".join(piece if index % 2 else escape(_escape(piece)) for index, piece in enumerate(pieces))
        return re.sub(r"\A | \Z", r"\\u0020", spelt)

    yield Value(element.content_start, element.content_end, _decode(stretches), spell, name)


def _escape(text: str) -> str:
    return AndroidResourceUnit.escape(text, quote_wrapping_whitespaces=False)


def _decode(stretches: list[tuple[str, bool]]) -> str:
    """Return what Android shows: outside quotation marks blanks collapse, and vanish at the ends."""
    is_quoted = False

    def decode(special: re.Match[str]) -> str:
        nonlocal is_quoted
        code, character, quote, blanks = special.groups()
        is_quoted ^= bool(quote)
        if blanks:
            return blanks if is_quoted else "\0"  # no file holds this, so it can mark a collapsed run
        return chr(int(code, 16)) if code else _ESCAPED.get(character, character or "")

    decoded = "".join(stretch if is_tag else _SPECIAL.sub(decode, stretch) for stretch, is_tag in stretches)
    return join_surrogates(re.sub("\0+", " ", decoded.strip("\0")))
