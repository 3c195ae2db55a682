"""Joining the n-best lists of a text's sentences into the n-best list of the text."""

import heapq
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import itemgetter
from typing import NamedTuple

from dragoman.core.translator import TokenLink, Translation
from dragoman.text.sentences import join_translations
from dragoman.text.words import locate_tokens, spaced_places


class Candidate(NamedTuple):
    """A translation of one sentence."""

    translation: Translation
    tokens: tuple[Sequence[str], Sequence[str]] | None = None
    """The source and the target tokens that the translation's `alignment` links, if it has been aligned."""


Choice = str | Sequence[Candidate]
"""A part of a text: a string that is copied, or a sentence's candidates in descending order."""


def join_nbest_lists(
    source: str,
    parts: Sequence[Choice],
    n: int,
    empty: Translation,
    *,
    aligns: bool,
    finish: Callable[[str, str], str] = lambda text, source: text,
    averages_scores: bool = False,
) -> list[Translation]:
    """Return the `n` best ways to take a candidate for each sentence of `source`, less those that read the same.

    Scores and features add up, beginning from those of `empty`. `finish` is given each joined text and the source.
    With `aligns`, the links between the sentences' tokens become links between the words of the texts.
    """
    is_translated = [not isinstance(part, str) for part in parts]
    scores = [[] if isinstance(part, str) else [candidate.translation.score for candidate in part] for part in parts]
    translations: dict[str, Translation] = {}
    for ranks in _best_combinations(scores, n):
        picks = [part if isinstance(part, str) else part[ranks.get(index, 0)] for index, part in enumerate(parts)]
        texts = [pick if isinstance(pick, str) else pick.translation.text for pick in picks]
        text = finish(join_translations(texts, is_translated), source)
        if text in translations:
            continue
        sentences = [pick.translation for pick in picks if not isinstance(pick, str)]
        score = math.fsum(sentence.score for sentence in sentences)
        token_links = _join_alignments(source, text, picks) if aligns else ()
        translations[text] = Translation(
            text,
            score / max(len(sentences), 1) if averages_scores else score,
            math.fsum(sentence.log_probability for sentence in sentences),
            _sum_features(sentences, empty),
            _links_between_words(source, text, token_links),
            None if empty.exact is None else all(sentence.exact for sentence in sentences),
            token_links,
        )
    return list(translations.values())


def _best_combinations(scores: list[list[float]], n: int) -> list[dict[int, int]]:
    """Return the `n` best ways to take a rank from each descending list. A list that a way leaves out gives rank 0."""
    best: list[tuple[float, dict[int, int]]] = [(0.0, {})]  # each with its loss against taking every first
    for index, descending in enumerate(scores):
        changed = [
            (loss + descending[0] - descending[rank], {**ranks, index: rank})
            for place, (loss, ranks) in enumerate(best, 1)
            for rank in range(1, min(len(descending), n // place))  # place × (rank + 1) ways are at least as good
        ]
        best = heapq.nsmallest(n, best + changed, key=itemgetter(0))
    return [ranks for _, ranks in best]


def _sum_features(sentences: Sequence[Translation], empty: Translation) -> Mapping[str, tuple[float, ...]]:
    if len(sentences) == 1 and sentences[0].features:
        return sentences[0].features
    return {
        name: tuple(map(math.fsum, zip(zeros, *(part.features.get(name, zeros) for part in sentences), strict=True)))
        for name, zeros in empty.features.items()
    }


def _join_alignments(source: str, text: str, picks: Iterable[str | Candidate]) -> tuple[TokenLink, ...]:
    """Return the links of all the parts, between their tokens' places in `source` and in its translation `text`."""
    source_tokens: list[str] = []
    target_tokens: list[str] = []
    links: list[tuple[int, int]] = []
    for pick in picks:
        if isinstance(pick, str) or pick.tokens is None:
            copied = (pick if isinstance(pick, str) else pick.translation.text).split(" ")
            diagonal = tuple((index, index) for index, token in enumerate(copied) if token.strip())
            tokens: tuple[Sequence[str], Sequence[str]] = copied, copied
            alignment = diagonal
        else:
            tokens = pick.tokens
            alignment = pick.translation.alignment
        links += [(len(source_tokens) + first, len(target_tokens) + second) for first, second in alignment]
        source_tokens += tokens[0]
        target_tokens += tokens[1]
    source_spans = locate_tokens(source, source_tokens)
    target_spans = locate_tokens(text, target_tokens)
    token_links = (source_spans[first] + target_spans[second] for first, second in links)
    return tuple(link for link in token_links if link[0] < link[1] and link[2] < link[3])


def _links_between_words(source: str, text: str, token_links: Sequence[TokenLink]) -> tuple[tuple[int, int], ...]:
    """Return the links between the words that spaces part. The words of a copied span are linked in order."""
    if not token_links:
        return ()
    spans = [link[:2] for link in token_links], [link[2:] for link in token_links]
    links: set[tuple[int, int]] = set()
    for first, second, (source_start, source_end, target_start, target_end) in zip(
        spaced_places(source, spans[0]), spaced_places(text, spans[1]), token_links, strict=True
    ):
        spaces = min(source.count(" ", source_start, source_end), text.count(" ", target_start, target_end))
        links.update((first + offset, second + offset) for offset in range(spaces + 1))
    return tuple(sorted(links))
