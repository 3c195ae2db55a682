"""Texts with inline tags: taking the tags out, pairing them, and putting them back."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import accumulate

from dragoman.core.corpus import Tag, Tags

TAG = re.compile(r"<(/?)([A-Za-z][\w:-]{0,40}|\d{1,3})(?:[\s.=][^<>]{0,500})?/?>")
"""A tag as messages and subtitles have them. The groups are the slash of an end tag, and the name."""
TAG_MARK = "\ufdec"
"""A noncharacter that holds a tag's place while the text around it is edited."""


def split_tags(text: str) -> tuple[str, Tags]:
    """Take out the tags that come in pairs. One without a partner, such as `<file>`, is part of the text."""
    if "</" not in text or TAG_MARK in text:
        return text, ()
    counts = Counter(TAG.findall(text))
    spellings = []

    def mark(tag: re.Match[str]) -> str:
        if counts["", tag[2]] != counts["/", tag[2]]:
            return tag[0]
        spellings.append(tag[0])
        return TAG_MARK

    return from_marked(TAG.sub(mark, text), spellings)


def insert_tags(text: str, tags: Iterable[Tag]) -> str:
    """Return the text with the tags spelt in it."""
    pieces = []
    done = 0
    for position, spelling in tags:
        pieces += [text[done:position], spelling]
        done = position
    return "".join(pieces) + text[done:]


def to_marked(text: str, tags: Tags) -> str:
    """Return the text with a TAG_MARK in the place of each tag."""
    return insert_tags(text, (Tag(position, TAG_MARK) for position, _ in tags))


def from_marked(marked: str, spellings: Sequence[str]) -> tuple[str, Tags]:
    """Return the plain text of `marked`, and a tag of the next spelling for each TAG_MARK."""
    if not spellings:
        return marked, ()
    pieces = marked.split(TAG_MARK)
    return "".join(pieces), tuple(map(Tag, accumulate(map(len, pieces)), spellings))


def pair_tags(spellings: Sequence[str]) -> dict[int, int] | None:
    """Return the index of each start tag's end tag, or None unless they all nest well."""
    ends = {}
    unclosed: list[tuple[int, str]] = []
    for index, spelling in enumerate(spellings):
        tag = TAG.fullmatch(spelling)
        if tag and not tag[1]:
            unclosed.append((index, tag[2]))
        elif tag and unclosed and unclosed[-1][1] == tag[2]:
            ends[unclosed.pop()[0]] = index
        else:
            return None
    return None if unclosed else ends


def trace_tags(source_tags: Tags, target_tags: Tags) -> tuple[int, ...] | None:
    """Return for each tag of a translation which of its source's it is, or None unless it has each of those once."""
    source_ends, target_ends = (pair_tags([tag.spelling for tag in tags]) for tags in (source_tags, target_tags))
    if source_ends is None or target_ends is None or len(source_tags) != len(target_tags):
        return None
    origins: dict[int, int] = {}
    # A translator may have changed an attribute, such as a link's address.
    for identify in (str, lambda spelling: TAG.findall(spelling)[0]):
        waiting: dict[object, list[int]] = {}
        for start in sorted(source_ends.keys() - origins.values(), reverse=True):
            waiting.setdefault(identify(source_tags[start].spelling), []).append(start)
        for start in sorted(target_ends.keys() - origins.keys()):
            if starts := waiting.get(identify(target_tags[start].spelling)):
                origins[start] = starts.pop()
                origins[target_ends[start]] = source_ends[origins[start]]
    return tuple(origins[index] for index in sorted(origins)) if len(origins) == len(target_tags) else None
