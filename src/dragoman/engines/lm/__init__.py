"""Language models by themselves: n-grams, networks, and mixtures of them."""
