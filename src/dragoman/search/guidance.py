"""Guided search: a network's next token is rescored by the n-grams of other translations of its sentence.

The guides are a phrase decoder's candidates (Stahlberg et al. 2017), near matches (Zhang et al. 2018) and terms.
Those papers add a bonus for each n-gram. Here the bonuses are a log-linear model that is normalised at each step:

    p(token | prefix) ∝ network(token | prefix) × exp(weights · features(token, prefix))

So no score is positive, no guide favours a length, and the weights can be fitted by likelihood without any search.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ints, Ragged
from dragoman.core.vocabulary import BOS, EOS, PAD
from dragoman.ngram.model import NgramModel
from dragoman.nn.packed.logits import Columns, ForcedLogits, Logits
from dragoman.search.guidance_kernels import (
    GUIDE_TOKEN,
    LEARNT,
    MATCHES,
    MIN_OTHER_MASS,
    PHRASES,
    PackedGuidance,
    describe_rows,
)


class Guide(NamedTuple):
    """A translation of a sentence or of a term in it, in the network's tokens."""

    kind: int
    tokens: Sequence[int]
    weight: float


def pack_guides(guides: Iterable[Guide]) -> Array:
    """Return all the guides of one sentence as an array of `GUIDE_TOKEN`."""
    tokens: list[int] = []
    starts = []
    kinds = []
    weights = []
    for kind, guide_tokens, weight in guides:
        starts.append(len(tokens))
        tokens += [BOS, *guide_tokens, EOS] if kind in (PHRASES, MATCHES, LEARNT) else [PAD, *guide_tokens]
        kinds.append(kind)
        weights.append(weight)
    lengths = np.diff([*starts, len(tokens)])
    packed = np.empty(len(tokens), GUIDE_TOKEN)
    packed["token"] = tokens
    packed["kind"] = np.repeat(kinds, lengths)
    packed["weight"] = np.repeat(weights, lengths)
    packed["weight"][starts] = 0
    return packed


class Choices(NamedTuple):
    """The candidates for the next token of some prefixes. Any other token has all its features at zero."""

    tokens: Array
    """[prefixes, candidates]."""
    log_probabilities: Array
    """[prefixes, candidates]: the network's."""
    features: Array
    """[prefixes, candidates, features]."""

    def rescore(self, weights: Array) -> tuple[Array, Array]:
        """Return each candidate's bonus, and for each prefix the log of the sum that normalises its scores."""
        bonuses = self.features @ weights.astype(np.float32)
        probabilities = np.exp(self.log_probabilities)
        others = np.maximum(1 - probabilities.sum(axis=1), MIN_OTHER_MASS)
        with np.errstate(divide="ignore"):
            scores = np.column_stack([self.log_probabilities + bonuses, np.log(others)])
        return bonuses, np.logaddexp.reduce(scores, axis=1)


class ForcedChoices(NamedTuple):
    """The choices before each token and EOS of some given targets."""

    choices: Choices
    is_label: Array
    """[tokens, candidates]: which candidate is the target's token, if any is."""
    label_scores: Array
    """[tokens]: the network's log-probability of the target's token."""

    @classmethod
    def concatenate(cls, parts: Sequence["ForcedChoices"]) -> "ForcedChoices":
        """Join the tokens of all `parts`."""
        choices, is_label, label_scores = zip(*parts, strict=True)
        joined = Choices(*map(np.concatenate, zip(*choices, strict=True)))
        return cls(joined, np.concatenate(is_label), np.concatenate(label_scores))

    def take(self, tokens: slice | Ints) -> "ForcedChoices":
        """Return the choices before some of the tokens."""
        choices = Choices(*(array[tokens] for array in self.choices))
        return ForcedChoices(choices, self.is_label[tokens], self.label_scores[tokens])

    def guided_scores(self, weights: Array) -> Array:
        """Return the log-probability of each token under guidance."""
        bonuses, log_sums = self.choices.rescore(weights)
        return self.label_scores + (bonuses * self.is_label).sum(axis=1) - log_sums


@dataclass(frozen=True, eq=False)
class Guidance:
    """The guides of some sentences, with the n-gram model of the user's targets and the weights of the features."""

    guides: Sequence[Array]
    language_model: NgramModel
    weights: Array

    def take(self, rows: Iterable[int]) -> "Guidance":
        """Return the guidance of the sentences at `rows`."""
        return Guidance([self.guides[row] for row in rows], self.language_model, self.weights)

    def pack(self, vocabulary_size: int) -> PackedGuidance:
        """Return the guidance in the form that kernels read. Threads must not share that."""
        return PackedGuidance.of(self.guides, self.language_model, self.weights, vocabulary_size)

    def force(self, chunks: Iterable[ForcedLogits], targets: Ragged, vocabulary_size: int) -> ForcedChoices:
        """Describe each position of `targets`, one for each sentence, given the network's logits there."""
        packed = self.pack(vocabulary_size)
        labels = targets.to_stream(EOS)
        positions = Ragged.from_lengths(labels, targets.lengths + 1)
        prefixes = np.insert(targets.values, targets.offsets[:-1], BOS)
        sentences = positions.rows
        bounds = np.stack([positions.offsets[sentences], np.arange(1, len(labels) + 1)], axis=1)
        first_rows: dict[int, int] = {}
        twins = np.array([first_rows.setdefault(id(guides), row) for row, guides in enumerate(self.guides)])
        parts = []
        order = []
        for places, rows, logits in chunks:
            # Targets that begin alike share rows, and their choices too if they have the same guides.
            _, distinct, copies = np.unique(rows * len(targets) + twins[sentences[places]], True, True)
            described = places[distinct]
            choices = describe_choices(
                packed, sentences[described], prefixes, bounds[described], logits, rows[distinct]
            )
            choices = Choices(*(array[copies] for array in choices))
            label_scores = logits.scores[rows, labels[places]] - logits.normalizers[rows]
            parts.append(ForcedChoices(choices, choices.tokens == labels[places, None], label_scores))
            order.append(places)
        return ForcedChoices.concatenate(parts).take(np.argsort(np.concatenate(order)))


def describe_choices(
    guidance: PackedGuidance, sentences: Ints, prefixes: Ints, prefix_bounds: Ints, logits: Logits, rows: Ints
) -> Choices:
    """Return the choices after some prefixes, each of which has one of the `rows` of logits for every token."""
    tokens = np.empty((len(rows), *guidance.candidates.shape), np.int64)
    features = np.empty((len(rows), *guidance.features.shape), np.float32)
    columns = Columns.identity(logits.scores.shape[1])
    prefixes = prefixes.astype(np.int32)
    describe_rows(guidance, sentences, prefixes, prefix_bounds, logits, rows, columns, tokens, features)
    return Choices(tokens, logits.scores[rows[:, None], tokens] - logits.normalizers[rows, None], features)
