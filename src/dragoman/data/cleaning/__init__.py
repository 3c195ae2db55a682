"""Corpus cleaning: dropping, realigning and splitting the pairs that would teach a model the wrong thing."""
