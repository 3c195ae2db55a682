"""Fuzzy-match repair: fitting a stored translation to a source that differs in what a translator only copies."""

from difflib import SequenceMatcher

from dragoman.memory.index import WORD
from dragoman.memory.store import Match


def repair_match(match: Match, source: str) -> str:
    """Return the match's target, with the source's words in place of the differing ones that it had copied.

    Those are numbers, names and identifiers. One counts as copied if the target has it just once.
    """
    old_words = WORD.findall(match.source)
    new_words = WORD.findall(source)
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
