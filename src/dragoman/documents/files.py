"""Which format a document is in, and translating its content in memory."""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dragoman.core.errors import DragomanError
from dragoman.documents.catalogues.json import read_json
from dragoman.documents.catalogues.po import read_po
from dragoman.documents.catalogues.qt import read_qt
from dragoman.documents.catalogues.resources import read_resources
from dragoman.documents.catalogues.xcstrings import read_xcstrings
from dragoman.documents.decoding import decode
from dragoman.documents.docx.reader import read_docx
from dragoman.documents.html.reader import read_html
from dragoman.documents.inline import Translate, plain_texts, translate_passages
from dragoman.documents.markdown.reader import read_markdown
from dragoman.documents.office.epub import read_epub
from dragoman.documents.office.odt import read_odt
from dragoman.documents.office.ooxml import read_pptx, read_xlsx
from dragoman.documents.outcomes import Summary
from dragoman.documents.passages import Mark, MarkKind, Omission, ParsedDocument, Passage, SourceFile
from dragoman.documents.subtitles import read_subtitles
from dragoman.documents.unsupported import ARCHIVE_SUFFIXES
from dragoman.documents.xliff.reader import read_xliff
from dragoman.formats.lines import read_bytes
from dragoman.formats.resources.files import FORMATS as RESOURCE_FORMATS

MAX_DOCUMENT_SIZE = 2**26
MAX_TEXT_LINES = 1_000_000
_PARTS_SAMPLED = 200


def _read_text(source: SourceFile) -> ParsedDocument:
    pieces = re.split(r"([\r\n\t]\s*+)", decode(source)[1], maxsplit=MAX_TEXT_LINES + 1)
    if len(pieces) // 2 > MAX_TEXT_LINES:
        raise DragomanError(f"{source.path} is over the limit of {MAX_TEXT_LINES:,} lines for a document. Split it.")
    passage = Passage(Mark(MarkKind.EDGE, piece) if index % 2 else piece for index, piece in enumerate(pieces))
    return ParsedDocument([passage], lambda: passage.spell().encode())


Reader = Callable[[SourceFile], ParsedDocument]

READERS: dict[str, Reader] = {
    **dict.fromkeys([".po", ".pot"], read_po),
    **dict.fromkeys([".xlf", ".xliff", ".sdlxliff", ".mqxliff"], read_xliff),
    **dict.fromkeys([".html", ".htm"], read_html),
    **dict.fromkeys([".md", ".markdown"], read_markdown),
    **dict.fromkeys([".srt", ".vtt"], read_subtitles),
    **dict.fromkeys([".json", ".arb"], read_json),
    **dict.fromkeys(RESOURCE_FORMATS, read_resources),
    ".ts": read_qt,
    ".xcstrings": read_xcstrings,
    ".docx": read_docx,
    ".xlsx": read_xlsx,
    ".pptx": read_pptx,
    ".odt": read_odt,
    ".epub": read_epub,
    ".txt": _read_text,
}


class TranslatedDocument(NamedTuple):
    content: bytes
    segments: int
    """The number of segments that were translated. With none, there was nothing to translate."""
    omissions: Sequence[Omission]
    passages: Sequence[Passage] = ()

    def summarize(self) -> Summary:
        """Count the words by their band of match, and find the segments to read first."""
        summary = Summary()
        for passage in self.passages:
            summary.add(passage.outcomes, passage.line)
        return summary


def translate_content(source: SourceFile, translate: Translate, reader: Reader | None = None) -> TranslatedDocument:
    """Translate a document. Unless it comes with a `reader`, its path's suffix tells its format."""
    draft = (reader or _read)(source)
    inline_omissions = translate_passages(draft.passages, translate, source.recall)
    content = draft.write()
    segments = sum(len(passage.outcomes) for passage in draft.passages)
    return TranslatedDocument(content, segments, [*draft.omissions, *inline_omissions], draft.passages)


def sample_text(source: SourceFile, reader: Reader | None = None) -> str:
    """Return the beginning of the text that is to be translated, for telling its language."""
    parts = (part for passage in (reader or _read)(source).passages for part in passage.parts)
    return " ".join(islice((part for part in parts if isinstance(part, str) and not part.isspace()), _PARTS_SAMPLED))


def read_paragraphs(source: SourceFile) -> list[str]:
    """Return the plain text of each stretch of a document that would be translated by itself."""
    return [text for passage in _read(source).passages for text in plain_texts(passage)]


def require_format(path: Path) -> None:
    """Refuse a file whose suffix names no format that has a reader."""
    if path.suffix.lower() not in READERS:
        raise DragomanError(f"{path} is of no format that can be translated. These are: {' '.join(READERS)}.")


def can_merge(path: Path, output: Path) -> bool:
    """Tell whether translating `path` keeps the translations that `output` holds already."""
    reader = READERS.get(path.suffix.lower())
    if reader is read_resources:
        return RESOURCE_FORMATS[path.suffix.lower()] == RESOURCE_FORMATS.get(output.suffix.lower())
    return reader in (read_po, read_xliff, read_qt, read_xcstrings) and reader is READERS.get(output.suffix.lower())


def read_document(path: Path) -> bytes:
    """Return the bytes of a document. One over the limit is refused before it is read."""
    _require_size(path, path.stat().st_size if path.is_file() else 0)
    return read_bytes(path)


def _read(source: SourceFile) -> ParsedDocument:
    require_format(source.path)
    _require_size(source.path, len(source.content))
    return READERS[source.path.suffix.lower()](source)


def _require_size(path: Path, size: int) -> None:
    if size > MAX_DOCUMENT_SIZE and path.suffix.lower() not in ARCHIVE_SUFFIXES:  # their pictures are only copied
        raise DragomanError(f"{path} is over the limit of {MAX_DOCUMENT_SIZE >> 20} MiB for a document. Split it.")
