"""The kernels that find the tokens worth considering after a prefix, and what the guides say of each."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dragoman.core import heap
from dragoman.core.kernels import Array, inlined, kernel, record
from dragoman.core.vocabulary import EOS, PAD
from dragoman.ngram.model import NO_CONTEXT, NgramModel, query
from dragoman.nn.packed.logits import BLOCK, Columns, Logits, set_score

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
FEATURE_COUNT = sum(FEATURE_WIDTHS.values())
GUIDE_TOKEN = record(token=np.int32, kind=np.int32, weight=np.float32)
"""A token of a guide. Each guide opens with a mark of weight zero: BOS, or PAD for a part of a sentence."""
MIN_OTHER_MASS = 1e-6
"""The least probability of all tokens but the candidates, which rounding would otherwise make negative."""

_LOG1P = np.log1p(np.arange(256, dtype=np.float32))
_LM_HISTORY = 4
_LOWEST_LOG_PROBABILITY = -20.0
_LOG_SCALE = 5.0  # brings a log-probability to the size of the other features
_MAX_COUNT = 2.0
_LISTED_HINT = 2.0  # about the most that tuning gives a listed token, and then for each token of its context
_CONTEXT_HINT = 2.5
_DRAFT_CONTEXT = 6
_DRAFT_ODDS = 4.0  # for each token of context by which a guide agrees further with a prefix


class PackedGuidance(NamedTuple):
    """The guides of some sentences and all that goes with them, with scratch arrays for one thread."""

    guides: Array
    offsets: Array
    """Where each sentence's guides begin."""
    language_model: NgramModel
    weights: Array
    candidates: Array
    features: Array
    """[candidates, features]. These two are the result of `describe_candidates`."""
    contexts: Array
    """For each token of a sentence's guides, how many of those before it end the prefix too."""
    hinted_tokens: Array
    """The distinct tokens of a sentence's guides."""
    scores: Array
    """The network's score for each of those."""
    hints: Array
    """For each token that the guides have, one more than its longest context."""
    best: Array
    counts: Array
    """[candidates, kinds, orders]: the weight of the guides that hold each n-gram which a candidate would complete."""
    skipped: Array
    """[candidates, kinds]: the same weights, times how much of its guide before the candidate is not yet written."""
    is_written: Array
    """For each token, whether the prefix has it."""
    places: Array
    """Each token's place among the candidates, or -1."""
    votes: Array

    @classmethod
    def of(
        cls, guides: Sequence[Array], language_model: NgramModel, weights: Array, vocabulary_size: int
    ) -> "PackedGuidance":
        """Pack each sentence's `guides`."""
        longest = max(map(len, guides))
        candidate_count = min(CANDIDATES, vocabulary_size)
        return cls(
            guides=np.concatenate(guides).view(GUIDE_TOKEN),
            offsets=np.cumsum([0, *map(len, guides)]),
            language_model=language_model,
            weights=weights.astype(np.float32),
            candidates=np.empty(candidate_count, np.int64),
            features=np.empty((candidate_count, FEATURE_COUNT), np.float32),
            contexts=np.empty(longest, np.int8),
            hinted_tokens=np.empty(longest, np.uint32),
            hints=np.zeros(vocabulary_size, np.int8),
            scores=np.empty(longest, np.float32),
            best=np.empty(CANDIDATES, heap.ENTRY),
            counts=np.empty((CANDIDATES, _PREFIX + 1, ORDERS), np.float32),
            skipped=np.empty((CANDIDATES, _PREFIX + 1), np.float32),
            is_written=np.zeros(vocabulary_size, bool),
            places=np.full(vocabulary_size, -1, np.int8),
            votes=np.zeros(vocabulary_size, np.float32),
        )


@kernel
def describe_candidates(
    guidance: PackedGuidance, sentence: int, prefix: Array, logits: Logits, row: int, columns: Columns
) -> None:
    """Fill in the `candidates` and their `features` for the token after `prefix`, which begins with BOS."""
    guide = guidance.guides[guidance.offsets[sentence] : guidance.offsets[sentence + 1]]
    scores = logits.scores[row]
    language_model = guidance.language_model
    _choose_candidates(guide, prefix, scores, logits.maxima[row], columns, guidance)
    _count_ngrams(guide, prefix, guidance.candidates, guidance)
    state = NO_CONTEXT
    for token in prefix[max(len(prefix) - _LM_HISTORY, 0) :]:
        _, state, _ = query(language_model, state, token)
    for place, token in enumerate(guidance.candidates):
        log_probability = scores[columns.of_token[token]] - logits.normalizers[row]
        counts = guidance.counts[place]
        skipped = guidance.skipped[place]
        _write_features(token, log_probability, counts, skipped, language_model, state, guidance.features[place])


