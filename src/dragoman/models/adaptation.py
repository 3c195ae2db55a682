"""A translation network that is fine-tuned by low-rank updates, with a softmax over the corpus's own subwords."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import torch
from torch import Tensor, nn

from dragoman.core.ragged import Ragged
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.nn.loss import smoothed_cross_entropy
from dragoman.nn.low_rank import FrozenLinear, LowRankLinear
from dragoman.nn.stack import Stack


class AdaptedNetwork(nn.Module):
    """A `Network` for the trainer, in which every weight of the `translator` is frozen.

    The loss normalises over `tokens` alone (Jean et al. 2015), which must hold every label. Validation uses them all.
    """

    def __init__(self, translator: EncoderDecoder, rank: int, tokens: Sequence[int], seed: int) -> None:
        """The linear layers of `translator` are replaced."""
        super().__init__()
        self.translator = translator.requires_grad_(False)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            adapted = dict(_adapted_layers(translator))
            for name, layer in list(translator.named_modules()):
                if isinstance(layer, nn.Linear):
                    translator.set_submodule(
                        name, LowRankLinear(layer, rank) if name in adapted else FrozenLinear(layer)
                    )
        self._tokens = torch.tensor(tokens, device=translator.device)
        self._places = torch.zeros(translator.target_tokens, dtype=torch.int64, device=translator.device)
        self._places[self._tokens] = torch.arange(len(tokens), device=translator.device)

    @cached_property
    def _output_layer(self) -> tuple[Tensor, Tensor | None]:
        bias = self.translator.output_bias
        return self.translator.output_weight[self._tokens], None if bias is None else bias[self._tokens]

    def forward(self, *columns: Ragged) -> tuple[Tensor, Tensor]:
        return self.translator(*columns)

    def loss(self, states: Tensor, labels: Tensor, smoothing: float) -> Tensor:
        """Return the summed cross-entropy of `labels`, among the corpus's tokens."""
        weight, bias = self._output_layer
        return smoothed_cross_entropy(states, weight, self._places[labels], smoothing, bias)

    def score_labels(self, states: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """Return the log-probability of each label in the whole vocabulary, and whether it is ranked first."""
        return self.translator.score_labels(states, labels)


def _adapted_layers(network: EncoderDecoder) -> Iterator[tuple[str, nn.Linear]]:
    """Yield the layers that get an update. The encoder's lower half gains nothing by one, so needs no gradient."""
    lower_half = set()
    if isinstance(network.encoder, Stack):
        lower_half = set(network.encoder.mixers[: len(network.encoder.mixers) // 2].modules())
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Linear) and layer not in lower_half:
            yield name, layer
