"""Many translations of a sentence at once: as a lattice, and as an n-best list."""
