"""Finding the faults of translations, whoever made them, without a model."""
