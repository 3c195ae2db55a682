"""The kernel that finds the tokens worth considering after a prefix, and what the guides say of each."""

import math
from typing import NamedTuple

import numpy as np

from dragoman.core import heap
from dragoman.core.kernels import Array, inlined, kernel, record
from dragoman.core.vocabulary import EOS
from dragoman.ngram.model import NO_CONTEXT, NgramModel, query
from dragoman.nn.simd import larger

PHRASES, MATCHES, TERM_STARTS, TERMS, LEARNT, _PREFIX = range(6)
"""The kinds of guide. A hypothesis's own prefix is counted as one more."""
ORDERS = 4
CANDIDATES = 12
FEATURE_WIDTHS = {
    "Network": 2,
    "End": 1,
    "Repeats": 3,
    "Phrases": 6,
    "Matches": 6,
    "Terms": 2,
    "Ngrams": 4,
    "Skipped": 2,
    "Learnt": 6,
}
"""The features of a candidate, in the order in which `_write_features` gives them."""
GUIDE_TOKEN = record(token=np.int32, kind=np.int32, weight=np.float32)
"""A token of a guide. Each guide opens with a mark of weight zero: BOS, or PAD for a part of a sentence."""

_LM_HISTORY = 4
_BLOCK_SIZE = 64
_LOWEST_LOG_PROBABILITY = -20.0
_LOG_SCALE = 5.0  # brings a log-probability to the size of the other features
_MAX_COUNT = 2.0
_LISTED_HINT = 2.0  # about the most that tuning gives a listed token, and then for each token of its context
_CONTEXT_HINT = 2.5


class Workspace(NamedTuple):
    """The scratch arrays of one call."""

    contexts: Array
    """For each token of a sentence's guides, how many of those before it end the prefix too."""
    scores: Array
    """And the network's score for it."""
    best: Array
    counts: Array
    """[candidates, kinds, orders]: the weight of the guides that hold each n-gram which a candidate would complete."""
    skipped: Array
    """[candidates, kinds]: the same weights, times how much of its guide before the candidate is not yet written."""
    is_written: Array
    """For each token, whether the prefix has it."""
    places: Array
    """Each token's place among the candidates, or -1."""

    @classmethod
    def allocate(cls, guide_tokens: int, vocabulary_size: int) -> "Workspace":
        """Return the arrays for sentences whose guides have up to so many tokens."""
        return cls(
            contexts=np.empty(guide_tokens, np.int8),
            scores=np.empty(guide_tokens, np.float32),
            best=np.empty(CANDIDATES, heap.ENTRY),
            counts=np.empty((CANDIDATES, _PREFIX + 1, ORDERS), np.float32),
            skipped=np.empty((CANDIDATES, _PREFIX + 1), np.float32),
            is_written=np.zeros(vocabulary_size, bool),
            places=np.full(vocabulary_size, -1, np.int8),
        )


@kernel
def describe_candidates(
    guides: Array,
    guide_bounds: Array,
    prefixes: Array,
    prefix_bounds: Array,
    language_model: NgramModel,
    scores: Array,
    workspace: Workspace,
    candidates: Array,
    features: Array,
) -> None:
    """Fill `candidates` [rows, candidates] and `features` [rows, candidates, features] for the next token of each row.

    The bounds [rows, 2] say where a row's guides and its prefix, which begins with BOS, stand in the flat arrays.
    `scores` [rows, vocabulary] are the network's log-probabilities. They are changed, and then put back.
    """
    for row in range(len(scores)):
        guide = guides[guide_bounds[row, 0] : guide_bounds[row, 1]]
        prefix = prefixes[prefix_bounds[row, 0] : prefix_bounds[row, 1]]
        _choose_candidates(guide, prefix, scores[row], workspace, candidates[row])
        _count_ngrams(guide, prefix, candidates[row], workspace)
        state = NO_CONTEXT
        for token in prefix[max(len(prefix) - _LM_HISTORY, 0) :]:
            _, state, _ = query(language_model, state, token)
        for place in range(candidates.shape[1]):
            token = candidates[row, place]
            counts = workspace.counts[place]
            skipped = workspace.skipped[place]
            _write_features(token, scores[row, token], counts, skipped, language_model, state, features[row, place])


