"""Respelling a corpus whose targets are in two orthographies."""

import gzip
import random
import re

from dragoman.data.spelling import unify_spelling

_rng = random.Random(0)
WORDS = [
    "".join(_rng.choice(["p", "t", "k", "k", "ch", "m", "w", "s", "r"]) + _rng.choice("aio") for _ in range(3))
    for _ in range(500)
]


def make_pairs(count, seed, spell=str):
    rng = random.Random(seed)
    return [(f"Frase {row}.", spell(" ".join(rng.sample(WORDS, 6)).capitalize() + ".")) for row in range(count)]


def old_spelling(text):
    return text.replace("k", "c").replace("K", "C").replace("w", "hu").replace("W", "Hu")


def test_the_targets_take_the_orthography_of_the_development_pairs():
    named = [("Vi a Carlos en casa.", "Carlos casapi micata.")]
    training = make_pairs(600, 1) + make_pairs(400, 2, old_spelling) + named
    expected = [*make_pairs(600, 1), *make_pairs(400, 2), ("Vi a Carlos en casa.", "Carlos casapi mikata.")]
    assert unify_spelling(training, make_pairs(100, 3)) == expected
    in_old = unify_spelling(training, make_pairs(100, 3, old_spelling))
    assert in_old[:600] == make_pairs(600, 1, old_spelling)


def test_nothing_changes_without_two_orthographies_and_a_clear_choice():
    mixed = make_pairs(600, 1) + make_pairs(400, 2, old_spelling)
    assert unify_spelling(mixed, mixed[::10]) == mixed
    assert unify_spelling(mixed, make_pairs(2, 3)) == mixed
    assert unify_spelling(mixed, []) == mixed

    def with_suffix(suffix):
        return lambda text: re.sub(r"(?<=\w)\b", suffix, text)

    two_tenses = make_pairs(600, 1, with_suffix("l")) + make_pairs(400, 2, with_suffix("z"))
    assert unify_spelling(two_tenses, make_pairs(100, 3, with_suffix("l"))) == two_tenses


def test_real_shipibo_is_respelled_and_real_wixarika_is_not(shared):
    def read(language, name):
        folder = shared(f"data/americasnlp-es-{language}")
        sides = (
            gzip.decompress((folder / f"{name}.{side}.gz").read_bytes()).decode().split("\n")
            for side in ("es", language)
        )
        return list(zip(*sides, strict=True))

    targets = [target for _, target in unify_spelling(read("shp", "train"), read("shp", "dev"))]
    assert "Nokon xetanra ea tsois ake." in targets and "Bakenra jawen betaro chokai." in targets
    wixarika = read("hch", "train")
    assert unify_spelling(wixarika, read("hch", "dev")) == wixarika
