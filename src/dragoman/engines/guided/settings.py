"""The settings of a guided network, and the weights that its guidance has before it is tuned."""

from pydantic import Field

from dragoman.engines.neural.guides import LEARNT_WEIGHTS, TERM_WEIGHTS
from dragoman.engines.neural.settings import NeuralSettings
from dragoman.engines.phrase.model import PhraseSettings
from dragoman.tuning.metric import MetricSettings
from dragoman.tuning.weights import NamedWeights

PRIOR_WEIGHTS: NamedWeights = {
    "Network": [-0.4, -0.1],
    "End": [-0.3],
    "Repeats": [-0.1, 0.4, 0.25],
    "Phrases": [-0.1, 0.05, 0.15, 0.25, -0.6, -0.9],
    "Matches": [-0.2, 0.55, 0.5, 0.5, -0.15, -0.9],
    "Terms": TERM_WEIGHTS,
    "Ngrams": [0.3, 0.0, 0.0, -0.2],
    "Skipped": [-0.15, -0.1],
    "Learnt": LEARNT_WEIGHTS,
}
"""Near where tuning ends for most corpora. Tuning sees no glossary and no learnt pair, so those weights stay."""


class GuidanceSettings(MetricSettings):
    """What guides a network's search. Tuning can change these."""

    phrase_guides: int = Field(default=10, ge=0, le=100)
    """The phrase decoder's candidates whose n-grams guide search."""
    match_guides: int = Field(default=8, ge=0, le=100)
    """The near matches whose n-grams guide search."""
    ngram_guide: bool = True
    """Whether an n-gram model of the targets' subwords guides search."""
    beam_threshold: float = Field(default=2, gt=0)
    """A hypothesis is dropped if its log-probability under guidance is this far below the best one's."""
    drafts: bool = True
    """Whether a step of the network also checks the tokens that the guides expect next. It changes only the speed."""
    rerank: bool = True
    """Whether search's candidates are reranked, if that gains on the development pairs."""
    base_for_strangers: bool = True
    """Whether a sentence that is far from the corpus goes to the network as it was before low-rank fine-tuning."""


class GuidedSettings(GuidanceSettings, NeuralSettings, PhraseSettings):
    """The settings of `--arch guided`. Its `beam` is the network's."""
