"""The segments of an XLIFF 1.x or 2.x unit, and what the file says of their translations.

Trados (sdlxliff), memoQ (mqxliff) and Phrase (mxliff) keep their own marks, which outrank XLIFF's `state`.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple

from dragoman.core.version import NOTE_PREFIX
from dragoman.formats.inline_codes import visible_text
from dragoman.formats.xml import Element, local_name

UNIT_NAMES = "trans-unit", "unit"
MEMOQ = "{MQXliff}"
OUR_SUBSTATE = "dragoman:needs-review"

_TRADOS = "{http://sdl.com/FileTypes/SdlXliff/1.0}"
_PHRASE = "{http://www.memsource.com/mxlf/2.0}"
_MACHINE_ORIGIN = re.compile(r"(?<![a-z])n?mt(?![a-z])|machine|automated.?translation", re.IGNORECASE)
_UNFINISHED_DETAIL = re.compile("needs-review|fuzzy|rejected|suggestion", re.IGNORECASE)


class Status(Enum):
    """How far a translation has come."""

    UNSTATED = "the file does not say"
    INITIAL = "nobody has begun it, though a tool may have copied the source"
    DRAFT = "it awaits a person's work or review"
    TRANSLATED = "its translator has finished"
    CONFIRMED = "its translator has confirmed it in an editor, even if it is blank"
    APPROVED = "a reviewer has accepted it"


_XLIFF_STATES = {
    **dict.fromkeys(["new", "needs-translation", "initial"], Status.INITIAL),
    **dict.fromkeys(["translated", "x-translated"], Status.TRANSLATED),
    **dict.fromkeys(["reviewed", "signed-off", "final", "x-reviewed", "x-approved"], Status.APPROVED),
}
_TRADOS_LEVELS = {
    "Unspecified": Status.INITIAL,
    "Translated": Status.CONFIRMED,
    **dict.fromkeys(["ApprovedTranslation", "ApprovedSignOff"], Status.APPROVED),
}
_MEMOQ_STATUSES = {
    "NotStarted": Status.INITIAL,
    "ManuallyConfirmed": Status.CONFIRMED,
    **dict.fromkeys(["Reviewer1Confirmed", "Reviewer2Confirmed", "Proofread"], Status.APPROVED),
}


class Segment(NamedTuple):
    """A source and its translation: a `segment` of XLIFF 2, a `trans-unit`, or one `mrk` of a segmented one."""

    parent: Element
    """The `trans-unit` or the `segment`."""
    source: Element
    target: Element | None
    trados_marks: Element | None = None
    """The `sdl:seg` that holds the segment's lock, confirmation level and origin."""

    @property
    def status(self) -> Status:
        """How far the translation has come, by the marks of the tool that wrote the file."""
        if self.trados_marks is not None:
            return _TRADOS_LEVELS.get(self.trados_marks.get("conf", "Unspecified"), Status.DRAFT)
        if status := self.parent.get(f"{MEMOQ}status"):
            return _MEMOQ_STATUSES.get(status, Status.DRAFT)
        if level := self.parent.get(f"{_PHRASE}confirmed"):
            return Status.INITIAL if level == "0" else Status.CONFIRMED
        if self.parent.get("approved") == "yes":
            return Status.APPROVED
        if state := self._state_holder.get("state"):
            return _XLIFF_STATES.get(state, Status.DRAFT)
        return Status.DRAFT if self.parent.get("approved") == "no" else Status.UNSTATED

    @property
    def is_locked(self) -> bool:
        """Whether the target must stay as it is, even if it is empty."""
        locks = [self.parent.get(f"{MEMOQ}locked"), self.parent.get(f"{_PHRASE}locked")]
        if self.trados_marks is not None:
            locks.append(self.trados_marks.get("locked"))
        return (
            any(lock in ("locked", "true", "1") for lock in locks)
            or self.status in (Status.CONFIRMED, Status.APPROVED)
            or self.parent.get("approved") == "yes"
            or _XLIFF_STATES.get(self._state_holder.get("state", "")) is Status.APPROVED
        )

    @property
    def is_blank(self) -> bool:
        """Whether the target has no text, not even text that somebody has struck out."""
        return self.target is None or not visible_text(self.target, with_deletions=True).strip()

    @property
    def is_copy(self) -> bool:
        """Whether the target has the source's text, and either the source's codes in their order or none."""
        if self.target is None or _codes_in(self.target) not in ([], _codes_in(self.source)):
            return False
        return visible_text(self.target, with_deletions=True).split() == visible_text(self.source).split()

    @property
    def is_untranslated(self) -> bool:
        """Whether the target is blank or an initial copy. In XLIFF 2, a segment without a state is initial."""
        if self.is_blank:
            return True
        status = self.status
        is_initial = status is Status.INITIAL or (status is Status.UNSTATED and local_name(self.parent) == "segment")
        return is_initial and self.is_copy

    @property
    def is_unreviewed_machine_output(self) -> bool:
        """Whether a machine wrote the translation, and no reviewer has accepted it."""
        if self.trados_marks is not None:
            origin = self.trados_marks.get("origin", "")
        elif status := self.parent.get(f"{MEMOQ}status"):
            origin = status
        else:
            origin = self._state_detail
        is_machine_output = origin == OUR_SUBSTATE or is_machine_origin(origin)
        # We leave XLIFF 1 in need of review. An editor then changes the state, and keeps the qualifier.
        is_reviewed = self.status is Status.TRANSLATED and any(map(is_our_note, self.parent.iterchildren("{*}note")))
        return is_machine_output and self.status is not Status.APPROVED and not is_reviewed

    @property
    def is_finished(self) -> bool:
        """Whether the translation is done, as far as the file says."""
        status = self.status
        if status in (Status.UNSTATED, Status.TRANSLATED):
            return not _UNFINISHED_DETAIL.search(self._state_detail)
        return status in (Status.CONFIRMED, Status.APPROVED)

    @property
    def _state_holder(self) -> Element:
        """In XLIFF 1 the `target` has the state of all its segments, and in XLIFF 2 the `segment` has its own."""
        if local_name(self.parent) == "segment":
            return self.parent
        target = self.target
        while target is not None and local_name(target) != "target":
            target = target.getparent()
        if target is None:
            target = self.parent.find("{*}target")
        return self.parent if target is None else target

    @property
    def _state_detail(self) -> str:
        holder = self._state_holder
        return holder.get("state-qualifier") or holder.get("subState") or ""


