"""Finding, by word links, where in a translation each stretch or place of its source has gone."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

import regex

from dragoman.text.characters import SPACED_WORD

Span = tuple[int, int]

# What must not be cut: a stand-in for markup, an address or a placeholder, a word, or else one character.
_TOKEN = regex.compile(
    rf"\{{[^{{}} ]{{0,64}}\}}|\w{{2,16}}://[^ ]*\w|%[\d$]{{0,4}}[a-z]|[{SPACED_WORD}]+(?:['’.,]\d+)*|(?! )\X", regex.V1
)


class _Tokens:
    def __init__(self, text: str) -> None:
        found = list(_TOKEN.finditer(text))
        self.texts, self.starts, self.ends = (
            [own[0] for own in found],
            *([own.span()[at] for own in found] for at in (0, 1)),
        )
        self.are_words = [any(map(str.isalnum, own)) for own in self.texts]
        limits = [own.end() for own in regex.finditer(r"[^ \t]+", text)]
        self.by_stretch: defaultdict[int, list[int]] = defaultdict(list)
        """The tokens of each stretch between spaces, which is what links join."""
        for token, start in enumerate(self.starts):
            self.by_stretch[bisect_right(limits, start)].append(token)

    def __len__(self) -> int:
        return len(self.texts)

    def within(self, span: Span) -> range:
        """Those that it overlaps."""
        return range(bisect_right(self.ends, span[0]), bisect_left(self.starts, span[1]))


class Projection:
    """Spans are of characters, in `source` and in `target`."""

    def __init__(self, source: str, target: str, links: Iterable[tuple[int, int]]) -> None:
        self._target, self._read, self._written = target, _Tokens(source), _Tokens(target)
        self._origins = _link_tokens(self._read, self._written, links)
        self._images: defaultdict[int, list[int]] = defaultdict(list)
        for token, origins in enumerate(self._origins):
            for origin in origins:
                self._images[origin].append(token)
        counts = Counter(map(min, self._origins))
        self._written_before = list(accumulate((counts[token] for token in range(len(self._read))), initial=0))

    def stretch(self, span: Span, room: Span, taken: set[int]) -> Span | None:
        """The run of tokens within `room` that has the most from `span` and the least else. They become `taken`."""
        own, allowed = self._read.within(span), self._written.within(room)
        images = [image for token in own for image in self._images[token] if image in allowed and image not in taken]
        if not images:
            return self._nearest_word(span, allowed, taken)
        best, start, total = (0.0, images[0], images[0]), min(images), 0.0
        for token in range(min(images), max(images) + 1):
            worth = 1.0 if self._written.are_words[token] else 0.2
            total += worth if any(origin in own for origin in self._origins[token]) else -worth
            if token in taken or total <= 0:
                start, total = token + 1, 0.0
            elif total > best[0]:
                best = total, start, token
        taken.update(range(best[1], best[2] + 1))
        return max(self._written.starts[best[1]], room[0]), min(self._written.ends[best[2]], room[1])

    def place(self, at: int, *, clings_left: bool) -> int:
        """Where as much of the translation has gone by as comes from before `at`. Later places never come earlier."""
        count, written = self._written_before[bisect_left(self._read.starts, at)], self._written
        if count == len(written):
            return len(self._target)
        return written.ends[count - 1] if clings_left and count else written.starts[count]

    def _nearest_word(self, span: Span, allowed: range, taken: set[int]) -> Span | None:
        """A link around no text could not be followed, so one whose words left no trace takes a neighbour."""
        middle = self._written_before[bisect_left(self._read.starts, span[0])]
        for token in sorted(range(middle - 3, middle + 4), key=lambda token: abs(token - middle)):
            if token in allowed and token not in taken and self._written.are_words[token]:
                taken.add(token)
                return self._written.starts[token], self._written.ends[token]
        return None


def _link_tokens(read: _Tokens, written: _Tokens, links: Iterable[tuple[int, int]]) -> list[Sequence[int]]:
    """For each token of the translation, at least one of the source."""
    pools: defaultdict[int, list[int]] = defaultdict(list)
    for source, target in sorted(links):
        pools[target] += read.by_stretch[source]
    everything = range(len(read)), range(len(written)), read, written
    origins = {} if pools else _share_out(*everything)  # without links, the order is taken to be the same
    for stretch, pool in pools.items():
        origins |= _share_out(pool, written.by_stretch[stretch], read, written)
    return _filled(origins | _twins(*everything), written)


def _share_out(pool: Sequence[int], tokens: Sequence[int], read: _Tokens, written: _Tokens) -> dict[int, Sequence[int]]:
    """Words go with words and marks with marks, in order. So a script without spaces is linked at least roughly."""
    origins: dict[int, Sequence[int]] = {}
    for is_word in (True, False):
        sources = [token for token in pool if read.are_words[token] == is_word]
        targets = [token for token in tokens if written.are_words[token] == is_word]
        for place, token in enumerate(targets if sources else ()):
            start, end = (own * len(sources) // len(targets) for own in (place, place + 1))
            origins[token] = sources[start : max(end, start + 1)]
    return origins | _twins(pool, tokens, read, written)


def _twins(pool: Sequence[int], tokens: Sequence[int], read: _Tokens, written: _Tokens) -> dict[int, Sequence[int]]:
    """Tokens that stand once on each side, spelt alike. A short word may be so by chance."""
    sources, targets = Counter(read.texts[token] for token in pool), Counter(written.texts[token] for token in tokens)
    places = {read.texts[token]: token for token in pool}
    return {
        token: [places[text]]
        for token in tokens
        if sources[text := written.texts[token]] == targets[text] == 1 and (len(text) > 3 or not text.isalpha())
    }


def _filled(origins: dict[int, Sequence[int]], written: _Tokens) -> list[Sequence[int]]:
    """A token without links goes with the next that has some, as an article does, or else with the last."""
    following: Sequence[int] = origins[max(origins)] if origins else [0]
    return [following := origins.get(token, following) for token in reversed(range(len(written)))][::-1]
