"""HTML tags and template tags inside a sentence of Markdown, as tokens that carry marks."""

import re

from markdown_it.common.html_blocks import block_names
from markdown_it.rules_inline import StateInline

from dragoman.documents.html.attributes import UNTOUCHED
from dragoman.documents.markdown.regions import Markup, attribute_regions
from dragoman.documents.markdown.spelling import VERBATIM
from dragoman.documents.markdown.syntax import CODE_TEMPLATES, UNTRANSLATED_ATTRIBUTE
from dragoman.documents.passages import Mark, MarkKind

_TAG_NAME = re.compile(r"<(/?)([A-Za-z][\w.-]*)")
_TEMPLATE_NAME = re.compile(r"\{(?:%-?|\{[<%])\s*+(end|/)?\s*+([\w-]+)")
_CONTROL_FLOW = re.compile(r"if\w*|els?if|else|unless|case|when|for|raw|capture")


def push_mark(state: StateInline, kind: MarkKind, markup: Markup, key: str) -> None:
    """Emits a token that carries a mark."""
    state.push("mark", "", 0).meta["mark"] = Mark(kind, markup, key)


def closed_template_names(content: str) -> set[str]:
    """Returns the names of the template tags that have a closing tag, which `push_template` reads from the `env`."""
    return {tag[2] for tag in _TEMPLATE_NAME.finditer(content) if tag[1]}


def push_tag(state: StateInline, start: int) -> None:
    """Emits the HTML tag before the current position, together with its content if that is not prose."""
    spelling = state.src[start : state.pos]
    tag = _TAG_NAME.match(spelling)
    if not tag:
        push_mark(state, MarkKind.POINT, Markup(spelling), "comment")
        return
    name = tag[2].lower()
    is_void = name in ("img", "input", "wbr") or spelling.endswith("/>")
    is_excluded = name in UNTOUCHED or re.search(UNTRANSLATED_ATTRIBUTE, spelling, re.IGNORECASE)
    if is_excluded and not tag[1]:
        if not is_void:
            _skip_element(state, _TAG_NAME, name, ">")
        push_mark(state, MarkKind.WORD, Markup(state.src[start : state.pos]), "code")
        return
    if name == "br" or name in block_names:
        kind = MarkKind.EDGE
    else:
        kind = MarkKind.WORD if is_void else MarkKind.CLOSE if tag[1] else MarkKind.OPEN
    push_mark(state, kind, Markup(spelling, list(attribute_regions(spelling))), f"<{name}>")


def push_template(state: StateInline, start: int) -> None:
    """Emits the template tag before the current position. Tags that pair up stay around the same words."""
    spelling = state.src[start : state.pos]
    tag = _TEMPLATE_NAME.match(spelling)
    kind = MarkKind.POINT if spelling.startswith(("{#", "{/")) else MarkKind.WORD
    if tag and tag[2] in state.env["closed_templates"]:
        if not tag[1] and re.fullmatch(CODE_TEMPLATES, tag[2]):
            _skip_element(state, _TEMPLATE_NAME, tag[2], "}}" if spelling.startswith("{{") else "%}")
            push_mark(state, MarkKind.WORD, Markup(state.src[start : state.pos]), VERBATIM)
            return
        kind = MarkKind.CLOSE if tag[1] else MarkKind.OPEN
    elif tag and _CONTROL_FLOW.fullmatch(tag[2]):
        kind = MarkKind.EDGE
    key = f"{{{tag[2]}}}" if tag else VERBATIM
    push_mark(state, kind, Markup(spelling, list(attribute_regions(spelling))), key)


def _skip_element(state: StateInline, tag_pattern: re.Pattern[str], name: str, tag_end: str) -> None:
    """Moves past the closing tag of the element that has just begun, or else to the end of the content."""
    depth = 1
    for tag in tag_pattern.finditer(state.src, state.pos, state.posMax):
        if tag[2].lower() == name:
            depth += -1 if tag[1] else 1
        if not depth and (end := state.src.find(tag_end, tag.end(), state.posMax)) >= 0:
            state.pos = end + len(tag_end)
            return
    state.pos = state.posMax
