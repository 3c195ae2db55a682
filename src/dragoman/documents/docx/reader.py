"""Translating DOCX: the parts of the package that hold text."""

import re

from dragoman.core.errors import DragomanError
from dragoman.documents.docx.languages import TargetLanguage
from dragoman.documents.docx.paragraphs import Flow, ParagraphReader
from dragoman.documents.docx.runs import ParagraphWriter
from dragoman.documents.passages import Omission, ParsedDocument, Passage, SourceFile
from dragoman.documents.xml import serialize, sibling_tag, xml_characters
from dragoman.formats.office.archive import Archive
from dragoman.formats.xml import Element

_TEXT_PART = re.compile(r"word/(?:document|header|footer|footnotes|endnotes|comments)\d*\.xml")
_STYLES_PART = re.compile(r"word/styles\d*\.xml")
_UNREAD_PARTS = {
    "the text of a chart": re.compile(r"word/charts/chart\w*\.xml"),
    "the text of a SmartArt diagram": re.compile(r"word/diagrams/data\d*\.xml"),
}
_PARSED_PART = re.compile(f"{_TEXT_PART.pattern}|{_STYLES_PART.pattern}")


def read_docx(source: SourceFile) -> ParsedDocument:
    """Read a Word document. The parts that hold neither text nor styles are copied byte for byte."""
    archive = Archive(source.path, source.content, _PARSED_PART)
    if not any(map(_TEXT_PART.fullmatch, archive.parts)):
        raise DragomanError(f"{source.path} holds no Word document. Save it as .docx.")
    roots = {name: archive.parse(name) for name in archive.parts}
    document = _Document(source)
    for name, root in roots.items():
        document.add_part(root, is_styles=bool(_STYLES_PART.fullmatch(name)))
    for reason, pattern in _UNREAD_PARTS.items():
        document.omissions += (Omission(None, reason) for name in archive.names if pattern.fullmatch(name))

    def write() -> bytes:
        if not any(passage.is_changed for passage in document.passages):
            return source.content
        document.update_parts()
        return archive.repack({name: serialize(root, archive.parts[name]) for name, root in roots.items()})

    return ParsedDocument(document.passages, write, document.omissions)


class _Document:
    """The parsed parts of a Word document, and their passages."""

    def __init__(self, source: SourceFile) -> None:
        self._source = source
        self._reader = ParagraphReader()
        self.passages = self._reader.passages
        self.omissions = self._reader.omissions
        self._text_roots: list[Element] = []
        self._style_roots: list[Element] = []
        self._paragraphs: list[tuple[Element, Flow, range]] = []
        """Each paragraph comes with the indices of its passages, of which fields may give it several."""
        self._descriptions: list[tuple[Element, str, Passage]] = []

    def add_part(self, root: Element, *, is_styles: bool) -> None:
        if is_styles:
            self._style_roots.append(root)
            return
        self._text_roots.append(root)
        for paragraph in root.iter(sibling_tag(root, "p")):
            if next(paragraph.iter(sibling_tag(root, "t")), None) is not None:
                first_passage = len(self.passages)
                flow = self._reader.read(paragraph)
                self._paragraphs.append((paragraph, flow, range(first_passage, len(self.passages))))
        for drawing in root.iter("{*}docPr"):
            for name in ("title", "descr"):
                if alternative_text := drawing.get(name):
                    self.passages.append(Passage([alternative_text]))
                    self._descriptions.append((drawing, name, self.passages[-1]))
        self.omissions += (Omission(None, "an embedded document") for _ in root.iter(sibling_tag(root, "altChunk")))

    def update_parts(self) -> None:
        language = TargetLanguage(self._source.direction)
        writer = ParagraphWriter(language, self._source.path)
        for paragraph, flow, passage_indices in self._paragraphs:
            if any(self.passages[index].is_changed for index in passage_indices):
                writer.write(paragraph, flow)
        for drawing, name, passage in self._descriptions:
            drawing.set(name, xml_characters(passage.spell()))
        for root in self._text_roots:
            language.update_layout(root)
        for root in self._style_roots:
            language.update_styles(root)
