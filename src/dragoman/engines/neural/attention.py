"""A network's attention between tokens, as attention between the words that a reader sees."""

from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.translator import Attention
from dragoman.text.characters import SLOTS
from dragoman.text.placeholders import Masked, as_filled
from dragoman.text.words import split_at_spaces

_UNCLAIMED = 0.1  # or the only glance at a word would count as much as a long look


def align_by_attention(attention: Attention) -> tuple[tuple[int, int], ...]:
    """Link each target word to the source word that it has the best claim to."""
    links = ((int(row.argmax()), target) for target, row in enumerate(claims(attention.weights)) if row.any())
    return tuple(sorted(links))


def claims(weights: Array) -> Array:
    """Each target's share of all the attention that a source gets, from `weights` [targets, sources].

    Some words draw attention whatever is being written, and would otherwise take the links of the others.
    """
    weights = weights / weights.sum(axis=1, keepdims=True).clip(1e-30)
    return weights / (weights.sum(axis=0) + _UNCLAIMED)


def attention_of_words(
    source: Masked, translation: str, read: Sequence[str], written: Sequence[str], weights: Array
) -> Attention:
    """`weights` is [written, read]. A slot is linked to itself, whatever the network looked at."""
    weights, spans = weights.copy(), dict(zip(SLOTS, source.spans, strict=False))
    for row, token in enumerate(written):
        if token in spans and token in read:
            weights[row] = np.eye(len(read))[read.index(token)]
    sources, targets = split_at_spaces(source.whole), split_at_spaces(translation)
    in_sources = _shares([spans.get(token, token) for token in read], sources)
    in_targets = _shares([as_filled(spans.get(token, token)) for token in written], targets)
    summed = in_targets.T @ weights @ in_sources
    return Attention(sources, targets, summed / summed.sum(axis=1, keepdims=True).clip(1e-30))


def _shares(tokens: Sequence[str], words: Sequence[str]) -> Array:
    """[tokens, words]: how much of each token is in each word. Marks, case and what was put back may differ."""
    spelt, wanted = ([own.casefold() for own in side] for side in (tokens, words))
    token_of, word_of = (np.repeat(np.arange(len(side)), [len(own) for own in side]) for side in (spelt, wanted))
    shares, left, right = np.zeros((len(tokens), len(words))), "".join(spelt), "".join(wanted)
    blocks = [(0, 0, len(left))] if left == right else SequenceMatcher(None, left, right, False).get_matching_blocks()
    for start, other, size in blocks:
        np.add.at(shares, (token_of[start : start + size], word_of[other : other + size]), 1)
    return shares / shares.sum(axis=1, keepdims=True).clip(1)
