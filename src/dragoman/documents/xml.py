"""Editing and writing the trees of the XML formats."""

import re

from lxml import etree

from dragoman.formats.xml import Element, local_name

_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def serialize(root: Element, original: bytes) -> bytes:
    """Return the document of `root` in the encoding, and with the declaration, that `original` had."""
    tree = root.getroottree()
    encoding = tree.docinfo.encoding
    has_declaration = b"<?xml" in original[:10] or encoding.upper() != "UTF-8"
    options = {"standalone": True} if has_declaration and tree.docinfo.standalone else {}
    content = etree.tostring(tree, encoding=encoding, xml_declaration=has_declaration, **options)
    if original.endswith(b"\n") and content.endswith(b">"):
        content += b"\n"
    return content


def sibling_tag(element: Element, name: str) -> str:
    """Return the tag that `name` has in the namespace of `element`."""
    return element.tag.removesuffix(local_name(element)) + name


def xml_characters(text: str) -> str:
    """Return `text` without the characters that XML forbids."""
    return _NOT_IN_XML.sub("", text)


def append_text(parent: Element, text: str) -> None:
    """Add text at the end of an element's content, without the characters that XML forbids."""
    text = xml_characters(text)
    last_child = next(reversed(parent), None)
    if last_child is None:
        parent.text = (parent.text or "") + text
    else:
        last_child.tail = (last_child.tail or "") + text
