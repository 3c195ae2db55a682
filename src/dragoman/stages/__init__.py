"""Resumable steps that make training data: back-translation, pivot pairs and pairs for zero-shot directions."""
