"""Guided search: a network's next token is rescored by the n-grams of other translations of its sentence.

The guides are a phrase decoder's candidates (Stahlberg et al. 2017), near matches (Zhang et al. 2018) and terms.
Those papers add a bonus for each n-gram. Here the bonuses are a log-linear model that is normalised at each step:

    p(token | prefix) ∝ network(token | prefix) × exp(weights · features(token, prefix))

So no score is positive, no guide favours a length, and the weights can be fitted by likelihood without any search.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ints, Ragged
from dragoman.core.scorer import Scorer
from dragoman.core.vocabulary import BOS, EOS, PAD
from dragoman.ngram.model import NgramModel
from dragoman.search.guidance_kernels import (
    CANDIDATES,
    FEATURE_WIDTHS,
    GUIDE_TOKEN,
    LEARNT,
    MATCHES,
    PHRASES,
    Workspace,
    describe_candidates,
)
from dragoman.search.log_linear import force_by_steps

_FEATURE_COUNT = sum(FEATURE_WIDTHS.values())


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
        others = np.maximum(1 - probabilities.sum(axis=1), 1e-6)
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

    def take(self, tokens: slice) -> "ForcedChoices":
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

    def force(self, distributions: Iterable[Tensor], targets: Ragged) -> ForcedChoices:
        """Describe each position of `targets`, one for each sentence, given the network's `distributions` there."""
        describer = _Describer(self)
        labels = targets.to_stream(EOS).astype(np.int64)
        positions = Ragged.from_lengths(labels, targets.lengths + 1)
        prefixes = np.insert(targets.values, targets.offsets[:-1], BOS).astype(np.int64)
        sentences = positions.rows
        bounds = np.stack([positions.offsets[sentences], np.arange(1, len(labels) + 1)], axis=1)
        parts = []
        start = 0
        for chunk in distributions:
            scores = chunk.float().cpu().numpy()
            rows = slice(start, start + len(scores))
            choices = describer.describe(sentences[rows], prefixes, bounds[rows], scores)
            label_scores = scores[np.arange(len(scores)), labels[rows]]
            parts.append(ForcedChoices(choices, choices.tokens == labels[rows, None], label_scores))
            start = rows.stop
        return ForcedChoices.concatenate(parts)


class _Describer:
    """A batch's guides in the form that the kernel reads, with its scratch arrays."""

    def __init__(self, guidance: Guidance) -> None:
        self._guides = np.concatenate(guidance.guides).view(GUIDE_TOKEN)
        offsets = np.cumsum([0, *map(len, guidance.guides)])
        self._bounds = np.stack([offsets[:-1], offsets[1:]], axis=1)
        self._language_model = guidance.language_model
        self._workspace: Workspace | None = None

    def describe(self, sentences: Ints, prefixes: Ints, prefix_bounds: Ints, scores: Array) -> Choices:
        rows, vocabulary_size = scores.shape
        self._workspace = self._workspace or Workspace.allocate(len(self._guides), vocabulary_size)
        tokens = np.empty((rows, min(CANDIDATES, vocabulary_size)), np.int64)
        features = np.empty((*tokens.shape, _FEATURE_COUNT), np.float32)
        guide_bounds = self._bounds[sentences]
        describe_candidates(
            self._guides,
            guide_bounds,
            prefixes,
            prefix_bounds,
            self._language_model,
            scores,
            self._workspace,
            tokens,
            features,
        )
        return Choices(tokens, scores[np.arange(rows)[:, None], tokens], features)


@dataclass
class GuidedState:
    """The state of the scorer that is guided, and what guidance remembers of each hypothesis."""

    inner: Any
    describer: _Describer
    sentences: Ints
    """The row in the guidance of each sentence that is left."""
    prefixes: Ints  # [sentences, hypotheses, length]


class GuidedScorer:
    """A `Scorer` that guides another, whose scores must be log-probabilities. Its sources are those of `guidance`."""

    def __init__(self, scorer: Scorer[Any], guidance: Guidance, device: torch.device) -> None:
        self._scorer = scorer
        self._guidance = guidance
        self._device = device

    def start(self, sources: Ragged) -> GuidedState:
        prefixes = np.empty((len(sources), 1, 0), np.int64)
        return GuidedState(self._scorer.start(sources), _Describer(self._guidance), np.arange(len(sources)), prefixes)

    def step(self, state: GuidedState, tokens: Tensor) -> Tensor:
        network_scores = self._scorer.step(state.inner, tokens).float().cpu()
        state.prefixes = np.concatenate([state.prefixes, tokens.cpu().numpy()[:, :, None]], axis=2)
        sentence_count, hypotheses, length = state.prefixes.shape
        rows = np.arange(sentence_count * hypotheses)
        scores = network_scores.numpy().reshape(len(rows), -1)
        prefix_bounds = length * (rows[:, None] + (0, 1))
        sentences = state.sentences.repeat(hypotheses)
        choices = state.describer.describe(sentences, state.prefixes.reshape(-1), prefix_bounds, scores)
        bonuses, log_sums = choices.rescore(self._guidance.weights)
        scores[rows[:, None], choices.tokens] += bonuses
        scores -= log_sums[:, None]
        return torch.from_numpy(scores).view(network_scores.shape).to(self._device)

    def select(self, state: GuidedState, sentences: Ints, parents: Ints) -> None:
        self._scorer.select(state.inner, sentences, parents)
        state.sentences = state.sentences[sentences]
        state.prefixes = state.prefixes[sentences[:, None], parents]

    def force(self, sources: Ragged, targets: Ragged) -> Tensor:
        return force_by_steps(self, sources, targets, self._device)
