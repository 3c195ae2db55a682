"""Fuzzy-match repair: fitting a stored translation to a source that differs in what a translator only copies."""

import re
from collections import Counter
from difflib import SequenceMatcher
from typing import NamedTuple

from dragoman.core.translator import Match
from dragoman.formats.inline_codes import PLACEHOLDER
from dragoman.formats.languages import Direction, base_language
from dragoman.formats.tags import TAG_MARK
from dragoman.memory.index import WORD
from dragoman.text.characters import has_letters
from dragoman.text.conventions.cldr import plural_category
from dragoman.text.placeholders import Masked
from dragoman.text.spans import literal_spans
from dragoman.text.truecasing import capitalize, capitalizes_nouns, to_lower, to_upper

_NUMBER = r"(?<![\w])[0-9]{1,18}(?:[.,][0-9]{1,18}){0,6}"
_VARIABLE = re.compile(f"{PLACEHOLDER.pattern}|{_NUMBER}")
_SEPARATOR = re.compile("[.,]")
_ARGUMENT_NUMBER = re.compile(r"(?<=%)\d{1,3}\$")
_STAND_IN = re.compile(r"\{x\d+\}")
_FINAL_STOPS = ".…"


class Fitted(NamedTuple):
    """A stored target, made to suit a source."""

    target: str
    repairs: list[str]
    """What had to be changed. With none, the stored source is that source."""


def skeleton_of(source: str) -> str:
    """Return what is the same for sources that differ only in numbers, placeholders, case and a final stop."""
    return _VARIABLE.sub("#", source).casefold().rstrip(_FINAL_STOPS)


def fit_target(old_source: str, target: str, source: str, direction: Direction) -> Fitted | None:
    """Turn the translation of `old_source` into one of `source`, if that is safe. Any TAG_MARK in it stays."""
    if old_source == source:
        return Fitted(target, [])
    if skeleton_of(old_source) != skeleton_of(source) or not has_letters(_VARIABLE.sub("", source)):
        return None
    old_variables, new_variables = _VARIABLE.findall(old_source), _VARIABLE.findall(source)
    old_text, new_text = _VARIABLE.sub("#", old_source), _VARIABLE.sub("#", source)
    fitted: str | None = target
    repairs: list[str] = []
    if len(old_variables) != len(new_variables):
        return None
    if old_variables != new_variables:
        fitted = _replace_variables(target, old_variables, new_variables, direction)
        changes = [(old, new) for old, new in zip(old_variables, new_variables, strict=True) if not _is_same(old, new)]
        repairs += dict.fromkeys("a number" if old[0].isdigit() else "a placeholder" for old, _ in changes)
    old_body, new_body = old_text.rstrip(_FINAL_STOPS), new_text.rstrip(_FINAL_STOPS)
    if fitted and old_body != new_body:
        fitted = _match_case(fitted, old_body, new_body, base_language(direction.target))
        repairs.append("case")
    old_ending, new_ending = old_text[len(old_body) :], new_text[len(new_body) :]
    if fitted and old_ending != new_ending:
        fitted = _match_ending(fitted, old_ending, new_ending)
        repairs.append("the final stop")
    return Fitted(fitted, repairs) if fitted else None


def has_same_placeholders(source: str, target: str) -> bool:
    """Tell whether a translation has just its source's placeholders, whatever numbers it gives to the arguments."""
    in_source, in_target = (sorted(PLACEHOLDER.findall(_ARGUMENT_NUMBER.sub("", text))) for text in (source, target))
    return in_source == in_target


def _is_same(old: str, new: str) -> bool:
    """A document's inline code reaches a translator as `{x1}` whatever it holds, and `%s` may do so as `%1$s`."""
    return bool(_STAND_IN.fullmatch(new)) or _ARGUMENT_NUMBER.sub("", new) == old or old == new


