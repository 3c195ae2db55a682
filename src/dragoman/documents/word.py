"""DOCX. A paragraph is translated whole, however Word has cut it into runs."""

import copy
import io
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from lxml import etree

from dragoman.core.errors import DragomanError
from dragoman.documents.passages import Draft, Kind, Mark, Part, Passage, Source
from dragoman.documents.trees import append_text, name_of, parse, serialize, sibling_tag
from dragoman.formats.xml import XML_SPACE, Element

MAX_UNPACKED_SIZE, MAX_TEXT_SIZE, MAX_MEMBERS = 2**29, 2**26, 10_000

_WITH_TEXT = re.compile(r"word/(?:document|header|footer|footnotes|endnotes|comments)\d*\.xml")
_CONTAINERS = {"hyperlink", "ins", "moveTo", "smartTag", "customXml"}
_LIKE_WORDS = {"sdt", "fldSimple", "oMath", "sym", "object"}
_STALE = {"proofErr", "lastRenderedPageBreak", "softHyphen"}
_UNSEEN = {"lang", "noProof"}  # properties that do not make a run look different
_EDGES = {"tab", "ptab", "br", "cr", "fldChar"}


class _Look(NamedTuple):
    """A run's properties."""

    key: tuple[bytes, ...]
    properties: Element | None


class _InRun(NamedTuple):
    look: _Look
    content: Element | str


def read_docx(source: Source) -> Draft:
    members = _unpack(source)
    roots = {
        info: parse(own, source.path / info.filename)
        for info, own in members.items()
        if _WITH_TEXT.fullmatch(info.filename)
    }
    if not roots:
        raise DragomanError(f"{source.path} holds no Word document. Save it as .docx.")
    paragraphs = [_Paragraph(own) for root in roots.values() for own in root.iter(sibling_tag(root, "p"))]

    def write() -> bytes:
        for paragraph in paragraphs:
            paragraph.write()
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for info, content in members.items():
                written = serialize(roots[info], content) if info in roots else content
                archive.writestr(zipfile.ZipInfo(info.filename, info.date_time), written, info.compress_type)
        return packed.getvalue()

    return Draft([paragraph.passage for paragraph in paragraphs], write)


def _unpack(source: Source) -> dict[zipfile.ZipInfo, bytes]:
    """zipfile reads no more of a member than its stated size, so the limits hold whatever it really holds."""
    try:
        with zipfile.ZipFile(io.BytesIO(source.content)) as archive:
            infos = archive.infolist()
            text_size = sum(info.file_size for info in infos if _WITH_TEXT.fullmatch(info.filename))
            if (
                len(infos) > MAX_MEMBERS
                or sum(info.file_size for info in infos) > MAX_UNPACKED_SIZE
                or text_size > MAX_TEXT_SIZE
            ):
                raise DragomanError(
                    f"{source.path} unpacks to more than the limit of {MAX_MEMBERS:,} files, "
                    f"{MAX_UNPACKED_SIZE >> 20} MiB in all, or {MAX_TEXT_SIZE >> 20} MiB of text. Split it."
                )
            if any(info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for info in infos):
                raise ValueError("a kind of compression that Word does not use")
            return {info: archive.open(info).read(info.file_size + 1) for info in infos}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError, OSError) as error:
        raise DragomanError(
            f"{source.path} is not a DOCX file that can be read ({error}). Save it again, with no password."
        ) from error


class _Paragraph:
    """The look that most of its text has is the plain one, and each other is a pair of marks."""

    def __init__(self, element: Element) -> None:
        self._element, items = element, list(_read(element))
        sizes = Counter[tuple[bytes, ...]]()
        looks = {item.look.key: item.look for item in items if isinstance(item, _InRun)}
        for item in items:
            if isinstance(item, _InRun) and isinstance(item.content, str):
                sizes[item.look.key] += len(item.content)
        self._plain = looks[max(sizes, key=sizes.__getitem__)] if sizes else _Look((), None)
        self.passage = Passage(self._mark(items))

    def write(self) -> None:
        """Elements are moved and not copied, since a text box among them has paragraphs of its own."""
        if not self.passage.is_changed:
            return
        self._element[:] = [own for own in self._element if name_of(own) == "pPr"]
        parents, look = [self._element], self._plain
        for part in self.passage.parts:
            if isinstance(part, str):
                _add_run(parents[-1], _InRun(look, part))
            elif isinstance(part.data, _InRun):
                _add_run(parents[-1], part.data)
            elif isinstance(part.data, _Look):
                look = part.data if part.kind is Kind.OPEN else self._plain
            elif part.kind is Kind.CLOSE:
                parents.pop()
            else:
                parents[-1].append(part.data)
                if part.kind is Kind.OPEN:
                    parents.append(part.data)
                    part.data[:] = []

    def _mark(self, items: list[_InRun | Mark]) -> Iterator[Part]:
        def key_of(item: _InRun | Mark) -> tuple[bytes, ...] | None:
            return item.look.key if isinstance(item, _InRun) and isinstance(item.content, str) else None

        for key, group in groupby(items, key_of):
            own: list = list(group)  # type: ignore[type-arg]
            if key is None:
                yield from (item if isinstance(item, Mark) else Mark(_kind_of(item.content), item) for item in own)
            elif key == self._plain.key:
                yield "".join(item.content for item in own)
            else:
                yield from (
                    Mark(Kind.OPEN, own[0].look, key),
                    "".join(item.content for item in own),
                    Mark(Kind.CLOSE, own[0].look, key),
                )


def _read(parent: Element) -> Iterator[_InRun | Mark]:
    for child in parent:
        if (name := name_of(child)) == "r":
            properties = next((own for own in child if name_of(own) == "rPr"), None)
            seen = (
                etree.tostring(own) for own in (() if properties is None else properties) if name_of(own) not in _UNSEEN
            )
            look = _Look(tuple(seen), properties)
            for own in child:
                if name_of(own) in ("t", "noBreakHyphen"):
                    yield _InRun(look, own.text or "" if name_of(own) == "t" else "\u2011")
                elif name_of(own) not in ("rPr", *_STALE):
                    yield _InRun(look, own)
        elif name in _CONTAINERS:
            yield from (Mark(Kind.OPEN, child, child), *_read(child), Mark(Kind.CLOSE, child, child))
        elif name not in ("pPr", *_STALE):
            yield Mark(_kind_of(child), child)


def _kind_of(element: Element) -> Kind:
    return Kind.WORD if name_of(element) in _LIKE_WORDS else Kind.EDGE if name_of(element) in _EDGES else Kind.POINT


def _add_run(parent: Element, item: _InRun) -> None:
    if isinstance(item.content, str) and not item.content:
        return
    run = etree.SubElement(parent, sibling_tag(parent, "r"))
    if item.look.properties is not None:
        run.append(copy.deepcopy(item.look.properties))
    if isinstance(item.content, str):
        append_text(etree.SubElement(run, sibling_tag(parent, "t"), {XML_SPACE: "preserve"}), item.content)
    else:
        run.append(item.content)
