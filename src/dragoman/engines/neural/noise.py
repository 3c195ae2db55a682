"""Changes to the training pairs, drawn afresh for each epoch."""

import numpy as np
from pydantic import Field

from dragoman.core.ragged import Ints, Ragged
from dragoman.core.settings import SettingsGroup
from dragoman.core.vocabulary import PAD
from dragoman.text.bpe import END
from dragoman.text.characters import has_letters
from dragoman.text.subwords import SLOT_IDS, Subwords

_PAIRS_FOR_DICTIONARY = 10_000
_CELLS_FOR_DICTIONARY = 2_000_000
_LEAST_DICE = 0.5
_ANOTHER_SLOT = 0.5  # the chance, after each slot of a lesson, of one more


class NoiseSettings(SettingsGroup):
    slot_lessons: float = Field(default=0.03, ge=0, le=1)
    """Share of the pairs in which words become slots, to teach the copying of placeholders and numbers."""
    subword_dropout: float = Field(default=0.0, ge=0, le=1)
    """Chance that a source subword is split into the smaller ones that it was merged from."""


class Noise:
    def __init__(self, sources: Ragged, targets: Ragged, subwords: Subwords, settings: NoiseSettings) -> None:
        """`sources` and `targets` show which words translate which."""
        self._settings = settings
        self._respellings = subwords.source_respellings()
        vocabulary = subwords.vocabulary
        self._inner = set(subwords.inner_ids)
        pieces = (piece for piece in vocabulary.tokens if piece not in subwords.tags)
        words = [piece for piece in pieces if piece.endswith(END) and has_letters(piece[: -len(END)])]
        self._dictionary = _guess_dictionary(sources, targets, vocabulary.encode(words), len(vocabulary))

    def __call__(self, sources: Ragged, targets: Ragged, rng: np.random.Generator) -> tuple[Ragged, Ragged]:
        sources = Ragged(sources.values.copy(), sources.offsets)
        targets = Ragged(targets.values.copy(), targets.offsets)
        for row in np.flatnonzero(rng.random(len(sources)) < self._settings.slot_lessons).tolist():
            self._teach_slots(sources[row], targets[row], rng)
        return _respelt(sources, self._respellings, self._settings.subword_dropout, rng), targets

    def _teach_slots(self, source: Ints, target: Ints, rng: np.random.Generator) -> None:
        """Turn some words and their translations into slots, in place.

        Captions or scripture hold hardly a number or a placeholder, yet their models must copy them.
        """
        if SLOT_IDS.start in source:
            return
        in_target = self._lone_words(target.tolist())
        links = {
            in_target[translation]: position
            for word, position in self._lone_words(source.tolist()).items()
            if (translation := self._dictionary.get(word, PAD)) in in_target
        }
        count = min(rng.geometric(1 - _ANOTHER_SLOT), len(SLOT_IDS))
        chosen = sorted(rng.permutation(list(links))[:count], key=links.__getitem__)
        for slot, position in zip(SLOT_IDS, chosen, strict=False):
            source[links[position]] = target[position] = slot

    def _lone_words(self, tokens: list[int]) -> dict[int, int]:
        """Where each token stands that starts a word and occurs once."""
        return {
            token: position
            for position, token in enumerate(tokens)
            if (position == 0 or tokens[position - 1] not in self._inner) and tokens.count(token) == 1
        }


def _respelt(texts: Ragged, respellings: Ragged, rate: float, rng: np.random.Generator) -> Ragged:
    """A cheap form of BPE-dropout (Provilkov et al. 2020), which undoes only a subword's last merge."""
    if not rate:
        return texts
    split = rng.random(len(texts.values)) < rate
    parts = respellings.take(texts.values[split])
    lengths = np.ones(len(split), np.int64)
    lengths[split] = parts.lengths
    values = np.repeat(texts.values, lengths)
    values[np.repeat(split, lengths)] = parts.values
    return Ragged(values, np.concatenate([[0], np.cumsum(lengths)])[texts.offsets])


def _guess_dictionary(sources: Ragged, targets: Ragged, words: list[int], vocabulary: int) -> dict[int, int]:
    """For each of `words` that has one, the other that it nearly always appears with (Dice's measure)."""
    allowed = set(words)
    counts = np.zeros((2, vocabulary))
    together, cells = [], 0
    for row in range(0, len(sources), max(1, len(sources) // _PAIRS_FOR_DICTIONARY)):
        source, target = (np.fromiter(allowed.intersection(side[row].tolist()), int) for side in (sources, targets))
        counts[0, source] += 1
        counts[1, target] += 1
        together.append((source[:, None] * vocabulary + target).ravel())
        if (cells := cells + len(together[-1])) > _CELLS_FOR_DICTIONARY:
            break
    keys, joint = np.unique(np.concatenate(together), return_counts=True)
    source, target = np.divmod(keys, vocabulary)
    dice = 2 * joint / (counts[0, source] + counts[1, target] + 2)  # the 2 distrusts single sightings
    best_last = np.argsort(dice, kind="stable")[np.sum(dice <= _LEAST_DICE) :]
    return dict(zip(source[best_last].tolist(), target[best_last].tolist(), strict=True))
