"""What translators share, whatever their engine: splitting and joining sentences, glossaries, memories and pivots."""
