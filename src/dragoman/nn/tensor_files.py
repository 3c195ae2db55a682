"""Named tensors on disk, as safetensors, which cannot hold code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from dragoman.core.files import explain_damage, write_atomically


def save_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
    """`notes` is stored as JSON in the same file, so the two can never disagree."""
    copies = {name: tensor.detach().to("cpu", copy=True) for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(copies, {"notes": json.dumps(notes)}))


def read_notes(path: Path) -> dict[str, Any]:
    with explain_damage(path, safetensors.SafetensorError), safetensors.safe_open(path, "pt") as file:
        return json.loads((file.metadata() or {})["notes"])


@torch.no_grad()
def load_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Overwrite each of `tensors` with its namesake in the file."""
    with explain_damage(path, safetensors.SafetensorError), safetensors.safe_open(path, "pt") as file:
        for name, tensor in tensors.items():
            stored = file.get_tensor(name)
            if stored.shape != tensor.shape:
                raise ValueError(f"{name} has the shape {list(stored.shape)}, not {list(tensor.shape)}")
            tensor.copy_(stored)
