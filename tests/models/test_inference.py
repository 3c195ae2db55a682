"""Every route through a network gives what its plain layers give for whole sequences."""

from pathlib import Path

import numpy as np
import pytest
import torch
from devices import assert_tests_pass, on_each_device
from torch.fx.experimental.proxy_tensor import make_fx

from dragoman import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, SPECIALS
from dragoman.models.inference import choose_precision, convert_to_bf16, optimize_for_inference
from dragoman.models.shortlist import Shortlist
from dragoman.models.transformer import TransformerConfig, TransformerSettings, build_transformer
from dragoman.nn import static_beams
from dragoman.nn.packed import kernel_selection, tape, taped_beams
from dragoman.nn.packed.matmul import LibraryLinear
from dragoman.nn.packed.thread_pool import ThreadPool
from dragoman.nn.packed.tile import HAS_FAST_INT8

TOKENS = 70
NETWORKS = {
    "ours": ({"width": 64, "heads": 2}, {}),
    "t5": (
        {"width": 24, "heads": 2},
        {"centred_norm": False, "head_width": 72, "activation": "gelu_tanh", "gated": True, "tied_output": False}
        | {"distance_buckets": 8, "distance_reach": 6},
    ),
    "marian": (
        {"width": 18, "heads": 3, "feed_forward": 21},
        {"norm_first": False, "biases": True, "activation": "swish", "output_bias": True, "source_tokens": TOKENS},
    ),
    "many heads": ({"width": 68, "heads": 34}, {"activation": "gelu", "distance_buckets": 4, "distance_reach": 3}),
}


@pytest.fixture(autouse=True)
def no_gradients():
    with torch.no_grad():
        yield


def make_network(kind):
    settings, config = NETWORKS[kind]
    torch.manual_seed(0)
    settings = TransformerSettings(**{"feed_forward": 48, "encoder_layers": 1, "decoder_layers": 2, **settings})
    network = build_transformer(settings, TOKENS, TOKENS, TransformerConfig(**config)).eval()
    for weight in network.state_dict().values():
        weight += 0.1 * torch.randn_like(weight)
    return network


def make_sources(count):
    rng = np.random.default_rng(0)
    return Ragged.from_rows([rng.integers(SPECIALS, TOKENS, rng.integers(1, 12)) for _ in range(count)])


def random_search(network, sources, steps):
    """Step as an erratic search would. Return each hypothesis' sentence, prefix, and scores for the next token."""
    rng = np.random.default_rng(1)
    state = network.start(sources)
    seen = []
    active = np.arange(len(sources))
    prefixes = np.full((len(sources), 1, 1), BOS)
    for step in range(steps):
        scores = network.step(state, torch.tensor(prefixes[:, :, -1], device=network.device)).cpu().clone()
        seen += [(sentence, prefixes[row, -1, 1:], scores[row, -1]) for row, sentence in enumerate(active)]
        kept = np.arange(len(active))
        if len(kept) > 1 and step % 3 == 2:
            kept = np.delete(kept, rng.integers(len(kept)))
        parents = rng.integers(prefixes.shape[1], size=(len(kept), 3 if step < 6 else 2))
        tokens = rng.integers(SPECIALS, TOKENS, (*parents.shape, 1))
        active = active[kept]
        prefixes = np.concatenate([prefixes[kept[:, None], parents], tokens], axis=2)
        network.select(state, kept, parents)
    return seen


def assert_steps_equal_forcing(kind, network, tolerance, steps=12):
    plain = make_network(kind)
    sources = make_sources(4)
    sentences, prefixes, scores = zip(*random_search(network, sources, steps), strict=True)
    targets = Ragged.from_rows(prefixes)
    states, _ = plain(sources.take(np.array(sentences)), targets)
    last = states[np.cumsum(targets.lengths + 1) - 1]
    expected = torch.nn.functional.linear(last, plain.output_weight, plain.output_bias).log_softmax(dim=1)
    torch.testing.assert_close(torch.stack(scores), expected, atol=tolerance, rtol=0)


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("bf16", 0.1), ("int8", 0.3)])
def test_packed_steps_equal_forcing(kind, precision, tolerance):
    assert_steps_equal_forcing(kind, optimize_for_inference(make_network(kind), precision), tolerance)


@pytest.mark.parametrize("kind", NETWORKS)
def test_packed_forcing_equals_plain_forcing(kind):
    pairs = make_sources(5), make_sources(10).take(np.arange(5, 10))
    torch.testing.assert_close(
        optimize_for_inference(make_network(kind), "fp32").force(*pairs), make_network(kind).force(*pairs)
    )


@pytest.mark.parametrize("packed", [False, True])
def test_the_kv_cache_may_outgrow_its_capacity(packed, monkeypatch):
    monkeypatch.setattr(taped_beams, "_INITIAL_CAPACITY", 0)
    network = make_network("t5")
    assert_steps_equal_forcing("t5", optimize_for_inference(network, "fp32") if packed else network, 1e-4, steps=135)


