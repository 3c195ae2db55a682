"""The block structure of Markdown: markdown-it's parser and plugins, and rules for the syntax that they lack.

The added rules emit two types of token. A `marker` is syntax that stays on its own lines, with the positions of its
title in `meta`. An `omitted` token covers prose that cannot be translated, with the reason as its content.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from functools import cache

import regex
from markdown_it import MarkdownIt
from markdown_it.common.utils import normalizeReference
from markdown_it.rules_block import StateBlock
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin

from dragoman.documents.markdown.syntax import ATTRIBUTE_LIST, CODE_TEMPLATES, COMPONENT_TAG, TEMPLATE_STATEMENT

MAX_DEPTH = 100
"""The deepest level that is parsed. A list counts twice, since its items are blocks too."""
MAX_STEPS = 3_000_000
"""The most tokens and visits to lines. Nested quotations and sparse tables take far more than their size suggests."""

_QUOTED_TITLE = r'"(?P<title>.*)"'
_MYST_TITLED = (
    "admonition|attention|caution|danger|error|hint|important|note|seealso|tip|warning|dropdown|tab-item|card"
)
_MARKERS = [
    # The admonitions and content tabs of MkDocs, whose body is indented.
    rf"(?P<indents>!!!|\?\?\?\+?) ?\w[\w-]*+(?:[\w -]*+{_QUOTED_TITLE}|[a-z\d_ -]*+| *+(?P<title>.*))",
    rf"(?P<indents>===[!+]{{0,2}}) +{_QUOTED_TITLE}",
    # MyST's directives with their options, and mkdocstrings' references to code with theirs.
    rf":{{3,}}+ ?(?:\{{(?:{_MYST_TITLED})\}} +(?P<title>.*)|\{{[\w:-]+\}}.*)(?:\n[ \t]*:[\w-]+:.*)*",
    r"::: +\w++\.[\w.]+(?: *\n[ \t]+\w+:.*)*",
    # The containers of Docusaurus, VitePress and Pandoc, and the blocks of PyMdown.
    rf":{{3,}}+ *+[\w-]++(?:\[(?P<title>.*)\]| ++(?P<title>[^\s:{{].{{0,500}}?))?(?: *+{ATTRIBUTE_LIST})?(?: *+:++)?",
    r":{3,}.*",
    r"/{3,}+(?: *html *\|.*| *[\w-]++(?: *\| *(?P<title>.*))?)?",
    # Alerts, with the titles of Obsidian and Hugo, and the directives of Microsoft's documentation.
    r"\[![\w-]++\][+-]?(?: ++(?P<title>.*))?",
    r"\[![\w-]++[ \[].*\]",
    # Tables of contents, included files, abbreviations, and commands for LaTeX.
    r"\[\[?_?(?i:toc)_?\]\]?|(?:-+8<-+|<<< ).*|\\[a-z]+(?:\{[^{}\n]*\})*",
    r"\*\[[^\]\n]+\]:(?P<title>.*)",
    # A link's definition whose destination is a template, which may hold spaces.
    r"\[(?P<label>[^\]^\n][^\]\n]*)\]: *+[^\s{]*+\{[{%].*",
    rf"{ATTRIBUTE_LIST}|(?:{TEMPLATE_STATEMENT}[ \t]*+)+|\$\$[^$\n]++\$\$(?: *+[({{].*)?",
    # Elements whose content is Markdown, and not HTML.
    rf"(?P<element>{COMPONENT_TAG}|<\w++(?=[^<>\n]*\smarkdown\b)[^<>\n]*+>)",
    r"(?P<element></(?:div|figure|details|section)>)(?= *+\n *+[^\s<])",
]
_MARKER = regex.compile(rf"(?:{'|'.join(_MARKERS)})[ \t]*+$", regex.MULTILINE)
_MDX_STATEMENT = re.compile(
    r"""import (?:[\w*{][^\n]*\bfrom ['"][^'"\n]*+['"];?$|['"].*['"];?$|\{$)"""
    r"""|export (?:const \w+ =|function \w+\(|default [\w({]+[;({])"""
    r"|-+8<-+$",
    re.MULTILINE,
)

_DEFINITION_SIGN = re.compile(r":[ \t]++(?=\S)")
_LINK_DEFINITION = re.compile(r"""\[[^\[\]\n]++\]: *+(?=\S*[/#.])\S++(?: ++["'(].*["')])? *+$""", re.MULTILINE)

_VERBATIM_START = re.compile(
    rf"(\$\$)(?!.*\$\$)|\\(\[)[ \t]*$|\\begin\{{([\w*]+)\}}"
    rf"|\{{(?:%-?|\{{[<%])\s*({CODE_TEMPLATES})(?![\w-])(?!.*/[>%]\}}\}})",
    re.MULTILINE,
)
_VERBATIM_END = re.compile(
    rf"(\$\$)|\\(\])|\\end\{{([\w*]+)\}}|\{{(?:%-?\s*end|\{{[<%]\s*/\s*)({CODE_TEMPLATES})(?![\w-])"
)
_ALIGNED_TABLE = re.compile(r"\+[-=:]{3,}+\+|(?:-{3,}+ *+\n)?(?:.++\n)?[ \t]*+-{3,}+(?: ++-{3,}+)++ *+\n *+\S")


class TooManyStepsError(Exception):
    """Parsing has passed `MAX_STEPS` at the line that is the exception's argument."""


@cache
def block_parser() -> MarkdownIt:
    """Returns a parser that finds blocks and leaves their inline content unparsed."""
    # The depth rule acts first, because markdown-it's own limit silently skips the rest of the document.
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH + 10, "inline_definitions": True})
    parser.enable("table").disable(["inline", "text_join"])
    parser.use(footnote_plugin, move_to_end=False).use(deflist_plugin)
    interrupts = ["paragraph", "reference", "blockquote", "list"]
    ruler = parser.block.ruler
    ruler.before("table", "count_steps", _count_steps, {"alt": interrupts})
    ruler.before("table", "too_deep", _too_deep)
    ruler.before("table", "verbatim", _verbatim, {"alt": interrupts})
    ruler.before("table", "marker", _marker, {"alt": interrupts})
    ruler.before("hr", "whole_paragraph", _whole_paragraph)
    ruler.before("deflist", "lone_definition", _lone_definition, {"alt": ["paragraph"]})
    ruler.before("deflist", "link_definition", _link_definition, {"alt": ["paragraph"]})
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # No link is rendered or followed here.
    return parser


