"""Search with continuous batching and drafts finds what the plain search finds in torch."""

import numpy as np
import pytest
import torch
from random_networks import NETWORKS, TOKENS, make_network, make_sources, pack_network

from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import EOS
from dragoman.engines.guided.settings import PRIOR_WEIGHTS
from dragoman.inference import batch, search
from dragoman.inference.output import OutputLayer
from dragoman.inference.scorer import PackedScorer
from dragoman.inference.search import SearchTask, beam_search
from dragoman.ngram.kneser_ney import estimate_kneser_ney
from dragoman.ngram.model import NgramModel
from dragoman.nn.packed.thread_pool import ThreadPool
from dragoman.search.beam import BeamSearch
from dragoman.search.beam_kernels import BeamOptions
from dragoman.search.guard import Guard
from dragoman.search.guard_rules import GuardRules
from dragoman.search.guidance import Guidance, Guide, pack_guides
from dragoman.search.guidance_kernels import MATCHES, PHRASES
from dragoman.search.guided_scorer import GuidedScorer
from dragoman.search.log_linear import LogLinear
from dragoman.tuning.weights import flatten

CPU = torch.device("cpu")
RULES = GuardRules.of(TOKENS, range(4, 8), [30], [31, 32], [40])
SOURCES = make_sources(14)
MAX_LENGTHS = SOURCES.lengths + 3
OPTIONS = [BeamOptions(1, 1), BeamOptions(4, 1), BeamOptions(3, 3, 0.5), BeamOptions(5, 5, 1.0, 0.7)]


def make_ending_network(kind):
    """Return a network that ends some sentences by itself, as random ones hardly do."""
    network = make_network(kind)
    network.output_weight[EOS] *= 3
    return network


def make_task(batches, options, **fields):
    return SearchTask(SOURCES, MAX_LENGTHS, options, RULES, batches.network.output, batch_size=4)._replace(**fields)


def make_guidance(translations):
    language_model = NgramModel.compile(estimate_kneser_ney(Ragged.from_rows(translations), 3, quiet=True))
    guides = [
        pack_guides([Guide(PHRASES, tokens, 1), Guide(MATCHES, [*tokens[:2], 50, *tokens[3:]], 0.3)])
        for tokens in translations
    ]
    return Guidance(guides, language_model, flatten(PRIOR_WEIGHTS))


def assert_as_in_torch(found, scorer, options):
    expected = BeamSearch(LogLinear([(1.0, scorer), (1.0, Guard(RULES, CPU))]), CPU, options)(SOURCES, MAX_LENGTHS)
    for ours, theirs in zip(found, expected, strict=True):
        assert [best.tokens for best in ours[: options.nbest]] == [best.tokens for best in theirs[: options.nbest]]
        assert ours[0][1:] == pytest.approx(theirs[0][1:], abs=1e-3)


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("options", OPTIONS)
def test_refilling_a_batch_finds_what_plain_search_finds(kind, options):
    network = make_ending_network(kind)
    batches = pack_network(kind, "fp32", network)
    assert_as_in_torch(beam_search(batches, ThreadPool(2), make_task(batches, options)), network, options)


@pytest.mark.parametrize("kind", ["t5", "nllb"])
@pytest.mark.parametrize("options", OPTIONS)
def test_drafts_change_no_bit_of_guided_search(kind, options):
    network = make_ending_network(kind)
    batches = pack_network(kind, "fp32", network)
    guidance = make_guidance([[token % 60 + 8 for token in source] for source in SOURCES.to_lists()])
    task = make_task(batches, options, guidance=guidance, batch_size=1)
    found = beam_search(batches, ThreadPool(1), task)
    assert found == beam_search(batches, ThreadPool(2), task._replace(drafts=False, batch_size=5))
    assert_as_in_torch(found, GuidedScorer(network, guidance, CPU), options)


def test_a_right_draft_saves_steps(monkeypatch):
    batches = pack_network("ours")
    task = make_task(batches, BeamOptions(1, 1), batch_size=1)
    guidance = make_guidance([best.tokens for (best,) in beam_search(batches, ThreadPool(1), task)])
    steps = []
    original = batch.Batch.step
    monkeypatch.setattr(batch.Batch, "step", lambda *arguments: steps.append(drafts) or original(*arguments))
    for drafts in (True, False):
        unweighted = Guidance(guidance.guides, guidance.language_model, 0 * guidance.weights)
        beam_search(batches, ThreadPool(1), task._replace(guidance=unweighted, drafts=drafts))
    assert 3 * steps.count(True) < steps.count(False)


def test_a_threshold_leaves_only_hypotheses_near_the_best():
    batches = pack_network("t5", "fp32", make_ending_network("t5"))
    greedy, narrow, wide, unpruned = (
        beam_search(batches, ThreadPool(1), make_task(batches, BeamOptions(beam, beam, 1.0, threshold)))
        for beam, threshold in ((1, np.inf), (4, 1e-4), (4, 1e4), (4, np.inf))
    )
    assert narrow == greedy != wide == unpruned


def test_each_sentence_keeps_to_its_shortlist():
    batches = pack_network("marian", "fp32", make_ending_network("marian"))
    output = OutputLayer(batches.network.projection, np.arange(8, 14), 9)
    extras = np.array([np.random.default_rng(row).permutation(range(14, TOKENS))[:9] for row in range(len(SOURCES))])
    task = make_task(batches, OPTIONS[2], output=output, extra_tokens=extras.__getitem__)
    found = beam_search(batches, ThreadPool(2), task)
    assert_as_in_torch(found, PackedScorer(batches, output, lambda _: extras), OPTIONS[2])


def test_little_room_changes_nothing_and_pruned_branches_give_theirs_back(monkeypatch):
    batches = pack_network("ours")
    expected = beam_search(batches, ThreadPool(1), make_task(batches, OPTIONS[2]))
    for name in ("_MIN_ROWS", "_MIN_LENGTH", "_MIN_ENTRIES"):
        monkeypatch.setattr(batch, name, 1)
    monkeypatch.setattr(batch.BatchPool, "release", lambda _, used: capacities.append(len(used.targets.parents)))
    monkeypatch.setattr(search, "_SOURCE_TOKENS_PER_SLOT", 4)
    capacities = []
    batches = pack_network("ours")
    assert beam_search(batches, ThreadPool(1), make_task(batches, OPTIONS[2])) == expected
    assert capacities[0] <= 128 < MAX_LENGTHS.sum() * OPTIONS[2].beam / 2
