"""Native operations on packed weights, and the tapes that run them. Only `libraries` needs torch."""
