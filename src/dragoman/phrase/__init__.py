"""The phrase-based engine: its tables, and the decoder that searches them. Nothing here imports torch."""
