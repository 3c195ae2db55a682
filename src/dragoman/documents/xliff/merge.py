"""Merging the work in an earlier XLIFF translation into a new version of its source file."""

import hashlib
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import count
from typing import NamedTuple

from lxml import etree

from dragoman.documents.xml import sibling_tag
from dragoman.formats.inline_codes import visible_text
from dragoman.formats.xliff_segments import Segment, original_data_of, segments_of, sources_of, units_in
from dragoman.formats.xml import Element, local_name

OBSOLETE_GROUP = "dragoman-obsolete"
"""The id of the group that keeps the units whose source has changed or gone."""

_NAME_ATTRIBUTES = "resname", "name"
_WORKFLOW_ATTRIBUTES = {"approved", "phase-name"}
_ANNOTATIONS = {"mrk", "sm", "em", ""}


class _Unit(NamedTuple):
    """A unit, with all that may identify it in another version of the file."""

    element: Element
    file: str
    id: str | None
    name: str | None
    source: bytes
    """A digest of the source's text and codes, regardless of how it is segmented, annotated or indented."""


_MATCHING_KEYS: list[Callable[[_Unit], Hashable]] = [
    lambda unit: (unit.source, unit.file, unit.name, unit.id),
    lambda unit: unit.name and (unit.source, unit.file, unit.name),
    lambda unit: (unit.source, unit.file, unit.id),
    lambda unit: (unit.source, unit.name, unit.id),  # the file has been renamed
    lambda unit: (unit.source, unit.file),  # ids that count the units shift when one is added
    lambda unit: unit.source,
]
"""What two units must share to be the same, the strictest first."""


def merge_translations(root: Element, existing: Element) -> set[Element]:
    """Move the translations, states and notes of `existing` into `root`.

    A unit with the same source takes the place of the new one. Any other that holds work is kept as obsolete.
    Returns the moved units whose targets are not from the new file.
    """
    old_units = _list_units(existing)
    new_units = _list_units(root)
    matches = _match(new_units, old_units)
    matched = set(matches.values())
    leftovers = [unit for unit in old_units if unit.element not in matched and _holds_work(unit.element)]
    files = _pair_files(root, existing)
    obsolete: defaultdict[Element, list[Element]] = defaultdict(list)
    for unit in leftovers:
        obsolete[files[next(unit.element.iterancestors("{*}file"))]].append(unit.element)
    _keep_outside_units(root, existing, files)

    previous_versions = {(unit.file, unit.name or unit.id): unit.element for unit in reversed(leftovers)}
    moved = set()
    for unit in new_units:
        old = matches.get(unit.element)
        if old is None:
            if (previous := previous_versions.pop((unit.file, unit.name or unit.id), None)) is not None:
                _note_previous_version(unit.element, previous)
        elif _supersedes(unit.element, old):
            _note_previous_version(unit.element, old)
            add_notes(unit.element, notes_of(old))
        else:
            if all(segment.is_blank for segment in segments_of(unit.element)):
                moved.add(old)
            _replace_unit(unit.element, old)
    for file, units in obsolete.items():
        _keep_as_obsolete(file, units)
    return moved


def _list_units(root: Element) -> list[_Unit]:
    return [
        _Unit(unit, _name_of_file(file), unit.get("id"), unit.get("resname") or unit.get("name"), _source_digest(unit))
        for file in root.iterchildren("{*}file")
        for unit in units_in(file)
    ]


def _name_of_file(file: Element) -> str:
    return file.get("original") or file.get("id") or ""


def _source_digest(unit: Element) -> bytes:
    original_data = original_data_of(unit)

    def spell(element: Element) -> Iterator[str]:
        yield element.text or ""
        for child in element:
            name = local_name(child)
            data = original_data.get(child.get("dataRef") or child.get("dataRefStart") or "")
            ends = ("", "") if name in _ANNOTATIONS else (f"\0{name} {child.get('id')} {data}\0", "\0/\0")
            yield from (ends[0], *(spell(child) if name else ()), ends[1], child.tail or "")

    spelling = "".join(piece for source in sources_of(unit) for piece in spell(source))
    return hashlib.sha256(" ".join(spelling.split()).encode()).digest()


