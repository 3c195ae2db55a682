"""The files of a pretrained model, from a folder or from the hub. Only data is read, never code."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import yaml

from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage
from dragoman.core.kernels import Array
from dragoman.engines.neural.folder import Provenance
from dragoman.engines.neural.pretrained.hub import HubFiles, identify_snapshot, is_hub_name
from dragoman.engines.neural.stored import LazyArrays
from dragoman.formats.lines import read_bytes
from dragoman.text.piece_pipeline import Segmenter

CONFIG = "config.json"
MODEL_CARD = "README.md"
WEIGHT_FILES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
)
_FRONT_MATTER = re.compile(r"---\s(.{0,20000}?)\n---", re.DOTALL)


class Repository:
    """A repository holds a pretrained model's configuration, tokeniser and weights, in a folder or on the hub."""

    def __init__(self, model: Path, hub: HubFiles | None = None) -> None:
        self._folder = model
        self._hub = hub or (HubFiles(model) if is_hub_name(model) else None)
        self.name = self._hub.name if self._hub else str(model)
        self.config = self.read_json(CONFIG)

    def has(self, name: str) -> bool:
        """Tell whether the model has a file that it could do without."""
        return self._find([name], optional=True) is not None

    def require(self, *names: str) -> Path:
        """Return the path of one of `names`, which are forms of the same file, in order of preference."""
        if path := self._find(names):
            return path
        raise DragomanError(f"{self.name} has no {' or '.join(names)}. Give a whole model, with its tokeniser.")

    def explaining_damage(self, name: str, *errors: type[Exception]) -> AbstractContextManager[None]:
        """Return a context that reports the usual errors of parsing, and `errors`, as damage to the file `name`."""
        return explain_damage(Path(self.name, name), *errors, remedy="Download or copy the model again.")

    def read_json(self, name: str) -> dict[str, Any]:
        """Read a file that holds a JSON object."""
        with self.explaining_damage(name):
            return {**json.loads(read_bytes(self.require(name)).decode("utf-8-sig"))}

    def read_segmenter(self, *names: str) -> Segmenter:
        """Read the tokeniser from one of `names`."""
        path = self.require(*names)
        with self.explaining_damage(path.name, RuntimeError):
            return Segmenter.parse(path.name, read_bytes(path))

    def read_weights(self) -> Mapping[str, Array]:
        """Return the model's weights by name, from one file or from its shards. Each lookup gives a new copy."""
        from dragoman.engines.neural.pretrained.checkpoints import DAMAGE_ERRORS, list_readers

        readers: dict[str, Callable[[], Array]] = {}
        for path in self.weight_files():
            with self.explaining_damage(path.name, *DAMAGE_ERRORS):
                readers |= list_readers(path, self.name)
        return LazyArrays(readers)

    def weight_files(self) -> list[Path]:
        """Return the file of the weights, or its shards."""
        path = self.require(*WEIGHT_FILES)
        shards = [path.name]
        if path.name.endswith(".index.json"):
            with self.explaining_damage(path.name, AttributeError):
                weight_map = self.read_json(path.name)["weight_map"]
                shards = sorted({Path(shard).name for shard in weight_map.values()})
        return list(map(self.require, shards))

    def read_licence(self) -> str | None:
        """Return the licence that the front matter of the model card states, such as `apache-2.0`."""
        card = self._find([MODEL_CARD], optional=True)
        front_matter = card and _FRONT_MATTER.match(read_bytes(card).decode("utf-8-sig", errors="replace"))
        with suppress(yaml.YAMLError, TypeError, KeyError, RecursionError):
            licence = front_matter and yaml.safe_load(front_matter[1])["license"]
            names = licence if isinstance(licence, list) else [licence]
            return " and ".join(name for name in names if isinstance(name, str)) or None
        return None

    def provenance(self) -> Provenance:
        """Say which model this is. A folder in the hub's cache is known by the repository's name."""
        files = self.weight_files()
        name, revision = identify_snapshot(files[0].parent) or (self._folder.resolve().name, None)
        megabytes = round(sum(path.stat().st_size for path in files) / 1e6)
        return Provenance(name=name, revision=revision, licence=self.read_licence(), megabytes=megabytes)

    def _find(self, names: Sequence[str], *, optional: bool = False) -> Path | None:
        if self._hub:
            return self._hub.find(names, optional=optional)
        return next((self._folder / name for name in names if (self._folder / name).is_file()), None)
