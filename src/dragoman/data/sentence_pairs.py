"""Sentence pairs from texts that translate each other as wholes: two documents, or two long paragraphs."""

from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from dragoman.align.evidence import Texts
from dragoman.align.sentences import Paragraphs, Section, align_sentences
from dragoman.core.corpus import Pair
from dragoman.core.vocabulary import SPECIALS, GrowingVocabulary
from dragoman.formats.languages import Direction, base_language
from dragoman.text.characters import normalize
from dragoman.text.sentences import split_sentences
from dragoman.text.stems import bag_of_stems
from dragoman.text.words import is_spaceless

ParallelText = tuple[Sequence[str], Sequence[str]]
"""The paragraphs of a source text, and those of its translation."""


def pair_sentences(texts: Iterable[ParallelText], direction: Direction) -> list[list[Pair]]:
    """Return the sentence pairs of each parallel text in order. A sentence without a translation is left out."""
    sides = _Sentences(direction.source), _Sentences(direction.target)
    sections = [Section(sides[0].add(source), sides[1].add(target)) for source, target in texts]
    pairs: list[list[Pair]] = [[] for _ in sections]
    if not (alignable := [section for section in sections if section.sources and section.targets]):
        return pairs
    vocabulary = GrowingVocabulary()
    sources, targets = (encode_texts(side.texts, vocabulary) for side in sides)
    paragraphs = Paragraphs(*(np.array(side.begins_paragraph) for side in sides))
    beads = align_sentences(sources, targets, paragraphs, alignable, SPECIALS + len(vocabulary))
    owners = np.searchsorted([section.sources.stop for section in sections], beads[:, 0], "right")
    for owner, (source_start, source_end, target_start, target_end) in zip(owners, beads.tolist(), strict=True):
        pairs[owner].append((sides[0].join(source_start, source_end), sides[1].join(target_start, target_end)))
    return pairs


def encode_texts(texts: Sequence[str], vocabulary: GrowingVocabulary) -> Texts:
    """Return one side of a corpus as the aligner reads it."""
    lengths = []

    def measured_bag(text: str) -> list[str]:
        lengths.append(len(text))
        return bag_of_stems(text)

    return Texts.of(vocabulary.encode(map(measured_bag, texts)), np.array(lengths))


def sentences_of(paragraph: str, language: str) -> list[str]:
    """Split a paragraph into sentences. Marks that stand between two sentences go with one of them."""
    sentences = [""]
    for part in split_sentences(normalize(paragraph), base_language(language)):
        has_words = any(map(str.isalnum, sentences[-1]))
        if has_words and (any(map(str.isalnum, part)) or (sentences[-1][-1] == " " and part.strip())):
            sentences.append(part)
        else:
            sentences[-1] += part
    return [sentence.strip() for sentence in sentences if any(map(str.isalnum, sentence))]


class _Sentences:
    """The sentences of one side of all the texts."""

    def __init__(self, language: str) -> None:
        self._language = language
        self.texts: list[str] = []
        self.begins_paragraph: list[bool] = []

    def add(self, paragraphs: Iterable[str]) -> range:
        start = len(self.texts)
        for paragraph in paragraphs:
            sentences = sentences_of(paragraph, self._language)
            self.texts += sentences
            self.begins_paragraph += (place == 0 for place in range(len(sentences)))
        return range(start, len(self.texts))

    def join(self, start: int, end: int) -> str:
        sentences = self.texts[start:end]
        gaps = ("" if is_spaceless(sentence[-1]) else " " for sentence in sentences)
        return "".join(chain.from_iterable(zip(sentences, gaps, strict=True))).rstrip(" ")
