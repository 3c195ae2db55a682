"""Projecting spans and positions of a source text onto its translation, through the word alignment."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate

import regex

from dragoman.core.translator import TokenLink
from dragoman.text.characters import SPACED_WORD
from dragoman.text.spans import Span

_Origins = dict[int, Sequence[int]]
"""The source tokens that each target token is aligned to."""

# What must not be cut: a placeholder, an address, a word, an ellipsis, or else one character.
_TOKEN = regex.compile(
    rf"\{{[^{{}} ]{{0,64}}\}}|\w{{2,16}}://[^ ]*\w|%[\d$]{{0,4}}[a-z]|[[{SPACED_WORD}]_]+(?:['’.,]\d+)*"
    r"|\.{3}|\(\)|(?! )\X",
    regex.V1,
)
_HIRAGANA = regex.compile(r"\p{Hiragana}")
_PARTICLES = "をはがのにでともへや"
_INSIDE_JAPANESE_WORD = regex.compile(r"[\p{Katakana}ー]{2}|\p{Han}{2}")
_ELLIPSES = ("…", "...")
_MAX_SHARED_TOKENS = 16
_NEIGHBOUR_OFFSETS = (0, -1, 1, -2, 2, -3, 3)
_MARK_WEIGHT = 0.3  # of a punctuation mark or a particle, against a word
_UNLINKED_COST = 0.1
_STRAY_COST = 0.6  # of a token from outside a span that lies among those from inside it


class _Tokens:
    """The tokens of a text, between which marks may be put."""

    def __init__(self, text: str) -> None:
        matches = list(_TOKEN.finditer(text))
        self.text = text
        self.texts = [match[0] for match in matches]
        self.starts = [match.start() for match in matches]
        self.ends = [match.end() for match in matches]
        self.is_word = [any(map(str.isalnum, token)) for token in self.texts]

    def __len__(self) -> int:
        return len(self.texts)

    def overlapping(self, span: Span) -> range:
        return range(bisect_right(self.ends, span[0]), bisect_left(self.starts, span[1]))


class Projection:
    """A map from the character spans and positions of `source` to those of `target`."""

    def __init__(self, source: str, target: str, links: Iterable[TokenLink]) -> None:
        self._source = _Tokens(source)
        self._target = _Tokens(target)
        self._origins = _align_tokens(self._source, self._target, links)
        self._images: defaultdict[int, list[int]] = defaultdict(list)
        for target_token, source_tokens in self._origins.items():
            for source_token in source_tokens:
                self._images[source_token].append(target_token)
        # A token without links goes with the next that has some, as an article does, or else with the last.
        following = self._origins[max(self._origins)] if self._origins else [0]
        image_counts = Counter[int]()
        for token in reversed(range(len(self._target))):
            following = self._origins.get(token, following)
            image_counts[min(following)] += 1
        self._images_before = list(accumulate((image_counts[token] for token in range(len(self._source))), initial=0))

    def project_spans(self, spans: Sequence[Span], bounds: Span) -> list[Span | None]:
        """Return for each source span a target span within `bounds`, or None if it finds none. No two overlap."""
        allowed = self._target.overlapping(bounds)
        taken = bytearray(len(self._target))
        projected: list[Span | None] = [None] * len(spans)
        last_end = bounds[0]
        for index, span in enumerate(spans):
            if (part := self._part_of_word(span, allowed)) and part[0] >= last_end and part[1] <= bounds[1]:
                projected[index] = part
                last_end = part[1]
                for token in self._target.overlapping(part):
                    taken[token] = 1
        # The short spans choose first, since a long one would hardly miss a word.
        for index in sorted(range(len(spans)), key=lambda index: spans[index][1] - spans[index][0]):
            if projected[index]:
                continue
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
            return len(self._target.text)
        return self._target.ends[count - 1] if clings_left and count else self._target.starts[count]

    def _part_of_word(self, span: Span, allowed: range) -> Span | None:
        """Project a span such as the 2 of H2O onto that part of its copy, or onto its translation's start or end."""
        tokens = self._source.overlapping(span)
        if len(tokens) != 1:
            return None
        word = self._source.texts[tokens[0]]
        start = max(span[0] - self._source.starts[tokens[0]], 0)
        end = min(span[1] - self._source.starts[tokens[0]], len(word))
        if end - start == len(word):
            return None
        images = [image for image in self._images[tokens[0]] if image in allowed]
        nearby = images or allowed[:_MAX_SHARED_TOKENS]
        for image in nearby:
            if (offset := self._target.texts[image].find(word)) >= 0:
                return self._target.starts[image] + offset + start, self._target.starts[image] + offset + end
        part = word[start:end]
        for image in images:
            if start == 0 and len(part) == 1 and self._target.texts[image][:1].isalpha():  # a drop cap or a key
                return self._target.starts[image], self._target.starts[image] + 1
            if end == len(word) and self._target.texts[image].endswith(part):
                return self._target.ends[image] - len(part), self._target.ends[image]
        return None

    def _best_run(self, span: Span, allowed: range, taken: bytearray) -> range | None:
        """Return the run of free target tokens with the most from `span` and the least else (Kadane's algorithm)."""
        inside = self._source.overlapping(span)
        images = {image for token in inside for image in self._images[token] if image in allowed and not taken[image]}
        best_run = None
        best_score = 0.0
        run = range(0)
        score = 0.0
        for image in sorted(images):
            for between in range(run.stop, image) if run else ():
                score -= self._weight(between) * (_STRAY_COST if between in self._origins else _UNLINKED_COST)
                if taken[between] or score <= 0:
                    score = 0
                    break
            if score <= 0:
                run = range(image, image)
            run = range(run.start, image + 1)
            score += self._weight(image)
            if score > best_score:
                best_run = run
                best_score = score
        return best_run and self._with_edges_of(inside, best_run, allowed, taken)

    def _with_edges_of(self, inside: range, run: range, allowed: range, taken: bytearray) -> range:
        """Move each edge of a run to where the edge of its source tokens, which are `inside`, suggests."""
        start = run.start
        stop = run.stop
        while stop - start > 1 and self._is_surplus(start, inside[0], is_last=False):
            start += 1
        while stop - start > 1 and self._is_surplus(stop - 1, inside[-1], is_last=True):
            stop -= 1
        while start - 1 in allowed and not taken[start - 1] and self._is_missing(start - 1, start, inside[0]):
            start -= 1
        while stop in allowed and not taken[stop] and self._is_missing(stop, stop - 1, inside[-1]):
            stop += 1
        return range(start, stop)

    def _is_surplus(self, edge: int, source_edge: int, *, is_last: bool) -> bool:
        """Tell whether the token at a run's edge is punctuation that the source lacks there, or a Japanese particle."""
        text = self._target.texts[edge]
        if text in _PARTICLES:
            inner = self._target.texts[edge - 1 if is_last else edge + 1]
            return not _HIRAGANA.match(inner)
        return self._source.is_word[source_edge] and not self._target.is_word[edge]

    def _is_missing(self, outer: int, edge: int, source_edge: int) -> bool:
        """Tell whether the token just outside a run's edge belongs in it."""
        source = self._source
        target = self._target
        first, second = sorted((outer, edge))
        text = target.texts[outer]
        if not source.is_word[source_edge] and target.is_word[edge]:
            return text == source.texts[source_edge]
        if text in _ELLIPSES:  # translators add one to the name of a command that opens a dialog
            return outer > edge and not any(mark in _ELLIPSES for mark in source.texts[source_edge : source_edge + 3])
        touches = target.ends[first] == target.starts[second]
        cuts_word = touches and _INSIDE_JAPANESE_WORD.fullmatch(target.texts[first] + target.texts[second])
        return bool(cuts_word) and outer not in self._origins

    def _weight(self, token: int) -> float:
        is_content = self._target.is_word[token] and not _HIRAGANA.match(self._target.texts[token])
        return 1 if is_content else _MARK_WEIGHT

    def _nearest_word(self, span: Span, allowed: range, taken: bytearray) -> range | None:
        """Return a free word near where `span` would be, since a hyperlink around no text could not be followed."""
        middle = self._images_before[bisect_left(self._source.starts, span[0])]
        for offset in _NEIGHBOUR_OFFSETS:
            token = middle + offset
            if token in allowed and not taken[token] and self._target.is_word[token]:
                return range(token, token + 1)
        return None


