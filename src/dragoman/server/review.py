"""What clients are told of a translation's quality, and reviewing an uploaded bilingual file."""

import base64
from typing import Any

from dragoman.checks.files import FileChecker
from dragoman.core.translator import Translation
from dragoman.core.version import NOTE_PREFIX
from dragoman.documents.files import TranslatedDocument
from dragoman.documents.outcomes import combine, read_confidence
from dragoman.documents.review import ReviewedFile
from dragoman.formats.languages import Direction
from dragoman.server.documents import Document
from dragoman.server.errors import Refusal

MAX_REVIEWED_SEGMENTS = 50_000


def describe_translation(translation: Translation, shows_matches: bool) -> dict[str, Any]:
    """Return a translation's assessment. A match is private text, so by default only its similarity goes."""
    match = translation.match
    return {
        "confidence": translation.confidence,
        "origin": translation.origin,
        "match": match and (match._asdict() if shows_matches else {"similarity": match.similarity}),
        "warnings": translation.warnings,
    }


def describe_document(document: TranslatedDocument) -> dict[str, Any]:
    """Return the fields of `describe_translation` for all of a document's segments together."""
    whole = combine([outcome for passage in document.passages for outcome in passage.outcomes])
    return {
        "confidence": whole and whole.confidence,
        "origin": "memory" if whole and whole.is_stored else "machine",
        "match": {"similarity": whole.similarity} if whole and whole.similarity else None,
        "warnings": list(whole.warnings) if whole else [],
    }


def review_document(document: Document, direction: Direction, index: int | None, target: str | None) -> dict[str, Any]:
    """List a file's segments, the worst first. Or correct the one at `index`, and return it with the new file."""
    file = ReviewedFile(document.anonymous_path, document.content)
    if len(file.segments) > MAX_REVIEWED_SEGMENTS:
        raise Refusal(
            413, f"{document.name} is over the limit of {MAX_REVIEWED_SEGMENTS:,} segments to review. Split it."
        )
    if index is None:
        checker = FileChecker(file.segments, direction)
        segments = [_describe_segment(file, number, checker) for number in range(len(file.segments))]
        return {"segments": sorted(segments, key=_urgency)}
    if not 0 <= index < len(file.segments) or target is None:
        raise Refusal(400, f"{document.name} has no such segment, or `s` is missing.")
    file.correct(index, target)
    segment = _describe_segment(file, index, FileChecker(file.segments, direction))
    return {"segments": [segment], "file": base64.b64encode(file.spell()).decode()}


def _describe_segment(file: ReviewedFile, index: int, checker: FileChecker) -> dict[str, Any]:
    segment = file.segments[index]
    return {
        "index": index,
        "line": segment.line,
        "context": segment.key,
        "source": segment.source,
        "target": segment.target,
        "finished": segment.is_finished,
        "confidence": None if segment.is_finished else read_confidence(segment.note),
        "note": "" if segment.is_finished else segment.note.replace(NOTE_PREFIX, ""),
        "faults": [fault.message for fault in checker.check(segment)],
    }


def _urgency(segment: dict[str, Any]) -> tuple[bool, bool, int]:
    """Drafts go before finished segments, faults before none, and then the lower confidence first."""
    return segment["finished"], not segment["faults"], segment["confidence"] or 0
