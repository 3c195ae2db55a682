"""Convolutional mixers see a window of positions."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from dragoman.nn.mixer import Cache, Mixer


class Convolution(Mixer):
    """This is a gated linear unit over the latest `window` positions that are `dilation` apart.

    One of them is the model of Bengio et al. (2003), and a stack with growing dilation that of Bai et al. (2018).
    """

    def __init__(self, width: int, window: int, dilation: int) -> None:
        super().__init__()
        self.distances = range(0, window * dilation, dilation)
        self.expand = nn.Linear(window * width, 2 * width, bias=False)
        self.output = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        if beams := cache.plain_beams:
            beams.remember(self, x)
            windows = beams.recall(self, self.distances).flatten(2)  # [sentences, hypotheses, window × width]
        else:
            shifts = [min(distance, x.shape[1]) for distance in self.distances]
            windows = torch.cat([F.pad(x, (0, 0, shift, -shift)) for shift in shifts], dim=2)
        return self.output(F.glu(self.expand(windows)))


class DynamicConvolution(Mixer):
    """Each position predicts, for each head, the softmax weights with which to average its window (Wu et al. 2019)."""

    def __init__(self, width: int, heads: int, window: int, *, causal: bool) -> None:
        super().__init__()
        self.heads = heads
        self.window = window
        self.causal = causal
        self.expand = nn.Linear(width, 2 * width, bias=False)
        self.kernels = nn.Linear(width, heads * window)
        self.output = nn.Linear(width, width, bias=False)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        values = F.glu(self.expand(x))
        kernels = self.kernels(values).unflatten(2, (self.heads, -1))  # [sentences, time, heads, window]
        if beams := cache.plain_beams:
            beams.remember(self, values)
            windows = beams.recall(self, range(self.window)[::-1]).unflatten(3, (self.heads, -1))
            return self.output(torch.einsum("sbhw,sbwhc->sbhc", kernels.softmax(dim=3), windows).flatten(2))
        if not self.causal:
            assert cache.lengths is not None
            is_token = torch.arange(x.shape[1], device=x.device) < cache.lengths[:, None]
            values = values * is_token[:, :, None]
        # A softmax over a few neighbouring numbers does not vectorise, and one across rows does.
        kernels = kernels.permute(3, 0, 2, 1).softmax(dim=0).permute(1, 2, 3, 0)  # [sentences, heads, time, window]
        band = _band_matrix(kernels, self.window - 1 if self.causal else self.window // 2)
        convolved = band @ values.unflatten(2, (self.heads, -1)).transpose(1, 2)
        return self.output(convolved.transpose(1, 2).flatten(2))


def growing_window(layer: int, max_window: int) -> int:
    """Return the window of the dynamic convolution in a stack's `layer`, counted from 0: 3, 7, 15 and so on."""
    return min(2 ** (layer + 2) - 1, max_window)


def _band_matrix(kernels: Tensor, before: int) -> Tensor:
    """Lay `kernels` [..., time, window] out as [..., time, time], each row beginning `before` the diagonal.

    On sentences, one matmul with it is quicker than a pass over the values for each place in the window.
    """
    time = kernels.shape[-2]
    skewed = F.pad(kernels, (0, time)).flatten(-2)[..., :-time].unflatten(-1, (time, -1))
    return skewed[..., before : before + time]
