"""The pool that is reranked: search's candidates, the phrase decoder's and a close match, with their features."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import UNK
from dragoman.engines.guided.guides import Suggestion, Suggestions
from dragoman.engines.neural.sessions.options import SearchResult
from dragoman.engines.neural.sessions.session import InferenceSession
from dragoman.engines.phrase.engine import phrase_rescorer
from dragoman.engines.phrase.model import PhraseModel
from dragoman.metrics.bleu_counts import count_matches, sentence_bleu
from dragoman.search.guidance import Guidance
from dragoman.text.pipeline import Pipeline, Sentence
from dragoman.tuning.expected_bleu import posteriors

_MIN_POOLED_SIMILARITY = 0.7
_POOLED_PHRASES = 3  # each takes the network a pass, and the later ones are hardly ever chosen
_POSTERIOR_SHARPNESS = 0.5
_MAX_RIVALS = 20  # the work is quadratic


class Pool(NamedTuple):
    """The candidates of some sentences, in order of sentence. Those of search come first, in its order."""

    sentences: Array
    tokens: list[list[int]]
    texts: list[str]
    log_probabilities: Array
    """Each candidate's score under guidance."""
    features: dict[str, Array]
    """The values [candidates, width] by name."""


@dataclass(frozen=True)
class Pooler:
    """What makes the pools of a guided network."""

    session: InferenceSession
    pipeline: Pipeline
    phrases: PhraseModel
    takes_suggestions: bool
    """Whether the phrase decoder's candidates and a close match join those of search."""

    def pool(
        self,
        sentences: Sequence[Sentence],
        suggestions: Sequence[Suggestions],
        guidance: Guidance,
        results: Sequence[SearchResult],
    ) -> Pool:
        """Pool the `results` of guided search with the best of the suggestions."""
        found: dict[tuple[int, tuple[int, ...]], float] = {}
        for row, (suggested, result) in enumerate(zip(suggestions, results, strict=True)):
            for hypothesis in result.hypotheses:
                found[row, tuple(hypothesis.tokens)] = hypothesis.log_probability
            close_matches = [match for match in suggested.matches[:1] if match.score >= _MIN_POOLED_SIMILARITY]
            for suggestion in [*suggested.phrases[:_POOLED_PHRASES], *close_matches] if self.takes_suggestions else ():
                if suggestion.tokens and UNK not in suggestion.tokens:
                    found.setdefault((row, tuple(suggestion.tokens)), math.nan)
        rows = np.array([row for row, _ in found], np.int64)
        tokens = [list(ids) for _, ids in found]
        log_probabilities = np.array(list(found.values()))
        is_suggested = np.isnan(log_probabilities)
        if is_suggested.any():
            pairs = [(sentences[rows[place]].ids, tokens[place]) for place in np.flatnonzero(is_suggested)]
            forced = self.session.force_guided(pairs, guidance.take(rows[is_suggested]))
            log_probabilities[is_suggested] = [choices.guided_scores(guidance.weights).sum() for choices in forced]

        texts = [self.pipeline.render(sentences[row], ids) for row, ids in zip(rows.tolist(), tokens, strict=True)]
        packed = Ragged.from_rows(tokens)
        lengths = packed.lengths + 1
        # Sentence BLEU is times the source's length, so that one weight suits sentences of any length.
        source_lengths = np.array([len(sentence.ids) for sentence in sentences])[rows]
        features = {
            "Guided": np.column_stack([log_probabilities, log_probabilities / lengths]),
            "Length": np.column_stack([lengths, [text.count(" ") for text in texts]]),
            "Match": (_closeness_to_match(packed, rows, suggestions) * source_lengths)[:, None],
            "Consensus": (_expected_bleu(packed, rows, log_probabilities) * source_lengths)[:, None],
            **phrase_rescorer(self.phrases, {}).score([sentence.masked.whole for sentence in sentences], rows, texts),
        }
        return Pool(rows, tokens, texts, log_probabilities, features)


def _closeness_to_match(candidates: Ragged, rows: Array, suggestions: Sequence[Suggestions]) -> Array:
    """Return each candidate's sentence BLEU against the nearest match, times the square of that one's similarity."""
    nearest = [suggested.matches[0] if suggested.matches else Suggestion([UNK], 0) for suggested in suggestions]
    targets = Ragged.from_rows([match.tokens or [UNK] for match in nearest])
    similarities = np.array([match.score for match in nearest])
    return sentence_bleu(count_matches(candidates, targets, rows)) * similarities[rows] ** 2


def _expected_bleu(candidates: Ragged, rows: Array, log_probabilities: Array) -> Array:
    """Return each candidate's expected sentence BLEU against the others of its sentence.

    That is what minimum Bayes risk decoding (Kumar and Byrne 2004) would choose by alone.
    """
    starts = np.flatnonzero(np.diff(rows, prepend=-1))
    offsets = np.append(starts, len(rows))
    sizes = np.diff(offsets)
    # Each candidate's rivals are the whole list that it is in.
    rivals = Ragged(np.arange(len(rows)), offsets).take(np.arange(len(starts)).repeat(sizes))
    is_rival = rivals.places < _MAX_RIVALS
    owners = rivals.rows[is_rival]
    references = rivals.values[is_rival]
    scores = sentence_bleu(count_matches(candidates.take(owners), candidates, references))
    probabilities = posteriors(_POSTERIOR_SHARPNESS * log_probabilities, offsets)
    return np.bincount(owners, scores * probabilities[references], len(rows))
