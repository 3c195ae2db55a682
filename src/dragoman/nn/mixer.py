"""The one call behind which every way of mixing a sequence stands."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn


@dataclass
class Cache:
    """What the mixers of a stack know besides their input, and what they remember between steps."""

    lengths: Tensor | None = None
    """[rows]: where padding starts. Causal mixers never see padding, and do without."""
    memory: Tensor | None = None
    """[sentences, source time, width]: the encoder's output. A sentence's hypotheses are adjacent rows."""
    memory_lengths: Tensor | None = None
    """[sentences]"""
    hypotheses: int = 1
    """Rows for each sentence."""
    position: int = 0
    """How many positions earlier calls have covered."""
    of_rows: dict[nn.Module, Tensor] = field(default_factory=dict)
    """Each mixer's own state, [rows, ...], which follows a hypothesis through search."""
    of_sentences: dict[nn.Module, Tensor] = field(default_factory=dict)
    """Each mixer's own state, [sentences, ...], which a sentence's hypotheses share."""

    def select(self, sentences: Tensor, parents: Tensor) -> None:
        """Keep `sentences` [kept], ascending, and for each copy its hypotheses `parents` [kept, any]."""
        rows = (sentences[:, None] * self.hypotheses + parents).flatten()
        self.hypotheses = parents.shape[1]
        self.of_rows = {mixer: state.index_select(0, rows) for mixer, state in self.of_rows.items()}
        if self.memory is not None and self.memory_lengths is not None and len(sentences) < len(self.memory):
            self.memory, self.memory_lengths = self.memory[sentences], self.memory_lengths[sentences]
            self.of_sentences = {mixer: state[sentences] for mixer, state in self.of_sentences.items()}

    def extend(self, mixer: nn.Module, latest: Tensor) -> Tensor:
        """Append `latest` [rows, time, width] to the history of `mixer`, and return all of it."""
        if mixer in self.of_rows:
            latest = torch.cat([self.of_rows[mixer], latest], dim=1)
        self.of_rows[mixer] = latest
        return latest


class Mixer(nn.Module):
    """Maps [rows, time, width] to the same shape.

    A causal mixer gives the same result whether it is handed a whole sequence, as in training, or the
    sequence a stretch at a time with the same cache, as in search.
    """

    def forward(self, x: Tensor, cache: Cache) -> Tensor:
        raise NotImplementedError
