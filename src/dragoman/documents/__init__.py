"""Translating the text of a file, and leaving the rest of it as it is."""
