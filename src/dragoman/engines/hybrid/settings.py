"""The settings of a hybrid: which features it has, how each is applied, and how it is trained."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field

from dragoman.core.errors import DragomanError
from dragoman.core.settings import SettingsGroup
from dragoman.data.settings import CleaningSettings
from dragoman.engines.phrase.model import PhraseSettings
from dragoman.translators.segments import MAX_BEAM

IntegrationMode = Literal["off", "nbest", "lattice", "decoder"]
"""Where a feature is applied: in n-best rescoring, in lattice rescoring, or in the decoder itself."""
Pass = Literal["decoder", "lattice", "nbest"]
PASSES: tuple[Pass, ...] = ("decoder", "lattice", "nbest")

FORWARD = "forward"
REVERSE = "reverse"
TRANSLATORS = (REVERSE, FORWARD)
MAX_POOLED = 100


class IntegrationSettings(SettingsGroup):
    """The integration mode of each feature. Tuning can change these, as far as the features have been trained."""

    class_ngram: IntegrationMode = "off"
    """A 6-gram model of the target's word classes."""
    rnn: IntegrationMode = "off"
    """A recurrent language model."""
    joint_sentence: IntegrationMode = "off"
    """A recurrent model that also sees the whole source, as one vector."""
    joint_mapped: IntegrationMode = "off"
    """A recurrent model that also sees a vector of the whole target, as a linear map predicts it from the source."""
    joint_window: IntegrationMode = "off"
    """A recurrent model that also sees the source words around the one that it is translating."""
    unit_ngram: IntegrationMode = "off"
    """A trigram model of minimum translation units."""
    unit_rnn: IntegrationMode = "off"
    """A recurrent model of those units as wholes."""
    unit_bag: IntegrationMode = "off"
    """A recurrent model of those units as bags of words."""
    bleu_rnn: IntegrationMode = "off"
    """A recurrent model of the target that is trained for expected BLEU."""
    sparse_reordering: Literal["off", "decoder"] = "off"
    """A reordering model with millions of weights."""
    reverse: IntegrationMode = "off"
    """A neural translator's probability of the source, given the target. It can score only whole translations."""
    forward: IntegrationMode = "off"
    """A neural translator's probability of the target."""
    pooled: int = Field(default=0, ge=0, le=MAX_POOLED)
    """The forward translator adds this many candidates of its own to each n-best list."""
    split_by_order: bool = False
    """The scores of `rnn` and of the n-gram model get a weight for each length of n-gram that can match."""
    phrase_probabilities: bool = True
    """Whether the four scores of the phrase table count. Without them, one can see what the features know."""
    rescored: int = Field(default=50, ge=1, le=MAX_BEAM)
    """The length of the decoder's n-best lists."""
    lattice_states: int = Field(default=1, ge=1, le=MAX_BEAM)
    """The states that lattice rescoring keeps at each node."""
    lattice_gain: float = Field(default=8, gt=0)
    """Lattice rescoring leaves out the paths that could win only if every feature gave them so much more."""
    feature_beam: int = Field(default=20, ge=1, le=MAX_BEAM)
    """The beam in place of `beam`, when a feature is in the decoder."""

    def features_in(self, mode: IntegrationMode) -> list[str]:
        """Return the names of the features that have this integration mode."""
        return [name for name in _FEATURE_SETTINGS if getattr(self, name) == mode]

    @property
    def changes_decoder(self) -> bool:
        """Whether the decoder's weights need tuning again, even if no feature is added to it."""
        return not self.phrase_probabilities

    @property
    def passes(self) -> list[Pass]:
        """The passes that have anything to do, beyond what the phrase-based model does."""
        has_other_work = {"decoder": self.changes_decoder, "lattice": False, "nbest": self.pooled > 0}
        return [name for name in PASSES if self.features_in(name) or has_other_work[name]]

    def up_to(self, last: Pass) -> Self:
        """Return these settings without the work of the passes after `last`."""
        later_passes = PASSES[PASSES.index(last) + 1 :]
        changes = {name: "off" for later in later_passes for name in self.features_in(later)}
        return self.model_copy(update=changes | ({"pooled": 0} if later_passes else {}))

    def require_consistent(self) -> None:
        """Refuse settings that contradict each other."""
        if self.split_by_order and self.rnn == "off":
            raise DragomanError("`split_by_order` splits the score of `rnn`. Set that too, such as rnn=decoder.")

    @property
    def required_features(self) -> list[str]:
        """The names of the features that must be trained and loaded. Pooling needs the forward translator."""
        return [name for name in _FEATURE_SETTINGS if getattr(self, name) != "off" or (name == FORWARD and self.pooled)]


_FEATURE_SETTINGS = [name for name, field in IntegrationSettings.model_fields.items() if field.default == "off"]
"""The names of the features' settings, in the order in which the features are trained."""


class FeatureSettings(IntegrationSettings):
    """The settings of a hybrid's features, with those that are fixed once the features are trained."""

    feature_cell: Literal["elman", "lstm", "gru"] = "gru"
    """The cell of the recurrent features."""
    feature_width: int = Field(default=192, ge=2, le=4096)
    """The width of the recurrent features' state. Their embeddings are half as wide."""
    feature_epochs: float | None = Field(default=None, gt=0)
    """The most epochs that a recurrent feature is trained for. By default 10, and fewer from 60,000 words up."""
    source_reach: int = Field(default=2, ge=0, le=20)
    """The source words that `joint_window` sees on each side."""
    folds: int = Field(default=4, ge=2, le=100)
    """The parts that the corpus is split into, so that each can be decoded with tables from the others."""
    fold_tuning: bool = False
    """Tune the decoder's weights on the folds, as a few hundred development pairs are too few for so many."""
    training_nbest: int = Field(default=100, ge=2, le=MAX_BEAM)
    """The length of the n-best lists for expected BLEU training."""
    reordering_objective: Literal["bleu", "likelihood"] = "bleu"
    """`sparse_reordering` is trained for expected `bleu`, or for the `likelihood` of each list's best candidate."""
    forward_model: str | None = None
    """The folder of a neural translator to copy in as `forward`, in place of training one."""
    reverse_model: str | None = None
    """The folder of a neural translator to copy in as `reverse`, in place of training one."""

    def supplied_model(self, translator: str) -> str | None:
        """Return the folder that is copied in as `forward` or `reverse`, if that is not trained here."""
        return self.forward_model if translator == FORWARD else self.reverse_model

    @property
    def changes_decoder(self) -> bool:
        return super().changes_decoder or self.fold_tuning


class HybridSettings(FeatureSettings, PhraseSettings):
    """The settings of a hybrid's phrase-based model and of its features."""


def implies_hybrid(settings: Iterable[str]) -> bool:
    """Tell whether any of these settings means nothing to a network by itself."""
    shared_with_networks = {*CleaningSettings.model_fields, "beam", "metric"}
    return not (HybridSettings.model_fields.keys() - shared_with_networks).isdisjoint(settings)
