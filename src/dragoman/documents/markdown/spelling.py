"""Writing translated inline content as Markdown, so that its text stays text and its marks stay markup."""

import html
import re
from collections.abc import Callable, Iterable
from functools import partial

from dragoman.documents.passages import Mark, MarkKind, Part, Passage, SpelledText

VERBATIM = "verbatim"
"""The key of marks, such as an address or an emoji, that do no harm if a translation happens to write one."""

_EMPHASIS_TAGS = {"em": "em", "strong": "strong", "s": "del"}
_ALWAYS_MARKUP = r"[\\`*]|(?<![^\W_])_|_(?![^\W_])|<(?=[A-Za-z/!?]|\Z)|&(?=#?\w+;)"
_SOMETIMES_MARKUP = "[]~${<=^!"
_AUTHORS_ESCAPE = re.compile(r"\\[${}<>\[\]@^~_]|&#?\w{1,30};")
# Python-Markdown shows the backslash before any other character.
_TAKES_BACKSLASH = "\\`*_{}[]()>#+-.!$"
_BLOCK_START = re.compile(
    r"^ *+(?:\d{1,9}(?=[.)](?: |$))|\[[^\]\n]*\](?=:)|(?=[+:~-](?: |$)|[#>]|[-=]+ *$|[-=~:!?/]{3}))",
    re.MULTILINE,
)


def spell_inline(passage: Passage, original: str, parse: Callable[[str], list[Part]], reserved: str) -> str:
    """Writes a passage in the plainest way that `parse` reads back with the same marks.

    Brackets and dollars are escaped only if they would become markup, since MkDocs takes escaped brackets for
    mathematics. Emphasis becomes HTML only if its delimiters would not work, as between a letter and a quotation mark.
    """
    parts = _without_empty_emphasis(passage.parts)
    escapes = _escapes_used_in(original) | {character: _escape_character(character) for character in reserved}
    cautious_escapes = {character: _escape_character(character) for character in _SOMETIMES_MARKUP} | escapes
    structure = _structure(parts)
    for attempted_escapes in (escapes, cautious_escapes):
        spelling = _spell(parts, attempted_escapes, html_emphasis=False)
        if _structure(parse(spelling)) == structure:
            break
    else:
        structure = _structure(part for part in parts if not _is_emphasis(part))
        plain = _spell([part for part in parts if not _is_emphasis(part)], escapes, html_emphasis=False)
        spelling = _spell(parts, escapes if _structure(parse(plain)) == structure else cautious_escapes, True)
    if spelling.startswith("<!") and not original.startswith("<!"):
        spelling = "&#8203;" + spelling  # A comment at the start would make an HTML block of the line.
    return _escape_block_starts(spelling, original)


def _spell(parts: list[Part], escapes: dict[str, str], html_emphasis: bool) -> str:
    pattern = re.compile("|".join([_ALWAYS_MARKUP, *map(re.escape, escapes)]))
    escape = partial(pattern.sub, lambda match: escapes.get(match[0]) or _escape_character(match[0]))
    pieces = []
    for part in parts:
        if isinstance(part, SpelledText):
            pieces.append(part.spelling)
        elif isinstance(part, str):
            pieces.append(escape(part))
        elif html_emphasis and _is_emphasis(part):
            pieces.append(f"<{'/' if part.kind is MarkKind.CLOSE else ''}{_EMPHASIS_TAGS[str(part.key)]}>")
        else:
            pieces.append(part.data.spell())
    return "".join(pieces)


def _escapes_used_in(original: str) -> dict[str, str]:
    """Returns how the author escaped characters, perhaps for an extension that is not known here."""
    escapes = {}
    for spelling in _AUTHORS_ESCAPE.findall(original):
        character = spelling[1] if spelling.startswith("\\") else html.unescape(spelling)
        if len(character) == 1 and character != " " and not character.isalnum():
            escapes[character] = spelling
    return escapes


def _escape_character(character: str) -> str:
    if character in _TAKES_BACKSLASH:
        return "\\" + character
    return html.escape(character) if character in '<&"' else f"&#{ord(character)};"


def _escape_block_starts(spelling: str, original: str) -> str:
    """Escapes what would open a block at the start of a line, unless a line of the original began the same way."""
    first_words = [line.split()[:1] for line in original.split("\n")]
    later_words = {word for words in first_words[1:] for word in words}
    lines = spelling.split("\n")
    for index, line in enumerate(lines):
        match = _BLOCK_START.match(line)
        if match and line.split()[0] not in (later_words if index else first_words[0]):
            lines[index] = line[: match.end()] + _escape_character(line[match.end()]) + line[match.end() + 1 :]
    return "\n".join(lines)


def _without_empty_emphasis(parts: list[Part]) -> list[Part]:
    """Drops emphasis around nothing, which would show as its asterisks."""
    kept: list[Part] = []
    for part in filter(None, parts):
        previous = kept[-1] if kept else None
        closes_previous = (
            isinstance(part, Mark)
            and isinstance(previous, Mark)
            and (previous.kind, part.kind, previous.key) == (MarkKind.OPEN, MarkKind.CLOSE, part.key)
        )
        if closes_previous and _is_emphasis(part):
            kept.pop()
        else:
            kept.append(part)
    return kept


def _is_emphasis(part: Part) -> bool:
    return isinstance(part, Mark) and part.key in _EMPHASIS_TAGS


def _structure(parts: Iterable[Part]) -> list[tuple[MarkKind, object]]:
    return [(part.kind, part.key) for part in parts if isinstance(part, Mark) and part.key != VERBATIM]
