"""What TMX and XLIFF share: safe parsing, and the text among inline markup."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

from lxml import etree

from dragoman.core.errors import DragomanError
from dragoman.formats.lines import read_bytes

Element: TypeAlias = etree._Element
XML_LANG, XML_SPACE = (f"{{http://www.w3.org/XML/1998/namespace}}{name}" for name in ("lang", "space"))
SAFE: dict[str, Any] = {"resolve_entities": "internal", "load_dtd": False, "no_network": True}
"""Nothing outside the file is read, and libxml2 refuses runaway entities and nesting."""

_NATIVE_CODE = {"bpt", "ept", "it", "ph", "ut"}  # these hold the original file's markup, not text


def elements(path: Path, *names: str) -> Iterator[Element]:
    """Each element called one of `names`, in any namespace. It is emptied when the next is asked for."""
    content, tags = io.BytesIO(read_bytes(path)), [f"{{*}}{name}" for name in names]
    with explain_syntax_errors(path):
        for _, element in etree.iterparse(content, tag=tags, remove_comments=True, remove_pis=True, **SAFE):
            yield element
            element.clear()


@contextmanager
def explain_syntax_errors(path: Path) -> Iterator[None]:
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
