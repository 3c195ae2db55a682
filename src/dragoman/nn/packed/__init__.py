"""CPU inference swaps a network's layers for these, which hold packed weights and record native calls on a tape.

Packed layers define `__call__` itself rather than `forward`: they have no hooks, and torch's check for them is slow.
"""
