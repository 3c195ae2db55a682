"""The supertagger and the chart parser together: training both, and the ways to decode with them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from categories import Category, read_category
from chart_parser import SentenceForest
from joint import Factor, decompose, propagate_beliefs, tag_lattice
from loglinear import FEATURE_COUNT, fit_weights
from parsing import Phrase, parse
from tagger import Sentences, Tagger, TagScores

from dragoman.core.kernels import Array
from dragoman.core.vocabulary import SPECIALS

# A beta is the share of the best tag's probability that another needs, to reach the parser.
_PIPELINE_BETAS = (0.3, 0.1, 0.01, 1e-3, 1e-4)
_JOINT_BETAS = (1e-3, 1e-4, 0.03)  # the last is for a chart that overflows
_A_STAR_BETA = 1e-4
_TRAINING_BETA = 0.003
_MAX_TAGS = 8
_VARIANCE = 0.5
_ITERATIONS = 60
_PARSER_WEIGHT = 0.5


def likely_tags(scores: TagScores, beta: float) -> list[Array]:
    """Return the ids of each word's likely tags, the best first."""
    ranked = SPECIALS + np.argsort(-scores.marginals[:, SPECIALS:], axis=1)[:, :_MAX_TAGS]
    return [tags[row[tags] >= beta * row[tags[0]]] for tags, row in zip(ranked, scores.marginals, strict=True)]


def categories_of(tagger: Tagger, tags: Sequence[Array]) -> list[list[Category]]:
    """Return the categories that each word's tag ids stand for."""
    return [[read_category(tagger.tags.tokens[tag - SPECIALS]) for tag in row.tolist()] for row in tags]


def train_parser(tagger: Tagger, sentences: Sentences, tags: Sentences, loss: str) -> Array:
    """Return the parser's weights. Its rivals to the gold tags are those that the tagger gives under dropout."""
    examples = []
    for words, gold, scores in zip(sentences, tags, tagger.train().score_tags(sentences), strict=True):
        gold_tags = list(map(read_category, gold))
        rivals = categories_of(tagger, likely_tags(scores, _TRAINING_BETA))
        candidates = [list(dict.fromkeys([tag, *others])) for tag, others in zip(gold_tags, rivals, strict=True)]
        if (forest := SentenceForest.parse(words, candidates)) and (example := forest.as_example(gold_tags, loss)):
            examples.append(example)
    tagger.eval()
    return fit_weights(examples, _VARIANCE, _ITERATIONS) if examples else np.zeros(FEATURE_COUNT)


@dataclass(frozen=True)
class System:
    """A trained tagger and parser. Each way to decode gives a sentence's derivation, or None if it finds none."""

    tagger: Tagger
    weights: Array

    def a_star(self, words: Sequence[str], scores: TagScores) -> Phrase | None:
        """Search by the tags' marginals alone, without the parser's model."""
        tags = likely_tags(scores, _A_STAR_BETA)
        log_marginals = [np.log(row[ids]).tolist() for row, ids in zip(scores.marginals, tags, strict=True)]
        rows = zip(categories_of(self.tagger, tags), log_marginals, strict=True)
        # Of two spellings of a category, the likelier counts.
        return parse([dict(zip(categories[::-1], logs[::-1], strict=True)) for categories, logs in rows])

    def pipeline(self, words: Sequence[str], scores: TagScores) -> Phrase | None:
        """Let the parser choose among a few tags, and give it more while it finds no derivation."""
        for beta in _PIPELINE_BETAS:
            if forest := SentenceForest.parse(words, categories_of(self.tagger, likely_tags(scores, beta))):
                return forest.best(forest.factor(self.weights).scores)
        return None

    def belief_propagation(self, words: Sequence[str], scores: TagScores) -> Phrase | None:
        """Decode the product of the two models, by passing marginals between them."""
        return self._jointly(words, scores, propagate_beliefs)

    def dual_decomposition(self, words: Sequence[str], scores: TagScores) -> Phrase | None:
        """Decode the product of the two models, by making their best tags agree."""
        return self._jointly(words, scores, decompose)

    def best_tags(self, scores: TagScores) -> list[Category]:
        """Return each word's likeliest tag."""
        return [best for best, *_ in categories_of(self.tagger, likely_tags(scores, 1))]

    @cached_property
    def _transitions(self) -> Array:
        return self.tagger.transitions.detach().numpy()

    def _jointly(
        self, words: Sequence[str], scores: TagScores, infer: Callable[[Factor, Factor], Array]
    ) -> Phrase | None:
        for beta in _JOINT_BETAS:
            tags = likely_tags(scores, beta)
            if forest := SentenceForest.parse(words, categories_of(self.tagger, tags)):
                emissions = np.concatenate([row[ids] for row, ids in zip(scores.emissions, tags, strict=True)])
                parser = forest.factor(self.weights)
                parser = parser._replace(scores=_PARSER_WEIGHT * parser.scores)
                bonuses = infer(tag_lattice(tags, emissions, self._transitions), parser)
                return forest.best(parser.with_bonus(bonuses))
        return None
