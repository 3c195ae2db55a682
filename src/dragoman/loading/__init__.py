"""From the names of models to translators that are ready to use."""