def _match(new_units: list[_Unit], old_units: list[_Unit]) -> dict[Element, Element]:
    """Return the old unit of each new one that has one. No old unit serves twice."""
    matches: dict[Element, Element] = {}
    for key_of in _MATCHING_KEYS:
        matched = set(matches.values())
        candidates: defaultdict[Hashable, deque[Element]] = defaultdict(deque)
        for unit in old_units:
            if unit.element not in matched and (key := key_of(unit)):
                candidates[key].append(unit.element)
        for unit in new_units:
            if unit.element not in matches and (queue := candidates.get(key_of(unit))):
                matches[unit.element] = queue.popleft()
    return matches


def _supersedes(new: Element, old: Element) -> bool:
    """Tell whether the new file brings a person's translation or lock for a unit that only a machine has touched."""
    old_segments = segments_of(old)
    if any(map(_is_by_a_person, old_segments)):
        return False
    return any(map(_is_by_a_person, segments_of(new)))


def _is_by_a_person(segment: Segment) -> bool:
    return segment.is_locked or not (segment.is_untranslated or segment.is_unreviewed_machine_output)


def _holds_work(unit: Element) -> bool:
    has_translation = any(not segment.is_blank for segment in segments_of(unit))
    return has_translation or bool(notes_of(unit)) or unit.find("{*}alt-trans") is not None


def _replace_unit(new: Element, old: Element) -> None:
    """Put `old` in the place of `new`, with what the new file says about the source: its id, context and notes."""
    for name, value in new.attrib.items():
        is_workflow = name in _WORKFLOW_ATTRIBUTES or name.startswith("{")
        if not is_workflow or name not in old.attrib:
            old.set(name, value)
    for name in {"id", *_NAME_ATTRIBUTES} - set(new.attrib):
        old.attrib.pop(name, None)
    for child_name in ("{*}source", "{*}context-group"):
        _replace_all(old, old.findall(child_name), new.findall(child_name))
    locations = [[note for note in notes_of(unit) if note.get("category") == "location"] for unit in (old, new)]
    if locations[0]:
        _replace_all(locations[0][0].getparent(), *locations)
    add_notes(old, notes_of(new))
    old.tail = new.tail
    new.getparent().replace(new, old)


def _replace_all(parent: Element, outdated: list[Element], current: list[Element]) -> None:
    """Put the elements `current` where the children `outdated` of `parent` stand, unless there are none."""
    if not current:
        return
    if not outdated:
        _insert_annotations(parent, current)
        return
    for element in current:
        outdated[0].addprevious(element)
    current[-1].tail = outdated[-1].tail
    for element in outdated:
        parent.remove(element)


def notes_of(holder: Element) -> list[Element]:
    """List the notes of a unit, a group or a file."""
    containers = [holder, *holder.iterchildren("{*}notes", "{*}header")]
    return [note for container in containers for note in container.iterchildren("{*}note")]


def add_notes(holder: Element, notes: Iterable[Element]) -> None:
    """Move to a unit, a group or a file those of `notes` whose text it lacks."""
    present = notes_of(holder)
    texts = {note.text for note in present}
    missing = [note for note in notes if note.text not in texts]
    if not missing:
        return
    ids = {note.get("id") for note in present}
    for note in missing:
        if note.get("id") in ids:
            note.attrib.pop("id", None)
        ids.add(note.get("id"))
    container = holder
    if holder.getroottree().getroot().get("version", "1").startswith("2"):
        container = _child(holder, "notes", before=("originalData", "segment", "ignorable", "unit", "group"))
    elif local_name(holder) == "file":
        container = _child(holder, "header", before=("body",))
    _insert_annotations(container, missing)


def _insert_annotations(parent: Element, annotations: list[Element]) -> None:
    """Insert notes or contexts where the schema has them: after a unit's target, and before a group's units."""
    names = ("source", "seg-source", "target", "skl", "phase-group", "context-group", "note")
    earlier = [child for child in parent if local_name(child) in names]
    position = parent.index(earlier[-1]) + 1 if earlier else 0
    parent[position:position] = annotations


