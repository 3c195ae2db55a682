"""The interface of every translator, which is all that commands, documents and the server know of one."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from dragoman.core.corpus import Context, Pair, Tags
from dragoman.core.errors import DragomanError

if TYPE_CHECKING:
    from numpy.typing import NDArray

Progress = Callable[[float], None]
"""A function that is told the share of the work that is done, perhaps from another thread."""
TokenLink = tuple[int, int, int, int]
"""The offsets at which a source token starts and ends, and those of a target token that it is aligned to."""
UNKNOWN_WORD_PENALTY = "UnknownWordPenalty0"
"""A phrase-based model's last feature. As in Moses its weight is not tuned, and n-best lists leave it out."""


class Match(NamedTuple):
    """A stored pair whose source is like some text."""

    source: str
    target: str
    similarity: int
    """From 0 to 100: the share of the words that need no edit. Only the same text has 100."""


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
    confidence: float | None = field(default=None, compare=False)
    """From 0 to 100: the chrF that `text` is expected to have against a person's translation."""
    origin: Literal["memory", "machine"] = "machine"
    match: Match | None = None
    """The nearest stored pair, if any is near."""
    warnings: list[str] = field(default_factory=list, hash=False)
    """Short messages on what a reviewer should look at, such as a word that was copied or a number that is missing."""
    signals: Mapping[str, float] = field(default_factory=dict, compare=False, repr=False)
    """What the engine knows of the translation's quality, from which `confidence` is estimated."""


class Query(NamedTuple):
    """A text of a document to look up in a memory."""

    text: str
    context: Context = Context()
    tag_positions: tuple[int, ...] = ()
    """The offsets of the tags that were taken out of `text`."""


class Recalled(NamedTuple):
    """A stored translation for a query."""

    translation: Translation
    tags: Tags
    """The translator's tags in the translation's text, if the stored source has tags where the query has."""
    tag_origins: tuple[int, ...]
    """For each of `tags`, which of the query's it is."""
    fits_context: bool
    """Whether it was stored under the query's key."""
    is_final: bool
    """Whether it needs no review: the user gave it for just this text and this key."""


Recall = Callable[[Query], Recalled | None]


@dataclass(frozen=True)
class Evaluation:
    """The corpus-level scores of a translator on a test set."""

    bleu: float
    chrf: float
    signature: str
    """sacrebleu's record of how BLEU was computed."""
    off_target: float | None = None
    """From a model of several target languages: the share of the translations that are in another of them."""
    length_ratio: float = 1.0
    """The translations' words over the references', as BLEU counts them. chrF flatters a ratio that is over one."""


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

    def learn(self, pairs: Iterable[Pair]) -> None:
        """Give each source its target from now on, and use their words and phrases in other sentences.

        The pairs are on the disk, in the model's folder, when this returns. Of two for a source, the later wins.
        """
        raise DragomanError("This translator cannot learn. Get one from `dragoman.load`.")

    def forget(self, pairs: Iterable[Pair]) -> int:
        """Take back learnt pairs, and return how many of them had been learnt."""
        raise DragomanError("This translator has learnt nothing. Get one from `dragoman.load`.")

    def open_memory(self) -> Recall | None:
        """Return a function that looks texts up in the memories as they now are, if there are any."""
        return None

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
