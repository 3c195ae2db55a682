"""What a reviewer is told of a translated document: a note for each message, and a summary of the whole."""

import heapq
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import fmean

import regex

from dragoman.core.version import NOTE_PREFIX
from dragoman.documents.passages import Outcome
from dragoman.text.characters import SPACELESS, normalize

BANDS = {"100%": 100, "85-99%": 85, "70-84%": 70, "50-69%": 50, "no match": 0}
"""The least similarity of each band of match."""
DOUBTFUL_CONFIDENCE = 60

_WORD = regex.compile(rf"[{SPACELESS}]|[^\s{SPACELESS}]+")
_CONFIDENCE = re.compile(r", confidence (\d{1,3})\b")
_SEGMENTS_LISTED = 5
_CHARACTERS_SHOWN = 70


def combine(outcomes: Sequence[Outcome]) -> Outcome | None:
    """Return the outcome of a message of several segments, which is as far from a match as the furthest of them."""
    if len(outcomes) <= 1:
        return next(iter(outcomes), None)
    rated = [(outcome.confidence, len(outcome.source)) for outcome in outcomes if outcome.confidence is not None]
    return Outcome(
        outcomes[0].source,
        round(fmean(*zip(*rated, strict=True)), 1) if rated else None,
        all(outcome.is_stored for outcome in outcomes),
        min(outcome.similarity for outcome in outcomes),
        tuple(dict.fromkeys(warning for outcome in outcomes for warning in outcome.warnings)),
        is_final=False,
    )


def write_note(outcome: Outcome) -> str:
    """Return the note for a message's reviewer, on one line."""
    if outcome.is_stored:
        facts = [f"{'memory' if outcome.similarity == 100 else 'near match'} {outcome.similarity}%"]
    else:
        facts = ["machine translation", *([f"near match {outcome.similarity}%"] if outcome.similarity else [])]
    if outcome.confidence is not None:
        facts.append(f"confidence {outcome.confidence:.0f}")
    return NOTE_PREFIX + _printable("; ".join([", ".join(facts), *outcome.warnings]))


def read_confidence(note: str) -> int | None:
    """Return the confidence that `write_note` put into a note, or the lowest of several."""
    return min(map(int, _CONFIDENCE.findall(note)), default=None)


class Summary:
    """A summary counts the words of a file by their band of match, and keeps its most doubtful segments."""

    def __init__(self) -> None:
        self.words = Counter(dict.fromkeys(BANDS, 0))
        self._doubtful: list[tuple[float, int, str]] = []  # a heap, with the least doubtful on top

    def add(self, outcomes: Iterable[Outcome], line: int | None = None) -> None:
        """Count the segments of a line, or of an unknown place."""
        for outcome in outcomes:
            band = next(name for name, least in BANDS.items() if outcome.similarity >= least)
            self.words[band] += len(_WORD.findall(outcome.source))
            if outcome.confidence is not None and outcome.confidence < DOUBTFUL_CONFIDENCE:
                entry = -outcome.confidence, line or 0, outcome.source[: _CHARACTERS_SHOWN + 1]
                if entry not in self._doubtful:
                    push = heapq.heappush if len(self._doubtful) < _SEGMENTS_LISTED else heapq.heappushpop
                    push(self._doubtful, entry)

    def describe(self, name: object) -> str:
        """Return the summary of the file called `name`, for a person."""
        bands = ", ".join(f"{band}: {count:,}" for band, count in self.words.items() if count)
        total = self.words.total()
        lines = [f"{name}: {total:,} word{'s' * (total != 1)}, by match with the memory: {bands}."]
        if self._doubtful:
            lines.append("Read these first:")
        for negated_confidence, line, source in sorted(self._doubtful, key=lambda entry: (-entry[0], entry[1])):
            shown = _printable(source[:_CHARACTERS_SHOWN]) + "…" * (len(source) > _CHARACTERS_SHOWN)
            lines.append(f"  {f'line {line:,}, ' if line else ''}confidence {-negated_confidence:.0f}: {shown}")
        return "\n".join(lines)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in normalize(text))
