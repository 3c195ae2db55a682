"""Search over any scorer."""
