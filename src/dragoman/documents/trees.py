"""What the XML formats share."""

import io
import re
from pathlib import Path

from lxml import etree

from dragoman.formats.xml import SAFE, Element, explain_syntax_errors

_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def parse(content: bytes, name: Path) -> Element:
    """Comments and CDATA sections are kept."""
    with explain_syntax_errors(name):
        return etree.parse(io.BytesIO(content), etree.XMLParser(strip_cdata=False, **SAFE)).getroot()


def serialize(root: Element, original: bytes) -> bytes:
    """In the encoding that it was read in."""
    tree = root.getroottree()
    encoding = tree.docinfo.encoding
    declares = b"<?xml" in original[:10] or encoding.upper() != "UTF-8"
    options = {"standalone": True} if declares and tree.docinfo.standalone else {}
    content = etree.tostring(tree, encoding=encoding, xml_declaration=declares, **options)
    return content + b"\n" * (original.endswith(b"\n") and content.endswith(b">"))


def name_of(element: Element) -> str:
    """Without its namespace. A comment has none."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def sibling_tag(element: Element, name: str) -> str:
    """`name` in the namespace of `element`."""
    return element.tag.removesuffix(name_of(element)) + name


def append_text(parent: Element, text: str) -> None:
    text = _NOT_IN_XML.sub("", text)
    if (last := next(reversed(parent), None)) is None:
        parent.text = (parent.text or "") + text
    else:
        last.tail = (last.tail or "") + text
