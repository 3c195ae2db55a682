"""Word alignment from a network's cross-attention, which is first summed from tokens to the words of the text."""

from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np
import regex

from dragoman.core.kernels import Array
from dragoman.core.translator import Attention
from dragoman.text.characters import CHUNK, PLACEHOLDERS, SPACED_WORD
from dragoman.text.placeholders import Masked, as_filled

FINE_UNITS = regex.compile(rf"[[{SPACED_WORD}]_]+|(?![ \t])\X", regex.V1)
"""Words without their punctuation, and single characters where a script has no spaces."""
_SMOOTHING = 0.1  # without it, the only glance at a word would count as much as a long look


def align_by_attention(attention: Attention) -> tuple[tuple[int, int], ...]:
    """Link each target word to the source word of whose attention it has the largest share, as (source, target)."""
    sources, targets = (
        np.array([any(map(str.isalnum, unit)) for unit in side], bool)
        for side in (attention.sources, attention.targets)
    )
    # Punctuation draws much idle attention, so it is linked only to punctuation.
    shares = normalize_by_source(attention.weights) * (targets[:, None] == sources)
    links = ((int(row.argmax()), target) for target, row in enumerate(shares) if row.any())
    return tuple(sorted(links))


def normalize_by_source(weights: Array) -> Array:
    """Return each target's share of all the attention that a source gets, from `weights` [targets, sources].

    Some words draw attention whatever is being written, and would otherwise take the links of the others.
    """
    weights = weights / weights.sum(axis=1, keepdims=True).clip(1e-30)
    return weights / (weights.sum(axis=0) + _SMOOTHING)


def word_attention(
    source: Masked,
    translation: str,
    source_tokens: Sequence[str],
    target_tokens: Sequence[str],
    weights: Array,
    units: regex.Pattern[str] = CHUNK,
) -> Attention:
    """Sum the attention `weights` [target tokens, source tokens] over the tokens of each of the `units`.

    A placeholder is linked to itself, whatever the network looked at.
    """
    weights = weights.copy()
    spans = dict(zip(PLACEHOLDERS, source.spans, strict=False))
    for row, token in enumerate(target_tokens):
        if token in spans and token in source_tokens:
            weights[row] = np.eye(len(source_tokens))[source_tokens.index(token)]
    source_words = units.findall(source.whole)
    target_words = units.findall(translation)
    source_overlap = _token_overlap([spans.get(token, token) for token in source_tokens], source_words)
    target_overlap = _token_overlap([as_filled(spans.get(token, token)) for token in target_tokens], target_words)
    summed = target_overlap.T @ weights @ source_overlap  # [target words, source words]
    return Attention(source_words, target_words, summed / summed.sum(axis=1, keepdims=True).clip(1e-30))


def _token_overlap(tokens: Sequence[str], words: Sequence[str]) -> Array:
    """Return [tokens, words]: the share of each token's characters that are in each word.

    The two spellings are matched loosely, since subword marks, case and restored placeholders may differ.
    """
    tokens = [token.casefold() for token in tokens]
    words = [word.casefold() for word in words]
    token_of_character = np.repeat(np.arange(len(tokens)), [len(token) for token in tokens])
    word_of_character = np.repeat(np.arange(len(words)), [len(word) for word in words])
    token_text = "".join(tokens)
    word_text = "".join(words)
    matches: Sequence[tuple[int, int, int]]
    if token_text == word_text:
        matches = [(0, 0, len(token_text))]
    else:
        matches = SequenceMatcher(None, token_text, word_text, autojunk=False).get_matching_blocks()
    counts = np.zeros((len(tokens), len(words)))
    for token_start, word_start, size in matches:
        rows = token_of_character[token_start : token_start + size]
        columns = word_of_character[word_start : word_start + size]
        np.add.at(counts, (rows, columns), 1)
    return counts / counts.sum(axis=1, keepdims=True).clip(1)
