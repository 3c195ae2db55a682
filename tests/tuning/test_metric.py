"""The metrics of tuning against sacrebleu, and the tuner that climbs their expectation."""

import random

import numpy as np
import pytest
import sacrebleu

from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu, length_ratio
from dragoman.metrics.chrf_counts import chrf, count_chrf
from dragoman.tuning.metric import Metric
from dragoman.tuning.reranking import one_best_counts
from dragoman.tuning.risk import maximize_expected_score


def random_texts(rng, count):
    pieces = ["a", "a", "b", "ab", " ", " ", "  ", ".", "(", "'", "é", "東", "😀", "\u00a0", "3"]
    return ["".join(rng.choices(pieces, k=rng.choice([0, 1, 3, 30]))) for _ in range(count)]


@pytest.mark.parametrize("seed", range(3))
def test_counts_give_the_chrf_of_sacrebleu(seed):
    rng = random.Random(seed)
    references = random_texts(rng, 20)
    sentences = np.sort(rng.choices(range(20), k=60))
    texts = random_texts(rng, 60)
    counts = count_chrf(texts, references, sentences)
    wanted = [references[row] for row in sentences]
    by_sentence = [
        sacrebleu.sentence_chrf(text, [reference], word_order=2) for text, reference in zip(texts, wanted, strict=True)
    ]
    assert chrf(counts) == pytest.approx([result.score for result in by_sentence])
    assert chrf(counts.sum(0)) == pytest.approx(sacrebleu.corpus_chrf(texts, [wanted], word_order=2).score)
    both = Metric("both", pretokenized=False, language="es").count(texts, references, sentences).sum(0)
    result = sacrebleu.corpus_bleu(texts, [wanted])
    assert (both[:4].tolist(), length_ratio(both)) == (result.counts, pytest.approx(result.ratio))


def test_the_metric_is_chrf_at_the_right_length_and_takes_back_what_padding_gains():
    reference = "the old man walked slowly to the market and bought some fresh bread"
    plain = "a young woman ran quickly into a forest but caught two small birds"
    metric = Metric("chrf", pretokenized=True)
    texts = [plain, f"{plain} then she said the food was good there"]
    scores = metric(metric.count(texts, [reference], np.zeros(2, int)))
    unguarded = [sacrebleu.sentence_chrf(text, [reference], word_order=2).score for text in texts]
    assert scores[0] == pytest.approx(unguarded[0])
    assert unguarded[1] > unguarded[0] and scores[1] < scores[0]


def test_risk_finds_hidden_weights_and_leaves_fixed_ones():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(3000, 4)) * [1, 10, 0.1, 1]
    matches = np.clip(10 + 2 * values @ [1, -0.1, 10, 0], 0, 20).astype(int)
    lists = NBest.of(np.arange(3000) // 15, values, np.column_stack([*[matches] * 4, *[np.full(3000, 20)] * 5]))
    prior = np.array([-3.0, 0.3, 0, 0.01])
    free = np.array([True, True, True, False])
    options = {"steps": 80, "learning_rate": 0.4}
    weights = maximize_expected_score(lists, bleu, prior, free, precision=0.001, **options)
    assert weights[:3] / weights[0] == pytest.approx([1, -0.1, 10], rel=0.3) and weights[3] == 0.01
    assert one_best_counts(lists, weights)[:, 0].sum() > 0.98 * matches.reshape(-1, 15).max(1).sum()
    assert maximize_expected_score(lists, bleu, prior, free, precision=1e4, **options)[:2] == pytest.approx(
        prior[:2], 0.05
    )
