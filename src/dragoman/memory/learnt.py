"""The pairs that a model has learnt since its training, in an SQLite database that several processes may share."""

import hashlib
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from dragoman.core.corpus import Unit
from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage
from dragoman.formats.languages import Direction
from dragoman.memory.records import Record, Records, decode_unit, encode_unit, text_key, with_tags_split
from dragoman.memory.store import TranslationMemory

_SCHEMA_VERSION = 1
_SCHEMA = (
    """CREATE TABLE batches (batch INTEGER PRIMARY KEY AUTOINCREMENT, time TEXT DEFAULT CURRENT_TIMESTAMP,
        forgets INTEGER NOT NULL, is_inherited INTEGER NOT NULL)""",
    # A unit's sentences have its `unit` too, which is what is deleted by.
    """CREATE TABLE records (id INTEGER PRIMARY KEY AUTOINCREMENT, direction TEXT NOT NULL, unit TEXT NOT NULL,
        source BLOB, target BLOB, details BLOB, probes BLOB, words BLOB, is_whole INTEGER, batch INTEGER)""",
    "CREATE INDEX by_unit ON records (unit)",
    f"PRAGMA user_version = {_SCHEMA_VERSION}",
)
_FIELDS = ", ".join(Record._fields)
_SECONDS_TO_WAIT = 120  # for another process that is writing
_MAX_RECENT_RECORDS = 2000  # these are indexed anew at each change, and the others only when they join them
_REMEDY = "Restore it from a copy, or move it away to go on without the learnt pairs."


