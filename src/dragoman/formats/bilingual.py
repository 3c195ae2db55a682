"""Every segment of a bilingual file as a reviewer sees it: drafts and gaps too, and with its inline codes spelt."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from dragoman.core.corpus import Corpus
from dragoman.core.errors import DragomanError, require
from dragoman.formats import tmx
from dragoman.formats.catalogues import find_singular_form
from dragoman.formats.corpora import read_corpora
from dragoman.formats.inline_codes import CodeSpeller
from dragoman.formats.languages import Direction, is_language_code, language_distance
from dragoman.formats.lines import corpus_lines, format_of, read_bytes
from dragoman.formats.po import Entry, PoFile, header_fields, read_mo
from dragoman.formats.resources.bilingual import (
    languages_of,
    parse_qt,
    parse_string_catalog,
    qt_pairs,
    string_catalog_pairs,
)
from dragoman.formats.resources.files import FORMATS as RESOURCE_FORMATS
from dragoman.formats.resources.files import read_resource_pair
from dragoman.formats.xliff import XLIFF_SUFFIXES
from dragoman.formats.xliff_segments import UNIT_NAMES, is_our_note, key_of, original_data_of, segments_of
from dragoman.formats.xml import Element, inherited_attribute, stream_records

UNNAMED = Direction("source", "target")
"""The direction of a file that does not name its languages."""

_ROWS_ABOVE_HEADER = 20
SMALL_COUNT = re.compile(r"\[(?:0|zero|one|two)\]$")
"""Matches the end of the key of a plural form that may spell its count out."""
_CODE = re.compile(r"[A-Za-z]{2}(?:[-_][A-Za-z]{2,4})?")


class BilingualSegment(NamedTuple):
    """A source, with whatever translation a file has for it."""

    line: int
    source: str
    target: str
    key: str | None = None
    is_finished: bool = True
    note: str = ""
    """Our note on where the translation came from."""
    other_form: str | None = None
    """For a plural form, the message's other source, whose placeholders it may have instead."""


class BilingualFile(NamedTuple):
    """The segments of a file in one direction."""

    path: Path
    direction: Direction
    segments: list[BilingualSegment]


def read_bilingual(path: Path, source: str | None, target: str | None, encoding: str | None) -> list[BilingualFile]:
    """Read a file or the prefix of two. Languages that are not given are the file's own, and a TMX may have several."""
    suffix = format_of(path)
    if suffix in (".po", ".pot", ".mo"):
        content = read_bytes(path)
        entries = list(read_mo(content, path, 16 * len(content)) if suffix == ".mo" else PoFile(content, path))
        header = header_fields(next((entry for entry in entries if entry.is_header), None))
        direction = Direction(
            source or header.get("x-source-language") or "en", target or header.get("language") or UNNAMED.target
        )
        return [BilingualFile(path, direction, [segment for segment, _, _ in catalogue_segments(entries)])]
    if suffix in XLIFF_SUFFIXES:
        segments: list[BilingualSegment] = []
        for unit in stream_records(path, *UNIT_NAMES):
            segments += (segment for segment, _ in unit_segments(unit))
            source = source or inherited_attribute(unit, "source-language") or inherited_attribute(unit, "srcLang")
            target = target or inherited_attribute(unit, "target-language") or inherited_attribute(unit, "trgLang")
        return [BilingualFile(path, Direction(source or UNNAMED.source, target or UNNAMED.target), segments)]
    if suffix == ".tmx":
        return _read_tmx(path, source, target)
    if suffix == ".ts" and path.is_file():
        store = parse_qt(read_bytes(path), path)
        header = store.header
        direction = Direction(
            source or header.get("sourcelanguage") or "en", target or header.get("language") or UNNAMED.target
        )
        return [_as_file(path, direction, qt_pairs(store, path, direction, with_drafts=True))]
    if suffix == ".xcstrings":
        catalog = parse_string_catalog(read_bytes(path), path)
        own, *others = languages_of(catalog)
        directions = [
            Direction(source or own, language) for language in ([target] if target else others) if language != source
        ]
        return [
            _as_file(path, direction, string_catalog_pairs(catalog, path, direction, with_drafts=True))
            for direction in directions
        ]
    if suffix in RESOURCE_FORMATS:
        raise DragomanError(f"{path} holds one language. Give it after its source, as --pair SOURCE TARGET.")
    direction = Direction(source, target) if source and target else _guess_direction(path, encoding)
    return [
        BilingualFile(
            corpus.files[-1], direction, list(map(BilingualSegment, corpus.lines, *zip(*corpus.pairs, strict=True)))
        )
        for corpus in read_corpora([path], direction, encoding)
        if corpus.pairs
    ]


