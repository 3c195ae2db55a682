"""XLIFF files, versions 1.x and 2.x."""

from pathlib import Path

from dragoman.core.corpus import Corpus
from dragoman.formats.languages import Direction, OtherLanguagesError, distance
from dragoman.formats.xml import XML_LANG, Element, elements, plain_text

UNTRANSLATED_STATES = {"new", "needs-translation", "initial"}  # tools fill such a target with a copy of the source


def read_xliff(path: Path, direction: Direction) -> Corpus:
    corpus, found, matched = Corpus(str(path)), set[str](), False
    for unit in elements(path, "trans-unit", "segment"):
        source, target = unit.find("{*}source"), unit.find("{*}target")
        if source is None:
            continue
        source_tag = _language(source, unit, "source-language", "srcLang")
        target_tag = _language(target, unit, "target-language", "trgLang")
        found.update(filter(None, (source_tag, target_tag)))
        forwards = _is_forwards(direction, source_tag, target_tag)
        matched |= forwards is not None
        if forwards is None:
            corpus.skip("not in both languages", unit.sourceline)
        elif inherited(unit, "translate") == "no":
            corpus.skip("marked as not to be translated", unit.sourceline)
        elif target is None or not plain_text(target).strip() or target.get("state") in UNTRANSLATED_STATES:
            corpus.skip("untranslated", unit.sourceline)
        else:
            first, second = (source, target) if forwards else (target, source)
            corpus.add(plain_text(first), plain_text(second), unit.sourceline)
    if not matched:
        raise OtherLanguagesError(path, direction, found)
    corpus.names_languages = direction.pick(found) is not None
    return corpus


def _is_forwards(direction: Direction, source: str | None, target: str | None) -> bool | None:
    """Whether the file runs the way of `direction`, or None if it holds other languages.

    A language that the file does not name is taken to be the one asked for.
    """
    if source and target and source != target:
        tags = direction.pick([source, target])
        return None if tags is None else tags[0] == source
    if (not source or distance(direction.source, source) is not None) and (
        not target or distance(direction.target, target) is not None
    ):
        return True
    return None


def _language(side: Element | None, unit: Element, in_version_1: str, in_version_2: str) -> str | None:
    own = None if side is None else side.get(XML_LANG)
    return own or inherited(unit, in_version_1) or inherited(unit, in_version_2)


def inherited(element: Element, attribute: str) -> str | None:
    values = (holder.get(attribute) for holder in (element, *element.iterancestors()))
    return next(filter(None, values), None)
