"""The text pipeline of a phrase-based model: whole words, in the case that they have inside a sentence."""

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from itertools import accumulate, chain, count, pairwise
from typing import Self

import numpy as np
from pydantic import BaseModel

from dragoman.core.corpus import Pair, side_of
from dragoman.core.ragged import Ints, Ragged
from dragoman.core.spool import sample
from dragoman.core.vocabulary import SPECIALS, UNK, GrowingVocabulary, Vocabulary
from dragoman.text.characters import JOINER, PLACEHOLDERS, has_letters
from dragoman.text.conventions.identifiers import find_abbreviations, find_code_words, find_names
from dragoman.text.glossary import Match
from dragoman.text.pipeline import MAX_TERM_LENGTH, Hint, Pipeline, Sentence, Term
from dragoman.text.placeholders import Masked, as_filled, find_copies, mask_pair
from dragoman.text.rules import Conventions, Surface, TextRules
from dragoman.text.tokenizer import detokenize
from dragoman.text.truecasing import capitalize, learn_casing, to_lower, to_upper
from dragoman.text.word_boundaries import WordBoundaries
from dragoman.text.words import is_spaceless, locate_tokens, split_at_spaces, split_words, without_stray_joiners

PLACEHOLDER_ID = SPECIALS
"""The id that every placeholder has in the tables. A translation's links tell which is which."""
PLACEHOLDER_IDS = range(PLACEHOLDER_ID, PLACEHOLDER_ID + len(PLACEHOLDERS))
_FIRST_NEW_ID = 2**30  # beyond any copy's
_SPLITS_CACHED = 32
_PAIRS_FOR_BOUNDARIES = 30_000
_MARKUP = str.maketrans({"|": "&#124;", "<": "&lt;", ">": "&gt;", "[": "&#91;", "]": "&#93;"})
_ENTITIES = str.maketrans({"&": "&amp;", "'": "&apos;", '"': "&quot;"})


class Words(BaseModel):
    """All that a word pipeline has learnt, as it is stored."""

    tokens: list[str]
    """The words of both languages, so that a word that is copied is known to the language model if it has seen it."""
    source_ids: list[int] = []
    """The ids of the tokens that the source language has."""
    openers: list[str] = []
    """The source words whose capital, at the start of a sentence, is there for that reason only."""
    casing: dict[str, str] = {}
    capitalises: bool = False
    """Whether targets begin with a capital."""
    verbatim: bool = False
    """Whether nothing is done to text but to split it at spaces, as in Moses."""
    conventions: Conventions | None = None
    source_boundaries: WordBoundaries = WordBoundaries()
    target_boundaries: WordBoundaries = WordBoundaries()

    @property
    def boundaries(self) -> tuple[WordBoundaries, WordBoundaries]:
        """The word boundaries of the source and of the target."""
        return self.source_boundaries, self.target_boundaries


