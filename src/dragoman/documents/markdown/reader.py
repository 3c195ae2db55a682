"""Reading a Markdown file: finding where its prose stands, and writing translations into those places."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, islice, pairwise

from markdown_it.token import Token
from markdown_it.utils import EnvType

from dragoman.core.errors import DragomanError
from dragoman.documents.decoding import decode
from dragoman.documents.edits import Edit, apply_edits
from dragoman.documents.html.reader import Page
from dragoman.documents.markdown import blocks
from dragoman.documents.markdown.anchors import HEADING_ATTRIBUTES, Heading, anchor_edits
from dragoman.documents.markdown.front_matter import read_front_matter
from dragoman.documents.markdown.html_blocks import ExcludedElement, html_region
from dragoman.documents.markdown.regions import Region, attribute_regions, edits_of
from dragoman.documents.markdown.spans import inline_region, title_regions
from dragoman.documents.markdown.syntax import ATTRIBUTE_LIST
from dragoman.documents.passages import Omission, ParsedDocument, SourceFile
from dragoman.formats.languages import Direction
from dragoman.text.characters import has_letters

MAX_MARKDOWN_SIZE = 2**24
MAX_MARKDOWN_ELEMENTS = 500_000

_ELEMENT = re.compile(r"[\n*_~`\[<>|&\\{$@]|:(?=\S)|- |==|\+\+|\^|www\.")
_LINE_ENDING = re.compile(r"\r\n?|\n")
_TRAILING_ATTRIBUTES = re.compile(rf"(?<=\s){ATTRIBUTE_LIST}\Z")


def read_markdown(source: SourceFile) -> ParsedDocument:
    """Parses a Markdown file. Whatever is not translated stays byte for byte."""
    if len(source.content) > MAX_MARKDOWN_SIZE:
        raise DragomanError(f"{source.path} is over the limit of {MAX_MARKDOWN_SIZE >> 20} MiB for Markdown. Split it.")
    byte_order_mark, original = decode(source)
    text = original.replace("\r\n", "\n").replace("\r", "\n")
    if any(islice(_ELEMENT.finditer(text), MAX_MARKDOWN_ELEMENTS, None)):
        raise DragomanError(
            f"{source.path} is over the limit of {MAX_MARKDOWN_ELEMENTS:,} lines and signs of markup. Split it."
        )
    try:
        document = _Document(text, source.direction)
    except blocks.TooManyStepsError as error:
        raise DragomanError(
            f"{source.path}, line {error}: parsing passed the limit of {blocks.MAX_STEPS:,} steps. "
            "Split the file, or simplify its nested blocks and tables."
        ) from None

    def write() -> bytes:
        edits = [*edits_of(document.regions), *anchor_edits(document.headings, text)]
        return (byte_order_mark + apply_edits(original, _with_line_endings(edits, original))).encode()

    passages = [passage for region in document.regions for passage in region.passages]
    return ParsedDocument(passages, write, document.omissions)


class _Document:
    """The regions of prose in a text whose lines end in a line feed."""

    def __init__(self, text: str, direction: Direction) -> None:
        front_matter = read_front_matter(text)
        self.regions = front_matter.regions
        self.omissions = front_matter.omissions
        self.headings: list[Heading] = []
        self._direction = direction
        self._env: EnvType = {}
        self._excluded = ExcludedElement()
        # Spaces stand in for the front matter, so that the parser's positions are those of the file.
        self._text = re.sub(r"[^\n]", " ", text[: front_matter.end]) + text[front_matter.end :]
        self._line_starts = list(accumulate((len(line) + 1 for line in text.split("\n")), initial=0))
        self._position = 0
        """Where the last block that was located ends."""
        tokens = blocks.block_parser().parse(self._text, self._env)
        for previous, token in pairwise([Token("", "", 0), *tokens]):
            if token.map:
                self._read_block(token, previous, *token.map)

    def _read_block(self, token: Token, previous: Token, line: int, end_line: int) -> None:
        if token.type == "html_block":
            self._read_html(token.content.strip(), line)
            return
        if token.type == "marker":
            self._excluded.read(token.content)
        if self._excluded.is_open:
            return
        if token.type == "inline" and token.content:
            self._read_inline(token.content, line, parent=previous)
        elif token.type == "marker":
            self._read_marker(token.meta["span"], token.meta["title"])
        elif token.type == "definition" and token.meta["title"]:
            self.regions += title_regions(self._text, self._line_starts[line], self._line_starts[end_line] - 1)
        elif token.type == "fence" and "title=" in token.info:
            # A title of one word is usually the name of a file.
            titles = attribute_regions(self._text, self._line_starts[line], self._line_starts[line + 1])
            self.regions += (title for title in titles if " " in self._text[title.start : title.end])
        elif token.type == "omitted":
            self.omissions.append(Omission(line + 1, token.content))

    def _read_marker(self, span: tuple[int, int], title_span: tuple[int, int] | None) -> None:
        if not title_span:
            self.regions += attribute_regions(self._text, *span)
            return
        start, end = title_span
        reserved = {'"': '"', "[": "[]"}.get(self._text[start - 1], "")
        self.regions.append(inline_region(start, end, self._text[start:end], self._env, reserved))

    def _read_inline(self, content: str, line: int, parent: Token) -> None:
        is_cell = parent.type in ("td_open", "th_open")
        is_heading = parent.type == "heading_open"
        written = content.replace("|", "\\|") if is_cell else content
        if not (location := self._locate(written, line, is_cell)):
            return
        start, end, prefix = location
        attributes = (HEADING_ATTRIBUTES if is_heading else _TRAILING_ATTRIBUTES).search(content)
        if attributes and "\n" not in (tail := content[len(content[: attributes.start()].rstrip()) :]):
            end -= len(tail) + (tail.count("|") if is_cell else 0)
            content = content.removesuffix(tail)
        if not is_heading and not has_letters(content):
            return
        region = inline_region(
            start, end, content, self._env, reserved="#" if is_heading and "#" not in content else ""
        )
        if is_cell:
            self.regions.append(_replacing(region, "|", "\\|"))
        else:
            self.regions.append(_replacing(region, "\n", "\n" + prefix))
        if is_heading:
            is_page_title = parent.tag == "h1" and not self.headings
            self.headings.append(Heading(region, attributes[0] if attributes else "", is_page_title))

    def _read_html(self, markup: str, line: int) -> None:
        excluded_length = self._excluded.read(markup)
        if excluded_length == len(markup) or not (location := self._locate(markup, line, is_cell=False)):
            return
        start, end, prefix = location
        if ">" not in markup:
            self.omissions.append(Omission(line + 1, "an HTML tag that never ends"))
            return
        try:
            page = Page(markup[excluded_length:], self._direction.target, self._direction.source)
        except DragomanError:
            self.omissions.append(Omission(line + 1, "an HTML block that cannot be read"))
            return
        if not self._excluded.is_open:
            self.omissions += (Omission(line + (inner_line or 1), reason) for inner_line, reason in page.omissions)
        region = html_region(start, end, markup, markup[:excluded_length], page)
        self.regions.append(_replacing(region, "\n", "\n" + prefix))

    def _locate(self, content: str, line: int, is_cell: bool) -> tuple[int, int, str] | None:
        """Returns where a block's content starts and ends, and the prefix of its further lines, such as `> `.

        The parser gives the content without the prefixes, and only the number of its first line.
        """
        content_lines = content.split("\n")
        first = content_lines[0]
        line_start, line_end = self._line_starts[line : line + 2]
        find = self._text.find if is_cell else self._text.rfind
        start = find(first, max(line_start, self._position), line_end)
        end = start + len(first)
        prefix = ""
        for number, content_line in enumerate(content_lines[1:], line + 1):
            source_line = self._text[self._line_starts[number] : self._line_starts[number + 1] - 1]
            # The parser may have turned a part of a tab into spaces.
            visible = content_line if content_line in source_line else content_line.lstrip()
            column = source_line.rfind(visible)
            end = self._line_starts[number] + column + len(visible) if column >= 0 else -1
            if visible.strip() and column > len(prefix):
                prefix = source_line[:column]
        if min(start, end) < 0:
            self.omissions.append(Omission(line + 1, "a block whose text cannot be located"))
            return None
        self._position = end
        return start, end, prefix


def _replacing(region: Region, old: str, new: str) -> Region:
    return region if old == new else region._replace(spell=lambda: region.spell().replace(old, new))


def _with_line_endings(edits: list[Edit], original: str) -> Iterator[Edit]:
    """Carries edits over from the text with line feeds to the file's own text."""
    first_ending = _LINE_ENDING.search(original)
    newline = first_ending[0] if first_ending else "\n"
    dropped_returns = [match.start() - count for count, match in enumerate(re.finditer("\r\n", original))]
    for start, end, replacement in edits:
        yield Edit(
            start + bisect_left(dropped_returns, start),
            end + bisect_left(dropped_returns, end),
            replacement.replace("\n", newline),
        )
