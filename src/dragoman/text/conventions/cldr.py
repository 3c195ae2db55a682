"""What Unicode's Common Locale Data Repository (CLDR) says of a language, for where a corpus shows nothing."""

from functools import cache
from typing import NamedTuple

import babel
from babel.numbers import get_decimal_symbol, get_group_symbol

from dragoman.formats.languages import base_language, locale_names

# Babel does not ship CLDR's delimiters. These are those of the larger languages that do not use “ and ”.
_LANGUAGES_BY_QUOTES = {
    ("„", "“"): "bg cs de et hr is ka lt mk sk sl",
    ("„", "”"): "bs hu pl ro sr",
    ("”", "”"): "fi he sv",
    ("”", "“"): "ar ur",
    ("«", "»"): "am be ca el eu fa hy it kk ky nb nn no pt_PT ru sq ti uk",
    ("«\u00a0", "\u00a0»"): "fr",
    ("‘", "’"): "nl",
    ("「", "」"): "ja zh_Hant zh_TW zh_HK yue",
}
_QUOTES = {name: marks for marks, names in _LANGUAGES_BY_QUOTES.items() for name in names.split()}
_LANGUAGES_WITH_DOTTED_ORDINALS = "bs cs da de et eu fi fo hr hu is lv nb nn no pl sk sl sr tr"


class Separators(NamedTuple):
    """The marks inside a number such as 1,234.5."""

    group: str
    decimal: str


@cache
def number_separators(language: str) -> Separators | None:
    """Return the marks that `language` writes between Latin digits, or None if CLDR does not know it."""
    locale = _locale_of(language)
    return Separators(get_group_symbol(locale), get_decimal_symbol(locale)) if locale else None


@cache
def quotation_marks(language: str) -> tuple[str, str]:
    """Return the opening and the closing quotation mark of `language`, with any space that goes inside them."""
    return next((_QUOTES[name] for name in locale_names(language) if name in _QUOTES), ("“", "”"))


def plural_category(number: int, language: str) -> str:
    """Return the plural form that `number` takes in `language`. For one that CLDR lacks, only 1 is told apart."""
    locale = _locale_of(language)
    return locale.plural_form(number) if locale else "one" if number == 1 else "other"


@cache
def _locale_of(language: str) -> babel.Locale | None:
    return next((babel.Locale.parse(name) for name in locale_names(language) if babel.localedata.exists(name)), None)


def has_dotted_ordinals(language: str) -> bool:
    """Tell whether `language` writes "third" as `3.`."""
    return base_language(language) in _LANGUAGES_WITH_DOTTED_ORDINALS.split()
