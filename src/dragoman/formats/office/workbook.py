"""The sheets and the cells of an XLSX workbook."""

import posixpath
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from dragoman.core.errors import DragomanError
from dragoman.formats.columns import Row
from dragoman.formats.lines import join_surrogates
from dragoman.formats.office.archive import Archive
from dragoman.formats.xml import Element, local_name

MAX_COLUMNS = 16_384  # as in Excel

_PARTS = re.compile(
    r"xl/(?:workbook|sharedStrings|comments\d*|(?:worksheets|tables|drawings|charts|comments)/[^/]+)\.xml"
    r"|xl/_rels/workbook\.xml\.rels"
)
_ESCAPE = re.compile(r"_x([\da-fA-F]{4})_")
_NEEDS_ESCAPE = re.compile(r"[\0-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[\da-fA-F]{4}_)")
_MAX_CELLS = 20_000_000  # with the empty ones before the last of each row


class Workbook:
    """A workbook, whose parts are each parsed once."""

    def __init__(self, path: Path, content: bytes) -> None:
        self.archive = Archive(path, content, _PARTS)
        self.roots = {
            name: self.archive.parse(name) for name in dict.fromkeys(["xl/workbook.xml", *self.archive.parts])
        }

    @cached_property
    def shared_strings(self) -> list[Element]:
        """The `si` elements, which cells refer to by number."""
        root = self.roots.get("xl/sharedStrings.xml")
        return [] if root is None else root.findall("{*}si")

    def visible_sheets(self) -> Iterator[tuple[str, Element]]:
        """Yield the name and the tree of each worksheet that is not hidden, in the order of their tabs."""
        links = self.roots.get("xl/_rels/workbook.xml.rels", ())
        targets = {
            link.get("Id"): posixpath.normpath(posixpath.join("/xl", link.get("Target", "")))[1:] for link in links
        }
        for sheet in self.roots["xl/workbook.xml"].iterfind("{*}sheets/{*}sheet"):
            link = next((value for key, value in sheet.items() if key.endswith("}id")), None)
            if sheet.get("state", "visible") == "visible" and targets.get(link) in self.roots:
                yield sheet.get("name", ""), self.roots[targets[link]]

    def rows(self, sheet: Element) -> Iterator[Row]:
        """Yield the number and the texts of each row that has any. A formula counts as its last result."""
        number = 0
        cell_count = 0
        for row in sheet.iterfind("{*}sheetData/{*}row"):
            number = int(row.get("r")) if re.fullmatch(r"\d{1,7}", row.get("r", "")) else number + 1
            texts = {}
            column = -1
            for cell in row.iterfind("{*}c"):
                column = _column_of(cell.get("r", "")) if cell.get("r") else column + 1
                if text := self._text_of(cell).strip():
                    texts[column] = text
            cell_count += max(texts, default=0)
            if cell_count > _MAX_CELLS:
                raise DragomanError(f"{self.archive.path} is over the limit of {_MAX_CELLS:,} cells. Remove columns.")
            if texts:
                yield number, [texts.get(column, "") for column in range(max(texts) + 1)]

    def _text_of(self, cell: Element) -> str:
        value = cell.findtext("{*}v") or ""
        match cell.get("t"):
            case "s":
                if not re.fullmatch(r"\d{1,9}", value) or int(value) >= len(self.shared_strings):
                    raise DragomanError(
                        f"{self.archive.path}: cell {cell.get('r', '')[:12]} is damaged. Save it again."
                    )
                return plain_text(self.shared_strings[int(value)])
            case "inlineStr":
                return "".join(map(plain_text, cell.iterfind("{*}is")))
            case "b":
                return "TRUE" if value == "1" else "FALSE"
            case "e":
                return ""
        return unescape(value)


def plain_text(string: Element) -> str:
    """Return the text of a string and its runs, without its phonetic guides."""
    texts = (text for text in string.iter("{*}t") if local_name(text.getparent()) != "rPh")
    return "".join(unescape(text.text or "") for text in texts)


def unescape(text: str) -> str:
    """Return a text with a carriage return for `_x000D_`, and so on."""
    return join_surrogates(_ESCAPE.sub(lambda code: chr(int(code[1], 16)), text))


def escape(text: str) -> str:
    """Return what `unescape` reads."""
    return _NEEDS_ESCAPE.sub(lambda character: f"_x{ord(character[0]):04X}_", text)


def _column_of(reference: str) -> int:
    number = 0
    for letter in reference[:3].rstrip("0123456789").upper():
        number = 26 * number + ord(letter) - ord("A") + 1
    return min(max(number, 1), MAX_COLUMNS) - 1
