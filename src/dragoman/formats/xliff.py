"""XLIFF 1.x and 2.x as a corpus, which holds only the translations that people have finished."""

from pathlib import Path

from dragoman.core.corpus import Corpus
from dragoman.formats.inline_codes import read_unit, visible_text
from dragoman.formats.languages import Direction, OtherLanguagesError, language_distance
from dragoman.formats.xliff_segments import UNIT_NAMES, Segment, Status, key_of, original_data_of, segments_of
from dragoman.formats.xml import XML_LANG, Element, inherited_attribute, stream_records

XLIFF_SUFFIXES = (".xlf", ".xliff", ".sdlxliff", ".mqxliff", ".mxliff")


def read_xliff(path: Path, direction: Direction) -> Corpus:
    """Read a pair from each finished segment. The file may run either way."""
    corpus = Corpus(str(path))
    languages = set[str]()
    has_direction = False
    for unit in stream_records(path, *UNIT_NAMES):
        original_data = original_data_of(unit)
        for segment in segments_of(unit):
            line = segment.parent.sourceline
            source_language = _language(segment.source, unit, "source-language", "srcLang")
            target_language = _language(segment.target, unit, "target-language", "trgLang")
            languages.update(filter(None, (source_language, target_language)))
            is_forwards = _is_forwards(direction, source_language, target_language)
            has_direction |= is_forwards is not None
            if is_forwards is None:
                corpus.skip("not in both languages", line)
            elif reason := _reason_to_skip(segment):
                corpus.skip(reason, line)
            else:
                source, target = (segment.source, segment.target) if is_forwards else (segment.target, segment.source)
                corpus.add_unit(read_unit(source, target, original_data, key_of(unit)), line)
    if not has_direction:
        raise OtherLanguagesError(path, direction, languages)
    corpus.names_languages = direction.pick(languages) is not None
    return corpus


def _reason_to_skip(segment: Segment) -> str | None:
    if inherited_attribute(segment.parent, "translate") == "no":
        return "marked as not to be translated"
    if segment.target is None or not visible_text(segment.target).strip():
        return "untranslated"
    # Many tools fill a new target with its source and state nothing, so a copy counts only if somebody stands by it.
    if segment.status in (Status.INITIAL, Status.UNSTATED) and segment.is_copy:
        return "untranslated"
    if segment.is_unreviewed_machine_output:
        return "unreviewed machine translation"
    return None if segment.is_finished else "unfinished"


def _is_forwards(direction: Direction, source: str | None, target: str | None) -> bool | None:
    """Tell whether the file runs the way of `direction`, or return None if it holds other languages.

    A language that the file does not name is taken to be the one asked for.
    """
    if source and target and source != target:
        tags = direction.pick([source, target])
        return None if tags is None else tags[0] == source
    source_fits = not source or language_distance(direction.source, source) is not None
    target_fits = not target or language_distance(direction.target, target) is not None
    return True if source_fits and target_fits else None


def _language(side: Element | None, unit: Element, version_1_attribute: str, version_2_attribute: str) -> str | None:
    declared = None if side is None else side.get(XML_LANG)
    return declared or inherited_attribute(unit, version_1_attribute) or inherited_attribute(unit, version_2_attribute)
