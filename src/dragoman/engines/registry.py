"""The kinds of model that there are, and which of them a name refers to."""

from pathlib import Path

from dragoman.core.corpus import StrPath
from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_damage
from dragoman.engines.base import ModelKind, ModelRef
from dragoman.formats.lines import format_of
from dragoman.store.layout import MANIFEST
from dragoman.store.manifest import read_header

NEURAL_ARCHITECTURES = ("transformer", "rnn", "dynconv")

_NEURAL_ENGINE = "dragoman.engines.neural.engine:NeuralEngine"
_LM_ENGINE = "dragoman.engines.lm.engine:LanguageModelEngine"
KINDS: dict[str, ModelKind] = {
    kind.architecture: kind
    for kind in (
        ModelKind("transformer", "a Transformer", _NEURAL_ENGINE),
        ModelKind("rnn", "a recurrent translator", _NEURAL_ENGINE),
        ModelKind("dynconv", "a convolutional translator", _NEURAL_ENGINE),
        ModelKind("phrase", "a phrase-based model", "dragoman.engines.phrase.engine:PhraseEngine"),
        ModelKind("hybrid", "a hybrid of phrases and networks", "dragoman.engines.hybrid.engine:HybridEngine"),
        ModelKind("guided", "a guided network", "dragoman.engines.guided.engine:GuidedEngine"),
        ModelKind("ngram", "an n-gram language model", _LM_ENGINE, translates=False),
        ModelKind("neural-lm", "a neural language model", _LM_ENGINE, translates=False),
    )
}
"""By architecture. An entry that is added here can be trained, loaded, described and served."""


def resolve(name: StrPath, otherwise: str = "transformer") -> ModelRef:
    """Find what kind of model `name` is. One that shows no sign of its kind is left to the engine of `otherwise`.

    Pass the name as the user wrote it. A `Path` has dropped the `./` that tells a folder from a name on the hub.
    """
    path = Path(name)
    if isinstance(name, str) and name.startswith("./") and not path.exists():  # so it is no name on the hub
        path = path.absolute()
    if header := read_header(path):
        with explain_damage(path / MANIFEST):
            if header.architecture not in KINDS:
                raise ValueError("an unknown architecture")
        return ModelRef(path, KINDS[header.architecture], header)
    if moses_config(path):
        return ModelRef(path, KINDS["phrase"])
    return ModelRef(path, KINDS["ngram" if is_arpa(path) else otherwise])


def require_kind(folder: Path, remedy: str, *architectures: str) -> None:
    """Refuse a `folder` that is not a model of ours of one of the `architectures`."""
    model = resolve(folder)
    if not model.header:
        problem = f"has no {MANIFEST}" if folder.is_dir() else "is not a folder"
        raise DragomanError(
            f"{folder} {problem}. Give the folder that `dragoman train -o` made, or a pretrained model: "
            "its folder, or its whole name on Hugging Face, such as google-t5/t5-small."
        )
    if model.kind.architecture not in architectures:
        expected = f", not {KINDS[architectures[0]].description}" if len(architectures) == 1 else ""
        model.refuse(f"{expected}. {remedy}")


def network_of(name: StrPath) -> ModelRef:
    """Resolve `name`, and return the neural translator that it is or holds."""
    model = resolve(name)
    return model.engine.network(model)


def is_arpa(path: Path) -> bool:
    """Tell whether `path` names an ARPA file."""
    return format_of(path) == ".arpa" and not path.is_dir()


def moses_config(path: Path) -> Path | None:
    """Return the moses.ini that `path` is or holds, if it is a Moses system."""
    if not path.is_dir():
        return path if ".ini" in path.name.lower() else None
    config = path / "moses.ini"
    return config if config.is_file() and not (path / MANIFEST).exists() else None
