"""Reading the inline content of a Markdown block as text and marks.

markdown-it's tokens do not say how a link or a piece of code was written. So its rules only find where such syntax
ends, and the rules here emit tokens that carry a `Mark` whose data is the source text, as `Markup`.
"""

import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import groupby

import regex
from markdown_it import MarkdownIt, rules_inline
from markdown_it.common.utils import unescapeAll
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token
from markdown_it.utils import EnvType

from dragoman.documents.markdown.regions import Markup, Region, attribute_regions, value_region
from dragoman.documents.markdown.spelling import VERBATIM, spell_inline
from dragoman.documents.markdown.syntax import ATTRIBUTE_LIST, COMPONENT_TAG, TEMPLATE_TAG
from dragoman.documents.markdown.tags import closed_template_names, push_mark, push_tag, push_template
from dragoman.documents.passages import Mark, MarkKind, Part, Passage, SpelledText

_ADDRESS_START = r"(?<![A-Za-z0-9.+-])(?:[a-z]{2,10}://|www\.|[A-Za-z0-9][\w.+-]{0,63}+@\w)"
_EXTENSIONS = [
    rf"(?P<template>{TEMPLATE_TAG})",
    rf"(?P<attributes>{ATTRIBUTE_LIST})",
    rf"(?P<tag>{COMPONENT_TAG})",
    r"(?P<footnote>\[\^[^\]\s]{1,100}+\])",
    # Wiki links with a text, CriticMarkup, highlighting and underlining.
    r"(?P<open>\[\[[^\[\]|\n]{1,300}+\|)[^\[\]]{1,300}+(?P<close>\]\])(?![(\[])",
    r"(?P<open>\{(?P<sign>\+\+|--|==))[^{}]{1,1000}?(?P<close>(?P=sign)\})",
    r"(?<![\w=^])(?P<open>==|\^\^)(?![\s=^])[^=^`]{1,1000}+(?<!\s)(?P<close>(?P=open))",
    # Mathematics. Escaped brackets are common in exported prose, so between those it takes a sign of TeX.
    r"(?P<math>\$\$[^$]{1,5000}+\$\$|\$`[^`]{1,1000}+`\$|\$(?![\s$])(?:[^$\\`]|\\.){1,500}+(?<!\s)\$(?!\d))",
    r"(?P<math>\\\((?:.{1,2}|(?=[^()]{0,200}[\\^_=][^)])(?s:.{1,500}?))\\\)|\\\[(?=[^\]]{0,200}[\\^=][^\]])(?s:.{1,500}?)\\\])",
    # Wiki links, citations, emoji, keys, MyST's roles, commands for LaTeX, and mentions.
    r"(?P<word>!?\[\[[^\[\]\n]{1,300}+\]\](?![(\[]))",
    r"(?P<word>\[(?:[\w.,]{1,10} ){0,2}-?@[^\[\]]{1,300}+\](?![(\[:]))",
    r"(?P<word>(?<![A-Za-z0-9]):(?:[a-z][\w+-]{0,80}+|[+-]1|100):(?![A-Za-z0-9])|\+\+[\w+-]{1,60}?\+\+)",
    r"(?P<word>\{[\w:-]{1,40}+\}`[^`]{1,500}+`|\\[A-Za-z]{2,40}+(?:\{[^{}]{0,200}+\})++|(?<!\w)@\w(?:[\w/:.-]{0,80}[^\W_])?)",
    r"(?P<word>(?<![A-Za-z0-9.+-])[A-Za-z0-9][\w.+-]{0,63}+@[A-Za-z0-9-]++(?:\.[A-Za-z0-9-]++)++)",
    r"(?P<word>(?:[a-z]{2,10}://|www\.)(?:[!#-'+-;=?-Z^_a-z~]|\([\w%,-]*+\)|[^\W\p{Han}\p{Hiragana}\p{Katakana}])+(?<=[^\W_]|[/)=]|/_[\w-]+_))",
]
_EXTENSION = regex.compile("|".join(_EXTENSIONS))
# What follows the text of a link that another file or a template completes, or of Pandoc's span.
_UNRESOLVED_TARGET = re.compile(
    rf"\[(?!\^)[^\[\]\n]{{0,300}}+\]|\((?:[^()\n{{]{{0,300}}+{TEMPLATE_TAG}){{1,9}}+[^()\n]{{0,300}}+\)|{ATTRIBUTE_LIST}"
)
_LINK_TITLE = re.compile(
    r"""(?<=[ \t\n])("(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|\((?:[^()\\]|\\.)*+\))\s*+\Z""", re.DOTALL
)
_LINE_BLOCK = r"\|"
_FANCY_LIST_ITEM = r"(?:#\.|\(@\w*\)|\(?(?:[a-zA-Z]|[ivx]{1,5}|\d{1,3})\)|(?:[a-z]|[ivx]{1,5})\.|%) +"
_BOLD_CAPTION = re.compile(r"(\*\*[^*\n]++\*\*:?) ?\n *+(?=[A-Z])")
_LABEL = re.compile(r"\[[ xX]\](?:\s+|$)|(?:Table)?: +")


