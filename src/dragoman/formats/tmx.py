"""TMX translation memories, versions 1.1 to 1.4."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from lxml import etree

from dragoman.core.corpus import Corpus, Tags, Unit
from dragoman.core.version import __version__
from dragoman.formats.inline_codes import read_unit
from dragoman.formats.languages import Direction, OtherLanguagesError
from dragoman.formats.tags import pair_tags, trace_tags
from dragoman.formats.xliff_segments import is_machine_origin
from dragoman.formats.xml import NOT_IN_XML, XML_LANG, Element, stream_records

_KEY_PROPERTIES = ("x-context", "id")  # those of the Translate Toolkit and of OmegaT
_MACHINE_AUTHOR = "MT!"  # by a convention of Trados that other tools follow
_ORIGIN_PROPERTIES = {"origin", "x-origin"}
_UNFINISHED_LEVELS = {"Draft", "RejectedTranslation", "RejectedSignOff"}
_APPROVED_LEVELS = {"ApprovedTranslation", "ApprovedSignOff"}


def read_tmx(path: Path, direction: Direction) -> Corpus:
    """Read a pair from each unit that has both languages, unless it is marked as a draft or as a machine's."""
    corpus = Corpus(str(path))
    languages = set[str]()
    picked = set[tuple[str, str]]()
    for unit in stream_records(path, "tu"):
        segments = segments_by_language(unit)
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
            corpus.add_unit(read_unit(source, target, {}, key_of(unit)), unit.sourceline)
    if not picked:
        raise OtherLanguagesError(path, direction, languages)
    narrowed = direction.in_one_script(picked)
    return corpus if narrowed == direction else read_tmx(path, narrowed)


def format_tmx(units: Iterable[Unit], direction: Direction) -> bytes:
    """Return a TMX 1.4 file of the units, with their keys and their tags."""
    languages = [NOT_IN_XML.sub("", code).replace("_", "-") for code in (direction.source, direction.target)]
    root = etree.Element("tmx", version="1.4")
    header = {"creationtool": "dragoman", "creationtoolversion": __version__, "segtype": "sentence", "o-tmf": "none"}
    etree.SubElement(root, "header", header, adminlang="en", srclang=languages[0], datatype="plaintext")
    body = etree.SubElement(root, "body")
    for unit in units:
        element = etree.SubElement(body, "tu")
        if unit.context.key:
            etree.SubElement(element, "prop", type=_KEY_PROPERTIES[0]).text = NOT_IN_XML.sub(" ", unit.context.key)
        source, target = (
            etree.SubElement(etree.SubElement(element, "tuv", {XML_LANG: language}), "seg") for language in languages
        )
        _fill_segment(source, unit.source, unit.source_tags, range(len(unit.source_tags)))
        _fill_segment(target, unit.target, unit.target_tags, trace_tags(unit.source_tags, unit.target_tags))
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True)


def _fill_segment(segment: Element, text: str, tags: Tags, origins: Sequence[int] | None) -> None:
    """Write a text with `bpt` and `ept` for its tags. `origins` has the index of each in the source, if known."""
    text = NOT_IN_XML.sub(" ", text)
    ends = pair_tags([tag.spelling for tag in tags]) or {}
    starts = {end: start for start, end in ends.items()}
    edges = [*(tag.position for tag in tags if ends), len(text)]
    segment.text = text[: edges[0]]
    for index, (position, spelling) in enumerate(tags if ends else ()):
        code = etree.SubElement(segment, "bpt" if index in ends else "ept", i=str(starts.get(index, index) + 1))
        if origins and index in ends:
            code.set("x", str(origins[index] + 1))
        code.text = None if spelling.strip("</>").isdigit() else NOT_IN_XML.sub(" ", spelling)
        code.tail = text[position : edges[index + 1]]


def key_of(unit: Element) -> str | None:
    """Return the key of a `tu`'s message, if it names one."""
    return next((prop.text for prop in unit.iterchildren("{*}prop") if prop.get("type") in _KEY_PROPERTIES), None)


def segments_by_language(unit: Element) -> dict[str, Element]:
    """Return the `seg` of each language of a `tu`."""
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
