"""gettext's PO and POT files."""

import gettext
import logging
import re
from collections.abc import Callable
from typing import Any

from translate.lang import factory

from dragoman.core.errors import DragomanError
from dragoman.documents.messages import read_message
from dragoman.documents.passages import Draft, Passage, Source
from dragoman.formats.catalogues import parse_po
from dragoman.formats.languages import distance

logger = logging.getLogger(__name__)

_PLURAL_FORMS = re.compile(r"nplurals\s*=\s*([1-9])\s*;\s*plural\s*=([^;]+)")
_COUNTS_TRIED = 120


def read_po(source: Source) -> Draft:
    try:
        store = parse_po(source.content)
        header = store.parseheader()
    except (ValueError, LookupError) as error:
        raise DragomanError(
            f"{source.path} is not a catalogue that can be read ({str(error)[:200]}). Check it with `msgfmt --check`."
        ) from error
    if (language := header.get("Language")) and distance(language, source.direction.target) is None:
        logger.warning(f"{source.path} says that it is in {language}, and the model writes {source.direction.target}.")
    plural_forms = _plural_forms(source, header.get("Plural-Forms", ""))
    counts_by_form = _counts_by_form(source, plural_forms)
    wanted = [
        (unit, _missing_forms(unit, counts_by_form)) for unit in store.units if unit.source and not unit.isobsolete()
    ]
    wanted = [(unit, forms) for unit, forms in wanted if any(isinstance(form, Passage) for form in forms)]

    def write() -> bytes:
        if not wanted:
            return source.content
        for unit, forms in wanted:
            texts = [form.spell() if isinstance(form, Passage) else form for form in forms]
            unit.target = texts if unit.hasplural() else texts[0]
            unit.markfuzzy()
        _complete_header(store, header, source.direction.target, plural_forms)
        return bytes(store).replace(b"\n", b"\r\n") if b"\r\n" in source.content[:1000] else bytes(store)

    return Draft([form for _, forms in wanted for form in forms if isinstance(form, Passage)], write)


def _plural_forms(source: Source, declared: str) -> str:
    """A template leaves them to be filled in."""
    if _PLURAL_FORMS.search(declared):
        return declared
    language = factory.getlanguage(source.direction.target)
    known = (language.nplurals, language.pluralequation) if language.nplurals else (2, "(n != 1)")
    return "nplurals={}; plural={};".format(*known)


def _counts_by_form(source: Source, plural_forms: str) -> list[list[int]]:
    found = _PLURAL_FORMS.search(plural_forms)
    assert found
    try:
        rule: Callable[[int], int] = gettext.c2py(found[2].strip())
        return [[count for count in range(_COUNTS_TRIED) if rule(count) == form] for form in range(int(found[1]))]
    except (ValueError, ArithmeticError, RecursionError) as error:
        raise DragomanError(f"{source.path}: its Plural-Forms cannot be read ({error}). Mend the header.") from error


def _missing_forms(unit: Any, counts_by_form: list[list[int]]) -> list[Passage | str]:
    """For each form, the translation that it has, or the message to translate for it."""
    messages, present = (
        [str(text) for text in getattr(side, "strings", [side])] for side in (unit.source, unit.target)
    )
    if not unit.hasplural():
        return [present[0] or read_message(messages[0])]
    singular, plural = messages[0], messages[-1]
    # "One file" cannot serve a form that is also for 21, as in Russian.
    has_number = singular.count("%") + singular.count("{") >= plural.count("%") + plural.count("{")
    wanted = [
        singular if 1 in counts and len(counts_by_form) > 1 and (has_number or counts == [1]) else plural
        for counts in counts_by_form
    ]
    return [(present[form] if form < len(present) else "") or read_message(text) for form, text in enumerate(wanted)]


def _complete_header(store: Any, header: dict[str, str], language: str, plural_forms: str) -> None:
    wanted = {
        "Content-Type": "text/plain; charset=UTF-8",
        "Language": header.get("Language") or language.replace("-", "_"),
    }
    if header.get("Content-Transfer-Encoding", "ENCODING") == "ENCODING":
        wanted["Content-Transfer-Encoding"] = "8bit"
    if "Plural-Forms" in header or any(unit.hasplural() for unit in store.units):
        wanted["Plural-Forms"] = plural_forms
    if changes := {name: value for name, value in wanted.items() if header.get(name, "").lower() != value.lower()}:
        store.updateheader(add=True, **{name.replace("-", "_"): value for name, value in changes.items()})
