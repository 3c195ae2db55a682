"""The phrase decoder and networks under one score, and the choice of the best of the three."""
