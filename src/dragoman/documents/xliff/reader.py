"""XLIFF 1.x and 2.x as documents: segments that lack a translation get one, and all others stay as they are."""

import codecs
import copy
import hashlib
from collections.abc import Callable, Sequence
from typing import NamedTuple

from lxml import etree

from dragoman.documents.catalogues.messages import MessageReader
from dragoman.documents.outcomes import combine
from dragoman.documents.passages import Outcome, ParsedDocument, Passage, SourceFile
from dragoman.documents.xliff.checks import (
    check_target_languages,
    declare_target_language,
    declared_languages,
    parse_existing,
    parse_input,
)
from dragoman.documents.xliff.merge import merge_translations
from dragoman.documents.xliff.states import leave_notes, mark_reviewed, mark_segment, mark_unit
from dragoman.documents.xliff.text import Render, UnitReader, write_parts
from dragoman.documents.xml import serialize, sibling_tag
from dragoman.formats.inline_codes import visible_text
from dragoman.formats.xliff_segments import (
    Segment,
    Status,
    key_of,
    original_data_of,
    segment_markers,
    segments_of,
    sources_of,
    units_in,
)
from dragoman.formats.xml import XML_SPACE, Element, inherited_attribute, local_name


class _Task(NamedTuple):
    """A segment to fill, with its position among those of its unit."""

    position: int
    segment: Segment
    render: Render
    passages: Sequence[Passage]

    @property
    def outcome(self) -> Outcome | None:
        """How it was translated, once it has been."""
        return combine([outcome for passage in self.passages for outcome in passage.outcomes])


def read_xliff(source: SourceFile) -> ParsedDocument:
    """Read an XLIFF file, and merge into it the translations of any file that its output would replace."""
    root = parse_input(source)
    existing = parse_existing(source, root)
    existing_digest = None
    merged_units = set[Element]()
    if existing is not None:
        existing_digest = _digest(existing)
        declare_target_language(root, next(declared_languages(existing, "target"), source.direction.target))
        merged_units = merge_translations(root, existing)
    messages = MessageReader(source)
    tasks = {}
    for unit in units_in(root):
        if unit_tasks := _read_unit(unit, messages, keeps_copies=unit in merged_units):
            tasks[unit] = unit_tasks
            check_target_languages(unit, source.direction, str(source.path))

    def write() -> bytes:
        if not tasks and existing_digest is None:
            return source.content
        for unit, unit_tasks in tasks.items():
            _fill_unit(unit, unit_tasks)
        declare_target_language(root, source.direction.target)
        if source.existing and existing_digest is not None and _digest(root) == existing_digest:
            return source.existing
        byte_order_mark = codecs.BOM_UTF8 if source.content.startswith(codecs.BOM_UTF8) else b""
        return byte_order_mark + serialize(root, source.content).removeprefix(byte_order_mark)

    return ParsedDocument(messages.passages, write, messages.omissions)


def _digest(root: Element) -> bytes:
    """Return a digest that is equal for two trees which differ only in how they were spelt."""
    digest = hashlib.sha256()
    for element in root.iter():
        attributes = sorted(element.attrib.items()) if local_name(element) else []
        digest.update(repr((local_name(element), attributes, element.text, element.tail, len(element))).encode())
    return digest.digest()


def _read_unit(unit: Element, messages: MessageReader, *, keeps_copies: bool) -> list[_Task]:
    """List the segments of `unit` to fill. With `keeps_copies`, a copy of the source that has no state stays."""
    segments = segments_of(unit)
    to_fill = {
        segment.source: (position, segment)
        for position, segment in enumerate(segments)
        if segment.is_untranslated
        and not segment.is_locked
        and not (keeps_copies and segment.status is Status.UNSTATED and not segment.is_blank)
    }
    if not to_fill:
        return []
    reader = UnitReader(
        messages, original_data_of(unit), is_translatable=inherited_attribute(unit, "translate") != "no"
    )
    is_version_2 = local_name(unit) == "unit"
    sources = sources_of(unit) if is_version_2 else [segment.source for segment in segments]
    tasks = []
    for source in sources:
        if source not in to_fill:
            reader.skip(source)
            continue
        with messages.message(key_of(unit), source.sourceline) as passages:
            if render := reader.read(source):
                tasks.append(_Task(*to_fill[source], render, passages))
    return tasks


def _fill_unit(unit: Element, tasks: list[_Task]) -> None:
    """Write the translations, and mark where they came from."""
    outcomes = [task.outcome for task in tasks]
    if local_name(unit) == "unit":
        for task, outcome in zip(tasks, outcomes, strict=True):
            write_parts(task.render(), _target_beside(task.segment.source), needs_unique_ids=True)
            mark_segment(task.segment, outcome)
    else:
        segments = segments_of(unit)
        has_other_translations = any(not segment.is_untranslated for segment in segments)
        places = _make_targets(unit, segments)
        for task, outcome in zip(tasks, outcomes, strict=True):
            write_parts(task.render(), places[task.position], needs_unique_ids=False)
            mark_segment(task.segment, outcome)
        mark_unit(unit, outcomes, has_other_translations=has_other_translations)
    leave_notes(unit, filter(None, outcomes))


def write_reviewed(unit: Element, position: int, spell: Callable[[Element], None]) -> None:
    """Have `spell` fill the target of one of a unit's segments, and mark that as a person's."""
    segments = segments_of(unit)
    is_version_2 = local_name(unit) == "unit"
    spell(_target_beside(segments[position].source) if is_version_2 else _make_targets(unit, segments)[position])
    mark_reviewed(unit, segments[position], is_whole_unit=len(segments) == 1)


def _make_targets(unit: Element, segments: list[Segment]) -> list[Element]:
    """Return the place of each segment's translation in a unit of XLIFF 1, after adding those that are missing."""
    segmented_source = unit.find("{*}seg-source")
    target = _target_beside(unit.find("{*}source") if segmented_source is None else segmented_source)
    return [target] if local_name(segments[0].source) == "source" else _target_markers(unit, target, segments)


def _target_beside(source: Element) -> Element:
    """Return the `target` that goes with a `source` or a `seg-source`, which is added if there is none."""
    parent = source.getparent()
    target = parent.find("{*}target")
    if target is None:
        target = etree.Element(sibling_tag(parent, "target"))
        previous = source.getprevious()
        source.addnext(target)
        target.tail = source.tail
        source.tail = parent.text if previous is None else previous.tail
        if spacing := source.get(XML_SPACE):
            target.set(XML_SPACE, spacing)
    return target


def _target_markers(unit: Element, target: Element, segments: list[Segment]) -> list[Element]:
    """Return the marker in `target` of each of the segments, after adding those that are missing."""
    if not segment_markers(target):
        skeleton = copy.deepcopy(unit.find("{*}seg-source"))
        target.text = skeleton.text
        target[:] = list(skeleton)
        markers = segment_markers(target)
        for marker, segment in zip(markers, segments, strict=True):
            if segment.is_locked and visible_text(marker).strip():
                write_parts([], marker, needs_unique_ids=False)
        return markers
    markers = []
    for segment in segments:
        marker = segment.target
        if marker is None:
            marker = etree.Element(segment.source.tag, segment.source.attrib)
            if markers:
                markers[-1].addnext(marker)
                marker.tail = markers[-1].tail
                markers[-1].tail = segments[len(markers) - 1].source.tail
            else:
                marker.tail = segment.source.tail
                target.insert(0, marker)
        markers.append(marker)
    return markers
