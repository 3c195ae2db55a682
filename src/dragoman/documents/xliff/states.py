"""Marking where a translation came from, in XLIFF's own attributes and in those of Trados and memoQ."""

from collections.abc import Iterable, Sequence

from lxml import etree

from dragoman.documents.outcomes import combine, write_note
from dragoman.documents.passages import Outcome
from dragoman.documents.xliff.merge import add_notes, notes_of
from dragoman.documents.xml import sibling_tag
from dragoman.formats.xliff_segments import MEMOQ, OUR_SUBSTATE, Segment, is_our_note, segments_of
from dragoman.formats.xml import Element, local_name


def mark_segment(segment: Segment, outcome: Outcome | None) -> None:
    """Set a segment's own marks: those of XLIFF 2, whose state before review is `translated`, or those of Trados."""
    stored = outcome if outcome and outcome.is_stored else None
    if local_name(segment.parent) == "segment":
        substate = OUR_SUBSTATE
        if stored:
            kind = "exact-match" if stored.similarity == 100 else "fuzzy-match"
            substate = f"dragoman:{kind}" if stored.is_final else f"dragoman:{kind}-needs-review"
        segment.parent.attrib.update({"state": "translated", "subState": substate})
    elif (marks := segment.trados_marks) is not None:
        etree.strip_attributes(marks, "percent", "text-match")
        level = "Translated" if stored and stored.is_final else "Draft"
        marks.attrib.update({"conf": level, "origin": "tm" if stored else "mt", "origin-system": "dragoman"})
        if stored:
            marks.set("percent", str(stored.similarity))


def mark_unit(unit: Element, outcomes: Sequence[Outcome | None], *, has_other_translations: bool) -> None:
    """Set the state of a unit of XLIFF 1, which all its segments share."""
    whole = combine(list(filter(None, outcomes))) if all(outcomes) else None
    stored = whole if whole and whole.is_stored else None
    is_final = all(outcome and outcome.is_final for outcome in outcomes) and not has_other_translations
    target = unit.find("{*}target")
    target.set("state", "translated" if is_final else "needs-review-translation")
    if not has_other_translations:
        qualifier = "leveraged-mt" if not stored else "exact-match" if stored.similarity == 100 else "fuzzy-match"
        target.set("state-qualifier", qualifier)
    if _is_memoq(unit):
        unit.set(f"{MEMOQ}status", "PreTranslated" if stored else "MachineTranslated")
        if stored:
            unit.set(f"{MEMOQ}percent", str(stored.similarity))


def mark_reviewed(unit: Element, segment: Segment, *, is_whole_unit: bool) -> None:
    """Mark a segment as one that a person has reviewed. In XLIFF 1 only Trados can say so of a part of a unit."""
    if local_name(unit) == "unit":
        segment.parent.set("state", "reviewed")
        segment.parent.attrib.pop("subState", None)
    if segment.trados_marks is not None:
        segment.trados_marks.attrib.update({"conf": "Translated", "origin": "interactive"})
        etree.strip_attributes(segment.trados_marks, "origin-system", "percent")
    if local_name(unit) != "unit" and is_whole_unit:
        target = unit.find("{*}target")
        target.set("state", "translated")
        target.attrib.pop("state-qualifier", None)
        if _is_memoq(unit):
            unit.set(f"{MEMOQ}status", "ManuallyConfirmed")
    if all(part.is_finished for part in segments_of(unit)):
        leave_notes(unit, ())


def leave_notes(unit: Element, outcomes: Iterable[Outcome]) -> None:
    """Replace our note on a unit by one with a line for each outcome, or by none."""
    for note in filter(is_our_note, notes_of(unit)):
        holder = note.getparent()
        holder.remove(note)
        if local_name(holder) == "notes" and not len(holder):
            unit.remove(holder)
    if text := "\n".join(map(write_note, outcomes)):
        note = etree.Element(sibling_tag(unit, "note"))
        note.set("category" if local_name(unit) == "unit" else "from", "dragoman")
        note.text = text
        add_notes(unit, [note])


def _is_memoq(unit: Element) -> bool:
    return MEMOQ.strip("{}") in unit.nsmap.values()
