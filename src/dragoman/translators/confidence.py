"""Quality estimation: the chrF that a translation is expected to have, by a linear model of what is known of it."""

import math
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
from pydantic import BaseModel, FiniteFloat, RootModel

from dragoman.core.translator import Match
from dragoman.memory.index import WORD
from dragoman.store.layout import CONFIDENCE
from dragoman.store.manifest import read_json, write_json

Signals = Mapping[str, float]

MIN_PAIRS_TO_FIT = 30

_PRIOR_STRENGTH = 30.0  # in pairs: with so many, a fit goes half the way from the default to what they show
_MAX_MACHINE_CONFIDENCE = 99.0
_CHARACTER_ORDER = 4


class ConfidenceModel(BaseModel):
    """The weights of some signals, whose sum with the bias is a chrF."""

    bias: FiniteFloat
    weights: dict[str, FiniteFloat]

    def applies_to(self, signals: Signals) -> bool:
        """Tell whether all that the model reads is known."""
        return self.weights.keys() <= signals.keys()

    def predict(self, signals: Signals) -> float:
        """Return the weighted sum, which may lie outside the range of chrF."""
        return self.bias + sum(weight * signals[name] for name, weight in self.weights.items())


_DEFAULTS = [
    ConfidenceModel(
        bias=73,
        weights={
            "similarity": -13,
            "match_agreement": 12,
            "copied": -8,
            "copied if short": -57,
            "surprise": -106,
            "surprise if short": -83,
            "total_surprise": -4,
            "phrase_agreement": 18,
            "in_matches": 5,
        },
    ),
    ConfidenceModel(
        bias=93,
        weights={"shortness": -37, "copied": -10, "surprise": -123, "surprise if short": 50, "total_surprise": -7},
    ),
    ConfidenceModel(
        bias=82,
        weights={
            "shortness": 31,
            "copied": -4,
            "copied if short": -50,
            "unknown": -69,
            "LM0[0]": 2,
            "TranslationModel0[2]": 22,
        },
    ),
    ConfidenceModel(
        bias=66, weights={"similarity": 5, "match_agreement": 25, "copied": -5, "copied if short": -37, "unknown": -38}
    ),
]
"""For a guided network, a network, phrases and any other engine, as fitted on development sets of English sources."""


class _StoredModels(RootModel[dict[str, ConfidenceModel]]):
    """The fitted model of each direction, by its code."""


def estimate_confidence(signals: Signals, fitted: ConfidenceModel | None) -> float:
    """Return the expected chrF, by the fitted model if it applies, and otherwise by a default."""
    model = fitted if fitted and fitted.applies_to(signals) else _default_for(signals)
    return round(min(max(model.predict(signals), 0), _MAX_MACHINE_CONFIDENCE), 1)


def fit_confidence(samples: Sequence[Signals], scores: Sequence[float]) -> ConfidenceModel | None:
    """Fit chrF `scores` by ridge regression towards the default, on the samples that have the commonest signals."""
    (names, count), *_ = Counter(map(tuple, samples)).most_common(1)
    if count < MIN_PAIRS_TO_FIT:
        return None
    rows = [row for row, signals in enumerate(samples) if tuple(signals) == names]
    default = _default_for(samples[rows[0]])
    values = np.array([list(samples[row].values()) for row in rows])  # [samples, signals]
    residuals = np.array([scores[row] - default.predict(samples[row]) for row in rows])
    means = values.mean(axis=0)
    spreads = np.maximum(values.std(axis=0), 0.02)  # a signal that hardly varied here must not get a great weight
    standard = (values - means) / spreads
    changes = np.linalg.solve(standard.T @ standard + _PRIOR_STRENGTH * np.eye(len(names)), standard.T @ residuals)
    changes /= spreads
    weights = {name: default.weights.get(name, 0) + change for name, change in zip(names, changes, strict=True)}
    return ConfidenceModel(bias=default.bias + residuals.mean() - means @ changes, weights=weights)


def gather_signals(source: str, text: str, match: Match | None, from_engine: Signals, unknown_words: int) -> Signals:
    """Return the signals of a translation. Those of its engine count apart for a short text, where a word is much."""
    source_words, words = (WORD.findall(side.casefold()) for side in (source, text))
    shortness = 1 / math.sqrt(len(source_words) + 1)
    similarity = match.similarity / 100 if match else 0
    agreement = overlap(words, WORD.findall(match.target.casefold())) if match else 0
    in_source = set(source_words)
    signals = {
        "similarity": similarity**2,
        "match_agreement": agreement * similarity,
        "length_ratio": math.log((len(text) + 3) / (len(source) + 3)),
        "copied": sum(len(word) for word in words if word in in_source) / (sum(map(len, words)) + 1),
        "unknown": unknown_words / (len(source_words) + 1),
        **from_engine,
    }
    return {
        "shortness": shortness,
        **signals,
        **{f"{name} if short": value * shortness for name, value in signals.items()},
    }


def overlap(first: Sequence[Hashable], second: Sequence[Hashable]) -> float:
    """Return the Dice coefficient of the unigrams and bigrams of two sequences."""
    first_ngrams, second_ngrams = ({*side, *pairwise([None, *side, None])} for side in (first, second))
    return 2 * len(first_ngrams & second_ngrams) / (len(first_ngrams) + len(second_ngrams))


def character_ngrams(text: str) -> list[str]:
    """Return the runs of a few characters in a text, by which two texts can be compared as chrF would."""
    return [text[start : start + _CHARACTER_ORDER] for start in range(max(len(text) - _CHARACTER_ORDER + 1, 1))]


def read_confidence_models(folder: Path) -> dict[str, ConfidenceModel]:
    """Return the models that training fitted, by the codes of their directions."""
    return read_json(folder / CONFIDENCE, _StoredModels).root if (folder / CONFIDENCE).is_file() else {}


def store_confidence_model(folder: Path, direction_code: str, model: ConfidenceModel) -> None:
    """Store the model of one direction, and keep those of the others."""
    write_json(folder / CONFIDENCE, _StoredModels(read_confidence_models(folder) | {direction_code: model}))


def _default_for(signals: Signals) -> ConfidenceModel:
    return next(model for model in _DEFAULTS if model.applies_to(signals))
