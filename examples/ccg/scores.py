"""Tag accuracy, labelled dependency F1 and coverage, with bootstrap intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from categories import Category
from dependencies import Dependency, dependencies
from parsing import Phrase
from treebank import is_punctuation, without_modifier_features

from dragoman.core.kernels import Array

_RESAMPLES = 2000


class Analysis(NamedTuple):
    """A sentence's tags, and its derivation if it has one."""

    words: Sequence[str]
    tags: Sequence[Category]
    derivation: Phrase | None


def count_matches(reference: Analysis, predicted: Analysis, *, across_treebanks: bool = False) -> list[int]:
    """Return the right tags, all tags, twice the right dependencies, and those of both sides together.

    A reference without a derivation counts only for tags. `across_treebanks`, punctuation and the features of modifiers
    do not count.
    """
    spell = without_modifier_features if across_treebanks else lambda category: category
    scored = {place for place, word in enumerate(reference.words) if not (across_treebanks and is_punctuation(word))}

    def scored_dependencies(analysis: Analysis) -> set[Dependency]:
        found = dependencies(analysis.derivation) if reference.derivation else ()
        return {link._replace(category=spell(link.category)) for link in found if {link.head, link.argument} <= scored}

    gold, found = map(scored_dependencies, (reference, predicted))
    right_tags = sum(spell(reference.tags[place]) == spell(predicted.tags[place]) for place in scored)
    return [right_tags, len(scored), 2 * len(gold & found), len(gold) + len(found)]


def percentages(counts: Array) -> Array:
    """Return the tag accuracy and the F1 of `counts` [..., sentences, 4]."""
    totals = counts.sum(axis=-2)
    return 100 * totals[..., ::2] / np.maximum(totals[..., 1::2], 1)


def f1_interval(counts: Array) -> Array:
    """Return the 95% bootstrap interval of the F1, over the sentences."""
    samples = np.random.default_rng(0).integers(len(counts), size=(_RESAMPLES, len(counts)))
    return np.percentile([percentages(counts[sample])[1] for sample in samples], [2.5, 97.5])
