"""All that the users of a system know of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass

Progress = Callable[[float], None]
"""Is told the share of the work that is done, perhaps from another thread."""


@dataclass(frozen=True)
class Translation:
    text: str
    score: float
    """What candidates are ranked by: the log-probability, normalised for length. Higher is better."""
    log_probability: float


@dataclass(frozen=True)
class Evaluation:
    bleu: float
    chrf: float
    signature: str
    """sacrebleu's record of how BLEU was computed."""


class Translator(ABC):
    """Translates raw text from the language `source` into the language `target`."""

    source: str
    target: str
    pretokenized: bool

    def translate(
        self, texts: Iterable[str], *, beam: int | None = None, progress: Progress | None = None
    ) -> list[str]:
        """One translation for each text, in order. `beam=1` is greedy search."""
        return [candidates[0].text for candidates in self.nbest(texts, 1, beam=beam, progress=progress)]

    @abstractmethod
    def nbest(
        self, texts: Iterable[str], n: int, *, beam: int | None = None, progress: Progress | None = None
    ) -> list[list[Translation]]:
        """For each text, from one to `n` different translations, the best first."""

    @abstractmethod
    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """The natural log of the probability of each target given its source."""
