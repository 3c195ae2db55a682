"""The files of a pretrained model, from a folder or from the hub. Only data is read, never code."""

import json
import pickle
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path
from typing import Any

import safetensors
import torch
from torch import Tensor

from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage
from dragoman.formats.lines import read_bytes
from dragoman.text.piece_pipeline import Segmenter

CONFIG = "config.json"

_HUB_NAME = re.compile(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", re.ASCII)
_WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
_INDEX = ".index.json"


def is_hub_name(model: Path) -> bool:
    """`owner/name`, unless there is a folder `owner` here, in which the name is more likely mistyped."""
    return _HUB_NAME.fullmatch(model.as_posix()) is not None and not model.parent.exists()


class Repository:
    def __init__(self, model: Path) -> None:
        self._folder = None if is_hub_name(model) else model
        self.name = str(model) if self._folder else model.as_posix()
        self._revision: str | None = None
        config = self.require(CONFIG)
        self._revision = config.parent.name  # so that all the files are of one commit
        self.config = self.read_json(CONFIG)

    def find(self, name: str) -> Path | None:
        if self._folder is None:
            return self._download(name)
        return self._folder / name if (self._folder / name).is_file() else None

    def require(self, *names: str) -> Path:
        """The first of `names` that is there."""
        if path := next(filter(None, map(self.find, names)), None):
            return path
        raise DragomanError(f"{self.name} has no {' or '.join(names)}. Give a whole model, with its tokeniser.")

    def explaining_damage(self, name: str, *also: type[Exception]) -> AbstractContextManager[None]:
        return explain_damage(Path(self.name, name), *also, remedy="Download or copy the model again.")

    def read_json(self, name: str) -> dict[str, Any]:
        with self.explaining_damage(name):
            return {**json.loads(read_bytes(self.require(name)).decode("utf-8-sig"))}

    def read_segmenter(self, *names: str) -> Segmenter:
        path = self.require(*names)
        with self.explaining_damage(path.name, RuntimeError):
            return Segmenter.parse(path.name, read_bytes(path))

    def read_weights(self) -> Mapping[str, Tensor]:
        path = self.require(*(name + index for name in _WEIGHT_FILES for index in ("", _INDEX)))
        names = [path.name]
        if path.name.endswith(_INDEX):
            with self.explaining_damage(path.name, AttributeError):
                names = sorted({Path(shard).name for shard in self.read_json(path.name)["weight_map"].values()})
        return _Weights({key: read for name in names for key, read in self._readers(self.require(name)).items()})

    def _readers(self, path: Path) -> dict[str, Callable[[], Tensor]]:
        with self.explaining_damage(path.name, safetensors.SafetensorError, RuntimeError, EOFError, AttributeError):
            if path.suffix == ".safetensors":
                with safetensors.safe_open(path, "pt") as file:
                    return {key: partial(_read_tensor, path, key) for key in file.keys()}  # noqa: SIM118
            try:
                tensors = torch.load(path, "cpu", weights_only=True)
            except pickle.UnpicklingError:
                raise DragomanError(
                    f"{self.name}: {path.name} holds something other than tensors, and dragoman runs no code "
                    "from a model. Use a copy of it that has model.safetensors."
                ) from None
            return {key: tensor.float().clone for key, tensor in tensors.items()}

    def _download(self, name: str) -> Path | None:
        """What is in the hub's cache is used as it is, so only the first run needs a network."""
        from huggingface_hub import errors, get_hf_file_metadata, hf_hub_download, hf_hub_url, try_to_load_from_cache

        try:
            if (known := try_to_load_from_cache(self.name, name, revision=self._revision)) is not None:
                return Path(known) if isinstance(known, str) else None
            if name == CONFIG:  # fails at once without a network, where a download would retry for half a minute
                get_hf_file_metadata(hf_hub_url(self.name, name))
            return Path(hf_hub_download(self.name, name, revision=self._revision))
        except errors.RemoteEntryNotFoundError:
            return None
        except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
            raise DragomanError(
                f"{self.name} is not a folder, nor a model on Hugging Face that is open to you. Check the name; "
                "for a private or gated model, set HF_TOKEN."
            ) from error
        except Exception as error:  # the network's errors have no common base
            cause = str(error.__cause__ or error).strip().partition("\n")[0]
            raise DragomanError(
                f"{self.name} is not a folder, and its {name} cannot be downloaded from Hugging Face ({cause}). "
                "Check the name and the network, or download the model elsewhere and give its folder."
            ) from error


class _Weights(Mapping[str, Tensor]):
    """Each is read when it is asked for, in fp32."""

    def __init__(self, readers: dict[str, Callable[[], Tensor]]) -> None:
        self._readers = readers

    def __getitem__(self, key: str) -> Tensor:
        return self._readers[key]()

    def __contains__(self, key: object) -> bool:
        return key in self._readers

    def __iter__(self) -> Iterator[str]:
        return iter(self._readers)

    def __len__(self) -> int:
        return len(self._readers)


def _read_tensor(path: Path, key: str) -> Tensor:
    """Opened for each tensor, so that the mapped file is never in memory beside its copy."""
    with safetensors.safe_open(path, "pt") as file:
        return file.get_tensor(key).to(torch.float32, copy=True)
