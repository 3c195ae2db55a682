"""TSV and CSV files, as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from dragoman.core.corpus import Corpus
from dragoman.core.errors import DragomanError
from dragoman.formats.columns import find_header, text_columns
from dragoman.formats.languages import Direction
from dragoman.formats.lines import format_of, read_lines

Row = tuple[int, list[str]]  # the line that it starts on, and its cells up to the last filled one

_SEPARATORS = "\t,;|"
_ROWS_SAMPLED = 200
_ROWS_ABOVE_HEADER = 20
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"(?:[^"]|"")*+"(?![^\t\n])')


def read_table(path: Path, direction: Direction, encoding: str | None) -> Corpus:
    # The csv module would end a row at a carriage return.
    lines = [line.replace("\r", " ") + "\n" for line in read_lines(path, encoding)]
    if lines and re.fullmatch(r'"?sep=."?\n', lines[0]):  # Excel's hint
        lines[0] = "\n"
    rows = list(_rows(path, lines, _separator(path, lines, direction)))
    if header := find_header(path, [cells for _, cells in rows[:_ROWS_ABOVE_HEADER]], direction):
        index, columns = header
        (_, names), *rows = rows[index:]
        rows = [row for row in rows if row[1] != names]  # files joined end to end repeat it
        _refuse_overflow(path, rows, len(names))
    else:
        titles = next((index for index, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1), 0)
        rows = rows[titles:]
        columns = text_columns(path, rows, direction)
    corpus = Corpus(str(path))
    for line, cells in rows:
        source, target = (cells[column] if column < len(cells) else "" for column in columns)
        corpus.add(source, target, line)
    return corpus


def _rows(path: Path, lines: list[str], separator: str) -> Iterator[Row]:
    quoted = separator != "\t" or _quotes_cells("".join(lines))
    reader = csv.reader(
        lines, delimiter=separator, quotechar='"' if quoted else None, skipinitialspace=True, strict=True
    )
    line = 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise DragomanError(
            f'{path}, line {line}: cannot be read as a row ({error}). A cell that starts with " must end '
            'with one, and have each " inside it doubled. A TSV file needs no quoting.'
        ) from error


def _quotes_cells(text: str) -> bool:
    """Whether tab-separated text was quoted by a spreadsheet, rather than holding quotation marks."""
    if '"' not in text:
        return False
    cells, rest = _QUOTED_CELL.findall(text), _QUOTED_CELL.sub("", text)
    if '"' in rest:
        return False
    needed_quotes = any('""' in cell[1:-1] or ("\n" in cell and "\t" not in cell) for cell in cells)
    return needed_quotes or not any(map(str.isalpha, rest))


def _separator(path: Path, lines: list[str], direction: Direction) -> str:
    """The one that reveals a header, or else the one that cuts the most rows alike."""
    samples: dict[str, list[list[str]]] = {separator: [] for separator in _SEPARATORS}
    for separator, sample in samples.items():
        with suppress(DragomanError):
            for _, cells in islice(_rows(path, lines, separator), _ROWS_SAMPLED):
                sample.append(cells)
        if find_header(path, sample[:_ROWS_ABOVE_HEADER], direction):
            return separator
    agreement = {separator: _rows_alike(sample) for separator, sample in samples.items()}
    # Sentences are full of commas, but a tab in most rows is no accident.
    if 2 * agreement["\t"] >= max(len(samples["\t"]), 1):
        return "\t"
    best = [separator for separator in _SEPARATORS if agreement[separator] == max(agreement.values())]
    if len(best) > 1 and max(agreement.values()):
        raise DragomanError(
            f"{path}: its columns may be separated by {best[0]!r} or by {best[1]!r}. "
            f"Add a header such as {direction.source}{best[1]}{direction.target} to show which."
        )
    return best[0] if len(best) == 1 else "," if format_of(path) == ".csv" else "\t"


def _rows_alike(rows: Iterable[list[str]]) -> int:
    return max(Counter(len(cells) for cells in rows if len(cells) > 1).values(), default=0)


def _refuse_overflow(path: Path, rows: list[Row], named: int) -> None:
    """A stray separator inside a text shifts the cells after it, which must not pass unseen."""
    wider = [line for line, cells in rows if len(cells) > named]
    if wider:
        raise DragomanError(
            f"{path}, line {wider[0]}: more cells than the header has names. "
            "Name every column, and put quotation marks around text that holds the separator."
        )
