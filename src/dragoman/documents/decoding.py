"""Decoding the formats that are edited as text."""

import codecs

from dragoman.core.errors import DragomanError
from dragoman.documents.passages import SourceFile

_BYTE_ORDER_MARK = "\ufeff"


def decode(source: SourceFile) -> tuple[str, str]:
    """Return the file's byte-order mark, which is empty if it has none, and the text after it."""
    encoding = source.encoding or "UTF-8"
    refusal = f"{source.path} is not {encoding} text. Name its encoding with --encoding, such as cp1252 or utf-16."
    try:
        text = codecs.decode(source.content, encoding)
    except LookupError:
        raise DragomanError(f"--encoding {encoding} is unknown. Try utf-8, utf-16 or cp1252.") from None
    except UnicodeError:
        raise DragomanError(refusal) from None
    if "\0" in text:
        raise DragomanError(refusal)
    if text.startswith(_BYTE_ORDER_MARK):
        return _BYTE_ORDER_MARK, text[1:]
    return "", text
