"""The plural categories of CLDR, and which of a message's forms each category of the target is translated from."""

from collections.abc import Collection, Mapping
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from babel import Locale, localedata
from babel.messages.plurals import PLURALS

from dragoman.formats.languages import base_language

CATEGORIES = ("zero", "one", "two", "few", "many", "other")

Number = int | Decimal

# These reach every category of every language. The first that fits is shown to the translator, so 0 comes late.
_SAMPLES: tuple[Number, ...] = (*range(1, 202), 0, 800, 1000, 1_000_000, *map(Decimal, ("1.5", "2.5", "0.5", "0.1")))


class Form(NamedTuple):
    """How one plural form of a translation is made."""

    category: str
    origin: str
    """The category of the source's form that is translated for it."""
    sample: Number | None
    """A number of that category, which stands in for the count so that the words around it are inflected to fit."""


def locale_names(language: str) -> list[str]:
    """Returns the names under which tables of plural rules may list a language, the most specific first."""
    base = base_language(language)
    subtags = language.partition("@")[0].replace("-", "_").split("_")[1:]
    return [*(f"{base}_{subtag.upper()}" for subtag in subtags if len(subtag) == 2), base]


@lru_cache(256)
def numbers_by_category(language: str, *, ordinal: bool) -> Mapping[str, list[Number]]:
    """Returns sample numbers for each of a language's categories, or nothing for a language that CLDR lacks."""
    name = next(filter(localedata.exists, locale_names(language)), None)
    if name is None:
        return {}
    locale = Locale.parse(name)
    rule = locale.ordinal_form if ordinal else locale.plural_form
    if not rule.tags and not ordinal and locale.language not in PLURALS:
        return {}  # Babel has the locale, but CLDR has no rule for it.
    numbers: dict[str, list[Number]] = {category: [] for category in CATEGORIES if category in {*rule.tags, "other"}}
    for number in _SAMPLES:
        if isinstance(number, int) or not ordinal:
            numbers[rule(number)].append(number)
    return numbers


def plan_forms(
    source: str, target: str, shows_count: Mapping[str, bool], *, ordinal: bool, exact: Collection[Number] = ()
) -> list[Form]:
    """Returns the forms that a message needs in the language `target`, in CLDR's order.

    `shows_count` has the message's categories in the language `source`, `other` among them, and says which of
    them print the number. The numbers in `exact` have forms of their own.
    """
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
    return forms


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
