"""The text pipeline of a phrase-based model: whole words, in the case that they have inside a sentence."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain, count, pairwise
from typing import Self

import numpy as np
from pydantic import BaseModel

from dragoman.core.corpus import Pair, side_of
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import SPECIALS, UNK, GrowingVocabulary, Vocabulary
from dragoman.text.characters import JOINER, SLOTS, has_letters, normalize
from dragoman.text.glossary import Match
from dragoman.text.pipeline import LONGEST_TERM, Pipeline, Sentence, Term, mask_literals
from dragoman.text.placeholders import Masked, as_filled, find_copies, mask_pair
from dragoman.text.tokenizer import detokenize
from dragoman.text.truecasing import learn_casing
from dragoman.text.words import is_spaceless, split_at_spaces, split_words, without_stray_joiners

SLOT = SPECIALS
"""The id that every slot has in the tables. A translation's links tell which is which."""
SLOT_IDS = range(SLOT, SLOT + len(SLOTS))
_MARKUP = str.maketrans({"|": "&#124;", "<": "&lt;", ">": "&gt;", "[": "&#91;", "]": "&#93;"})
_ENTITIES = str.maketrans({"&": "&amp;", "'": "&apos;", '"': "&quot;"})


class Words(BaseModel):
    """All that a pipeline has learnt."""

    tokens: list[str]
    """Of both languages, so that a word that is copied is known to the language model if it has seen it."""
    source_ids: list[int] = []
    """Of the tokens that the source language has."""
    openers: list[str] = []
    """The source words whose capital, at the start of a sentence, is there for that reason only."""
    casing: dict[str, str] = {}
    capitalises: bool = False
    """Whether targets begin with a capital."""
    verbatim: bool = False
    """Nothing is done to text but to split it at spaces, as in Moses."""


