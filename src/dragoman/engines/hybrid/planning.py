"""What a hybrid is made of, and how long its stages take, by the corpus, the time and the machine."""

from collections.abc import Sequence

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.data.dataset import Dataset
from dragoman.engines.hybrid.features.table import FEATURES
from dragoman.engines.hybrid.settings import TRANSLATORS, HybridSettings
from dragoman.engines.neural.recipe import choose_settings
from dragoman.engines.phrase.training import MAX_WORDS_WITHOUT_COMPARISON, can_tune
from dragoman.engines.phrase.tuning import count_words
from dragoman.runtime.machine import Machine

FOLDS = "folds"

_EPOCHS_TO_SPARE = 30  # with fewer, the forward translator makes the best use of all the time
_TABLE_SECONDS_PER_WORD = 1e-4
_MIN_PHRASE_SHARE = 0.15
_MAX_PHRASE_SHARE = 0.5
_OPERATIONS_PER_SCORED_WORD = 2e6  # of the machine's useful ones
_OPERATIONS_PER_POOLED_WORD = 2e6


def choose_features(
    settings: HybridSettings, data: Dataset, budget: Budget, cpu: Machine, *, chooses: bool
) -> HybridSettings:
    """Fill in the features that `settings` leave open. With time to spare, those are all that were found to help."""
    has_time = True
    if count_words(data.training) > MAX_WORDS_WITHOUT_COMPARISON:
        _, epochs = choose_settings(data.training, budget, cpu, {})
        has_time = epochs > _EPOCHS_TO_SPARE
    if has_time and (can_tune(data) or not chooses):
        settings = settings.with_defaults(
            class_ngram="decoder",
            sparse_reordering="decoder",
            rnn="lattice",
            joint_window="lattice",
            unit_bag="lattice",
            reverse="nbest",
            rescored=30,
            feature_beam=40,
            fold_tuning=True,
        )
    return settings.with_defaults(forward="nbest", pooled=8, rescored=20)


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


def seconds_for_phrases(pairs: Sequence[Pair], seconds_left: float) -> float:
    """Return the most time that the phrase-based model may take. It stops sooner once its tuning has converged."""
    needed = _TABLE_SECONDS_PER_WORD * count_words(pairs)
    return min(max(needed, _MIN_PHRASE_SHARE * seconds_left), _MAX_PHRASE_SHARE * seconds_left)


def seconds_for_reranking(settings: HybridSettings, pairs: Sequence[Pair], cpu: Machine) -> float:
    """Estimate the time that listing and scoring the candidates of `pairs` takes."""
    translators = sum(getattr(settings, name) == "nbest" for name in TRANSLATORS)
    operations = _OPERATIONS_PER_POOLED_WORD + translators * _OPERATIONS_PER_SCORED_WORD
    return 5 + count_words(pairs) * (settings.rescored + 2 * settings.pooled) * operations / cpu.speed
