"""The kinds of model. Each engine owns its settings, its training, its files and its translator."""