def inline_region(start: int, end: int, content: str, env: EnvType, reserved: str = "") -> Region:
    """Returns the region of a block's inline content. `reserved` are characters that the text must not hold bare."""
    parse = partial(parse_inline, env=env)
    passage = Passage(parse(content))
    marks = (part for part in passage.parts if isinstance(part, Mark))
    inner_passages = [inner for mark in marks for region in mark.data.regions for inner in region.passages]
    return Region(start, end, [passage, *inner_passages], partial(spell_inline, passage, content, parse, reserved))


def title_regions(text: str, start: int, end: int) -> list[Region]:
    """Returns the region of the title that ends a link's target or definition, if there is one."""
    match = _LINK_TITLE.search(text, start, end)
    return [value_region(*match.span(1), unescapeAll(match[1][1:-1]), _quote_title)] if match else []


def parse_inline(content: str, env: EnvType) -> list[Part]:
    """Returns the text and the marks of inline content. `env` holds the document's link definitions."""
    parts: list[Part] = []
    for index, piece in enumerate(_split_at_labels(content)):
        if index % 2:
            parts.append(Mark(MarkKind.EDGE, Markup(piece), VERBATIM))
            continue
        parser = _inline_parser()
        tokens = parser.inline.parse(piece, parser, {**env, "closed_templates": closed_template_names(piece)}, [])
        parts += _parts_of(tokens)
    return parts


def _split_at_labels(content: str) -> list[str]:
    """Splits at a task's box, the end of a bold caption, or the labels of Pandoc's lines. These get odd indices."""
    if label := _LABEL.match(content):
        return ["", label[0], content[label.end() :]]
    if caption := _BOLD_CAPTION.match(content):
        return [caption[1], "\n", content[caption.end() :]]
    if re.match(_FANCY_LIST_ITEM, content):
        return re.split(rf"((?:\A|\n *+){_FANCY_LIST_ITEM})", content)
    if re.match(_LINE_BLOCK, content):
        return re.split(r"((?:\A|\n *+)\| *+|(?<=\s)\|(?!\S))", content)
    return [content]


def _parts_of(tokens: list[Token]) -> Iterator[Part]:
    for is_text, run in groupby(tokens, lambda token: token.type in ("text", "text_special", "softbreak")):
        if is_text:
            texts = [(" ", "\n") if token.type == "softbreak" else (token.content, token.markup) for token in run]
            yield SpelledText("".join(text for text, _ in texts), "".join(spelling or text for text, spelling in texts))
            continue
        for token in run:
            if token.type == "mark":
                yield token.meta["mark"]
            elif token.type == "hardbreak":
                yield Mark(MarkKind.EDGE, Markup("  \n"), "br")
            else:
                yield Mark(MarkKind.OPEN if token.nesting == 1 else MarkKind.CLOSE, Markup(token.markup), token.tag)


@cache
def _inline_parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable("strikethrough").disable(["image", "autolink", "html_inline"])
    parser.inline.ruler.after("text", "extension", _extension)
    parser.inline.ruler.after("text", "literal", _literal)
    parser.inline.ruler.at("link", _link)
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # No link is rendered or followed here.
    # Plain text must stop where a bare address begins.
    parser.inline.terminator_re = re.compile(f"{parser.inline.terminator_re.pattern}|{_ADDRESS_START}")
    return parser


def _literal(state: StateInline, silent: bool) -> bool:
    """Reads code, an autolink, an HTML tag, or a line break that is written with a backslash."""
    start = state.pos
    if state.src.startswith("\\\n", start):
        state.pos += 2
        kind = MarkKind.EDGE
        key = "br"
    elif rules_inline.backtick(state, True) or rules_inline.autolink(state, True):
        kind = MarkKind.WORD
        key = "code"
    elif rules_inline.html_inline(state, True):
        if not silent:
            push_tag(state, start)
        return True
    else:
        return False
    spelling = state.src[start : state.pos]
    if silent:
        return True
    if spelling.strip("`"):
        push_mark(state, kind, Markup(spelling), key)
    else:
        state.pending += spelling
    return True


