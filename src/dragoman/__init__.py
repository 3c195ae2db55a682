"""Train a machine translator from the text you have, on the computer you have."""

from dragoman.core.errors import DragomanError
from dragoman.core.methods import Exact, Sampling
from dragoman.core.translator import Evaluation, Translation, Translator
from dragoman.systems.api import evaluate, load, train, translate_file

__version__ = "0.1.0"
__all__ = [
    "DragomanError",
    "Evaluation",
    "Exact",
    "Sampling",
    "Translation",
    "Translator",
    "evaluate",
    "load",
    "train",
    "translate_file",
]
