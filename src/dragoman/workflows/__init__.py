"""Work that is the same for every engine: training from end to end, the `auto` policy, rescoring and alignment."""
