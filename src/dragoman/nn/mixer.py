"""The one call behind which every way of mixing a sequence stands."""

from dataclasses import dataclass, field

from torch import Tensor, nn

from dragoman.nn.beams import Beams


@dataclass
class Cache:
    """What the mixers of a stack know besides their input, and what they remember between steps."""

    lengths: Tensor | None = None
    """[sentences]: where padding starts. Causal mixers never see padding, and do without."""
    memory: Tensor | None = None
    """[sentences, source time, width]: the encoder's output."""
    memory_lengths: Tensor | None = None
    """[sentences]"""
    distance_bias: Tensor | None = None
    """[2 × reach + 1, heads]: what self-attention adds to a key's score, by its offset from the query."""
    beams: Beams | None = None
    """The hypotheses under search, and their past. None when whole sequences are given."""
    of_sentences: dict[nn.Module, Tensor] = field(default_factory=dict)
    """Each mixer's own state, [sentences, ...], which a sentence's hypotheses share. Finished ones stay in it."""


class Mixer(nn.Module):
    """Maps [sentences, time, width] to the same shape.

    A causal mixer also steps: given a cache with beams, it maps the latest position of each hypothesis,
    [sentences, hypotheses, width], to what the whole sequence would have given there.

    A step is recorded once and replayed, and the tuned paths swap a mixer's layers for faster ones. So a mixer
    leaves all arithmetic to its layers: `nn.Linear`, `Attend`, `Activation` and `Norm`.
    """

    def begin(self, cache: Cache) -> None:
        """Put in `cache.of_sentences` whatever follows from the encoder's output alone."""

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        raise NotImplementedError
