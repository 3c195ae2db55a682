"""Scores of translation quality."""
