"""Small Transformers of each dialect with random weights, in torch and packed."""

import numpy as np
import torch

from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import BOS, SPECIALS
from dragoman.inference.batch import BatchPool
from dragoman.inference.scorer import PackedScorer
from dragoman.inference.transformer import PackedTransformer
from dragoman.inference.weights import TransformerShape, pack_weights
from dragoman.models.settings import TransformerConfig, TransformerSettings
from dragoman.models.transformer import build_transformer
from dragoman.nn.packed.quantization import PACKED_PRECISIONS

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
    "nllb": ({"width": 32, "heads": 1, "decoder_layers": 6}, {"tag_follows_bos": True, "fairseq_positions": True}),
    "many heads": ({"width": 68, "heads": 34}, {"activation": "gelu", "distance_buckets": 4, "distance_reach": 3}),
}


def shape_of(kind):
    settings, config = NETWORKS[kind]
    settings = TransformerSettings(**{"feed_forward": 48, "encoder_layers": 1, "decoder_layers": 2, **settings})
    return TransformerShape(settings, TransformerConfig(**config), TOKENS, TOKENS, 9 if kind == "nllb" else BOS)


def make_network(kind):
    shape = shape_of(kind)
    torch.manual_seed(0)
    network = build_transformer(shape.settings, TOKENS, TOKENS, shape.config).eval().requires_grad_(False)
    network.start_id = shape.start_id
    for weight in network.state_dict().values():
        weight += 0.1 * torch.randn_like(weight)
    return network


def pack_network(kind, precision="fp32", network=None):
    """Return the pool of batches of a packed network."""
    weights = {name: weight.numpy() for name, weight in (network or make_network(kind)).state_dict().items()}
    arguments = shape_of(kind), PACKED_PRECISIONS[precision]
    return BatchPool(PackedTransformer(pack_weights(weights, *arguments), *arguments))


def packed_scorer(*arguments):
    batches = pack_network(*arguments)
    return PackedScorer(batches, batches.network.output)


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
        scores = (
            network.step(state, torch.tensor(prefixes[:, :, -1], device=getattr(network, "device", None))).cpu().clone()
        )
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
