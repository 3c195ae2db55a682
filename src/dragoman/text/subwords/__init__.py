"""Subword segmentation: byte-pair encoding, the vocabularies that are built on it, and transliteration."""
