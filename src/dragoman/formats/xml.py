"""Parsing XML safely and in bounded memory, as a whole tree or as a stream of records."""

import io
import re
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

NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
"""Matches the characters that XML forbids."""
MAX_NODES = 3_000_000
"""The most elements and attributes in a tree. With its text, each takes up to 300 bytes, however short it is."""
MAX_RECORD_SIZE = 2**22
"""The most bytes in one record of a stream, such as a translation unit."""

_BLOCK_SIZE = 2**16


def parse_tree(content: bytes, path: Path | str) -> Element:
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


def _refuse_markup_in_entities(root: Element, path: Path | str) -> None:
    """The parser copies an entity's elements without reporting them, so they would escape the count."""
    doctype = root.getroottree().docinfo.internalDTD
    for entity in doctype.iterentities() if doctype is not None else ():
        if "<" in (entity.content or ""):
            raise DragomanError(f"{path}: the entity &{entity.name}; holds markup. Export it with entities expanded.")


def stream_records(path: Path, *names: str) -> Iterator[Element]:
    """Yield each outermost element called one of `names`, in any namespace.

    A record has its ancestors, and is discarded after a later one has been asked for. So is all between the records.
    """
    content = read_bytes(path)
    with explain_syntax_errors(path):
        _, root = next(etree.iterparse(io.BytesIO(content), ("start",), **SAFE))
        _refuse_markup_in_entities(root, path)
        # The root's own event gives a handle on the tree, even if it holds no record.
        tags = [f"{{*}}{name}" for name in (local_name(root), *names)]
        parser = etree.XMLPullParser(("start", "end"), tag=tags, remove_comments=True, remove_pis=True, **SAFE)
        record = None
        record_offset = 0
        for offset in range(0, len(content), _BLOCK_SIZE):
            parser.feed(content[offset : offset + _BLOCK_SIZE])
            for event, element in parser.read_events():
                if element is record:
                    record = None
                    yield element
                elif element.getparent() is None:
                    root = element
                elif record is None and event == "start" and local_name(element) in names:
                    record = element
                    record_offset = offset
            if record is not None and offset - record_offset >= MAX_RECORD_SIZE:
                raise DragomanError(
                    f"{path}, line {record.sourceline}: a <{local_name(record)}> is over the limit of "
                    f"{MAX_RECORD_SIZE >> 20} MiB. Remove it, or split it."
                )
            _discard_finished(root, record)
        parser.close()


def _discard_finished(root: Element, open_record: Element | None) -> None:
    """Remove every element that the parser has left behind, except within `open_record`."""
    parent = root
    while parent is not open_record and len(parent):
        del parent[:-1]
        parent = parent[0]


@contextmanager
def explain_syntax_errors(path: Path | str) -> Iterator[None]:
    """Turn the parser's error into one that names the file, the line and the remedy."""
    try:
        yield
    except etree.XMLSyntaxError as error:
        raise DragomanError(
            f"{path}, line {max(error.lineno or 1, 1)}: not XML that can be read ({error.msg}). "
            "Export it again, in the encoding that it declares and without external entities."
        ) from error


def local_name(element: Element) -> str:
    """Return the name of `element` without its namespace. A comment has an empty name."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def inherited_attribute(element: Element, attribute: str) -> str | None:
    """Return the value of `attribute` on `element`, or on the nearest ancestor that has one."""
    holder = element
    while holder is not None:
        if value := holder.get(attribute):
            return value
        holder = holder.getparent()
    return None
