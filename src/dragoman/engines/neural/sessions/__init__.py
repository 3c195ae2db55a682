"""Networks at work on token ids: search, forced decoding and attention."""
