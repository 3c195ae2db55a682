"""TSV, CSV and XLSX files, as people and spreadsheets save them."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from dragoman.core.corpus import Corpus, Pair
from dragoman.core.errors import DragomanError
from dragoman.core.spool import Spool
from dragoman.formats.columns import Row, find_header, names_roles, text_columns
from dragoman.formats.languages import Direction
from dragoman.formats.lines import MAX_LINE_LENGTH, corpus_lines, format_of, read_bytes
from dragoman.formats.office.workbook import MAX_COLUMNS, Workbook

_SEPARATORS = "\t,;|"
_ROWS_SAMPLED = 200
_CHARACTERS_A_BLOCK = 2**20
_ROWS_ABOVE_HEADER = 20
_CELL_BREAK = re.compile(r"[\t\r\n]+")
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"(?:[^"]|"")*+"(?![^\t\n])')


@dataclass(frozen=True)
class Table:
    """A table whose separator, header, and source and target columns have been found."""

    path: Path
    header: list[str]
    """The names of the columns, or none."""
    columns: tuple[int, int]
    rows: Sequence[Row]
    names_languages: bool

    def records(self) -> Iterator[Row]:
        """Yield the rows below the header."""
        for line, cells in self.rows:
            # A stray separator shifts the cells after it.
            if self.header and len(cells) > len(self.header) and format_of(self.path) != ".xlsx":
                raise DragomanError(
                    f"{self.path}, line {line}: more cells than the header has names. "
                    "Name every column, and put quotation marks around text that holds the separator."
                )
            if cells != self.header:  # files joined end to end repeat the header
                yield line, cells

    def pair(self, cells: list[str]) -> Pair:
        """Return the source and the target of a row."""
        source, target = (cells[column] if column < len(cells) else "" for column in self.columns)
        return source, target


def read_table(path: Path, direction: Direction, encoding: str | None) -> Corpus:
    """Read a pair from each row of a table."""
    table = open_table(path, direction, encoding)
    corpus = Corpus(str(path), names_languages=table.names_languages)
    for line, cells in table.records():
        corpus.add(*table.pair(cells), line)
    return corpus


def open_table(path: Path, direction: Direction, encoding: str | None) -> Table:
    """Find out how a table is laid out, or refuse one that could be read in two ways."""
    if format_of(path) == ".xlsx":
        return _open_workbook(path, direction)
    lines = Spool(_lines(path, encoding))
    is_quoted = {separator: separator != "\t" or _quotes_cells(lines) for separator in _SEPARATORS}
    separator = _separator(path, lines, is_quoted, direction)
    return _lay_out(path, Spool(_rows(path, lines, separator, is_quoted[separator])), direction)


def _open_workbook(path: Path, direction: Direction) -> Table:
    """Take the rows of the only sheet that has any, or else of all the sheets that have the same header."""
    workbook = Workbook(path, read_bytes(path))
    sheets = {name: rows for name, sheet in workbook.visible_sheets() if (rows := list(workbook.rows(sheet)))}
    if len(sheets) <= 1:
        return _lay_out(path, next(iter(sheets.values()), []), direction)
    tables = []
    for rows in sheets.values():
        with suppress(DragomanError):  # a sheet of notes, or of other languages
            tables.append(_lay_out(path, rows, direction))
    headed = [table for table in tables if table.header]
    if not headed or any(table.header != headed[0].header for table in headed):
        raise DragomanError(
            f"{path} has the sheets {', '.join(sheets)}. Give those with the pairs one and the same header, "
            f"such as {direction.source} and {direction.target}."
        )
    return replace(headed[0], rows=[row for table in headed for row in table.rows])


def _lay_out(path: Path, rows: Sequence[Row], direction: Direction) -> Table:
    if located := find_header(path, [cells for _, cells in rows[:_ROWS_ABOVE_HEADER]], direction):
        index, columns = located
        _, header = rows[index]
        return Table(path, header, columns, rows[index + 1 :], not names_roles(header, columns, direction))
    below_titles = next((index for index, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1), 0)
    rows = rows[below_titles:]
    return Table(path, [], text_columns(path, rows, direction), rows, names_languages=False)


def _lines(path: Path, encoding: str | None) -> Iterator[str]:
    for number, line in enumerate(corpus_lines(path, encoding)):
        is_hint = number == 0 and re.fullmatch(r'"?sep=."?', line)  # Excel's
        yield "\n" if is_hint else line.replace("\r", " ") + "\n"  # the csv module would end a row at a return


def _rows(path: Path, lines: Iterable[str], separator: str, is_quoted: bool) -> Iterator[Row]:
    first_line = 1
    row_length = 0

    def bounded_lines() -> Iterator[str]:
        """Quoted line breaks could otherwise make one row of the whole file."""
        nonlocal row_length
        for line in lines:
            row_length += len(line)
            if row_length > MAX_LINE_LENGTH + 1:
                raise DragomanError(
                    f"{path}, line {first_line}: a row is over the limit of {MAX_LINE_LENGTH:,} characters. Split it."
                )
            yield line

    quote = '"' if is_quoted else None
    reader = csv.reader(bounded_lines(), delimiter=separator, quotechar=quote, skipinitialspace=True, strict=True)
    try:
        for row in reader:
            if len(row) > MAX_COLUMNS:
                raise DragomanError(
                    f"{path}, line {first_line}: a row is over the limit of {MAX_COLUMNS:,} cells. Remove columns."
                )
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield first_line, cells
            first_line = reader.line_num + 1
            row_length = 0
    except csv.Error as error:
        raise DragomanError(
            f"{path}, line {first_line}: cannot be read as a row ({error}). A cell may have "
            f'{csv.field_size_limit():,} characters. One that starts with " must end with one, and have each " inside '
            "it doubled. A TSV file needs no quoting."
        ) from error


def _quotes_cells(lines: Iterable[str]) -> bool:
    """Tell whether tab-separated text was quoted by a spreadsheet, rather than holding quotation marks."""
    has_quotes = False
    needed_quotes = False
    has_bare_text = False
    for block in _blocks(lines):
        cells = _QUOTED_CELL.findall(block) if '"' in block else []
        unquoted = _QUOTED_CELL.sub("", block) if cells else block
        if '"' in unquoted:
            return False
        has_quotes |= bool(cells)
        needed_quotes |= any('""' in cell[1:-1] or ("\n" in cell and "\t" not in cell) for cell in cells)
        has_bare_text = has_bare_text or any(map(str.isalpha, unquoted))
    return has_quotes and (needed_quotes or not has_bare_text)


def _blocks(lines: Iterable[str]) -> Iterator[str]:
    """Join lines into blocks, which end outside quotation marks if those are paired."""
    block: list[str] = []
    characters = 0
    quotes = 0
    for line in lines:
        block.append(line)
        characters += len(line)
        quotes += line.count('"')
        if characters >= _CHARACTERS_A_BLOCK * (1 + quotes % 2):
            yield "".join(block)
            block = []
            characters = 0
            quotes = 0
    yield "".join(block)


def _separator(path: Path, lines: Sequence[str], is_quoted: Mapping[str, bool], direction: Direction) -> str:
    """Choose the separator that reveals a header, or else the one that cuts the most rows alike."""
    row_widths: dict[str, list[int]] = {}
    for separator in _SEPARATORS:
        widths = row_widths.setdefault(separator, [])
        top_rows: list[list[str]] = []
        with suppress(DragomanError):
            for _, cells in islice(_rows(path, lines, separator, is_quoted[separator]), _ROWS_SAMPLED):
                widths.append(len(cells))
                if len(top_rows) < _ROWS_ABOVE_HEADER:
                    top_rows.append(cells)
        if find_header(path, top_rows, direction):
            return separator
    agreement = {separator: _rows_alike(widths) for separator, widths in row_widths.items()}
    # Sentences are full of commas, but a tab in most rows is no accident.
    if 2 * agreement["\t"] >= max(len(row_widths["\t"]), 1):
        return "\t"
    best = [separator for separator in _SEPARATORS if agreement[separator] == max(agreement.values())]
    if len(best) == 1:
        return best[0]
    if max(agreement.values()):
        raise DragomanError(
            f"{path}: its columns may be separated by {best[0]!r} or by {best[1]!r}. "
            f"Add a header such as {direction.source}{best[1]}{direction.target} to show which."
        )
    return "," if format_of(path) == ".csv" else "\t"


def _rows_alike(widths: Iterable[int]) -> int:
    return max(Counter(width for width in widths if width > 1).values(), default=0)


def format_tsv(pairs: Iterable[Pair], direction: Direction) -> bytes:
    """Return a TSV file with a header and a row for each pair, quoted as a spreadsheet would if that is needed."""
    rows = [(direction.source, direction.target), *((_CELL_BREAK.sub(" ", text) for text in pair) for pair in pairs)]
    file = io.StringIO()
    csv.writer(file, delimiter="\t", lineterminator="\n").writerows(rows)
    return file.getvalue().encode()
