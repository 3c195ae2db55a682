"""The guides that any network can follow: near matches, terms and learnt pairs."""

from collections.abc import Iterator, Sequence
from functools import cache
from heapq import nlargest
from operator import attrgetter

import numpy as np

from dragoman.core.ragged import Ragged
from dragoman.core.translator import Match
from dragoman.core.vocabulary import UNK
from dragoman.memory.adviser import Adviser
from dragoman.memory.repair import repair_match
from dragoman.ngram.kneser_ney import estimate_kneser_ney
from dragoman.ngram.model import NgramModel
from dragoman.search.guidance import Guidance, Guide, pack_guides
from dragoman.search.guidance_kernels import FEATURE_WIDTHS, LEARNT, MATCHES, TERM_STARTS, TERMS
from dragoman.text.pipeline import Pipeline, Sentence

TERM_WEIGHTS = [2.0, 4.0]
LEARNT_WEIGHTS = [0.2, 0.2, 0.6, 0.5, 0.1, -1.2]

_EXAMPLES = 6
_MIN_RELEVANCE = 0.15  # below which a guide would weigh under a hundredth
_USELESS_SIMILARITY = 0.25
_LONE_NETWORK_WEIGHTS = {
    "Matches": [-0.2, 0.8, 0.6, 0.6, -0.3, -1.0],
    "Terms": TERM_WEIGHTS,
    "Learnt": LEARNT_WEIGHTS,
}
"""For a network that has no guidance of its own. The features that no guide gives have no weight."""


def encode_match(pipeline: Pipeline, sentence: Sentence, match: Match) -> list[int]:
    """Return the tokens of a match's target, after repairing it for the sentence."""
    return pipeline.encode_translation(sentence, repair_match(match, sentence.masked.whole))


def weigh_match(similarity: float) -> float:
    """Return the weight of a near match as a guide, given its similarity from 0 to 1."""
    return ((similarity - _USELESS_SIMILARITY) / (1 - _USELESS_SIMILARITY)) ** 2 / 2


def term_guides(sentence: Sentence) -> Iterator[Guide]:
    """Yield the guides of a sentence's terms."""
    for term in sentence.terms:
        for spelling in term.spellings:
            yield Guide(TERM_STARTS, spelling[:1], 1)
            yield Guide(TERMS, spelling, 1)


def example_guides(pipeline: Pipeline, sentence: Sentence, adviser: Adviser) -> list[Guide]:
    """Return the targets of the learnt pairs that are most relevant to a sentence."""
    examples = nlargest(_EXAMPLES, adviser.examples(sentence.masked.whole), key=attrgetter("relevance"))
    return [
        Guide(LEARNT, pipeline.encode_translation(sentence, example.pair[1]), example.relevance**2 / 3)
        for example in examples
        if example.relevance >= _MIN_RELEVANCE
    ]


def guide_by_learnt(pipeline: Pipeline, sentences: Sequence[Sentence], adviser: Adviser) -> Guidance:
    """Return the guidance that learnt pairs give a network which has no other."""
    guides = []
    for sentence in sentences:
        matches = [
            Guide(MATCHES, encode_match(pipeline, sentence, match), weigh_match(match.similarity / 100))
            for match in adviser.matches(sentence.masked.whole)
        ]
        guides.append(pack_guides([*matches, *term_guides(sentence), *example_guides(pipeline, sentence, adviser)]))
    weights = [_LONE_NETWORK_WEIGHTS.get(name, [0.0] * width) for name, width in FEATURE_WIDTHS.items()]
    return Guidance(guides, _empty_language_model(), np.concatenate(weights))


@cache
def _empty_language_model() -> NgramModel:
    return NgramModel.compile(estimate_kneser_ney(Ragged.from_rows([[UNK]]), 1, quiet=True))
