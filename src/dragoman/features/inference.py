"""A trained feature network, optimised for the tens of thousands of steps that a batch of sentences takes."""

import math
import threading
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from dragoman.core.arrays import require_dtype_and_shape
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import PAD
from dragoman.features.inference_kernels import (
    CELLS,
    PackedClassSoftmax,
    class_factored_log_probs,
    step_cells,
    store_readouts,
)
from dragoman.features.network_config import FeatureNetworkConfig, source_windows
from dragoman.nn.packed.kernel_selection import pack_linear
from dragoman.nn.packed.matmul import PackedLinear
from dragoman.nn.packed.quantization import PACKED_PRECISIONS
from dragoman.nn.packed.tape import Tape
from dragoman.nn.packed.tile import FP32
from dragoman.nn.settings import CELL_BLOCKS, MASKED_LOGIT
from dragoman.nn.simd import LANES

_BLOCK_ROWS = 384  # few enough to stay in the cache through a step
_STEPS_TO_RESET_STATE = 4
_NO_SOURCE_INPUTS = np.empty((0, 0), np.float32)


class RnnNodes(NamedTuple):
    """A pool of nodes, each of which is the network's state after a step."""

    states: Array
    """The hidden states [nodes, width]. An LSTM's memory cell follows in the same row."""
    readouts: Array
    """What scores the next token, and then the log-normaliser of the classes: [nodes, embedding width + 1]."""


class _RecordedMatmul:
    """A packed layer's matmul, recorded once and replayed on up to a block of rows. Threads must not share one."""

    def __init__(self, layer: PackedLinear) -> None:
        self._inputs = np.zeros((_BLOCK_ROWS, layer.width), np.float32)
        self._tape = Tape(_BLOCK_ROWS)
        self._outputs = layer.record(self._tape, self._inputs, "output")

    def __call__(self, states: Array) -> Array:
        """Return the layer's output for `states`, in a buffer that the next call overwrites."""
        self._inputs[: len(states)] = states[:, : self._inputs.shape[1]]
        self._tape.run(len(states))
        return self._outputs[: len(states)]


