"""The kernels of a feature network's step: all of it but its two matmuls, which torch's own passes would outlast."""

from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.nn.simd import LANES, add_scaled, exp, kernel, larger, load, store, summing_kernel

CELLS = ("elman", "lstm", "gru")
_ELMAN, _LSTM, _GRU = range(3)


class PackedClassSoftmax(NamedTuple):
    """A class-factored output layer, p(class) * p(token | class). Each class is padded to whole SIMD vectors."""

    class_weights: Array
    """The classes' embeddings: [classes, width]."""
    class_biases: Array
    token_weights: Array
    """The embeddings of each class's tokens: [classes, width, class size]."""
    token_biases: Array


@kernel
def _sigmoid(x: np.float32) -> np.float32:
    small = exp(-abs(x))
    return (np.float32(1) if x > 0 else small) / (np.float32(1) + small)


@kernel
def _tanh(x: np.float32) -> np.float32:
    return np.float32(2) * _sigmoid(np.float32(2) * x) - np.float32(1)


@kernel
def step_cells(
    cell: int,
    token_inputs: Array,
    events: Array,
    source_inputs: Array,
    source_rows: Array,
    recurrent_inputs: Array,
    states: Array,
    gates: Array,
    new_states: Array,
) -> None:
    """Compute `new_states` as the cells of `nn.mixers.cells` do. `gates` is scratch space for one row.

    A row's input is the sum of its event's `token_inputs`, and of its row of `source_inputs` if there are any.
    `recurrent_inputs` are the states times the recurrent weights.
    """
    width = states.shape[1] // 2 if cell == _LSTM else states.shape[1]
    bag_size = events.shape[1]
    num_terms = bag_size + 1 if len(source_inputs) else bag_size
    for row in range(len(states)):
        recurrent = recurrent_inputs[row]
        state = states[row]
        new_state = new_states[row]
        for i in range(len(gates)):
            gates[i] = 0
        for term in range(num_terms):
            addend = token_inputs[events[row, term]] if term < bag_size else source_inputs[source_rows[row]]
            for i in range(len(gates)):
                gates[i] += addend[i]
        if cell == _ELMAN:
            for i in range(width):
                new_state[i] = _tanh(gates[i] + recurrent[i])
            continue

        # A GRU's candidate must wait for its reset gate.
        for i in range(len(gates) - width if cell == _GRU else len(gates)):
            gates[i] = _sigmoid(gates[i] + recurrent[i])
        if cell == _GRU:
            reset_gate = gates
            update_gate = gates[width:]
            candidate_input = gates[2 * width :]
            candidate_recurrent = recurrent[2 * width :]
            for i in range(width):
                candidate = _tanh(candidate_input[i] + reset_gate[i] * candidate_recurrent[i])
                new_state[i] = candidate + update_gate[i] * (state[i] - candidate)
        else:
            input_gate = gates
            forget_gate = gates[width:]
            output_gate = gates[2 * width :]
            candidate_sigmoid = gates[3 * width :]
            memory = state[width:]
            new_memory = new_state[width:]
            for i in range(width):
                candidate = np.float32(2) * candidate_sigmoid[i] - np.float32(1)
                new_memory[i] = forget_gate[i] * memory[i] + input_gate[i] * candidate
            for i in range(width):
                new_state[i] = output_gate[i] * _tanh(new_memory[i])


@summing_kernel
def _log_sum_exp(logits: Array) -> np.float32:
    maximum = logits[0]
    total = np.float32(0)
    for i in range(len(logits)):
        maximum = larger(maximum, logits[i])
    for i in range(len(logits)):
        total += exp(logits[i] - maximum)
    return maximum + np.log(total)


@kernel
def store_readouts(projected: Array, readouts: Array) -> None:
    """Copy each row's readout. If the logits of the classes follow it, store their log-normaliser after it."""
    width = readouts.shape[1] - 1
    for row in range(len(readouts)):
        for i in range(width):
            readouts[row, i] = projected[row, i]
        if projected.shape[1] > width:
            readouts[row, width] = _log_sum_exp(projected[row][width:])


@summing_kernel
def class_factored_log_probs(
    layer: PackedClassSoftmax,
    readouts: Array,
    nodes: Array,
    classes: Array,
    indices_in_class: Array,
    order: Array,
    logits: Array,
    log_probs: Array,
) -> None:
    """Compute log p(class | node) + log p(token | class, node) for each token, visiting them in `order`.

    Consecutive tokens with the same node and class share one softmax, for which `logits` is scratch space.
    """
    num_classes, width, class_size = layer.token_weights.shape
    token_weights = layer.token_weights.reshape(-1)
    token_biases = layer.token_biases.reshape(-1)
    previous_key = -1
    offset = np.float32(0)  # log p(class), less the log-normaliser within the class
    for token in order:
        node = nodes[token]
        token_class = classes[token]
        key = node * num_classes + token_class
        if key != previous_key:
            previous_key = key
            offset = layer.class_biases[token_class] - readouts[node, width]
            for i in range(width):
                offset += readouts[node, i] * layer.class_weights[token_class, i]
            for column in range(0, class_size, LANES):
                sums = load(token_biases, token_class * class_size + column)
                first = token_class * width * class_size + column
                for i in range(width):
                    sums = add_scaled(sums, readouts[node, i], load(token_weights, first + i * class_size))
                store(logits, column, sums)
            offset -= _log_sum_exp(logits)
        log_probs[token] = offset + logits[indices_in_class[token]]
