"""Attention, convolution, recurrence and feed-forward layers share one interface, the `Mixer`."""

from collections.abc import Callable
from dataclasses import dataclass, field

from torch import Tensor, nn

from dragoman.nn.beams import Beams
from dragoman.nn.plain_beams import PlainBeams


@dataclass
class Cache:
    """A cache holds what the mixers of a stack know besides their input, and what they keep between steps."""

    lengths: Tensor | None = None
    """The lengths without padding, [sentences]. Causal mixers never see padding, and do without."""
    memory: Tensor | None = None
    """The encoder's output, [sentences, source time, width]."""
    memory_lengths: Tensor | None = None
    """The lengths of the sources, [sentences]."""
    position_bias: Tensor | None = None
    """The relative position bias of self-attention, [2 × max distance + 1, heads]."""
    beams: Beams | None = None
    """The hypotheses under search, and their KV cache. None when whole sequences are given."""
    sentence_states: dict[nn.Module, Tensor] = field(default_factory=dict)
    """Each mixer's own state, [sentences, ...], which a sentence's hypotheses share. Finished ones stay in it."""
    attention: list[Callable[[], Tensor]] | None = None
    """If a list, each cross-attention appends a function that returns its weights, [sentences, time, source time]."""

    @property
    def plain_beams(self) -> PlainBeams | None:
        """Return `beams` to a mixer whose steps cannot be replayed."""
        assert self.beams is None or isinstance(self.beams, PlainBeams)
        return self.beams


class Mixer(nn.Module):
    """A mixer is a sublayer that maps [sentences, time, width] to the same shape.

    A causal mixer also steps: given a cache with beams, it maps the latest position of each hypothesis,
    [sentences, hypotheses, width], to what the whole sequence would have given there.

    A GPU records a step once to replay it. That takes mixers that keep no state but that of `DotProductAttention`. Any
    other steps with `PlainBeams`.
    """

    def init_cache(self, cache: Cache) -> None:
        """Put in `cache.sentence_states` whatever follows from the encoder's output alone."""

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        """Mix whole sequences, or only the latest position if the cache has beams."""
        raise NotImplementedError
