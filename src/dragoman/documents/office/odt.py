"""Translating OpenDocument text. Its elements are known by their customary prefixes, which every program writes."""

import re

from dragoman.core.errors import require
from dragoman.documents.office.mixed import Role, read_part
from dragoman.documents.passages import ParsedDocument, SourceFile
from dragoman.formats.languages import as_locale, base_language
from dragoman.formats.office.archive import Archive
from dragoman.formats.xml_spans import Span

_PARTS = re.compile(r"(?:content|styles)\.xml")  # the styles hold the headers and the footers
_PROSE = {"text:p", "text:h", "svg:title", "svg:desc", "text:index-title-template"}
_INLINE = {"text:span", "text:a", "text:meta", "text:ruby", "text:ruby-base"}
_ASIDES = {"text:note", "office:annotation"}
_KEPT = {"text:tab", "text:tracked-changes", "text:note-citation", "office:binary-data", "office:scripts", "math:math"}
_LANGUAGE = r'fo:language="{}"(?: fo:country="\w*")?'


def read_odt(source: SourceFile) -> ParsedDocument:
    """Read a text document. Fields such as dates and page numbers stay as they are."""
    archive = Archive(source.path, source.content, _PARTS)
    root = archive.parse("content.xml")
    is_text = root.find("{*}body/{*}text") is not None and "text" in root.nsmap
    require(is_text, f"{source.path} holds no OpenDocument text. Save it as .odt.")
    parts = {name: read_part(archive, name, _role_of) for name in archive.parts}
    passages = [passage for part in parts.values() for passage in part.passages]

    def write() -> bytes:
        if not any(passage.is_changed for passage in passages):
            return source.content
        language, *subtags = as_locale(source.direction.target).split("-")
        country = next((subtag for subtag in subtags if len(subtag) == 2), "none")
        old_language = re.compile(_LANGUAGE.format(re.escape(base_language(source.direction.source))))
        new_language = f'fo:language="{language}" fo:country="{country}"'
        return archive.repack(
            {name: old_language.sub(new_language, part.spell()).encode() for name, part in parts.items()}
        )

    return ParsedDocument(passages, write)


def _role_of(element: Span, parent: Span) -> Role:
    name = element.name
    if name in _KEPT:
        return Role.KEPT
    if parent.name not in _PROSE and parent.name not in _INLINE:
        return Role.BLOCK if name in _PROSE or element.children else Role.KEPT
    if name in _INLINE:
        return Role.INLINE
    if name == "text:line-break":
        return Role.BREAK
    if name == "text:s":
        return Role.SPACE
    if name in _ASIDES or name.startswith("draw:"):
        return Role.ASIDE
    return Role.WORD if element.content_end > element.content_start else Role.INLINE
