"""Which columns of a table hold the source, the target, and the status of a term."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from dragoman.core.errors import DragomanError
from dragoman.formats.languages import Direction, OtherLanguagesError, is_language_code, language_distance, names_of

Row = tuple[int, list[str]]
"""The line that a row starts on, and its cells up to the last filled one."""

_SOURCE_NAMES = {"source", "src", "original", "msgid", "input"}
_TARGET_NAMES = {"target", "tgt", "trg", "translation", "translated", "msgstr", "reference", "output"}
_FILLERS = {"text", "sentence", "segment", "string", "term"}
_STATUS_NAME = re.compile(
    r"(?:administrative|term|usage|approval)?[\s_-]?status|(?<![a-z])(?:usage|state)(?![a-z])"
    r"|(?:(?<![a-z])is[\s_]?)?(?P<flag>forbidden|deprecated|prohibited|preferred)"
)
_LONGEST_NAME = 40
_RANK_BY_NAME = 1000  # after any distance between two codes
_RANK_BY_ROLE = 1001


def find_header(path: Path, rows: Sequence[list[str]], direction: Direction) -> tuple[int, tuple[int, int]] | None:
    """Return which of `rows` is the header, and the columns that it gives to the source and the target."""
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
    """Tell whether `columns` were found by names such as Source and Target, which fit any languages."""
    tags = direction.source, direction.target
    named = (_columns_named([header[column]], tag, set(), direction) for column, tag in zip(columns, tags, strict=True))
    return not any(named)


def status_columns(header: list[str], columns: tuple[int, int], direction: Direction) -> dict[int, str]:
    """Return the columns that rate a glossary's target terms, each as `status` or as a flag such as `forbidden`.

    A column may name its language or its side. Of several with one name, the first after the target's is the target's.
    """
    _, target_column = columns
    by_name: dict[str, int] = {}
    for column in sorted(range(len(header)), key=lambda column: column <= target_column):
        name = header[column].casefold()
        match = _STATUS_NAME.search(name)
        if match is None:
            continue
        qualifier = (name[: match.start()] + name[match.end() :]).strip(" _-:()[]?")
        if qualifier in ("", "term") or _columns_named([qualifier], direction.target, _TARGET_NAMES, direction):
            by_name.setdefault(name, column)
    matches = {column: _STATUS_NAME.search(name) for name, column in by_name.items()}
    return {column: match["flag"] or "status" for column, match in matches.items() if match}


def text_columns(path: Path, rows: Sequence[Row], direction: Direction) -> tuple[int, int]:
    """Return the two columns of a table without a header that hold more than numbers."""
    if rows:
        _refuse_other_header(path, rows[0][1], direction)
    first_lines = _first_lines_with_text(rows)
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


def _first_lines_with_text(rows: Iterable[Row]) -> dict[int, int]:
    first_lines: dict[int, int] = {}
    for line, cells in rows:
        for column, cell in enumerate(cells):
            if column not in first_lines and any(map(str.isalpha, cell)):
                first_lines[column] = line
    return first_lines


def _columns_named(cells: list[str], tag: str, roles: set[str], direction: Direction) -> list[int]:
    """List the columns whose names fit best: by code, then by the language's name, then by role."""
    language_names = names_of(tag, direction)
    ranks = {}
    for column, cell in enumerate(cells):
        name = cell.casefold()
        # "de_status" would pass for a variant of German.
        if not 0 < len(name) <= _LONGEST_NAME or (name != tag.casefold() and _STATUS_NAME.search(name)):
            continue
        words = set(re.split(r"[\s_:()\[\]-]+", name)) - _FILLERS - {""}
        unqualified = re.sub(r"\s*\(.*\)", "", name)  # "English (US)"
        subject = " ".join(words - _SOURCE_NAMES - _TARGET_NAMES)  # "Source (en)", "text_de"
        if (code_distance := language_distance(tag, cell)) is not None:
            ranks[column] = code_distance
        elif {unqualified, subject} & language_names or (subject and language_distance(tag, subject) is not None):
            ranks[column] = _RANK_BY_NAME
        elif words & roles and not subject:
            ranks[column] = _RANK_BY_ROLE
    best_rank = min(ranks.values(), default=None)
    return [column for column, rank in ranks.items() if rank == best_rank]


def _refuse_other_header(path: Path, cells: list[str], direction: Direction) -> None:
    """Refuse a first row such as `en,fr` or `English,French`, which is a header, though not the one asked for."""
    filled = [cell for cell in cells if cell]
    codes = [cell for cell in filled if re.fullmatch(r"[A-Za-z]{2}([-_]\w+)?", cell) and is_language_code(cell)]
    sources = _columns_named(filled, direction.source, set(), direction)
    targets = _columns_named(filled, direction.target, set(), direction)
    names_one_language = len(sources) + len(targets) == 1 and all(len(cell.split()) == 1 for cell in filled)
    names_other_codes = len(set(codes)) > 1 and not any(map(str.istitle, codes))
    if len(filled) > 1 and (names_one_language or names_other_codes):
        raise OtherLanguagesError(path, direction, filled)
