"""Tuning: the line search against brute force, and `dragoman tune`."""

import json
import shutil
from itertools import pairwise

import numpy as np
import pytest
import sacrebleu
from toy import make_pairs, write_sides

import dragoman
from dragoman.core.ragged import Ragged
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu, count_matches
from dragoman.tuning.line_search import LineSearch
from dragoman.tuning.mert import optimize
from dragoman.tuning.settings import TuningSettings


def random_texts(rng, count):
    return Ragged.from_rows([rng.integers(3, size=rng.integers(1, 12)) for _ in range(count)])


def random_lists(rng, values, sentences=12):
    rows = np.sort(np.append(np.arange(sentences), rng.integers(sentences, size=len(values) - sentences)))
    return NBest.of(rows, values, count_matches(random_texts(rng, len(rows)), random_texts(rng, sentences), rows))


def bleu_at(lists, weights):
    scores = weights @ lists.values
    return bleu(sum(lists.counts[start + scores[start:end].argmax()] for start, end in pairwise(lists.offsets)))


def test_counts_give_the_bleu_of_sacrebleu():
    rng = np.random.default_rng(0)
    for _ in range(5):
        sides = random_texts(rng, 40), random_texts(rng, 40)
        translations, references = ([" ".join(map(str, words)) for words in side] for side in sides)
        expected = sacrebleu.corpus_bleu(translations, [references], tokenize="none", smooth_method="none").score
        assert bleu(count_matches(*sides, np.arange(40)).sum(0)) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(6))
def test_the_line_search_knows_bleu_at_every_point(seed):
    rng = np.random.default_rng(seed)
    lists = random_lists(rng, np.column_stack([rng.normal(size=(150, 2)), rng.integers(3, size=150)]))
    weights = rng.normal(size=3)
    direction = np.eye(3)[2] if seed % 2 else rng.normal(size=3)
    steps, qualities = LineSearch(lists, weights).error_surface(direction)
    assert qualities == pytest.approx([bleu_at(lists, weights + step * direction) for step in steps])
    scanned = [bleu_at(lists, weights + step * direction) for step in np.tan(np.linspace(-1.57, 1.57, 500))]
    assert set(np.round(scanned, 8)) <= set(qualities.round(8))


def test_hidden_weights_are_found_and_fixed_ones_stay():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2000, 4))
    hidden = np.array([0.5, -0.3, 0.2, 0])
    references = random_texts(rng, 100)
    rows = np.repeat(np.arange(100), 20)
    texts = list(random_texts(rng, 2000))
    for sentence, best in enumerate((values @ hidden).reshape(100, 20).argmax(1)):
        texts[20 * sentence + best] = references[sentence]
    lists = NBest.of(rows, values * [1, 1, 1, 1e-3], count_matches(Ragged.from_rows(texts), references, rows))
    start = np.array([-1.0, 1, 1, 0.7])
    free = np.array([True, True, True, False])
    optimum, quality = optimize(lists, start, free, TuningSettings(caution=0), rng, threads=2)
    assert quality == pytest.approx(bleu_at(lists, optimum))
    assert quality > 95
    assert optimum == pytest.approx([0.5, -0.3, 0.2, 0.7], abs=0.03)


def test_merging_keeps_each_candidate_once():
    rng = np.random.default_rng(0)
    first, second = (random_lists(rng, rng.normal(size=(40, 3))) for _ in range(2))
    merged = NBest.merge([first, second, first])
    assert len(merged) == 80
    for sentence in range(12):
        values = [lists.values[:, slice(*lists.offsets[sentence : sentence + 2])] for lists in (first, second, merged)]
        assert np.array_equal(np.hstack(values[:2]), values[2])


@pytest.fixture
def mistuned(phrase_model, tmp_path):
    """A model that would rather not keep the order of words, and pairs to tune it on."""
    path = shutil.copytree(phrase_model, tmp_path / "m") / "weights.json"
    weights = json.loads(path.read_text())["weights"]
    path.write_text(json.dumps({"weights": {**weights, "Distortion0": [-1.0]}}))
    return tmp_path / "m", write_sides(tmp_path / "dev", make_pairs(100, seed=7))


def test_tune_mends_bad_weights_in_place_or_in_a_copy(cli, mistuned, tmp_path):
    model, dev = mistuned
    test = write_sides(tmp_path / "test", make_pairs(100, seed=8))
    before = (model / "weights.json").read_bytes()
    assert dragoman.evaluate(dragoman.load(model), test).bleu < 50
    assert cli("tune", model, dev, "-o", tmp_path / "copy", "--threads", 1).status == 0
    assert (model / "weights.json").read_bytes() == before
    assert cli("tune", model, dev, "--threads", 3).status == 0
    assert dragoman.evaluate(dragoman.load(model), test).bleu > 95
    copied, in_place = (json.loads(cli("info", folder, "--json").out) for folder in (tmp_path / "copy", model))
    assert copied == in_place


def test_tuning_goes_on_to_the_weights_of_an_unbroken_run(cli, mistuned, tmp_path):
    model, dev = mistuned
    cli("tune", model, dev, "-o", tmp_path / "straight", "--set", "tuning_nbest=5")
    cli("tune", model, dev, "--steps", 2, "--set", "tuning_nbest=5")
    assert "Resuming after round 2" in cli("tune", model, dev, "--set", "tuning_nbest=5").err
    resumed, straight = (json.loads((folder / "weights.json").read_text()) for folder in (model, tmp_path / "straight"))
    assert len(straight["tried"]) > 2
    assert (resumed["weights"], resumed["tried"]) == (straight["weights"], straight["tried"])
