"""BLEU's n-gram counts for candidates that are text, and not a model's ids."""

from collections.abc import Iterable

from dragoman.core.kernels import Array
from dragoman.core.vocabulary import GrowingVocabulary
from dragoman.metrics.bleu_counts import count_matches
from dragoman.text.words import split_line


def count_text_matches(pretokenized: bool, texts: Iterable[str], references: Iterable[str], sentences: Array) -> Array:
    """Return BLEU's counts for each of `texts` against its reference, which `sentences` gives the index of."""
    words = GrowingVocabulary()
    candidate_ids = words.encode(split_line(text, pretokenized) for text in texts)
    reference_ids = words.encode(split_line(text, pretokenized) for text in references)
    return count_matches(candidate_ids, reference_ids, sentences)