class WordPipeline(Pipeline):
    """A pipeline of whole words. An id from `len(vocabulary)` up is a copy of the source's first, second, ... word."""

    def __init__(self, words: Words, rules: TextRules) -> None:
        self.words = words
        self.vocabulary = Vocabulary(words.tokens)
        self.source_vocabulary = self.vocabulary
        self.target_vocabulary = self.vocabulary
        self.target_tokens = len(self.vocabulary)
        self.placeholder_ids = range(0) if words.verbatim else PLACEHOLDER_IDS
        self._openers = frozenset(words.openers)
        self._new_ids: dict[str, int] = {}
        self._new_words: dict[int, str] = {}
        self._unused_ids = count(_FIRST_NEW_ID)
        # A source is split again for each of its candidates, and a candidate for each of its uses.
        self._split_source, self._split_target = (
            lru_cache(_SPLITS_CACHED)(partial(self._split, boundaries=boundaries)) for boundaries in words.boundaries
        )
        self._source_words = frozenset(self.vocabulary.decode(words.source_ids))
        letters = "".join({*"".join(self._source_words)})
        alphabet = {*letters, *letters.upper(), *letters.lower(), *to_upper(letters, rules.source_language)}
        super().__init__(alphabet, words.casing, replace(rules, conventions=words.conventions))

    @classmethod
    def learn(cls, pairs: Sequence[Pair], rules: TextRules, mono: Iterable[str] = ()) -> tuple[Self, Ragged, Ragged]:
        """Fit a pipeline to cleaned `pairs`, and return it with their two sides as ids, in which placeholders differ.

        The lines of `mono`, which are in the target language, follow the targets.
        """
        rules = rules.learn(pairs)
        vocabulary = GrowingVocabulary(zip(PLACEHOLDERS, PLACEHOLDER_IDS, strict=True))
        masked_pairs = list(map(rules.mask_pair, pairs))
        masked_mono = (mask_pair(rules.mask_literals(line), line)[1] for line in mono)
        words = Words(tokens=[], conventions=rules.conventions)
        if rules.conventions:
            sampled = sample(masked_pairs, _PAIRS_FOR_BOUNDARIES)
            # A source keeps its characters apart, since a glossary's term may be any of them.
            words.source_boundaries = WordBoundaries.learn(side_of(sampled, 0), joins_characters=False)
            words.target_boundaries = WordBoundaries.learn(side_of(sampled, 1), joins_characters=True)
        splitter = cls(words, rules)
        sources = vocabulary.encode(map(splitter.split, side_of(masked_pairs, 0)))
        targets = vocabulary.encode(map(splitter.split_target, chain(side_of(masked_pairs, 1), masked_mono)))
        words.tokens = list(vocabulary)
        if not rules.pretokenized:
            source_places, source_firsts = _first_words(sources, words.tokens)
            target_places, target_firsts = _first_words(targets, words.tokens)
            initials = [
                target[0]
                for source, target in zip(source_firsts, target_firsts, strict=False)
                if target and not source[:1].islower()
            ]
            words.capitalises = sum(map(str.isupper, initials)) > sum(map(str.islower, initials))
            words.openers = _lower_openers(sources, source_places, vocabulary, rules.source_language)
            _lower_openers(targets, target_places, vocabulary, rules.target_language)
            words.casing = learn_casing(source for source, _ in pairs)
        words.source_ids = np.flatnonzero(np.bincount(sources.values)).tolist()
        return cls(words, rules), sources, targets

    def with_source_text(self, lines: Sequence[str], max_words: int) -> tuple[Self, Ragged]:
        """Return a pipeline that also knows the most frequent new words of `lines`, and those lines as its ids.

        A word is not new if another form of it is known, and one that opens a sentence may not have its usual form.
        """
        known_ids = frozenset(self.words.source_ids)
        new_words = Counter[str]()
        for sentence in map(self.whole, lines):
            words = self.split(sentence.masked.with_placeholders)
            first = None if self.pretokenized else _first_word(words)
            new_words.update(
                word for place, word in enumerate(words) if sentence.ids[place] not in known_ids and place != first
            )
        vocabulary = GrowingVocabulary(zip(self.words.tokens, count(SPECIALS)))
        added_ids = {vocabulary[word] for word, _ in new_words.most_common(max_words) if has_letters(word)}
        source_ids = sorted(known_ids | added_ids)
        grown = type(self)(
            self.words.model_copy(update={"tokens": list(vocabulary), "source_ids": source_ids}), self.rules
        )
        text = Ragged.from_rows([grown.whole(line).ids for line in lines])
        return grown, Ragged(np.where(np.isin(text.values, source_ids), text.values, UNK), text.offsets)

    def spellings(self, vocabulary: Vocabulary) -> list[str]:
        return list(map(self.escape, vocabulary.tokens))

    def bare_spellings(self) -> list[str]:
        """Return the spelling of each id without its joiners. A special symbol and a placeholder have none."""
        return [""] * SPECIALS + [token.strip(JOINER + PLACEHOLDERS) for token in self.vocabulary.tokens]

    def knows(self, word: str) -> bool:
        return word in self._source_words

    def escape(self, word: str) -> str:
        """Escape a word for Moses. Text that was tokenised for Moses has its ampersands and quotes escaped already."""
        return word if self.words.verbatim else word.translate(_MARKUP if self.pretokenized else _MARKUP | _ENTITIES)

    def segment(self, text: str, longest: int) -> list[str | Sentence]:
        if not self.words.verbatim:
            return super().segment(text, longest)
        # Without placeholders, what must be copied becomes one unknown word.
        copied = [(start, end, text[start:end]) for start, end in self.rules.protected_spans(text)]
        for term in self.glossary.find(text) if self.glossary else []:
            if not self.spell_term(term.target) and not any(
                start < term.end and term.start < end for start, end, _ in copied
            ):
                copied.append(term)
        for start, end, spelling in sorted(copied, reverse=True):
            text = f"{text[:start]} {spelling.replace(' ', JOINER)}{JOINER} {text[end:]}"
        words = self.split(text)
        parts = list[str | Sentence]()
        for start in range(0, len(words), longest):
            piece = " ".join(words[start : start + longest])
            terms = self._find_terms(piece, capitals=False)
            parts += [" ", Sentence(self._encode_source(piece), Masked([piece], []), Surface(), terms, self.glossary)]
        return parts[1:]

    def split(self, text: str) -> list[str]:
        """Split a source, which may hold placeholders, into this model's words."""
        return self._split_source(text).copy()

    def split_target(self, text: str) -> list[str]:
        """Split a translation, which may hold placeholders, into this model's words."""
        return self._split_target(text).copy()

    def _split(self, text: str, boundaries: WordBoundaries) -> list[str]:
        if self.words.verbatim:
            return split_at_spaces(text)
        return split_words(text, pretokenized=True) if self.pretokenized else boundaries.split(text)

    def encode_pair(self, source: str, target: str) -> tuple[list[int], list[int]]:
        """Encode a pair. A target word that the vocabulary lacks has the id of its copy, if the source has it."""
        if not self.words.verbatim:
            source, target = mask_pair(*self._mask_pair(source, target))
        source_ids = self._encode_source(source)
        return source_ids, self._encode_with_copies(target, source, source_ids)

    def mask_source(self, source: str, target: str) -> Masked:
        """Mask the source of a pair as `encode_pair` does."""
        if self.words.verbatim:
            return Masked([source], [])
        masked, target = self._mask_pair(source, target)
        return masked.with_only(find_copies(masked, target))

    def read_translation(self, sentence: Sentence, text: str) -> tuple[list[int], list[str]]:
        """Return the ids and the words of a rendered translation of `sentence` that another system made."""
        masked = Masked.around(text, sorted(find_copies(sentence.masked, text).values()))
        ids = self._encode_with_copies(masked.with_placeholders, sentence.masked.with_placeholders, sentence.ids)
        return ids, _with_spans(self.split_target(masked.with_placeholders), masked)

    def whole(self, text: str) -> Sentence:
        return Sentence(self._encode_source(text), Masked([text], [])) if self.words.verbatim else super().whole(text)

    def render(self, sentence: Sentence, ids: Iterable[int]) -> str:
        if not self.words.verbatim:
            return super().render(sentence, ids)
        words = self._decode(ids, sentence.masked)
        has_copies = sentence.glossary or self.rules.protect
        return " ".join([word.replace(JOINER, " ").rstrip(" ") for word in words] if has_copies else words)

    def render_prefix(self, sentence: Sentence, ids: Iterable[int]) -> str:
        """Render the beginning of a translation, without adding the spans that have yet to come."""
        words = self._decode(ids, sentence.masked)
        text = " ".join(words) if self.pretokenized else detokenize(words)
        return text.translate(
            dict(zip(map(ord, PLACEHOLDERS), map(as_filled, sentence.masked.spans), strict=False))
        ).strip()

    def pieces(self, sentence: Sentence) -> list[str]:
        """Return the words of `sentence`, with its spans in place of the placeholders."""
        return _with_spans(self.split(sentence.masked.with_placeholders), sentence.masked)

    def spell(self, ids: Iterable[int], source_words: Sequence[str]) -> list[str]:
        """Return the words of a translation, given those of its source."""
        tokens = self.vocabulary.tokens
        size = self.target_tokens
        return [
            tokens[word - SPECIALS]
            if word < size
            else self._new_words.get(word) or as_filled(source_words[word - size])
            for word in ids
        ]

    def encode_hints(self, sentence: Sentence) -> Iterator[tuple[int, int, tuple[int, ...], Hint]]:
        """Yield each hint that is of whole words and no spans, after its words' places and the ids of its translation.

        A word that the vocabulary lacks gets an id of its own, which `spell` then knows.
        """
        spans = locate_tokens(sentence.masked.whole, self.pieces(sentence))
        starts = {start: place for place, (start, _) in enumerate(spans)}
        ends = {end: place + 1 for place, (_, end) in enumerate(spans)}
        for hint in sentence.hints or ():
            start = starts.get(hint.start, len(spans))
            end = ends.get(hint.end, 0)
            if start < end and not (self.placeholder_ids and PLACEHOLDER_ID in sentence.ids[start:end]):
                words = self.split_target(hint.target)
                ids = self.vocabulary.encode(words) if start else self._encode_target(hint.target)
                if min(ids) < SPECIALS:
                    ids = [
                        token if token >= SPECIALS else self._new_id(word)
                        for word, token in zip(words, ids, strict=True)
                    ]
                yield start, end, tuple(ids), hint

    def _new_id(self, word: str) -> int:
        if word not in self._new_ids:
            token = next(self._unused_ids)
            self._new_words[token] = word
            self._new_ids[word] = token
        return self._new_ids[word]

    def identify_word(self, word: str) -> int:
        """Return the id of a bare word in whichever form the vocabulary has it, or UNK."""
        lowered = word.lower()
        forms = [
            word,
            lowered,
            JOINER + word,
            word + JOINER,
            f"{lowered}'{JOINER}",
            f"{lowered}’{JOINER}",
            word.capitalize(),
        ]
        if not word.isalnum():
            forms.insert(0, JOINER + word)
        return next((token for token in self.vocabulary.encode(forms) if token >= SPECIALS), UNK)

    def spell_term(self, target: str) -> tuple[int, ...]:
        ids = tuple(self.vocabulary.encode(self.split_target(target)))
        return ids if min(ids, default=0) >= SPECIALS and len(ids) <= MAX_TERM_LENGTH else ()

    def _mask_names(self, masked: Masked, surface: Surface) -> Masked:
        """Mask the names and abbreviations whose parts the decoder would reorder. It copies a lone unknown word."""
        if not self.rules.conventions or surface.capitals:
            return masked
        masked = masked.mask(partial(find_code_words, knows=lambda _: True, knows_exactly=self.knows))
        masked = masked.mask(partial(find_abbreviations, knows=self.knows_in_any_case))
        casing = self.casing if self.rules.conventions.copies_names else {}
        return masked.mask(partial(find_names, knows=self.knows_in_any_case, casing=casing, min_words=2))

    def _as_terms(self, text: str, matches: list[Match]) -> Iterator[Term]:
        """Let each term take the whole of the words that it touches, unless an earlier one has."""
        word_ends = list(accumulate(len(word.replace(JOINER, "")) for word in self.split(text))) if matches else []
        first_free = 0
        for match in matches:
            before, through = (
                len(text[:edge].replace(" ", "").replace("\t", "").replace(JOINER, "")) for edge in match[:2]
            )
            start = bisect_right(word_ends, before)
            end = bisect_left(word_ends, through) + 1
            if first_free <= start and end - start <= MAX_TERM_LENGTH:
                first_free = end
                yield Term(start, end, (self.spell_term(match.target),))

    def _encode_source(self, text: str) -> list[int]:
        words = self.split(text)
        forms = words if self.pretokenized else self._known_forms(words)
        return [
            self.target_tokens + words.index(word)
            if token < SPECIALS
            else PLACEHOLDER_ID
            if token in self.placeholder_ids
            else token
            for word, token in zip(words, self.vocabulary.encode(forms), strict=True)
        ]

    def _encode_target(self, text: str) -> list[int]:
        words = self.split_target(text)
        ids = self.vocabulary.encode(words)
        if not self.pretokenized and (first := _first_word(words)) is not None:
            (lowered,) = self.vocabulary.encode([_without_capital(words[first], self.rules.target_language)])
            if lowered >= SPECIALS:
                ids[first] = lowered
        return [PLACEHOLDER_ID if token in self.placeholder_ids else token for token in ids]

    def _encode_with_copies(self, target: str, source: str, source_ids: Sequence[int]) -> list[int]:
        source_words = zip(self.split(source), source_ids, strict=True)
        copies = {word: token for word, token in source_words if token >= self.target_tokens}
        target_words = zip(self.split_target(target), self._encode_target(target), strict=True)
        return [copies.get(word, token) for word, token in target_words]

    def _known_forms(self, words: list[str]) -> list[str]:
        """Read a word that is known only in another case, or with other neighbours, as that form."""
        language = self.rules.source_language
        first = _first_word(words)
        forms = words.copy()
        for place, word in enumerate(words):
            if place == first and _without_capital(word, language) in self._openers:
                forms[place] = _without_capital(word, language)
            elif word not in self._source_words and has_letters(word):
                bare = word.strip(JOINER)
                lowered = to_lower(bare, language)
                variants = (JOINER + bare if is_spaceless(bare) else bare, bare, lowered, capitalize(lowered, language))
                forms[place] = next(filter(self.knows, variants), word)
        return forms

    def _decode(self, ids: Iterable[int], source: Masked) -> list[str]:
        source_words = self.split(source.with_placeholders)
        words = self.spell(ids, source_words)
        if self.pretokenized:
            return words
        words = without_stray_joiners(self._with_joiners(words, source_words) if source.spans else words)
        first = _first_word(words)
        if self.words.capitalises and first is not None and words[first].islower():
            source_first = _first_word(source_words)
            if source_first is None or not source_words[source_first][0].islower():
                words[first] = capitalize(words[first], self.rules.target_language)
        return words

    def _with_joiners(self, words: list[str], source_words: list[str]) -> list[str]:
        """Let a placeholder touch its new neighbour where it touched a word that was read as standing free."""
        forms = self._known_forms(source_words)
        joined = {word: [word] for word in source_words if word in PLACEHOLDERS}
        for (left, right), (left_form, right_form) in zip(pairwise(source_words), pairwise(forms), strict=True):
            if left in joined and right.startswith(JOINER) and not right_form.startswith(JOINER):
                joined[left].append(JOINER)
            if right in joined and left.endswith(JOINER) and not left_form.endswith(JOINER):
                joined[right].insert(0, JOINER)
        return [piece for word in words for piece in joined.get(word, [word])]


