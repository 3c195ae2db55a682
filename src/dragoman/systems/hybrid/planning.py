"""What a hybrid is made of, and how its time is shared, by the corpus, the time and the machine."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.systems.data import Data
from dragoman.systems.hybrid.settings import FOR_BLEU, TRANSLATORS, HybridSettings
from dragoman.systems.phrase.training import MOST_WORDS_FOR_PHRASES, MOST_WORDS_UNCOMPARED, can_tune
from dragoman.systems.phrase.tuning import count_words
from dragoman.systems.recipe import Machine, choose_settings

FOLDS = "folds"

_SHORTEST_TIME = 60  # seconds; the phrase engine's kernels take half of that to compile, the first time
_EPOCHS_TO_SPARE = 30  # with fewer, the forward translator makes the best use of all the time
_POOLED: dict[str, Any] = {"forward": "nbest", "pooled": 8, "rescored": 20}
_ALL_THAT_HELP: dict[str, Any] = {
    **dict.fromkeys(("class_ngram", "sparse_reordering"), "decoder"),
    **dict.fromkeys(("rnn", "joint_window", "unit_bag"), "lattice"),
    "reverse": "nbest",
    "rescored": 30,
    "feature_beam": 40,
    "fold_tuning": True,
}
_TABLE_SECONDS_A_WORD, _PHRASE_SHARES = 1e-4, (0.15, 0.5)
_SHARES = {
    "forward": 6.0,
    "reverse": 3.0,
    FOLDS: 1.0,
    "nbest": 2.0,
    "lattice": 2.0,
    "unit_ngram": 0.1,
    "class_ngram": 0.1,
    "sparse_reordering": 0.5,
}
_USUAL_SHARE = 1.5
_OPERATIONS_A_SCORED_WORD, _OPERATIONS_A_POOLED_WORD = 2e6, 2e6  # of the machine's useful ones


def why_not_both(data: Data, budget: Budget) -> str | None:
    """The reason, if there is one, to train a Transformer and nothing else."""
    words = count_words(data.training)
    if budget.seconds and budget.seconds < _SHORTEST_TIME:
        return "under a minute is too short to try both engines, though --arch phrase may do better in it"
    if words > MOST_WORDS_FOR_PHRASES:
        return "with so much text, phrases would add little"
    if words > MOST_WORDS_UNCOMPARED and not can_tune(data):
        return "there are too few development pairs to tune a hybrid on"
    return None


def choose_features(data: Data, budget: Budget, machine: Machine, *, chooses: bool) -> dict[str, Any]:
    """The settings that `--arch hybrid` begins from."""
    is_scarce = count_words(data.training) <= MOST_WORDS_UNCOMPARED
    has_time = is_scarce or choose_settings(data.training, budget, machine, {})[1] > _EPOCHS_TO_SPARE
    return _POOLED | (_ALL_THAT_HELP if has_time and (can_tune(data) or not chooses) else {})


def list_stages(settings: HybridSettings) -> list[str]:
    """After the phrases. The translators come as late as they can, since the last takes up whatever time is left."""
    features = [name for name in settings.needed if name not in TRANSLATORS]
    if for_bleu := [name for name in features if name in FOR_BLEU]:
        features.insert(features.index(for_bleu[0]), FOLDS)
    translators = [name for name in settings.needed if name in TRANSLATORS]
    searches = [name for name in settings.passes if name != "nbest"]
    in_search = any(getattr(settings, name) in searches for name in translators)
    return [
        *features,
        *(translators + searches if in_search else searches + translators),
        *({"nbest"} & {*settings.passes}),
    ]


def seconds_for_phrases(pairs: Sequence[Pair], seconds: float) -> float:
    """The most. They take only what they need."""
    least, most = (share * seconds for share in _PHRASE_SHARES)
    return min(max(_TABLE_SECONDS_A_WORD * count_words(pairs), least), most)


def seconds_for_reranking(settings: HybridSettings, pairs: Sequence[Pair], machine: Machine) -> float:
    """About what listing and weighing the candidates of `pairs` takes."""
    translators = sum(getattr(settings, name) == "nbest" for name in TRANSLATORS)
    operations = _OPERATIONS_A_POOLED_WORD + translators * _OPERATIONS_A_SCORED_WORD
    return 5 + count_words(pairs) * (settings.rescored + 2 * settings.pooled) * operations / machine.speed


def allot(stages: Sequence[str], seconds: float, needs: Mapping[str, float]) -> float:
    """The seconds for the first of the `stages` that are left. Some have `needs`, and take no more than those."""
    shares = {name: _SHARES.get(name, _USUAL_SHARE) for name in stages}
    for name in sorted(stages, key=lambda name: needs.get(name, math.inf) / shares[name]):
        own = min(needs.get(name, math.inf), seconds * shares[name] / sum(shares.values()))
        if name == stages[0]:
            break
        seconds -= own
        del shares[name]
    return max(own, 0.001)
