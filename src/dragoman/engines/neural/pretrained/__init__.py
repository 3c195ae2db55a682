"""Models from Hugging Face, read into our own layers and text pipeline."""
