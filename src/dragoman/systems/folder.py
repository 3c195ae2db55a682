"""What all model folders share: a manifest that names the format and the architecture, and a lock."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Self, TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel

from dragoman.core.errors import DragomanError
from dragoman.core.files import PARTIAL_SUFFIX, explain_damage, explain_write_errors
from dragoman.formats.languages import Direction, closest, distance
from dragoman.formats.lines import format_of

FORMAT_VERSION = 6
COUNTED_FORMAT = 3
"""Of n-gram models, which the later formats have not changed."""
FIRST_WITHOUT_DUPLICATES = 6
MANIFEST, TEXT, LOCK = "model.json", "text.json", ".lock"
DROPPED, SYNTHETIC, STAGES = "dropped.jsonl", "synthetic", "stages.json"
"""These come before the manifest: what cleaning dropped, and a folder of back-translations with their record."""
ENCODED = "encoded"

NEURAL_TRANSLATORS, NEURAL_LM = ("transformer", "rnn", "dynconv"), "neural-lm"
HYBRID, PHRASES, FORWARD = "hybrid", "phrases", "forward"
"""A hybrid's folder holds a model folder for each engine."""
LANGUAGE_MODELS = ("ngram", NEURAL_LM)
KINDS = {
    "transformer": "a Transformer",
    "rnn": "a recurrent translator",
    "dynconv": "a convolutional translator",
    "phrase": "a phrase-based model",
    HYBRID: "a hybrid of phrases and networks",
    "ngram": "an n-gram language model",
    NEURAL_LM: "a neural language model",
}
Stored = TypeVar("Stored", bound=BaseModel)


class Request(BaseModel):
    """What the user asked for. Only a command that asks for the same may resume the training."""

    pretokenized: bool
    seed: int = 0
    overrides: dict[str, Any] = {}
    corpus: str = ""
    """A digest of the cleaned training and development text."""

    def among(self, group: type[BaseModel]) -> dict[str, Any]:
        """The overrides of the settings in `group`."""
        return {name: value for name, value in self.overrides.items() if name in group.model_fields}

    def require_same(self, stored: Self, folder: Path) -> None:
        if differences := [name for name, value in self if value != getattr(stored, name)]:
            raise DragomanError(
                f"{folder} holds a model that was trained otherwise (it differs in: {', '.join(differences)}). "
                "Repeat that command to resume it, or give -o a new folder."
            )


class Run(Request):
    """A request for a translator."""

    source: str
    target: str
    init: str | None = None
    """The name of the model that training began from."""
    directions: list[str] = []
    """All that are trained, if there are several. `source` and `target` are then the ones to use unless told others."""
    via: str | None = None
    """The language that the sources of further pairs were translated from."""

    @property
    def trained(self) -> list[Direction]:
        return list(map(Direction.parse, self.directions)) or [self.direction]

    @property
    def zero_shot(self) -> list[Direction]:
        """From a language that is read to one that is written, with no corpus between them."""
        trained = self.trained
        joined = (Direction(one.source, other.target) for one in trained for other in trained)
        return [one for one in dict.fromkeys(joined) if one not in trained and one.source != one.target]

    @property
    def offered(self) -> list[Direction]:
        return list(dict.fromkeys([self.direction, *self.trained, *self.zero_shot]))

    def choose(self, source: str | None, target: str | None) -> Direction:
        """The first on offer that fits."""
        if not self.directions:
            self.require_languages(source, target)
            return self.direction
        fitting = self.offered
        for side, asked in (("source", source), ("target", target)):
            if asked:
                found = closest(asked, (getattr(one, side) for one in fitting))
                fitting = [one for one in fitting if getattr(one, side) == found]
        if not fitting:
            listed = ", ".join(one.code for one in self.offered)
            raise DragomanError(f"The model translates {listed}. Choose one of those with --from and --to.")
        return fitting[0]

    @property
    def direction(self) -> Direction:
        return Direction(self.source, self.target)

    def require_languages(self, source: str | None, target: str | None) -> None:
        for flag, asked, known in (("--from", source, self.source), ("--to", target, self.target)):
            if asked and distance(asked, known) is None:
                raise DragomanError(
                    f"{flag} {asked} does not fit this model, which translates {self.source} to {self.target}."
                )


