"""Setting the weights of the log-linear score, so that the best-scoring translations are the best by a metric."""
