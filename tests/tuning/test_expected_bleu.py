"""Expected BLEU, the networks that are trained for it, and weights for lists that do not change."""

import numpy as np
import pytest
import torch
from sacrebleu.metrics import BLEU

from dragoman.core.ragged import Ragged
from dragoman.lattice.nbest import NBest
from dragoman.metrics.bleu_counts import bleu, count_matches, sentence_bleu
from dragoman.models.settings import NetworkSettings
from dragoman.models.translators import build_translator
from dragoman.search.beam_kernels import Hypothesis
from dragoman.search.sampling import Sampler
from dragoman.training.risk import MinimumRisk
from dragoman.tuning.expected_bleu import expected_bleu, oracle_log_likelihood, posteriors
from dragoman.tuning.reranking import bootstrap_win_rate, fit_weights, one_best_counts


def test_the_worked_example_and_a_step_that_moves_mass_to_the_best():
    scores = np.log([0.2, 0.3, 0.5])
    qualities = np.array([0.8, 0.5, 0.3])
    offsets = np.array([0, 3])
    expected, gradient = expected_bleu(scores, qualities, offsets)
    assert expected == pytest.approx([0.46])
    assert gradient == pytest.approx([0.2 * 0.34, 0.3 * 0.04, 0.5 * -0.16])
    moved = posteriors(scores + gradient, offsets) - [0.2, 0.3, 0.5]
    assert moved.argmax() == 0 and moved[2] < 0 and expected_bleu(scores + gradient, qualities, offsets)[0] > 0.46


@pytest.mark.parametrize("objective", [expected_bleu, oracle_log_likelihood])
@pytest.mark.parametrize("sharpness", [0.1, 1, 3])
def test_the_gradient_matches_finite_differences(objective, sharpness):
    rng = np.random.default_rng(0)
    offsets = np.array([0, 1, 8, 10, 30])
    scores = rng.normal(size=30) - 1000
    qualities = rng.random(30)
    ahead, behind = (
        np.array(
            [objective(scores + step, qualities, offsets, sharpness)[0].sum() for step in sign * 1e-5 * np.eye(30)]
        )
        for sign in (1, -1)
    )
    assert objective(scores, qualities, offsets, sharpness)[1] == pytest.approx((ahead - behind) / 2e-5, abs=1e-6)


def test_sentence_bleu_is_sacrebleus_with_one_added_where_the_translation_is_long_enough():
    rng = np.random.default_rng(0)
    metric = BLEU(tokenize="none", smooth_method="add-k", effective_order=True)
    translations = rng.integers(4, 8, (40, 9)).tolist()
    references = rng.integers(4, 8, (40, 8)).tolist()
    ours = sentence_bleu(count_matches(Ragged.from_rows(translations), Ragged.from_rows(references), np.arange(40)))
    pairs = zip(*([" ".join(map(str, row)) for row in side] for side in (translations, references)), strict=True)
    assert 100 * ours == pytest.approx([metric.sentence_score(text, [reference]).score for text, reference in pairs])


def test_the_gradient_of_minimum_risk_matches_finite_differences(monkeypatch):
    samples = [[[5, 6], [5, 6, 7], [5, 6], [4], []], [[8, 4, 5], [4, 5, 6], [7, 7]]]
    monkeypatch.setattr(Sampler, "__call__", lambda *_: [[Hypothesis(ids, 0, 0) for ids in row] for row in samples])
    torch.manual_seed(0)
    shape = NetworkSettings(width=8, heads=1, feed_forward=8, encoder_layers=1, decoder_layers=1, dropout=0.5)
    risk = MinimumRisk(build_translator("transformer", shape, 9, 9), 5, 0.5, np.array([8])).train()
    batch = Ragged.from_rows([[4, 5], [6, 7, 4]]), Ragged.from_rows([[5, 6, 7], [8, 4, 5, 6]])
    lists = risk(*batch)[1]
    assert lists.offsets.tolist() == [0, 4, 7], "a sample counts once"
    as_words = count_matches(
        Ragged.from_rows([[4, 5, 6], [7, 7], [84, 5]]), Ragged.from_rows([[84, 5, 6]]), np.zeros(3, int)
    )
    assert lists.qualities[4:] == pytest.approx(sentence_bleu(as_words))

    weights = list(risk.parameters())
    values = []
    gradients = torch.autograd.grad(risk.loss(*risk(*batch), 0), weights)
    size = float(sum(gradient.square().sum() for gradient in gradients)) ** 0.5
    for step in (1e-3, -2e-3):
        with torch.no_grad():
            torch._foreach_add_(weights, gradients, alpha=step / size)
            values.append(float(risk.loss(*risk(*batch), 0)))
    assert size > 0.01 and (values[0] - values[1]) / 2e-3 == pytest.approx(size, rel=0.02)


def random_lists(rng, sentences, signal):
    """Return lists in which the second feature tells the quality, if there is any `signal`. The rest are noise."""
    quality = rng.integers(2, 11, sentences * 10)
    values = rng.normal(size=(sentences * 10, 12))
    values[:, 1] = 50 * (values[:, 1] + signal * quality)
    counts = np.column_stack([*[quality] * 4, *[np.full(len(quality), 10)] * 5])
    return NBest.of(np.repeat(range(sentences), 10), values, counts)


@pytest.mark.parametrize("signal", [0, 1])
def test_the_cross_validated_score_foretells_that_on_new_lists(signal):
    rng = np.random.default_rng(0)
    baseline_weights = np.eye(12)[0]
    estimates = []
    results = []
    win_rates = []
    for _ in range(5):
        small = random_lists(rng, 60, signal)
        large = random_lists(rng, 1000, signal)
        fitted = fit_weights(small)
        estimates.append(bleu(fitted.counts.sum(0)))
        results.append(bleu(one_best_counts(large, fitted.weights).sum(0)))
        win_rates.append(bootstrap_win_rate(fitted.counts, one_best_counts(small, baseline_weights)))
    assert np.mean(estimates) == pytest.approx(np.mean(results), abs=5)
    assert np.mean(results) > 85 if signal else np.mean(results) < 62
    assert min(win_rates) == 1 if signal else np.mean(win_rates) < 0.8
