"""CPU inference swaps a network's layers for these, which hold packed weights and record native calls on a tape."""
