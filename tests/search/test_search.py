"""Beam search, exact search, sampling, the guard and shallow fusion, against enumeration and forced decoding."""

from collections import Counter
from itertools import product

import pytest
import torch
from toy import make_pairs

from dragoman import Sampling
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import PAD, UNK
from dragoman.engines.neural.model import read_neural_model
from dragoman.models.settings import NetworkSettings, TransformerSettings
from dragoman.models.transformer import build_transformer
from dragoman.models.translators import build_translator
from dragoman.ngram.kneser_ney import estimate_kneser_ney
from dragoman.ngram.model import NgramModel
from dragoman.search import exact
from dragoman.search.beam import BeamSearch, top_k_tokens
from dragoman.search.beam_kernels import BeamOptions
from dragoman.search.exact import ExactSearch
from dragoman.search.fusion import NgramScorer
from dragoman.search.guard import Guard
from dragoman.search.guard_rules import GuardRules
from dragoman.search.log_linear import LogLinear
from dragoman.search.sampling import Sampler, sample_tokens

CPU = torch.device("cpu")
PLACEHOLDER = 4
WORDS = [5, 6, 7]
SOURCES = [[5, PLACEHOLDER, 7], [6], [7, 5, 6, 5]]


def make_network(seed):
    torch.manual_seed(seed)
    settings = TransformerSettings(width=16, heads=2, encoder_layers=1, decoder_layers=2)
    return build_transformer(settings, tokens=8, target_tokens=8).eval().requires_grad_(False)


def make_guard(repeatable_ids=(), inner_ids=(), banned_ids=()):
    return Guard(GuardRules.of(8, range(PLACEHOLDER, PLACEHOLDER + 1), repeatable_ids, inner_ids, banned_ids), CPU)


def force(scorer, source, targets):
    return scorer.force(Ragged.from_rows([source] * len(targets)), Ragged.from_rows(targets)).tolist()


@pytest.fixture
def scorer():
    return LogLinear([(0.7, make_network(0)), (0.3, make_network(1)), (1.0, make_guard())])


@pytest.fixture
def mixed_scorer():
    torch.manual_seed(2)
    settings = NetworkSettings(width=8, heads=2, feed_forward=8, encoder_layers=1, decoder_layers=1)
    networks = [build_translator(kind, settings, 8, 8).eval() for kind in ("transformer", "rnn", "dynconv")]
    return LogLinear([*((0.3, network.requires_grad_(False)) for network in networks), (1.0, make_guard())])


@pytest.mark.parametrize("penalty", [0, 1])
def test_an_unpruned_search_equals_enumeration(scorer, penalty):
    limits = [4, 2, 3]
    results = BeamSearch(scorer, CPU, BeamOptions(500, 500, float(penalty)))(Ragged.from_rows(SOURCES), limits)
    for source, limit, hypotheses in zip(SOURCES, limits, results, strict=True):
        expected = enumerate_scores(scorer, source, limit, penalty)
        assert [hypothesis.score for hypothesis in hypotheses] == pytest.approx(
            [score for score, _ in expected], abs=1e-4
        )
        assert hypotheses[0].tokens == expected[0][1]


@pytest.mark.parametrize("beam", [1, 3])
def test_a_pruned_search_is_the_same_alone_and_its_totals_are_forced_ones(scorer, beam):
    search = BeamSearch(scorer, CPU, BeamOptions(beam, beam))
    for source, hypotheses in zip(SOURCES, search(Ragged.from_rows(SOURCES), [6] * 3), strict=True):
        targets = [hypothesis.tokens for hypothesis in hypotheses]
        assert targets == [hypothesis.tokens for hypothesis in search(Ragged.from_rows([source]), [6])[0]]
        assert [hypothesis.log_probability for hypothesis in hypotheses] == pytest.approx(
            force(scorer, source, targets), abs=1e-4
        )


class CountingScorer(LogLinear):
    rows = 0
    hypotheses = 0

    def step(self, state, tokens):
        self.rows += len(tokens)
        self.hypotheses += tokens.numel()
        return super().step(state, tokens)


@pytest.mark.parametrize("penalty", [0, 0.5, 1])
def test_stopping_on_the_bound_saves_steps_and_changes_no_winner(model, penalty):
    trained = read_neural_model(model)
    sources = Ragged.from_rows([trained.pipeline.encode_pair(*pair)[0] for pair in make_pairs(60, seed=8)])
    scorers = [CountingScorer([(1.0, trained.network.eval())]) for _ in range(2)]
    whole, bounded = (
        BeamSearch(scorer, CPU, BeamOptions(6, nbest, float(penalty)))(sources, 2 * sources.lengths + 4)
        for scorer, nbest in zip(scorers, (6, 1), strict=True)
    )
    assert [hypotheses[0].tokens for hypotheses in bounded] == [hypotheses[0].tokens for hypotheses in whole]
    assert scorers[1].rows < scorers[0].rows


