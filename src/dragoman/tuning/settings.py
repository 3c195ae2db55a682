"""The settings of tuning."""

from typing import Literal

from pydantic import Field

from dragoman.tuning.metric import MetricSettings

MIN_TUNING_PAIRS = 50
"""The fewest pairs to tune on. With fewer, tuning would fit the pairs and not the language."""


class TuningSettings(MetricSettings):
    """These settings control the tuning of a decoder's weights."""

    tuner: Literal["mert", "risk"] = "mert"
    """`mert` climbs the metric by line searches. `risk` climbs its expectation by gradients, and suits many weights."""
    tuning_rounds: int = Field(default=15, ge=0)
    """The most times that the development set is translated for tuning, unless `--steps` says. 0 is no tuning."""
    tuning_nbest: int = Field(default=100, ge=2, le=1000)
    """Different translations of each sentence that a round adds."""
    restarts: int = Field(default=7, ge=0, le=1000)
    """Random points that each round of MERT climbs from, besides the latest weights."""
    random_directions: int = Field(default=10, ge=0, le=1000)
    """Directions that are searched in each pass, besides one for each weight."""
    caution: float = Field(default=1.0, ge=0)
    """The BLEU that a round must gain to turn the weights by a right angle. Far from them, its lists mislead."""
