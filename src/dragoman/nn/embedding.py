"""Tokens as vectors."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.nn.dropout import dropped
from dragoman.nn.positions import sinusoids


class Embedding(nn.Module):
    def __init__(
        self, tokens: int, width: int, dropout: float, token_dropout: float = 0.0, *, positions: bool = True
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(tokens, width))
        if not self.weight.is_meta:  # on which arithmetic takes seconds to import
            self.weight.data.normal_().mul_(width**-0.5)
        self.dropout, self.token_dropout, self.positions = dropout, token_dropout, positions

    def forward(self, tokens: Tensor, position: int | None = None) -> Tensor:
        """`tokens` [sentences, time] as [sentences, time, width]; or, given a `position`, all of them at it."""
        x = F.embedding(tokens, self.weight)
        _, time, width = x.shape
        if self.training and self.token_dropout:
            x = x * (dropped(torch.ones_like(x[:, :, :1]), self.token_dropout) > 0)
        x = x * width**0.5
        if self.positions:
            table = sinusoids(time if position is None else position + 1, width, x.device)
            x += table[:time] if position is None else table[position]
        return dropped(x, self.dropout) if self.training else x
