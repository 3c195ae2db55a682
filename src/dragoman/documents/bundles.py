"""JSON files of messages. Only string values are replaced, so keys, order and layout stay."""

import json
import re
from collections.abc import Iterator
from typing import Any

from dragoman.core.errors import DragomanError
from dragoman.documents.messages import read_message
from dragoman.documents.passages import Draft, Source
from dragoman.documents.texts import decode

_STRING = re.compile(r'("(?:[^"\\]++|\\.)*+")(\s*+:)?')
_MESSAGE_KEYS = {"message", "defaultMessage"}
_FOR_TRANSLATORS = {"description", "placeholders", "id"}


class _Object(list[tuple[str, Any]]):
    """Its members in order, repeated keys too."""


def read_json(source: Source) -> Draft:
    mark, text = decode(source)
    try:
        content = json.loads(text, object_pairs_hook=_Object, parse_int=float)
        are_wanted = list(_are_wanted(content, _has_descriptions(content), is_wanted=True))
    except (ValueError, RecursionError) as error:
        raise DragomanError(f"{source.path} is not JSON that can be read ({str(error)[:200]}). Mend it.") from error
    values = (found for found in _STRING.finditer(text) if not found[2])
    wanted = [(found, read_message(json.loads(found[1]))) for found, own in zip(values, are_wanted, strict=True) if own]

    def write() -> bytes:
        pieces, done = [], 0
        for found, passage in wanted:
            if passage.is_changed:
                pieces += [text[done : found.start()], json.dumps(passage.spell(), ensure_ascii=False)]
                done = found.end()
        return "".join([mark, *pieces, text[done:]]).encode(errors="backslashreplace")

    return Draft([passage for _, passage in wanted], write)


def _has_descriptions(content: Any) -> bool:
    """Whether each entry is a message with notes for its translator, as in browser extensions and FormatJS."""
    entries = [own for _, own in content] if isinstance(content, _Object) else []
    keys = [{key for key, _ in own} if isinstance(own, _Object) else set() for own in entries]
    return bool(keys) and all(own & _MESSAGE_KEYS and own <= _MESSAGE_KEYS | _FOR_TRANSLATORS for own in keys)


def _are_wanted(value: Any, has_descriptions: bool, *, is_wanted: bool) -> Iterator[bool]:
    """For each string value, in the order of the file. A key that begins with @ or $ holds facts about the others."""
    if isinstance(value, str):
        yield is_wanted
    elif isinstance(value, _Object):
        for key, own in value:
            is_note = key.startswith(("@", "$")) or (
                has_descriptions and key in _FOR_TRANSLATORS and not _is_message(own)
            )
            yield from _are_wanted(own, has_descriptions, is_wanted=is_wanted and not is_note)
    elif isinstance(value, list):
        for own in value:
            yield from _are_wanted(own, has_descriptions, is_wanted=is_wanted)


def _is_message(value: Any) -> bool:
    return isinstance(value, _Object) and any(key in _MESSAGE_KEYS and isinstance(own, str) for key, own in value)
