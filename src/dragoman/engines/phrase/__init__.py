"""The phrase-based engine: its model folder, its training and tuning, and its import from and export to Moses."""
