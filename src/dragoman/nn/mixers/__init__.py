"""This package has the kinds of mixer: attention, convolution, recurrence and the feed-forward layer."""
