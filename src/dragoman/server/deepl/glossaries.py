"""Clients' glossaries, which are kept in SQLite so that they survive a restart."""

import csv
import io
import json
import sqlite3
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from dragoman.formats.glossaries import MAX_TERM_LENGTH
from dragoman.formats.languages import Direction
from dragoman.server.errors import Refusal, too_large
from dragoman.server.limits import Limits

Terms = dict[str, str]

_MIN_BYTES_PER_GLOSSARY = 4096  # or empty ones, each under a key of its own, would have no bound
_QUOTA_EXCEEDED = 456
_SCHEMA = """
CREATE TABLE IF NOT EXISTS glossaries (
    id TEXT PRIMARY KEY, owner TEXT, size INTEGER, revision TEXT, name TEXT, created TEXT, counts TEXT, terms TEXT
);
CREATE INDEX IF NOT EXISTS sizes_by_owner ON glossaries (owner, size);
"""


@dataclass
class GlossaryInfo:
    """All of a glossary but its terms."""

    name: str
    id: str = field(default_factory=lambda: str(uuid.uuid4()))
    created: str = field(default_factory=lambda: f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}")
    revision: str = ""
    """This differs after each change."""
    counts: dict[Direction, int] = field(default_factory=dict)
    """The number of terms in each direction."""


class GlossaryStore:
    """The store shows a glossary to its owner alone. Any thread may use it, and several servers may share its file."""

    def __init__(self, path: Path, limits: Limits) -> None:
        """The file is made when the first glossary is."""
        self._path = path
        self._limits = limits
        self._lock = threading.Lock()

    def list_all(self, owner: str) -> list[GlossaryInfo]:
        """Return the owner's glossaries, the oldest first."""
        with self._connect() as database:
            return _select(database, "owner = ? ORDER BY created", owner)

    def find(self, owner: str, glossary_id: str) -> GlossaryInfo:
        """Return a glossary without its terms."""
        with self._connect() as database:
            return _find(database, owner, glossary_id)

    def read(self, owner: str, glossary_id: str) -> dict[Direction, Terms]:
        """Return the terms of each of a glossary's directions."""
        with self._connect() as database:
            return _read_terms(database, _find(database, owner, glossary_id))

    def add(self, owner: str, name: str, dictionaries: dict[Direction, Terms]) -> GlossaryInfo:
        """Store a new glossary."""
        info = GlossaryInfo(name)
        with self._connect(writes=True) as database:
            (count,) = database.execute("SELECT count(*) FROM glossaries WHERE owner = ?", [owner]).fetchone()
            if count >= self._limits.glossaries:
                raise Refusal(_QUOTA_EXCEEDED, f"A key may have {self._limits.glossaries:,} glossaries. Delete one.")
            self._write(database, owner, info, dictionaries)
        return info

    @contextmanager
    def editing(self, owner: str, glossary_id: str) -> Iterator[tuple[GlossaryInfo, dict[Direction, Terms]]]:
        """Give a glossary and its terms to change in place. All the changes are stored, or none."""
        with self._connect(writes=True) as database:
            info = _find(database, owner, glossary_id)
            dictionaries = _read_terms(database, info)
            yield info, dictionaries
            self._write(database, owner, info, dictionaries)

    def delete(self, owner: str, glossary_id: str) -> None:
        """Delete a glossary, and overwrite its terms in the file."""
        with self._connect(writes=True) as database:
            database.execute("DELETE FROM glossaries WHERE id = ?", [_find(database, owner, glossary_id).id])

    def _write(
        self, database: sqlite3.Connection, owner: str, info: GlossaryInfo, dictionaries: dict[Direction, Terms]
    ) -> None:
        terms = _dump(dictionaries)
        size = len(terms.encode())
        if size > self._limits.glossary_bytes:
            raise too_large("bytes in a glossary", self._limits.glossary_bytes)
        size = max(size, _MIN_BYTES_PER_GLOSSARY)
        database.execute("DELETE FROM glossaries WHERE id = ?", [info.id])
        (others,) = database.execute("SELECT total(size) FROM glossaries").fetchone()
        if others + size > self._limits.stored_glossary_bytes:
            raise Refusal(_QUOTA_EXCEEDED, "The server holds as many terms as it may. Delete a glossary.")
        info.revision = uuid.uuid4().hex
        info.counts = {direction: len(entries) for direction, entries in dictionaries.items()}
        row = (info.id, owner, size, info.revision, info.name, info.created, _dump(info.counts), terms)
        database.execute("INSERT INTO glossaries VALUES (?, ?, ?, ?, ?, ?, ?, ?)", row)

    @contextmanager
    def _connect(self, *, writes: bool = False) -> Iterator[sqlite3.Connection]:
        """Give a connection inside one transaction."""
        try:
            if writes:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._path.touch(mode=0o600)
            address = self._path if self._path.exists() else ":memory:"
            with self._lock, closing(sqlite3.connect(address)) as database, database:
                database.executescript(f"PRAGMA secure_delete = ON; {_SCHEMA}")
                database.execute("BEGIN IMMEDIATE" if writes else "BEGIN")
                yield database
        except (OSError, sqlite3.Error):
            raise Refusal(503, "The server cannot use its file of glossaries. See its --glossary-store.") from None


