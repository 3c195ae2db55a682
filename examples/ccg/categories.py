r"""The categories of combinatory categorial grammar, such as (s:dcl\np)/np, and the rules that join them."""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple


class Atom(NamedTuple):
    name: str
    feature: str = ""

    def __str__(self) -> str:
        return f"{self.name}:{self.feature}" if self.feature else self.name


class Functor(NamedTuple):
    result: "Category"
    slash: str
    """`/` takes its argument from the right, and `\\` from the left. `&` is a conjunct that awaits an earlier one."""
    argument: "Category"

    def __str__(self) -> str:
        result, argument = (f"({own})" if isinstance(own, Functor) else str(own) for own in self[::2])
        return f"{result}[conj]" if self.slash == "&" else f"{result}{self.slash}{argument}"


Category = Atom | Functor


@cache
def read_category(text: str) -> Category:
    tokens = iter(re.findall(r"[()/\\]|[^()/\\]+", text))

    def read() -> Category:
        """Up to a closing bracket. Slashes associate to the left."""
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
def change(category: Category) -> list[tuple[str, Category]]:
    """By type raising, and by the rules that let a phrase serve as another kind."""
    return [
        (rule, read_category(own))
        for rule, takes, gives in _UNARY
        if category in map(read_category, takes.split())
        for own in gives.split()
    ]


@cache
def combine(left: Category, right: Category) -> list[tuple[str, Category]]:
    """Each rule that joins two neighbours, with its result."""
    return [(rule, result) for rule, result in _try_rules(left, right) if result]


def _try_rules(left: Category, right: Category) -> Iterator[tuple[str, Category | None]]:
    if right in _PUNCTUATION:
        yield "punctuation>", left
    elif left in _PUNCTUATION:
        yield "punctuation<", right
    if left in _CONJUNCTIONS and right not in _PUNCTUATION | _CONJUNCTIONS and not _has(right, "&"):
        yield "conj", Functor(right, "&", right)
    if isinstance(right, Functor) and right.slash == "&" and _match(right.argument, left) is not None:
        yield "coordination", left
    if isinstance(left, Functor) and left.slash == "/":
        yield ">", _feed(left, right, 0, "")
        yield ">B", _feed(left, right, 1, "/")
        yield ">B2", _feed(left, right, 2, "/")
    if isinstance(right, Functor) and right.slash == "\\":
        yield "<", _feed(right, left, 0, "")
        yield "<B", _feed(right, left, 1, "\\")
        if right.argument not in (Atom("n"), Atom("np")):  # or "of" could come between "the" and its noun
            yield "<Bx", _feed(right, left, 1, "/")
            yield "<Bx2", _feed(right, left, 2, "/")


def _feed(functor: Functor, other: Category, degree: int, slash: str) -> Category | None:
    """Application, or composition, which passes on the last `degree` arguments of `other`."""
    if degree:
        if not isinstance(other, Functor) or other.slash != slash:
            return None
        inner = _feed(functor, other.result, degree - 1, slash)
        return inner and other._replace(result=inner)
    feature = _match(functor.argument, other)
    return None if feature is None else _with_feature(functor.result, feature)


def _match(wanted: Category, found: Category) -> str | None:
    """None if they differ. Otherwise the feature that `found` has where `wanted` has a plain s, if any."""
    if isinstance(wanted, Functor) and isinstance(found, Functor):
        result, argument = _match(wanted.result, found.result), _match(wanted.argument, found.argument)
        return None if wanted.slash != found.slash or result is None or argument is None else result or argument
    if isinstance(wanted, Atom) and isinstance(found, Atom) and wanted.name == found.name:
        if wanted == Atom("s"):
            return found.feature
        return "" if len({wanted.feature, found.feature} - {""}) < 2 else None
    return None


def _with_feature(category: Category, feature: str) -> Category:
    if isinstance(category, Atom):
        return Atom("s", feature) if category == Atom("s") else category
    return Functor(_with_feature(category.result, feature), category.slash, _with_feature(category.argument, feature))


def _has(category: Category, slash: str) -> bool:
    return isinstance(category, Functor) and category.slash == slash


def is_utterance(category: Category) -> bool:
    """A sentence, a command, or a noun phrase."""
    return any(_match(read_category(own), category) is not None for own in ("s", r"s:b\np", "np"))