class LearntPairs:
    """The learnt pairs of one direction of a model. Each change is a transaction, so it is seen whole or not at all."""

    def __init__(self, path: Path | None, direction: Direction, label: str = "") -> None:
        """Without a `path`, the pairs last as long as this object. `label` tells a model's directions apart."""
        self.path = path
        self.direction = direction
        self._label = label
        self._in_memory = None if path else sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self._lock = threading.RLock()
        self._memories: tuple[TranslationMemory, ...] = ()
        self._seen: tuple[int, str | None] = 0, None
        """The last batch that the memories hold, and its time."""

    def add(self, units: Iterable[Unit], *, is_inherited: bool = False) -> int:
        """Store the units that have both sides, as one batch, and return how many those are."""
        complete = [with_tags_split(unit) for unit in units if unit.source.strip() and unit.target.strip()]
        rows = [
            (self._label, digest, *record[:-1])
            for unit, digest in zip(complete, map(_digest, complete), strict=True)
            for record in encode_unit(unit, self.direction)
        ]
        if rows:
            with self._writing() as database:
                batch = database.execute("INSERT INTO batches (forgets, is_inherited) VALUES (0, ?)", [is_inherited])
                insert = f"INSERT INTO records (direction, unit, {_FIELDS}) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)"
                database.executemany(insert, ((*row, batch.lastrowid) for row in rows))
        return len(complete)

    def remove(self, units: Iterable[Unit]) -> int:
        """Erase whatever was learnt with the source and the target of a unit, and return how many such there were."""
        digests = {_digest(with_tags_split(unit)) for unit in units}
        if self.path and not self.path.exists():
            return 0
        with self._writing() as database:
            delete = "DELETE FROM records WHERE unit = ? AND direction = ?"
            count = sum(database.execute(delete, [digest, self._label]).rowcount > 0 for digest in digests)
            if count:
                database.execute("INSERT INTO batches (forgets, is_inherited) VALUES (1, 0)")
        return count

    def units(self, *, only_inherited: bool = False) -> list[Unit]:
        """Return the units that no later batch has corrected, the oldest first."""
        select = """SELECT source, target, details, batch FROM records JOIN batches USING (batch)
            WHERE direction = ? AND is_whole AND is_inherited >= ? ORDER BY id DESC"""
        kept: dict[Unit, None] = {}
        latest_batches: dict[tuple[str, str], int] = {}
        with self._reading() as database:
            rows = database.execute(select, [self._label, only_inherited]) if database else ()
            for source, target, details, batch in rows:
                unit = decode_unit(source.decode(), target.decode(), details)
                text = text_key(unit.source)
                latest = latest_batches.setdefault((text, unit.context.key or ""), batch)
                if batch >= max(latest, latest_batches.get((text, ""), 0)):  # one without a key corrects all
                    kept[unit] = None
        return list(reversed(kept))

    def memories(self) -> tuple[TranslationMemory, ...]:
        """Return the pairs as they now are, in a few memories, the later first. It is one object until they change."""
        with self._lock, self._reading() as database:
            last_batch, _ = self._seen
            select = "SELECT batch, time, forgets FROM batches WHERE batch >= ? ORDER BY batch"
            batches = database.execute(select, [last_batch]).fetchall() if database else []
            is_same_file = not last_batch or (bool(batches) and batches[0][:2] == self._seen)
            if not is_same_file or any(forgets for batch, _, forgets in batches if batch > last_batch):
                self._memories = ()
                self._seen = 0, None
                batches = database.execute(select, [0]).fetchall() if database else []
            if database and batches and batches[-1][:2] != self._seen:
                # The rows of a batch are consecutive, so the search for them need not read the earlier ones.
                first = "coalesce((SELECT id FROM records WHERE batch <= :seen ORDER BY id DESC LIMIT 1), 0)"
                select = f"SELECT {_FIELDS} FROM records WHERE id > {first} AND direction = :label ORDER BY id"
                added = Records.of(database.execute(select, {"seen": self._seen[0], "label": self._label}))
                self._memories = _extended(self._memories, added)
                self._seen = batches[-1][:2]
            return self._memories

    @contextmanager
    def _reading(self) -> Iterator[sqlite3.Connection | None]:
        """Give the database within a transaction, or None if nothing was ever learnt."""
        if self.path and not self.path.exists():
            yield None
            return
        with (
            explain_damage(self.path or Path(), sqlite3.Error, AttributeError, remedy=_REMEDY),
            self._transaction("BEGIN") as database,
        ):
            yield database if self._has_schema(database) else None

    @contextmanager
    def _writing(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._transaction("BEGIN IMMEDIATE") as database:
                for statement in () if self._has_schema(database) else _SCHEMA:
                    database.execute(statement)
                yield database
        except sqlite3.Error as error:
            raise DragomanError(
                f"Cannot write {self.path}: {error}. Nothing was changed. Make the folder writable and free some "
                "space, or learn in a copy with -o."
            ) from error

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sqlite3.Connection]:
        if self._in_memory:
            with self._lock, self._in_memory:
                self._in_memory.execute(begin)
                yield self._in_memory
            return
        with closing(sqlite3.connect(str(self.path), _SECONDS_TO_WAIT, isolation_level=None)) as database, database:
            database.execute("PRAGMA trusted_schema = OFF")
            database.execute(
                "PRAGMA synchronous = EXTRA"
            )  # the folder too, or a power cut could bring the journal back
            database.execute("PRAGMA secure_delete = ON")
            database.execute(begin)
            yield database

    def _has_schema(self, database: sqlite3.Connection) -> bool:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > _SCHEMA_VERSION:
            raise DragomanError(f"{self.path} was written by a newer dragoman. Upgrade dragoman.")
        return bool(version)


def copy_learnt(path: Path, copy: Path) -> None:
    """Copy a database of learnt pairs as it is at one moment, whoever is writing to it."""
    with (
        explain_damage(path, sqlite3.Error, remedy=_REMEDY),
        closing(sqlite3.connect(path, _SECONDS_TO_WAIT)) as original,
        closing(sqlite3.connect(copy)) as duplicate,
    ):
        original.backup(duplicate)


def _digest(unit: Unit) -> str:
    return hashlib.sha256("\0".join(map(text_key, unit[:2])).encode()).hexdigest()[:24]


def _extended(memories: Sequence[TranslationMemory], added: Records) -> tuple[TranslationMemory, ...]:
    """Join `added` to the recent memory, and that to the old one once it has grown large."""
    if not added:
        return tuple(memories)
    older = list(memories)
    while older and (len(older[0].records) < _MAX_RECENT_RECORDS or len(added) >= _MAX_RECENT_RECORDS):
        added = older.pop(0).records + added
    return TranslationMemory(added), *older
