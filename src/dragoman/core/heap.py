"""A binary max-heap for kernels, in an array of `ENTRY` that the caller owns. The top is at index 0."""

import numpy as np

from dragoman.core.kernels import Array, inlined, record

ENTRY = record(priority=np.float32, index=np.int32)


@inlined
def push(heap: Array, size: int, priority: float, index: int) -> int:
    """Add an entry to a heap of `size` entries, and return the new size."""
    position = size
    while position > 0:
        parent = (position - 1) >> 1
        if not heap[parent].priority < priority:
            break
        heap[position] = heap[parent]
        position = parent
    heap[position].priority = priority
    heap[position].index = index
    return size + 1


@inlined
def pop(heap: Array, size: int) -> int:
    """Remove the entry with the highest priority, and return the new size."""
    sink(heap, size - 1, 0, heap[size - 1].priority, heap[size - 1].index)
    return size - 1


@inlined
def sink(heap: Array, size: int, position: int, priority: float, index: int) -> None:
    """Replace the entry at `position` by one whose priority is no higher than its parent's, and sift that down."""
    child = 2 * position + 1
    while child < size:
        child += heap[min(child + 1, size - 1)].priority > heap[child].priority  # the higher child, without a branch
        if heap[child].priority <= priority:
            break
        heap[position] = heap[child]
        position = child
        child = 2 * child + 1
    heap[position].priority = priority
    heap[position].index = index


@inlined
def heapify(heap: Array, size: int) -> None:
    """Arrange the first `size` entries as a heap."""
    for position in range(size // 2 - 1, -1, -1):
        sink(heap, size, position, heap[position].priority, heap[position].index)