def test_the_top_k_tokens_are_all_that_search_needs(scorer, monkeypatch):
    """As on a GPU, from which only those are fetched."""
    search = BeamSearch(scorer, CPU, BeamOptions(2, 2))
    sources = Ragged.from_rows(SOURCES)
    expected = search(sources, [6] * 3)
    monkeypatch.setattr(BeamSearch, "_to_host", lambda self, scores: top_k_tokens(scores, self.options.beam))
    assert search(sources, [6] * 3) == expected


def test_the_score_is_the_weighted_sum_of_the_features(scorer):
    first, second = (force(make_network(seed), [5, 6], [[7, 5]])[0] for seed in (0, 1))
    assert force(scorer, [5, 6], [[7, 5]]) == pytest.approx([0.7 * first + 0.3 * second])


@pytest.mark.parametrize(
    ("source", "target", "guard_options", "allowed"),
    [
        ([5], [5, 6, 5], {}, True),
        ([5], [], {}, False),
        ([5], [5, 5], {}, False),
        ([5], [5, 6, 7, 5, 6, 7], {}, False),
        ([6, 6], [5, 5], {}, True),
        ([5], [5, 5], {"repeatable_ids": [5]}, True),
        ([5], [5, 5, 5], {"repeatable_ids": [5]}, False),
        ([5], [6, 6, 5], {"inner_ids": [6]}, True),
        ([6, 6, 5], [5, 5], {"inner_ids": [6]}, False),
        ([5], [5, 6, 5, 6], {"repeatable_ids": None}, True),
        ([5], [5, 6, 5, 6, 5, 6], {"repeatable_ids": None}, False),
        ([5], [5, 7], {"banned_ids": [7]}, False),
        ([5], [PLACEHOLDER], {}, False),
        ([PLACEHOLDER], [PLACEHOLDER, 5], {}, True),
        ([PLACEHOLDER], [PLACEHOLDER, 5, PLACEHOLDER], {}, False),
    ],
)
def test_the_guard_blocks_repetition_empty_output_and_stray_placeholders(source, target, guard_options, allowed):
    assert force(make_guard(**guard_options), source, [target]) == [0 if allowed else -torch.inf]


def enumerate_scores(scorer, source, limit, penalty):
    """Return (score, tokens) for every allowed target of at most `limit` tokens, the best first."""
    targets = [list(tokens) for length in range(limit + 1) for tokens in product([PLACEHOLDER, *WORDS], repeat=length)]
    totals = force(scorer, source, targets)
    scored = [(total / (len(tokens) + 1) ** penalty, tokens) for total, tokens in zip(totals, targets, strict=True)]
    return sorted(((score, tokens) for score, tokens in scored if score > -torch.inf), reverse=True)


@pytest.mark.parametrize(("penalty", "nbest", "block"), [(0, 1, 1), (0, 9, 3), (1, 1, 1000), (1, 4, 7), (0.5, 2, 1000)])
def test_exact_search_equals_enumeration_and_no_beam_scores_above_it(mixed_scorer, monkeypatch, penalty, nbest, block):
    monkeypatch.setattr(exact, "_MAX_BLOCK_PREFIXES", block)  # small ones make it backtrack
    for source, limit in zip(SOURCES, [4, 2, 5], strict=True):
        expected = enumerate_scores(mixed_scorer, source, limit, penalty)[:nbest]
        (greedy,) = BeamSearch(mixed_scorer, CPU, BeamOptions(1, 1, float(penalty)))(
            Ragged.from_rows([source]), [limit]
        )
        for initial in ([], greedy):
            results, finished = ExactSearch(mixed_scorer, CPU, 10_000, penalty, nbest)(source, limit, initial)
            assert finished
            assert [hypothesis.tokens for hypothesis in results] == [tokens for _, tokens in expected]
            assert [hypothesis.score for hypothesis in results] == pytest.approx(
                [score for score, _ in expected], abs=1e-4
            )
        assert greedy[0].score <= results[0].score + 1e-5


