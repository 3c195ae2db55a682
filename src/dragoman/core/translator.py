"""The interface of every translator, which is all that commands, documents and the server know of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from dragoman.core.errors import DragomanError

if TYPE_CHECKING:
    from numpy.typing import NDArray

Progress = Callable[[float], None]
"""A function that is told the share of the work that is done, perhaps from another thread."""
TokenLink = tuple[int, int, int, int]
"""The offsets at which a source token starts and ends, and those of a target token that it is aligned to."""
UNKNOWN_WORD_PENALTY = "UnknownWordPenalty0"
"""A phrase-based model's last feature. As in Moses its weight is not tuned, and n-best lists leave it out."""


@dataclass(frozen=True)
class Translation:
    """One candidate translation of a text."""

    text: str
    score: float
    """The score that candidates are ranked by. Higher is better."""
    log_probability: float
    """A network's `score` before length normalisation. A phrase-based model repeats its score here."""
    features: Mapping[str, tuple[float, ...]] = field(default_factory=dict, hash=False)
    """From a phrase-based model or an ensemble: the values whose weighted sum is `log_probability`."""
    alignment: tuple[tuple[int, int], ...] = ()
    """Linked words of the source and of `text`, as they stand between spaces, from 0."""
    exact: bool | None = None
    """From exact search: whether it finished, or else ran out of nodes and gave the best that it had found."""
    token_links: tuple[TokenLink, ...] = field(default=(), compare=False, repr=False)
    """The links of `alignment` in finer detail, by which a document's inline tags are placed."""


@dataclass(frozen=True)
class Evaluation:
    """The corpus-level scores of a translator on a test set."""

    bleu: float
    chrf: float
    signature: str
    """sacrebleu's record of how BLEU was computed."""
    off_target: float | None = None
    """From a model of several target languages: the share of the translations that are in another of them."""


@dataclass(frozen=True, eq=False)
class Attention:
    """A network's attention between the words of a sentence and of its translation, as they stand between spaces."""

    sources: list[str]
    targets: list[str]
    weights: "NDArray[Any]"
    """[targets, sources]. A row sums to one, or to nothing for a word that the network did not write."""


class Translator(ABC):
    """A translator turns raw text in the language `source` into raw text in the language `target`."""

    source: str
    target: str
    pretokenized: bool

    def translate(
        self, texts: Iterable[str], *, beam: int | None = None, progress: Progress | None = None
    ) -> list[str]:
        """Return one translation for each text, in order. `beam=1` is greedy search."""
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
        """Return from one to `n` different translations of each text, the best first.

        A neural translator takes a further pass for `alignment` and `features`, and only if asked for `details`.
        """

    @abstractmethod
    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """Return the natural log of the probability of each target given its source."""

    def lattices(self, text: str, *, beam: int | None = None) -> Iterator[dict[str, Any]]:
        """Yield each sentence's words, and the arcs of all that a phrase decoder's search found for it."""
        raise DragomanError("--lattices needs a phrase-based model. Leave it out, or use --nbest.")

    def attention(self, text: str, *, beam: int | None = None) -> list[Attention]:
        """Return a network's attention for each sentence of `text` and its translation."""
        raise DragomanError("A phrase-based model has no attention. `translate --json` gives its word links.")

    def count_off_target(self, translations: Sequence[str]) -> int | None:
        """Count the translations that are in another of the model's target languages, if it has several."""
        return None

    def warm_up(self) -> None:  # noqa: B027
        """Do now what would otherwise delay the first text, such as loading kernels."""
