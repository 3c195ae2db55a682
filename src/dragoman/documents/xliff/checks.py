"""Parsing an XLIFF document, and refusing one whose size, version or languages do not fit."""

from collections.abc import Iterator

from lxml import etree

from dragoman.core.errors import DragomanError
from dragoman.documents.catalogues.messages import MAX_MESSAGE_LENGTH
from dragoman.documents.passages import SourceFile
from dragoman.formats.languages import Direction, base_language, covers_language, is_language_code, language_distance
from dragoman.formats.xliff_segments import sources_of, units_in
from dragoman.formats.xml import XML_LANG, Element, local_name, parse_tree

MAX_SOURCES_AND_CODES = 250_000
"""The most `source` elements and inline elements within them. Each takes thousands of bytes to translate."""

_UNDECLARED = {"und", "x-default"}


def parse_input(source: SourceFile) -> Element:
    """Parse the XLIFF file to translate, which must be in the model's languages."""
    name = str(source.path)
    root = _parse(source.content, name)
    _check_languages(root, source.direction, name)
    return root


def parse_existing(source: SourceFile, root: Element) -> Element | None:
    """Parse the file at the output's place, if there is one to merge. It must be of the same kind as `root`."""
    if not source.existing or source.existing == source.content:
        return None
    name = f"The existing output for {source.path}"
    try:
        existing = _parse(source.existing, name)
        if existing.tag != root.tag or _major_version(existing) != _major_version(root):
            raise DragomanError(
                f"{name} is {_describe(existing)}, and cannot be merged with {_describe(root)}. Convert it."
            )
        _check_languages(existing, source.direction, name)
        if next(declared_languages(existing, "target"), None) is None:
            for unit in units_in(existing):
                check_target_languages(unit, source.direction, name)
    except DragomanError as error:
        raise DragomanError(f"{error.message} Or name another output, or remove the existing one.") from error
    return existing


def declared_languages(root: Element, side: str) -> Iterator[str]:
    """Yield the languages that a document declares for its `source` or its `target` side."""
    holders, attribute = _language_holders(root, side)
    languages = (holder.get(attribute) for holder in holders)
    return (language for language in languages if language and language not in _UNDECLARED)


def declare_target_language(root: Element, language: str) -> None:
    """Name the target language wherever a document leaves it open."""
    holders, attribute = _language_holders(root, "target")
    for holder in holders:
        if not holder.get(attribute) or holder.get(attribute) in _UNDECLARED:
            holder.set(attribute, language)


def check_target_languages(unit: Element, direction: Direction, name: str) -> None:
    """Refuse a unit with a target whose own `xml:lang` is not the language that the model writes."""
    for holder in (unit, *unit.iterchildren("{*}segment")):
        for target in holder.iterchildren("{*}target"):
            _check_language(target.get(XML_LANG), "target", direction, f"{name}, line {target.sourceline},")


def _parse(content: bytes, name: str) -> Element:
    root = parse_tree(content, name)
    if local_name(root) != "xliff" or _major_version(root) not in ("1", "2") or root.find("{*}file") is None:
        raise DragomanError(f"{name} is XML, but not XLIFF 1.x or 2.x with a <file>. Export it again as XLIFF.")
    _check_size(root, name)
    return root


def _check_size(root: Element, name: str) -> None:
    count = 0
    for unit in units_in(root):
        sources = [*sources_of(unit), *unit.iterchildren("{*}seg-source")]
        count += max(1, sum(1 for source in sources for _ in source.iter()))
        if count > MAX_SOURCES_AND_CODES:
            raise DragomanError(
                f"{name} is over the limit of {MAX_SOURCES_AND_CODES:,} sources and inline codes. Split it."
            )
        if any(sum(map(len, source.itertext())) > MAX_MESSAGE_LENGTH for source in sources):
            raise DragomanError(
                f"{name}, line {unit.sourceline}: a source is over the limit of {MAX_MESSAGE_LENGTH:,} characters. "
                "Split it."
            )


def _major_version(root: Element) -> str:
    return root.get("version", "1").partition(".")[0]


def _describe(root: Element) -> str:
    return f"XLIFF {root.get('version', '1')} ({etree.QName(root).namespace or 'no namespace'})"


def _language_holders(root: Element, side: str) -> tuple[list[Element], str]:
    """Return the elements that declare the language of a side, and their attribute for it."""
    if _major_version(root) == "1":
        return root.findall("{*}file"), f"{side}-language"
    return [root], "srcLang" if side == "source" else "trgLang"


def _check_languages(root: Element, direction: Direction, name: str) -> None:
    for side in ("source", "target"):
        for declared in declared_languages(root, side):
            _check_language(declared, side, direction, name)


def _check_language(declared: str | None, side: str, direction: Direction, place: str) -> None:
    """A model reads any variety of its source language, and one with labels of its own fits any file."""
    language = direction.source if side == "source" else direction.target
    if not declared or not is_language_code(language):
        return
    fits = (
        covers_language(base_language(language), declared)
        if side == "source"
        else language_distance(declared, language) is not None
    )
    if not fits:
        raise DragomanError(
            f"{place} declares the {side} language {declared}, but the model translates {direction}. "
            "Use a model for the file's languages, or correct the declaration."
        )
