"""N-best lists in Moses' format: `id ||| text ||| Name0= v v Other0= v ||| total`, and perhaps further fields."""

import math
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from dragoman.core.errors import DragomanError

MAX_CANDIDATES = 10_000
"""The most candidates for one sentence."""
_REMEDY = "Write `id ||| text ||| features ||| total` on each line, as Moses and `translate --nbest` do."


class NbestEntry(NamedTuple):
    """An entry of an n-best list, with its features as they were written."""

    sentence: int
    text: str
    features: str
    total: float


def read_nbest(lines: Iterable[str], name: str, sentences: int) -> Iterator[list[NbestEntry]]:
    """Yield the candidates of each of `sentences`, counted from 0. A sentence that the file skips has none."""
    expected = 0
    entries = ((_parse(line, f"{name}, line {number}"), number) for number, line in enumerate(lines, 1) if line.strip())
    for sentence, group in groupby(entries, lambda entry: entry[0].sentence):
        candidates: list[NbestEntry] = []
        for candidate, number in group:
            place = f"{name}, line {number}"
            if sentence < expected:
                raise DragomanError(
                    f"{place}: sentence {sentence} comes after {expected - 1}. Sort the lines by their ids."
                )
            if sentence >= sentences:
                raise DragomanError(
                    f"{place}: there is no sentence {sentence} in a source of {sentences:,} lines. "
                    "Give the text that was translated, and ids that count from 0."
                )
            if len(candidates) == MAX_CANDIDATES:
                raise DragomanError(f"{place}: a sentence may have {MAX_CANDIDATES:,} candidates. Give shorter lists.")
            candidates.append(candidate)
        yield from ([] for _ in range(sentence - expected))
        yield candidates
        expected = sentence + 1
    if sentences and not expected:
        raise DragomanError(f"There is no candidate in {name}. {_REMEDY}")
    yield from ([] for _ in range(sentences - expected))


def format_features(features: Iterable[tuple[str, Iterable[float]]]) -> str:
    """Spell named feature values as Moses does: `LM0= -4.2 Distortion0= 0`."""
    words = []
    for name, values in features:
        words.append(f"{name}=")
        words += [f"{value + 0:.7g}" for value in values]  # adding zero takes the sign off a negative zero
    return " ".join(words)


def _parse(line: str, place: str) -> NbestEntry:
    try:
        sentence, text, features, total, *_ = (field.strip(" \t") for field in line.split("|||"))
        if sentence.isdecimal() and math.isfinite(float(total)):
            return NbestEntry(int(sentence), text, features, float(total))
    except ValueError:
        pass
    raise DragomanError(f"{place} is not an entry of an n-best list. {_REMEDY}")