def _replace_variables(target: str, olds: list[str], news: list[str], direction: Direction) -> str | None:
    """Put each new number or placeholder where the target has the old one. It must be clear where that is."""
    waiting: dict[str, list[str]] = {}
    for old, new in zip(reversed(olds), reversed(news), strict=True):
        if old[0].isdigit() != new[0].isdigit() or (old[0].isdigit() and not _are_read_alike(old, new, direction)):
            return None
        waiting.setdefault(_identity(old), []).append(new)
    changed = {_identity(old) for old, new in zip(olds, news, strict=True) if old != new}
    counts = Counter(map(_identity, _VARIABLE.findall(target)))
    # The target may number the arguments that the source takes in turn.
    arguments = [f"%{position}${old[1:]}" for position, old in enumerate((old for old in olds if old[0] == "%"), 1)]
    if arguments and all(counts[argument] == 1 for argument in arguments) and set(arguments) - set(olds):
        numbered = iter(arguments)
        return _replace_variables(target, [next(numbered) if old[0] == "%" else old for old in olds], news, direction)
    for identity in changed:
        is_ambiguous = identity[0].isdigit() and len(set(waiting[identity])) > 1
        if is_ambiguous or counts[identity] != len(waiting[identity]):
            return None

    def replace(variable: re.Match[str]) -> str:
        if _identity(variable[0]) not in changed:
            return variable[0]
        new = waiting[_identity(variable[0])].pop()
        if not new[0].isdigit():
            return new
        separators = iter([*_SEPARATOR.findall(variable[0]), ""])
        return "".join(group + next(separators) for group in _SEPARATOR.split(new))

    return _VARIABLE.sub(replace, target)


def _identity(variable: str) -> str:
    """A translator may have changed a number's separators."""
    return _SEPARATOR.sub(".", variable) if variable[0].isdigit() else variable


def _are_read_alike(old: str, new: str, direction: Direction) -> bool:
    """Tell whether two numbers have the same shape, and the same plural form in the target language."""
    if _SEPARATOR.findall(old) != _SEPARATOR.findall(new):
        return False
    old_value, new_value = (int(_SEPARATOR.sub("", number)) for number in (old, new))
    old_form, new_form = (plural_category(value, direction.target) for value in (old_value, new_value))
    return old_form == new_form


def _match_case(target: str, old_source: str, source: str, language: str) -> str | None:
    if old_source.isupper():  # nothing tells which of the target's words keep a capital
        return None
    masked = Masked.around(target, literal_spans(target))
    if source.isupper():
        return masked.map_plain(lambda plain: to_upper(plain, language)).whole
    first = len(target) - len(target.lstrip(f"{TAG_MARK} ¿¡"))
    if source[0].isupper() and not old_source[0].isupper() and masked.plain[0][first:]:
        return target[:first] + capitalize(target[first:], language)
    is_ordinary_word = target[first + 1 : first + 2].islower() and not capitalizes_nouns(language)
    if old_source[0].isupper() and not source[0].isupper() and is_ordinary_word:
        return target[:first] + to_lower(target[first], language) + target[first + 1 :]
    return target


def _match_ending(target: str, old_ending: str, ending: str) -> str | None:
    """Change the final stop, if the target ends as its source did, in a script with our kind of stop."""
    body = target.rstrip(_FINAL_STOPS)
    last = body.rstrip(TAG_MARK)[-1:]
    return body + ending if target == body + old_ending and (last.islower() or last.isupper()) else None


def repair_match(match: Match, source: str) -> str:
    """Return the match's target, with the source's words in place of the differing ones that it had copied.

    Those are numbers, names and identifiers. One counts as copied if the target has it just once.
    """
    old_words = WORD.findall(match.source)
    new_words = WORD.findall(source)
    if not any(_are_of_a_kind(word, word) for word in old_words):  # as in most matches, which need no alignment then
        return match.target
    target_words = WORD.findall(match.target)
    replacements = {}
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old_words, new_words, False).get_opcodes():
        if old_end - old_start == new_end - new_start:
            for old, new in zip(old_words[old_start:old_end], new_words[new_start:new_end], strict=True):
                if old != new and _are_of_a_kind(old, new) and old_words.count(old) == target_words.count(old) == 1:
                    replacements[old] = new
    return WORD.sub(lambda word: replacements.get(word[0], word[0]), match.target) if replacements else match.target


def _are_of_a_kind(old: str, new: str) -> bool:
    """Tell whether both are numbers, or both have the look of an identifier. A plain word may need translating."""
    return all(word.isalnum() or "_" in word for word in (old, new)) and not any(
        word.isalpha() and word[1:] == word[1:].lower() for word in (old, new)
    )
