"""Lambda terms in a normal form, in which neither the names of variables nor the order of conjuncts is left.

A term is a constant such as `river:<r,t>`, a variable's de Bruijn index, `(LAMBDA, body)`, or `(head, *arguments)`.
"""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from dragoman import DragomanError

Term = str | int | tuple[Any, ...]

LAMBDA = "lambda"
AND = "and:<t*,t>"
OR = "or:<t*,t>"
NOT = "not:<t,t>"
EXISTS = "exists:<<e,t>,t>"
THE = "the:<<e,t>,e>"
COUNT = "count:<<e,t>,i>"

_TOKEN = re.compile(r"[()]|[^()\s]+")
_MAX_DEPTH = 50


def read_term(text: str) -> Term:
    """Parse a form such as `(lambda $0:e (river:<r,t> $0))`."""
    tokens = _TOKEN.findall(text)[::-1]

    def take() -> str:
        if not tokens:
            raise DragomanError("the form ends too soon")
        return tokens.pop()

    def read(variables: list[str], depth: int) -> Term:
        token = take()
        if depth > _MAX_DEPTH:
            raise DragomanError(f"the form is nested more than {_MAX_DEPTH} deep")
        if token == ")" or (token.startswith("$") and token not in variables):
            raise DragomanError(f"`{token}` is out of place")
        if token != "(":
            return variables.index(token) if token in variables else token
        head = read(variables, depth + 1)
        if head == LAMBDA:
            variables = [take().partition(":")[0], *variables]
        arguments = []
        while tokens[-1:] != [")"]:
            arguments.append(read(variables, depth + 1))
        take()
        if head == LAMBDA and len(arguments) != 1:
            raise DragomanError("a lambda must have one body")
        return (LAMBDA, *arguments) if head == LAMBDA else apply(head, *arguments)

    term = read([], 0)
    if tokens:
        raise DragomanError(f"`{tokens[-1]}` follows the form's end")
    return term


def write_term(term: Term, suffix: str = ":e") -> str:
    """Return what `read_term` reads. Each variable is declared with the `suffix`."""
    numbers = count()

    def write(part: Term, variables: list[str]) -> str:
        if isinstance(part, tuple) and part[0] == LAMBDA:
            name = f"${next(numbers)}"
            return f"(lambda {name}{suffix} {write(part[1], [name, *variables])})"
        if isinstance(part, tuple):
            return f"({' '.join(write(inner, variables) for inner in part)})"
        return variables[part] if isinstance(part, int) else part

    return write(term, [])


def apply(head: Term, *arguments: Term) -> Term:
    """Return the normal form of `head` applied to the `arguments`."""
    if not arguments:
        return head
    if isinstance(head, tuple):
        if head[0] == LAMBDA:
            return apply(_substitute(head[1], 0, arguments[0]), *arguments[1:])
        return (*head, *arguments)
    if head in (AND, OR):
        return (head, *sorted((part for argument in arguments for part in operands(head, argument)), key=repr))
    return (head, *arguments)


def operands(connective: str, term: Term) -> tuple[Term, ...]:
    """Return the conjuncts or the disjuncts of a term, which may be only itself."""
    return term[1:] if isinstance(term, tuple) and term[0] == connective else (term,)


def subterms(term: Term) -> Iterator[Term]:
    """Yield a term and all that are within it, the heads of applications too."""
    yield term
    if isinstance(term, tuple):
        for part in term[term[0] == LAMBDA :]:
            yield from subterms(part)


def head_of(term: Term) -> Term:
    """Return what is applied in an application, `LAMBDA` for an abstraction, and else the term itself."""
    return term[0] if isinstance(term, tuple) else term


def type_of(constant: str) -> str:
    """Return `<r,t>` for `river:<r,t>`."""
    return constant.rpartition(":")[2]


def _substitute(term: Term, depth: int, value: Term) -> Term:
    """Put `value` in place of the variable that is bound `depth` lambdas out, whose own lambda goes."""
    if isinstance(term, str):
        return term
    if isinstance(term, int):
        return _shift(value, depth, 0) if term == depth else term - (term > depth)
    if term[0] == LAMBDA:
        return LAMBDA, _substitute(term[1], depth + 1, value)
    return apply(*[_substitute(part, depth, value) for part in term])


def _shift(term: Term, amount: int, depth: int) -> Term:
    """Return a term as it reads under `amount` more lambdas."""
    if isinstance(term, str) or not amount:
        return term
    if isinstance(term, int):
        return term + amount * (term >= depth)
    if term[0] == LAMBDA:
        return LAMBDA, _shift(term[1], amount, depth + 1)
    return apply(*[_shift(part, amount, depth) for part in term])
