"""Networks assembled from mixers."""
