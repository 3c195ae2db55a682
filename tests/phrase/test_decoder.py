"""The phrase decoder, against the enumeration of all derivations."""

import dataclasses
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from enumeration import enumerate_translations, random_case

from dragoman.core.ragged import Ragged
from dragoman.phrase.decoder import Decoder, SearchSettings
from dragoman.phrase.features import NgramFeature


@pytest.mark.parametrize("seed", range(24))
def test_unpruned_search_equals_enumeration(seed):
    tables, weights, distortion_limit, decoder, sentence = random_case(seed, 5 if seed % 5 == 0 else 4)
    expected = enumerate_translations(tables, weights, sentence, distortion_limit)
    nbest = decoder.search(Ragged.from_rows([sentence]), beam=1000, n=50)
    assert nbest.totals == pytest.approx(sorted(expected.values(), reverse=True)[:50], abs=1e-4)
    texts = [tuple(words) for words in nbest.words]
    assert len(set(texts)) == len(texts)
    assert nbest.totals == pytest.approx([expected[text] for text in texts], abs=1e-4)
    assert nbest.values @ weights == pytest.approx(nbest.totals, abs=1e-4)

    lattice, _ = decoder.lattice(Ragged.from_rows([sentence]), beam=1000)
    labels = Ragged(lattice.words, lattice.word_offsets)
    prefixes = {0: {(): 0.0}}  # for each node, the best score of each word sequence that reaches it
    for tail, head, label, score in lattice.connected_arcs().tolist():
        at_head = prefixes.setdefault(head, {})
        for words, total in prefixes[tail].items():
            extended = (*words, *labels[label].tolist())
            at_head[extended] = max(total + score, at_head.get(extended, -np.inf))
    assert prefixes[max(prefixes)] == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("seed", [2, 3, 7, 11])
@pytest.mark.parametrize("beam", [1, 7])
def test_pruned_search_covers_each_word_once_and_a_batch_equals_its_sentences(seed, beam):
    _, weights, _, decoder, sentence = random_case(seed, 150)
    sources = [sentence, sentence[:1], sentence[5:75]]
    batched = decoder.search(Ragged.from_rows(sources), beam, n=5)
    one_by_one = [decoder.search(Ragged.from_rows([source]), beam, n=5) for source in sources]
    assert batched.totals.tolist() == [total for nbest in one_by_one for total in nbest.totals]
    assert batched.values @ weights == pytest.approx(batched.totals, abs=1e-3)
    for row, steps in zip(batched.sentences, batched.steps, strict=True):
        covered = [position for step in steps for position in range(step["start"], step["end"])]
        assert sorted(covered) == list(range(len(sources[row])))


def test_a_feature_outside_the_kernels_is_called_once_a_stack_for_all_sentences():
    tables, weights, distortion_limit, _, sentence = random_case(2, 9)
    batches = []

    class RecordingFeature(NgramFeature):
        def extend(self, memory, states, phrases, closing):
            batches.append(set(phrases.sentences.tolist()))
            return super().extend(memory, states, phrases, closing)

    tables = dataclasses.replace(tables, features=[RecordingFeature(tables.features[0].model)])
    decoder = Decoder(tables, weights, SearchSettings(distortion_limit=distortion_limit))
    decoder.search(Ragged.from_rows([sentence, sentence[:4]]), beam=5)
    assert batches == [{0, 1}] * 4 + [{0}] * 5


def test_the_kernels_pass_their_tests_with_the_jit_off():
    """Python checks the indices that compiled kernels trust."""
    tests = Path(__file__).parents[1]
    files = [next(tests.glob(f"*/test_{name}.py")) for name in ("decoder", "phrase_tables", "ngram", "mert", "align")]
    selection = "enumeration and 3] or definition and 2] or back_off or line_search or sacrebleu or holds_the_one"
    options = ["-q", "-p", "no:cacheprovider", "-W", "ignore::RuntimeWarning", "-k", selection]
    command = [sys.executable, "-m", "pytest", *options, *files]
    result = subprocess.run(command, env={**os.environ, "NUMBA_DISABLE_JIT": "1"}, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:]
