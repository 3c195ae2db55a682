"""Which word fills which argument of which other, read off a derivation by unification (Clark and Curran 2007)."""

from dataclasses import dataclass
from typing import NamedTuple

from categories import Atom, Category, Functor
from parsing import Phrase


class Dependency(NamedTuple):
    head: int
    category: Category
    slot: int
    """From 1, the innermost argument first: a verb's subject, then its object."""
    argument: int


@dataclass(eq=False)
class _Head:
    """A variable for the places of the words that head a category. Conjuncts give it several."""

    words: frozenset[int] = frozenset()
    same: "_Head | None" = None

    @property
    def root(self) -> "_Head":
        return self.same.root if self.same else self


class _Sign(NamedTuple):
    """A variable for each part of a category."""

    head: _Head
    parts: tuple["_Sign", ...] = ()
    """A functor's result and argument."""


def dependencies(derivation: Phrase | None) -> set[Dependency]:
    slots: list[tuple[Phrase, int, _Head]] = []

    def visit(phrase: Phrase) -> _Sign:
        if phrase.children:
            return _derive(phrase, *map(visit, phrase.children))
        sign = inner = _lexical(phrase.category, _Head(frozenset([phrase.start])))
        category, arguments = phrase.category, list[_Head | None]()
        is_own = True  # a modifier's inner arguments are those of what it modifies
        while isinstance(category, Functor):
            inner, argument = inner.parts
            arguments.insert(0, argument.head if is_own else None)
            category, is_own = category.result, is_own and not _modifies(category)
        slots.extend((phrase, slot, head) for slot, head in enumerate(arguments, 1) if head)
        return sign

    if derivation:
        visit(derivation)
    return {Dependency(own.start, own.category, slot, word) for own, slot, head in slots for word in head.root.words}


def _modifies(category: Category) -> bool:
    return isinstance(category, Functor) and category.result == category.argument


def _blank(category: Category, head: _Head | None = None) -> _Sign:
    head = head or _Head()
    return _Sign(head, () if isinstance(category, Atom) else (_blank(category.result, head), _blank(category.argument)))


def _lexical(category: Category, word: _Head) -> _Sign:
    """The tags mark no shared arguments, so these follow from a category's shape."""
    if isinstance(category, Atom):
        return _Sign(word)
    argument = _blank(category.argument)
    if _modifies(category):
        return _Sign(word, (argument, argument))
    match category:
        case Functor(Atom("np"), _, Atom("n") | Functor(Atom("n"), "/", Atom("pp"))):  # the noun heads "the dog"
            return _Sign(word, (_Sign(argument.head), argument))
    result = _lexical(category.result, word)
    match category:
        case Functor(Functor(_, "/", Functor(Atom("s"), "\\", Atom("np"))), "/", Atom("np")):  # "ask her", "is she"
            result.parts[1].parts[1].head.same = argument.head  # the clause's subject, in place of the verb's own
        case Functor(Functor(_, _, Atom("n" | "np")), _, Functor(Atom("s"), _, Atom("np"))):  # "will go", "who went"
            _unify(argument.parts[1], result.parts[1])
    return _Sign(word, (result, argument))


def _derive(phrase: Phrase, *signs: _Sign) -> _Sign:
    first, last, rule = signs[0], signs[-1], phrase.rule
    if rule in ("bare", "punctuation>"):
        return first
    if rule in ("conj", "punctuation<"):
        return last
    if rule == "coordination":
        return _coordinate(first, last)
    if rule == "gerund":
        return _Sign(first.head)
    if len(signs) == 2:
        degree = 2 if rule.endswith("2") else int("B" in rule)
        return _feed(first, last, degree) if rule[0] == ">" else _feed(last, first, degree)
    assert isinstance(phrase.category, Functor)
    result = _blank(phrase.category.result)
    if rule.endswith("T"):
        return _Sign(first.head, (result, _Sign(result.head, (result, first))))
    if rule == "relative" or result.parts:  # what the phrase lacks is the noun that it modifies, or the subject
        _unify(first.parts[1], result.parts[1] if result.parts else result)
    return _Sign(first.head, (result, result))


def _feed(functor: _Sign, other: _Sign, degree: int) -> _Sign:
    if degree:
        inner = _feed(functor, other.parts[0], degree - 1)
        return _Sign(inner.head, (inner, other.parts[1]))
    _unify(functor.parts[1], other)
    return functor.parts[0]


def _unify(one: _Sign, other: _Sign) -> None:
    unbound, bound = sorted((one.head.root, other.head.root), key=lambda head: bool(head.words))
    if unbound is not bound and not unbound.words:
        unbound.same = bound
    for pair in zip(one.parts, other.parts, strict=False):
        _unify(*pair)


def _coordinate(one: _Sign, other: _Sign) -> _Sign:
    """The conjuncts share the arguments that they lack, and both head the whole."""
    parts, words = tuple(map(_coordinate, one.parts, other.parts)), (one.head.root.words, other.head.root.words)
    if all(words):
        return _Sign(_Head(words[0] | words[1]), parts)
    _unify(_Sign(one.head), _Sign(other.head))
    return _Sign(one.head, parts)
