"""Which columns of a table hold the source and the target."""

import re
from collections.abc import Sequence
from pathlib import Path

from dragoman.core.errors import DragomanError
from dragoman.formats.languages import Direction, OtherLanguagesError, distance, is_language_code, names_of

_SOURCE_NAMES = {"source", "src", "original", "msgid", "input"}
_TARGET_NAMES = {"target", "tgt", "trg", "translation", "translated", "msgstr", "reference", "output"}
_FILLERS = {"text", "sentence", "segment", "string"}
_LONGEST_NAME = 40


def find_header(path: Path, rows: Sequence[list[str]], direction: Direction) -> tuple[int, tuple[int, int]] | None:
    """Which of `rows` is the header, and the columns that it gives to the source and the target."""
    for index, cells in enumerate(rows):
        sources = _columns_named(cells, direction.source, _SOURCE_NAMES, direction)
        targets = _columns_named(cells, direction.target, _TARGET_NAMES, direction)
        if not sources or not targets or sources == targets:
            continue
        if len(sources) > 1 or len(targets) > 1:
            rivals = [cells[column] for column in (sources if len(sources) > 1 else targets)]
            raise DragomanError(f"{path}: the columns {' and '.join(rivals)} both fit. Rename or remove one.")
        return index, (sources[0], targets[0])
    return None


def names_roles(header: list[str], columns: tuple[int, int], direction: Direction) -> bool:
    """Whether `columns` were found by names such as Source and Target, which fit any languages."""
    tags = direction.source, direction.target
    return not any(_columns_named([header[at]], tag, set(), direction) for at, tag in zip(columns, tags, strict=True))


def text_columns(path: Path, rows: Sequence[tuple[int, list[str]]], direction: Direction) -> tuple[int, int]:
    """The two columns of a table without a header that hold more than numbers."""
    if rows:
        _refuse_other_header(path, rows[0][1], direction)
    first_lines: dict[int, int] = {}
    for line, cells in rows:
        for column, cell in enumerate(cells):
            if column not in first_lines and any(map(str.isalpha, cell)):
                first_lines[column] = line
    # Any text has a comma here and there, which does not make it a table.
    if len(first_lines) < 2 or 2 * sum(len(cells) > 1 for _, cells in rows) <= len(rows):
        raise DragomanError(
            f"{path} does not have two columns of text in most rows. Separate source and target by a tab, a comma or "
            f"a semicolon, and name them {direction.source} and {direction.target} in a header row."
        )
    if len(first_lines) == 2:
        return min(first_lines), max(first_lines)
    raise DragomanError(
        f"{path}, line {sorted(first_lines.values())[2]}: more than two columns hold text, and no header says which "
        f"to use. Name them {direction.source} and {direction.target} in a header row, "
        "and put quotation marks around text that holds the separator."
    )


def _columns_named(cells: list[str], tag: str, roles: set[str], direction: Direction) -> list[int]:
    """The columns whose names fit best: by code, then by the language's name, then by role."""
    names, ranks = names_of(tag, direction), {}
    for column, cell in enumerate(cells):
        if not 0 < len(cell) <= _LONGEST_NAME:
            continue
        words = set(re.split(r"[\s_:()\[\]-]+", cell.casefold())) - _FILLERS - {""}
        unqualified = re.sub(r"\s*\(.*\)", "", cell.casefold())  # "English (US)"
        subject = " ".join(words - _SOURCE_NAMES - _TARGET_NAMES)  # "Source (en)", "text_de"
        if (apart := distance(tag, cell)) is not None:
            ranks[column] = apart
        elif unqualified in names or subject in names or (subject and distance(tag, subject) is not None):
            ranks[column] = 10
        elif words & roles and not subject:
            ranks[column] = 11
    return [column for column, rank in ranks.items() if rank == min(ranks.values())]


def _refuse_other_header(path: Path, cells: list[str], direction: Direction) -> None:
    """A first row such as `en,fr` or `English,French` is a header too, though not the one asked for."""
    filled = [cell for cell in cells if cell]
    codes = [cell for cell in filled if re.fullmatch(r"[A-Za-z]{2}([-_]\w+)?", cell) and is_language_code(cell)]
    sources = _columns_named(filled, direction.source, set(), direction)
    targets = _columns_named(filled, direction.target, set(), direction)
    one_named = len(sources) + len(targets) == 1 and all(len(cell.split()) == 1 for cell in filled)
    if len(filled) > 1 and (one_named or (len(set(codes)) > 1 and not any(map(str.istitle, codes)))):
        raise OtherLanguagesError(path, direction, filled)
