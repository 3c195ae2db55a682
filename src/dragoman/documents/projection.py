"""Projecting spans and positions of a source text onto its translation, through the word alignment."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

import regex

from dragoman.text.characters import SPACED_WORD

Span = tuple[int, int]
_Origins = dict[int, Sequence[int]]
"""The source tokens that each target token is aligned to."""

# What must not be cut: a placeholder, an address, a word, or else one character.
_TOKEN = regex.compile(
    rf"\{{[^{{}} ]{{0,64}}\}}|\w{{2,16}}://[^ ]*\w|%[\d$]{{0,4}}[a-z]|[{SPACED_WORD}]+(?:['’.,]\d+)*|(?! )\X", regex.V1
)
_CHUNK = regex.compile(r"[^ \t]+")
_WORD_WEIGHT = 5  # a punctuation mark weighs 1
_MAX_SHARED_TOKENS = 16
_NEIGHBOUR_OFFSETS = (0, -1, 1, -2, 2, -3, 3)


class _Tokens:
    """The tokens of a text, grouped into chunks: the stretches between spaces, which are what links join."""

    def __init__(self, text: str) -> None:
        matches = list(_TOKEN.finditer(text))
        self.texts = [match[0] for match in matches]
        self.starts = [match.start() for match in matches]
        self.ends = [match.end() for match in matches]
        self.is_word = [any(map(str.isalnum, token)) for token in self.texts]
        chunk_ends = [match.end() for match in _CHUNK.finditer(text)]
        self.by_chunk: defaultdict[int, list[int]] = defaultdict(list)
        for token, start in enumerate(self.starts):
            self.by_chunk[bisect_right(chunk_ends, start)].append(token)

    def __len__(self) -> int:
        return len(self.texts)

    def overlapping(self, span: Span) -> range:
        return range(bisect_right(self.ends, span[0]), bisect_left(self.starts, span[1]))


class Projection:
    """Maps character spans and positions of `source` to those of `target`. Links join the words between spaces."""

    def __init__(self, source: str, target: str, links: Iterable[tuple[int, int]]) -> None:
        self._target_length = len(target)
        self._source = _Tokens(source)
        self._target = _Tokens(target)
        origins = _align_tokens(self._source, self._target, links)
        self._images: defaultdict[int, list[int]] = defaultdict(list)
        for target_token, source_tokens in enumerate(origins):
            for source_token in source_tokens:
                self._images[source_token].append(target_token)
        image_counts = Counter(map(min, origins))
        self._images_before = list(accumulate((image_counts[token] for token in range(len(self._source))), initial=0))
        weights = (_WORD_WEIGHT if is_word else 1 for is_word in self._target.is_word)
        self._weight_before = list(accumulate(weights, initial=0))

    def project_spans(self, spans: Sequence[Span], bounds: Span) -> list[Span | None]:
        """Return for each source span a target span within `bounds`, or None if it finds none. No two overlap."""
        allowed = self._target.overlapping(bounds)
        taken = bytearray(len(self._target))
        projected: list[Span | None] = [None] * len(spans)
        # The short spans choose first, since a long one would hardly miss a word.
        for index in sorted(range(len(spans)), key=lambda index: spans[index][1] - spans[index][0]):
            run = self._best_run(spans[index], allowed, taken) or self._nearest_word(spans[index], allowed, taken)
            if run:
                taken[run.start : run.stop] = b"\1" * len(run)
                start = max(self._target.starts[run[0]], bounds[0])
                end = min(self._target.ends[run[-1]], bounds[1])
                projected[index] = start, end
        return projected

    def project_position(self, position: int, *, clings_left: bool) -> int:
        """Return where as many target tokens have passed as come from before `position`. The order is preserved."""
        count = self._images_before[bisect_left(self._source.starts, position)]
        if count == len(self._target):
            return self._target_length
        return self._target.ends[count - 1] if clings_left and count else self._target.starts[count]

    def _best_run(self, span: Span, allowed: range, taken: bytearray) -> range | None:
        """Return the run of free target tokens with the most from `span` and the least else (Kadane's algorithm)."""
        images = {image for token in self._source.overlapping(span) for image in self._images[token]}
        best_run = None
        best_score = 0
        run = range(0)
        score = 0
        for image in sorted(image for image in images if image in allowed and not taken[image]):
            score -= self._weight_before[image] - self._weight_before[run.stop]
            if score <= 0 or taken.find(1, run.stop, image) >= 0:
                run = range(image, image)
                score = 0
            run = range(run.start, image + 1)
            score += self._weight_before[image + 1] - self._weight_before[image]
            if score > best_score:
                best_run = run
                best_score = score
        return best_run

    def _nearest_word(self, span: Span, allowed: range, taken: bytearray) -> range | None:
        """Return a free word near where `span` would be, since a hyperlink around no text could not be followed."""
        middle = self._images_before[bisect_left(self._source.starts, span[0])]
        for offset in _NEIGHBOUR_OFFSETS:
            token = middle + offset
            if token in allowed and not taken[token] and self._target.is_word[token]:
                return range(token, token + 1)
        return None


def _align_tokens(source: _Tokens, target: _Tokens, links: Iterable[tuple[int, int]]) -> list[Sequence[int]]:
    """Return at least one source token for each target token."""
    candidates = _candidates_by_target_chunk(source, links)
    all_source = range(len(source))
    all_target = range(len(target))
    # Without links, the order is taken to be the same.
    origins = {} if candidates else _align_in_order(all_source, all_target, source, target)
    for chunk, source_tokens in candidates.items():
        origins |= _align_in_order(source_tokens, target.by_chunk[chunk], source, target)
    origins |= _align_identical(all_source, all_target, source, target)
    # A token without links goes with the next that has some, as an article does, or else with the last.
    following = origins[max(origins)] if origins else [0]
    aligned = []
    for token in reversed(all_target):
        following = origins.get(token, following)
        aligned.append(following)
    return aligned[::-1]


def _candidates_by_target_chunk(source: _Tokens, links: Iterable[tuple[int, int]]) -> dict[int, list[int]]:
    """Return the source tokens that each target chunk is linked to."""
    linked_chunks: defaultdict[int, list[int]] = defaultdict(list)
    for source_chunk, target_chunk in sorted(links):
        linked_chunks[source_chunk].append(target_chunk)
    candidates: defaultdict[int, list[int]] = defaultdict(list)
    for source_chunk, target_chunks in linked_chunks.items():
        tokens = source.by_chunk[source_chunk]
        # A clause without spaces is divided among its links. Giving all of it to each would take quadratic room.
        is_divided = len(tokens) > _MAX_SHARED_TOKENS
        for index, target_chunk in enumerate(target_chunks):
            candidates[target_chunk] += _share(tokens, index, len(target_chunks)) if is_divided else tokens
    return candidates


def _align_in_order(
    source_tokens: Sequence[int], target_tokens: Sequence[int], source: _Tokens, target: _Tokens
) -> _Origins:
    """Align words with words and punctuation with punctuation, by proportion, for lack of finer links."""
    origins: _Origins = {}
    for is_word in (True, False):
        sources = [token for token in source_tokens if source.is_word[token] == is_word]
        targets = [token for token in target_tokens if target.is_word[token] == is_word]
        if sources:
            for index, token in enumerate(targets):
                origins[token] = _share(sources, index, len(targets))
    return origins | _align_identical(source_tokens, target_tokens, source, target)


def _share(tokens: list[int], index: int, share_count: int) -> list[int]:
    """Return one of `share_count` equal shares of `tokens`. No share is empty."""
    start = index * len(tokens) // share_count
    end = (index + 1) * len(tokens) // share_count
    return tokens[start : max(end, start + 1)]


def _align_identical(
    source_tokens: Sequence[int], target_tokens: Sequence[int], source: _Tokens, target: _Tokens
) -> _Origins:
    """Align the tokens that stand once on each side and are spelt alike."""
    source_counts = Counter(source.texts[token] for token in source_tokens)
    target_counts = Counter(target.texts[token] for token in target_tokens)
    source_by_text = {source.texts[token]: token for token in source_tokens}
    origins: _Origins = {}
    for token in target_tokens:
        text = target.texts[token]
        may_be_chance = len(text) <= 3 and text.isalpha()
        if source_counts[text] == target_counts[text] == 1 and not may_be_chance:
            origins[token] = [source_by_text[text]]
    return origins