def _extension(state: StateInline, silent: bool) -> bool:
    match = _EXTENSION.match(state.src, state.pos, state.posMax)
    # While markdown-it seeks the end of a link's text, it would take other brackets for a link, which cannot nest.
    if not match or (silent and match[0].startswith("[")):
        return False
    state.pos = match.end()
    if silent:
        return True
    if match["tag"]:
        push_tag(state, match.start())
    elif match["template"]:
        push_template(state, match.start())
    elif match["attributes"]:
        _push_attributes(state, match[0])
    elif match["open"]:
        _push_pair(state, Markup(match["open"]), match.end("open"), match.start("close"), Markup(match["close"]))
    elif match["footnote"]:
        push_mark(state, MarkKind.POINT, Markup(match[0]), "footnote")
    else:
        push_mark(state, MarkKind.WORD, Markup(match[0]), "math" if match["math"] else VERBATIM)
    return True


def _link(state: StateInline, silent: bool) -> bool:
    """Reads a link, an image, or Pandoc's inline footnote."""
    start = state.pos
    opening = next((sign for sign in ("[", "![", "^[") if state.src.startswith(sign, start)), None)
    if not opening:
        return False
    text_start = start + len(opening)
    text_end = state.md.helpers.parseLinkLabel(state, text_start - 1, opening == "[")
    if text_end < 0 or not _skip_link(state, opening, text_end):
        state.pos = start
        return False
    if silent:
        return True
    text = state.src[text_start:text_end]
    closing = state.src[text_end : state.pos]
    if closing in ("]", "][]") and opening != "^[":
        closing = f"][{' '.join(text.split())}]"  # The text was also the name of the definition.
    prefix = "" if opening == "[" else opening + text
    spelling = prefix + closing
    titles = title_regions(spelling, len(prefix) + 2, len(spelling) - 1) if closing.startswith("](") else []
    if opening == "[":
        _push_pair(state, Markup(opening), text_start, text_end, Markup(spelling, titles))
    else:
        text_region = inline_region(len(opening), len(prefix), text, state.env, reserved="[]")
        push_mark(
            state,
            MarkKind.WORD if opening == "![" else MarkKind.POINT,
            Markup(spelling, [text_region, *titles]),
            opening,
        )
    return True


def _skip_link(state: StateInline, opening: str, text_end: int) -> bool:
    """Moves past the link that starts at the current position, and tells whether there is one."""
    start = state.pos
    if opening == "^[":
        state.pos = text_end + 1
        return not state.src.startswith(("(", "["), state.pos)
    outer_end = state.posMax
    if state.src.startswith("[^", text_end + 1):
        state.posMax = text_end + 1  # A footnote's mark is not the name of the link's definition.
    is_link = (rules_inline.link if opening == "[" else rules_inline.image)(state, True)
    state.posMax = outer_end
    if is_link and state.pos > text_end + 1:
        return True
    target = _UNRESOLVED_TARGET.match(state.src, text_end + 1, state.posMax)
    is_subscript = target and target[0].startswith("[") and state.src[start - 1 : start].isalnum()
    if target and not is_subscript and not (is_link and target[0].startswith("{")):
        state.pos = target.end()
        return True
    return is_link


def _push_attributes(state: StateInline, spelling: str) -> None:
    """Joins an attribute list to the link, image or code that it follows, so that nothing can come between them."""
    previous = state.tokens[-1].meta.get("mark") if state.tokens and not state.pending else None
    if previous and previous.kind in (MarkKind.WORD, MarkKind.CLOSE) and not previous.data.text.endswith("}"):
        text = previous.data.text + spelling
        previous.data = Markup(text, [*previous.data.regions, *attribute_regions(text, len(previous.data.text))])
    else:
        push_mark(state, MarkKind.POINT, Markup(spelling), VERBATIM)


def _push_pair(state: StateInline, opening: Markup, text_start: int, text_end: int, closing: Markup) -> None:
    end = state.pos
    outer_end = state.posMax
    state.push("mark", "", 1).meta["mark"] = Mark(MarkKind.OPEN, opening, opening.text)
    state.pos = text_start
    state.posMax = text_end
    state.md.inline.tokenize(state)
    state.push("mark", "", -1).meta["mark"] = Mark(MarkKind.CLOSE, closing, opening.text)
    state.pos = end
    state.posMax = outer_end


def _quote_title(title: str) -> str:
    return '"' + re.sub(r'["\\]|&(?=#?\w+;)', r"\\\g<0>", title) + '"'
