"""What a hybrid is made of, and how long its stages take, by the corpus, the time and the machine."""

from collections.abc import Sequence

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.data.dataset import Dataset
from dragoman.engines.hybrid.features.table import FEATURES
from dragoman.engines.hybrid.settings import TRANSLATORS, HybridSettings
from dragoman.engines.neural.recipe import choose_settings
from dragoman.engines.phrase.scarcity import SCARCE_SETTINGS, is_scarce
from dragoman.engines.phrase.training import MAX_WORDS_WITHOUT_COMPARISON, can_tune
from dragoman.engines.phrase.tuning import count_words
from dragoman.runtime.machine import Machine

FOLDS = "folds"

_EPOCHS_TO_SPARE = 30  # with fewer, the forward translator makes the best use of all the time
_MIN_PAIRS_FOR_ALL_WEIGHTS = 300
_OPERATIONS_PER_SCORED_WORD = 2e6  # of the machine's useful ones
_OPERATIONS_PER_POOLED_WORD = 2e6


def choose_features(
    settings: HybridSettings, data: Dataset, budget: Budget, cpu: Machine, *, chooses: bool
) -> HybridSettings:
    """Fill in the features that `settings` leave open. With time to spare, those are all that were found to help."""
    scarce = is_scarce(data.training)
    if scarce:
        # Pairs that the user gave may be of another domain, where other shares of the words are unknown.
        has_own_pairs = not data.is_held_out and len(data.development) >= _MIN_PAIRS_FOR_ALL_WEIGHTS
        settings = settings.with_defaults(**SCARCE_SETTINGS, fold_tuning=can_tune(data) and not has_own_pairs)
    if (scarce or has_time_for_features(data, budget, cpu)) and (can_tune(data) or not chooses):
        settings = settings.with_defaults(
            class_ngram="decoder",
            sparse_reordering="decoder",
            rnn="lattice",
            joint_window="lattice",
            unit_bag="lattice",
            reverse="nbest",
            rescored=30,
            feature_beam=settings.beam,  # the decoder's features are cheap, and far moves need a wide beam
            fold_tuning=True,
        )
    return settings.with_defaults(forward="nbest", pooled=8, rescored=20)


def has_time_for_features(data: Dataset, budget: Budget, cpu: Machine) -> bool:
    """Tell whether the corpus is small, or the forward translator could not make use of all the time."""
    if count_words(data.training) <= MAX_WORDS_WITHOUT_COMPARISON:
        return True
    _, epochs = choose_settings(data.training, budget, cpu, {})
    return epochs > _EPOCHS_TO_SPARE


def list_stages(settings: HybridSettings) -> list[str]:
    """List the stages after the phrases. The translators come late, since the last takes up whatever time is left."""
    features = [name for name in settings.required_features if name not in TRANSLATORS]
    if trained_for_bleu := [name for name in features if FEATURES[name].trains_for_bleu]:
        features.insert(features.index(trained_for_bleu[0]), FOLDS)
    translators = [name for name in settings.required_features if name in TRANSLATORS]
    searches = [name for name in settings.passes if name != "nbest"]
    reranking = [name for name in settings.passes if name == "nbest"]
    if any(getattr(settings, name) in searches for name in translators):
        return [*features, *translators, *searches, *reranking]
    return [*features, *searches, *translators, *reranking]


def seconds_for_reranking(settings: HybridSettings, pairs: Sequence[Pair], cpu: Machine) -> float:
    """Estimate the time that listing and scoring the candidates of `pairs` takes."""
    translators = sum(getattr(settings, name) == "nbest" for name in TRANSLATORS)
    operations = _OPERATIONS_PER_POOLED_WORD + translators * _OPERATIONS_PER_SCORED_WORD
    return 5 + count_words(pairs) * (settings.rescored + 2 * settings.pooled) * operations / cpu.speed
