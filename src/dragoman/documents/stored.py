"""Putting stored translations into passages, with their tags where the translator set them."""

from collections.abc import Iterator, Sequence
from itertools import chain, pairwise

from dragoman.core.corpus import Context
from dragoman.core.translator import Query, Recall
from dragoman.documents.passages import Mark, MarkKind, Outcome, Part, Passage
from dragoman.documents.plain_segments import PlainSegment, has_prose
from dragoman.documents.segments import MAX_SEGMENT_CHARACTERS, MAX_SEGMENT_MARKS


class Finished(Mark):
    """An edge whose `data` is a stretch that needs no translating any more, and the outcome of that."""


def recall_passages(passages: Sequence[Passage], recall: Recall) -> None:
    """Replace each stretch that a memory holds, as a whole and with all its tags, by a `Finished` mark."""
    previous = ""
    replacements: dict[Passage, list[tuple[slice, Finished]]] = {}
    stretches = ((passage, *found) for passage in passages for found in _find_stretches(passage.parts))
    for current, following in pairwise(chain(stretches, [None])):
        assert current
        passage, place, segment = current
        context = Context.between(previous, following[2].text if following else "", passage.key)
        previous = segment.text
        parts = passage.parts[place]
        views = [segment]
        if any(isinstance(part, Mark) and part.unfolded for part in parts):
            unfolded = PlainSegment(_unfold(parts))
            # An edge that is left would be lost in the plain text, and code alone is nothing to translate.
            is_usable = has_prose(parts) and not any(map(_is_edge, parts))
            views = [unfolded, segment] if is_usable else [unfolded]
        if finished := next(filter(None, (_recall_segment(view, context, recall) for view in views)), None):
            replacements.setdefault(passage, []).append((place, finished))
    for passage, finished_stretches in replacements.items():
        parts = []
        done = 0
        for place, finished in finished_stretches:
            parts += [*passage.parts[done : place.start], finished]
            done = place.stop
        passage.parts = parts + passage.parts[done:]


def _find_stretches(parts: list[Part]) -> Iterator[tuple[slice, PlainSegment]]:
    """Yield what stands between the edges that no translator would have crossed, if it is text of a usual size."""
    edges = (
        index for index, part in enumerate(parts) if isinstance(part, Mark) and _is_edge(part) and not part.unfolded
    )
    for before, end in pairwise(chain([-1], edges, [len(parts)])):
        stretch = parts[before + 1 : end]
        length = sum(len(part) for part in stretch if isinstance(part, str))
        has_text = any(isinstance(piece, str) and piece.strip() for piece in _unfold(stretch))
        if has_text and length <= MAX_SEGMENT_CHARACTERS and len(stretch) <= MAX_SEGMENT_MARKS:
            yield slice(before + 1, end), PlainSegment(stretch)


def _unfold(parts: Sequence[Part]) -> list[Part]:
    """Return the parts with the tags and the text that a mark stands for in its place."""
    return [piece for part in parts for piece in getattr(part, "unfolded", ()) or [part]]


def _is_edge(part: Part) -> bool:
    return isinstance(part, Mark) and part.kind is MarkKind.EDGE


def _recall_segment(segment: PlainSegment, context: Context, recall: Recall) -> Finished | None:
    """Return the stored translation of a segment, if it tells where each of the marks goes."""
    tags = [(position, mark) for position, mark in segment.marks if mark.kind in (MarkKind.OPEN, MarkKind.CLOSE)]
    recalled = recall(Query(segment.text, context, tuple(position for position, _ in tags)))
    if not recalled or not segment.has_each_placeholder(recalled.translation.text):
        return None
    text = recalled.translation.text
    placed = [(tag.position, tags[origin][1]) for tag, origin in zip(recalled.tags, recalled.tag_origins, strict=True)]
    placed_marks = {mark for _, mark in placed}
    others = [(position, mark) for position, mark in segment.marks if mark not in placed_marks]
    if any(0 < position < len(segment.text) for position, _ in others):
        return None
    leading = [(0, mark) for position, mark in others if position == 0]
    trailing = [(len(text), mark) for position, mark in others if position]
    parts = segment.assemble(text, [*leading, *placed, *trailing])
    return Finished(MarkKind.EDGE, (parts, Outcome.of(segment.text, recalled.translation, is_final=recalled.is_final)))
