"""Recipes that assemble the lower layers into a translator, and the model folder."""
