"""chrF++ (Popović 2017), from counts that add up over sentences. Tuning needs it for many candidates."""

import string
from collections.abc import Sequence

import numpy as np

from dragoman.core.kernels import Array, hash_capacity, hash_combine, inlined, kernel, record
from dragoman.core.ragged import Ragged

_CHARACTER_ORDERS = 6
_WORD_ORDERS = 2
_BETA = 2  # recall counts so many times as much as precision
_SPACE = ord(" ")
_IS_PUNCTUATION = np.array([chr(code) in string.punctuation for code in range(128)])
# An n-gram of the reference `sentence`, which has it `count` times. The translation `row` has `used` up so many.
_NGRAM = record(key=np.int64, sentence=np.int32, count=np.int32, row=np.int32, used=np.int32)


def count_chrf(translations: Sequence[str], references: Sequence[str], sentences: Array) -> Array:
    """Return the sufficient statistics of chrF++, of shape [translations, 3 × 8 orders].

    A row holds the matching n-grams of each order, then those of the translation, then those of the reference.
    `sentences` gives the index of each translation's reference, and must ascend.
    """
    sentence_offsets = np.searchsorted(sentences, np.arange(len(references) + 1))
    by_unit = []
    for units, reference_units, orders in zip(
        _split_units(translations), _split_units(references), (_CHARACTER_ORDERS, _WORD_ORDERS), strict=True
    ):
        table = np.zeros(hash_capacity(orders * reference_units.lengths.max()), _NGRAM)
        table["sentence"] = -1
        matches = np.zeros((len(units), orders), np.int32)
        _count_clipped_matches(
            units.values,
            units.offsets,
            reference_units.values,
            reference_units.offsets,
            sentence_offsets,
            table,
            matches,
        )
        wanted = np.maximum(reference_units.lengths[sentences, None] - np.arange(orders), 0)
        written = np.maximum(units.lengths[:, None] - np.arange(orders), 0) * (wanted > 0)
        by_unit.append(np.stack([matches, written, wanted], axis=1))  # [translations, 3, orders]
    return np.concatenate(by_unit, axis=2, dtype=np.int32).reshape(len(translations), -1)


def chrf(counts: Array) -> Array:
    """Return chrF++ from 0 to 100 for each row of summed counts, as sacrebleu computes it."""
    matches, written, wanted = np.split(counts, 3, axis=-1)
    is_effective = (written > 0) & (wanted > 0)
    orders = np.maximum(is_effective.sum(-1), 1)
    precision = (matches / np.where(is_effective, written, 1)).sum(-1) / orders
    recall = (matches / np.where(is_effective, wanted, 1)).sum(-1) / orders
    return 100 * (1 + _BETA**2) * precision * recall / np.maximum(_BETA**2 * precision + recall, 1e-16)


def character_ratio(counts: Array) -> Array:
    """Return for each row of summed counts the translations' characters over the references'."""
    _, written, wanted = np.split(counts, 3, axis=-1)
    return written[..., 0] / np.maximum(wanted[..., 0], 1)


def _split_units(texts: Sequence[str]) -> tuple[Ragged, Ragged]:
    """Return the characters of each text without its spaces, and a hash of each of its words."""
    spaced = [" ".join([*text.split(), ""]) for text in texts]
    codes = np.frombuffer("".join(spaced).encode("utf-32-le", "surrogatepass"), np.int32)
    offsets = np.cumsum([0, *map(len, spaced)])
    is_character = codes != _SPACE
    characters = Ragged(codes[is_character], np.append(0, np.cumsum(is_character))[offsets])
    words = Ragged(np.empty(len(codes) + 1, np.int32), np.zeros_like(offsets))
    _hash_words(codes, offsets, _IS_PUNCTUATION, words.values, words.offsets)
    return characters, words


@kernel
def _count_clipped_matches(
    units: Array,
    offsets: Array,
    reference_units: Array,
    reference_offsets: Array,
    sentence_offsets: Array,
    table: Array,
    matches: Array,
) -> None:
    """Fill in `matches` [translations, orders]. The n-grams of each reference in turn go into the hash `table`."""
    orders = matches.shape[1]
    for sentence in range(len(sentence_offsets) - 1):
        reference = reference_units[reference_offsets[sentence] : reference_offsets[sentence + 1]]
        for start in range(len(reference)):
            key = np.int64(0)
            for unit in reference[start : start + orders]:
                key = hash_combine(key, unit)
                ngram = table[_find_slot(table, sentence, key)]
                ngram.count = ngram.count + 1 if ngram.sentence == sentence else 1
                ngram.key = key
                ngram.sentence = sentence
                ngram.used = 0
        for row in range(sentence_offsets[sentence], sentence_offsets[sentence + 1]):
            translation = units[offsets[row] : offsets[row + 1]]
            for start in range(len(translation)):
                key = np.int64(0)
                for order in range(min(orders, len(translation) - start)):
                    key = hash_combine(key, translation[start + order])
                    found = table[_find_slot(table, sentence, key)]
                    if found.sentence != sentence:
                        break
                    found.used = found.used + 1 if found.row == row else 1
                    found.row = row
                    matches[row, order] += found.used <= found.count


@inlined
def _find_slot(table: Array, sentence: int, key: int) -> int:
    """Return the slot where an n-gram is, or would go. What earlier sentences left counts as empty."""
    slot = key & (len(table) - 1)
    while table[slot].sentence == sentence and table[slot].key != key:
        slot = (slot + 1) & (len(table) - 1)
    return slot


@kernel
def _hash_words(codes: Array, offsets: Array, is_punctuation: Array, words: Array, word_offsets: Array) -> None:
    """Hash the words, each of which ends with a space. As in sacrebleu, one mark is split off a word's end or start."""
    count = 0
    for row in range(len(offsets) - 1):
        start = offsets[row]
        for end in range(offsets[row], offsets[row + 1]):
            if codes[end] != _SPACE:
                continue
            cut = end
            if codes[end - 1] < len(is_punctuation) and is_punctuation[codes[end - 1]]:
                cut = end - 1
            elif codes[start] < len(is_punctuation) and is_punctuation[codes[start]]:
                cut = start + 1
            for first, last in ((start, cut), (cut, end)):
                digest = np.int64(0)
                for code in codes[first:last]:
                    digest = hash_combine(digest, code)
                words[count] = digest >> 33
                count += first < last
            start = end + 1
        word_offsets[row + 1] = count
