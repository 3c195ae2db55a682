"""gettext catalogues: PO and MO."""

import gettext
import re
import struct
from pathlib import Path
from typing import Any

from translate.storage import mo, pypo

from dragoman.core.corpus import Corpus, Pair
from dragoman.core.errors import DragomanError
from dragoman.formats.languages import Direction, OtherLanguagesError, distance
from dragoman.formats.lines import format_of, read_bytes

_CHARSET = re.compile(rb'"Content-Type:[^"\\]{0,80}charset= ?(?!CHARSET)([\w.:-]+)')


def read_catalogue(path: Path, direction: Direction) -> Corpus:
    try:
        content = read_bytes(path)
        store = mo.mofile.parsestring(content) if format_of(path) == ".mo" else parse_po(content)
        header = store.parseheader()
    except (ValueError, LookupError, struct.error) as error:
        raise DragomanError(
            f"{path} is not a catalogue that can be read ({str(error)[:200]}). "
            "Check it with `msgfmt --check`, and that it is in the charset that its header declares."
        ) from error
    forwards = _is_forwards(path, header, direction)
    singular = _singular_form(header.get("Plural-Forms", ""))
    named = direction.pick([_language(path, header), header.get("X-Source-Language") or "en"])
    corpus = Corpus(str(path), unit="entry", names_languages=named is not None)
    entries = (unit for unit in store.units if not unit.isheader() and unit.source)
    for number, entry in enumerate(entries, 1):
        if entry.isobsolete():
            corpus.skip("obsolete", number)
        elif entry.isfuzzy():
            corpus.skip("fuzzy", number)
        elif pairs := _pairs(entry, singular):
            for message, translation in pairs:
                corpus.add(*((message, translation) if forwards else (translation, message)), number)
        else:
            corpus.skip("untranslated", number)
    return corpus


def parse_po(po: bytes) -> Any:
    # translate-toolkit 3.20 heeds a declared charset only if the header itself is invalid as UTF-8.
    if declared := _CHARSET.search(po):
        po = (po[: declared.start(1)] + b"UTF-8" + po[declared.end(1) :]).decode(declared[1].decode()).encode()
    # It also takes one line's ending for that of all, and silently misses entries that end otherwise.
    return pypo.pofile.parsestring(po.replace(b"\r\n", b"\n"))


def _pairs(entry: Any, singular: int) -> list[Pair]:
    messages, forms = (
        [str(text) for text in getattr(side, "strings", [side])] for side in (entry.source, entry.target)
    )
    if len(messages) == 1 or len(forms) == 1:
        pairs = [(message, forms[0]) for message in messages]
    else:
        pairs = [(messages[index != singular], form) for index, form in enumerate(forms)]
    return [pair for pair in pairs if pair[1]]


def _singular_form(plural_forms: str) -> int:
    """Which translation of a plural entry is the one for a count of 1. In Arabic it is not the first."""
    rule = re.search(r"\bplural\s*=([^;]+)", plural_forms)
    try:
        return gettext.c2py(rule[1].strip())(1) if rule else 0
    except (ValueError, ZeroDivisionError):
        return 0  # templates leave the rule unfilled


def _language(path: Path, header: dict[str, str]) -> str:
    folder = path.resolve().parent
    return header.get("Language") or (folder.parent.name if folder.name == "LC_MESSAGES" else "")


def _is_forwards(path: Path, header: dict[str, str], direction: Direction) -> bool:
    """A catalogue names its translations' language. That of its messages is rarely given, and is English."""
    translations, messages = _language(path, header), header.get("X-Source-Language")
    if messages and distance(messages, direction.source) is None and distance(messages, direction.target) is None:
        raise OtherLanguagesError(path, direction, filter(None, [messages, translations]))
    if not translations:
        return distance("en", direction.target) is None or distance("en", direction.source) is not None
    if distance(direction.target, translations) is not None:
        return True
    if direction.pick([translations, messages or "en"]):
        return False
    raise OtherLanguagesError(path, direction, [messages or "en", translations])