class WordPipeline(Pipeline):
    """An id from `len(vocabulary)` up stands for a copy of the source's first, second, ... word."""

    def __init__(self, words: Words, language: str, *, pretokenized: bool) -> None:
        self.words, self.vocabulary = words, Vocabulary(words.tokens)
        self.source_vocabulary = self.target_vocabulary = self.vocabulary
        self.target_tokens, self._openers = len(self.vocabulary), frozenset(words.openers)
        self.slot_ids = range(0) if words.verbatim else SLOT_IDS
        self._source_words = frozenset(self.vocabulary.decode(words.source_ids))
        letters = "".join({*"".join(self._source_words)})
        super().__init__(
            {*letters, *letters.upper(), *letters.lower()}, words.casing, language, pretokenized=pretokenized
        )

    @classmethod
    def learn(
        cls, pairs: Sequence[Pair], language: str, *, pretokenized: bool, mono: Iterable[str] = ()
    ) -> tuple[Self, Ragged, Ragged]:
        """Fit a pipeline to cleaned `pairs`. It comes with their two sides as ids, in which slots still differ.

        The lines of `mono`, in the target language, follow the targets.
        """
        vocabulary = GrowingVocabulary((slot, slot_id) for slot, slot_id in zip(SLOTS, SLOT_IDS, strict=True))
        slotted = [mask_pair(mask_literals(source, pretokenized=pretokenized), target) for source, target in pairs]
        alone = (mask_pair(mask_literals(text, pretokenized=pretokenized), text)[1] for text in mono)
        sources, targets = (
            vocabulary.encode(split_words(text, pretokenized=pretokenized) for text in side)
            for side in (side_of(slotted, 0), chain(side_of(slotted, 1), alone))
        )
        words = Words(tokens=list(vocabulary))
        if not pretokenized:
            (source_places, source_firsts), (target_places, target_firsts) = (
                _first_words(side, words.tokens) for side in (sources, targets)
            )
            begun = [
                target[0]
                for source, target in zip(source_firsts, target_firsts, strict=False)
                if target and not source[:1].islower()
            ]
            words.capitalises = sum(map(str.isupper, begun)) > sum(map(str.islower, begun))
            words.openers = _lower_openers(sources, source_places, vocabulary)
            _lower_openers(targets, target_places, vocabulary)
            words.casing = learn_casing(source for source, _ in pairs)
        words.source_ids = np.flatnonzero(np.bincount(sources.values)).tolist()
        return cls(words, language, pretokenized=pretokenized), sources, targets

    def with_source_text(self, lines: Sequence[str], most: int) -> tuple[Self, Ragged]:
        """A pipeline that also knows the `most` frequent new words of `lines`; and those as its ids.

        A word is not new if another form of it is known, and one that opens a sentence may not have its usual form.
        """
        known, new = frozenset(self.words.source_ids), Counter[str]()
        for sentence in map(self.whole, lines):
            words = self.split(sentence.masked.slotted)
            first = None if self.pretokenized else _opening(words)
            new.update(word for at, word in enumerate(words) if sentence.ids[at] not in known and at != first)
        vocabulary = GrowingVocabulary(zip(self.words.tokens, count(SPECIALS)))
        added = {vocabulary[word] for word, _ in new.most_common(most) if has_letters(word)}
        learnt = self.words.model_copy(update={"tokens": list(vocabulary), "source_ids": sorted(known | added)})
        grown = type(self)(learnt, self.language, pretokenized=self.pretokenized)
        text = Ragged.from_rows([grown.whole(line).ids for line in lines])
        return grown, Ragged(np.where(np.isin(text.values, learnt.source_ids), text.values, UNK), text.offsets)

    def spellings(self, vocabulary: Vocabulary) -> list[str]:
        return list(map(self.escape, vocabulary.tokens))

    def escape(self, word: str) -> str:
        """As Moses needs it. Text that was tokenised for Moses has its ampersands and quotation marks escaped."""
        return word if self.words.verbatim else word.translate(_MARKUP if self.pretokenized else _MARKUP | _ENTITIES)

    def segment(self, text: str, longest: int) -> list[str | Sentence]:
        if not self.words.verbatim:
            return super().segment(text, longest)
        for start, end, target in (self.glossary.find(text) if self.glossary else [])[::-1]:
            if not self.spell_term(target):  # with no slots, it becomes one unknown word, which is copied
                text = f"{text[:start]} {target.replace(' ', JOINER)}{JOINER} {text[end:]}"
        words, parts = self.split(text), list[str | Sentence]()
        for start in range(0, len(words), longest):
            piece = " ".join(words[start : start + longest])
            parts += [
                " ",
                Sentence(
                    self._encode_source(piece),
                    Masked([piece], []),
                    False,
                    self._find_terms(piece, False),
                    self.glossary,
                ),
            ]
        return parts[1:]

    def split(self, slotted: str) -> list[str]:
        return split_at_spaces(slotted) if self.words.verbatim else split_words(slotted, pretokenized=self.pretokenized)

    def encode_pair(self, source: str, target: str) -> tuple[list[int], list[int]]:
        """A target word that the vocabulary lacks has the id of its copy, if the source has it."""
        if not self.words.verbatim:
            source, target = self._slot_pair(source, target)
        words, ids = self.split(source), self._encode_source(source)
        copies = {word: own for word, own in zip(words, ids, strict=True) if own >= self.target_tokens}
        written = zip(self.split(target), self._encode_target(target), strict=True)
        return ids, [copies.get(word, own) for word, own in written]

    def slot_source(self, source: str, target: str) -> Masked:
        """The source as `encode_pair` reads it."""
        if self.words.verbatim:
            return Masked([source], [])
        masked = self._mask(source)
        return masked.with_only(find_copies(masked, normalize(target).strip()))

    def read_translation(self, sentence: Sentence, text: str) -> tuple[list[int], list[str], str]:
        """Of a translation that was made elsewhere: its ids, its pieces, and its text in the case of `sentence`."""
        masked = Masked.around(text, sorted(find_copies(sentence.masked, text).values()))
        slotted, spans = masked.slotted, dict(zip(SLOTS, masked.spans, strict=False))
        words, source = self.split(slotted), zip(self.split(sentence.masked.slotted), sentence.ids, strict=True)
        copies = {word: own for word, own in source if own >= self.target_tokens}
        ids = [copies.get(word, own) for word, own in zip(words, self._encode_target(slotted), strict=True)]
        if sentence.capitals:
            text = Masked([plain.upper() for plain in masked.plain], masked.spans).whole
        return ids, [spans.get(word, word) for word in words], text

    def whole(self, text: str) -> Sentence:
        if not self.words.verbatim:
            return super().whole(text)
        return Sentence(self._encode_source(text), Masked([text], []), capitals=False)

    def render(self, sentence: Sentence, ids: Iterable[int]) -> str:
        if not self.words.verbatim:
            return super().render(sentence, ids)
        words = self._decode(ids, sentence.masked)
        return " ".join([word.replace(JOINER, " ").rstrip(" ") for word in words] if sentence.glossary else words)

    def render_prefix(self, sentence: Sentence, ids: Iterable[int]) -> str:
        """`render`, without adding the spans that have yet to come."""
        words = self._decode(ids, sentence.masked)
        text = " ".join(words) if self.pretokenized else detokenize(words)
        return text.translate(dict(zip(map(ord, SLOTS), map(as_filled, sentence.masked.spans), strict=False))).strip()

    def pieces(self, sentence: Sentence) -> list[str]:
        """The words of `sentence`, with its spans in place of slots."""
        words, spans = self.split(sentence.masked.slotted), dict(zip(SLOTS, sentence.masked.spans, strict=False))
        return [spans.get(word, word) for word in words] if spans else words

    def spell(self, ids: Iterable[int], source: Sequence[str]) -> list[str]:
        """The words of a translation, given those of its source."""
        tokens, size = self.vocabulary.tokens, self.target_tokens
        return [tokens[word - SPECIALS] if word < size else as_filled(source[word - size]) for word in ids]

    def spell_term(self, target: str) -> tuple[int, ...]:
        ids = tuple(self.vocabulary.encode(self.split(target)))
        return ids if min(ids, default=0) >= SPECIALS and len(ids) <= LONGEST_TERM else ()

    def _as_terms(self, slotted: str, matches: list[Match]) -> Iterator[Term]:
        """Each takes the whole of the words that it touches, unless an earlier one has."""
        widths = [len(word.replace(JOINER, "")) for word in self.split(slotted)] if matches else []
        ends, free = list(accumulate(widths)), 0
        for match in matches:
            before, through = (
                len(slotted[:at].replace(" ", "").replace("\t", "").replace(JOINER, "")) for at in match[:2]
            )
            start, end = bisect_right(ends, before), bisect_left(ends, through) + 1
            if free <= start and end - start <= LONGEST_TERM:
                yield Term(start, free := end, (self.spell_term(match.target),))

    def _encode_source(self, slotted: str) -> list[int]:
        words = self.split(slotted)
        forms = words if self.pretokenized else list(self._known_forms(words))
        return [
            self.target_tokens + words.index(words[place]) if own < SPECIALS else self._classed(own)
            for place, own in enumerate(self.vocabulary.encode(forms))
        ]

    def _encode_target(self, slotted: str) -> list[int]:
        words = self.split(slotted)
        ids = self.vocabulary.encode(words)
        if not self.pretokenized and (first := _opening(words)) is not None:
            (lowered,) = self.vocabulary.encode([_lowered(words[first])])
            ids[first] = lowered if lowered >= SPECIALS else ids[first]
        return list(map(self._classed, ids))

    def _classed(self, own: int) -> int:
        return SLOT if own in self.slot_ids else own

    def _known_forms(self, words: list[str]) -> Iterator[str]:
        """A word that is known in another case only, or with other neighbours, is read as that."""
        first = _opening(words)
        for place, word in enumerate(words):
            if place == first and _lowered(word) in self._openers:
                yield _lowered(word)
            elif word in self._source_words or not has_letters(word):
                yield word
            else:
                bare = word.strip(JOINER)
                forms = (JOINER + bare if is_spaceless(bare) else bare, bare, bare.lower(), bare.capitalize())
                yield next((form for form in forms if form in self._source_words), word)

    def _decode(self, ids: Iterable[int], source: Masked) -> list[str]:
        own = self.split(source.slotted)
        words = self.spell(ids, own)
        if self.pretokenized:
            return words
        words = without_stray_joiners(self._with_joints(words, own) if source.spans else words)
        if self.words.capitalises and (first := _opening(words)) is not None and words[first].islower():
            theirs = _opening(own)
            if theirs is None or not own[theirs][0].islower():
                words[first] = words[first][0].title() + words[first][1:]
        return words

    def _with_joints(self, words: list[str], source: list[str]) -> list[str]:
        """A slot that touched a word which was read as if it stood free, touches its new neighbour on that side."""
        forms = list(self._known_forms(source))
        joined = {word: [word] for word in source if word in SLOTS}
        for (left, right), (left_form, right_form) in zip(pairwise(source), pairwise(forms), strict=True):
            if left in joined and right.startswith(JOINER) and not right_form.startswith(JOINER):
                joined[left].append(JOINER)
            if right in joined and left.endswith(JOINER) and not left_form.endswith(JOINER):
                joined[right].insert(0, JOINER)
        return [piece for word in words for piece in joined.get(word, [word])]


