"""A trained feature network, optimised for the tens of thousands of steps that a batch of sentences takes."""

import threading
from typing import NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from dragoman.core.kernels import Array
from dragoman.core.vocabulary import PAD
from dragoman.features.inference_kernels import (
    CELLS,
    PackedClassSoftmax,
    class_factored_log_probs,
    step_cells,
    store_readouts,
)
from dragoman.features.network import FeatureNetwork
from dragoman.nn.packed.kernel_selection import pack_linear
from dragoman.nn.packed.matmul import PACKED_PRECISIONS
from dragoman.nn.packed.tape import Tape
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

    def __init__(self, layer: nn.Module, width: int) -> None:
        self._inputs = np.zeros((_BLOCK_ROWS, width), np.float32)
        with Tape(_BLOCK_ROWS) as self._tape:
            result = layer(torch.from_numpy(self._inputs)[:, None])
        self._outputs = result.numpy()[:, 0]

    def __call__(self, states: Array) -> Array:
        """Return the layer's output for `states`, in a buffer that the next call overwrites."""
        self._inputs[: len(states)] = states[:, : self._inputs.shape[1]]
        self._tape.replay(len(states))
        return self._outputs[: len(states)]


class InferenceNetwork:
    """A `FeatureNetwork` with precomputed inputs and packed, perhaps quantized, weights. Threads may share one."""

    @torch.no_grad()
    def __init__(self, network: FeatureNetwork, precision: str) -> None:
        config = network.eval().config
        embeddings = network.embedding.weight.detach()
        self._width = config.width
        self._cell = CELLS.index(config.cell)
        self._embeddings = embeddings.numpy()
        self._token_inputs = network.embed_events(np.arange(len(embeddings))[:, None]).numpy()  # [tokens, drive width]

        readout_weight = network.readout.weight
        readout_bias = None
        self._softmax = None
        if output := network.output:
            token_biases = output.priors()  # [classes, class size]
            class_biases = token_biases.logsumexp(1)
            self._class_size = token_biases.shape[1]
            missing_tokens = token_biases.numel() - len(embeddings)
            token_weights = F.pad(embeddings, (0, 0, 0, missing_tokens)).unflatten(0, token_biases.shape)
            lane_padding = (0, -self._class_size % LANES)
            token_weights = F.pad(token_weights.mT, lane_padding).contiguous()
            token_biases = F.pad(token_biases, lane_padding, value=token_biases.min().item())
            tensors = (output.classes, class_biases, token_weights, token_biases)
            self._softmax = PackedClassSoftmax(*(tensor.detach().numpy() for tensor in tensors))
            # One matmul then gives the logits of the classes too.
            readout_bias = F.pad(class_biases, (len(readout_weight), 0))
            readout_weight = torch.cat([readout_weight, output.classes @ readout_weight])
        recurrent = cast(nn.Linear, network.transition.echoes[0])
        self._layers = (
            pack_linear(recurrent.weight, recurrent.bias, PACKED_PRECISIONS[precision]),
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
            self._thread_local.matmuls = [_RecordedMatmul(layer, self._width) for layer in self._layers]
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
