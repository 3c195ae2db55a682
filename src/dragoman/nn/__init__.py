"""This package has the neural building blocks that know nothing of translation: mixers, embeddings and the loss."""
