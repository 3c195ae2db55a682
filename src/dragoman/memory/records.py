"""Translation units as a memory holds them: in flat arrays, with the hashes by which they are found."""

import json
import re
import zlib
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from dragoman.core.arrays import require_dtype_and_shape, require_offsets
from dragoman.core.corpus import Context, Pair, Unit
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.formats.languages import Direction, base_language
from dragoman.formats.tags import split_tags
from dragoman.memory.index import hash_words
from dragoman.memory.repair import skeleton_of
from dragoman.text.characters import has_letters, normalize
from dragoman.text.sentences import split_sentences

INNER_STOP = re.compile(r"[.!?।؟]\W*\s|[。！？].|\S\s*[\n\t]\s*\S")
"""A text without this is one sentence."""


class Record(NamedTuple):
    """One unit, or one sentence of a unit."""

    source: bytes
    target: bytes
    details: bytes
    """The context and the tags as JSON, or nothing."""
    probes: bytes
    """The int32 hashes of `list_probes`."""
    words: bytes
    """The int32 hashes of the source's words."""
    is_whole: bool
    """False for a sentence that was cut out of a unit."""
    batch: int
    """A later batch corrects an earlier one."""


_DTYPES = {"source": np.uint8, "target": np.uint8, "details": np.uint8, "probes": np.int32, "words": np.int32}


@dataclass(frozen=True, eq=False)
class Records:
    """A sequence of records, with an array for each field. It loads at once, and is far smaller than strings."""

    columns: Mapping[str, Ragged]
    is_whole: Array
    batches: Array

    @classmethod
    def of(cls, records: Iterable[Sequence[bytes | int]]) -> Self:
        """Pack `records`, each of which has the fields of a `Record`."""
        contents = [bytearray() for _ in _DTYPES]
        offsets = [array("q", [0]) for _ in _DTYPES]
        numbers = array("q")
        for record in records:
            for content, ends, value in zip(contents, offsets, record, strict=False):
                content += value  # type: ignore[arg-type]
                ends.append(len(content))
            numbers.extend(record[len(_DTYPES) :])  # type: ignore[arg-type]
        columns = {
            name: Ragged(np.frombuffer(content, dtype), np.frombuffer(ends, np.int64) // np.dtype(dtype).itemsize)
            for (name, dtype), content, ends in zip(_DTYPES.items(), contents, offsets, strict=True)
        }
        is_whole, batches = np.frombuffer(numbers, np.int64).reshape(-1, 2).T
        return cls(columns, is_whole.astype(np.uint8), batches.astype(np.int32))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Array]) -> Self:
        """Take the arrays that `arrays` gave. Raise ValueError if they are damaged."""
        is_whole = arrays["is_whole"]
        require_dtype_and_shape(is_whole, np.uint8, None)
        columns = {name: Ragged(arrays[name], arrays[f"{name}_offsets"]) for name in _DTYPES}
        for name, column in columns.items():
            require_dtype_and_shape(column.values, _DTYPES[name], None)
            require_dtype_and_shape(column.offsets, np.int64, len(is_whole) + 1)
            require_offsets(column.offsets, len(column.values))
        return cls(columns, is_whole, np.zeros(len(is_whole), np.int32))

    def arrays(self) -> dict[str, Array]:
        """Return the arrays to store, for records of one batch."""
        values = {name: column.values for name, column in self.columns.items()}
        offsets = {f"{name}_offsets": column.offsets for name, column in self.columns.items()}
        return values | offsets | {"is_whole": self.is_whole}

    def __add__(self, other: "Records") -> "Records":
        columns = {name: Ragged.concatenate([column, other.columns[name]]) for name, column in self.columns.items()}
        return Records(columns, np.append(self.is_whole, other.is_whole), np.append(self.batches, other.batches))

    def __len__(self) -> int:
        return len(self.is_whole)

    def pair(self, row: int) -> Pair:
        """Return the plain texts of a row."""
        source, target = (self.columns[name][row].tobytes().decode(errors="replace") for name in ("source", "target"))
        return source, target

    def unit(self, row: int) -> Unit:
        """Return all that a row holds."""
        return decode_unit(*self.pair(row), self.columns["details"][row].tobytes())


def decode_unit(source: str, target: str, details: bytes) -> Unit:
    """Return the unit of a record's texts and details."""
    return Unit.from_plain(source, target, *json.loads(details)) if details else Unit(source, target)


def with_tags_split(unit: Unit) -> Unit:
    """Return a unit whose tags are apart from its texts, also if they were spelt there, as a catalogue has them."""
    if unit.source_tags or unit.target_tags or "</" not in unit.source:
        return unit
    source, source_tags = split_tags(unit.source)
    target, target_tags = split_tags(unit.target)
    return Unit(source, target, unit.context, source_tags, target_tags) if source_tags and source.strip() else unit


def encode_unit(unit: Unit, direction: Direction) -> Iterator[Record]:
    """Yield a record for each of a unit's sentences, if it has several, and then that of the whole."""
    sentences = split_pair(unit[:2], direction)
    for sentence in sentences if len(sentences) > 1 else ():
        yield _encode(Unit(*sentence), is_whole=False)
    yield _encode(unit, is_whole=True)


def _encode(unit: Unit, *, is_whole: bool) -> Record:
    key = text_key(unit.source)
    probes = list_probes(key, unit.context, len(unit.source_tags))
    del probes[is_whole]
    has_details = unit.context != Context() or unit.source_tags or unit.target_tags
    return Record(
        unit.source.encode(),
        unit.target.encode(),
        json.dumps(unit[2:], ensure_ascii=False, separators=(",", ":")).encode() if has_details else b"",
        array("i", probes).tobytes(),
        array("i", hash_words(key)).tobytes(),
        is_whole,
        batch=0,
    )


def list_probes(key: str, context: Context, tag_count: int) -> list[int]:
    """Return the hashes under which a source is stored and looked for. The first two are of its `text_key` alone.

    They are for a whole unit and for a sentence of one. A common source has too many units to read them all, so each
    part of the context leads straight to its own.
    """
    skeleton = skeleton_of(key)
    parts = {"key": context.key, "before": context.before or None, "after": context.after or None}
    parts["tags"] = str(tag_count) if tag_count else None
    texts = [key, f".{key}", f"~{skeleton}"]
    texts += (f"{name} {part}\0{skeleton}" for name, part in parts.items() if part is not None)
    if context.before and context.after:
        texts.append(f"{context.before}\0{context.after}\0{skeleton}")
    return [zlib.crc32(text.encode(errors="replace")) >> 2 for text in texts]


def text_key(text: str) -> str:
    """Return what is the same for texts that differ only in their spacing or composition."""
    return normalize(text).strip()


def split_pair(pair: Pair, direction: Direction) -> list[Pair]:
    """Return the sentence pairs of a pair that has equally many sentences on both sides, and otherwise the pair."""
    if not all(map(INNER_STOP.search, pair)):
        return [pair]
    sources, targets = (
        [sentence.strip() for sentence in split_sentences(text, base_language(language)) if has_letters(sentence)]
        for text, language in zip(pair, (direction.source, direction.target), strict=True)
    )
    return list(zip(sources, targets, strict=True)) if len(sources) == len(targets) > 1 else [pair]
