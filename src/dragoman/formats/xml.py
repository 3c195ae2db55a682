"""Parsing XML safely and in bounded memory, as a whole tree or as a stream of records."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from lxml import etree

from dragoman.core.errors import DragomanError
from dragoman.formats.lines import read_bytes

Element: TypeAlias = etree._Element
XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
XML_SPACE = "{http://www.w3.org/XML/1998/namespace}space"
SAFE: dict[str, Any] = {"resolve_entities": "internal", "load_dtd": False, "no_network": True}
"""Nothing outside the file is read, and libxml2 refuses runaway entities and nesting."""

MAX_NODES = 3_000_000
"""The most elements and attributes in a tree. With its text, each takes up to 300 bytes, however short it is."""

_NATIVE_CODE = {"bpt", "ept", "it", "ph", "ut"}  # these hold the original file's markup, not text


def parse_tree(content: bytes, path: Path) -> Element:
    """Parse a whole document, with its comments and CDATA sections. Parsing stops as soon as it passes `MAX_NODES`."""
    events = etree.iterparse(io.BytesIO(content), ("start", "start-ns", "comment", "pi"), strip_cdata=False, **SAFE)
    nodes = 0
    is_before_root = True
    with explain_syntax_errors(path):
        for event, node in events:
            nodes += 1
            if event == "start":
                nodes += len(node.attrib)
                if is_before_root:
                    _refuse_markup_in_entities(node, path)
                    is_before_root = False
            if nodes > MAX_NODES:
                raise DragomanError(f"{path} is over the limit of {MAX_NODES:,} XML elements and attributes. Split it.")
    return events.root


def _refuse_markup_in_entities(root: Element, path: Path) -> None:
    """The parser copies an entity's elements without reporting them, so they would escape the count."""
    doctype = root.getroottree().docinfo.internalDTD
    for entity in doctype.iterentities() if doctype is not None else ():
        if "<" in (entity.content or ""):
            raise DragomanError(f"{path}: the entity &{entity.name}; holds markup. Export it with entities expanded.")


def elements(path: Path, *names: str) -> Iterator[Element]:
    """Each element called one of `names`, in any namespace. It is emptied when the next is asked for."""
    content, tags = io.BytesIO(read_bytes(path)), [f"{{*}}{name}" for name in names]
    with explain_syntax_errors(path):
        for _, element in etree.iterparse(content, tag=tags, remove_comments=True, remove_pis=True, **SAFE):
            yield element
            element.clear()


@contextmanager
def explain_syntax_errors(path: Path) -> Iterator[None]:
    """Turn the parser's error into one that names the file, the line and the remedy."""
    try:
        yield
    except etree.XMLSyntaxError as error:
        raise DragomanError(
            f"{path}, line {max(error.lineno or 1, 1)}: not XML that can be read ({error.msg}). "
            "Export it again, in the encoding that it declares and without external entities."
        ) from error


def plain_text(element: Element) -> str:
    parts = [element.text or ""]
    for child in element:
        if isinstance(child.tag, str) and etree.QName(child).localname not in _NATIVE_CODE:
            parts.append(plain_text(child))
        parts.append(child.tail or "")
    return "".join(parts)
