"""The neural engine: encoder-decoder networks, trained from nothing or from a pretrained model."""
