"""Which word fills which argument of which other, read off a derivation by unification (Clark and Curran 2007)."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

from categories import Atom, Category, Functor
from parsing import Phrase

_CACHE_SIZE = 2**17


class Dependency(NamedTuple):
    """The word at `argument` fills a slot of the word at `head`, whose supertag is `category`."""

    head: int
    category: Category
    slot: int
    """From 1, the innermost argument first: a verb's subject, then its object."""
    argument: int


@dataclass(eq=False)
class _Head:
    """A variable for the positions of the words that head a category. Conjuncts give it several."""

    words: frozenset[int] = frozenset()
    bound_to: "_Head | None" = None

    @property
    def root(self) -> "_Head":
        return self.bound_to.root if self.bound_to else self


class _Sign(NamedTuple):
    """A variable for each part of a category."""

    head: _Head
    parts: tuple["_Sign", ...] = ()
    """A functor's result and argument."""


class Heads(NamedTuple):
    """A sign that can be hashed. Derivations with the same one fill the same slots from then on."""

    shape: tuple[Any, ...]
    """A variable's number, and then the shapes of a functor's result and argument."""
    words: tuple[frozenset[int], ...]
    """The value of each variable."""
    open_slots: frozenset[Dependency]
    """The slots that are yet to be filled. Each has a variable's number for its argument."""


def dependencies(derivation: Phrase | None) -> set[Dependency]:
    """Return the predicate-argument dependencies of a derivation. A failed parse has none."""
    found: set[Dependency] = set()

    def visit(phrase: Phrase) -> Heads:
        if not phrase.children:
            return lexical_heads(phrase.start, phrase.category)
        heads, filled = derive_heads(phrase.rule, phrase.category, *map(visit, phrase.children))
        found.update(filled)
        return heads

    if derivation:
        visit(derivation)
    return found


@lru_cache(_CACHE_SIZE)
def lexical_heads(position: int, tag: Category) -> Heads:
    """Return the heads of a word, with a slot for each of its arguments."""
    sign = _lexical(tag, _Head(frozenset([position])))
    inner = sign
    category = tag
    arguments: list[_Head | None] = []
    is_inherited = False  # a modifier's inner arguments are those of what it modifies
    while isinstance(category, Functor):
        inner, argument = inner.parts
        arguments.insert(0, None if is_inherited else argument.head)
        is_inherited = is_inherited or _modifies(category)
        category = category.result
    return _freeze(sign, [(Dependency(position, tag, slot, 0), head) for slot, head in enumerate(arguments, 1) if head])


@lru_cache(_CACHE_SIZE)
def derive_heads(rule: str, category: Category, *children: Heads) -> tuple[Heads, tuple[Dependency, ...]]:
    """Return the heads of what a rule makes of its children, and the dependencies that this step fills."""
    signs = []
    slots = []
    for child in children:
        variables = list(map(_Head, child.words))
        signs.append(_thaw(child.shape, variables))
        slots += [(slot, variables[slot.argument]) for slot in child.open_slots]
    sign = _derive(rule, category, *signs)
    filled = tuple(slot._replace(argument=word) for slot, head in slots for word in head.root.words)
    return _freeze(sign, [(slot, head) for slot, head in slots if not head.root.words]), filled


def _freeze(sign: _Sign, slots: list[tuple[Dependency, _Head]]) -> Heads:
    """A slot whose variable the sign has lost can never be filled, and is dropped."""
    numbers: dict[_Head, int] = {}

    def shape_of(part: _Sign) -> tuple[Any, ...]:
        return (numbers.setdefault(part.head.root, len(numbers)), *map(shape_of, part.parts))

    shape = shape_of(sign)
    open_slots = frozenset(slot._replace(argument=numbers[head.root]) for slot, head in slots if head.root in numbers)
    return Heads(shape, tuple(head.words for head in numbers), open_slots)


def _thaw(shape: tuple[Any, ...], variables: list[_Head]) -> _Sign:
    return _Sign(variables[shape[0]], tuple(_thaw(part, variables) for part in shape[1:]))


def _modifies(category: Category) -> bool:
    return isinstance(category, Functor) and category.result == category.argument


def _blank(category: Category, head: _Head | None = None) -> _Sign:
    """Return a sign whose variables are all unbound."""
    head = head or _Head()
    if isinstance(category, Atom):
        return _Sign(head)
    return _Sign(head, (_blank(category.result, head), _blank(category.argument)))


def _lexical(category: Category, word: _Head) -> _Sign:
    """Return a word's sign. The tags mark no co-indexed arguments, so these follow from a category's shape."""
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
            result.parts[1].parts[1].head.bound_to = argument.head  # the clause's subject, in place of the verb's
        case Functor(Functor(_, _, Atom("n" | "np")), _, Functor(Atom("s"), _, Atom("np"))):  # "will go", "who went"
            _unify(argument.parts[1], result.parts[1])
    return _Sign(word, (result, argument))


def _derive(rule: str, category: Category, *signs: _Sign) -> _Sign:
    """Return the sign of a phrase from those of its children."""
    first = signs[0]
    last = signs[-1]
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
        return _compose(first, last, degree) if rule[0] == ">" else _compose(last, first, degree)
    assert isinstance(category, Functor)
    result = _blank(category.result)
    if rule.endswith("T"):
        return _Sign(first.head, (result, _Sign(result.head, (result, first))))
    if rule == "relative" or result.parts:  # what the phrase lacks is the noun that it modifies, or the subject
        _unify(first.parts[1], result.parts[1] if result.parts else result)
    return _Sign(first.head, (result, result))


def _compose(functor: _Sign, other: _Sign, degree: int) -> _Sign:
    if degree:
        inner = _compose(functor, other.parts[0], degree - 1)
        return _Sign(inner.head, (inner, other.parts[1]))
    _unify(functor.parts[1], other)
    return functor.parts[0]


def _unify(first: _Sign, second: _Sign) -> None:
    unbound, bound = sorted((first.head.root, second.head.root), key=lambda head: bool(head.words))
    if unbound is not bound and not unbound.words:
        unbound.bound_to = bound
    for first_part, second_part in zip(first.parts, second.parts, strict=False):
        _unify(first_part, second_part)


def _coordinate(left: _Sign, right: _Sign) -> _Sign:
    """Return the sign of a coordination. The conjuncts share the arguments that they lack, and both head the whole."""
    parts = tuple(map(_coordinate, left.parts, right.parts))
    left_words = left.head.root.words
    right_words = right.head.root.words
    if left_words and right_words:
        return _Sign(_Head(left_words | right_words), parts)
    _unify(_Sign(left.head), _Sign(right.head))
    return _Sign(left.head, parts)
