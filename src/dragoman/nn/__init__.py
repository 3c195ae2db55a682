"""Network parts that know nothing of translation: mixers, embeddings and the loss."""
