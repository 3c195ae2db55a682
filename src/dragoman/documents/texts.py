"""What the formats that are edited as text share."""

import codecs

from dragoman.core.errors import DragomanError
from dragoman.documents.passages import Source


def decode(source: Source) -> tuple[str, str]:
    """Any byte-order mark, and the text."""
    name = source.encoding or "UTF-8"
    try:
        text = codecs.decode(source.content, name)
    except LookupError:
        raise DragomanError(f"--encoding {name} is unknown. Try utf-8, utf-16 or cp1252.") from None
    except UnicodeError:
        text = "\0"
    if "\0" in text:
        raise DragomanError(
            f"{source.path} is not {name} text. Name its encoding with --encoding, such as cp1252 or utf-16."
        )
    return "\ufeff" * text.startswith("\ufeff"), text.removeprefix("\ufeff")
