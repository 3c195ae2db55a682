"""A packed Transformer gives what the network in torch gives for whole sequences."""

from pathlib import Path

import numpy as np
import pytest
import torch
from devices import assert_tests_pass
from random_networks import (
    NETWORKS,
    TOKENS,
    assert_steps_equal_forcing,
    make_network,
    make_sources,
    pack_network,
    packed_scorer,
    random_search,
    shape_of,
)

from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import SPECIALS
from dragoman.engines.neural.sessions.packed import choose_precision
from dragoman.inference import batch, forcing
from dragoman.inference.forcing import PackedForcing
from dragoman.inference.output import OutputLayer
from dragoman.inference.scorer import PackedScorer
from dragoman.models.inference import TorchForcing
from dragoman.models.settings import TransformerSettings
from dragoman.nn.packed import kernel_selection, tape
from dragoman.nn.packed.libraries import LibraryLinear
from dragoman.nn.packed.thread_pool import ThreadPool
from dragoman.nn.packed.tile import HAS_FAST_INT8


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.1), ("int8", 0.3)])
def test_packed_steps_equal_forcing(kind, precision, tolerance):
    assert_steps_equal_forcing(kind, packed_scorer(kind, precision), tolerance)


@pytest.mark.parametrize("kind", NETWORKS)
def test_forcing_a_tree_of_prefixes_equals_forcing_each_pair(kind, monkeypatch):
    monkeypatch.setattr(forcing, "_ROWS_PER_STEP", 7)
    rng = np.random.default_rng(0)
    sources = make_sources(3).take(np.array([0] * 8 + [1] * 8 + [2, 0]))
    targets = Ragged.from_rows([rng.integers(5, 7, rng.integers(6)) for _ in range(18)])
    packed, plain = PackedForcing(pack_network(kind)), TorchForcing(make_network(kind))
    np.testing.assert_allclose(packed.token_scores(sources, targets), plain.token_scores(sources, targets), atol=1e-4)
    for ours, theirs in zip(packed.attention(sources, targets), plain.attention(sources, targets), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_shared_prefix_is_computed_once():
    targets = Ragged.from_rows([[5, 6], [5, 6, 7], [5, 8]])
    (chunk,) = PackedForcing(pack_network("ours")).logits(Ragged.from_rows([[9]] * 3), targets)
    assert (len(chunk.places), len(set(chunk.rows))) == (10, 5)


def test_the_caches_and_the_tapes_may_outgrow_their_capacity(monkeypatch):
    for name in ("_MIN_ROWS", "_MIN_LENGTH", "_MIN_ENTRIES"):
        monkeypatch.setattr(batch, name, 1)
    assert_steps_equal_forcing("t5", packed_scorer("t5"), 1e-4, steps=70)


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_library_steps_as_our_kernel_does(precision, monkeypatch):
    monkeypatch.setattr(kernel_selection, "_MIN_LIBRARY_WEIGHTS", 0)
    results = []
    for name in ("own", "torch"):
        monkeypatch.setenv(kernel_selection.KERNEL_VARIABLE, name)
        scorer = packed_scorer("marian", precision)
        results.append(torch.stack([scores for *_, scores in random_search(scorer, make_sources(4), 8)]))
    if not isinstance(scorer.batches.network.projection, LibraryLinear):
        pytest.skip("torch has no sound kernel for this format here")
    torch.testing.assert_close(*results, atol=1e-4 if precision == "fp32" else 0, rtol=0)


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
def test_neither_the_batch_nor_helping_threads_change_a_bit(kind, precision, monkeypatch):
    network = packed_scorer(kind, precision)
    sources = make_sources(9)
    singles = [sources.take(np.array([row])) for row in range(9)]
    alone = [network.force(source, source).item() for source in singles]
    stepped = torch.stack([scores for *_, scores in random_search(network, sources, 8)])
    monkeypatch.setattr(tape, "_COST_PER_PART", 16)
    pool = ThreadPool(3)
    assert pool.map(lambda _: network.force(sources, sources).tolist(), [None]) == [alone]
    (helped,) = pool.map(lambda _: random_search(network, sources, 8), [None])
    assert torch.stack([scores for *_, scores in helped]).equal(stepped)


def test_the_packed_kernels_agree_with_the_jit_off():
    chosen = "arithmetic or (packed_steps and (t5 or marian) and not bf16)"
    matmul_tests = Path(__file__).parents[1] / "nn" / "test_matmul.py"
    assert_tests_pass([__file__, matmul_tests], chosen, NUMBA_DISABLE_JIT="1")


def test_int8_survives_features_far_larger_than_the_rest():
    def make_lopsided():
        network = make_network("t5")
        network.decoder.final_norm.weight[:2] *= 100
        network.output_table[:, :2] = network.output_table[:, :2] / 100 + 1
        return network

    pairs = [make_sources(20)] * 2
    error = packed_scorer("t5", "int8", make_lopsided()).force(*pairs) - make_lopsided().force(*pairs)
    assert error.abs().max() < 0.2


def test_the_precision_follows_the_size():
    large = shape_of("ours")._replace(settings=TransformerSettings(width=256), target_tokens=3000)
    assert choose_precision("auto", shape_of("ours")) == "fp32"
    assert choose_precision("auto", large) == ("int8" if HAS_FAST_INT8 else "fp32")


def test_a_shortlist_renormalises_over_each_sentences_own_tokens():
    rng = np.random.default_rng(0)
    sources = make_sources(4)
    extras = np.array([rng.permutation(range(20, TOKENS))[:17] for _ in sources])
    batches = pack_network("marian")
    scorer = PackedScorer(batches, OutputLayer(batches.network.projection, np.arange(11, 20), 17), lambda _: extras)
    whole = random_search(packed_scorer("marian"), sources, 9)
    for (sentence, _, expected), (*_, scores) in zip(whole, random_search(scorer, sources, 9), strict=True):
        allowed = torch.zeros(TOKENS, dtype=torch.bool)
        allowed[[*range(SPECIALS), *range(11, 20), *extras[sentence]]] = True
        torch.testing.assert_close(scores, expected.masked_fill(~allowed, -torch.inf).log_softmax(dim=0))
