"""Reading the files in which `transformers` stores weights, of whatever precision."""

import pickle
from collections.abc import Callable
from functools import partial
from pathlib import Path

import safetensors
import torch
from torch import Tensor

from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array

DAMAGE_ERRORS = (safetensors.SafetensorError, RuntimeError, EOFError, AttributeError)


def list_readers(path: Path, model_name: str) -> dict[str, Callable[[], Array]]:
    """Return for each tensor of a file a function that makes a copy of it in fp32."""
    if path.suffix == ".safetensors":
        with safetensors.safe_open(path, "pt") as file:
            return {key: partial(_read_tensor, path, key) for key in file.keys()}  # noqa: SIM118
    try:
        tensors = torch.load(path, "cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise DragomanError(
            f"{model_name}: {path.name} holds something other than tensors, and dragoman runs no code "
            "from a model. Use a copy of it that has model.safetensors."
        ) from None
    return {key: partial(_copy, tensor.detach()) for key, tensor in tensors.items()}


def _read_tensor(path: Path, key: str) -> Array:
    """The file is opened anew for each tensor, so that its mapping is never in memory beside its copy."""
    with safetensors.safe_open(path, "pt") as file:
        return _copy(file.get_tensor(key))


def _copy(tensor: Tensor) -> Array:
    return tensor.to(torch.float32, copy=True).numpy()
