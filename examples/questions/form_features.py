"""The features of a logical form: which sorts of things each constant is given as arguments."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations

from grammar import kind_of
from loglinear import hash_features
from terms import AND, LAMBDA, Term, head_of, operands, type_of

_UNKNOWN = "?"


@lru_cache(2**17)
def form_features(term: Term) -> list[int]:
    """Return the features of a term. One that lacks arguments has those that they cannot change."""
    return hash_features(_names(term, ()))


def _names(term: Term, sorts: tuple[str, ...], given_sort: str = _UNKNOWN) -> Iterator[str]:
    """`sorts` are those of the variables. `given_sort` is that of a lambda's own, unless its body names another."""
    if not isinstance(term, tuple):
        return
    head, *arguments = term
    if head == LAMBDA:
        yield from (f"both {first} {second}" for first, second in combinations(_nouns(term), 2))
        yield from _names(term[1], (_sort_of_variable(term) or given_sort, *sorts))
        return
    argument_sorts = [_sort_of(argument, sorts) for argument in arguments]
    if head == AND:
        relations = [head_of(part) for part in arguments if isinstance(head_of(part), str)]
        yield from (f"beside {first} {second}" for first, second in combinations(relations, 2))
    elif isinstance(head, str):
        if _UNKNOWN not in argument_sorts:
            yield f"sorts {head} {argument_sorts}"
        for place, (argument, sort) in enumerate(zip(arguments, argument_sorts, strict=True)):
            if sort != _UNKNOWN:
                yield f"sort {head} {place} {sort}"
            if isinstance(argument, tuple) and argument[0] != LAMBDA:
                yield f"nested {head} {place} {argument[0]}"
    for argument in arguments:
        yield from _names(argument, sorts, argument_sorts[0])  # what is measured is what is chosen from


def _nouns(abstraction: Term) -> list[str]:
    """Return the predicates that the body of a lambda asserts of its variable."""
    conjuncts = [part for part in operands(AND, abstraction[1]) if isinstance(part, tuple)]
    return [
        part[0]
        for part in conjuncts
        if part[1:] == (0,) and isinstance(part[0], str) and kind_of(part[0]) == "predicate"
    ]


def _sort_of_variable(abstraction: Term) -> str | None:
    """Return the argument type of its narrowest noun. The narrow types are those with the short names."""
    return min((type_of(noun)[1:].partition(",")[0] for noun in _nouns(abstraction)), key=len, default=None)


def _sort_of(term: Term, sorts: tuple[str, ...]) -> str:
    if isinstance(term, int):
        return sorts[term]
    if isinstance(term, str):
        return type_of(term)
    head = term[0]
    if head == LAMBDA:
        return _sort_of_variable(term) or _UNKNOWN
    if isinstance(head, int):
        return _UNKNOWN
    result = type_of(head).rstrip(">").rpartition(",")[2]
    return _sort_of(term[1], sorts) if result == "e" else result
