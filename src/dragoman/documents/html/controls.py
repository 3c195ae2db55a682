"""Deciding whether a button, label, field, link or line break of a page stands inside a sentence, or apart."""

from collections.abc import Iterator
from dataclasses import replace

from dragoman.documents.passages import Mark, MarkKind, Part, line_break
from dragoman.text.characters import has_letters

FIELDS = {"input", "meter", "progress", "select", "textarea"}
_CAPTIONED = {"button", "label"}
_SENTENCE_ENDS = tuple(".!?:…。！？：؟।")


def separate_controls(parts: list[Part]) -> None:
    """Turn into edges the marks that are no part of a sentence. A mark's key is the name of its element.

    `Click <button>Save</button> to go on` is one sentence, but `<button>Save</button> <button>Cancel</button>` is not.
    """
    for stretch in _between_edges(parts):
        if any(isinstance(part, Mark) for part in stretch):
            _separate_menu_links(stretch)
            _separate_form_controls(stretch)


def _between_edges(parts: list[Part]) -> Iterator[list[Part]]:
    start = 0
    for index, part in enumerate(parts):
        if isinstance(part, Mark) and part.kind is MarkKind.EDGE:
            yield parts[start:index]
            start = index + 1
    yield parts[start:]


def _separate_menu_links(parts: list[Part]) -> None:
    """Make edges of several links with no words outside them, as in `<a>Home</a> | <a>About</a>`."""
    link_marks = []
    is_in_link = False
    for part in parts:
        if isinstance(part, str):
            if not is_in_link and has_letters(part):
                return
        elif part.key == "a" and part.kind in (MarkKind.OPEN, MarkKind.CLOSE):
            link_marks.append(part)
            is_in_link = part.kind is MarkKind.OPEN
    if len(link_marks) > 2:
        for mark in link_marks:
            mark.unfolded = [replace(mark)]
            mark.kind = MarkKind.EDGE


def _separate_form_controls(parts: list[Part]) -> None:
    is_mid_sentence = False
    open_controls: list[Mark] = []
    for part, next_character in zip(parts, _next_characters(parts), strict=True):
        if isinstance(part, str):
            if text := part.strip():
                is_mid_sentence = not text.endswith(_SENTENCE_ENDS) and (is_mid_sentence or has_letters(text))
            continue
        if part.key == "br":
            part.kind = line_break(None, next_character).kind
        elif part.key in FIELDS:
            goes_on = next_character not in ("", "*") and not next_character.isupper()
            if not (is_mid_sentence and goes_on):
                part.kind = MarkKind.EDGE
        elif part.key in _CAPTIONED and part.kind is MarkKind.OPEN:
            if not (is_mid_sentence or next_character.islower()):
                part.kind = MarkKind.EDGE
            open_controls.append(part)
        elif part.key in _CAPTIONED and part.kind is MarkKind.CLOSE:
            is_inline = open_controls and open_controls.pop().kind is MarkKind.OPEN
            if not is_inline:
                part.kind = MarkKind.EDGE
        if part.kind is MarkKind.EDGE:
            is_mid_sentence = False


def _next_characters(parts: list[Part]) -> list[str]:
    """Return for each part the first character of the text after it, or after its element if it opens a control.

    It is empty where the caption of another control comes first.
    """
    characters = []
    next_character = ""
    after_controls: list[str] = []
    for part in reversed(parts):
        if isinstance(part, str):
            characters.append("")
            next_character = part.lstrip()[:1] or next_character
        elif part.key in _CAPTIONED and part.kind is MarkKind.OPEN:
            characters.append(after_controls.pop() if after_controls else "")
            next_character = ""
        else:
            characters.append(next_character)
            if part.key in _CAPTIONED and part.kind is MarkKind.CLOSE:
                after_controls.append(next_character)
            elif part.kind is MarkKind.WORD and part.key not in FIELDS:
                next_character = "\ufffc"
    return characters[::-1]
