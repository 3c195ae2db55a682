"""Finding the pairs whose sides do not translate each other, and the stretches whose targets have slipped."""

import math

import numpy as np

from dragoman.align.evidence import PairModel, Texts
from dragoman.core.kernels import Array, kernel

UNPAIRED = -1

_OFFSETS = np.array([0, 1, -1, 2, -2, 3, -3])
_PAIRS_PER_DECOY = 12
_MAX_DECOYS = 20_000
_DECOY_OFFSET = 7  # far enough to be no translation, and near enough to be of the same topic and length
_STRAY_SHARE = 0.1  # of the pairs that are wrong even at the right offset
_MAX_EVIDENCE = 8.0  # that one pair can give for one offset against another
_SLIP_COST = 10.0
_BLIND_SLIP_COST = 25.0  # before there is a lexicon
_UNRELATED_COST = 0.8  # for each pair of a stretch that is wrong throughout
_CERTAIN_EVIDENCE = 8.0
_DOUBT_WINDOW = 5  # other offsets are tried only around the pairs that fall short of that
_MAX_THRESHOLD = 4.0
_MIN_RECOGNISED_SHARE = 0.2
_RETRAINING_SHARE = 0.1


def find_translations(sources: Texts, targets: Texts, rows: Array, vocabulary: int) -> Array | None:
    """Return for each of `rows` the row of the target that translates its source, or UNPAIRED.

    No target is given twice. None says that the evidence cannot tell a translation from any other text.
    """
    model = PairModel.train(sources, targets, rows[:0], rows[:0], vocabulary)
    partners = _follow_offsets(model, rows, _BLIND_SLIP_COST, math.inf)
    for _ in range(2):
        paired = partners != UNPAIRED
        # EM flatters whatever it is trained on, so wrong pairs are planted, to see how the corpus's own would fare.
        step = max(_PAIRS_PER_DECOY, len(rows) // _MAX_DECOYS)
        decoys = rows[paired][::step], np.roll(partners[paired], _DECOY_OFFSET)[::step]
        trained = np.append(rows[paired], decoys[0]), np.append(partners[paired], decoys[1])
        model = PairModel.train(sources, targets, *trained, vocabulary)
        earlier_partners = partners
        partners = _follow_offsets(model, rows, _SLIP_COST, _UNRELATED_COST)
        if not _drop_strays(model, rows, partners, model.weigh(*decoys)):
            return None
        if np.mean(partners != earlier_partners) < _RETRAINING_SHARE:
            break
    return partners


def _follow_offsets(model: PairModel, rows: Array, slip_cost: float, unrelated_cost: float) -> Array:
    """Return each row's partner on the likeliest path through a hidden Markov model whose states are offsets."""
    evidence = np.full((len(rows), len(_OFFSETS) + 1), -np.inf, np.float32)
    evidence[:, 0] = model.weigh(rows, rows)
    is_doubtful = evidence[:, 0] < _CERTAIN_EVIDENCE
    doubtful = np.flatnonzero(np.convolve(is_doubtful, np.ones(_DOUBT_WINDOW), "same"))
    for state, offset in enumerate(_OFFSETS[1:], 1):
        places = doubtful[(doubtful + offset >= 0) & (doubtful + offset < len(rows))]
        evidence[places, state] = model.weigh(rows[places], rows[places + offset])
    evidence = np.logaddexp(evidence, np.float32(math.log(_STRAY_SHARE)))
    evidence = np.maximum(evidence, evidence.max(axis=1, keepdims=True) - _MAX_EVIDENCE)
    evidence[:, -1] = -unrelated_cost
    states = np.empty(len(rows), np.int64)
    _viterbi(evidence, slip_cost, np.empty(evidence.shape, np.int8), np.zeros(evidence.shape[1]), states)

    own_places = np.arange(len(rows))
    places = own_places + np.append(_OFFSETS, -len(rows))[states]
    is_paired = (places >= 0) & (places < len(rows))
    # Where the offset changes, two sources may claim one target. The better claim wins.
    claims = np.flatnonzero(is_paired)
    claims = claims[np.argsort(-evidence[claims, states[claims]], kind="stable")]
    winners = claims[np.unique(places[claims], return_index=True)[1]]
    partners = np.full(len(rows), UNPAIRED)
    partners[winners] = rows[places[winners]]
    return partners


def _drop_strays(model: PairModel, rows: Array, partners: Array, unrelated: Array) -> bool:
    """Unpair the single pairs that are likelier wrong than right, given the share of such pairs in this corpus.

    That share is told by how many pairs fare worse than most `unrelated` ones do (Storey 2002). So the cleaner a corpus
    is, the more it takes to drop one of its pairs. Return whether pairs fare any better than unrelated texts.
    """
    paired = np.flatnonzero(partners != UNPAIRED)
    if not len(paired):
        return False
    evidence = model.weigh(rows[paired], partners[paired])
    if np.sum(evidence > np.quantile(unrelated, 0.95)) < _MIN_RECOGNISED_SHARE * len(rows):
        return False
    stray_share = min(np.mean(evidence < np.quantile(unrelated, level)) / level for level in (0.25, 0.5))
    thresholds = np.minimum(np.quantile(unrelated, np.linspace(0, 0.98, 50)), _MAX_THRESHOLD)
    dropped, strays = (np.searchsorted(np.sort(scores), thresholds) / len(scores) for scores in (evidence, unrelated))
    right_pairs_dropped = dropped - stray_share * strays
    threshold = thresholds[np.argmax(stray_share * strays - right_pairs_dropped)]
    partners[paired[evidence < threshold]] = UNPAIRED
    return True


@kernel
def _viterbi(evidence: Array, change_cost: float, origins: Array, scores: Array, states: Array) -> None:
    """Fill `states` with the best path through `evidence` [rows, states], beginning from the first state."""
    scores[1:] = -change_cost
    best = 0
    for row in range(len(evidence)):
        changed_score = scores[best] - change_cost
        for state in range(len(scores)):
            origins[row, state] = best if changed_score > scores[state] else state
            scores[state] = max(changed_score, scores[state]) + evidence[row, state]
        for state in range(len(scores)):
            if scores[state] > scores[best]:
                best = state
    for row in range(len(evidence) - 1, -1, -1):
        states[row] = best
        best = origins[row, best]
