"""The input layer turns token ids into vectors."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.nn.dropout import apply_dropout
from dragoman.nn.positions import sinusoids


class Embedding(nn.Module):
    """Token embeddings are scaled by √width, and sinusoidal position embeddings are added if `positions` is set."""

    def __init__(
        self,
        tokens: int,
        width: int,
        dropout: float,
        token_dropout: float = 0.0,
        *,
        positions: bool = True,
        as_fairseq: bool = False,
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(tokens, width))
        if not self.weight.is_meta:  # arithmetic on the meta device takes seconds to import
            self.weight.data.normal_().mul_(width**-0.5)
        self.dropout = dropout
        self.token_dropout = token_dropout
        self.positions = positions
        self.as_fairseq = as_fairseq

    def forward(self, tokens: Tensor, position: int | None = None) -> Tensor:
        """Embed `tokens` [sentences, time] as [sentences, time, width]. Given a `position`, all stand at that one."""
        x = F.embedding(tokens, self.weight)
        _, time, width = x.shape
        if self.training and self.token_dropout:
            is_kept = apply_dropout(torch.ones_like(x[:, :, :1]), self.token_dropout) > 0
            x = x * is_kept
        x = x * width**0.5
        if self.positions:
            table = sinusoids(time if position is None else position + 1, width, x.device, as_fairseq=self.as_fairseq)
            x += table[:time] if position is None else table[position]
        return apply_dropout(x, self.dropout) if self.training else x