def test_exact_search_keeps_to_its_nodes_and_claims_nothing_that_is_false(scorer):
    (greedy,) = BeamSearch(scorer, CPU, BeamOptions(1, 1))(Ragged.from_rows(SOURCES[:1]), [4])
    _, best_tokens = enumerate_scores(scorer, SOURCES[0], 4, 1)[0]
    verdicts = []
    for nodes in (1, 3, 10, 30, 300):
        counting = CountingScorer([(1.0, scorer)])
        (best,), finished = ExactSearch(counting, CPU, nodes)(SOURCES[0], 4, greedy)
        assert counting.hypotheses <= nodes
        if finished:
            assert best.tokens == best_tokens
        else:
            assert best.score >= greedy[0].score
        verdicts.append(finished)
    assert not verdicts[0] and verdicts[-1]


@pytest.mark.parametrize(
    ("method", "expected"),
    [
        (Sampling(), [0.1, 0, 0.5, 0.15, 0.25]),
        (Sampling(temperature=0.5), [0.01, 0, 0.25, 0.0225, 0.0625]),
        (Sampling(temperature=1e-9), [0, 0, 1, 0, 0]),
        (Sampling(top_k=2), [0, 0, 0.5, 0, 0.25]),
        (Sampling(top_k=99), [0.1, 0, 0.5, 0.15, 0.25]),
        (Sampling(top_p=0.8), [0, 0, 0.5, 0.15, 0.25]),
        (Sampling(top_p=0.01), [0, 0, 1, 0, 0]),
        (Sampling(top_k=3, top_p=0.8), [0, 0, 0.5, 0, 0.25]),
    ],
)
def test_tokens_are_drawn_in_the_shares_asked_for(method, expected):
    scores = torch.tensor([0.1, 0, 0.5, 0.15, 0.25]).log().expand(2000, -1)
    counts = sample_tokens(scores, torch.arange(2000.0, dtype=torch.float64) / 2000, method).bincount(minlength=5)
    assert (counts / 2000).tolist() == pytest.approx([share / sum(expected) for share in expected], abs=1e-3)
    assert (counts == 0).tolist() == [share == 0 for share in expected]


def test_sentences_are_drawn_as_often_as_they_are_probable():
    network = make_network(3)
    network.embedding.weight *= 0.3
    lists = Sampler(network, CPU, Sampling(), samples=10)(Ragged.from_rows([[5]] * 300), [3] * 300, range(300))
    drawn = [tuple(hypothesis.tokens) for samples in lists for hypothesis in samples]
    short = Counter(tokens for tokens in drawn if len(tokens) < 2 and PAD not in tokens)
    expected = torch.tensor(force(network, [5], list(short))).exp().tolist()
    assert [count / 3000 for count in short.values()] == pytest.approx(expected, abs=0.02)
    assert max(map(len, drawn)) == 3


def test_a_sample_follows_its_seed_and_number_and_not_its_batch(mixed_scorer):
    sample = Sampler(mixed_scorer, CPU, Sampling(seed=4), samples=4)
    together = sample(Ragged.from_rows(SOURCES), [6, 2, 4], [7, 8, 9])
    for source, limit, number, drawn in zip(SOURCES, [6, 2, 4], [7, 8, 9], together, strict=True):
        targets = [hypothesis.tokens for hypothesis in drawn]
        assert targets == [hypothesis.tokens for hypothesis in sample(Ragged.from_rows([source]), [limit], [number])[0]]
        assert [hypothesis.log_probability for hypothesis in drawn] == pytest.approx(
            force(mixed_scorer, source, targets), abs=1e-4
        )
    assert together != sample(Ragged.from_rows(SOURCES), [6, 2, 4], [1, 2, 3])


def test_an_ngram_model_scores_subwords_as_it_scores_their_words():
    model = NgramModel.compile(estimate_kneser_ney(Ragged.from_rows([[4, 5, 6], [5, 5, 4], [6], [4, 5]]), 3))
    spellings = {(4,): [5], (5,): [7, 5], (6,): [7, 7, 6], (5, 4): [7, 6]}
    scorer = NgramScorer(model, spellings, 8, [7], range(PLACEHOLDER, PLACEHOLDER + 1), CPU)
    spelt = [[5, 7, 5, 7, 7, 6], [7, 5, 6, 5], [7, 7, 7, 5, 7, 5], [5, PLACEHOLDER, 7, 5, 7, 6]]
    words = Ragged.from_rows([[4, 5, 6], [5, UNK, 4], [UNK, 5], [4, UNK, 5, 5, 4]])
    expected = model.score_sentences(words)
    expected[3] -= model.score_words(words)[0][-5]  # a placeholder is free
    assert force(scorer, [5], spelt) == pytest.approx(expected, abs=1e-4)
