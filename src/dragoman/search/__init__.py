"""Decoding algorithms that work with any `Scorer`: beam search, sampling, exact search and constrained decoding."""
