"""Writing a translated paragraph of a Word document back as runs."""

import copy
from pathlib import Path

from lxml import etree

from dragoman.core.errors import DragomanError
from dragoman.documents.docx.items import Enter, Formatting, Item, Leaf, Text
from dragoman.documents.docx.languages import TargetLanguage
from dragoman.documents.docx.paragraphs import Flow, is_replaced
from dragoman.documents.passages import Mark, MarkKind
from dragoman.documents.xml import append_text, sibling_tag
from dragoman.formats.xml import XML_SPACE, Element

MAX_WRITTEN_SIZE = 2**30
"""The most memory that the new runs may take, since each has a copy of its properties, however large they are."""

_NODE_SIZE = 130


class ParagraphWriter:
    """Replaces the content of the paragraphs of one document."""

    def __init__(self, language: TargetLanguage, path: Path) -> None:
        self._language = language
        self._path = path
        self._parents: list[Element] = []
        self._replaced: list[Element] = []
        self._empty_runs: dict[tuple[Formatting, bool | None], tuple[Element, int]] = {}
        self._written_size = 0

    def write(self, paragraph: Element, flow: Flow) -> None:
        """Write `flow` into `paragraph`. Elements are moved, not copied, since a text box has paragraphs of its own."""
        self._parents = []
        self._enter(paragraph)
        self._write_flow(flow)
        # The old runs go last, and emptied, since lxml takes quadratic time to detach a large subtree.
        for element in self._replaced:
            element.clear()
            element.getparent().remove(element)
        self._replaced.clear()
        self._language.update_paragraph(paragraph)

    def _enter(self, parent: Element) -> None:
        self._replaced += filter(is_replaced, parent)
        self._parents.append(parent)

    def _write_flow(self, flow: Flow) -> None:
        formatting = flow.plain
        for part in flow.passage.parts:
            if not isinstance(part, Mark):
                self._write_item(Text(part, formatting))
            elif isinstance(part.data, Formatting):
                formatting = part.data if part.kind is MarkKind.OPEN else flow.plain
            else:
                for item in part.data:
                    self._write_item(item)

    def _write_item(self, item: Item | Flow) -> None:
        if isinstance(item, Flow):
            self._write_flow(item)
        elif isinstance(item, Text):
            for text, runs_right_to_left in self._language.split_by_direction(item.text):
                run = self._add_run(item.formatting, runs_right_to_left)
                append_text(etree.SubElement(run, sibling_tag(run, "t"), {XML_SPACE: "preserve"}), text)
        elif isinstance(item, Leaf):
            parent = self._parents[-1] if item.formatting is None else self._add_run(item.formatting, None)
            parent.append(item.element)
        elif isinstance(item, Enter):
            self._write_item(item.leaf)
            self._enter(item.inner)
        else:
            self._parents.pop()

    def _add_run(self, formatting: Formatting, runs_right_to_left: bool | None) -> Element:
        """Add an empty run. One that is not for text has no direction given, and keeps its properties as they were."""
        key = formatting, runs_right_to_left
        if key not in self._empty_runs:
            self._empty_runs[key] = self._empty_run(formatting, runs_right_to_left)
        empty_run, size = self._empty_runs[key]
        self._written_size += size
        if self._written_size > MAX_WRITTEN_SIZE:
            raise DragomanError(
                f"{self._path}: the runs of its translation are over the limit of {MAX_WRITTEN_SIZE >> 20:,} MiB "
                "of memory. Split it."
            )
        run = copy.copy(empty_run)
        self._parents[-1].append(run)
        return run

    def _empty_run(self, formatting: Formatting, runs_right_to_left: bool | None) -> tuple[Element, int]:
        """Return a run to make copies of, and about how many bytes of memory each takes."""
        parent = self._parents[-1]
        run = parent.makeelement(sibling_tag(parent, "r"), nsmap={parent.prefix: etree.QName(parent).namespace})
        if formatting.properties is None:
            properties = etree.SubElement(run, sibling_tag(run, "rPr"))
        else:
            properties = copy.copy(formatting.properties)
            run.append(properties)
        if runs_right_to_left is not None:
            self._language.update_run_properties(properties, runs_right_to_left=runs_right_to_left)
        if len(properties) == 0:
            run.remove(properties)
        node_count = sum(1 + 2 * len(node.attrib) for node in run.iter())
        return run, _NODE_SIZE * node_count + len(etree.tostring(properties))
