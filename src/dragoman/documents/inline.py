"""Translating passages: whole sentences go to the translator, and the markup is put back around the same words."""

from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

from dragoman.core.translator import Recall, Translation
from dragoman.documents.passages import Omission, Outcome, Part, Passage
from dragoman.documents.plain_segments import PlainSegment, has_prose
from dragoman.documents.segments import split_segments
from dragoman.documents.stored import Finished, recall_passages
from dragoman.text.words import token_links_of

Translate = Callable[[list[str], bool], list[Translation]]
"""A function that translates texts. Its second argument says whether their word alignments are needed."""

_CHARACTERS_PER_CALL = 2**22  # the translator's results take many times the room of what is kept of them


class _Result(NamedTuple):
    """A translation, with the four offsets of each of its token links in a row."""

    text: str
    links: Sequence[int]
    outcome: Outcome


def translate_passages(
    passages: Sequence[Passage], translate: Translate, recall: Recall | None = None
) -> list[Omission]:
    """Replace the parts of each passage by their translation, and return what could not be done properly."""
    if recall:
        recall_passages(passages, recall)
    # Segments are built twice rather than kept, since there may be millions. Equal texts are translated once.
    texts: dict[bool, dict[str, None]] = {False: {}, True: {}}
    for passage in passages:
        for parts in filter(has_prose, split_segments(passage.parts)):
            segment = PlainSegment(parts)
            texts[segment.needs_links][segment.text] = None
    results = {needs_links: _translate_texts(texts[needs_links], needs_links, translate) for needs_links in texts}
    omissions: list[Omission] = []
    for passage in passages:
        translated: list[Part] = []
        outcomes = []
        for parts in split_segments(passage.parts):
            if has_prose(parts):
                segment = PlainSegment(parts)
                text, links, outcome = results[segment.needs_links][segment.text]
                translated += segment.restore(text, links, omissions)
                outcomes.append(outcome)
            elif isinstance(parts[0], Finished):
                stored_parts, outcome = parts[0].data
                translated += stored_parts
                outcomes.append(outcome)
            else:
                translated += parts
        passage.outcomes = outcomes or passage.outcomes
        passage.parts = translated if _differ(translated, passage.original) else passage.original
    return omissions


def plain_texts(passage: Passage) -> Iterator[str]:
    """Yield the text of each segment of a passage that has prose, as a translator would be given it."""
    return (PlainSegment(parts).text for parts in split_segments(passage.parts) if has_prose(parts))


def _differ(translated: list[Part], original: list[Part]) -> bool:
    """Compare two lists of parts, regardless of how their text is divided into strings."""

    def flatten(parts: list[Part]) -> Iterator[Part]:
        return chain.from_iterable(part if isinstance(part, str) else (part,) for part in parts)

    return translated != original and any(
        new != old for new, old in zip_longest(flatten(translated), flatten(original))
    )


def _translate_texts(texts: Iterable[str], needs_links: bool, translate: Translate) -> dict[str, _Result]:
    results = {}
    for batch in _batches(texts):
        for text, translation in zip(batch, translate(batch, needs_links), strict=True):
            links = array("i", chain.from_iterable(token_links_of(text, translation))) if needs_links else ()
            results[text] = _Result(translation.text, links, Outcome.of(text, translation))
    return results


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch = []
    characters = 0
    for text in texts:
        batch.append(text)
        characters += len(text)
        if characters >= _CHARACTERS_PER_CALL:
            yield batch
            batch = []
            characters = 0
    if batch:
        yield batch
