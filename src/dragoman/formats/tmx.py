"""TMX translation memories, versions 1.1 to 1.4."""

import re
from collections.abc import Iterable
from pathlib import Path

from lxml import etree

from dragoman.core.corpus import Corpus, Pair
from dragoman.core.version import __version__
from dragoman.formats.inline_codes import pair_texts
from dragoman.formats.languages import Direction, OtherLanguagesError
from dragoman.formats.xliff_segments import is_machine_origin
from dragoman.formats.xml import XML_LANG, Element, stream_records

_MACHINE_AUTHOR = "MT!"  # by a convention of Trados that other tools follow
_ORIGIN_PROPERTIES = {"origin", "x-origin"}
_UNFINISHED_LEVELS = {"Draft", "RejectedTranslation", "RejectedSignOff"}
_APPROVED_LEVELS = {"ApprovedTranslation", "ApprovedSignOff"}
_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def read_tmx(path: Path, direction: Direction) -> Corpus:
    """Read a pair from each unit that has both languages, unless it is marked as a draft or as a machine's."""
    corpus = Corpus(str(path))
    languages = set[str]()
    picked = set[tuple[str, str]]()
    for unit in stream_records(path, "tu"):
        segments = _segments_by_language(unit)
        languages.update(segments)
        tags = direction.pick(segments)
        if tags is None:
            corpus.skip("not in both languages", unit.sourceline)
            continue
        picked.add(tags)
        source, target = (segments[tag] for tag in tags)
        if reason := _reason_to_skip([unit, source.getparent(), target.getparent()]):
            corpus.skip(reason, unit.sourceline)
        else:
            corpus.add(*pair_texts(source, target, {}), unit.sourceline)
    if not picked:
        raise OtherLanguagesError(path, direction, languages)
    narrowed = direction.in_one_script(picked)
    return corpus if narrowed == direction else read_tmx(path, narrowed)


def format_tmx(pairs: Iterable[Pair], direction: Direction) -> bytes:
    """Return a TMX 1.4 file with a unit for each pair."""
    languages = [_NOT_XML.sub("", code).replace("_", "-") for code in (direction.source, direction.target)]
    root = etree.Element("tmx", version="1.4")
    header = {"creationtool": "dragoman", "creationtoolversion": __version__, "segtype": "sentence", "o-tmf": "none"}
    etree.SubElement(root, "header", header, adminlang="en", srclang=languages[0], datatype="plaintext")
    body = etree.SubElement(root, "body")
    for pair in pairs:
        unit = etree.SubElement(body, "tu")
        for language, text in zip(languages, pair, strict=True):
            variant = etree.SubElement(unit, "tuv", {XML_LANG: language})
            etree.SubElement(variant, "seg").text = _NOT_XML.sub(" ", text)
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)


def _segments_by_language(unit: Element) -> dict[str, Element]:
    segments: dict[str, Element] = {}
    for variant in unit.iterchildren("{*}tuv"):
        language = variant.get(XML_LANG) or variant.get("lang")
        segment = next(variant.iterchildren("{*}seg"), None)
        if language and segment is not None:
            segments.setdefault(language, segment)
    return segments


def _reason_to_skip(holders: list[Element]) -> str | None:
    """Judge a pair by the authors and the properties of its `tu` and its two `tuv`."""
    properties = {
        prop.get("type", "").lower(): (prop.text or "").strip()
        for holder in holders
        for prop in holder.iterchildren("{*}prop")
    }
    level = properties.get("x-confirmationlevel")
    if level in _APPROVED_LEVELS:
        return None
    last_authors = [holder.get("changeid") or holder.get("creationid") or "" for holder in holders]
    has_machine_author = any(author.startswith(_MACHINE_AUTHOR) for author in last_authors)
    if has_machine_author or any(is_machine_origin(properties[name]) for name in _ORIGIN_PROPERTIES & set(properties)):
        return "unreviewed machine translation"
    return "unfinished" if level in _UNFINISHED_LEVELS else None
