"""Readers of the files that users keep their translations in."""