def _opening(words: Sequence[str]) -> int | None:
    """The place of the first word, if only punctuation comes before it."""
    place = next((place for place, word in enumerate(words) if not _is_punctuation(word)), None)
    return None if place is None or words[place] in SLOTS else place


def _is_punctuation(word: str) -> bool:
    return word == JOINER or not (word in SLOTS or any(map(str.isalnum, word)))


def _lowered(word: str) -> str:
    return word.lower() if word[1:] == word[1:].lower() else word


def _first_words(side: Ragged, tokens: Sequence[str]) -> tuple[np.ndarray, list[str]]:
    """Where each sentence's first word is among all the tokens, if it has one; and for each sentence, that or ""."""
    spelt = [""] * SPECIALS + list(tokens)
    is_word = ~np.array(list(map(_is_punctuation, spelt)))
    words = np.append(np.flatnonzero(is_word[side.values]), len(side.values))
    places = words[np.searchsorted(words, side.offsets[:-1])]
    found = places < side.offsets[1:]
    firsts = np.zeros(len(side), np.int32)
    firsts[found] = side.values[places[found]]
    return places[found], [spelt[word] for word in firsts.tolist()]


def _lower_openers(side: Ragged, places: np.ndarray, vocabulary: GrowingVocabulary) -> list[str]:
    """Take its capital from each first word that is more usual without one. Returns the words that are."""
    usual, openers = np.arange(SPECIALS + len(vocabulary)), []
    anywhere, opening = (np.bincount(ids, minlength=len(usual)) for ids in (side.values, side.values[places]))
    for word, own in vocabulary.items():
        lower = vocabulary.get(_lowered(word), own)
        if lower != own and anywhere[own] and anywhere[lower] > anywhere[own] - opening[own]:
            usual[own] = lower
            openers.append(_lowered(word))
    side.values[places] = usual[side.values[places]]
    return openers
