"""Translating DOCX: the package, its limits, and the parts of it that hold text."""

import io
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dragoman.core.errors import DragomanError
from dragoman.documents.docx.languages import TargetLanguage
from dragoman.documents.docx.paragraphs import Flow, ParagraphReader
from dragoman.documents.docx.runs import ParagraphWriter
from dragoman.documents.passages import Omission, ParsedDocument, Passage, SourceFile
from dragoman.documents.xml import serialize, sibling_tag, xml_characters
from dragoman.formats import xml
from dragoman.formats.xml import Element

MAX_UNPACKED_SIZE = 2**29
MAX_TEXT_SIZE = 2**26
MAX_MEMBERS = 10_000

_TEXT_PART = re.compile(r"word/(?:document|header|footer|footnotes|endnotes|comments)\d*\.xml")
_STYLES_PART = re.compile(r"word/styles\d*\.xml")
_UNREAD_PARTS = {
    "the text of a chart": re.compile(r"word/charts/chart\w*\.xml"),
    "the text of a SmartArt diagram": re.compile(r"word/diagrams/data\d*\.xml"),
}
_DIRECTORY_ENTRY = b"PK\x01\x02"


def read_docx(source: SourceFile) -> ParsedDocument:
    """Read a Word document. The parts that hold neither text nor styles are copied byte for byte."""
    with _explain_archive_errors(source.path):
        archive = _open_archive(source)
        contents = {member: _read_member(archive, member) for member in archive.infolist() if _is_parsed(member)}
    if not any(_TEXT_PART.fullmatch(member.filename) for member in contents):
        raise DragomanError(f"{source.path} holds no Word document. Save it as .docx.")
    _check_node_count(list(contents.values()), source.path)
    roots = {member: xml.parse_tree(content, source.path / member.filename) for member, content in contents.items()}
    document = _Document(source)
    for member, root in roots.items():
        document.add_part(root, is_styles=bool(_STYLES_PART.fullmatch(member.filename)))
    for reason, pattern in _UNREAD_PARTS.items():
        document.omissions += (Omission(None, reason) for name in archive.namelist() if pattern.fullmatch(name))

    def write() -> bytes:
        if not any(passage.is_changed for passage in document.passages):
            return source.content
        document.update_parts()
        packed = io.BytesIO()
        with zipfile.ZipFile(packed, "w") as output:
            for member in archive.infolist():
                entry = zipfile.ZipInfo(member.filename, member.date_time)
                entry.compress_type = member.compress_type
                if member in roots:
                    output.writestr(entry, serialize(roots[member], contents[member]))
                    continue
                with archive.open(member) as original, output.open(entry, "w") as duplicate:
                    shutil.copyfileobj(original, duplicate)
        return packed.getvalue()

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


def _open_archive(source: SourceFile) -> zipfile.ZipFile:
    """Open the package and check it. zipfile reads no more of a member than its stated size, so the limits hold."""
    too_large = DragomanError(
        f"{source.path} unpacks to more than the limit of {MAX_MEMBERS:,} files, "
        f"{MAX_UNPACKED_SIZE >> 20} MiB in all, or {MAX_TEXT_SIZE >> 20} MiB of text. Split it."
    )
    # zipfile builds an object for every entry before they can be counted. Embedded archives add a few signatures.
    if source.content.count(_DIRECTORY_ENTRY) > 10 * MAX_MEMBERS:
        raise too_large
    archive = zipfile.ZipFile(io.BytesIO(source.content))
    members = archive.infolist()
    unpacked_size = sum(member.file_size for member in members)
    text_size = sum(member.file_size for member in members if _is_parsed(member))
    if len(members) > MAX_MEMBERS or unpacked_size > MAX_UNPACKED_SIZE or text_size > MAX_TEXT_SIZE:
        raise too_large
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ValueError("a kind of compression that Word does not use")
    if len(set(archive.namelist())) < len(members):
        raise ValueError("two of its files have one name")
    if damaged := archive.testzip():
        raise ValueError(f"{damaged} is damaged")
    return archive


def _is_parsed(member: zipfile.ZipInfo) -> bool:
    return bool(_TEXT_PART.fullmatch(member.filename) or _STYLES_PART.fullmatch(member.filename))


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    # Asked for no size, zipfile would inflate all that the member really holds before it cut that short.
    with archive.open(member) as stream:
        return stream.read(member.file_size + 1)


def _check_node_count(contents: list[bytes], path: Path) -> None:
    """Refuse, before any parsing, parts that together have more elements and attributes than one tree may have."""
    node_count = sum(content.count(b"<") - content.count(b"</") + content.count(b"=") for content in contents)
    if node_count > xml.MAX_NODES:
        raise DragomanError(f"{path} is over the limit of {xml.MAX_NODES:,} XML elements and attributes. Split it.")


@contextmanager
def _explain_archive_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        raise DragomanError(
            f"{path} is not a DOCX file that can be read ({error}). Save it again, with no password."
        ) from error