def _child(parent: Element, name: str, before: tuple[str, ...]) -> Element:
    """Return the child called `name`. If there is none, it is added ahead of the children named in `before`."""
    child = parent.find(f"{{*}}{name}")
    if child is None:
        child = etree.Element(sibling_tag(parent, name))
        later = (position for position, sibling in enumerate(parent) if local_name(sibling) in before)
        parent.insert(next(later, len(parent)), child)
    return child


def _note_previous_version(unit: Element, previous: Element) -> None:
    """Show the reviewer of a unit what its source was before, and how that was translated."""
    segments = [segment for segment in segments_of(previous) if not segment.is_blank]
    if segments:
        sources = " ".join(visible_text(segment.source) for segment in segments)
        targets = " ".join(visible_text(segment.target) for segment in segments)
        note = etree.Element(sibling_tag(unit, "note"))
        note.set("category" if local_name(unit) == "unit" else "from", "dragoman")
        note.text = f"Previous source: {sources}\nPrevious translation: {targets}"
        add_notes(unit, [note])


def _pair_files(root: Element, existing: Element) -> dict[Element, Element]:
    """Return the new `file` for each old one: that of its name, or else the last."""
    new_files = root.findall("{*}file")
    by_name = {_name_of_file(file): file for file in reversed(new_files)}
    return {file: by_name.get(_name_of_file(file), new_files[-1]) for file in existing.iterchildren("{*}file")}


def _keep_outside_units(root: Element, existing: Element, files: dict[Element, Element]) -> None:
    """Keep the notes of files and groups, and the phases, comments and revisions that units refer to."""
    groups = {file: dict(_identify_groups(file)) for file in set(files.values())}
    notes: defaultdict[Element, list[Element]] = defaultdict(list)
    for old_file, new_file in files.items():
        notes[new_file] += notes_of(old_file)
        for identity, group in _identify_groups(old_file):
            notes[groups[new_file].get(identity, new_file)] += notes_of(group)
        phases = old_file.find("{*}header/{*}phase-group")
        if phases is not None:
            _keep_phases(_child(new_file, "header", before=("body",)), phases)
    for holder, old_notes in notes.items():
        add_notes(holder, old_notes)
    if (definitions := existing.find("{*}doc-info")) is not None:  # Trados's
        if (outdated := root.find("{*}doc-info")) is not None:
            root.remove(outdated)
        root.insert(0, definitions)


def _identify_groups(file: Element) -> Iterator[tuple[str | int, Element]]:
    for position, group in enumerate(file.iter("{*}group")):
        yield group.get("id") or group.get("resname") or position, group


def _keep_phases(header: Element, phases: Element) -> None:
    current = header.find("{*}phase-group")
    if current is None:
        header.insert(len(header.findall("{*}skl")), phases)
        return
    names = {phase.get("phase-name") for phase in current}
    current.extend([phase for phase in phases if phase.get("phase-name") not in names])


def _keep_as_obsolete(file: Element, units: list[Element]) -> None:
    """Move `units` into a group that is not to be translated, under ids and names that no current unit has."""
    body = file if local_name(units[0]) == "unit" else _child(file, "body", before=())
    group = next((group for group in body.iterchildren("{*}group") if group.get("id") == OBSOLETE_GROUP), None)
    if group is None:
        group = etree.SubElement(body, sibling_tag(body, "group"), id=OBSOLETE_GROUP, translate="no")
        group.text = "\n"
        group.tail = "\n"
    for attribute in ("id", *_NAME_ATTRIBUTES):
        taken = {unit.get(attribute) for unit in units_in(file)}
        numbers = count(1)
        for unit in units:
            if value := unit.get(attribute):
                while unit.get(attribute) in taken:
                    unit.set(attribute, f"{value}-obsolete-{next(numbers)}")
                taken.add(unit.get(attribute))
    for unit in units:
        unit.attrib.pop("translate", None)
        unit.tail = "\n"
        group.append(unit)
