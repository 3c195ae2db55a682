"""A trained feature network, laid out for the tens of thousands of steps that a batch of sentences takes."""

import threading
from typing import NamedTuple, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from dragoman.core.kernels import Array
from dragoman.core.vocabulary import PAD
from dragoman.features.network import FeatureNetwork
from dragoman.features.step_kernels import CELLS, Classes, advance_cells, keep_predictors, score_in_classes
from dragoman.nn.packed.matmul import FORMATS
from dragoman.nn.packed.selection import pack_linear
from dragoman.nn.packed.tape import Tape
from dragoman.nn.simd import LANES

_ROWS_AT_ONCE = 384  # few enough to stay in the cache through a step
_BLANK_STEPS = 4
_NOTHING_SEEN = np.empty((0, 0), np.float32)


class Nodes(NamedTuple):
    """Each is the network after a step."""

    states: Array
    """[nodes, width]; for an LSTM its memory follows."""
    predictors: Array
    """[nodes, width of the embeddings + 1]: what scores the next token, and the normaliser of the classes."""


class _Product:
    """A packed layer's work, recorded once to be replayed on any number of rows. It is for one thread."""

    def __init__(self, layer: nn.Module, width: int) -> None:
        self._inputs = np.zeros((_ROWS_AT_ONCE, width), np.float32)
        with Tape(_ROWS_AT_ONCE) as self._tape:
            result = layer(torch.from_numpy(self._inputs)[:, None])
        self._outputs = result.numpy()[:, 0]

    def __call__(self, states: Array) -> Array:
        """The next call overwrites the result."""
        self._inputs[: len(states)] = states[:, : self._inputs.shape[1]]
        self._tape.replay(len(states))
        return self._outputs[: len(states)]


class Stepper:
    """Threads may share one."""

    @torch.no_grad()
    def __init__(self, network: FeatureNetwork, precision: str) -> None:
        shape, table, readout = network.eval().shape, network.embedding.weight.detach(), network.readout.weight
        self._width, self._cell, self._table = shape.width, CELLS.index(shape.cell), table.numpy()
        self._drives = network.read(np.arange(len(table))[:, None]).numpy()  # [tokens, drive width]
        echo, bias, self._classes = cast(nn.Linear, network.transition.echoes[0]), None, None
        if output := network.output:
            priors = output.priors()  # [classes, size]
            members = F.pad(table, (0, 0, 0, priors.numel() - len(table))).unflatten(0, priors.shape)
            spare = (0, -priors.shape[1] % LANES)
            within = F.pad(members.mT, spare).contiguous(), F.pad(priors, spare, value=priors.min().item())
            self._classes = Classes(*(own.detach().numpy() for own in (output.classes, priors.logsumexp(1), *within)))
            self._class_size = priors.shape[1]
            bias = F.pad(priors.logsumexp(1), (len(readout), 0))
            readout = torch.cat([readout, output.classes @ readout])  # so one product gives the classes' logits too
        form = FORMATS[precision]
        self._layers = pack_linear(echo.weight, echo.bias, form), pack_linear(readout, bias, form)
        self._this_thread = threading.local()

        sizes = shape.width * (1 + (shape.cell == "lstm")), table.shape[1] + 1
        self.first_nodes = Nodes(*(np.zeros((2, size), np.float32) for size in sizes))
        """Before a sentence; and in the middle of one of which nothing is known."""
        for _ in range(_BLANK_STEPS):
            self.advance(self.first_nodes, np.array([1]), np.array([[PAD]]), None, np.array([0]), 1)

    def advance(self, nodes: Nodes, parents: Array, events: Array, seen: Array | None, rows: Array, first: int) -> None:
        """From `first` on, make the nodes that follow `parents` after `events` [any, bag] and `rows` of `seen`."""
        if not hasattr(self._this_thread, "products"):
            self._this_thread.products = [_Product(layer, self._width) for layer in self._layers]
        echo, readout = self._this_thread.products
        drive = np.empty(self._drives.shape[1], np.float32)
        for start in range(0, len(parents), _ROWS_AT_ONCE):
            states = nodes.states.take(parents[own := slice(start, start + _ROWS_AT_ONCE)], axis=0)
            inputs = self._drives, events[own], _NOTHING_SEEN if seen is None else seen, rows[own]
            made = slice(first + start, first + start + len(states))
            advance_cells(self._cell, *inputs, echo(states), states, drive, nodes.states[made])
            keep_predictors(readout(nodes.states[made]), nodes.predictors[made])

    def score(self, nodes: Nodes, rows: Array, tokens: Array) -> Array:
        """Of each token after the node in its row."""
        if self._classes is None:
            return np.einsum("ij,ij->i", nodes.predictors[rows, :-1], self._table[tokens])
        classes, places = np.divmod(tokens, self._class_size)
        values, logits = np.empty(len(tokens), np.float32), np.empty(self._classes.member_priors.shape[1], np.float32)
        order = np.argsort(classes.astype(np.int16), kind="stable")  # a class's weights then stay in the cache
        score_in_classes(self._classes, nodes.predictors, rows, classes, places, order, logits, values)
        return values
