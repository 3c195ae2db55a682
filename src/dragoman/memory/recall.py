"""Choosing the stored translation of a text: by its wording, its key, its tags and its neighbours."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import regex

from dragoman.core.corpus import Tags, Unit
from dragoman.core.translator import Query
from dragoman.formats.languages import Direction
from dragoman.formats.tags import TAG_MARK, from_marked, insert_tags, split_tags, to_marked, trace_tags
from dragoman.memory.records import list_probes, text_key
from dragoman.memory.repair import fit_target, skeleton_of
from dragoman.memory.store import Stored, TranslationMemory
from dragoman.text.characters import BREAKS

_BREAK = regex.compile(f" *[{BREAKS}][ {BREAKS}]*")


class Hit(NamedTuple):
    """A stored translation that has been fitted to a query."""

    unit: Unit
    text: str
    repairs: list[str]
    tags: Tags
    tag_origins: tuple[int, ...]
    """For each of `tags`, which of the query's it is."""
    fits_context: bool
    """Whether the unit has the query's key, if the query has one."""
    is_whole: bool
    """False if the unit is a sentence that was cut out of a stored one."""


class Lookup:
    """The search for one query, in any number of memories."""

    def __init__(self, query: Query, direction: Direction) -> None:
        self._query = query
        self._direction = direction
        # Tags that are spelt in the text go back into the translation.
        self._text, self._spelt_tags = (query.text, ()) if query.tag_positions else split_tags(query.text)
        positions = query.tag_positions or [tag.position for tag in self._spelt_tags]
        self._key = text_key(self._text)
        self._tag_places = _places_of(self._text, positions)
        self._probes = list_probes(self._key, query.context, len(positions))

    def search(self, memories: Sequence[TranslationMemory]) -> Hit | None:
        """Return the best translation in the memories, which are parts of one. An earlier part has the later units."""
        ranked = []
        for age, memory in enumerate(memories):
            for stored in memory.find(self._probes):
                if hit := self._fit(stored):
                    ranked.append((self._rank(stored, hit), -age, stored.row, hit))
        return max(ranked)[-1] if ranked else None

    def _rank(self, stored: Stored, hit: Hit) -> tuple[int, ...]:
        """A later correction wins, unless it was made under another key."""
        asked = self._query.context
        context = stored.unit.context
        has_other_key = asked.key is not None and bool(context.key) and context.key != asked.key
        neighbours = sum(bool(text) and text == other for text, other in zip(asked[1:], context[1:], strict=True))
        return (
            not hit.repairs,
            stored.is_whole,
            not has_other_key,
            stored.batch,
            asked.key is not None and hit.fits_context,
            self._has_same_tags(stored.unit),
            neighbours,
            stored.unit.source == self._text,
        )

    def _has_same_tags(self, unit: Unit) -> bool:
        return self._tag_places == _places_of(unit.source, (tag.position for tag in unit.source_tags))

    def _fit(self, stored: Stored) -> Hit | None:
        unit = stored.unit
        uses_tags = bool(self._tag_places) and self._has_same_tags(unit) and TAG_MARK not in unit.target
        target_tags = unit.target_tags if uses_tags else ()
        marked = to_marked(unit.target, target_tags).strip(" \t\r\n")
        fitted = fit_target(text_key(unit.source), marked, self._key, self._direction)
        if not fitted:
            return None
        text, tags = from_marked(self._respace(fitted.target, unit), [tag.spelling for tag in target_tags])
        origins = trace_tags(unit.source_tags, tags) if uses_tags else None
        if self._spelt_tags:
            if [tag.spelling for tag in self._spelt_tags] != [tag.spelling for tag in unit.source_tags]:
                if origins is None:
                    return None
                tags = tuple(
                    tag._replace(spelling=self._spelt_tags[origin].spelling)
                    for tag, origin in zip(tags, origins, strict=True)
                )
            elif not uses_tags:
                return None
            text = insert_tags(text, tags)
            origins = None
        asked_key = self._query.context.key
        fits_context = asked_key is None or asked_key == (unit.context.key or "")
        return Hit(unit, text, fitted.repairs, tags if origins else (), origins or (), fits_context, stored.is_whole)

    def _respace(self, target: str, unit: Unit) -> str:
        """Give a stripped target the spaces around the query, or its own if its source had just those."""
        text = self._text
        if not _BREAK.search(text.strip()):  # one line in must give one line out
            target = _BREAK.sub(" ", target)
        has_own_edges = (
            text == unit.source != text.strip()
            and unit.target != unit.target.strip()
            and not _BREAK.search(unit.target + text)
        )
        model = unit.target if has_own_edges else text
        return model[: len(model) - len(model.lstrip())] + target + model[len(model.rstrip()) :]


def _places_of(text: str, positions: Iterable[int]) -> list[int]:
    """Return the tags' places in a form that neither spacing nor a repair changes."""
    places = []
    place = 0
    done = 0
    for position in positions:
        place += len("".join(skeleton_of(text[done:position]).split()))
        places.append(place)
        done = position
    return places