@pytest.mark.parametrize("kind", NETWORKS)
@on_each_device
def test_the_route_for_gpus_equals_forcing(kind, device):
    assert_steps_equal_forcing(kind, make_network(kind).to(device), 1e-3, steps=40)
    assert_steps_equal_forcing(kind, convert_to_bf16(make_network(kind).to(device)), 0.2)


@pytest.mark.parametrize("kind", ["ours", "t5"])
def test_a_captured_step_holds_no_stale_value(kind, monkeypatch):
    """A traced graph fixes Python's numbers and the tensors' identities, just as a CUDA graph does."""
    captured = []

    def trace(step, device):
        captured.append(step)
        return make_fx(lambda: step())()

    monkeypatch.setattr(static_beams, "can_capture", lambda device: True)
    monkeypatch.setattr(static_beams, "capture", trace)
    assert_steps_equal_forcing(kind, make_network(kind), 1e-4, steps=36)
    assert len(captured) == 3  # for three hypotheses, for two, and for a larger KV cache


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_a_library_steps_as_our_kernel_does(precision, monkeypatch):
    monkeypatch.setattr(kernel_selection, "_MIN_LIBRARY_WEIGHTS", 0)
    results = []
    for name in ("own", "torch"):
        monkeypatch.setenv(kernel_selection.KERNEL_VARIABLE, name)
        network = optimize_for_inference(make_network("marian"), precision)
        results.append(torch.stack([scores for *_, scores in random_search(network, make_sources(4), 8)]))
    if not isinstance(network.output_projection, LibraryLinear):
        pytest.skip("torch has no sound kernel for this format here")
    torch.testing.assert_close(*results, atol=1e-4 if precision == "fp32" else 0, rtol=0)


@pytest.mark.parametrize("kind", NETWORKS)
@pytest.mark.parametrize("precision", ["fp32", "bf16", "int8"])
def test_neither_the_batch_nor_helping_threads_change_a_bit(kind, precision, monkeypatch):
    network = optimize_for_inference(make_network(kind), precision)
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
    chosen = "arithmetic or (packed_steps and not heads and not bf16) or shortlist_renormalises"
    matmul_tests = Path(__file__).parents[1] / "nn" / "test_matmul.py"
    assert_tests_pass([__file__, matmul_tests], chosen, NUMBA_DISABLE_JIT="1")


def test_int8_survives_features_far_larger_than_the_rest():
    def make_lopsided():
        network = make_network("t5")
        network.decoder.final_norm.weight[:2] *= 100
        network.output_table[:, :2] = network.output_table[:, :2] / 100 + 1
        return network

    pairs = [make_sources(20)] * 2
    error = optimize_for_inference(make_lopsided(), "int8").force(*pairs) - make_lopsided().force(*pairs)
    assert error.abs().max() < 0.2


def test_the_precision_follows_the_size_and_the_device():
    large = build_transformer(TransformerSettings(width=256), 3000, 3000)
    assert choose_precision("auto", make_network("ours")) == "fp32"
    assert choose_precision("auto", large) == ("int8" if HAS_FAST_INT8 else "fp32")
    with pytest.raises(DragomanError, match="int8 is for CPUs"):
        choose_precision("int8", large.to("meta"))


def test_a_shortlist_renormalises_over_each_sentences_own_tokens():
    rng = np.random.default_rng(0)
    sources = make_sources(4)
    candidates = rng.integers(TOKENS, size=(TOKENS, 64))
    chances = rng.random((TOKENS, 64), np.float32)
    shortlist = Shortlist(rng.permutation(TOKENS), np.array([9, 17]), candidates, chances)
    whole = random_search(optimize_for_inference(make_network("marian"), "fp32"), sources, 9)
    narrowed = random_search(optimize_for_inference(make_network("marian"), "fp32", shortlist), sources, 9)
    for (sentence, _, expected), (*_, scores) in zip(whole, narrowed, strict=True):
        allowed = torch.zeros(TOKENS, dtype=torch.bool)
        allowed[[*shortlist.common, *shortlist.select_candidates(sources.take(np.array([sentence])))[0]]] = True
        assert allowed.sum() == 26
        torch.testing.assert_close(scores, expected.masked_fill(~allowed, -torch.inf).log_softmax(dim=0))


def test_a_shortlist_learns_a_dictionary_and_is_refused_where_there_is_none():
    rng = np.random.default_rng(0)
    tokens = 2000
    words = rng.integers(SPECIALS, tokens, (6000, 5))
    sources = Ragged.from_rows(words)
    unrelated = Ragged.from_rows(rng.permutation(words))
    translations = Ragged.from_rows(SPECIALS + rng.permutation(tokens - SPECIALS)[words - SPECIALS])

    def learn(targets):
        training, held_out = ((sources.take(rows), targets.take(rows)) for rows in np.split(np.arange(6000), [5800]))
        return Shortlist.learn(training, held_out, (tokens, tokens), always=SPECIALS), held_out

    shortlist, held_out = learn(translations)
    shortlist.check(tokens, tokens)
    assert shortlist.coverage(*held_out) > 0.99
    assert shortlist.sizes.sum() < 0.15 * tokens
    assert set(range(SPECIALS)) <= set(shortlist.common)
    assert learn(unrelated)[0] is None
