"""Pairs whose sources a machine writes: back-translation, pivots, and bridges between the languages of one model."""