def parse_entries(entries: str, entries_format: str) -> Terms:
    """Read a source term and its translation from each line of TSV or CSV. Further columns of CSV are ignored."""
    lines = io.StringIO(entries.removeprefix("\ufeff"), newline="")
    rows = csv.reader(lines) if entries_format == "csv" else (line.split("\t") for line in lines)
    terms: Terms = {}
    try:
        for number, row in enumerate(rows, 1):
            cells = [" ".join(cell.split()) for cell in (row[:2] if entries_format == "csv" else row)]
            if not any(cells):
                continue
            if len(cells) != 2 or not all(cells):
                separator = "a comma" if entries_format == "csv" else "a tab"
                raise Refusal(400, f"Entry {number} of the glossary is not two terms with {separator} between them.")
            if max(map(len, cells)) > MAX_TERM_LENGTH:
                raise Refusal(400, f"Entry {number} of the glossary is over the limit of {MAX_TERM_LENGTH} characters.")
            if terms.setdefault(cells[0], cells[1]) != cells[1]:
                raise Refusal(400, f"Entry {number} of the glossary gives a term a second translation. Keep one.")
    except csv.Error as error:
        raise Refusal(400, f"The entries of the glossary are not CSV: {error}.") from None
    if not terms:
        raise Refusal(400, "The glossary has no entries.")
    return terms


def format_entries(terms: Terms) -> str:
    """Return the terms as TSV."""
    return "\n".join(f"{source}\t{target}" for source, target in terms.items())


def _select(database: sqlite3.Connection, condition: str, *values: str) -> list[GlossaryInfo]:
    rows = database.execute(f"SELECT name, id, created, revision, counts FROM glossaries WHERE {condition}", values)
    return [
        GlossaryInfo(name, glossary_id, created, revision, _load(counts))
        for name, glossary_id, created, revision, counts in rows
    ]


def _find(database: sqlite3.Connection, owner: str, glossary_id: str) -> GlossaryInfo:
    if found := _select(database, "owner = ? AND id = ?", owner, glossary_id):
        return found[0]
    raise Refusal(404, "There is no such glossary.")


def _read_terms(database: sqlite3.Connection, info: GlossaryInfo) -> dict[Direction, Terms]:
    (terms,) = database.execute("SELECT terms FROM glossaries WHERE id = ?", [info.id]).fetchone()
    return _load(terms)


def _dump(by_direction: Mapping[Direction, Any]) -> str:
    rows = [(direction.source, direction.target, value) for direction, value in by_direction.items()]
    return json.dumps(rows, ensure_ascii=False, separators=(",", ":"))


def _load(stored: str) -> dict[Direction, Any]:
    return {Direction(source, target): value for source, target, value in json.loads(stored)}
