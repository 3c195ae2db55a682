"""Translating XLSX workbooks and PPTX slide decks."""

import re
from collections.abc import Iterator, Mapping, Sequence

from dragoman.core.errors import require
from dragoman.documents.office.runs import DRAWING_PARAGRAPHS, RunParagraph
from dragoman.documents.passages import Omission, ParsedDocument, Passage, SourceFile
from dragoman.documents.xml import serialize, xml_characters
from dragoman.formats.languages import as_locale
from dragoman.formats.office.archive import Archive
from dragoman.formats.office.workbook import Workbook, plain_text, unescape
from dragoman.formats.xml import Element
from dragoman.text.characters import has_letters

_SLIDE_PARTS = re.compile(r"ppt/(?:presentation|(?:slides|notesSlides|charts|diagrams)/[^/]+)\.xml")
_FORMULAS = ("f", "formula", "formula1", "formula2", "definedName", "calculatedColumnFormula")
_STRING_LITERAL = re.compile(r'"((?:[^"]|"")*+)"')
_MAX_CELL_LENGTH = 32_767  # as in Excel

_NAMED_BY_FORMULA = Omission(None, "a text that a formula, a list of choices or a table's column has as well")
_TOO_LONG = Omission(None, "a cell whose translation would be longer than a cell may be")


def read_pptx(source: SourceFile) -> ParsedDocument:
    """Read a slide deck: its slides, its notes, and the text of its charts and diagrams."""
    archive = Archive(source.path, source.content, _SLIDE_PARTS)
    require("ppt/presentation.xml" in archive.parts, f"{source.path} holds no slide deck. Save it as .pptx.")
    roots = {name: archive.parse(name) for name in sorted(archive.parts, key=lambda name: (len(name), name))}
    charts = [
        Omission(None, "the data of a chart") for name in roots if re.fullmatch(r"ppt/charts/chart\d*\.xml", name)
    ]
    return _with_drawings(source, archive, roots, [], charts)


def read_xlsx(source: SourceFile) -> ParsedDocument:
    """Read a workbook. Only strings are translated, and they stay strings whatever they come to begin with."""
    workbook = Workbook(source.path, source.content)
    language = as_locale(source.direction.target)
    fixed = {text.casefold() for root in workbook.roots.values() for text in _fixed_texts(root)}
    omissions = []
    cells = []
    for root in workbook.roots.values():
        for string in root.iter("{*}si", "{*}is", "{*}text"):  # shared, inline, and a comment's
            text = plain_text(string)
            if text.casefold() in fixed and has_letters(text):
                omissions.append(_NAMED_BY_FORMULA)
            elif text:
                cells.append(RunParagraph(string, language, is_cell=True))
    document = _with_drawings(source, workbook.archive, workbook.roots, cells, omissions)

    def write() -> bytes:
        for passage in (cell.passage for cell in cells):
            if sum(len(part) for part in passage.parts if isinstance(part, str)) > _MAX_CELL_LENGTH:
                passage.parts = passage.original
                omissions.append(_TOO_LONG)
        return document.write()

    return document._replace(write=write)


def _fixed_texts(root: Element) -> Iterator[str]:
    """Yield the texts that must stay, or a comparison would fail, or Excel would take a table for damaged."""
    for formula in root.iter(*(f"{{*}}{name}" for name in _FORMULAS)):
        for literal in _STRING_LITERAL.findall(formula.text or ""):
            text = literal.replace('""', '"')
            yield from (text, text.lstrip("<>="), *(text.split(",") if formula.tag.endswith("formula1") else ()))
    for column in root.iter("{*}tableColumn"):
        yield from (unescape(column.get(name, "")) for name in ("name", "totalsRowLabel"))


def _with_drawings(
    source: SourceFile,
    archive: Archive,
    roots: Mapping[str, Element],
    paragraphs: Sequence[RunParagraph],
    omissions: Sequence[Omission],
) -> ParsedDocument:
    """Return the document of `paragraphs`, and of the paragraphs and the descriptions that its shapes have."""
    language = as_locale(source.direction.target)
    drawn = (RunParagraph(element, language) for root in roots.values() for element in root.iter(*DRAWING_PARAGRAPHS))
    paragraphs = [*paragraphs, *drawn]
    descriptions = [
        (shape, name, Passage([shape.get(name)]))
        for root in roots.values()
        for shape in root.iter("{*}cNvPr")
        for name in ("title", "descr")
        if shape.get(name)
    ]
    passages = [*(paragraph.passage for paragraph in paragraphs), *(passage for _, _, passage in descriptions)]

    def write() -> bytes:
        if not any(passage.is_changed for passage in passages):
            return source.content
        for paragraph in paragraphs:
            paragraph.write()
        for shape, name, passage in descriptions:
            shape.set(name, xml_characters(passage.spell()))
        return archive.repack({name: serialize(root, archive.parts[name]) for name, root in roots.items()})

    return ParsedDocument(passages, write, omissions)