def read_bilingual_pair(
    paths: tuple[Path, Path], source: str | None, target: str | None, encoding: str | None
) -> BilingualFile:
    """Read a resource file and its translation."""
    for path in paths:
        require(path.suffix.lower() in RESOURCE_FORMATS, f"{path} is none of these: {' '.join(RESOURCE_FORMATS)}.")
    direction = Direction(source or UNNAMED.source, target or UNNAMED.target)
    return _as_file(paths[1], direction, read_resource_pair(*paths, direction, encoding, with_drafts=True))


def _as_file(path: Path, direction: Direction, corpus: Corpus) -> BilingualFile:
    """A form for a few things may have the placeholders of the form for many, which has the category `other`."""
    units = list(corpus.units())
    sources = {unit.context.key: unit.source for unit in units}
    segments = []
    for line, (source, target, context, *_) in zip(corpus.lines, units, strict=True):
        general_key, is_plural = SMALL_COUNT.subn("[other]", context.key or "")
        other_form = sources.get(general_key, source) if is_plural else None
        segments.append(BilingualSegment(line, source, target, context.key, other_form=other_form))
    return BilingualFile(path, direction, segments)


def catalogue_segments(entries: list[Entry]) -> Iterator[tuple[BilingualSegment, Entry, int]]:
    """Yield each form of each entry that is in use, with the entry and the form's number."""
    header = header_fields(next((entry for entry in entries if entry.is_header), None))
    singular_form = find_singular_form(header.get("plural-forms", ""))
    for number, entry in enumerate(entries, 1):
        if not entry.msgid or entry.is_obsolete or entry.is_question:
            continue
        messages = entry.messages
        for form, text in enumerate(entry.translations):
            is_plural = len(messages) > 1 and (form != singular_form or len(entry.translations) == 1)
            other_form = messages[not is_plural] if len(messages) > 1 else None
            is_finished = bool(text) and not entry.is_fuzzy
            facts = entry.memory_key(form), is_finished, entry.note, other_form
            yield BilingualSegment(entry.line or number, messages[is_plural], text, *facts), entry, form


def unit_segments(unit: Element) -> Iterator[tuple[BilingualSegment, int]]:
    """Yield each segment of an XLIFF unit that is to be translated, with its position among all of the unit's."""
    if inherited_attribute(unit, "translate") == "no":
        return
    note = "\n".join(note.text for note in unit.iter("{*}note") if is_our_note(note))
    for position, segment in enumerate(segments_of(unit)):
        if not (segment.is_locked and segment.is_blank):
            speller = CodeSpeller(original_data_of(unit))
            source = speller.text(segment.source)
            target = "" if segment.is_blank else speller.text(segment.target)
            is_finished = bool(target) and segment.is_finished and not segment.is_unreviewed_machine_output
            yield BilingualSegment(segment.source.sourceline, source, target, key_of(unit), is_finished, note), position


def _read_tmx(path: Path, source: str | None, target: str | None) -> list[BilingualFile]:
    by_direction: dict[Direction, list[BilingualSegment]] = {}
    for unit in stream_records(path, "tu"):
        segments = tmx.segments_by_language(unit)
        header = unit.getroottree().find("{*}header")
        declared = unit.get("srclang") or (None if header is None else header.get("srclang"))
        source_tag = next(_fitting(segments, source or declared), None) or (
            None if source else next(iter(segments), None)
        )
        for target_tag in _fitting(segments, target) if target else segments:
            if source_tag and target_tag != source_tag:
                speller = CodeSpeller({})
                texts = [speller.text(segments[tag]) for tag in (source_tag, target_tag)]
                segment = BilingualSegment(unit.sourceline, texts[0], texts[1], tmx.key_of(unit))
                by_direction.setdefault(Direction(source_tag, target_tag), []).append(segment)
    return [BilingualFile(path, direction, segments) for direction, segments in by_direction.items()]


def _fitting(tags: Iterable[str], language: str | None) -> Iterator[str]:
    return (tag for tag in tags if language and language_distance(language, tag) is not None)


def _guess_direction(path: Path, encoding: str | None) -> Direction:
    """Return the two languages that a table's header names. Any other file needs them to be given."""
    if not path.is_file():
        raise DragomanError(
            f"There is no file {path}. If it is the prefix of two, name their languages with --from and --to."
        )
    for line in islice(corpus_lines(path, encoding), _ROWS_ABOVE_HEADER):
        cells = [cell.strip(' "') for cell in re.split("[\t,;|]", line)]
        codes = [
            cell
            for cell in cells
            if cell.lower() not in ("id", "key") and _CODE.fullmatch(cell) and is_language_code(cell)
        ]
        if len(codes) == 2 and all(len(cell.split()) <= 1 for cell in cells):
            return Direction(*codes)
        if len(codes) > 2:
            raise DragomanError(f"{path} has columns for {', '.join(codes)}. Choose two with --from and --to.")
        if sum(map(bool, cells)) > 1:
            break
    return UNNAMED
