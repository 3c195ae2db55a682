"""A toy language pair with many rare word forms, an article that has no translation, and `+` as a letter."""

import random

from toy import write_sides

_rng = random.Random(0)


def _syllables(count, vowels):
    return "".join(_rng.choice("ptkmnsrw") + _rng.choice(vowels) for _ in range(count))


STEMS = {_syllables(3, "aeiou"): _syllables(3, "aei+") + "n" for _ in range(400)}
ENDINGS = ["", "s", "ba", "do", "mos", "ron", "ndo", "ría"]


def inflected_pairs(count, seed=0):
    """Return pairs whose source words have endings that the target does not show."""
    rng = random.Random(seed)
    pairs = []
    for _ in range(count):
        stems = rng.sample(list(STEMS), rng.randint(2, 5))
        words = [rng.choice(["", "el "]) + stem + rng.choice(ENDINGS) for stem in stems]
        pairs.append((" ".join(words) + ".", " ".join(map(STEMS.get, stems)) + "."))
    return pairs


def write_inflected(folder):
    """Write a training and a development corpus, and return their prefixes."""
    return write_sides(folder / "train", inflected_pairs(700)), write_sides(folder / "dev", inflected_pairs(80, seed=1))
