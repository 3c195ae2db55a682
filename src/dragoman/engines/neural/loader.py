"""Opening the neural model that a user names: a folder of ours, or a pretrained model."""

from dragoman.engines.base import ModelRef
from dragoman.engines.neural.pretrained.conversion import choose_direction, convert, open_family
from dragoman.engines.neural.pretrained.hub import is_hub_name
from dragoman.engines.neural.pretrained.repository import CONFIG
from dragoman.engines.neural.stored import StoredModel, read_stored_model


def is_pretrained(model: ModelRef) -> bool:
    """Tell whether `model` is a Hugging Face repository, on the hub or in a folder."""
    return not model.header and (is_hub_name(model.path) or (model.path / CONFIG).exists())


def open_model(model: ModelRef, source: str | None, target: str | None) -> StoredModel:
    """Read a model. The languages choose among its directions, and are a check if it has only one."""
    if is_pretrained(model):
        family = open_family(model.path)
        return convert(family, choose_direction(family, source, target))
    return read_stored_model(model.path, source, target)
