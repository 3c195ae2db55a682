"""Many translations of a sentence at once: as a graph, and as a list."""
