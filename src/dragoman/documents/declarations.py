"""What a document declares about its language: a BCP 47 tag and a writing direction."""

from functools import lru_cache

from dragoman.formats.languages import base_language, is_language_code, script_of, short_code

_RIGHT_TO_LEFT_SCRIPTS = {
    "Adlm",
    "Arab",
    "Aran",
    "Hebr",
    "Mand",
    "Mend",
    "Nkoo",
    "Rohg",
    "Samr",
    "Syrc",
    "Thaa",
    "Yezi",
}


@lru_cache(256)
def language_tag(language: str) -> str:
    """Return the BCP 47 tag for a model's language code, such as `pt-BR` for `pt_BR` and `de` for `deu`."""
    if not is_language_code(language):
        return language
    primary, *subtags = language.replace("_", "-").split("-")
    # A tag that is already well formed keeps the script and region that the user gave.
    if primary == base_language(language) and all(subtag.isalnum() for subtag in subtags):
        return "-".join([primary, *subtags])
    return short_code(language)


@lru_cache(256)
def is_right_to_left(language: str) -> bool:
    """Tell whether the script that a language code states or implies is written from right to left."""
    return script_of(language) in _RIGHT_TO_LEFT_SCRIPTS
