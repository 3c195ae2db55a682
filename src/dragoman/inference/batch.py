"""The working memory of one thread on a packed Transformer: its KV caches, its buffers, and the tapes over them.

A step takes any rows at all. Each is a token that follows an entry of the cache, which an earlier row of the same step
may have written. So sentences join and leave as they like, and a draft or a tree of prefixes needs only one step.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ints, Ragged
from dragoman.core.vocabulary import EOS
from dragoman.inference.output import OutputLayer
from dragoman.inference.transformer import Keys, PackedTransformer, StackInput
from dragoman.models.settings import aligning_layers
from dragoman.nn.packed.logits import Logits
from dragoman.nn.packed.tape import Tape

TOKEN, POSITION, ENTRY, KEY_COUNT, SOURCE_END, SOURCE_LENGTH, SLOT = range(7)
"""The fields of a step's rows. `SOURCE_END` is the source's last entry, and `SLOT` chooses the extra tokens."""

_MIN_ROWS = 512
_MIN_LENGTH = 128
_MIN_ENTRIES = 8192  # what is not touched takes no memory
_MAX_IDLE_ROWS = 1024


class Batch:
    """One thread's batch. Its arrays grow as they are needed, and its tapes are then recorded anew."""

    def __init__(self, network: PackedTransformer) -> None:
        self.network = network
        self.targets = network.decoder.new_cache()
        self.sources = network.decoder.new_cache()
        self.rows = np.empty((SLOT + 1, 0), np.int32)
        """[fields, capacity]: what the next step reads, for the caller to fill in."""
        self._max_length = 0
        self._encoder_tape: Tape | None = None
        self._step_tapes: dict[OutputLayer, tuple[Tape, Logits]] = {}
        self._attention_tape: tuple[Tape, Array] | None = None

    def reserve(self, *, rows: int = 0, length: int = 0, targets: int = 0, sources: int = 0) -> None:
        """Make room for so many rows in a step, tokens in a sentence, and entries in the two caches.

        More rows or a greater length undo the `extra_panels`.
        """
        has_grown = False
        if max(rows, length, 1) > self.rows.shape[1] or length > self._max_length:
            self._max_length = max(self._max_length, _round_up(length, _MIN_LENGTH))
            capacity = max(self.rows.shape[1], _round_up(rows, _MIN_ROWS), self._max_length)
            self.rows = np.zeros((SLOT + 1, capacity), np.int32)
            self._buffers: dict[tuple[str, int], Array] = {}
            self._extra_panels: dict[OutputLayer, Array] = {}
            has_grown = True
        for cache, count in ((self.targets, targets), (self.sources, sources)):
            if max(count, 1) > len(cache.parents):
                cache.grow(_round_up(count, _MIN_ENTRIES))
                has_grown = True
        if has_grown:
            self._encoder_tape = None
            self._step_tapes = {}
            self._attention_tape = None

    def extra_panels(self, output: OutputLayer) -> Array:
        """Return the weights of each slot's extra tokens, for the caller to fill in."""
        if output not in self._extra_panels:
            self._extra_panels[output] = output.allocate_extras(self.rows.shape[1])
        return self._extra_panels[output]

    def encode(self, sources: Ragged, entries: Ints) -> Ints:
        """Encode `sources` into these `entries` of their cache, with one more for each EOS. Return those last ones."""
        tape = self._encoder_tape = self._encoder_tape or self._record_encoder()
        lengths = sources.lengths + 1
        ends = np.cumsum(lengths)
        tokens = sources.to_stream(EOS)
        row_ends = ends.repeat(lengths)
        row_lengths = lengths.repeat(lengths)
        positions = np.arange(len(tokens)) - row_ends + row_lengths
        self.sources.parents[entries[1:]] = entries[:-1]
        start = 0
        while start < len(tokens):
            end = ends[np.searchsorted(ends, start + tape.capacity, "right") - 1]
            part = slice(start, end)
            fields = (tokens[part], positions[part], entries[part], row_lengths[part], row_ends[part] - start - 1)
            self.rows[: SOURCE_END + 1, : end - start] = fields
            tape.run(int(end - start))
            start = end
        return entries[ends - 1]

    def step(self, row_count: int, output: OutputLayer) -> Logits:
        """Run the decoder on the first rows. The next step overwrites their logits."""
        if output not in self._step_tapes:
            tape = self._new_tape()
            states = self.network.decoder.record(tape, self._decoder_input())
            self._step_tapes[output] = tape, output.record(tape, states, self.extra_panels(output), self.rows[SLOT])
        tape, logits = self._step_tapes[output]
        tape.run(row_count)
        return logits

    def attend(self, row_count: int) -> Array:
        """Run the decoder on the first rows, and return the mean attention [rows, any] of its aligning layers."""
        decoder = self.network.decoder
        layers, _ = aligning_layers(decoder.layer_count)
        if not self._attention_tape:
            tape = self._new_tape()
            weights = tape.buffer("attention", self._max_length)
            decoder.record(tape, self._decoder_input(), dict.fromkeys(layers, weights))
            self._attention_tape = tape, weights
        tape, weights = self._attention_tape
        weights[:row_count] = 0
        tape.run(row_count)
        return weights[:row_count] / (len(layers) * self.network.shape.heads("decoder"))

    def _new_tape(self) -> Tape:
        return Tape(self.rows.shape[1], self._buffers)

    def _decoder_input(self) -> StackInput:
        rows = self.rows
        own_keys = Keys(self.targets, rows[ENTRY], rows[KEY_COUNT])
        source_keys = Keys(self.sources, rows[SOURCE_END], rows[SOURCE_LENGTH])
        return StackInput(rows[TOKEN], rows[POSITION], rows[ENTRY], own_keys, source_keys, self._max_length)

    def _record_encoder(self) -> Tape:
        """The encoder's own keys stand in the order of the rows, and `SOURCE_END` is a sentence's last row."""
        network = self.network
        rows = self.rows
        tape = self._new_tape()
        cache = network.encoder.new_cache(layers=1)
        cache.grow(tape.capacity)
        row_numbers = np.arange(tape.capacity, dtype=np.int32)
        cache.parents[:] = row_numbers - 1
        keys = Keys(cache, rows[SOURCE_END], rows[KEY_COUNT])
        encoder_input = StackInput(rows[TOKEN], rows[POSITION], row_numbers, keys, None, self._max_length)
        encoded = network.encoder.record(tape, encoder_input)
        network.decoder.record_source_keys(tape, encoded, self.sources, rows[ENTRY])
        return tape


class BatchPool:
    """The batches of one network, kept between calls so that their tapes are recorded once. Any thread may use it."""

    def __init__(self, network: PackedTransformer) -> None:
        self.network = network
        self._idle: list[Batch] = []

    def acquire(self) -> Batch:
        """Return a batch that nobody else is using."""
        try:
            return self._idle.pop()
        except IndexError:
            return Batch(self.network)

    def release(self, batch: Batch) -> None:
        """Take a batch back. One that an unusual job has blown up is let go."""
        entry_count = max(len(batch.targets.parents), len(batch.sources.parents))
        if batch.rows.shape[1] <= _MAX_IDLE_ROWS and entry_count <= 2 * _MIN_ENTRIES:
            self._idle.append(batch)

    @contextmanager
    def borrow(self) -> Iterator[Batch]:
        """Give a batch for a while."""
        batch = self.acquire()
        yield batch
        self.release(batch)


def _round_up(size: int, least: int) -> int:
    return max(least, 1 << (int(size) - 1).bit_length())
