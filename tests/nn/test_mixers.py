"""Every mixer is checked with each of its options, in every network that it can stand in."""

import itertools

import numpy as np
import pytest
import torch
from devices import on_each_device

from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, EOS
from dragoman.models.lm import LanguageNetwork, LanguageNetworkSettings, build_language_network
from dragoman.models.settings import NetworkSettings
from dragoman.models.translators import build_translator
from dragoman.nn.dropout import seed_dropout
from dragoman.nn.mixer import Cache
from dragoman.nn.mixers import attentional_decoder as attentional
from dragoman.nn.mixers import cells
from dragoman.nn.mixers.recurrent import Recurrent, sequence_dropout
from dragoman.nn.output_layers import Softmax
from dragoman.nn.settings import RecurrentSettings
from dragoman.training.batches import take_rows

TOKENS = 23
SMALL = {"width": 8, "heads": 2, "feed_forward": 8, "dropout": 0.2, "token_dropout": 0.1}
RECURRENT = [
    {"cell": cell, **option}
    for cell in ("elman", "lstm", "gru")
    for option in (
        {},
        {"transition_depth": 3},
        {"residual": False},
        {"layer_norm": True},
        {"recurrent_dropout": 0.3, "transition_depth": 2, "layer_norm": True, "shared_masks": False},
    )
]
LANGUAGE_MODELS = [
    ("conv", {"layers": 1, "window": 4}),
    ("conv", {"layers": 3, "dilation": 1}),
    ("conv", {"layers": 4, "dilation": 3, "window": 2}),
    ("conv", {"class_factored": True}),
    ("conv", {"class_factored": True, "tied_embeddings": False}),
    ("conv", {"tied_embeddings": False, "softmax_sample": 5}),
    ("transformer", {}),
    ("xl", {"memory": 3}),
    ("xl", {"memory": 100}),
    ("dynconv", {"window": 1}),
    ("dynconv", {"window": 4}),
    ("dynconv", {"window": 15}),
    *(("rnn", {"layers": 2, **options}) for options in RECURRENT),
]
TRANSLATORS = [
    ("transformer", {}),
    ("dynconv", {"window": 2}),
    ("dynconv", {"window": 15}),
    ("rnn", {"encoder_layers": 1, "decoder_layers": 1}),
    *(("rnn", {"encoder_layers": 2, "decoder_layers": 2, **options}) for options in RECURRENT),
]
CASES = [("lm", *case) for case in LANGUAGE_MODELS] + [("mt", *case) for case in TRANSLATORS]
each_network = pytest.mark.parametrize(
    "case", CASES, ids=lambda case: "-".join(map(str, [*case[:2], *case[2].items()]))
)


def make_network(kind, architecture, options):
    torch.manual_seed(0)
    if kind == "lm":
        settings = LanguageNetworkSettings(**SMALL | options)
        network = build_language_network(architecture, settings, torch.arange(TOKENS, 0.0, -1))
    else:
        network = build_translator(architecture, NetworkSettings(**SMALL | options), TOKENS, TOKENS)
    for weight in network.parameters():  # or those that begin at zero would hide their faults
        weight.data += 0.1 * torch.randn_like(weight)
    return network.eval()


def random_rows(*lengths):
    rng = np.random.default_rng(lengths)
    return Ragged.from_rows([rng.integers(4, TOKENS, length) for length in lengths])


def predict(network, sources, targets):
    return network(targets) if isinstance(network, LanguageNetwork) else network(sources, targets)


@on_each_device
@each_network
@torch.no_grad()
def test_stepping_equals_forcing_while_hypotheses_branch_and_sentences_leave(case, device):
    network = make_network(*case).to(device)
    sources = random_rows(3, 7, 1)
    rng = np.random.default_rng(0)
    state = network.start(sources)
    live = np.arange(3)
    prefixes = np.full((3, 1, 1), BOS)
    totals = np.zeros((3, 1))
    for step in range(9):
        scores = network.step(state, torch.tensor(prefixes[:, :, -1], device=device)).cpu().numpy()
        assert np.exp(scores).sum(axis=2) == pytest.approx(1, abs=1e-4)
        if step % 4 == 0:
            targets = Ragged.from_rows(prefixes[:, :, 1:].reshape(totals.size, step))
            forced = network.force(sources.take(live.repeat(totals.shape[1])), targets)
            assert forced.tolist() == pytest.approx((totals + scores[:, :, EOS]).ravel(), abs=1e-3)
        kept = np.arange(1 if step in (2, 5) else 0, len(live))
        parents = rng.integers(totals.shape[1], size=(len(kept), 3))
        tokens = rng.integers(4, TOKENS, (len(kept), 3))
        totals = totals[kept[:, None], parents] + scores[kept[:, None], parents, tokens]
        live = live[kept]
        prefixes = np.dstack([prefixes[kept[:, None], parents], tokens])
        network.select(state, kept, parents)


@each_network
@pytest.mark.parametrize("training", [False, True])
def test_no_position_sees_the_future(case, training):
    network = make_network(*case).train(training)
    sources = random_rows(4)
    targets = random_rows(8)

    def states(changed):
        values = np.where(np.arange(8) == changed, 1, targets.values)
        seed_dropout([3], torch.device("cpu"))
        return predict(network, sources, Ragged(values, targets.offsets))[0]

    original = states(None)
    moved = False
    for position in (0, 4, 7):
        perturbed = states(position)
        assert perturbed[: position + 1].equal(original[: position + 1])
        moved |= not perturbed[position + 1].allclose(original[position + 1])
    assert moved


