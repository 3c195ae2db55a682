"""Mixers in sequence on one residual stream."""

from collections.abc import Sequence

from torch import Tensor, nn

from dragoman.nn.dropout import add_dropped
from dragoman.nn.mixer import Cache, Mixer


class Stack(Mixer):
    """Each mixer reads a normalised copy of the stream and adds to it. The result is normalised too."""

    def __init__(self, mixers: Sequence[Mixer], width: int, dropout: float) -> None:
        super().__init__()
        self.mixers = nn.ModuleList(mixers)
        self.norms = nn.ModuleList(nn.LayerNorm(width) for _ in mixers)
        self.final_norm = nn.LayerNorm(width)
        self.dropout = dropout

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        rate = self.dropout if self.training else 0.0
        for norm, mixer in zip(self.norms, self.mixers, strict=True):
            x = add_dropped(x, mixer(norm(x), cache), rate)
        cache.position += x.shape[1]
        return self.final_norm(x)
