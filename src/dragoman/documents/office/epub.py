"""Translating an EPUB book: its chapters, its table of contents, and its title and description."""

import re

from dragoman.core.errors import require
from dragoman.documents.html.reader import read_html
from dragoman.documents.html.tokens import VOID
from dragoman.documents.office.mixed import Role, read_part
from dragoman.documents.passages import Omission, ParsedDocument, SourceFile
from dragoman.formats.languages import as_locale
from dragoman.formats.office.archive import Archive
from dragoman.formats.xml_spans import MARKUP, Span

_PARTS = re.compile(r"(?i).*\.(?:x?html?|opf|ncx)|META-INF/encryption\.xml")
_CHAPTER = re.compile(r"(?i).*\.x?html?")
_PROSE = {"dc:title", "dc:description", "dc:subject", "text"}
_LANGUAGE = re.compile(r"(<dc:language\b[^<>]*>)[^<>]*")
_ENCRYPTED_CHAPTER = re.compile(rb"(?i)URI=[\"'][^\"']*\.x?html?[\"']")


def read_epub(source: SourceFile) -> ParsedDocument:
    """Read a book. Its chapters are read as HTML pages are."""
    archive = Archive(source.path, source.content, _PARTS)
    parts = archive.parts
    require(any(name.lower().endswith(".opf") for name in parts), f"{source.path} holds no book. Save it as .epub.")
    is_protected = _ENCRYPTED_CHAPTER.search(parts.get("META-INF/encryption.xml", b""))
    require(not is_protected, f"{source.path} is protected by DRM. Use a copy that is not.")
    chapters = {
        name: read_html(source._replace(path=source.path / name, content=_with_end_tags(content), encoding="utf-8"))
        for name, content in parts.items()
        if _CHAPTER.fullmatch(name)
    }
    lists = {name: read_part(archive, name, _role_of) for name in parts if name.lower().endswith((".opf", ".ncx"))}
    passages = [passage for chapter in chapters.values() for passage in chapter.passages]
    passages += [passage for part in lists.values() for passage in part.passages]
    omissions: list[Omission] = []

    def write() -> bytes:
        if not any(passage.is_changed for passage in passages):
            return source.content
        language = as_locale(source.direction.target)
        written = {name: chapter.write() for name, chapter in chapters.items()}
        omissions.extend(
            omission._replace(line=None) for chapter in chapters.values() for omission in chapter.omissions
        )
        for name, part in lists.items():
            written[name] = _LANGUAGE.sub(lambda tag: tag[1] + language, part.spell(), count=1).encode()
        return archive.repack(written)

    return ParsedDocument(passages, write, omissions)


def _with_end_tags(content: bytes) -> bytes:
    """Write `<title/>` as `<title></title>`. That is the same to XML, and to HTML only the second is closed."""

    def expand(tag: re.Match[str]) -> str:
        is_self_closing = tag["name"] and tag["attributes"].endswith("/") and tag["name"].lower() not in VOID
        return f"{tag[0][:-2]}></{tag['name']}>" if is_self_closing else tag[0]

    return MARKUP.sub(expand, content.decode("latin-1")).encode("latin-1")


def _role_of(element: Span, parent: Span) -> Role:
    # A description may hold escaped HTML, whose tags the translator copies.
    return Role.BLOCK if element.name in _PROSE or element.children else Role.KEPT
