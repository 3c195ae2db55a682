"""Tokens and positions as vectors."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.nn.dropout import dropped


class Embedding(nn.Module):
    def __init__(self, tokens: int, width: int, dropout: float, token_dropout: float = 0.0) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(tokens, width) * width**-0.5)
        self.dropout, self.token_dropout = dropout, token_dropout

    def forward(self, tokens: Tensor, position: int = 0) -> Tensor:
        """`tokens` [rows, time], the first at `position`, as [rows, time, width]."""
        width = self.weight.shape[1]
        positions = torch.arange(position, position + tokens.shape[1], device=tokens.device)
        vectors = F.embedding(tokens, self.weight)
        if self.training and self.token_dropout:
            vectors = vectors * (dropped(torch.ones_like(vectors[:, :, :1]), self.token_dropout) > 0)
        x = torch.add(sinusoids(positions, width), vectors, alpha=width**0.5)
        return dropped(x, self.dropout if self.training else 0.0)


def sinusoids(positions: Tensor, width: int) -> Tensor:
    """[time, width]: the sines, then the cosines, of wavelengths from 2π to 10,000 × 2π."""
    angles = positions[:, None] * 10_000 ** (torch.arange(0, width, 2, device=positions.device) / -width)
    return torch.cat([angles.sin(), angles.cos()], dim=1)
