r"""The categories of combinatory categorial grammar, such as (s:dcl\np)/np, and the rules that join them."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple


class Atom(NamedTuple):
    """An atomic category, such as np or s:dcl."""

    name: str
    feature: str = ""

    def __str__(self) -> str:
        return f"{self.name}:{self.feature}" if self.feature else self.name


class Functor(NamedTuple):
    """A category that gives `result` once it has taken `argument`."""

    result: "Category"
    slash: str
    """`/` takes its argument from the right, and `\\` from the left. `&` is a conjunct that awaits an earlier one."""
    argument: "Category"

    def __str__(self) -> str:
        result = f"({self.result})" if isinstance(self.result, Functor) else str(self.result)
        argument = f"({self.argument})" if isinstance(self.argument, Functor) else str(self.argument)
        return f"{result}[conj]" if self.slash == "&" else f"{result}{self.slash}{argument}"


Category = Atom | Functor


@cache
def read_category(text: str) -> Category:
    """Parse a supertag."""
    tokens = iter(re.findall(r"[()/\\]|[^()/\\]+", text))

    def read() -> Category:
        """Read up to a closing bracket. Slashes associate to the left."""
        category = operand()
        for slash in iter(lambda: next(tokens, ")"), ")"):
            category = Functor(category, slash, operand())
        return category

    def operand() -> Category:
        name, _, feature = next(tokens, "").partition(":")
        return read() if name == "(" else Atom(name, "" if feature == "X" else feature)

    return read()


_PUNCTUATION = {Atom(name) for name in (".", ",", ";", "lrb", "rrb")}
_CONJUNCTIONS = {Atom(name) for name in ("conj", ",", ";")}
_PARTICIPLES = r"s:pss\np s:ng\np s:to\np"
_UNARY = [  # the rule, what it takes, and what it gives
    ("bare", "n", "np"),
    (">T", "np", r"s/(s\np)"),
    ("<T", "np", r"(s\np)\((s\np)/np)"),
    ("<T", "pp", r"(s\np)\((s\np)/pp)"),
    ("relative", rf"{_PARTICIPLES} s:adj\np s:dcl/np", r"n\n np\np"),
    ("adverbial", _PARTICIPLES, r"(s\np)\(s\np) s/s"),
    ("gerund", r"s:ng\np", "np"),
]


@cache
def unary_rules(category: Category) -> list[tuple[str, Category]]:
    """Return each rule of type raising or type changing that applies to `category`, with its result."""
    applied = []
    for rule, inputs, results in _UNARY:
        if category in map(read_category, inputs.split()):
            applied += [(rule, read_category(result)) for result in results.split()]
    return applied


@cache
def binary_rules(left: Category, right: Category) -> list[tuple[str, Category]]:
    """Return each rule that joins two neighbours, with its result."""
    return [(rule, result) for rule, result in _try_rules(left, right) if result]


def _try_rules(left: Category, right: Category) -> Iterator[tuple[str, Category | None]]:
    if right in _PUNCTUATION:
        yield "punctuation>", left
    elif left in _PUNCTUATION:
        yield "punctuation<", right
    is_conjunct = isinstance(right, Functor) and right.slash == "&"
    if left in _CONJUNCTIONS and right not in _PUNCTUATION | _CONJUNCTIONS and not is_conjunct:
        yield "conj", Functor(right, "&", right)
    if isinstance(right, Functor) and right.slash == "&" and _match(right.argument, left) is not None:
        yield "coordination", left
    if isinstance(left, Functor) and left.slash == "/":
        yield ">", _compose(left, right, 0, "")
        yield ">B", _compose(left, right, 1, "/")
        yield ">B2", _compose(left, right, 2, "/")
    if isinstance(right, Functor) and right.slash == "\\":
        yield "<", _compose(right, left, 0, "")
        yield "<B", _compose(right, left, 1, "\\")
        if right.argument not in (Atom("n"), Atom("np")):  # or "of" could come between "the" and its noun
            yield "<Bx", _compose(right, left, 1, "/")
            yield "<Bx2", _compose(right, left, 2, "/")


def _compose(functor: Functor, other: Category, degree: int, slash: str) -> Category | None:
    """Return the result of composition, which passes on `degree` arguments of `other`. Degree 0 is application."""
    if degree:
        if not isinstance(other, Functor) or other.slash != slash:
            return None
        inner = _compose(functor, other.result, degree - 1, slash)
        return inner and other._replace(result=inner)
    feature = _match(functor.argument, other)
    return None if feature is None else _with_feature(functor.result, feature)


def _match(expected: Category, actual: Category) -> str | None:
    """Return None if the two differ, else the feature that `actual` has where `expected` has a plain s, or ""."""
    if isinstance(expected, Functor) and isinstance(actual, Functor):
        result = _match(expected.result, actual.result)
        argument = _match(expected.argument, actual.argument)
        if expected.slash != actual.slash or result is None or argument is None:
            return None
        return result or argument
    if isinstance(expected, Atom) and isinstance(actual, Atom) and expected.name == actual.name:
        if expected == Atom("s"):
            return actual.feature
        features_clash = expected.feature and actual.feature and expected.feature != actual.feature
        return None if features_clash else ""
    return None


def _with_feature(category: Category, feature: str) -> Category:
    if isinstance(category, Atom):
        return Atom("s", feature) if category == Atom("s") else category
    return Functor(_with_feature(category.result, feature), category.slash, _with_feature(category.argument, feature))


@cache
def is_utterance(category: Category) -> bool:
    """Tell whether a category may be a derivation's root: a sentence, a command, or a noun phrase."""
    return any(_match(read_category(root), category) is not None for root in ("s", r"s:b\np", "np"))
