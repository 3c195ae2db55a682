"""Finding the texts of a corpus that are in another language, also where no detector knows the corpus's own.

A detector labels a sample. Its labels only seed a mixture of two unigram models, which is fitted to the corpus itself.
The corpus is mixed if those two hardly share a word, and the detector tells them apart.
"""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from py3langid import langid

from dragoman.core.corpus import Pair
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.spool import sample, select
from dragoman.formats.languages import Direction, base_language
from dragoman.text.stems import bag_of_stems

_MIN_LETTERS = 15  # the detector is unreliable on less
_MAX_CHARACTERS = 300
_TEXTS_DETECTED = 3000
_TEXTS_MODELLED = 100_000
_TEXTS_PER_BLOCK = 200_000
_PAIRS_COMPARED = 2000
_PAIRS_CHECKED_FOR_SWAP = 200
_MIN_TEXTS = 10
_ITERATIONS = 6
_MAX_OVERLAP = 0.3  # between two languages, relative to that between halves of one
_SAME_LANGUAGE_OVERLAP = 0.6
_MIN_LOG_ODDS = 2.0
_CLEAR_MAJORITY = 0.7
_SURE_MAJORITY = 0.85
_SUSPECTS_DETECTED = 500


class Mixture(NamedTuple):
    """Two unigram models. Texts in even rows are judged by what the odd rows show, and the reverse."""

    log_odds: Array
    """[2, vocabulary]: how much each word speaks for the other language, by the parity of the row that has it."""
    prior: float

    def weigh(self, bags: Ragged, rows: Array) -> Array:
        """Return the log of the odds that each bag, which stands in one of `rows`, is in the other language."""
        return self.prior + bags.sums(self.log_odds[(rows % 2)[bags.rows], bags.values])


def is_translation(pairs: Sequence[Pair], direction: Direction) -> bool:
    """Tell whether a corpus is between two languages, as a dialogue or one from en-US into en-GB is not."""
    if base_language(direction.source) == base_language(direction.target):
        return False
    bags = [tuple(map(bag_of_stems, pair)) for pair in sample(pairs, _PAIRS_COMPARED)]
    differing = [(source, target) for source, target in bags if source != target]
    halves = [
        [Counter(word for pair in differing[half::2] for word in pair[side] if word.isalpha()) for half in (0, 1)]
        for side in (0, 1)
    ]
    within_sides = sum(_overlap(*side) for side in halves) / 2
    across_sides = (_overlap(halves[0][0], halves[1][1]) + _overlap(halves[0][1], halves[1][0])) / 2
    return len(differing) >= _MIN_TEXTS and across_sides <= _SAME_LANGUAGE_OVERLAP * within_sides


def has_swapped_sides(pairs: Sequence[Pair], direction: Direction) -> bool:
    """Tell whether the sources are clearly in the target language, and the targets in the source language."""
    checked = [pair for pair in sample(pairs, _PAIRS_CHECKED_FOR_SWAP) if all(map(_is_detectable, pair))]
    if len(checked) < 2 * _MIN_TEXTS:
        return False
    labels = [Counter(map(_detect, side)) for side in zip(*checked, strict=True)]
    languages = base_language(direction.source), base_language(direction.target)
    # Where the detector knows only one of the languages, that one alone must show it.
    is_reversed = [
        labels[1 - side][language] >= _CLEAR_MAJORITY * len(checked)
        and labels[side][language] <= (1 - _CLEAR_MAJORITY) * len(checked)
        for side, language in enumerate(languages)
    ]
    is_right = [labels[side][language] >= _CLEAR_MAJORITY * len(checked) for side, language in enumerate(languages)]
    return any(is_reversed) and not any(is_right)


