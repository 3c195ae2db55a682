"""What every translator does around its search: checking a request, and joining the translations of sentences."""

import heapq
import re
from collections.abc import Iterable, Sequence

from dragoman.core.errors import DragomanError
from dragoman.core.translator import Translation
from dragoman.text.pipeline import Pipeline
from dragoman.text.sentences import join_translations
from dragoman.text.words import spaced_links, spaced_places

Linked = tuple[Sequence[str], Sequence[str], Sequence[tuple[int, int]]]
"""The pieces of a sentence, those of its translation, and links between them."""

_SURROGATE = re.compile(r"[\ud800-\udfff]")

MAX_BEAM = 1000
MAX_SCORED_TOKENS = 2048  # the work is quadratic, and a given pair cannot be cut into pieces


def check_search(n: int, beam: int) -> None:
    if not (1 <= n <= MAX_BEAM and 1 <= beam <= MAX_BEAM):
        raise DragomanError(f"The beam and the length of an n-best list must be from 1 to {MAX_BEAM}.")


def listed(texts: Iterable[str]) -> list[str]:
    if isinstance(texts, str):
        raise TypeError("Expected a list of texts. Put a single one in a list: [text].")
    texts = list(texts)
    for number, text in enumerate(texts, 1):
        if _SURROGATE.search(text):
            raise DragomanError(f"Text {number} holds half of a surrogate pair, which is no character. Remove it.")
    return texts


def encode_scored(
    pipeline: Pipeline, sources: Iterable[str], targets: Iterable[str]
) -> list[tuple[list[int], list[int]]]:
    sources, targets = listed(sources), listed(targets)
    if len(sources) != len(targets):
        raise DragomanError(f"There are {len(sources)} sources but {len(targets)} targets to score.")
    pairs = list(map(pipeline.encode_pair, sources, targets))
    for number, pair in enumerate(pairs, 1):
        if max(map(len, pair)) > MAX_SCORED_TOKENS:
            raise DragomanError(f"Pair {number} is over the limit of {MAX_SCORED_TOKENS} tokens. Split it.")
    return pairs


def best_ways(parts: Sequence[str | Sequence[Translation]], n: int) -> dict[str, list[int]]:
    """Up to `n` texts, the best first, each with the candidate that it takes of every part.

    A part is a string that is copied, or a sentence's candidates in descending order.
    """
    translated, ways = [not isinstance(part, str) for part in parts], dict[str, list[int]]()
    for changes in _best_picks([[] if isinstance(part, str) else [one.score for one in part] for part in parts], n):
        picks = [changes.get(index, 0) for index in range(len(parts))]
        texts = [part if isinstance(part, str) else part[pick].text for part, pick in zip(parts, picks, strict=True)]
        ways.setdefault(join_translations(texts, translated), picks)
    return ways


def join_links(source: str, text: str, parts: Iterable[str | Linked]) -> list[tuple[int, int]]:
    """Between the stretches that spaces part, in `source` and in its translation `text`. A string was copied."""
    read, written, links = list[str](), list[str](), list[tuple[int, int]]()
    for part in parts:
        if isinstance(part, str):
            copied = part.split(" ")
            part = copied, copied, [(place, place) for place, piece in enumerate(copied) if piece.strip()]
        links += [(len(read) + one, len(written) + other) for one, other in part[2]]
        read += part[0]
        written += part[1]
    return spaced_links(links, spaced_places(source, read), spaced_places(text, written))


def _best_picks(scores: list[list[float]], n: int) -> list[dict[int, int]]:
    """The `n` best ways to pick from each descending list. A list left out of a way gives its first."""
    best: list[tuple[float, dict[int, int]]] = [(0.0, {})]
    for index, own in enumerate(scores):
        changed = [
            (loss + own[0] - own[rank], {**picks, index: rank})
            for place, (loss, picks) in enumerate(best, 1)
            for rank in range(1, min(len(own), n // place))  # place × (rank + 1) ways are at least as good
        ]
        best = heapq.nsmallest(n, best + changed, key=lambda way: way[0])
    return [picks for _, picks in best]