@kernel
def describe_rows(
    guidance: PackedGuidance,
    sentences: Array,
    prefixes: Array,
    prefix_bounds: Array,
    logits: Logits,
    rows: Array,
    columns: Columns,
    candidates: Array,
    features: Array,
) -> None:
    """Collect what `describe_candidates` gives for many prefixes, whose bounds [prefixes, 2] are in the flat array."""
    for index in range(len(rows)):
        prefix = prefixes[prefix_bounds[index, 0] : prefix_bounds[index, 1]]
        describe_candidates(guidance, sentences[index], prefix, logits, np.int64(rows[index]), columns)
        for place, token in enumerate(guidance.candidates):
            candidates[index, place] = token
            for feature in range(FEATURE_COUNT):
                features[index, place, feature] = guidance.features[place, feature]


@inlined
def guide_row(
    guidance: PackedGuidance, sentence: int, prefix: Array, logits: Logits, row: int, columns: Columns
) -> None:
    """Add each candidate's bonus to a row of `logits`, and normalise that anew."""
    describe_candidates(guidance, sentence, prefix, logits, row, columns)
    scores = logits.scores[row]
    others = 1.0
    guided_mass = 0.0
    for place, token in enumerate(guidance.candidates):
        bonus = np.float32(0)
        for feature in range(FEATURE_COUNT):
            bonus += guidance.features[place, feature] * guidance.weights[feature]
        column = columns.of_token[token]
        others -= math.exp(scores[column] - logits.normalizers[row])
        set_score(scores, logits.maxima[row], column, scores[column] + bonus)
        guided_mass += math.exp(scores[column] - logits.normalizers[row])
    logits.normalizers[row] += math.log(guided_mass + max(others, MIN_OTHER_MASS))


@inlined
def draft_token(guidance: PackedGuidance, sentence: int, prefix: Array) -> int:
    """Return the token that the guides which agree longest with `prefix` go on with, or else PAD."""
    guide = guidance.guides[guidance.offsets[sentence] : guidance.offsets[sentence + 1]]
    votes = guidance.votes
    best = PAD
    for position in range(1, len(guide)):
        context = _count_context(guide, position, prefix, _DRAFT_CONTEXT) if guide[position].weight > 0 else 0
        if context:
            token = guide[position].token
            votes[token] += guide[position].weight * _DRAFT_ODDS**context
            best = token if votes[token] > votes[best] else best
    for position in range(len(guide)):
        votes[guide[position].token] = 0
    return PAD if best == EOS else best


@inlined
def _count_context(guide: Array, position: int, prefix: Array, most: int) -> int:
    """Count the tokens before a guide's `position` that end the prefix too. The whole prefix counts as `most`."""
    context = 0
    # This stops at a guide's opening mark, which can equal only the first token of the prefix.
    while context < min(most, len(prefix)) and guide[position - 1 - context].token == prefix[len(prefix) - 1 - context]:
        context += 1
    return most if context == len(prefix) else context


@inlined
def _choose_candidates(
    guide: Array, prefix: Array, scores: Array, maxima: Array, columns: Columns, workspace: PackedGuidance
) -> None:
    """Take the tokens with the best scores, after a hint of what their guides may add. The scores are put back."""
    hinted_count = 0
    for position in range(len(guide)):
        token = np.uint32(guide[position].token)
        context = 0
        if position and guide[position - 1].token == prefix[len(prefix) - 1]:
            context = _count_context(guide, position, prefix, ORDERS - 1)
        workspace.contexts[position] = context
        workspace.hinted_tokens[hinted_count] = token
        hinted_count += (guide[position].weight > 0) & (workspace.hints[token] == 0)  # no branch to mispredict
        workspace.hints[token] = max(workspace.hints[token], (guide[position].weight > 0) * (1 + context))
    hinted_tokens = workspace.hinted_tokens[:hinted_count]
    for index, token in enumerate(hinted_tokens):
        column = columns.of_token[token]
        workspace.scores[index] = scores[column]
        set_score(scores, maxima, column, scores[column] + _LISTED_HINT + _CONTEXT_HINT * (workspace.hints[token] - 1))
        workspace.hints[token] = 0

    best = workspace.best
    size = len(workspace.candidates)
    for column in range(size):
        heap.push(best, column, -scores[column], column)
    for block in range(len(maxima)):
        if maxima[block] > -best[0].priority:
            for column in range(max(block * BLOCK, size), (block + 1) * BLOCK):
                if scores[np.uintp(column)] > -best[0].priority:
                    heap.sink(best, size, 0, -scores[column], column)
    for place in range(size):
        workspace.candidates[place] = columns.tokens[best[place].index]
    for index in range(hinted_count - 1, -1, -1):  # backwards, since tokens off a shortlist share a column
        scores[columns.of_token[hinted_tokens[index]]] = workspace.scores[index]


@inlined
def _count_ngrams(guide: Array, prefix: Array, candidates: Array, workspace: PackedGuidance) -> None:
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
        place = places[np.uint32(guide[position].token)]
        if place >= 0:
            workspace.skipped[place, guide[position].kind] += (
                guide[position].weight * _LOG1P[min(unwritten, len(_LOG1P) - 1)]
            )
            for order in range(workspace.contexts[position] + 1):
                counts[place, guide[position].kind, order] += guide[position].weight
        unwritten += not workspace.is_written[np.uint32(guide[position].token)]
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
