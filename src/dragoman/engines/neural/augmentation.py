"""Data augmentation, drawn afresh for each epoch: placeholder augmentation and BPE-dropout."""

import numpy as np
from pydantic import Field

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.settings import SettingsGroup
from dragoman.core.vocabulary import PAD
from dragoman.text.characters import has_letters
from dragoman.text.subwords.bpe import END
from dragoman.text.subwords.vocabulary import PLACEHOLDER_IDS, Subwords

_DICTIONARY_PAIRS = 10_000
_MAX_COOCCURRENCES = 2_000_000
_MIN_DICE = 0.5
_NEXT_PLACEHOLDER_PROBABILITY = 0.5  # after each placeholder in a pair, of one more


class AugmentationSettings(SettingsGroup):
    """The settings of data augmentation. `slot_lessons` is the rate of placeholder augmentation."""

    slot_lessons: float = Field(default=0.03, ge=0, le=1)
    """Share of the pairs in which words become slots, to teach the copying of placeholders and numbers."""
    subword_dropout: float = Field(default=0.0, ge=0, le=1)
    """Chance that a source subword is split into the smaller ones that it was merged from."""


class Augmenter:
    """The augmentation of encoded training pairs."""

    def __init__(self, sources: Ragged, targets: Ragged, subwords: Subwords, settings: AugmentationSettings) -> None:
        """`sources` and `targets` show which words translate which."""
        self._settings = settings
        self._splits = subwords.source_respellings()
        self._inner_ids = set(subwords.inner_ids)
        vocabulary = subwords.vocabulary
        pieces = (piece for piece in vocabulary.tokens if piece not in subwords.tags)
        words = [piece for piece in pieces if piece.endswith(END) and has_letters(piece[: -len(END)])]
        self._dictionary = _dice_dictionary(sources, targets, vocabulary.encode(words), len(vocabulary))

    def __call__(self, sources: Ragged, targets: Ragged, rng: np.random.Generator) -> tuple[Ragged, Ragged]:
        """Return augmented copies of the pairs."""
        sources = Ragged(sources.values.copy(), sources.offsets)
        targets = Ragged(targets.values.copy(), targets.offsets)
        for row in np.flatnonzero(rng.random(len(sources)) < self._settings.slot_lessons).tolist():
            self._insert_placeholders(sources[row], targets[row], rng)
        return _bpe_dropout(sources, self._splits, self._settings.subword_dropout, rng), targets

    def _insert_placeholders(self, source: Ints, target: Ints, rng: np.random.Generator) -> None:
        """Turn some words and their translations into placeholders, in place.

        Captions or scripture hold hardly a number or a placeholder, yet their models must copy them.
        """
        if PLACEHOLDER_IDS.start in source:
            return
        target_positions = self._unique_word_positions(target.tolist())
        links = {}  # from a position in the target to one in the source
        for word, source_position in self._unique_word_positions(source.tolist()).items():
            translation = self._dictionary.get(word, PAD)
            if translation in target_positions:
                links[target_positions[translation]] = source_position
        count = min(rng.geometric(1 - _NEXT_PLACEHOLDER_PROBABILITY), len(PLACEHOLDER_IDS))
        chosen = rng.permutation(list(links))[:count]
        in_source_order = sorted(chosen, key=links.__getitem__)
        for placeholder, target_position in zip(PLACEHOLDER_IDS, in_source_order, strict=False):
            source[links[target_position]] = placeholder
            target[target_position] = placeholder

    def _unique_word_positions(self, tokens: list[int]) -> dict[int, int]:
        """Return the position of each token that starts a word and occurs once."""
        return {
            token: position
            for position, token in enumerate(tokens)
            if (position == 0 or tokens[position - 1] not in self._inner_ids) and tokens.count(token) == 1
        }


def _bpe_dropout(texts: Ragged, splits: Ragged, rate: float, rng: np.random.Generator) -> Ragged:
    """Apply a cheap form of BPE-dropout (Provilkov et al. 2020), which undoes only a subword's last merge."""
    if not rate:
        return texts
    is_split = rng.random(len(texts.values)) < rate
    pieces = splits.take(texts.values[is_split])
    lengths = np.ones(len(is_split), np.int64)
    lengths[is_split] = pieces.lengths
    values = np.repeat(texts.values, lengths)
    values[np.repeat(is_split, lengths)] = pieces.values
    return Ragged(values, np.concatenate([[0], np.cumsum(lengths)])[texts.offsets])


def _dice_dictionary(sources: Ragged, targets: Ragged, words: list[int], vocabulary_size: int) -> dict[int, int]:
    """Pair each of `words` with the one that it nearly always co-occurs with by the Dice coefficient, if any."""
    word_set = set(words)
    source_counts = np.zeros(vocabulary_size)
    target_counts = np.zeros(vocabulary_size)
    cooccurrences = []
    cooccurrence_count = 0
    for row in range(0, len(sources), max(1, len(sources) // _DICTIONARY_PAIRS)):
        source = np.fromiter(word_set.intersection(sources[row].tolist()), int)
        target = np.fromiter(word_set.intersection(targets[row].tolist()), int)
        source_counts[source] += 1
        target_counts[target] += 1
        cooccurrences.append((source[:, None] * vocabulary_size + target).ravel())
        cooccurrence_count += len(cooccurrences[-1])
        if cooccurrence_count > _MAX_COOCCURRENCES:
            break
    keys, joint_counts = np.unique(np.concatenate(cooccurrences), return_counts=True)
    source_words, target_words = np.divmod(keys, vocabulary_size)
    # The added 2 distrusts single sightings.
    dice = 2 * joint_counts / (source_counts[source_words] + target_counts[target_words] + 2)
    best_last = np.argsort(dice, kind="stable")[np.sum(dice <= _MIN_DICE) :]
    return dict(zip(source_words[best_last].tolist(), target_words[best_last].tolist(), strict=True))
