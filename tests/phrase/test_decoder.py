"""The phrase decoder, against the enumeration of all derivations."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from enumeration import (
    enumerate_translations,
    random_case,
)

from dragoman.core.ragged import Ragged
from dragoman.phrase.decoder import Decoder, SearchSettings
from dragoman.phrase.features import NgramFeature


@pytest.mark.parametrize("seed", range(24))
def test_unpruned_search_equals_enumeration(seed):
    tables, weights, limit, decoder, sentence = random_case(seed, 4 + (seed % 5 == 0))
    expected, found = (
        enumerate_translations(tables, weights, sentence, limit),
        decoder.search(Ragged.from_rows([sentence]), 1000, 50),
    )
    assert found.totals == pytest.approx(sorted(expected.values(), reverse=True)[:50], abs=1e-4)
    texts = [tuple(words) for words in found.words]
    assert len(set(texts)) == len(texts)
    assert found.totals == pytest.approx([expected[text] for text in texts], abs=1e-4)
    assert found.values @ weights == pytest.approx(found.totals, abs=1e-4)

    lattice, _ = decoder.lattice(Ragged.from_rows([sentence]), 1000)
    reaching, labels = {0: {(): 0.0}}, Ragged(lattice.words, lattice.word_offsets)
    for tail, head, label, score in lattice.useful_arcs().tolist():
        for words, total in reaching[tail].items():
            longer, known = (*words, *labels[label].tolist()), reaching.setdefault(head, {})
            known[longer] = max(total + score, known.get(longer, -np.inf))
    assert reaching[max(reaching)] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", [2, 3, 7, 11])
@pytest.mark.parametrize("beam", [1, 7])
def test_pruned_search_covers_each_word_once_and_a_batch_equals_its_sentences(seed, beam):
    _, weights, _, decoder, sentence = random_case(seed, 150)
    sources = [sentence, sentence[:1], sentence[5:75]]
    together, alone = (
        decoder.search(Ragged.from_rows(sources), beam, 5),
        [decoder.search(Ragged.from_rows([own]), beam, 5) for own in sources],
    )
    assert together.totals.tolist() == [total for own in alone for total in own.totals]
    assert together.values @ weights == pytest.approx(together.totals, abs=1e-3)
    for row, steps in zip(together.sentences, together.steps, strict=True):
        assert sorted(word for step in steps for word in range(step["start"], step["end"])) == list(
            range(len(sources[row]))
        )


def test_a_feature_outside_the_kernels_is_called_once_a_stack_for_all_sentences():
    tables, weights, limit, _, sentence = random_case(2, 9)
    batches = []

    class Watched(NgramFeature):
        def extend(self, memory, states, phrases, closing):
            batches.append(set(phrases.sentences.tolist()))
            return super().extend(memory, states, phrases, closing)

    watched = dataclasses.replace(tables, features=[Watched(tables.features[0].model)])
    Decoder(watched, weights, SearchSettings(distortion_limit=limit)).search(
        Ragged.from_rows([sentence, sentence[:4]]), 5
    )
    assert batches == [{0, 1}] * 4 + [{0}] * 5


def test_the_kernels_pass_their_tests_with_the_jit_off():
    """Python checks the indices that compiled kernels trust."""
    here, chosen = (
        Path(__file__).parents[1],
        "enumeration and 3] or definition and 2] or back_off or line_search or sacrebleu or holds_the_one",
    )
    files = [next(here.glob(f"*/test_{name}.py")) for name in ("decoder", "phrase_tables", "ngram", "mert", "align")]
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "-W",
        "ignore::RuntimeWarning",
        "-k",
        chosen,
        *files,
    ]
    result = subprocess.run(command, env={**os.environ, "NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:]
