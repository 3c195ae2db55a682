"""A Transformer at work on a CPU, with packed weights and without torch."""
