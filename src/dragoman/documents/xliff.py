"""XLIFF 1.x and 2.x. A unit that has a translation is left alone."""

import copy
import logging
import re
from collections.abc import Iterator

from lxml import etree

from dragoman.core.errors import DragomanError
from dragoman.documents.passages import Draft, Kind, Mark, Part, Passage, Source, line_break
from dragoman.documents.trees import append_text, name_of, parse, serialize, sibling_tag
from dragoman.formats.languages import distance
from dragoman.formats.xliff import UNTRANSLATED_STATES, inherited
from dragoman.formats.xml import XML_SPACE, Element, plain_text

logger = logging.getLogger(__name__)

_CONTAINERS = {"g", "pc", "mrk"}
_OPENERS, _CLOSERS = {"bpt", "bx", "sc", "sm"}, {"ept", "ex", "ec", "em"}


def read_xliff(source: Source) -> Draft:
    root, target = parse(source.content, source.path), source.direction.target
    if name_of(root) != "xliff":
        raise DragomanError(f"{source.path} is XML, but not XLIFF. Export it again as XLIFF 1.2 or 2.0.")
    is_first_version = not root.get("version", "1").startswith("2")
    holders, attribute = (root.findall("{*}file"), "target-language") if is_first_version else ([root], "trgLang")
    for language in {holder.get(attribute) for holder in holders}:
        if language and distance(language, target) is None:
            logger.warning(f"{source.path} says that its targets are in {language}, and the model writes {target}.")
    units = [
        (unit, own)
        for unit in root.iter("{*}trans-unit", "{*}segment")
        if (own := _text_to_translate(unit)) is not None
    ]
    passages = [Passage(_read(text, inherited(text, XML_SPACE) == "preserve")) for _, text in units]

    def write() -> bytes:
        for (unit, text), passage in zip(units, passages, strict=True):
            _write(passage.parts, made := _new_target(unit, text))
            if is_first_version:
                made.attrib.update({"state": "needs-review-translation", "state-qualifier": "leveraged-mt"})
            else:  # the state before "reviewed"
                unit.attrib.update({"state": "translated", "subState": "dragoman:needs-review"})
        for holder in holders:
            holder.set(attribute, holder.get(attribute) or target)
        return serialize(root, source.content) if units else source.content

    return Draft(passages, write)


def _text_to_translate(unit: Element) -> Element | None:
    source, target = unit.find("{*}source"), unit.find("{*}target")
    if source is None or inherited(unit, "translate") == "no" or not plain_text(source).strip():
        return None
    if target is not None and (written := plain_text(target).strip()):
        is_a_copy = (
            target.get("state", unit.get("state")) in UNTRANSLATED_STATES and written == plain_text(source).strip()
        )
        if not is_a_copy:
            return None
    segmented = unit.find("{*}seg-source")
    return source if segmented is None else segmented


def _new_target(unit: Element, text: Element) -> Element:
    """Empty, and in its place."""
    if (target := unit.find("{*}target")) is None:
        target, before = etree.Element(sibling_tag(unit, "target")), text.getprevious()
        text.addnext(target)
        target.tail, text.tail = text.tail, unit.text if before is None else before.tail
        target.attrib.update({name: value for name, value in text.attrib.items() if name == XML_SPACE})
    target.text, target[:] = None, []
    return target


def _read(element: Element, keeps_lines: bool) -> Iterator[Part]:
    yield from _text(element.text, keeps_lines)
    for child in element:
        name = name_of(child)
        key = child.get("startRef") or child.get("rid") or child.get("id") if name else None
        if name in _CONTAINERS and child.get("translate") != "no" and child.get("mtype") != "protected":
            edge = [Mark(Kind.EDGE, None)] * (child.get("mtype") == "seg")
            inner = _read(child, keeps_lines)
            yield from (*edge, Mark(Kind.OPEN, child, child), *inner, Mark(Kind.CLOSE, child, child), *edge)
        elif name in _OPENERS | _CLOSERS:
            yield Mark(Kind.OPEN if name in _OPENERS else Kind.CLOSE, child, key)
        elif name and (child.get("ctype") == "lb" or child.get("subType") == "xlf:lb"):
            yield line_break(child, child.tail or "")
        else:
            yield Mark(Kind.POINT if name in ("", "it") else Kind.WORD, child)
        yield from _text(child.tail, keeps_lines)


def _text(text: str | None, keeps_lines: bool) -> list[Part]:
    pieces = re.split(r"(\n\s*)", text or "") if keeps_lines else [text or ""]
    return [line_break(piece, pieces[at + 1]) if at % 2 else piece for at, piece in enumerate(pieces)]


def _write(parts: list[Part], target: Element) -> None:
    parents = [target]
    for part in parts:
        if isinstance(part, str) or isinstance(part.data, str):
            append_text(parents[-1], part if isinstance(part, str) else part.data)
        elif part.data is None:
            continue
        elif name_of(part.data) in _CONTAINERS and part.kind is Kind.CLOSE:
            parents.pop()
        elif name_of(part.data) in _CONTAINERS and part.kind is Kind.OPEN:
            parents.append(etree.SubElement(parents[-1], part.data.tag, part.data.attrib))
        else:
            parents[-1].append(code := copy.deepcopy(part.data))
            code.tail = None
