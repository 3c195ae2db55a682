"""Finding that a corpus's targets are written in several orthographies, and respelling them in one.

A corpus of a small language is often gathered from sources that spell differently. A model of it then divides its
evidence between `baque` and `bake`, and mixes the two in one sentence.

A rule comes from pairs of words that differ in a letter or two. Inflections and chance give such pairs too. But
their letters meet in one sentence, and those of two orthographies do not.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import permutations

import regex

from dragoman.core.corpus import Pair

logger = logging.getLogger(__name__)

_WORD = regex.compile(r"[\p{L}\p{M}]+(?:['’][\p{L}\p{M}]+)*")
_MAX_PASSES = 4  # a word that differs in several places finds its partner once the other rules are applied
_MAX_GRAPHEME = 2  # characters
_WORD_LENGTHS = range(4, 25)
_LOAN_STEM_LENGTH = 4
_MAX_RIVALS = 8  # words that fill one gap; with more, the frame is too short to tell anything
_MIN_VARIANTS = 25
_MIN_INNER_SHARE = 0.25  # of the variants differ inside the word, where few languages inflect
_SENTENCES_PER_WORD = 3
_MAX_RATE_RATIO = 0.5  # of a grapheme in the other orthography's sentences, over that in its own
_MAX_WANTED_RATIO = 0.07  # the same, for the development pairs
_MIN_EXPECTED_COUNT = 30  # there, or they might lack it by chance
_SHARED_CONTEXT_FACTOR = 2.5
_MIN_CONTEXT_COUNT = 10

_Variants = list[tuple[str, str]]
"""Pairs of words that one rule turns into each other."""


@dataclass(frozen=True)
class Respelling:
    """A rule that replaces one grapheme by another."""

    old: str
    new: str
    not_after: str = ""
    not_before: str = ""
    """The letters beside which `old` belongs to both orthographies, as `c` does in `ch`."""

    @cached_property
    def pattern(self) -> regex.Pattern[str]:
        """The expression that finds what the rule replaces."""
        behind = f"(?<![{self.not_after}])" if self.not_after else ""
        ahead = f"(?![{self.not_before}])" if self.not_before else ""
        return regex.compile(f"{behind}{self.old}{ahead}", regex.IGNORECASE)

    def apply(self, word: str) -> str:
        """Respell a word, keeping its capitals."""
        capital = self.new.upper() if word.isupper() and len(word) > 1 else self.new.capitalize()
        return self.pattern.sub(lambda found: capital if found[0][0].isupper() else self.new, word)


def unify_spelling(training: Sequence[Pair], development: Sequence[Pair]) -> Sequence[Pair]:
    """Return the training pairs with their targets in one orthography, if they have several and `development` one.

    The rules come from the training pairs alone. The development pairs only choose among them.
    """
    wanted = " ".join(word for pair in development for word in _native_words(pair))
    rules: list[Respelling] = []
    pairs = training
    for _ in range(_MAX_PASSES):
        new_rules = list(_Evidence(pairs, wanted).find_rules())
        if not new_rules:
            break
        rules += new_rules
        pairs = _respell(pairs, new_rules)
    if rules:
        changed = sum(old != new for old, new in zip(training, pairs, strict=True))
        listed = ", ".join(dict.fromkeys(f"{rule.old} as {rule.new}" for rule in rules))
        logger.info(
            f"The targets have several orthographies. {changed:,} are respelled as the development pairs are: "
            f"{listed}. --set respell=false keeps them."
        )
    return pairs


class _Evidence:
    """The words of a corpus's targets, and those of the development pairs as one `wanted` text."""

    def __init__(self, pairs: Sequence[Pair], wanted: str) -> None:
        self._wanted = wanted
        self._targets = list(map(_native_words, pairs))
        self._rows_of = defaultdict[str, list[int]](list)
        for row, words in enumerate(self._targets):
            for word in dict.fromkeys(words):
                self._rows_of[word].append(row)

    def find_rules(self) -> Iterator[Respelling]:
        """Yield the rules that hold, the best attested first. No two of them touch the same letters."""
        touched = set[str]()
        for (old, new), variants in sorted(self._minimal_pairs().items(), key=lambda item: -len(item[1])):
            is_open = len(variants) >= _MIN_VARIANTS and touched.isdisjoint(old)
            if is_open and (rule := self._test_rule(old, new, variants)):
                touched.update(old)
                if self._is_wanted(rule, variants):
                    touched.update(new)
                    yield rule

    def _minimal_pairs(self) -> dict[tuple[str, str], _Variants]:
        """Return the pairs of words that differ in one grapheme, by the two graphemes."""
        fillers = defaultdict(list)
        for word in self._rows_of:
            for start in range(len(word) if len(word) in _WORD_LENGTHS else 0):
                for end in range(start + 1, min(start + _MAX_GRAPHEME, len(word)) + 1):
                    fillers[word[:start], word[end:]].append(word[start:end])
        pairs = defaultdict(list)
        for (before, after), graphemes in fillers.items():
            for old, new in permutations(graphemes, 2) if len(graphemes) <= _MAX_RIVALS else ():
                if old[0] != new[0] and old[-1] != new[-1]:
                    pairs[old, new].append((before + old + after, before + new + after))
        return pairs

    def _test_rule(self, old: str, new: str, variants: _Variants) -> Respelling | None:
        """Return the rule if it is one between two orthographies."""
        inner = sum(first[0] == second[0] and first[-1] == second[-1] for first, second in variants)
        if inner < _MIN_INNER_SHARE * len(variants):
            return None
        old_words, new_words = zip(*variants, strict=True)
        old_text = self._company(old_words)
        new_text = self._company(new_words)
        ratio = _rate(old, new_text) / max(_rate(old, old_text), 1e-9)
        if ratio >= _MAX_RATE_RATIO:
            return None

        def is_shared(context: str) -> bool:
            is_common = new_text.count(context) >= _MIN_CONTEXT_COUNT
            return is_common and _rate(context, new_text) > _SHARED_CONTEXT_FACTOR * ratio * _rate(context, old_text)

        letters = sorted(set(new_text) - {" "})
        not_after = "".join(letter for letter in letters if is_shared(letter + old))
        not_before = "".join(letter for letter in letters if is_shared(old + letter))
        return Respelling(old, new, not_after, not_before)

    def _is_wanted(self, rule: Respelling, variants: _Variants) -> bool:
        """Tell whether the development pairs have the rule's new spelling, and next to none of the old."""
        old_text = self._company(old_word for old_word, _ in variants)
        expected = len(rule.pattern.findall(old_text)) * len(self._wanted) / max(len(old_text), 1)
        is_unwanted = len(rule.pattern.findall(self._wanted)) < _MAX_WANTED_RATIO * expected
        return expected >= _MIN_EXPECTED_COUNT and is_unwanted and rule.new in self._wanted

    def _company(self, words: Iterable[str]) -> str:
        """Return the other words of a few sentences that have each of `words`, as one text."""
        return " ".join(
            other
            for word in words
            for row in self._rows_of[word][:_SENTENCES_PER_WORD]
            for other in self._targets[row]
            if other != word
        )


def _rate(grapheme: str, text: str) -> float:
    return text.count(grapheme) / max(len(text), 1)


def _native_words(pair: Pair) -> list[str]:
    """List the target's words in lower case, but for the names and loans that it takes from the source."""
    source, target = (_WORD.findall(text.lower()) for text in pair)
    stems = {word[:_LOAN_STEM_LENGTH] for word in source}
    return [word for word in target if word[:_LOAN_STEM_LENGTH] not in stems]


def _respell(pairs: Sequence[Pair], rules: Sequence[Respelling]) -> list[Pair]:
    @cache
    def respell_word(word: str) -> str:
        for rule in rules:
            word = rule.apply(word)
        return word

    def respell_target(pair: Pair) -> str:
        native = set(_native_words(pair))
        return _WORD.sub(lambda word: respell_word(word[0]) if word[0].lower() in native else word[0], pair[1])

    return [(pair[0], respell_target(pair)) for pair in pairs]
