"""The output layer, over the whole vocabulary or over each sentence's shortlist."""

import numpy as np

from dragoman.core.arrays import aligned_empty
from dragoman.core.kernels import Array, kernel
from dragoman.core.ragged import Ints
from dragoman.core.vocabulary import PAD, SPECIALS
from dragoman.nn.packed.logits import BLOCK, Columns, Logits, summarize_logits
from dragoman.nn.packed.matmul import PackedLinear, record_matmul
from dragoman.nn.packed.tape import ELEMENT_COST, Tape
from dragoman.nn.packed.tile import PANEL

NO_TOKEN = -1
"""What fills up a list of tokens. As an index, it is the output layer's last column, which never scores."""


class OutputLayer:
    """The common tokens are one matmul for the whole batch. Each sentence may add a small one for its extra tokens."""

    def __init__(self, whole: PackedLinear, common: Ints | None = None, extra_count: int = 0) -> None:
        """Without `common`, every token is. The special ones always are."""
        self._whole = whole
        self._common = whole
        self.extra_count = extra_count - extra_count % -BLOCK
        self._columns = Columns.identity(whole.columns)
        if common is not None:
            tokens = np.union1d(common, range(SPECIALS))
            of_token = np.full(whole.columns, PAD, np.int32)
            of_token[tokens] = np.arange(len(tokens))
            filled = np.pad(tokens, (0, -len(tokens) % BLOCK), constant_values=NO_TOKEN).astype(np.int32)
            panels = aligned_empty((len(filled) // PANEL, *whole.panels.shape[1:]), np.int32)
            _gather_columns(whole.panels, filled, panels)
            self._common = PackedLinear(panels, len(filled), whole.width, whole.precision)
            self._columns = Columns(np.pad(filled, (0, self.extra_count)), of_token)

    def copy_columns(self) -> Columns:
        """Return the columns of the common tokens. The last `extra_count` are for the caller to fill in."""
        return Columns(*map(np.copy, self._columns)) if self.extra_count else self._columns

    def uncommon(self, tokens: Ints) -> Ints:
        """Return those of `tokens` that a sentence must have as extra ones, if it is to write them."""
        return tokens[(self._columns.of_token[tokens] == PAD) & (tokens != PAD)]

    def fill_extras(self, tokens: Ints) -> Array:
        """Return `tokens` [..., any], filled up to `extra_count`."""
        filled = np.full((*tokens.shape[:-1], self.extra_count), NO_TOKEN, np.int32)
        filled[..., : tokens.shape[-1]] = tokens
        return filled

    def allocate_extras(self, slots: int) -> Array:
        """Return room for the panels of so many sentences' extra tokens."""
        return aligned_empty((slots, self.extra_count // PANEL, *self._whole.panels.shape[1:]), np.int32)

    def gather_extras(self, tokens: Array, panels: Array) -> None:
        """Fill one sentence's `panels` with the weights of its `extra_count` tokens."""
        _gather_columns(self._whole.panels, tokens, panels)

    def record(self, tape: Tape, states: Array, extra_panels: Array, slots: Array) -> Logits:
        """Record the logits of `states`. Each row has the extra tokens of its one of the `slots`."""
        common = self._common
        width = common.columns + self.extra_count
        scores = tape.buffer("logits", width)
        logits = Logits(scores, tape.buffer("maxima", width // BLOCK), tape.buffer("normalizers", 1).reshape(-1))
        inputs = common.record_inputs(tape, states)
        common.record_product(tape, inputs, scores)
        if self.extra_count:
            record_matmul(tape, common.precision, inputs, extra_panels, self.extra_count, scores, common.columns, slots)
        tape.add(summarize_logits, 2 * ELEMENT_COST * width, width // BLOCK, *logits)
        return logits


@kernel
def _gather_columns(panels: Array, columns: Array, out: Array) -> None:
    for index, column in enumerate(columns):
        for word in range(panels.shape[1]):
            out[index // PANEL, word, index % PANEL] = panels[column // PANEL, word, column % PANEL]
