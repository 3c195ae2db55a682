"""Paragraphs that are flat lists of formatted runs, as in slides, drawings and the cells of a workbook."""

import copy
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import groupby
from typing import NamedTuple

from lxml import etree

from dragoman.documents.markup import with_line_breaks
from dragoman.documents.passages import Mark, MarkKind, Part, Passage, line_break
from dragoman.documents.xml import sibling_tag, xml_characters
from dragoman.formats.office import workbook
from dragoman.formats.xml import XML_SPACE, Element, local_name

DRAWING_PARAGRAPHS = (
    "{http://schemas.openxmlformats.org/drawingml/2006/main}p",
    "{http://purl.oclc.org/ooxml/drawingml/main}p",
)

_PROOFING = {"lang", "altLang", "dirty", "err", "smtClean", "noProof"}  # by these a program cuts runs that look alike
_FRAME = {"pPr", "endParaRPr", "phoneticPr", "rPh", "extLst", ""}


class _Run(NamedTuple):
    text: str
    appearance: tuple[object, ...]
    properties: Element | None


class RunParagraph:
    """A paragraph as a passage. Its commonest formatting is plain, and a pair of marks stands around any other."""

    def __init__(self, element: Element, language: str, *, is_cell: bool = False) -> None:
        """A drawing's runs are marked as in `language`. A cell's text has escapes of its own."""
        self._element = element
        self._language = language
        self._is_cell = is_cell
        self._content = [child for child in element if local_name(child) not in _FRAME]
        items = list(self._read(workbook.unescape if is_cell else str))
        runs = [item for item in items if isinstance(item, _Run)]
        lengths = Counter[tuple[object, ...]]()
        for run in runs:
            lengths[run.appearance] += len(run.text)
        self._plain = max(runs, key=lambda run: lengths[run.appearance], default=_Run("", (), None))
        self.passage = Passage(part for part in with_line_breaks(list(self._join(items))) if part)

    def write(self) -> None:
        """Put the translation in place of the runs."""
        if not self.passage.is_changed:
            return
        element = self._element
        position = element.index(self._content[0])
        has_runs = local_name(self._content[0]) != "t"
        for child in [*self._content, *element.findall("{*}rPh")]:  # a phonetic guide is to the old words
            element.remove(child)
        written: list[Element] = []
        run = self._plain
        for is_text, parts in groupby(filter(None, self.passage.parts), lambda part: isinstance(_data_of(part), str)):
            if is_text:
                written.append(self._spell("".join(map(_data_of, parts)), run.properties, has_runs))
                continue
            for mark in parts:
                assert isinstance(mark, Mark)
                if isinstance(mark.data, _Run):
                    run = mark.data if mark.kind is MarkKind.OPEN else self._plain
                else:
                    written.append(mark.data)
        element[position:position] = written

    def _read(self, unescape: Callable[[str], str]) -> Iterator[_Run | Mark]:
        for child in self._content:
            name = local_name(child)
            if name in ("r", "t"):
                properties = child.find("{*}rPr")
                text = child.text if name == "t" else child.findtext("{*}t")
                yield _Run(unescape(text or ""), _appearance(properties), properties)
            elif name == "br":
                following = child.getnext()
                yield line_break(child, "" if following is None else following.findtext("{*}t") or "")
            else:
                yield Mark(MarkKind.WORD, child)

    def _join(self, items: list[_Run | Mark]) -> Iterator[Part]:
        for appearance, group in groupby(items, lambda item: item.appearance if isinstance(item, _Run) else None):
            members = list(group)
            runs = [member for member in members if isinstance(member, _Run)]
            text = "".join(run.text for run in runs)
            if appearance is None:
                yield from (member for member in members if isinstance(member, Mark))
            elif appearance == self._plain.appearance:
                yield text
            else:
                yield from (Mark(MarkKind.OPEN, runs[0], appearance), text, Mark(MarkKind.CLOSE, runs[0], appearance))

    def _spell(self, text: str, properties: Element | None, as_run: bool) -> Element:
        element = self._element
        run = element.makeelement(sibling_tag(element, "r"))
        if properties is not None:
            run.append(copy.copy(properties))
            if properties.get("lang"):
                run[0].set("lang", self._language)
                run[0].attrib.pop("err", None)
        holder = etree.SubElement(run, sibling_tag(element, "t"), {XML_SPACE: "preserve"} if self._is_cell else {})
        holder.text = workbook.escape(text) if self._is_cell else xml_characters(text)
        return run if as_run else holder


def _data_of(part: Part) -> str:
    return part if isinstance(part, str) else part.data


def _appearance(properties: Element | None) -> tuple[object, ...]:
    if properties is None:
        return ()
    own = sorted(attribute for attribute in properties.items() if attribute[0] not in _PROOFING)
    return (*own, *((node.tag, *sorted(node.items())) for node in properties.iterdescendants("*")))