def _count_steps(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    state.env["steps"] = state.env.get("steps", 0) + 1
    if state.env["steps"] + len(state.tokens) > MAX_STEPS:
        raise TooManyStepsError(line + 1)
    return False


def _too_deep(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    if state.level <= MAX_DEPTH:
        return False
    state.line = line + 1
    while state.line < end_line and (state.isEmpty(state.line) or state.sCount[state.line] >= state.blkIndent):
        state.line += 1
    _omit(state, line, f"blocks nested more than {MAX_DEPTH} deep")
    return True


def _marker(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """Reads syntax that fills its lines.

    A container's two fences are read separately, so that they need not match. The plugins for containers and
    admonitions would each serve one dialect, and they do not say where a title stands.
    """
    if state.is_code_block(line):
        return False
    match = _MARKER.match(state.src, _line_start(state, line))
    if not match or "\n\n" in match[0]:
        return False
    next_line = line + match[0].count("\n") + 1
    if next_line > end_line:
        return False
    if silent:
        return True
    token = state.push("marker", "", 0)
    token.map = [line, next_line]
    token.meta = {"span": match.span(), "title": match.span("title") if match["title"] else None}
    if match["element"]:
        token.content = match["element"]
    if match["label"]:
        state.env.setdefault("references", {})[normalizeReference(match["label"])] = {"href": "", "title": ""}
    state.line = next_line
    body_line = state.skipEmptyLines(next_line)
    if body_line < end_line and state.sCount[body_line] > state.sCount[line]:
        if match["indents"]:
            _parse_body(state, min(state.sCount[body_line], state.sCount[line] + 4), end_line)
        elif match["element"] and not match["element"].startswith("</") and not match["element"].endswith("/>"):
            _parse_body(state, state.sCount[body_line], end_line)
    return True


def _parse_body(state: StateBlock, indent: int, end_line: int) -> None:
    """Parses the indented lines after a marker as blocks, where CommonMark would see code."""
    outer_indent = state.blkIndent
    state.blkIndent = indent
    state.level += 1
    state.md.block.tokenize(state, state.line, end_line)
    state.level -= 1
    state.blkIndent = outer_indent


def _lone_definition(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """Reads a definition whose term is not one line of text, which the plugin for definition lists requires."""
    match = _DEFINITION_SIGN.match(state.src, _line_start(state, line))
    if not match or silent:
        return bool(match)
    outer_shift = state.tShift[line]
    outer_column = state.sCount[line]
    state.tShift[line] += len(match[0])
    state.sCount[line] += 2
    _parse_body(state, state.sCount[line], end_line)
    state.tShift[line] = outer_shift
    state.sCount[line] = outer_column
    return True


def _link_definition(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """Ends a paragraph before a link's definition, as Python-Markdown and kramdown do."""
    return silent and bool(_LINK_DEFINITION.match(state.src, _line_start(state, line)))


def _verbatim(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """Skips displayed mathematics, and code between a pair of template tags."""
    match = _VERBATIM_START.match(state.src, _line_start(state, line))
    if not match or state.is_code_block(line):
        return False
    last_line = _find_verbatim_end(state, match)
    if last_line is None or last_line >= end_line:
        return False
    # Dollars that end a formula begun inside a paragraph must not pair with those of a later formula.
    if match[1] and (silent or state.src[match.end() : state.eMarks[line]].strip()):
        for inner_line in range(line, last_line):
            if state.isEmpty(inner_line):
                return False
    if silent:
        return True
    state.line = last_line + 1
    return True


def _find_verbatim_end(state: StateBlock, opening: re.Match[str]) -> int | None:
    """Returns the line of the delimiter that closes `opening`. All closing delimiters are indexed in one pass."""
    if "verbatim_ends" not in state.env:
        state.env["verbatim_ends"] = defaultdict(list)
        for closing in _VERBATIM_END.finditer(state.src):
            state.env["verbatim_ends"][closing.lastindex, "".join(closing.groups(""))].append(closing.start())
    offsets = state.env["verbatim_ends"][opening.lastindex, "".join(opening.groups("")).replace("[", "]")]
    index = bisect_left(offsets, opening.end())
    return bisect_left(state.eMarks, offsets[index]) if index < len(offsets) else None


def _whole_paragraph(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """Skips what only looks like a paragraph: MDX's JavaScript, and Pandoc's tables, which depend on alignment."""
    start = _line_start(state, line)
    table = _ALIGNED_TABLE.match(state.src, start)
    if not table and not _MDX_STATEMENT.match(state.src, start):
        return False
    # A table that opens with a line of dashes has empty lines between its rows, and closes with the same line.
    border = state.src[start : state.eMarks[line]].strip()
    closing = state.src.find(border, table.end(), start + 20_000) if table and not border.strip("-") else -1
    state.line = min(max(line, bisect_left(state.eMarks, closing)) + 1, end_line)
    while state.line < end_line and not state.isEmpty(state.line):
        state.line += 1
    if table:
        _omit(state, line, "a table whose columns are aligned with spaces")
    return True


def _omit(state: StateBlock, line: int, reason: str) -> None:
    token = state.push("omitted", "", 0)
    token.map = [line, state.line]
    token.content = reason


def _line_start(state: StateBlock, line: int) -> int:
    return state.bMarks[line] + state.tShift[line]
