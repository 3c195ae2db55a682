"""This kernel takes the softmax of bf16 logits on a CPU, in place, with only one row at a time widened to fp32."""

import numpy as np
from numpy.typing import NDArray

from dragoman.nn.simd import Floats, exp, summing_kernel


@summing_kernel
def softmax_gradient(logits: NDArray[np.uint16], labels: NDArray[np.int64], confidence: float, nll: Floats) -> None:
    """Overwrite `logits` [tokens, vocabulary] with their softmax, less `confidence` at each label.

    `nll` [tokens] receives each label's negative log-likelihood.
    """
    row_fp32 = np.empty(logits.shape[1], np.float32)
    for token in range(len(logits)):
        row = logits[token]
        label = labels[token]
        # A maximum of floats does not vectorise, but one of integers that sort as they do does.
        max_key = np.int32(-(2**31))
        for column in range(len(row)):
            bits = np.int32(np.int32(row[column]) << 16)
            row_fp32[column] = np.int32(bits).view(np.float32)
            max_key = max(max_key, np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF)))
        max_logit = np.int32(max_key ^ ((max_key >> 31) & 0x7FFFFFFF)).view(np.float32)
        margin = max_logit - row_fp32[label]
        total = np.float32(0)
        for column in range(len(row)):
            weight = exp(row_fp32[column] - max_logit)
            row_fp32[column] = weight
            total += weight
        nll[token] = margin + np.log(total)
        row_fp32[label] -= confidence * total
        inverse_total = np.float32(1) / total
        for column in range(len(row)):
            gradient = np.float32(row_fp32[column] * inverse_total)
            row[column] = (np.float32(gradient).view(np.uint32) + np.uint32(0x8000)) >> 16  # rounded to bf16