@inlined
def _choose_candidates(guide: Array, prefix: Array, scores: Array, workspace: Workspace, candidates: Array) -> None:
    """Take the tokens with the best scores, after a hint of what their guides may add."""
    for position in range(len(guide)):
        workspace.scores[position] = scores[guide[position].token]
    for position in range(len(guide)):
        if guide[position].weight > 0:
            context = 0
            # This stops at a guide's opening mark, which can equal only the first token of the prefix.
            while (
                context < min(ORDERS - 1, len(prefix)) and guide[position - 1 - context].token == prefix[-1 - context]
            ):
                context += 1
            if context == len(prefix):
                context = ORDERS - 1
            workspace.contexts[position] = context
            token = guide[position].token
            scores[token] = max(scores[token], workspace.scores[position] + _LISTED_HINT + _CONTEXT_HINT * context)

    best = workspace.best
    size = len(candidates)
    for token in range(size):
        heap.push(best, token, -scores[token], token)
    for start in range(size, len(scores), _BLOCK_SIZE):
        stop = min(start + _BLOCK_SIZE, len(scores))
        block_max = np.float32(-np.inf)
        for offset in range(stop - start):
            block_max = larger(block_max, scores[np.uintp(start + offset)])
        if block_max > -best[0].priority:
            for token in range(start, stop):
                if scores[token] > -best[0].priority:
                    heap.sink(best, size, 0, -scores[token], token)
    for place in range(size):
        candidates[place] = best[place].index
    for position in range(len(guide)):
        scores[guide[position].token] = workspace.scores[position]


@inlined
def _count_ngrams(guide: Array, prefix: Array, candidates: Array, workspace: Workspace) -> None:
    counts = workspace.counts
    places = workspace.places
    for place in range(len(candidates)):
        places[candidates[place]] = place
        for kind in range(counts.shape[1]):
            workspace.skipped[place, kind] = 0
            for order in range(ORDERS):
                counts[place, kind, order] = 0
    for token in prefix:
        workspace.is_written[token] = True
    unwritten = 0
    for position in range(len(guide)):
        if guide[position].weight == 0:
            unwritten = 0
            continue
        place = places[guide[position].token]
        if place >= 0:
            workspace.skipped[place, guide[position].kind] += guide[position].weight * math.log1p(unwritten)
            for order in range(workspace.contexts[position] + 1):
                counts[place, guide[position].kind, order] += guide[position].weight
        unwritten += not workspace.is_written[guide[position].token]
    for token in prefix:
        workspace.is_written[token] = False
    for position in range(1, len(prefix)):
        place = places[prefix[position]]
        if place >= 0:
            counts[place, _PREFIX, 0] += 1
            for order in range(1, min(ORDERS, position + 1)):
                if prefix[position - order] != prefix[-order]:
                    break
                counts[place, _PREFIX, order] += 1
    for token in candidates:
        places[token] = -1


@inlined
def _write_features(
    token: int,
    log_probability: float,
    counts: Array,
    skipped: Array,
    language_model: NgramModel,
    state: int,
    features: Array,
) -> None:
    """An n-gram that the prefix has used counts for less. A guide counts for more the less the network expects it."""
    surprise = max(log_probability, _LOWEST_LOG_PROBABILITY) / _LOG_SCALE
    used = counts[_PREFIX]
    features[0] = surprise
    features[1] = math.exp(log_probability)
    features[2] = token == EOS
    features[3] = used[0] > 0
    features[4] = used[1] > 0
    features[5] = used[ORDERS - 1] > 0
    for order in range(ORDERS):
        features[6 + order] = math.sqrt(min(max(counts[PHRASES, order] - used[order], 0), _MAX_COUNT))
        features[12 + order] = math.sqrt(min(counts[MATCHES, order] / (1 + used[order]), _MAX_COUNT))
        features[26 + order] = math.sqrt(min(counts[LEARNT, order] / (1 + 3 * used[order]), _MAX_COUNT))
    for order in range(2):
        features[10 + order] = features[6 + order] * surprise
        features[16 + order] = features[12 + order] * surprise
        features[30 + order] = features[26 + order] * surprise
    features[18] = counts[TERM_STARTS, 0] > used[0]
    features[19] = counts[TERMS, 1] > used[1]
    lm_score, _, matched = query(language_model, state, token)
    features[20] = lm_score / _LOG_SCALE
    features[21] = math.exp(lm_score)
    features[22] = language_model.states[matched].length / 2
    features[23] = query(language_model, NO_CONTEXT, token)[0] / _LOG_SCALE
    features[24] = skipped[PHRASES] / max(counts[PHRASES, 0], 1)
    features[25] = skipped[MATCHES] / max(counts[MATCHES, 0], 1)