def _align_tokens(source: _Tokens, target: _Tokens, links: Iterable[TokenLink]) -> _Origins:
    """Return the source tokens of each target token that has any."""
    candidates = _candidates_by_target_span(source, links)
    all_source = range(len(source))
    all_target = range(len(target))
    # Without links, the order is taken to be the same.
    origins = {} if candidates else _align_in_order(all_source, all_target, source, target)
    for span, source_tokens in candidates.items():
        target_tokens = target.overlapping(span)
        if len(target_tokens) == 1:
            origins[target_tokens[0]] = [*origins.get(target_tokens[0], ()), *source_tokens]
        else:
            origins |= _align_in_order(source_tokens, target_tokens, source, target)
    # A word that is copied translates as nothing else.
    copies = _align_identical(all_source, all_target, source, target)
    copied = {token for (token,) in copies.values() if source.is_word[token]}
    others = {token: [origin for origin in origins[token] if origin not in copied] for token in origins}
    return {token: sources for token, sources in others.items() if sources} | copies


def _candidates_by_target_span(source: _Tokens, links: Iterable[TokenLink]) -> dict[Span, list[int]]:
    """Return the source tokens that each linked span of the target is linked to."""
    target_spans: defaultdict[Span, list[Span]] = defaultdict(list)
    for link in sorted(links):
        target_spans[link[:2]].append(link[2:])
    candidates: defaultdict[Span, list[int]] = defaultdict(list)
    for source_span, spans in target_spans.items():
        tokens = list(source.overlapping(source_span))
        # A clause without spaces is divided among its links. Giving all of it to each would take quadratic room.
        is_divided = len(tokens) > _MAX_SHARED_TOKENS
        for index, span in enumerate(spans if tokens else ()):
            candidates[span] += _share(tokens, index, len(spans)) if is_divided else tokens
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
        may_be_chance = len(text) <= 3 and text.isalpha() and not (len(text) > 1 and text.isupper())
        if source_counts[text] == target_counts[text] == 1 and not may_be_chance:
            origins[token] = [source_by_text[text]]
    return origins
