"""The names in a model folder that more than one engine uses."""

from dragoman.training.progress import CHECKPOINT

MANIFEST = "model.json"
TEXT = "text.json"
NETWORK_WEIGHTS = "weights.safetensors"
FEATURE_WEIGHTS = "weights.json"
NGRAMS = "ngrams.safetensors"
MEMORY = "memory.safetensors"
LEARNT = "learnt.sqlite"
CONFIDENCE = "confidence.json"
LOCK = ".lock"

DROPPED = "dropped.jsonl"
"""The pairs that cleaning dropped. This, `MEMORY`, `LEARNT` and `SYNTHETIC` are written before the manifest."""
SYNTHETIC = "synthetic"
SYNTHETIC_STAGES = "stages.json"
ENCODED = "encoded"
ALIGNED_CORPUS = "corpus.safetensors"
TRAINING_FILES = {SYNTHETIC, ENCODED, DROPPED, CHECKPOINT, ALIGNED_CORPUS}
"""What only training reads."""
