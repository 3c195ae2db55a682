"""The phrase-based model that a user names: a folder of ours, or a Moses system."""

from pathlib import Path

from dragoman.core.errors import DragomanError
from dragoman.systems.folder import MANIFEST, moses_config
from dragoman.systems.phrase.from_moses import read_moses
from dragoman.systems.phrase.model import PhraseModel, read_model


def open_phrases(name: Path, source: str | None, target: str | None) -> PhraseModel:
    """The languages name those of a Moses system, and are a check on ours."""
    if config := moses_config(name):
        return read_moses(config, source, target)
    if not (name / MANIFEST).exists():
        raise DragomanError(
            f"{name} is not a phrase-based model. Give one that `train --arch phrase` made, or a moses.ini."
        )
    model = read_model(name)
    run = model.manifest.run
    if model.lexicon is None:  # it came from Moses
        run.source, run.target = source or run.source, target or run.target
    run.require_languages(source, target)
    return model
