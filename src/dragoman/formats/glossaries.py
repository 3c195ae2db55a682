"""Glossaries: a table of two columns, or TBX."""

from collections.abc import Iterator
from pathlib import Path

from dragoman.core.corpus import Corpus
from dragoman.core.errors import DragomanError
from dragoman.formats.languages import Direction, OtherLanguagesError
from dragoman.formats.lines import format_of
from dragoman.formats.tables import read_table
from dragoman.formats.xml import XML_LANG, Element, elements, plain_text

_RANKS = {"preferred": 0, "deprecated": 2, "superseded": 2, "notrecommended": 2, "obsolete": 2}
_ADMITTED = 1


def read_glossary(path: Path, direction: Direction, encoding: str | None) -> Corpus:
    if format_of(path) == ".tbx":
        return _read_tbx(path, direction)
    if format_of(path) not in (".csv", ".tsv", ".tab", ".txt"):
        raise DragomanError(f"{path} is not a CSV, TSV or TBX file. Save the glossary as one of those.")
    return read_table(path, direction, encoding)


def _read_tbx(path: Path, direction: Direction) -> Corpus:
    """Of 2008 or of 2019. Every source term of a concept gives its best target term, unless that is deprecated."""
    corpus, found = Corpus(str(path)), set[str]()
    for concept in elements(path, "termEntry", "conceptEntry"):
        terms = {
            language: list(_ranked_terms(own)) for own in concept if (language := own.get(XML_LANG) or own.get("lang"))
        }
        found.update(terms)
        if (tags := direction.pick(terms)) and (usable := [own for own in terms[tags[1]] if own[0] <= _ADMITTED]):
            for _, source in terms[tags[0]]:
                corpus.add(source, min(usable, key=lambda own: own[0])[1], concept.sourceline)
    if not corpus.pairs:
        raise OtherLanguagesError(path, direction, found)
    return corpus


def _ranked_terms(language: Element) -> Iterator[tuple[int, str]]:
    for term in language.iter("{*}term"):
        notes = term.getparent().iter("{*}termNote", "{*}administrativeStatus", "{*}usageStatus")
        statuses = [(note.text or "").strip().lower() for note in notes]
        ranks = (rank for name, rank in _RANKS.items() if any(own.startswith(name) for own in statuses))
        yield next(ranks, _ADMITTED), plain_text(term)