@each_network
def test_padding_changes_neither_states_nor_gradients(case):
    network = make_network(*case)
    examples = (random_rows(9, 1, 4), random_rows(2, 10, 0))

    def states_and_gradients(rows):
        states, labels = predict(network, *take_rows(examples, np.array(rows)))
        return states, torch.autograd.grad(-network.score_labels(states, labels)[0].sum(), list(network.parameters()))

    batch_states, batch_gradients = states_and_gradients([0, 1, 2])
    row_states, row_gradients = zip(*(states_and_gradients([row]) for row in range(3)), strict=True)
    torch.testing.assert_close(batch_states, torch.cat(row_states), atol=1e-4, rtol=1e-4)
    summed = tuple(map(sum, zip(*row_gradients, strict=True)))
    torch.testing.assert_close(batch_gradients, summed, atol=2e-3, rtol=1e-3)


@each_network
def test_training_in_bf16_comes_close_to_fp32(case):
    network = make_network(*case)
    gradients = []
    for enabled in (False, True):
        seed_dropout([1], torch.device("cpu"))
        with torch.autocast("cpu", torch.bfloat16, enabled=enabled):
            loss = network.loss(*predict(network, random_rows(3, 5), random_rows(4, 2)), 0.1)
        by_parameter = torch.autograd.grad(loss, list(network.parameters()))
        gradients.append(torch.cat([gradient.ravel() for gradient in by_parameter]))
    assert torch.cosine_similarity(*gradients, dim=0) > 0.9


@pytest.mark.parametrize("cell", ["elman", "lstm", "gru"])
def test_the_cells_equal_torch(cell):
    layer = Recurrent(5, 6, RecurrentSettings(cell=cell))
    x = torch.randn(3, 7, 5)
    reference = {"elman": torch.nn.RNN, "lstm": torch.nn.LSTM, "gru": torch.nn.GRU}[cell](5, 6, batch_first=True)
    hidden_projection = layer.transition.echoes[0]
    weights = {"bias_ih_l0": torch.zeros_like(reference.bias_ih_l0)}
    for name, weight in {
        "weight_ih_l0": layer.drive.weight,
        "weight_hh_l0": hidden_projection.weight,
        "bias_hh_l0": hidden_projection.bias,
    }.items():
        if cell == "lstm":
            input_gate, forget_gate, output_gate, candidate = weight.chunk(4)
            weight = torch.cat([input_gate, forget_gate, candidate / 2, output_gate])
        weights[name] = weight
    reference.load_state_dict(weights)
    torch.testing.assert_close(layer(x, Cache()), reference(x)[0])


def test_one_matmul_gives_the_gradients_that_autograd_adds_up(monkeypatch):
    network = make_network("mt", "rnn", {"transition_depth": 2})
    gradients = []
    for _ in range(2):
        loss = network.loss(*network(random_rows(3, 5), random_rows(4, 2)), 0)
        gradients.append(torch.autograd.grad(loss, list(network.parameters())))
        for module in (cells, attentional):
            monkeypatch.setattr(module, "recurrent_linear", lambda layer, steps, rows: layer)
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("shared", [True, False])
def test_shared_masks_hide_the_same_features_at_every_time_step(shared):
    settings = RecurrentSettings(cell="elman", shared_masks=shared, recurrent_dropout=0.5)
    layer = Recurrent(4, 64, settings).requires_grad_(False)
    seen = []
    layer.transition.echoes[0].register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    layer(torch.randn(2, 6, 4), Cache())
    for hidden in (torch.stack(seen[1:], dim=1) == 0, sequence_dropout(torch.ones(2, 5, 64), 0.5, settings) == 0):
        assert (hidden == hidden[:, :1]).all() == shared
        assert not hidden[0].equal(hidden[1])


def test_dilation_sets_which_positions_a_stack_sees():
    network = make_network("lm", "conv", {"layers": 3, "window": 2, "dilation": 3})
    targets = random_rows(20)
    changed = Ragged(np.where(np.arange(20) == 0, 1, targets.values), targets.offsets)
    moved = (network(targets)[0] != network(changed)[0]).any(dim=1).nonzero()[:, 0] - 1
    assert moved.tolist() == sorted(map(sum, itertools.product((0, 1), (0, 3), (0, 9))))


@torch.no_grad()
def test_memory_carries_a_text_across_any_cuts():
    network = make_network("lm", "xl", {"memory": 5})
    labels = random_rows(30).values.astype(np.int64)[None]
    labels[0, [6, 11, 29]] = EOS
    cache = Cache()
    cuts = [0, 1, 7, 9, 22, 30]
    parts = [
        network.read(labels[:, start:stop], cache, labels[0, start - 1]) for start, stop in itertools.pairwise(cuts)
    ]
    torch.testing.assert_close(torch.cat(parts, dim=1), network.read(labels, Cache()))
    assert not parts[2].allclose(network.read(labels[:, 7:9], Cache()), atol=1e-3)


def test_a_sampled_softmax_has_the_right_sum_on_average():
    torch.manual_seed(0)
    output = Softmax(1000 / torch.arange(1.0, 301), 60)
    table = torch.randn(300, 4) / 2
    state = torch.randn(1, 4)
    label = torch.tensor([40])
    losses = []
    for seed in range(300):
        seed_dropout([seed], torch.device("cpu"))
        losses.append(output.loss(state, table, label, 0))
    inverse_probabilities = torch.stack(losses).exp()
    assert inverse_probabilities.std() > 0
    assert inverse_probabilities.mean().item() == pytest.approx(
        output(state, table)[0, 40].neg().exp().item(), rel=0.02
    )
