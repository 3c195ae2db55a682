"""Reading derivations in the Parallel Meaning Bank's Prolog notation, and making them comparable with the parser's."""

import re
from itertools import count

from categories import Atom, Category, Functor, read_category
from parsing import Phrase

from dragoman import DragomanError

_CATEGORY = r"[^\s,]+|,"
_TOKEN = re.compile(
    rf"t\((?P<tag>{_CATEGORY}), '(?P<word>(?:\\.|[^'\\])*)', \[(?:'(?:\\.|[^'\\])*'|[^\]'])*\]\)"
    rf"|(?P<unary>lx)\((?P<changed>{_CATEGORY}), (?:{_CATEGORY}),"
    rf"|(?P<rule>\b(?!ccg)[a-z]+)\((?P<result>{_CATEGORY}),"
)
_RULES = {"fa": ">", "ba": "<", "fc": ">B", "bc": "<B", "bxc": "<Bx", "gfc": ">B2", "gbxc": "<Bx2"}
_CONJUNCTIONS = {"and", "or", "but", "nor", ","}
_CONJ = Atom("conj")
_PUNCTUATION = Atom(".")


def read_derivation(line: str) -> tuple[list[str], Phrase]:
    """Return the words and the derivation of a line.

    The treebank makes punctuation and conjunctions modifiers. Here they get the parser's rules instead.
    """
    tokens = _TOKEN.finditer(line)
    positions = count()
    words = []

    def read() -> Phrase:
        token = next(tokens, None)
        if not token or (token["rule"] and token["rule"] not in _RULES):
            raise DragomanError("This is no derivation in the Parallel Meaning Bank's notation.")
        if token["tag"]:
            words.append(re.sub(r"\\(.)", r"\1", token["word"]))
            position = next(positions)
            return Phrase(position, position + 1, _as_our_tag(words[-1], read_category(token["tag"])), 0)
        category = read_category(token["changed"] or token["result"])
        children = (read(),) if token["unary"] else (read(), read())
        rule = _name_rule(token["rule"], category, children)
        return Phrase(children[0].start, children[-1].end, category, 0, rule, children)

    derivation = read()
    return words, derivation


def is_punctuation(word: str) -> bool:
    """Tell whether a word has no letter or digit."""
    return not any(map(str.isalnum, word))


def without_modifier_features(category: Category) -> Category:
    r"""Return (s\np)\(s\np) for (s:dcl\np)\(s:dcl\np). Treebanks write a modifier either way."""
    if isinstance(category, Atom):
        return category
    if category.result == category.argument:
        return read_category(re.sub(r":(?!adj)\w+", "", str(category)))
    return category._replace(result=without_modifier_features(category.result))


def _as_our_tag(word: str, tag: Category) -> Category:
    match tag:
        case Functor(Functor(result, "\\", left), "/", right) if (
            result == left == right and word.lower() in _CONJUNCTIONS
        ):
            return _CONJ
        case Functor(result, _, argument) if result == argument and is_punctuation(word):
            return _PUNCTUATION
    return tag


def _name_rule(name: str | None, category: Category, children: tuple[Phrase, ...]) -> str:
    if name is None:
        if isinstance(category, Atom):
            return "bare" if isinstance(children[0].category, Atom) else "gerund"
        if isinstance(category.argument, Functor) and category.argument.argument == children[0].category:
            return ">T" if category.slash == "/" else "<T"
        return "relative" if category.result in (Atom("n"), Atom("np")) else "adverbial"
    left, right = children
    if right.category == _PUNCTUATION:
        return "punctuation>"
    if left.category == _PUNCTUATION:
        return "punctuation<"
    if left.category == _CONJ:
        return "conj"
    return "coordination" if right.rule == "conj" else _RULES[name]
