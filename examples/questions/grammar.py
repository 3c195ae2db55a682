"""The semantic side of the grammar: a term for each rule, and the templates that make lexical entries of constants."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import NamedTuple

from categories import Category, binary_rules, read_category
from terms import AND, COUNT, EXISTS, LAMBDA, NOT, OR, THE, Term, apply, head_of, read_term, subterms, type_of

Lexeme = tuple[str, ...]
"""The constants that a word brings."""

ROOTS = {read_category("n"), read_category("np")}
UNSPOKEN = {AND, OR, EXISTS, THE}
"""The constants that the grammar brings, and no word."""

_KINDS = {
    "entity": r"\w+",
    "negation": r"<t,t>",
    "predicate": r"<\w+,t>",
    "function": r"<\w+,\w+>",
    "comparison": r"<i,<i,t>>",
    "relation": r"<\w+,<\w+,t>>",
    "count": r"<<e,t>,i>",
    "aggregate": r"<<e,t>,<<e,i>,\w+>>",
}
_VERB = r"(s\np)/np"
_RAISED = read_category(r"s/(s\np)")


def _term(variables: str, body: str) -> Term:
    """Return the term with a lambda for each letter of `variables`. The logical constants go by their bare names."""
    logical = {constant.partition(":")[0]: constant for constant in (AND, NOT, EXISTS, THE, COUNT)}
    body = re.sub(r"\b(?!lambda)[a-z]+\b", lambda name: logical.get(name[0], f"${name[0]}"), body)
    return read_term("".join(f"(lambda ${variable} " for variable in variables) + body + ")" * len(variables))


class Template(NamedTuple):
    """A shape of lexical entry (Kwiatkowski et al. 2011). Its term takes the constants of a lexeme first."""

    name: str
    category: Category
    term: Term


def _template(name: str, category: str, variables: str, body: str) -> Template:
    return Template(name, read_category(category), _term(variables, body))


# The category `f` is that of a measure, such as population. Each template has an example after it.
_TEMPLATES = {
    ("entity",): [_template("name", "np", "c", "c")],
    ("predicate",): [
        _template("noun", "n", "px", "(p x)"),  # rivers
        _template("adjective", "n/n", "pgx", "(and (p x) (g x))"),  # major
    ],
    ("relation",): [
        _template("verb", _VERB, "ryx", "(r x y)"),  # in
        _template("converse verb", _VERB, "ryx", "(r y x)"),  # has
        _template("relational adjective", "(n/np)/n", "rgyx", "(and (g x) (r x y))"),  # neighboring states of
        _template("relational noun", "n/np", "ryx", "(r y x)"),  # where
        _template("plural relational noun", "n/n", "rgx", "(exists (lambda y (and (g y) (r y x))))"),  # names of
    ],
    ("function",): [
        _template("function", "np/np", "fx", "(f x)"),  # capital of
        _template("final function", r"np\np", "fx", "(f x)"),  # its population
        _template("measure", "f", "fx", "(f x)"),  # populous
    ],
    ("count",): [_template("count", "np/n", "ag", "(a g)")],  # how many
    ("aggregate", "function"): [
        _template("superlative", "np/n", "afg", "(a g (lambda x (f x)))"),  # longest river
        _template("final superlative", r"np\n", "afg", "(a g (lambda x (f x)))"),  # river is the longest
    ],
    ("aggregate",): [
        _template("most", "(np/n)/f", "afg", "(a g f)"),  # most populous city
        _template("with most", r"(np\n)/f", "afg", "(a g f)"),  # city with the largest population
        _template("most by", "(np/f)/n", "agf", "(a g f)"),  # largest city by population
        _template("combined", r"(np\f)\n", "agf", "(a g f)"),  # area of the states combined
        _template("with most in", r"((np/(n\n))\n)/f", "afgm", "(a (m g) f)"),  # city with the most people in texas
        _template(  # river crosses the most states
            "most objects", rf"((np\n)\({_VERB}))/n", "ahrg", "(a g (lambda x (count (lambda y (and (h y) (r y x))))))"
        ),
    ],
    ("comparison", "function"): [_template("comparative", _VERB, "cfyx", "(c (f x) (f y))")],  # longer than
    ("negation",): [
        _template("not", r"(s\np)/(s\np)", "nfx", "(n (f x))"),  # do not border
        _template("are not", r"(s\np)/n", "nfx", "(n (f x))"),  # are not cities
        _template("no", rf"((s\np)\({_VERB}))/n", "nhrx", "(n (exists (lambda y (and (h y) (r y x)))))"),  # has no
    ],
    ("negation", "relation"): [_template("except", _VERB, "nryx", "(n (r x y))")],  # excluding
}

_MODIFY = _term("fgx", "(and (g x) (f x))")
_RULE_TERMS = {
    ">B": _term("fgx", "(f (g x))"),
    ">T": _term("xf", "(f x)"),
    "relative": _MODIFY,
    "fronted": _MODIFY,
    "definite": _term("g", "(the g)"),
    "existential": _term("grx", "(exists (lambda y (and (g y) (r y x))))"),
}
_UNARY = [  # the rule, what it takes, and what it gives
    (">T", "np", str(_RAISED)),
    ("relative", r"s\np", r"n\n"),
    ("relative", "s/np", r"n\n"),
    ("fronted", "s/np", "n/n"),
    ("definite", "n", "np"),
    ("existential", "n", rf"(s\np)\({_VERB})"),
]


@cache
def unary(category: Category) -> list[tuple[str, Category]]:
    """Return each rule of type raising or type changing that applies to `category`, with its result."""
    return [(rule, read_category(result)) for rule, given, result in _UNARY if read_category(given) == category]


@cache
def binary(left: Category, right: Category) -> list[tuple[str, Category]]:
    """Return the grammar's rules that have a term. Composition is needed only to extract an object."""
    allowed = (">", "<", ">B") if left == _RAISED and right == read_category(_VERB) else (">", "<")
    return [
        (rule, result)
        for rule, result in binary_rules(left, right)
        if rule in allowed and (left != _RAISED or rule == ">B")
    ]


@lru_cache(2**18)
def combine(rule: str, *terms: Term) -> Term:
    """Return the term that a rule makes of its children's."""
    return apply(*terms) if rule == ">" else apply(*terms[::-1]) if rule == "<" else apply(_RULE_TERMS[rule], *terms)


@cache
def entries_of(lexeme: Lexeme) -> list[tuple[Template, Term]]:
    """Return each template that suits a lexeme's types, with the term that it makes."""
    return [(template, apply(template.term, *lexeme)) for template in _TEMPLATES.get(tuple(map(kind_of, lexeme)), ())]


@cache
def kind_of(constant: str) -> str:
    """Return what a constant is by its type, such as a "relation"."""
    return next((kind for kind, pattern in _KINDS.items() if re.fullmatch(pattern, type_of(constant))), "")


def spoken_constants(term: Term) -> list[str]:
    """Return the constants of a term that words must bring, each as often as it occurs."""
    return [part for part in subterms(term) if isinstance(part, str) and part not in UNSPOKEN]


def lexemes_in(form: Term) -> Iterator[Lexeme]:
    """Yield the lexemes that a word of a question with this form may have: GENLEX of Zettlemoyer and Collins (2005)."""
    for part in subterms(form):
        if isinstance(part, str) and part not in UNSPOKEN:
            yield (part,)
        elif isinstance(part, tuple) and part[0] != LAMBDA:
            last = part[-1][1] if head_of(part[-1]) == LAMBDA else part[-1]
            if isinstance(inner := head_of(last), str) and entries_of((part[0], inner)):
                yield part[0], inner
