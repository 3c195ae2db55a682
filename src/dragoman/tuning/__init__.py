"""Setting the weights of the log-linear score, so that the best-scoring translations have the best BLEU."""
