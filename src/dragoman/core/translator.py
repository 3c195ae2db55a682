"""All that the users of a system know of it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

Progress = Callable[[float], None]
"""Is told the share of the work that is done, perhaps from another thread."""
COPIES = "UnknownWordPenalty0"
"""A phrase-based model's last feature. As in Moses its weight is not tuned, and n-best lists leave it out."""


@dataclass(frozen=True)
class Translation:
    text: str
    score: float
    """What candidates are ranked by. Higher is better."""
    log_probability: float
    """A network's, of which `score` is normalised for length. A phrase-based model has only its score to give."""
    features: Mapping[str, tuple[float, ...]] = field(default_factory=dict, hash=False)
    """From a phrase-based model or an ensemble: the values whose weighted sum is `log_probability`."""
    alignment: tuple[tuple[int, int], ...] = ()
    """Linked words of the source and of `text`, as they stand between spaces, from 0."""
    exact: bool | None = None
    """From exact search: whether it finished, or else ran out of nodes and gave the best that it had found."""


@dataclass(frozen=True)
class Evaluation:
    bleu: float
    chrf: float
    signature: str
    """sacrebleu's record of how BLEU was computed."""
    off_target: float | None = None
    """From a model of several target languages: the share of the translations that are in another of them."""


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
        self,
        texts: Iterable[str],
        n: int,
        *,
        beam: int | None = None,
        progress: Progress | None = None,
        details: bool = False,
    ) -> list[list[Translation]]:
        """For each text, from one to `n` different translations, the best first.

        A neural translator takes a further pass for `alignment` and `features`, and only if asked for `details`.
        """

    @abstractmethod
    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """The natural log of the probability of each target given its source."""

    def count_off_target(self, translations: Sequence[str]) -> int | None:
        """How many are in another of the model's target languages, if it has several."""
        return None
