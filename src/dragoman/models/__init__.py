"""This package assembles mixers into translation networks and language models."""