def _with_spans(words: list[str], masked: Masked) -> list[str]:
    spans = dict(zip(PLACEHOLDERS, masked.spans, strict=False))
    return [spans.get(word, word) for word in words] if spans else words


def _first_word(words: Sequence[str]) -> int | None:
    """Return the place of the first word, if only punctuation comes before it."""
    place = next((place for place, word in enumerate(words) if not _is_punctuation(word)), None)
    return None if place is None or words[place] in PLACEHOLDERS else place


def _is_punctuation(word: str) -> bool:
    return word == JOINER or not (word in PLACEHOLDERS or any(map(str.isalnum, word)))


def _without_capital(word: str, language: str) -> str:
    return to_lower(word, language) if word[1:] == word[1:].lower() else word


def _first_words(sentences: Ragged, tokens: Sequence[str]) -> tuple[Ints, list[str]]:
    """Return where the sentences' first words stand among all their tokens, and each one's first word or nothing."""
    spellings = [""] * SPECIALS + list(tokens)
    is_word = ~np.array(list(map(_is_punctuation, spellings)))
    word_places = np.append(np.flatnonzero(is_word[sentences.values]), len(sentences.values))
    places = word_places[np.searchsorted(word_places, sentences.offsets[:-1])]
    has_word = places < sentences.offsets[1:]
    first_ids = np.zeros(len(sentences), np.int32)
    first_ids[has_word] = sentences.values[places[has_word]]
    return places[has_word], [spellings[word] for word in first_ids.tolist()]


def _lower_openers(sentences: Ragged, places: Ints, vocabulary: GrowingVocabulary, language: str) -> list[str]:
    """Take its capital from each first word that is more usual without one, and return those words."""
    usual_ids = np.arange(SPECIALS + len(vocabulary))
    counts = np.bincount(sentences.values, minlength=len(usual_ids))
    opening_counts = np.bincount(sentences.values[places], minlength=len(usual_ids))
    openers = []
    for word, token in vocabulary.items():
        lowered = _without_capital(word, language)
        lowered_id = vocabulary.get(lowered, token)
        if lowered_id != token and counts[token] and counts[lowered_id] > counts[token] - opening_counts[token]:
            usual_ids[token] = lowered_id
            openers.append(lowered)
    sentences.values[places] = usual_ids[sentences.values[places]]
    return openers
