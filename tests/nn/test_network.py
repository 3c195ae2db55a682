"""The fast paths compute what the plain ones do."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from devices import assert_tests_pass, on_each_device

from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS
from dragoman.models.settings import TransformerSettings
from dragoman.models.transformer import build_transformer
from dragoman.nn import dot_product_attention, loss
from dragoman.nn.dropout import apply_dropout, seed_dropout
from dragoman.training.batches import take_rows
from dragoman.training.optimizer import Optimizer, orthogonalized
from dragoman.training.settings import TrainingSettings
from dragoman.training.workers import compute_gradients, start_workers


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def make_network(device="cpu"):
    settings = TransformerSettings(width=64, heads=2, encoder_layers=2, decoder_layers=2, dropout=0)
    return build_transformer(settings, tokens=40, target_tokens=30).to(device)


def make_examples(count):
    rng = np.random.default_rng(0)
    return tuple(
        Ragged.from_rows([rng.integers(4, tokens, rng.integers(1, 12)) for _ in range(count)]) for tokens in (40, 30)
    )


@on_each_device
@torch.no_grad()
def test_stepping_each_pair_alone_equals_forcing_the_padded_batch(device):
    network = make_network(device).eval()
    sources, targets = make_examples(6)
    stepped = []
    for source, target in zip(sources, targets, strict=True):
        state = network.start(Ragged.from_rows([source]))
        tokens = [BOS, *target.tolist(), EOS]
        steps = [network.step(state, torch.tensor([[token]], device=device))[0, 0] for token in tokens[:-1]]
        stepped.append(sum(float(scores[label]) for scores, label in zip(steps, tokens[1:], strict=True)))
    assert network.force(sources, targets).tolist() == pytest.approx(stepped, abs=1e-3)


@on_each_device
@pytest.mark.parametrize("threads", [1, 2])
def test_accumulated_gradients_equal_the_large_batch(device, threads):
    network = make_network(device)
    examples = make_examples(12)
    states, labels = network(*examples)
    expected = F.cross_entropy(states @ network.output_weight.T, labels, label_smoothing=0.1)
    expected.backward()

    parts = [take_rows(examples, rows) for rows in np.split(np.arange(12), [1, 8])]
    with start_workers(threads, threads) as workers:
        value, terms = compute_gradients(network, parts, workers, smoothing=0.1, dtype=torch.float32, seed=[0])
    assert value == pytest.approx(expected.item(), rel=1e-5)
    for weight in network.parameters():
        torch.testing.assert_close(sum(term[weight] for term in terms), weight.grad, atol=1e-5, rtol=1e-4)


@on_each_device
@pytest.mark.parametrize("smoothing", [0, 0.1])
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-5), (torch.bfloat16, 2e-2)])
def test_the_fused_loss_equals_the_plain_one(monkeypatch, device, smoothing, dtype, tolerance):
    monkeypatch.setattr(loss, "_LOGITS_PER_CHUNK", {device: 1})  # several chunks, the last one short
    inputs = [torch.randn(rows, 16, device=device).mul(0.7).requires_grad_() for rows in (75, 53)]
    labels = torch.randint(53, (75,), device=device)
    plain = F.cross_entropy(inputs[0] @ inputs[1].T, labels, label_smoothing=smoothing, reduction="sum")
    with torch.autocast(device, torch.bfloat16, enabled=dtype == torch.bfloat16):
        fused = loss.smoothed_cross_entropy(*inputs, labels, smoothing)
    fused_results = [fused, *torch.autograd.grad(fused * 3, inputs)]
    plain_results = [plain, *torch.autograd.grad(plain * 3, inputs)]
    for actual, expected in zip(fused_results, plain_results, strict=True):
        assert (actual - expected).norm() <= tolerance * expected.norm()


def test_the_fused_loss_takes_a_bias_and_frozen_weights():
    states = torch.randn(40, 16, requires_grad=True)
    weight = torch.randn(53, 16)
    bias = torch.randn(53)
    labels = torch.randint(53, (40,))
    plain = F.cross_entropy(F.linear(states, weight, bias), labels, reduction="sum")
    fused = loss.smoothed_cross_entropy(states, weight, labels, 0, bias)
    torch.testing.assert_close(fused, plain)
    torch.testing.assert_close(torch.autograd.grad(fused, states), torch.autograd.grad(plain, states))


@pytest.mark.parametrize("kind", ["padded", "causal", "cross"])
def test_the_attention_kernels_equal_torch(kind, monkeypatch):
    queries = torch.randn(3, 5, 64 if kind == "cross" else 192, requires_grad=True)
    keys_values = torch.randn(3, 7, 128, requires_grad=True) if kind == "cross" else queries
    key_lengths = torch.arange(1, 6)[None] if kind == "causal" else torch.tensor([[5], [1], [3]])
    d_out = torch.randn(3, 5, 64)
    attention = dot_product_attention.DotProductAttention(heads=2, head_width=32)
    kernel_out = attention(queries, keys_values, key_lengths)
    monkeypatch.setattr(dot_product_attention, "_MAX_KERNEL_KEYS", 0)
    torch_out = attention(queries, keys_values, key_lengths)
    results = []
    for out in (kernel_out, torch_out):
        results.append([out, *torch.autograd.grad(out, [queries, keys_values], d_out)])
    assert "ShortAttention" in kernel_out.grad_fn.name()
    assert "ShortAttention" not in torch_out.grad_fn.name()
    torch.testing.assert_close(*results, atol=1e-5, rtol=1e-4)


def test_the_kernels_agree_with_the_jit_off():
    assert_tests_pass([__file__], "attention_kernels or (fused_loss and cpu)", NUMBA_DISABLE_JIT="1")


def test_dropout_is_unbiased_and_follows_its_seed():
    masks = []
    for seed in (1, 1, 2):
        seed_dropout([seed], torch.device("cpu"))
        masks.append(apply_dropout(torch.ones(100_001), 0.3))
    assert masks[0].mean() == pytest.approx(1, abs=0.01)
    assert (masks[0] == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert masks[0].equal(masks[1])
    assert not masks[0].equal(masks[2])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("shape", [(16, 24), (16, 64), (64, 16)])
def test_orthogonalizing_approaches_the_svd(shape, dtype):
    matrices = torch.randn(3, *shape)
    left, _, right = torch.linalg.svd(matrices, full_matrices=False)
    error = orthogonalized(matrices.to(dtype)).float() - left @ right
    assert torch.linalg.matrix_norm(error, 2).max() < 0.35


def test_adamw_equals_torch():
    layer = torch.nn.Linear(4, 3, bias=False)
    reference = torch.nn.Linear(4, 3, bias=False)
    reference.load_state_dict(layer.state_dict())
    oracle = torch.optim.AdamW(reference.parameters(), lr=0.01, betas=(0.9, 0.98), weight_decay=0.1)
    with start_workers(1, 1) as workers:
        optimizer = Optimizer(layer, TrainingSettings(optimizer="adamw", weight_decay=0.1), workers)
        for step in range(1, 6):
            reference.weight.grad = torch.randn(3, 4)
            oracle.step()
            optimizer.step([{layer.weight: reference.weight.grad}], 1.0, step)
    torch.testing.assert_close(layer.weight, reference.weight)


def test_relative_rates_move_weights_of_any_scale_by_the_same_share():
    layers = torch.nn.ModuleList(torch.nn.Linear(4, 3, bias=False) for _ in range(2))
    layers[1].weight.data = 100 * layers[0].weight.data
    settings = TrainingSettings(optimizer="adamw", relative_rates=True, weight_decay=0)
    before = layers[0].weight.data.clone()
    gradient = torch.randn(3, 4)
    with start_workers(1, 1) as workers:
        Optimizer(layers, settings, workers).step([{layer.weight: gradient for layer in layers}], 1.0, 1)
    torch.testing.assert_close(layers[1].weight, 100 * layers[0].weight)
    assert (layers[0].weight - before).norm().item() == pytest.approx(
        settings.learning_rate * before.norm().item(), rel=1e-3
    )


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="torch has no oneDNN here")
def test_both_matmul_libraries_give_the_same_gradients(monkeypatch):
    network = make_network()
    rows = Ragged.from_rows([[5, 6, 7], [8, 9], [10] * 9])
    gradients = []
    for uses_onednn in (False, True):
        monkeypatch.setattr("dragoman.nn.hardware._is_onednn_faster", lambda answer=uses_onednn: answer)
        gradients.append(torch.autograd.grad(network.loss(*network(rows, rows), 0.1), list(network.parameters())))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)
