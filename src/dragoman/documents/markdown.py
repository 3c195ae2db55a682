"""Markdown: CommonMark, with GitHub's tables. A translated paragraph becomes one line, and all else stays."""

import re
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import accumulate
from typing import NamedTuple

from markdown_it import MarkdownIt, rules_inline
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from dragoman.documents.pages import UNTOUCHED, Page
from dragoman.documents.passages import Draft, Kind, Mark, Part, Passage, Source
from dragoman.documents.texts import decode

_Rule = Callable[[StateInline, bool], bool]

_FRONT_MATTER = re.compile(r"(---|\+\+\+)[ \t]*\n\S.*?\n(?:\1|\.\.\.)[ \t]*(?:\n|$)", re.DOTALL)
# Of extensions that the parser lacks: tasks, alerts, footnotes, anchors, templates, mathematics, and bare addresses.
_LABEL = re.compile(r"\[(?:[ xX]|![A-Z]+)\]|\[\^[^\]\s]+\]:")
_FOREIGN = re.compile(
    r"(\[\^[^\]\s]{1,40}\]|\{[#.:][^{}]{1,80}\})|\{[{%][^{}]{1,200}[%}]\}|\$[^$\s](?:[^$]{0,200}[^$\s])?\$(?!\d)|\b(?:https?://|www\.)\S*[\w/]"
)
_MARKUP = re.compile(r"[\\`*\[\]~]|(?<![^\W_])_|_(?![^\W_])|<(?=[A-Za-z/!?])|&(?=#?\w+;)")
_OPENS_A_BLOCK = re.compile(r"^(?:(?=[#>+=-](?:\s|$)|>|#+\s|---)|\d{1,9}(?=[.)](?:\s|$)))")
_HTML_TAG = re.compile(r"<(/?)([A-Za-z][\w-]*)")


class _Block(NamedTuple):
    start: int
    end: int
    passages: list[Passage]
    spell: Callable[[], str]


def read_markdown(source: Source) -> Draft:
    mark, original = decode(source)
    text = original.replace("\r\n", "\n").replace("\r", "\n")
    blocks = list(_find_blocks(text, source.direction.target))

    def write() -> bytes:
        pieces, done = [], 0
        for block in blocks:
            if any(passage.is_changed for passage in block.passages):
                pieces += [text[done : block.start], block.spell()]
                done = block.end
        result = "".join([*pieces, text[done:]]).replace("\n", "\r\n" if "\r\n" in original else "\n")
        return (mark + (result if pieces else original)).encode()

    return Draft([passage for block in blocks for passage in block.passages], write)


def _find_blocks(text: str, language: str) -> Iterator[_Block]:
    front = found[0] if (found := _FRONT_MATTER.match(text)) else ""
    lines = list(accumulate((len(line) + 1 for line in text.split("\n")), initial=0))
    done, in_cell = 0, False
    for token in _parser().parse("\n" * front.count("\n") + text[len(front) :]):
        if token.map and token.type == "html_block" and token.level == 0:
            start, done = lines[token.map[0]], lines[token.map[1]]
            page = Page(text[start:done], language)
            yield _Block(start, done, page.passages, page.spell)
        elif token.map and token.type == "inline" and token.content:
            # The parser gives the lines without their prefixes, and not where in the file they stand.
            first, *rest = (line.strip() for line in token.content.replace("|", "\\|" if in_cell else "|").split("\n"))
            line_start, line_end = lines[token.map[0]], lines[token.map[0] + 1]
            start = (text.find if in_cell else text.rfind)(first, max(line_start, done), line_end)
            last = (
                text.rfind(rest[-1], *lines[token.map[0] + len(rest) : token.map[0] + len(rest) + 2]) if rest else start
            )
            if min(start, last) >= 0:
                done, indent = (
                    last + len(rest[-1] if rest else first),
                    text[line_end : text.find(rest[0], line_end)] if rest else "",
                )
                passage = Passage(_read_inline(token.children or [], indent))
                yield _Block(start, done, [passage], partial(_spell, passage, in_cell=in_cell))
        in_cell = token.type in ("td_open", "th_open")


