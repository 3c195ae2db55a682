"""Joining the n-best lists of a text's sentences into the n-best list of the text."""

import heapq
import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from operator import itemgetter
from statistics import fmean
from typing import NamedTuple

from dragoman.core.translator import TokenLink, Translation
from dragoman.text.sentences import join_translations
from dragoman.text.words import locate_tokens, spaced_places, split_at_spaces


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
            links_between_words(source, text, token_links),
            None if empty.exact is None else all(sentence.exact for sentence in sentences),
            token_links,
            signals=_average_signals(sentences),
        )
    return list(translations.values())


def join_pieces(pieces: Sequence[str], nbest_lists: Sequence[Sequence[Translation]], n: int) -> list[Translation]:
    """Return the `n` best translations of a text, from those of its pieces. One with no candidate is copied.

    They all have the confidence, the origin and the warnings that the pieces' best have together.
    """
    choices: list[Choice] = []
    for piece, nbest in zip(pieces, nbest_lists, strict=True):
        is_copied = all(translation.text == piece for translation in nbest)
        choices.append(piece if is_copied else [_as_candidate(piece, translation) for translation in nbest])
    best = [nbest[0] for nbest in nbest_lists if nbest]
    features = {name: (0.0,) * len(values) for piece in best for name, values in piece.features.items()}
    aligns = any(translation.alignment for translation in best)
    joined = join_nbest_lists("".join(pieces), choices, n, Translation("", 0.0, 0.0, features), aligns=aligns)
    rated = [(piece.confidence, len(piece.text) + 1) for piece in best if piece.confidence is not None]
    return [
        replace(
            translation,
            confidence=round(fmean(*zip(*rated, strict=True)), 1) if rated else None,
            origin="memory" if best and all(piece.origin == "memory" for piece in best) else "machine",
            match=best[0].match if len(best) == 1 else None,
            warnings=list(dict.fromkeys(warning for piece in best for warning in piece.warnings)),
        )
        for translation in joined
    ]


def _as_candidate(source: str, translation: Translation) -> Candidate:
    """Return a finished translation with tokens, which are those that its finest links join."""
    if not translation.token_links:
        return Candidate(translation, (split_at_spaces(source), split_at_spaces(translation.text)))
    tokens = []
    places = []
    links = translation.token_links
    for text, spans in ((source, [link[:2] for link in links]), (translation.text, [link[2:] for link in links])):
        edges = sorted({0, len(text), *chain.from_iterable(spans)})
        tokens.append([text[start:end] for start, end in pairwise(edges)])
        places.append([bisect_left(edges, span[0]) for span in spans])
    return Candidate(replace(translation, alignment=tuple(zip(*places, strict=True))), (tokens[0], tokens[1]))


def _average_signals(sentences: Sequence[Translation]) -> Mapping[str, float]:
    """Return the mean of each signal that all the sentences have, weighted by their lengths."""
    if len(sentences) <= 1:
        return sentences[0].signals if sentences else {}
    lengths = [len(sentence.text) + 1 for sentence in sentences]
    names = [name for name in sentences[0].signals if all(name in sentence.signals for sentence in sentences)]
    return {name: fmean([sentence.signals[name] for sentence in sentences], lengths) for name in names}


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


def links_between_words(source: str, text: str, token_links: Sequence[TokenLink]) -> tuple[tuple[int, int], ...]:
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
