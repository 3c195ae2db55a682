from itertools import product

import pytest
import torch
from toy import make_pairs

from dragoman.core.ragged import Ragged
from dragoman.models.transformer import TransformerSettings, build_transformer
from dragoman.search.beam import BeamSearch, best_columns
from dragoman.search.guard import Guard
from dragoman.search.log_linear import LogLinear
from dragoman.systems.model import read_model

CPU = torch.device("cpu")
SLOT, WORDS = 4, [5, 6, 7]
SOURCES = [[5, SLOT, 7], [6], [7, 5, 6, 5]]


def make_network(seed):
    torch.manual_seed(seed)
    settings = TransformerSettings(width=16, heads=2, encoder_layers=1, decoder_layers=2)
    return build_transformer(settings, tokens=8, target_tokens=8).eval().requires_grad_(False)


def make_guard(doubles=(), inner=(), never=()):
    return Guard(8, range(SLOT, SLOT + 1), doubles, inner, CPU, never)


def force(scorer, source, targets):
    return scorer.force(Ragged.from_rows([source] * len(targets)), Ragged.from_rows(targets)).tolist()


@pytest.fixture
def scorer():
    return LogLinear([(0.7, make_network(0)), (0.3, make_network(1)), (1.0, make_guard())])


@pytest.mark.parametrize("penalty", [0, 1])
def test_an_unpruned_search_equals_enumeration(scorer, penalty):
    limits = [4, 2, 3]
    found = BeamSearch(scorer, CPU, 500, penalty)(Ragged.from_rows(SOURCES), limits)
    for source, limit, hypotheses in zip(SOURCES, limits, found, strict=True):
        targets = [list(one) for length in range(limit + 1) for one in product([SLOT, *WORDS], repeat=length)]
        totals = force(scorer, source, targets)
        scored = [(total / (len(one) + 1) ** penalty, one) for total, one in zip(totals, targets, strict=True)]
        expected = sorted((entry for entry in scored if entry[0] > -torch.inf), reverse=True)
        assert [one.score for one in hypotheses] == pytest.approx([score for score, _ in expected], abs=1e-4)
        assert hypotheses[0].tokens == expected[0][1]


@pytest.mark.parametrize("beam", [1, 3])
def test_a_pruned_search_is_the_same_alone_and_its_totals_are_forced_ones(scorer, beam):
    search = BeamSearch(scorer, CPU, beam)
    for source, hypotheses in zip(SOURCES, search(Ragged.from_rows(SOURCES), [6] * 3), strict=True):
        targets = [one.tokens for one in hypotheses]
        assert targets == [one.tokens for one in search(Ragged.from_rows([source]), [6])[0]]
        assert [one.total for one in hypotheses] == pytest.approx(force(scorer, source, targets), abs=1e-4)


class Counting(LogLinear):
    rows = 0

    def step(self, state, tokens):
        self.rows += len(tokens)
        return super().step(state, tokens)


@pytest.mark.parametrize("penalty", [0, 0.5, 1])
def test_stopping_on_the_bound_saves_steps_and_changes_no_winner(model, penalty):
    learnt = read_model(model)
    sources = Ragged.from_rows([learnt.pipeline.encode_pair(*pair)[0] for pair in make_pairs(60, seed=8)])
    scorers = [Counting([(1.0, learnt.network.eval())]) for _ in range(2)]
    whole, bounded = (
        BeamSearch(scorer, CPU, 6, penalty, needed)(sources, 2 * sources.lengths + 4)
        for scorer, needed in zip(scorers, (None, 1), strict=True)
    )
    assert [found[0].tokens for found in bounded] == [found[0].tokens for found in whole]
    assert scorers[1].rows < scorers[0].rows


def test_the_best_columns_are_all_that_search_needs(scorer, monkeypatch):
    """As on a GPU, from which only those are fetched."""
    search, sources = BeamSearch(scorer, CPU, 2), Ragged.from_rows(SOURCES)
    expected = search(sources, [6] * 3)
    monkeypatch.setattr(BeamSearch, "_on_host", lambda self, scores: best_columns(scores, self.beam))
    assert search(sources, [6] * 3) == expected


def test_the_score_is_the_weighted_sum_of_the_features(scorer):
    first, second = (force(make_network(seed), [5, 6], [[7, 5]])[0] for seed in (0, 1))
    assert force(scorer, [5, 6], [[7, 5]]) == pytest.approx([0.7 * first + 0.3 * second])


@pytest.mark.parametrize(
    ("source", "target", "habits", "allowed"),
    [
        ([5], [5, 6, 5], {}, True),
        ([5], [], {}, False),
        ([5], [5, 5], {}, False),
        ([5], [5, 6, 7, 5, 6, 7], {}, False),
        ([6, 6], [5, 5], {}, True),
        ([5], [5, 5], {"doubles": [5]}, True),
        ([5], [5, 5, 5], {"doubles": [5]}, False),
        ([5], [6, 6, 5], {"inner": [6]}, True),
        ([6, 6, 5], [5, 5], {"inner": [6]}, False),
        ([5], [5, 6, 5, 6], {"doubles": None}, True),
        ([5], [5, 6, 5, 6, 5, 6], {"doubles": None}, False),
        ([5], [5, 7], {"never": [7]}, False),
        ([5], [SLOT], {}, False),
        ([SLOT], [SLOT, 5], {}, True),
        ([SLOT], [SLOT, 5, SLOT], {}, False),
    ],
)
def test_what_the_guard_allows(source, target, habits, allowed):
    assert force(make_guard(**habits), source, [target]) == [0 if allowed else -torch.inf]
