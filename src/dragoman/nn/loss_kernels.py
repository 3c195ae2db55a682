"""The softmax of bf16 logits on a CPU, in place, with only one row at a time widened to fp32."""

import numpy as np
from numpy.typing import NDArray

from dragoman.nn.simd import Floats, exp, summing_kernel


@summing_kernel
def softmax_gradient(
    logits: NDArray[np.uint16], labels: NDArray[np.int64], confidence: float, surprises: Floats
) -> None:
    """Overwrite `logits` [tokens, vocabulary] with their softmax, less `confidence` at each label.

    `surprises` [tokens] receives each label's negative log-probability.
    """
    wide = np.empty(logits.shape[1], np.float32)
    for token in range(len(logits)):
        row, label = logits[token], labels[token]
        # A maximum of floats does not vectorise, but one of integers that sort as they do does.
        top = np.int32(-(2**31))
        for at in range(len(row)):
            bits = np.int32(np.int32(row[at]) << 16)
            wide[at] = np.int32(bits).view(np.float32)
            top = max(top, np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)))
        highest = np.int32(top ^ ((top >> 31) & 0x7FFFFFFF)).view(np.float32)
        margin, total = highest - wide[label], np.float32(0)
        for at in range(len(row)):
            weight = exp(wide[at] - highest)
            wide[at] = weight
            total += weight
        surprises[token] = margin + np.log(total)
        wide[label] -= confidence * total
        share = np.float32(1) / total
        for at in range(len(row)):
            row[at] = (np.float32(wide[at] * share).view(np.uint32) + np.uint32(0x8000)) >> 16  # rounded
