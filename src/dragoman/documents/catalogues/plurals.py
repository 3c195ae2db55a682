"""The plural categories of CLDR, and which of a message's forms each category of the target is translated from."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from babel import Locale, localedata
from babel.messages.plurals import PLURALS
from translate.lang.data import languages as toolkit_languages

from dragoman.formats.languages import locale_names
from dragoman.formats.resources.outline import CATEGORIES

Number = int | Decimal

_CUSTOMARY_RULES = {"pt_PT": (2, "(n != 1)")}

# These reach every category of every language. The first that fits is shown to the translator, so 0 comes late.
INTEGER_SAMPLES = (*range(1, 202), 0, 800, 1000, 1_000_000)
_SAMPLES: tuple[Number, ...] = (*INTEGER_SAMPLES, *map(Decimal, ("1.5", "2.5", "0.5", "0.1")))


class Form(NamedTuple):
    """How one plural form of a translation is made."""

    category: str
    origin: str
    """The category of the source's form that is translated for it."""
    sample: Number | None
    """A number of that category, which stands in for the count so that the words around it are inflected to fit."""


def gettext_plural_forms(language: str) -> str | None:
    """Returns the `Plural-Forms` for a new catalogue in a language, if its rule is known.

    translate-toolkit's table comes first, since it has the rules that catalogues customarily use. CLDR's, in Babel,
    has more languages, but also forms that no older catalogue has, such as a French one for millions.
    """
    for name in locale_names(language):
        rule = _CUSTOMARY_RULES.get(name) or toolkit_languages.get(name, ())[1:] or PLURALS.get(name)
        if rule:
            return "nplurals={}; plural={};".format(*rule)
    return None


@lru_cache(256)
def numbers_by_category(language: str, *, ordinal: bool) -> Mapping[str, list[Number]]:
    """Returns sample numbers for each of a language's categories, or nothing for a language that CLDR lacks."""
    # Babel has locales for which CLDR has no rule, and would give those a single category.
    names = (name for name in locale_names(language) if name.partition("_")[0] in PLURALS)
    name = next(filter(localedata.exists, names), None)
    if name is None:
        return {}
    locale = Locale.parse(name)
    rule = locale.ordinal_form if ordinal else locale.plural_form
    numbers: dict[str, list[Number]] = {category: [] for category in CATEGORIES if category in {*rule.tags, "other"}}
    for number in _SAMPLES:
        if isinstance(number, int) or not ordinal:
            numbers[rule(number)].append(number)
    return numbers


def plan_forms(
    source: str, target: str, shows_count: Mapping[str, bool], *, ordinal: bool, exact: Collection[Number] = ()
) -> tuple[Form, ...]:
    """Returns the forms that a message needs in the language `target`, in CLDR's order.

    `shows_count` has the message's categories in the language `source`, `other` among them, and says which of
    them print the number. The numbers in `exact` have forms of their own.
    """
    return _plan_forms(source, target, tuple(shows_count.items()), ordinal, frozenset(exact))


@lru_cache(1024)
def _plan_forms(
    source: str, target: str, source_forms: tuple[tuple[str, bool], ...], ordinal: bool, exact: frozenset[Number]
) -> tuple[Form, ...]:
    shows_count = dict(source_forms)
    target_numbers = numbers_by_category(target, ordinal=ordinal)
    source_numbers = numbers_by_category(source, ordinal=ordinal) or numbers_by_category("en", ordinal=ordinal)
    # Dart and i18next take `zero` for 0 in any language, and Dart takes `two` for 2.
    conventional: dict[str, list[Number]] = {
        category: [number] for category, number in (("zero", 0), ("two", 2)) if category not in source_numbers
    }
    served = {**source_numbers, **conventional}
    origin_of = {
        number: category if category in shows_count else "other"
        for category, numbers in served.items()
        for number in numbers
    }
    forms = []
    for category in CATEGORIES:
        numbers = [number for number in target_numbers.get(category, ()) if number not in exact]
        if numbers or (category == "other" and target_numbers):
            forms.append(_plan_form(category, numbers, origin_of, shows_count, ordinal=ordinal))
        elif category in shows_count and (category in conventional or category in target_numbers or not target_numbers):
            forms.append(Form(category, category, None))
    return tuple(forms)


def _plan_form(
    category: str,
    numbers: list[Number],
    origin_of: Mapping[Number, str],
    shows_count: Mapping[str, bool],
    *,
    ordinal: bool,
) -> Form:
    origins = list(dict.fromkeys(origin_of[number] for number in numbers))
    origin = category if category in origins or not origins or category == "other" else origins[0]
    # "One file" cannot serve a category that also holds 21, as Russian's `one` does.
    if len(origins) > 1 and shows_count["other"] and not shows_count[origin]:
        origin = "other"
    if origin == category and not ordinal:
        return Form(category, origin, None)
    return Form(category, origin, next((number for number in numbers if origin_of[number] == origin), None))
