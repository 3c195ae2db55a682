"""Fluent's `.ftl` files. A message's text is given as it is spelt, with its placeables."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import groupby

from fluent.syntax import FluentParser, ast

from dragoman.formats.resources.outline import (
    CATEGORIES,
    Entry,
    Form,
    Outline,
    Plural,
    ResourceSyntaxError,
    Value,
    as_siblings,
    split_parts,
)

PLACEABLE = r'\{(?:"(?:[^"\\\n]|\\.)*+"|[^{}"]|\{[^{}]*+\})*+\}'

_NOT_PROSE = re.compile(r"(?i).*accesskey|(?:command)?key|keycode|style|href|src|url")
_SPECIAL = re.compile(rf"{PLACEABLE}|[{{}}]|(?<=\n)( *)([\[*.])")
_LABEL = re.compile(r"\*?\[[^\]]*\]")


def outline_fluent(text: str, language: str) -> Outline:
    """Return the outline of a file. Terms, which are mostly brands, are copied."""
    try:
        resource = FluentParser().parse(text)
    except RecursionError:
        raise ResourceSyntaxError(0, "its placeables are nested too deep") from None
    entries = []
    for node in resource.body:
        if isinstance(node, ast.Junk):
            raise ResourceSyntaxError(_span(node)[0], f"this is not Fluent ({node.annotations[0].message})")
        if isinstance(node, ast.Message | ast.Term):
            is_term = isinstance(node, ast.Term)
            patterns = {"": node.value} | {f".{attribute.id.name}": attribute.value for attribute in node.attributes}
            parts = [
                part
                for name, pattern in patterns.items()
                if pattern and not is_term and not _NOT_PROSE.fullmatch(name[1:])
                for part in _read_pattern(text, pattern, name)
            ]
            start = _span(node.id)[0] - is_term
            entries.append(Entry("-" * is_term + node.id.name, start, _span(node)[1], *split_parts(parts)))
    return Outline(as_siblings(text, 0, entries))


def _read_pattern(text: str, pattern: ast.Pattern, name: str) -> Iterator[Value | Plural]:
    """Yield the selectors of a pattern, and the stretches between them."""
    for index, (selector, group) in enumerate(groupby(pattern.elements, _selector_in)):
        own_name = f"{name}:{index}" if index else name
        if selector:
            yield from _read_selector(text, selector, own_name)
            continue
        elements = list(group)
        start = _span(elements[0])[0]
        spelling = text[start : _span(elements[-1])[1]]
        start += len(spelling) - len(spelling.lstrip(" \n"))
        spelling = spelling.strip(" \n")
        opens_line = not text[text.rfind("\n", 0, start) + 1 : start].strip()
        spell = partial(_spell, frozenset(re.findall(PLACEABLE, spelling)), opens_line)
        yield Value(start, start + len(spelling), spelling, spell, own_name)


def _read_selector(text: str, selector: ast.SelectExpression, name: str) -> Iterator[Value | Plural]:
    keys = [
        variant.key.name if isinstance(variant.key, ast.Identifier) else variant.key.value
        for variant in selector.variants
    ]
    parts = [
        list(_read_pattern(text, variant.value, f"{name}[{key}]"))
        for key, variant in zip(keys, selector.variants, strict=True)
    ]
    counts = frozenset(int(key) for key in keys if key.isdigit())
    is_cardinal = (
        isinstance(selector.selector, ast.VariableReference) or "ordinal" not in text[slice(*_span(selector.selector))]
    )
    has_categories = all(key in CATEGORIES or key.isdigit() for key in keys)
    is_other_default = any(
        variant.default and key == "other" for key, variant in zip(keys, selector.variants, strict=True)
    )
    is_flat = all(len(of_variant) == 1 and isinstance(of_variant[0], Value) for of_variant in parts)
    forms = {}
    for key, variant, of_variant in zip(keys, selector.variants, parts, strict=True):
        start = _span(variant)[0]
        label = _LABEL.match(text, start)
        value = of_variant[0]
        is_form = is_cardinal and has_categories and is_other_default and is_flat and key in CATEGORIES
        if is_form and label and isinstance(value, Value):
            forms[key] = Form(text.rfind("\n", 0, start), value.end, label.span(), value)
        else:
            yield from of_variant
    if forms:
        yield Plural(forms, name, spell_label=_spell_label, exact=counts)


def _selector_in(element: ast.SyntaxNode) -> ast.SelectExpression | None:
    while isinstance(element, ast.Placeable):
        element = element.expression
    return element if isinstance(element, ast.SelectExpression) else None


def _span(node: ast.SyntaxNode) -> tuple[int, int]:
    assert node.span
    return node.span.start, node.span.end


def _spell_label(category: str) -> str:
    return "*[other]" if category == "other" else f"[{category}]"


def _spell(placeables: frozenset[str], opens_line: bool, text: str) -> str:
    """Write as a string literal whatever Fluent would take for syntax, but for the source's own `placeables`."""

    def as_text(special: re.Match[str]) -> str:
        if special[2]:
            return f'{special[1]}{{"{special[2]}"}}'
        return special[0] if special[0] in placeables else re.sub("[{}]", r'{"\g<0>"}', special[0])

    opening = "\n" * opens_line
    return _SPECIAL.sub(as_text, opening + re.sub(r"\n(?=\S)", "\n    ", text)).removeprefix(opening)
