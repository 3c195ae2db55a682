"""What every layer shares: ragged arrays, the vocabulary, the protocols and errors."""
