"""Reading a paragraph of a Word document as a passage, however Word has cut it into runs and fields."""

import copy
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from dragoman.documents.docx.items import (
    Enter,
    Formatting,
    Handling,
    Item,
    Leaf,
    Leave,
    Text,
    attribute,
    classify_group,
    match_ends,
)
from dragoman.documents.passages import Mark, MarkKind, Omission, Part, Passage, line_break
from dragoman.documents.xml import sibling_tag
from dragoman.formats.xml import Element, local_name

MAX_FIELD_DEPTH = 10

_CONTAINERS = {"bdo", "customXml", "dir", "fldSimple", "hyperlink", "ins", "moveTo", "smartTag"}
_PROPERTIES = {"customXmlPr", "fldData", "pPr", "rPr", "smartTagPr"}
_STALE = {"lastRenderedPageBreak", "proofErr", "softHyphen"}
_INVISIBLE_PROPERTIES = {"cs", "lang", "noProof", "rtl"}
_LIKE_WORDS = {"object", "oMath", "sdt", "sym"}
_EDGES = {"fldChar", "instrText", "oMathPara", "ptab", "tab"}

_TOO_DEEP = Omission(None, f"a field or content control that is nested over {MAX_FIELD_DEPTH} deep")
_UNKNOWN_ELEMENT = Omission(None, "text in an element of a paragraph that is unknown")


class Flow(NamedTuple):
    """Content that is translated as one passage. The text outside any pair of formatting marks is `plain`.

    A mark's data is a `Formatting`, or a list of items and flows.
    """

    passage: Passage
    plain: Formatting


_UNFORMATTED = Formatting(None, ())


class ParagraphReader:
    """Reads the paragraphs of one document, and collects their passages and what cannot be translated."""

    def __init__(self) -> None:
        self.passages: list[Passage] = []
        self.omissions: list[Omission] = []
        self._formattings: dict[tuple[object, ...], Formatting] = {(): _UNFORMATTED}

    def read(self, paragraph: Element) -> Flow:
        """Return the content of a paragraph. That of a text box in it belongs to the box's own paragraphs."""
        items: list[Item] = []
        self._add_items(paragraph, items)
        return self._flow(items, 0)

    def _add_items(self, parent: Element, items: list[Item]) -> None:
        for child in parent:
            name = local_name(child)
            if name == "r":
                self._add_run(child, items)
            elif name in _CONTAINERS:
                self._add_container(Leaf(child, None), child, items)
            elif name == "sdt" and (content := child.find("{*}sdtContent")) is not None:
                self._add_container(Leaf(child, None), content, items)
            elif name not in _PROPERTIES and name not in _STALE:
                items.append(Leaf(child, None))
                if name not in ("del", "moveFrom") and _hides_text(child, sibling_tag(parent, "")):
                    self.omissions.append(_UNKNOWN_ELEMENT)

    def _add_container(self, leaf: Leaf, inner: Element, items: list[Item]) -> None:
        items.append(Enter(leaf, inner))
        self._add_items(inner, items)
        items.append(Leave())

    def _add_run(self, run: Element, items: list[Item]) -> None:
        formatting = _UNFORMATTED
        for child in run:
            name = local_name(child)
            if name == "rPr":
                formatting = self._formatting(child)
            elif name == "t":
                items.append(Text(child.text or "", formatting))
            elif name == "noBreakHyphen":
                items.append(Text("\u2011", formatting))
            elif name == "ruby" and (base := child.find("{*}rubyBase")) is not None:
                self._add_container(Leaf(child, formatting), base, items)
            elif name not in _STALE:
                items.append(Leaf(child, formatting))

    def _formatting(self, properties: Element) -> Formatting:
        """Return the one formatting that stands for all equal properties."""
        key = tuple(
            (local_name(child), *((node.tag, *sorted(node.items())) for node in child.iter("*")))
            for child in properties
        )
        if key not in self._formattings:
            appearance = tuple(entry for entry in key if entry[0] not in _INVISIBLE_PROPERTIES)
            self._formattings[key] = Formatting(copy.copy(properties), appearance)
        return self._formattings[key]

    def _flow(self, items: list[Item], depth: int) -> Flow:
        pieces = list(self._mark_items(items, depth))
        lengths = Counter[tuple[object, ...] | None]()
        for piece in pieces:
            if isinstance(piece, Text):
                lengths[piece.formatting.appearance] += len(piece.text)
        commonest = max(lengths, key=lengths.__getitem__, default=())
        texts = (piece for piece in pieces if isinstance(piece, Text))
        plain = next((text.formatting for text in texts if text.formatting.appearance == commonest), _UNFORMATTED)
        passage = Passage(_join_runs(pieces, plain))
        self.passages.append(passage)
        return Flow(passage, plain)

    def _mark_items(self, items: list[Item], depth: int) -> Iterator[Text | Mark]:
        """Yield the text as it is, and a mark for each other item or for each whole field."""
        ends = match_ends(items)
        closing_marks: dict[int, Mark] = {}
        index = 0
        while index < len(items):
            item = items[index]
            if isinstance(item, Text):
                yield item
            elif index in closing_marks:
                yield closing_marks.pop(index)
            elif index not in ends:
                yield _single_mark(item, _text_after(items, index))
            else:
                end = ends[index]
                content_start, handling = classify_group(items, index, ends)
                if handling is Handling.IN_SENTENCE:
                    yield Mark(MarkKind.OPEN, items[index:content_start], index)
                    closing_marks[end] = Mark(MarkKind.CLOSE, [items[end]], index)
                    index = content_start
                    continue
                data: list[Item | Flow] = [*items[index : end + 1]]
                if handling is Handling.APART and depth >= MAX_FIELD_DEPTH:
                    self.omissions.append(_TOO_DEEP)
                elif handling is Handling.APART:
                    data[content_start - index : -1] = [self._flow(items[content_start:end], depth + 1)]
                yield Mark(MarkKind.POINT if handling is Handling.HIDDEN else MarkKind.WORD, data)
                index = end
            index += 1