def find_foreign(texts: Sequence[str], bags: Ragged, rows: Array, language: str, is_neutral: Array) -> NDArray[np.bool]:
    """Tell for each of `rows` whether its text is in another language than the corpus's own.

    `is_neutral` marks the words of the vocabulary that belong to no language, such as numbers and names.
    """
    order = np.random.default_rng(0).permutation(rows)
    labels = {row: _detect(text) for row in order[:_TEXTS_DETECTED].tolist() if _is_detectable(text := texts[row])}
    counts = Counter(labels.values())
    is_foreign = np.zeros(len(rows), bool)
    if not labels:
        return is_foreign
    is_declared = counts[base_language(language)] >= 0.2 * len(labels)
    main_label = base_language(language) if is_declared else counts.most_common(1)[0][0]
    seed_rows = np.array(list(labels))
    seeds = np.array([label != main_label for label in labels.values()], float)
    if seeds.sum() < _MIN_TEXTS:
        return is_foreign

    mixture = _fit_mixture(bags.take(seed_rows), seed_rows, seeds, is_neutral)
    modelled_rows = np.sort(order[:_TEXTS_MODELLED])
    modelled = bags.take(modelled_rows)
    for _ in range(_ITERATIONS):
        posteriors = 1 / (1 + np.exp(-mixture.weigh(modelled, modelled_rows).clip(-30, 30)))
        mixture = _fit_mixture(modelled, modelled_rows, posteriors, is_neutral)
    in_second = mixture.weigh(modelled, modelled_rows) > 0
    if not _share_few_words(modelled, in_second, is_neutral):
        return is_foreign
    sign = 1 if is_declared or in_second.mean() < 0.5 else -1
    is_suspect = sign * mixture.weigh(modelled, modelled_rows) > _MIN_LOG_ODDS
    suspects, others = (_count_labels(select(texts, modelled_rows[group])) for group in (is_suspect, ~is_suspect))
    if not _detector_agrees(suspects, others, main_label if is_declared else None):
        return is_foreign
    for start in range(0, len(rows), _TEXTS_PER_BLOCK):
        block = rows[start : start + _TEXTS_PER_BLOCK]
        is_foreign[start : start + len(block)] = sign * mixture.weigh(bags.take(block), block) > _MIN_LOG_ODDS
    return is_foreign


def _detector_agrees(suspects: Counter[str], others: Counter[str], language: str | None) -> bool:
    """Tell whether the labels of the suspects show another language than `language`, which the detector may not know.

    Two spellings or two genres of a language with long words share few words too, but they get no label of their own.
    """
    if suspects.total() < _MIN_TEXTS:
        return False
    if language:
        return suspects[language] <= (1 - _SURE_MAJORITY) * suspects.total()
    label, count = suspects.most_common(1)[0]
    return count >= _SURE_MAJORITY * suspects.total() and others[label] <= (1 - _SURE_MAJORITY) * others.total()


def _count_labels(texts: Sequence[str]) -> Counter[str]:
    return Counter(map(_detect, filter(_is_detectable, sample(texts, _SUSPECTS_DETECTED))))


def _is_detectable(text: str) -> bool:
    return len("".join(filter(str.isalpha, text[:_MAX_CHARACTERS])).encode()) >= _MIN_LETTERS


def _detect(text: str) -> str:
    return base_language(langid.classify(text[:_MAX_CHARACTERS])[0])


def _fit_mixture(bags: Ragged, rows: Array, posteriors: Array, is_neutral: Array) -> Mixture:
    size = len(is_neutral)
    token_rows = bags.rows
    cells = (1 - rows % 2)[token_rows] * size + bags.values
    # [components, parity, vocabulary]
    counts = np.stack([np.bincount(cells, weights[token_rows], 2 * size) for weights in (1 - posteriors, posteriors)])
    counts = counts.reshape(2, 2, size) * ~is_neutral
    totals = counts.sum(axis=2, keepdims=True) + 1e-9
    pooled = counts.sum(axis=0) / totals.sum(axis=0) + 0.2 / totals.sum(axis=0)
    probabilities = 0.98 * counts / totals + 0.02 * pooled + 0.2 / totals.sum(axis=0)
    share = float(np.clip(posteriors.mean(), 1e-4, 1 - 1e-4))
    return Mixture(np.log(probabilities[1] / probabilities[0]), np.log(share / (1 - share)))


def _share_few_words(bags: Ragged, in_second: Array, is_neutral: Array) -> bool:
    """Compare samples of one size, since overlap grows with size. Two topics would share their function words."""
    groups = np.flatnonzero(~in_second), np.flatnonzero(in_second)
    size = min(*map(len, groups), 2000) // 2
    if size < _MIN_TEXTS // 2:
        return False
    halves = []
    for group in groups:
        shuffled = np.random.default_rng(0).permutation(group)
        tokens = (bags.take(shuffled[start : start + size]).values for start in (0, size))
        halves.append([Counter(half[~is_neutral[half]].tolist()) for half in tokens])
    within_groups = min(_overlap(*group) for group in halves)
    across_groups = (_overlap(halves[0][0], halves[1][0]) + _overlap(halves[0][1], halves[1][1])) / 2
    return across_groups < _MAX_OVERLAP * within_groups


def _overlap(first: Counter[Any], second: Counter[Any]) -> float:
    """Return the probability mass that two distributions of words have in common."""
    first_total = first.total()
    second_total = second.total()
    return sum(min(first[word] / first_total, second[word] / second_total) for word in first.keys() & second.keys())
