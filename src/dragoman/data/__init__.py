"""Corpus preparation: from the files that a user names to clean training and development pairs."""
