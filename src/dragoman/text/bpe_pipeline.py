"""The text pipeline of a network that is trained from nothing: our tokeniser, joint BPE, and placeholder tokens."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Literal, Self

from pydantic import BaseModel

from dragoman.core.corpus import Pair, side_of
from dragoman.core.vocabulary import Vocabulary
from dragoman.formats.languages import Direction
from dragoman.text.characters import normalize
from dragoman.text.identification import usual_words
from dragoman.text.pipeline import Pipeline, Sentence
from dragoman.text.placeholders import Masked
from dragoman.text.rules import Conventions, TextRules
from dragoman.text.subwords.bpe import WholeWords, marked
from dragoman.text.subwords.transliteration import GUJARATI, ISO9
from dragoman.text.subwords.vocabulary import PLACEHOLDER_IDS, SYNTHETIC_TAG, Subwords, TextSettings, language_tag
from dragoman.text.tokenizer import split_chunk
from dragoman.text.truecasing import learn_casing

_CHUNKS_CACHED = 2**17
_MAX_SOURCE_WORDS = 100_000

TagPlace = Literal["source", "target"]


class PipelineSettings(TextSettings):
    """These settings choose how text reaches a network that is trained from nothing."""

    transliteration: Literal["none", "iso9", "gujarati"] = "none"
    """`iso9` splits Cyrillic words as their Latin spellings are split. `gujarati` reads Devanagari as that script."""
    language_tag: TagPlace = "source"
    """With several target languages: whether the one that is wanted opens the `source`, or the `target`."""
    tag_synthetic: bool = False
    """Open each source that a machine wrote, or that is a copy, with a tag that says so."""
    whole_lines: bool = False
    """For tasks other than translation: a line is one sequence, and nothing is copied from it."""


class Languages(BaseModel):
    """What a pipeline knows of its languages, beyond their subwords."""

    tag_place: TagPlace = "source"
    words: dict[str, dict[str, float]] = {}
    """The usual words of each target language, if there are several."""
    in_devanagari: list[str] | None = None
    """The target languages that are written in Devanagari, if the network reads and writes that as Gujarati."""
    whole_lines: bool = False
    conventions: dict[str, Conventions] = {}
    """The conventions of the corpus into each target language."""
    source_words: list[str] = []
    """The whole words of the sources, which tell an unknown name or an accelerator."""


class BpePipeline(Pipeline):
    """A pipeline whose tokens are subwords, which all its languages share."""

    placeholder_ids = PLACEHOLDER_IDS

    def __init__(
        self,
        subwords: Subwords,
        casing: Mapping[str, str],
        rules: TextRules,
        languages: Languages | None = None,
        target: str = "",
    ) -> None:
        """`target` is the language to write, under the name that `learn` was given for it."""
        self.subwords = subwords
        self.languages = languages or Languages()
        self.target = target
        self.source_vocabulary = subwords.vocabulary
        self.target_vocabulary = subwords.vocabulary
        self.target_tokens = subwords.target_tokens
        self.inner_ids = subwords.inner_ids
        self.target_pieces = subwords.by_language.get(target, subwords.target_pieces)
        reads_devanagari = self.languages.in_devanagari is not None
        self._writes_devanagari = target in (self.languages.in_devanagari or ())
        self._source_encoder = self._encoder(subwords.source_pieces, rules.pretokenized, reads_devanagari)
        self._target_encoder = self._encoder(self.target_pieces, rules.pretokenized, self._writes_devanagari)
        self._source_words = frozenset(self.languages.source_words)
        readable = [*subwords.source_pieces, *(map(GUJARATI.read, subwords.source_pieces) if reads_devanagari else ())]
        learnt = self.languages.conventions
        conventions = learnt.get(target) or (Conventions() if learnt else None)
        super().__init__(readable, casing, replace(rules, conventions=conventions))
        if target in subwords.by_language:
            foreign_ids = subwords.vocabulary.encode(sorted({*subwords.target_pieces} - {*self.target_pieces}))
            self.unwritable_ids = [token for token in foreign_ids if token not in PLACEHOLDER_IDS]
            (tag,) = subwords.vocabulary.encode([language_tag(target)])
            if self.languages.tag_place == "source":
                self.prompt_ids = [tag]
            else:
                self.start_id = tag

    @classmethod
    def learn(cls, pairs: Mapping[str, Sequence[Pair]], settings: PipelineSettings, rules: TextRules) -> Self:
        """Fit a pipeline to cleaned `pairs`, which are given by target language. It writes the first of those."""
        languages = Languages(tag_place=settings.language_tag, whole_lines=settings.whole_lines)
        if settings.whole_lines:
            rules = replace(rules, conventions=None)
        source_counts = Counter[str]()
        target_counts = dict[str, Counter[str]]()
        for language, language_pairs in pairs.items():
            language_rules = replace(rules, direction=Direction(rules.direction.source, language)).learn(language_pairs)
            counts, target_counts[language] = _count_words(language_pairs, language_rules)
            source_counts += counts
            if language_rules.conventions:
                languages.conventions = languages.conventions | {language: language_rules.conventions}
        if rules.conventions:
            languages.source_words = [
                word for word, _ in source_counts.most_common(_MAX_SOURCE_WORDS) if word.isalnum()
            ]
        if len(pairs) > 1:
            languages.words = {language: usual_words(side_of(texts, 1)) for language, texts in pairs.items()}
        if settings.transliteration == "gujarati":
            languages.in_devanagari = [name for name, counts in target_counts.items() if GUJARATI.is_script_of(counts)]
            source_counts = GUJARATI.spell_counted(source_counts)
            target_counts |= {name: GUJARATI.spell_counted(target_counts[name]) for name in languages.in_devanagari}
        if settings.units == "words":
            subwords = Subwords.of_whole_words(source_counts, target_counts, settings.words)
        else:
            across = ISO9 if settings.transliteration == "iso9" else None
            subwords = Subwords.learn(source_counts, target_counts, settings.merges, settings.subword_threshold, across)
        tags = [*map(language_tag, subwords.by_language), *([SYNTHETIC_TAG] if settings.tag_synthetic else [])]
        casing = {} if rules.pretokenized else learn_casing(source for source, _ in chain.from_iterable(pairs.values()))
        return cls(replace(subwords, tags=tags), casing, rules, languages, target=next(iter(pairs)))

    def towards(self, direction: Direction, target: str) -> Self:
        """Return the pipeline for another direction, whose target language it has learnt under the name `target`."""
        return type(self)(self.subwords, self.casing, replace(self.rules, direction=direction), self.languages, target)

    def segment(self, text: str, longest: int) -> list[str | Sentence]:
        """Split a text into sentences. With `whole_lines` it is one, and keeps its end if it is too long."""
        if not self.languages.whole_lines:
            return super().segment(text, longest)
        sentence = self.whole(text)
        ids = sentence.ids[len(self.prompt_ids) :][-longest:]
        return [replace(sentence, ids=[*self.prompt_ids, *ids])] if ids else []

    def spellings(self, vocabulary: Vocabulary) -> list[str]:
        return list(map(marked, vocabulary.tokens))

    def knows(self, word: str) -> bool:
        return word in self._source_words

    def source_spellings(self, sentence: Sentence) -> list[str]:
        if isinstance(self.subwords.codes, WholeWords):  # the ids of the unknown ones would not tell
            return self.words(sentence.masked.with_placeholders)
        return super().source_spellings(sentence)

    def target_spellings(self, ids: Iterable[int]) -> list[str]:
        return self._in_target_script(super().target_spellings(ids))

    def words(self, text: str) -> list[str]:
        """Split a text into the words that BPE is applied to."""
        return [word for chunk in text.split(" ") for word in split_chunk(chunk, pretokenized=self.pretokenized)]

    def _mask(self, source: str) -> Masked:
        return Masked([normalize(source).strip()], []) if self.languages.whole_lines else super()._mask(source)

    def _encode_source(self, text: str) -> list[int]:
        return [*self.prompt_ids, *self._source_encoder(text)]

    def _encode_target(self, text: str) -> list[int]:
        return self._target_encoder(text)

    def _decode(self, ids: Iterable[int], source: Masked) -> list[str]:
        return self._in_target_script(self.subwords.decode(ids))

    def _in_target_script(self, words: list[str]) -> list[str]:
        return list(map(GUJARATI.read, words)) if self._writes_devanagari else words

    def _encoder(self, pieces: Iterable[str], pretokenized: bool, transliterates: bool) -> Callable[[str], list[int]]:
        encode_word = self.subwords.encoder(pieces)

        @lru_cache(_CHUNKS_CACHED)
        def encode_chunk(chunk: str) -> list[int]:
            words = split_chunk(GUJARATI.spell(chunk) if transliterates else chunk, pretokenized=pretokenized)
            return [token for word in words for token in encode_word(word)]

        return lambda text: [token for chunk in text.split(" ") if chunk for token in encode_chunk(chunk)]


def _count_words(pairs: Iterable[Pair], rules: TextRules) -> tuple[Counter[str], Counter[str]]:
    """Count the words of the sources and of the targets, as the network will see them."""
    chunk_counts = Counter[str](), Counter[str]()
    for pair in pairs:
        for chunks, text in zip(chunk_counts, rules.mask_pair(pair), strict=True):
            chunks.update(text.split(" "))
    word_counts = Counter[str](), Counter[str]()
    for chunks, words in zip(chunk_counts, word_counts, strict=True):
        for chunk, count in chunks.items():
            for word in split_chunk(chunk, pretokenized=rules.pretokenized):
                words[word] += count
    return word_counts
