"""The language model that a user names."""

from pathlib import Path
from typing import TYPE_CHECKING

from dragoman.systems.folder import NEURAL_LM, architecture_of
from dragoman.systems.language.ngrams import NgramLanguageModel

if TYPE_CHECKING:
    from dragoman.systems.language.neural import NeuralLanguageModel


def open_language_model(
    path: Path, device: str | None = None, threads: int | None = None
) -> "NgramLanguageModel | NeuralLanguageModel":
    """Only a network needs torch, which takes seconds to import."""
    if architecture_of(path) != NEURAL_LM:
        return NgramLanguageModel.load(path)

    from dragoman.core.allocator import tune_allocator
    from dragoman.nn.hardware import choose_device
    from dragoman.systems.language.neural import NeuralLanguageModel

    tune_allocator()
    model = NeuralLanguageModel.load(path, threads=threads)
    model.network.to(choose_device(device))
    return model