def architecture_of(model: Path) -> str:
    """Of whatever a user names as a model. Any that is not marked as another is taken for a Transformer."""
    if moses_config(model):
        return "phrase"
    if is_arpa(model):
        return "ngram"
    return _read_architecture(model) if (model / MANIFEST).exists() else "transformer"


def engine_of(model: Path, *engines: str) -> Path:
    """`model`; or if that is a hybrid, the first of its `engines` that it has, for what only one engine can do."""
    if architecture_of(model) != HYBRID:
        return model
    if found := [model / engine for engine in engines if (model / engine / MANIFEST).exists()]:
        return found[0]
    raise DragomanError(f"{model} has no neural translator, which this needs. Train one with --arch transformer.")


class Begun(BaseModel):
    """What the manifest of every translator of ours says."""

    dragoman_format: int
    run: Run


def read_begun(folder: Path) -> Begun | None:
    return read_json(folder / MANIFEST, Begun) if (folder / MANIFEST).exists() else None


def is_arpa(model: Path) -> bool:
    return format_of(model) == ".arpa" and not model.is_dir()


def moses_config(model: Path) -> Path | None:
    """The moses.ini that `model` is or holds, if it is a Moses system."""
    if not model.is_dir():
        return model if ".ini" in model.name.lower() else None
    return model / "moses.ini" if (model / "moses.ini").is_file() and not (model / MANIFEST).exists() else None


def require_architecture(folder: Path, remedy: str, *allowed: str) -> None:
    if (found := _read_architecture(folder)) not in allowed:
        wanted = f", not {KINDS[allowed[0]]}" if len(allowed) == 1 else ""
        raise DragomanError(f"{folder} holds {KINDS[found]}{wanted}. {remedy}")


def read_json(path: Path, kind: type[Stored]) -> Stored:
    with explain_damage(path):
        return kind.model_validate_json(path.read_bytes())


def _read_architecture(folder: Path) -> str:
    path = folder / MANIFEST
    if not path.exists():
        problem = f"has no {MANIFEST}" if folder.is_dir() else "is not a folder"
        raise DragomanError(
            f"{folder} {problem}. Give the folder that `dragoman train -o` made, or a pretrained model: "
            "its folder, or its whole name on Hugging Face, such as google-t5/t5-small."
        )
    with explain_damage(path):
        fields = json.loads(path.read_bytes())
        if "dragoman_format" not in fields:
            raise DragomanError(f"{folder} holds something other than a dragoman model. Choose another folder.")
        if fields["dragoman_format"] > FORMAT_VERSION:
            raise DragomanError(
                f"{folder} is in model format {fields['dragoman_format']}, which is newer than the version "
                f"{FORMAT_VERSION} that this dragoman reads. Upgrade dragoman."
            )
        if fields["architecture"] not in KINDS:
            raise ValueError("an unknown architecture")
        return fields["architecture"]


@contextmanager
def claim(folder: Path, architecture: str = "transformer") -> Iterator[None]:
    """Hold `folder` for training. It must be new, empty or ours and of that kind, and in no other process's hands."""
    with explain_write_errors(folder):
        is_new = not folder.exists()
        if (folder / MANIFEST).exists():
            require_architecture(folder, "Give -o a new folder.", architecture)
        elif not is_new and (not folder.is_dir() or not all(map(_is_leftover, folder.iterdir()))):
            raise DragomanError(f"{folder} holds something other than a dragoman model. Give -o a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        had_lock = (folder / LOCK).exists()
        lock = FileLock(folder / LOCK, timeout=0)
        try:
            lock.acquire()
        except Timeout:
            raise DragomanError(f"Another process is training in {folder}. Wait, or give -o a new folder.") from None
    try:
        for leftover in folder.glob(f".*{PARTIAL_SUFFIX}"):
            shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        yield
    except DragomanError:
        if not had_lock:  # a refused command leaves no trace
            with suppress(OSError):
                (folder / LOCK).unlink()
        raise
    finally:
        lock.release()
        if is_new and not (folder / MANIFEST).exists() and not (folder / SYNTHETIC).exists():
            with suppress(OSError):
                for name in (LOCK, DROPPED):
                    (folder / name).unlink(missing_ok=True)
                folder.rmdir()


def _is_leftover(path: Path) -> bool:
    is_partial = path.name.startswith(".") and path.suffix == PARTIAL_SUFFIX
    return is_partial or path.name in (LOCK, DROPPED) or (path.name == SYNTHETIC and (path / STAGES).exists())