class InferenceNetwork:
    """A `FeatureNetwork` with precomputed inputs and packed, perhaps quantized, weights. Threads may share one."""

    def __init__(self, config: FeatureNetworkConfig, weights: Mapping[str, Array], precision: str) -> None:
        """Raise ValueError or KeyError unless the network's `weights` fit its `config`."""

        def read(name: str, *shape: int) -> Array:
            require_dtype_and_shape(weights[name], np.float32, *shape)
            return weights[name]

        self.config = config
        self._cell = CELLS.index(config.cell)
        embedding_width = config.width // 2
        drive_width = CELL_BLOCKS[config.cell] * config.width
        embeddings = self._embeddings = read("embedding.weight", config.tokens, embedding_width)
        drive = PackedLinear.pack(read("drive.weight", drive_width, embedding_width), None, FP32)
        self._token_inputs = drive(embeddings * np.float32(embedding_width**0.5))  # [tokens, drive width]
        self._token_inputs[PAD] = 0
        if config.source:
            source_width = embedding_width
            if config.source == "window":
                source_width = (2 * config.reach + 1) * config.source_word_width
                self._source_table = read("source.embedding.weight", config.source_tokens, config.source_word_width)
            else:
                self._source_table = read("source.projection", config.source_tokens, embedding_width)
            self._source_drive = PackedLinear.pack(read("source_drive.weight", drive_width, source_width), None, FP32)

        readout_weight = read("readout.weight", embedding_width, config.width)
        readout_bias = None
        self._softmax = None
        if config.normalised:
            self._class_size = math.isqrt(config.tokens - 1) + 1
            classes = read("output.classes", math.ceil(config.tokens / self._class_size), embedding_width)
            self._softmax = _pack_softmax(
                classes, self._class_size, embeddings, read("output.log_prior", config.tokens)
            )
            # One matmul then gives the logits of the classes too.
            readout_bias = np.pad(self._softmax.class_biases, (embedding_width, 0))
            readout_weight = np.vstack([readout_weight, classes @ readout_weight])
        recurrent_weight = read("transition.echoes.0.weight", drive_width, config.width)
        self._layers = (
            pack_linear(recurrent_weight, read("transition.echoes.0.bias", drive_width), PACKED_PRECISIONS[precision]),
            pack_linear(readout_weight, readout_bias, PACKED_PRECISIONS[precision]),
        )
        self._thread_local = threading.local()

        state_width = 2 * config.width if config.cell == "lstm" else config.width
        self.initial_nodes = RnnNodes(
            np.zeros((2, state_width), np.float32), np.zeros((2, embeddings.shape[1] + 1), np.float32)
        )
        """The node before a sentence, and the reset node: the middle of a sentence of which nothing is known."""
        for _ in range(_STEPS_TO_RESET_STATE):
            self.step(self.initial_nodes, np.array([1]), np.array([[PAD]]), None, np.array([0]), 1)

    def embed_sources(self, sources: Ragged) -> Array:
        """Return what each of the sources' vectors adds to the cell's input: [vectors, drive width]."""
        table = self._source_table
        if self.config.source == "window":
            vectors = table[source_windows(sources, self.config.reach)].reshape(-1, self._source_drive.width)
        else:
            vectors = np.zeros((len(sources), table.shape[1]), np.float32)
            np.add.at(vectors, sources.rows, table[sources.values])
            vectors /= np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        return self._source_drive(vectors * np.float32(table.shape[1] ** 0.5))

    def step(
        self,
        nodes: RnnNodes,
        parents: Array,
        events: Array,
        source_inputs: Array | None,
        source_rows: Array,
        first_new: int,
    ) -> None:
        """Step from each of `parents` with its event [bag] and source row. Write the new nodes from `first_new` on."""
        if not hasattr(self._thread_local, "matmuls"):
            self._thread_local.matmuls = [_RecordedMatmul(layer) for layer in self._layers]
        recurrent, readout = self._thread_local.matmuls
        gates = np.empty(self._token_inputs.shape[1], np.float32)
        for start in range(0, len(parents), _BLOCK_ROWS):
            block = slice(start, start + _BLOCK_ROWS)
            states = nodes.states.take(parents[block], axis=0)
            new = slice(first_new + start, first_new + start + len(states))
            step_cells(
                self._cell,
                self._token_inputs,
                events[block],
                _NO_SOURCE_INPUTS if source_inputs is None else source_inputs,
                source_rows[block],
                recurrent(states),
                states,
                gates,
                nodes.states[new],
            )
            store_readouts(readout(nodes.states[new]), nodes.readouts[new])

    def score(self, nodes: RnnNodes, parents: Array, tokens: Array) -> Array:
        """Return each token's log-probability after its parent node, or its logit if the network is unnormalised."""
        if self._softmax is None:
            return np.einsum("ij,ij->i", nodes.readouts[parents, :-1], self._embeddings[tokens])
        classes, indices = np.divmod(tokens, self._class_size)
        log_probs = np.empty(len(tokens), np.float32)
        logits = np.empty(self._softmax.token_biases.shape[1], np.float32)
        order = np.argsort(classes.astype(np.int16), kind="stable")  # a class's weights then stay in the cache
        class_factored_log_probs(self._softmax, nodes.readouts, parents, classes, indices, order, logits, log_probs)
        return log_probs


def _pack_softmax(classes: Array, class_size: int, embeddings: Array, log_prior: Array) -> PackedClassSoftmax:
    """Return a `ClassSoftmax` with each class's tokens filled up to whole vectors."""
    missing_tokens = len(classes) * class_size - len(embeddings)
    lane_padding = (0, -class_size % LANES)
    token_biases = np.pad(log_prior, (0, missing_tokens), constant_values=MASKED_LOGIT).reshape(-1, class_size)
    token_weights = np.pad(embeddings, ((0, missing_tokens), (0, 0))).reshape(len(classes), class_size, -1)
    return PackedClassSoftmax(
        classes,
        np.logaddexp.reduce(token_biases, axis=1),
        np.pad(token_weights.swapaxes(1, 2), ((0, 0), (0, 0), lane_padding)).copy(),
        np.pad(token_biases, ((0, 0), lane_padding), constant_values=MASKED_LOGIT),
    )
