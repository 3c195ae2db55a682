"""A priority queue for kernels, in an array that the caller owns. The highest priority is at index 0."""

import numpy as np

from dragoman.core.kernels import Array, inlined, record

ENTRY = record(priority=np.float32, index=np.int32)


@inlined
def push(heap: Array, size: int, priority: float, index: int) -> int:
    """Returns the new size."""
    place = size
    while place > 0 and heap[(place - 1) >> 1].priority < priority:
        heap[place] = heap[(place - 1) >> 1]
        place = (place - 1) >> 1
    heap[place].priority, heap[place].index = priority, index
    return size + 1


@inlined
def pop(heap: Array, size: int) -> int:
    """Drop the top. Returns the new size."""
    sink(heap, size - 1, 0, heap[size - 1].priority, heap[size - 1].index)
    return size - 1


@inlined
def sink(heap: Array, size: int, place: int, priority: float, index: int) -> None:
    """Replace the entry at `place` by one whose priority is no higher than its parent's."""
    child = 2 * place + 1
    while child < size:
        child += heap[min(child + 1, size - 1)].priority > heap[child].priority
        if heap[child].priority <= priority:
            break
        heap[place] = heap[child]
        place, child = child, 2 * child + 1
    heap[place].priority, heap[place].index = priority, index


@inlined
def heapify(heap: Array, size: int) -> None:
    for place in range(size // 2 - 1, -1, -1):
        sink(heap, size, place, heap[place].priority, heap[place].index)
