"""Named tensors are stored as safetensors, a format that cannot hold code."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import torch
from torch import Tensor

from dragoman.core.arrays import is_compressed, map_arrays
from dragoman.core.files import atomic_writer, explain_damage


def save_tensors(path: Path, tensors: Mapping[str, Tensor], notes: Mapping[str, Any]) -> None:
    """Write `tensors` in fp32, with `notes` as JSON in the same file, so the two can never disagree.

    It goes a tensor at a time: the library would hold the whole file in memory twice, or write it by itself.
    """
    entries: dict[str, Any] = {"__metadata__": {"notes": json.dumps(notes)}}
    end = 0
    for name, tensor in tensors.items():
        start = end
        end = start + 4 * tensor.numel()
        entries[name] = {"dtype": "F32", "shape": list(tensor.shape), "data_offsets": [start, end]}
    header = json.dumps(entries).encode()
    header += b" " * (-len(header) % 8)
    with atomic_writer(path) as stream:
        stream.write(len(header).to_bytes(8, "little") + header)
        for tensor in tensors.values():
            stream.write(np.ascontiguousarray(tensor.detach().cpu().numpy(), "<f4").data)


def read_notes(path: Path) -> dict[str, Any]:
    """Return the notes that were saved with the tensors, without reading those."""
    with explain_damage(path, safetensors.SafetensorError), safetensors.safe_open(path, "pt") as file:
        return json.loads((file.metadata() or {})["notes"])


@torch.no_grad()
def load_tensors(path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Overwrite each of `tensors` with its namesake in the file."""
    with explain_damage(path, safetensors.SafetensorError), safetensors.safe_open(path, "pt") as file:
        arrays = map_arrays(path) if is_compressed(path) else None
        for name, tensor in tensors.items():
            stored = torch.from_numpy(arrays[name]) if arrays else file.get_tensor(name)
            if stored.shape != tensor.shape:
                raise ValueError(f"{name} has the shape {list(stored.shape)}, not {list(tensor.shape)}")
            tensor.copy_(stored)
