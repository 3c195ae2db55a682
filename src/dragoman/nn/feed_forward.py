"""The mixer that mixes a position's features and leaves other positions alone."""

from torch import Tensor, nn

from dragoman.nn.mixer import Cache, Mixer


class FeedForward(Mixer):
    def __init__(self, width: int, inner_width: int) -> None:
        super().__init__()
        self.expand = nn.Linear(width, inner_width, bias=False)
        self.output = nn.Linear(inner_width, width, bias=False)

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        # Flattened, because autograd copies the whole tensor when a view is changed in place.
        return self.output(self.expand(x.flatten(0, 1)).relu_()).view(x.shape)
