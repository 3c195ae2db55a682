"""The syntax of ICU MessageFormat: a parser that keeps a message's layout, and the quoting of literal text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from dragoman.documents.passages import Mark, MarkKind, Part

MAX_DEPTH = 20

_INLINE_CODE = "\ufffc"
_NAME = r"[^\s{},'\"#\ufffc]++"
_SELECTOR_HEAD = re.compile(
    rf"\{{\s*+({_NAME})\s*+,\s*+(plural|selectordinal|select)\s*+,(?:\s*+offset\s*+:\s*+(\d{{1,9}}))?"
)
_BRANCH_HEAD = re.compile(r"(\s*+)([^\s{}\ufffc]++)(\s*+)\{")
_SELECTOR_TAIL = re.compile(r"\s*+\}")
_TOKEN = re.compile(
    rf"""(?P<apostrophe>'')
    |(?P<quoted>'[{{}}<>\#](?:[^'\ufffc]|'')*+')
    |(?P<argument>\{{\s*+{_NAME}\s*+(?:,(?:[^{{}}\ufffc]|\{{[^{{}}\ufffc]*+\}})*+)?\}})
    |<[A-Za-z][\w:-]{{0,40}}\s(?:[^<>{{}}\ufffc]|\{{\w{{1,9}}\}}){{0,50}}>
    |[^'{{}}<\#\ufffc]++
    |[^{{]""",
    re.VERBOSE,
)
_TYPED_ARGUMENT = re.compile(rf"(?<!\{{)\{{\s*+{_NAME}\s*+,\s*+(?:number|date|time)\s*+[,}}]")
_TEXT_TOKEN = re.compile(r"[{}#']|[^{}#']+")


class IcuSyntaxError(ValueError):
    """A text is not an ICU message."""


class Markup(Mark):
    """A mark whose `data` is its spelling in a message, unlike an inline code of the file around the message."""


class Quoted(Markup):
    """Literal text between apostrophes, such as `'{braces}'`."""


class Branch(NamedTuple):
    """One case of a selector, such as `one {# file}`."""

    indent: str
    key: str
    gap: str
    """The blanks between the key and the brace."""
    nodes: list["Node"]


@dataclass
class Selector:
    """A `plural`, `selectordinal` or `select` argument."""

    name: str
    kind: str
    offset: int
    head: str
    """The spelling of everything before the first branch."""
    branches: list[Branch]
    tail: str


Node = Part | Selector


def has_selector(text: str) -> bool:
    """Tells whether a `plural`, `selectordinal` or `select` argument begins somewhere in a text."""
    return "{" in text and _SELECTOR_HEAD.search(text) is not None


def has_icu_syntax(text: str) -> bool:
    """Tells whether a text has an argument that other message formats lack."""
    return has_selector(text) or ("{" in text and _TYPED_ARGUMENT.search(text) is not None)


def parse(parts: Sequence[Part]) -> list[Node]:
    """Parses a message into unquoted text, `Markup`, selectors, and the marks that it was given."""
    return _Parser(parts).message(depth=0, counts=False)


class _Parser:
    def __init__(self, parts: Sequence[Part]) -> None:
        self._text = "".join(part if isinstance(part, str) else _INLINE_CODE for part in parts)
        self._position = 0
        self._codes: dict[int, Mark] = {}
        offset = 0
        for part in parts:
            if isinstance(part, Mark):
                self._codes[offset] = part
            offset += len(part) if isinstance(part, str) else 1

    def message(self, depth: int, counts: bool) -> list[Node]:
        """Reads up to the brace that ends a branch. `counts` says that `#` stands for a number here."""
        nodes: list[Node] = []
        while self._position < len(self._text):
            if depth and self._text[self._position] == "}":
                return join_texts(nodes)
            nodes.append(self._node(depth, counts))
        if depth:
            raise IcuSyntaxError("a branch is not closed")
        return join_texts(nodes)

    def _node(self, depth: int, counts: bool) -> Node:
        start = self._position
        if head := self._take(_SELECTOR_HEAD):
            return self._selector(head, depth + 1, counts)
        token = self._take(_TOKEN)
        if token is None:
            raise IcuSyntaxError("a brace begins no argument")
        if token.lastgroup == "apostrophe":
            return "'"
        if token.lastgroup == "quoted" and (counts or token[0][1] != "#"):
            return Quoted(MarkKind.WORD, token[0])
        if token.lastgroup == "quoted":
            self._position = start + 1
            return "'"
        if token.lastgroup == "argument" or (counts and token[0] == "#"):
            return Markup(MarkKind.WORD, token[0])
        return self._codes.get(start, token[0])

    def _selector(self, head: re.Match[str], depth: int, counts: bool) -> Selector:
        if depth > MAX_DEPTH:
            raise IcuSyntaxError("selectors are nested too deeply")
        name, kind, offset = head.groups()
        branches = []
        while opening := self._take(_BRANCH_HEAD):
            nodes = self.message(depth, counts or kind != "select")
            self._position += 1
            branches.append(Branch(opening[1], opening[2], opening[3], nodes))
        tail = self._take(_SELECTOR_TAIL)
        if tail is None or not branches:
            raise IcuSyntaxError("a selector is not closed")
        return Selector(name, kind, int(offset or 0), head[0], branches, tail[0])

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if match := pattern.match(self._text, self._position):
            self._position = match.end()
        return match


def join_texts(nodes: Sequence[Node]) -> list[Node]:
    """Joins each run of strings into one, and drops those that are empty."""
    joined: list[Node] = []
    for is_text, run in groupby(filter(None, nodes), key=lambda node: isinstance(node, str)):
        neighbours = list(run)
        joined += ["".join(map(str, neighbours))] if is_text else neighbours
    return joined


def quote(parts: Sequence[Part], *, in_plural: bool, apostrophe: str, always: bool) -> Iterator[Part]:
    """Spells text and `Markup` as ICU syntax, and passes other marks on.

    An apostrophe is written as `apostrophe` where it would begin a quotation, or everywhere if `always` is set.
    """
    special = {"{", "}", "#"} if in_plural else {"{", "}"}
    tokens = [token for part in parts for token in (_TEXT_TOKEN.findall(part) if isinstance(part, str) else [part])]
    pieces: list[tuple[bool, Part]] = []
    for token, following in zip(tokens, [*tokens[1:], None], strict=False):
        if isinstance(token, Quoted):
            pieces.append((True, token.data[1:-1]))
        elif isinstance(token, Mark):
            pieces.append((False, token.data if isinstance(token, Markup) else token))
        elif token != "'":
            pieces.append((token in special, token))
        elif not always and isinstance(following, str) and following[0] not in "{}#<>|'" and not _ends_quoted(pieces):
            pieces.append((False, token))
        else:
            # Two quotations must not touch, since their apostrophes would read as a literal one.
            pieces.append((_ends_quoted(pieces), apostrophe))
    for is_quoted, run in groupby(pieces, key=itemgetter(0)):
        spellings = [piece for _, piece in run]
        yield from ["'", *spellings, "'"] if is_quoted else spellings


def _ends_quoted(pieces: Sequence[tuple[bool, Part]]) -> bool:
    return bool(pieces) and pieces[-1][0]
