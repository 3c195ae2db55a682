"""Every setting of a neural translator, under one flat set of names."""

from pydantic import Field

from dragoman.models.transformer import TransformerSettings
from dragoman.systems.assembly import MAX_BEAM
from dragoman.systems.noise import NoiseSettings
from dragoman.text.bpe_pipeline import TextSettings
from dragoman.training.settings import TrainingSettings


class Settings(TrainingSettings, NoiseSettings, TransformerSettings, TextSettings):
    beam: int = Field(5, ge=1, le=MAX_BEAM)
    """The beam that the model translates with, unless it is told another."""
    length_penalty: float = Field(1.0, ge=0, le=5)
    """Candidates are ranked by their log-probability over their length to this power."""
    shortlist: bool = False
    """In int8, score only the subwords that a sentence is likely to need, unless told otherwise."""
