"""Learning a lexicon and weights from questions and their forms, by turns. The derivations stay hidden."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from categories import Atom, Category
from chart import Edge, Item
from forest import Forest
from grammar import Lexeme, kind_of, lexemes_in, spoken_constants
from lexicon import Lexicon, Names, Question, find_names, stem
from loglinear import FEATURE_COUNT, Example, fit_weights
from semantic_parser import SemanticParser, best_derivation
from terms import AND, LAMBDA, Term, head_of, subterms

from dragoman import DragomanError
from dragoman.core.ragged import Ragged

logger = logging.getLogger(__name__)

ROUNDS = 3

_GUESSES_PER_WORD = 3
_COST = 2.0  # of a wrong form, in softmax-margin
_VARIANCE = 3.0
_ITERATIONS = 60
_NOUN_PHRASE = Atom("np")


def train(questions: Sequence[Question], names: Names, rounds: int = ROUNDS) -> SemanticParser:
    """In each round, keep the entries of each form's best derivation, and fit the weights against the rival forms."""
    parser = SemanticParser(Lexicon.begin(questions, names), np.zeros(FEATURE_COUNT))
    for number in range(1, rounds + 1):
        derived = [(question, roots) for question in questions if (roots := _derive_form(parser, question))]
        if not derived:
            raise DragomanError("The grammar derives none of the forms. They must be typed as GeoQuery's are.")
        lexemes = defaultdict(set)
        for _, roots in derived:
            for key, lexeme in filter(None, (edge.label.entry for _, edge in best_derivation(roots).steps)):
                lexemes[key].add(lexeme)
        parser = replace(parser, lexicon=replace(parser.lexicon, lexemes=dict(lexemes)))
        examples = [_example(parser, question, roots) for question, roots in derived]
        parser = replace(parser, weights=fit_weights(examples, _VARIANCE, _ITERATIONS))
        size = sum(map(len, lexemes.values()))
        logger.info(f"Round {number}: {len(derived)} of {len(questions)} forms are derived, with {size} lexemes.")
    return parser


def _derive_form(parser: SemanticParser, question: Question) -> list[Edge]:
    """Return the roots that have a question's own form, if each word may also have the likeliest of its lexemes."""
    words, form = question
    lexicon = parser.lexicon
    named = {(constant,) for _, _, constant in find_names(words, lexicon.names)}
    possible = sorted(set(lexemes_in(form)) - named)
    # A preposition such as "of" brings a relation too seldom to be associated with it.
    relations = [lexeme for lexeme in possible if list(map(kind_of, lexeme)) == ["relation"]]
    constants = Counter(spoken_constants(form))
    parts = set(subterms(form))
    nestings = set(_nestings(form))

    def lexemes_of(word: str) -> set[Lexeme]:
        guesses = sorted(possible, key=lambda lexeme: -lexicon.prior(word, lexeme))[:_GUESSES_PER_WORD]
        return {*guesses, *relations, *lexicon.lexemes.get(stem(word), set()).intersection(possible)}

    @cache
    def may_be_part(term: Term) -> bool:
        return Counter(spoken_constants(term)) <= constants and nestings.issuperset(_nestings(term))

    def admits(category: Category, term: Term) -> bool:
        return term in parts if category == _NOUN_PHRASE else may_be_part(term)

    return parser.find_roots(words, lexemes_of, admits, form)


def _nestings(term: Term) -> Iterator[tuple[Term, int, Term]]:
    """Yield each constant that is another's argument, or heads it. No rule can undo that."""
    for part in subterms(term):
        if isinstance(part, tuple) and isinstance(part[0], str) and part[0] not in (LAMBDA, AND):
            for place, inner in enumerate(map(head_of, part[1:])):
                if isinstance(inner, str) and inner not in (LAMBDA, AND):
                    yield part[0], place, inner


def _example(parser: SemanticParser, question: Question, correct: list[Edge]) -> Example:
    """Return the derivations of the right form that the lexicon allows, together with those of the rival forms."""
    rivals = [root for root in parser.find_roots(question.words) if root.children[0].meaning != question.form]
    forest, steps = Forest.of(Item(0, 0, None, None, [*correct, *rivals]))
    lexemes = parser.lexicon.lexemes
    labels = [edge.label for _, edge in steps]
    priors = [
        -np.inf if entry and entry[1] not in lexemes.get(entry[0], ()) else prior for _, prior, _, entry in labels
    ]
    is_rival = np.arange(len(steps)) >= len(steps) - len(rivals)  # the goal's edges come last
    features = Ragged.from_rows([label.features for label in labels])
    return Example(forest, features, np.array(priors, float), np.where(is_rival, -np.inf, 0), _COST * is_rival)