def is_replaced(element: Element) -> bool:
    """Tell whether a child of a paragraph or a container is dropped, rather than moved, when that is written anew."""
    name = local_name(element)
    return name == "r" or name in _STALE


def _hides_text(element: Element, namespace: str) -> bool:
    """Tell whether an element holds text that is in no paragraph of its own."""
    return (
        len(element) > 0 and element.find(f".//{namespace}t") is not None and element.find(f".//{namespace}p") is None
    )


def _join_runs(pieces: list[Text | Mark], plain: Formatting) -> Iterator[Part]:
    """Join the runs that look alike, and put a pair of marks around those that are not plain."""
    for appearance, group in groupby(
        pieces, lambda piece: piece.formatting.appearance if isinstance(piece, Text) else None
    ):
        members = list(group)
        texts = [member for member in members if isinstance(member, Text)]
        text = "".join(member.text for member in texts)
        if appearance is None:
            yield from (member for member in members if isinstance(member, Mark))
        elif appearance == plain.appearance:
            yield text
        else:
            formatting = texts[0].formatting
            yield from (Mark(MarkKind.OPEN, formatting, formatting), text, Mark(MarkKind.CLOSE, formatting, formatting))


def _single_mark(item: Item, following: str) -> Mark:
    assert isinstance(item, Leaf)
    element = item.element
    name = local_name(element)
    if name in ("br", "cr"):
        is_line_break = attribute(element, "type") in ("", "textWrapping")
        return line_break([item], following if is_line_break else "")
    if name in _LIKE_WORDS or (name == "drawing" and element.find("{*}inline") is not None):
        return Mark(MarkKind.WORD, [item])
    return Mark(MarkKind.EDGE if name in _EDGES else MarkKind.POINT, [item])


def _text_after(items: list[Item], index: int) -> str:
    """Return the start of the text that closely follows an item."""
    return next((item.text[:8] for item in items[index + 1 : index + 4] if isinstance(item, Text)), "")
