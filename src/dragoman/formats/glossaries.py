"""Glossaries, as tables or as TBX, with the status of each translation."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

from dragoman.core.corpus import Corpus, Pair
from dragoman.core.errors import DragomanError
from dragoman.formats.columns import status_columns
from dragoman.formats.inline_codes import visible_text
from dragoman.formats.languages import Direction, OtherLanguagesError
from dragoman.formats.lines import format_of
from dragoman.formats.tables import open_table
from dragoman.formats.xml import XML_LANG, Element, local_name, stream_records

MAX_TERM_LENGTH = 200  # characters
MAX_TERMS = 500_000


class _Status(IntEnum):
    PREFERRED = 0
    ADMITTED = 1
    FORBIDDEN = 2


# The values of TBX's picklists without their suffixes, and those that term bases export instead.
_STATUSES = {
    **dict.fromkeys(["preferred", "recommended", "standardized"], _Status.PREFERRED),
    **dict.fromkeys(["admitted", "allowed", "approved", "accepted", "permitted"], _Status.ADMITTED),
    **dict.fromkeys(["deprecated", "superseded", "obsolete", "outdated", "notrecommended"], _Status.FORBIDDEN),
    **dict.fromkeys(["forbidden", "prohibited", "banned", "blacklisted", "rejected", "nonterm"], _Status.FORBIDDEN),
    **dict.fromkeys(["donotuse", "dontuse", "notallowed", "disallowed", "avoid"], _Status.FORBIDDEN),
}
_YES = {"true", "yes", "y", "x", "1", "wahr", "vrai", "ja", "oui"}  # a spreadsheet writes TRUE in its own language
_NO = {"false", "no", "n", "0", "", "falsch", "faux", "nein", "non"}
_STATUS_FIELD = re.compile("status|authorization|usage$|^use$")


@dataclass
class Termbase(Corpus):
    """What one glossary file holds. Its `pairs` are the translations to enforce, the better ones first."""

    forbidden: list[Pair] = field(default_factory=list)
    """Source terms, which may be empty, each with a translation that must not be written."""

    def add_term(self, source: str, target: str, line: int, *, is_forbidden: bool = False) -> None:
        """Add a translation of a term, within the limits on a glossary."""
        if max(len(source), len(target)) > MAX_TERM_LENGTH:
            raise DragomanError(
                f"{self.name}, line {line}: a term is over the limit of {MAX_TERM_LENGTH} characters. "
                "Give whole segments with --memory."
            )
        if len(self.pairs) + len(self.forbidden) >= MAX_TERMS:
            raise DragomanError(
                f"{self.name}, line {line}: a glossary may have {MAX_TERMS:,} terms. Keep only those that you need."
            )
        if is_forbidden:
            self.forbidden.append((source, target))
        else:
            self.add(source, target, line)


def read_glossary(path: Path, direction: Direction, encoding: str | None) -> Termbase:
    """Read a CSV, TSV, XLSX or TBX file of terms."""
    if format_of(path) == ".tbx":
        return _read_tbx(path, direction)
    if format_of(path) not in (".csv", ".tsv", ".tab", ".txt", ".xlsx"):
        raise DragomanError(f"{path} is not a CSV, TSV, XLSX or TBX file. Save the glossary as one of those.")
    return _read_table(path, direction, encoding)


def _read_table(path: Path, direction: Direction, encoding: str | None) -> Termbase:
    table = open_table(path, direction, encoding)
    termbase = Termbase(str(path), names_languages=table.names_languages)
    columns = status_columns(table.header, table.columns, direction)
    # Of several translations the first counts, so the preferred ones are added in a pass of their own.
    for wants_preferred in (True, False) if columns else (False,):
        for line, cells in table.records():
            fields = [(name, cells[column]) for column, name in columns.items() if column < len(cells)]
            status = _status_of(fields)
            if (status is _Status.PREFERRED) != wants_preferred:
                continue
            source, target = table.pair(cells)
            termbase.add_term(source, target, line, is_forbidden=status is _Status.FORBIDDEN)
            for term in _listed_as_forbidden(fields):
                termbase.add_term(source, term, line, is_forbidden=True)
    return termbase


def _listed_as_forbidden(fields: list[tuple[str, str]]) -> Iterator[str]:
    """Yield the terms in a column such as Forbidden, where it holds translations rather than yes or no."""
    for name, value in fields:
        if _STATUSES.get(name) is _Status.FORBIDDEN and _keyword(value) not in {*_YES, *_NO, *_STATUSES}:
            yield from (term.strip() for term in re.split("[;|]", value))


def _read_tbx(path: Path, direction: Direction) -> Termbase:
    """Read TBX 2 (2008) or 3 (2019). Every source term of a concept gets the best of its target terms."""
    termbase = Termbase(str(path))
    languages = set[str]()
    picked = set[tuple[str, str]]()
    for concept in stream_records(path, "termEntry", "conceptEntry"):
        terms = _terms_by_language(concept)
        languages.update(terms)
        tags = direction.pick(terms)
        if tags is None:
            continue
        picked.add(tags)
        targets = sorted(terms[tags[1]], key=lambda term: term[0])
        forbidden = [target for status, target in targets if status is _Status.FORBIDDEN]
        for _, source in terms[tags[0]]:
            if len(forbidden) < len(targets):
                termbase.add_term(source, targets[0][1], concept.sourceline)
            for target in forbidden:
                termbase.add_term(source, target, concept.sourceline, is_forbidden=True)
    if not picked:
        raise OtherLanguagesError(path, direction, languages)
    narrowed = direction.in_one_script(picked)
    return termbase if narrowed == direction else _read_tbx(path, narrowed)


def _terms_by_language(concept: Element) -> dict[str, list[tuple[_Status, str]]]:
    """List a concept's terms. One without a status has that of its language's section, or of the concept."""
    terms: defaultdict[str, list[tuple[_Status, str]]] = defaultdict(list)
    statuses: dict[Element, _Status | None] = {}
    for section in concept.iterchildren("{*}langSet", "{*}langSec"):
        language = section.get(XML_LANG) or section.get("lang")
        for term in section.iter("{*}term"):
            status = None
            holder = term
            while status is None and holder is not concept:
                holder = holder.getparent()
                if holder not in statuses:
                    statuses[holder] = _status_of(_fields_of(holder))
                status = statuses[holder]
            if language and (text := visible_text(term).strip()):
                terms[language].append((_Status.ADMITTED if status is None else status, text))
    return terms


def _fields_of(holder: Element) -> list[tuple[str, str]]:
    """List the data categories of a term or a section, which TBX names by a `type` or by the element itself."""
    fields = [("status", flag) for flag in holder.get("weblate-flags", "").split(",")]
    for child in holder:
        is_group = local_name(child) in ("termNoteGrp", "descripGrp", "adminGrp")
        fields += [(note.get("type") or local_name(note), note.text or "") for note in (child if is_group else [child])]
    return fields


def _status_of(fields: list[tuple[str, str]]) -> _Status | None:
    """Read fields such as ("usageStatus", "deprecated") or ("Forbidden", "true"). A ban outranks the rest."""
    statuses = set()
    for name, value in fields:
        name = _keyword(name)
        value = _keyword(value)
        if name in _STATUSES and value in _YES:
            statuses.add(_STATUSES[name])
        elif value in _STATUSES and (name in _STATUSES or name == "termnote" or _STATUS_FIELD.search(name)):
            statuses.add(_STATUSES[value])
    return _Status.FORBIDDEN if _Status.FORBIDDEN in statuses else min(statuses, default=None)


def _keyword(text: str) -> str:
    """Return `deprecated` for `deprecatedTerm-admn-sts`, and `donotuse` for `Do not use`."""
    letters = re.sub(r"[\W_]+", "", text.lower())
    return letters if letters in _STATUSES else letters.removesuffix("admnsts").removesuffix("term")