def units_in(element: Element) -> Iterator[Element]:
    """Yield the units in a tree, a file or a group, in order."""
    for child in element:
        name = local_name(child)
        if name in UNIT_NAMES:
            yield child
        elif name in ("file", "body", "group", "bin-unit"):
            yield from units_in(child)


def key_of(unit: Element) -> str | None:
    """Return the name of a unit's message. Its id will not do, since many tools merely count the units."""
    return unit.get("resname") or unit.get("name")


def sources_of(unit: Element) -> list[Element]:
    """List the `source` elements of a unit in order, with those of what lies between the segments in XLIFF 2."""
    holders = [unit, *unit.iterchildren("{*}segment", "{*}ignorable")]
    return [source for holder in holders for source in holder.iterchildren("{*}source")]


def segments_of(unit: Element) -> list[Segment]:
    """List the segments of a `trans-unit` or a `unit`, in order."""
    if local_name(unit) == "unit":
        return [
            Segment(segment, source, segment.find("{*}target"))
            for segment in unit.iterchildren("{*}segment")
            if (source := segment.find("{*}source")) is not None
        ]
    source = unit.find("{*}source")
    if source is None:
        return []
    target = unit.find("{*}target")
    trados_marks = {marks.get("id"): marks for marks in unit.iter(f"{_TRADOS}seg")}
    source_markers = segment_markers(unit.find("{*}seg-source"))
    target_markers: defaultdict[str | None, deque[Element]] = defaultdict(deque)
    for marker in segment_markers(target):
        target_markers[marker.get("mid")].append(marker)
    whole = Segment(unit, source, target, next(iter(trados_marks.values()), None))
    if not source_markers or not (target_markers or whole.is_untranslated):
        return [whole]
    segments = []
    for marker in source_markers:
        # Trados calls the halves of a split segment "1 a" and "1 b", and escapes the space in a marker's id.
        trados_id = marker.get("mid", "").replace("_x0020_", " ")
        counterparts = target_markers[marker.get("mid")]
        counterpart = counterparts.popleft() if counterparts else None
        segments.append(Segment(unit, marker, counterpart, trados_marks.get(trados_id)))
    return segments


def segment_markers(element: Element | None) -> list[Element]:
    """List the markers that cut a `seg-source` or a `target` of XLIFF 1 into segments."""
    if element is None or not len(element):
        return []
    return [marker for marker in element.iter("{*}mrk") if marker.get("mtype") == "seg"]


def original_data_of(unit: Element) -> dict[str, str]:
    """Return the content of the inline codes of an XLIFF 2 unit, by id."""
    return {
        data.get("id", ""): "".join(data.itertext())
        for holder in unit.iterchildren("{*}originalData")
        for data in holder.iterchildren("{*}data")
    }


def _codes_in(text: Element) -> list[tuple[str, str | None]]:
    """List the names and ids of the inline elements in `text`, without the markers that XLIFF 1 tools add."""
    return [(local_name(code), code.get("id")) for code in text.iterdescendants("{*}*") if not code.get("mtype")]


def is_our_note(note: Element) -> bool:
    """Tell whether a note is dragoman's, on where a translation came from."""
    return (note.text or "").startswith(NOTE_PREFIX)


def is_machine_origin(origin: str) -> bool:
    """Tell whether a tool's name for where a translation came from, such as `mt`, means machine translation."""
    return bool(_MACHINE_ORIGIN.search(origin))