def _read_inline(tokens: list[Token], indent: str) -> list[Part]:
    parts, untouched = list[Part](), list[str]()
    for token in tokens:
        tag = _HTML_TAG.match(token.content) if token.type == "html_inline" else None
        name, is_end = (tag[2].lower(), bool(tag[1])) if tag else ("", False)
        spelling = token.meta.get("spelling", token.markup if token.nesting else token.content).replace("\n", " ")
        if untouched:
            parts[-1].data += _escape(token.content) if token.type == "text" else spelling or " "  # type: ignore[union-attr]
            untouched = [] if is_end and [name] == untouched else untouched
        elif token.markup == "autolink" and token.nesting == 1:
            parts.append(Mark(Kind.WORD, spelling))
        elif token.meta.get("is_spelt"):
            continue
        elif token.type == "text":
            parts += _read_text(token.content, is_first=not parts)
        elif token.type in ("softbreak", "hardbreak"):
            parts.append(" " if token.type == "softbreak" else Mark(Kind.EDGE, f"  \n{indent}"))
        elif token.nesting:
            parts.append(Mark(Kind.OPEN if token.nesting == 1 else Kind.CLOSE, spelling, token.tag))
        elif name and not is_end and (name in UNTOUCHED or re.search("translate=.?no", spelling)):
            parts.append(Mark(Kind.WORD, spelling))
            untouched = [name]
        elif name and name != "img":
            parts.append(Mark(Kind.EDGE if name == "br" else Kind.CLOSE if is_end else Kind.OPEN, spelling, name))
        else:
            parts.append(Mark(Kind.POINT if spelling.startswith("<!") else Kind.WORD, spelling))
    return parts


def _read_text(text: str, *, is_first: bool) -> Iterator[Part]:
    done = 0
    if is_first and (label := _LABEL.match(text)):
        yield Mark(Kind.EDGE, label[0])
        done = label.end()
    for found in _FOREIGN.finditer(text, done):
        yield from (text[done : found.start()], Mark(Kind.POINT if found[1] else Kind.WORD, found[0]))
        done = found.end()
    yield text[done:]


def _spell(passage: Passage, *, in_cell: bool) -> str:
    # Emphasis around nothing would show as its asterisks.
    parts: list[Part] = []
    for part in filter(None, passage.parts):
        if (
            isinstance(part, Mark)
            and part.key in ("em", "strong", "s")
            and parts
            and isinstance(parts[-1], Mark)
            and (parts[-1].kind, parts[-1].key, part.kind) == (Kind.OPEN, part.key, Kind.CLOSE)
        ):
            parts.pop()
        else:
            parts.append(part)
    text = Passage(parts).spell(_escape)
    return text.replace("|", "\\|") if in_cell else _OPENS_A_BLOCK.sub(r"\g<0>\\", text)


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", text)


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    rules = {"link": rules_inline.link, "image": rules_inline.image, "autolink": rules_inline.autolink}
    for name, rule in (rules | {"backticks": rules_inline.backtick}).items():
        parser.inline.ruler.at(name, partial(_noting_spelling, rule))
    return parser


def _noting_spelling(rule: _Rule, state: StateInline, silent: bool) -> bool:
    """Tokens do not say how a link or a piece of code was written, so the rules that make them are watched."""
    start, count = state.pos, len(state.tokens)
    if not rule(state, silent):
        return False
    made, spelling = state.tokens[count:], state.src[start : state.pos]
    if rule is rules_inline.autolink and made:
        made[-3].meta["spelling"] = spelling
        made[-2].type, made[-2].meta["is_spelt"], made[-1].meta["is_spelt"] = "address", True, True
    elif rule is rules_inline.link and made:
        label_end = state.md.helpers.parseLinkLabel(state, start, True) - start
        label, rest = spelling[1:label_end], spelling[label_end + 1 :]
        next(token for token in made if token.type == "link_open").meta["spelling"] = "["
        made[-1].meta["spelling"] = (
            f"]{rest}" if rest not in ("", "[]") else f"][{label}]"
        )  # the label was its name too
    elif made and made[-1].type != "text":
        made[-1].meta["spelling"] = spelling
    return True
