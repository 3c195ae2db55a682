"""TSV and CSV files, as people and spreadsheets save them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from dragoman.core.corpus import Corpus
from dragoman.core.errors import DragomanError
from dragoman.core.spool import Spool
from dragoman.formats.columns import find_header, names_roles, text_columns
from dragoman.formats.languages import Direction
from dragoman.formats.lines import corpus_lines, format_of

Row = tuple[int, list[str]]  # the line that it starts on, and its cells up to the last filled one

_SEPARATORS = "\t,;|"
_ROWS_SAMPLED = 200
_LINES_A_BLOCK = 10_000
_ROWS_ABOVE_HEADER = 20
_QUOTED_CELL = re.compile(r'(?<![^\t\n])"(?:[^"]|"")*+"(?![^\t\n])')


def read_table(path: Path, direction: Direction, encoding: str | None) -> Corpus:
    lines = Spool(_lines(path, encoding))
    quoted = {separator: separator != "\t" or _quotes_cells(lines) for separator in _SEPARATORS}
    separator = _separator(path, lines, quoted, direction)
    rows: Sequence[Row] = Spool(_rows(path, lines, separator, quoted[separator]))
    names = None
    if header := find_header(path, [cells for _, cells in rows[:_ROWS_ABOVE_HEADER]], direction):
        index, columns = header
        names, rows = rows[index][1], rows[index + 1 :]
    else:
        rows = rows[next((index for index, (_, cells) in enumerate(rows) if sum(map(bool, cells)) > 1), 0) :]
        columns = text_columns(path, rows, direction)
    corpus = Corpus(str(path), names_languages=names is not None and not names_roles(names, columns, direction))
    for line, cells in rows:
        if names and len(cells) > len(names):  # a stray separator shifts the cells after it
            raise DragomanError(
                f"{path}, line {line}: more cells than the header has names. "
                "Name every column, and put quotation marks around text that holds the separator."
            )
        if cells != names:  # files joined end to end repeat the header
            source, target = (cells[column] if column < len(cells) else "" for column in columns)
            corpus.add(source, target, line)
    return corpus


def _lines(path: Path, encoding: str | None) -> Iterator[str]:
    for number, line in enumerate(corpus_lines(path, encoding)):
        is_hint = number == 0 and re.fullmatch(r'"?sep=."?', line)  # Excel's
        yield "\n" if is_hint else line.replace("\r", " ") + "\n"  # the csv module would end a row at a return


def _rows(path: Path, lines: Iterable[str], separator: str, quoted: bool) -> Iterator[Row]:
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


def _quotes_cells(lines: Iterable[str]) -> bool:
    """Whether tab-separated text was quoted by a spreadsheet, rather than holding quotation marks."""
    has_quotes = needed_quotes = has_bare_text = False
    for text in _blocks(lines):
        cells, rest = (_QUOTED_CELL.findall(text), _QUOTED_CELL.sub("", text)) if '"' in text else ([], text)
        if '"' in rest:
            return False
        has_quotes |= bool(cells)
        needed_quotes |= any('""' in cell[1:-1] or ("\n" in cell and "\t" not in cell) for cell in cells)
        has_bare_text = has_bare_text or any(map(str.isalpha, rest))
    return has_quotes and (needed_quotes or not has_bare_text)


def _blocks(lines: Iterable[str]) -> Iterator[str]:
    """Lines joined, and parted outside quotation marks if those are paired."""
    block, quotes = list[str](), 0
    for line in lines:
        block.append(line)
        quotes += line.count('"')
        if len(block) >= _LINES_A_BLOCK * (1 + quotes % 2):
            yield "".join(block)
            block, quotes = [], 0
    yield "".join(block)


def _separator(path: Path, lines: Sequence[str], quoted: Mapping[str, bool], direction: Direction) -> str:
    """The one that reveals a header, or else the one that cuts the most rows alike."""
    samples: dict[str, list[list[str]]] = {separator: [] for separator in _SEPARATORS}
    for separator, sample in samples.items():
        with suppress(DragomanError):
            for _, cells in islice(_rows(path, lines, separator, quoted[separator]), _ROWS_SAMPLED):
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
