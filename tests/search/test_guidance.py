"""Guided search, against counting n-grams by hand and against forced decoding."""

import math
import random

import numpy as np
import pytest
import torch

from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS
from dragoman.engines.guided.settings import PRIOR_WEIGHTS
from dragoman.models.inference import TorchForcing
from dragoman.models.settings import TransformerSettings
from dragoman.models.transformer import build_transformer
from dragoman.ngram.kneser_ney import estimate_kneser_ney
from dragoman.ngram.model import NgramModel
from dragoman.search.beam import BeamSearch
from dragoman.search.beam_kernels import BeamOptions
from dragoman.search.guidance import Guidance, Guide, pack_guides
from dragoman.search.guidance_kernels import FEATURE_WIDTHS, MATCHES, PHRASES, TERM_STARTS, TERMS
from dragoman.search.guidance_tuning import maximize_likelihood
from dragoman.search.guided_scorer import GuidedScorer
from dragoman.tuning.weights import feature_widths, flatten, name_values

VOCABULARY = 200
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


def random_case(seed, count=4):
    """Return a network, sources, targets, each sentence's guides, and their guidance. Few words, so n-grams recur."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    settings = TransformerSettings(width=16, heads=2, feed_forward=16, encoder_layers=1, decoder_layers=1)
    network = build_transformer(settings, VOCABULARY, VOCABULARY).eval()

    def sentence():
        return rng.choices([4, 5, 70, 199], k=rng.randint(1, 9))

    guides = [[Guide(kind, sentence(), rng.random()) for kind in (PHRASES, MATCHES) * row] for row in range(count)]
    language_model = NgramModel.compile(
        estimate_kneser_ney(Ragged.from_rows([sentence() for _ in range(30)]), 3, quiet=True)
    )
    guidance = Guidance(list(map(pack_guides, guides)), language_model, flatten(PRIOR_WEIGHTS))
    sources, targets = (Ragged.from_rows([sentence() for _ in range(count)]) for _ in range(2))
    return network, sources, targets, guides, guidance


def occurrences(ngram, tokens):
    """Count an n-gram in `tokens`, which go on to the left with BOS without end."""
    padded = [BOS] * 3 + tokens
    return sum(padded[end - len(ngram) : end] == ngram for end in range(4, len(padded) + 1))


@pytest.mark.parametrize("seed", range(4))
def test_the_features_are_the_counts_of_ngrams_in_the_guides(seed):
    assert feature_widths(PRIOR_WEIGHTS) == list(FEATURE_WIDTHS.items())
    network, sources, targets, guides, guidance = random_case(seed)
    choices = guidance.force(TorchForcing(network).logits(sources, targets), targets, VOCABULARY).choices
    prefixes = [
        (row, target[:length]) for row, target in enumerate(targets.to_lists()) for length in range(len(target) + 1)
    ]
    for (row, prefix), tokens, features in zip(prefixes, choices.tokens.tolist(), choices.features, strict=True):
        assert len(set(tokens)) == len(tokens)
        for token, values in zip(tokens, features, strict=True):
            named = name_values(PRIOR_WEIGHTS, values)
            for order in range(4):
                ngram = [*[BOS] * 3, *prefix, token][-order - 1 :]
                used = occurrences(ngram, prefix)
                phrases, matches = (
                    sum(
                        guide.weight * occurrences(ngram, [*guide.tokens, EOS])
                        for guide in guides[row]
                        if guide.kind == kind
                    )
                    for kind in (PHRASES, MATCHES)
                )
                assert named["Phrases"][order] == pytest.approx(math.sqrt(np.clip(phrases - used, 0, 2)), abs=1e-3)
                assert named["Matches"][order] == pytest.approx(math.sqrt(min(matches / (1 + used), 2)), abs=1e-3)


@pytest.mark.parametrize("seed", range(3))
def test_scores_are_probabilities_and_stepping_equals_forcing(seed):
    network, sources, targets, _, guidance = random_case(seed)
    scorer = GuidedScorer(network, guidance, CPU)
    first_scores = scorer.step(scorer.start(sources), torch.full((len(sources), 1), BOS))
    torch.testing.assert_close(first_scores.logsumexp(dim=2), torch.zeros(len(sources), 1), atol=1e-4, rtol=0)
    by_token = guidance.force(TorchForcing(network).logits(sources, targets), targets, VOCABULARY).guided_scores(
        guidance.weights
    )
    forced = np.add.reduceat(by_token, targets.offsets[:-1] + np.arange(len(targets)))
    assert scorer.force(sources, targets).tolist() == pytest.approx(forced, abs=1e-3)


def test_a_batch_equals_its_sentences_one_by_one_and_its_scores_are_forced_ones():
    network, sources, _, _, guidance = random_case(0)
    batched = BeamSearch(GuidedScorer(network, guidance, CPU), CPU, BeamOptions(3, 3))(sources, [4, 9, 2, 6])
    for row, (limit, (best, *_)) in enumerate(zip([4, 9, 2, 6], batched, strict=True)):
        scorer = GuidedScorer(network, guidance.take([row]), CPU)
        source = sources.take(np.array([row]))
        assert BeamSearch(scorer, CPU, BeamOptions(3, 3))(source, [limit])[0][0].tokens == best.tokens
        assert float(scorer.force(source, Ragged.from_rows([best.tokens]))) == pytest.approx(
            best.log_probability, abs=1e-3
        )


def test_a_term_is_favoured_until_it_is_written():
    network, sources, _, _, guidance = random_case(0, count=1)
    guides = pack_guides([Guide(TERM_STARTS, [100], 1), Guide(TERMS, [100, 101], 1)])
    targets = Ragged.from_rows([[101, 100, 101, 100, 101]])
    forced = Guidance([guides], guidance.language_model, guidance.weights).force(
        TorchForcing(network).logits(sources, targets), targets, VOCABULARY
    )
    label_features = (forced.choices.features * forced.is_label[:, :, None]).sum(axis=1)
    terms = [name_values(PRIOR_WEIGHTS, values)["Terms"] for values in label_features[:5]]
    assert terms == [(0, 0), (1, 0), (0, 1), (0, 0), (0, 0)]


def test_no_small_change_improves_the_fitted_weights():
    network, sources, targets, _, guidance = random_case(1, count=8)
    forced = guidance.force(TorchForcing(network).logits(sources, targets), targets, VOCABULARY)
    prior = guidance.weights
    is_tunable = np.arange(len(prior)) != 3

    def objective(weights):
        return forced.guided_scores(weights).sum(dtype=float) - ((weights - prior) ** 2).sum()

    fitted = maximize_likelihood(forced, prior, 2, is_tunable)
    assert fitted[3] == prior[3] and objective(fitted) > objective(prior) + 1
    for step in 0.2 * np.eye(len(prior))[is_tunable]:
        assert max(objective(fitted + step), objective(fitted - step)) < objective(fitted)
