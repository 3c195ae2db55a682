"""The text pipeline of a model that is trained from nothing: our tokeniser, joint BPE, and a token for each slot."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import chain
from typing import Literal, Self

from pydantic import BaseModel

from dragoman.core.corpus import Pair, side_of
from dragoman.core.vocabulary import Vocabulary
from dragoman.text.bpe import WholeWords, marked
from dragoman.text.characters import normalize
from dragoman.text.identification import usual_words
from dragoman.text.pipeline import Pipeline, Sentence, mask_literals, split_chunk
from dragoman.text.placeholders import Masked, mask_pair
from dragoman.text.subwords import SLOT_IDS, SYNTHETIC_TAG, Subwords, TextSettings, language_tag
from dragoman.text.transliteration import GUJARATI, ISO9
from dragoman.text.truecasing import learn_casing

_CHUNKS_REMEMBERED = 2**17

TagPlace = Literal["source", "target"]


class PipelineSettings(TextSettings):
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
    """By target language, if there are several: its usual words."""
    in_devanagari: list[str] | None = None
    """The target languages that are, if the network reads and writes that script as Gujarati."""
    whole_lines: bool = False


class BpePipeline(Pipeline):
    slot_ids = SLOT_IDS

    def __init__(
        self,
        subwords: Subwords,
        casing: Mapping[str, str],
        language: str,
        *,
        pretokenized: bool,
        languages: Languages | None = None,
        target: str = "",
    ) -> None:
        """`target` is a language as `learn` was given it."""
        self.subwords, self.languages, self.target = subwords, languages or Languages(), target
        pieces, devanagari = subwords.source_pieces, self.languages.in_devanagari
        self._respells_target = target in (devanagari or ())
        readable = pieces if devanagari is None else [*pieces, *map(GUJARATI.read, pieces)]
        super().__init__(readable, casing, language, pretokenized=pretokenized)
        self.target_tokens, self.inner_ids = subwords.target_tokens, subwords.inner_ids
        self.source_vocabulary = self.target_vocabulary = vocabulary = subwords.vocabulary
        self.target_pieces = subwords.by_language.get(target, subwords.target_pieces)
        self._source_encoder = self._encoder(pieces, respells=devanagari is not None)
        self._target_encoder = self._encoder(self.target_pieces, respells=self._respells_target)
        if target in subwords.by_language:
            foreign = vocabulary.encode(sorted({*subwords.target_pieces} - {*self.target_pieces}))
            self.unwritable_ids = [token for token in foreign if token not in SLOT_IDS]
            (tag,) = vocabulary.encode([language_tag(target)])
            if self.languages.tag_place == "source":
                self.prompt_ids = [tag]
            else:
                self.start_id = tag

    @classmethod
    def learn(
        cls, pairs: Mapping[str, Sequence[Pair]], settings: PipelineSettings, language: str, *, pretokenized: bool
    ) -> Self:
        """Fit a pipeline to cleaned `pairs`, by their target languages. It writes the first of those."""
        source, targets = Counter[str](), dict[str, Counter[str]]()
        for name, own in pairs.items():
            read, targets[name] = _count_words(own, pretokenized)
            source += read
        languages = Languages(tag_place=settings.language_tag, whole_lines=settings.whole_lines)
        if len(pairs) > 1:
            languages.words = {name: usual_words(side_of(own, 1)) for name, own in pairs.items()}
        if settings.transliteration == "gujarati":
            languages.in_devanagari = [name for name, words in targets.items() if GUJARATI.is_script_of(words)]
            source = GUJARATI.spell_counted(source)
            targets |= {name: GUJARATI.spell_counted(targets[name]) for name in languages.in_devanagari}
        if settings.units == "words":
            subwords = Subwords.of_whole_words(source, targets, settings.words)
        else:
            across = ISO9 if settings.transliteration == "iso9" else None
            subwords = Subwords.learn(source, targets, settings.merges, settings.subword_threshold, across)
        tags = [*map(language_tag, subwords.by_language), *[SYNTHETIC_TAG] * settings.tag_synthetic]
        casing = {} if pretokenized else learn_casing(text for text, _ in chain.from_iterable(pairs.values()))
        subwords, target = replace(subwords, tags=tags), next(iter(pairs))
        return cls(subwords, casing, language, pretokenized=pretokenized, languages=languages, target=target)

    def towards(self, language: str, target: str) -> Self:
        """For another direction."""
        known = self.subwords, self.casing, language
        return type(self)(*known, pretokenized=self.pretokenized, languages=self.languages, target=target)

    def segment(self, text: str, longest: int) -> list[str | Sentence]:
        """A whole line that is too long keeps its end."""
        if not self.languages.whole_lines:
            return super().segment(text, longest)
        sentence, prompt = self.whole(text), len(self.prompt_ids)
        ids = sentence.ids[prompt:][-longest:]
        return [replace(sentence, ids=[*self.prompt_ids, *ids])] if ids else []

    def spellings(self, vocabulary: Vocabulary) -> list[str]:
        return list(map(marked, vocabulary.tokens))

    def source_spellings(self, sentence: Sentence) -> list[str]:
        if isinstance(self.subwords.codes, WholeWords):  # the ids of the unknown ones would not tell
            return self.words(sentence.masked.slotted)
        return super().source_spellings(sentence)

    def target_spellings(self, ids: Iterable[int]) -> list[str]:
        return self._as_written(super().target_spellings(ids))

    def words(self, text: str) -> list[str]:
        return [word for chunk in text.split(" ") for word in split_chunk(chunk, pretokenized=self.pretokenized)]

    def _mask(self, source: str) -> Masked:
        return Masked([normalize(source).strip()], []) if self.languages.whole_lines else super()._mask(source)

    def _encode_source(self, slotted: str) -> list[int]:
        return [*self.prompt_ids, *self._source_encoder(slotted)]

    def _encode_target(self, slotted: str) -> list[int]:
        return self._target_encoder(slotted)

    def _decode(self, ids: Iterable[int], source: Masked) -> list[str]:
        return self._as_written(self.subwords.decode(ids))

    def _as_written(self, words: list[str]) -> list[str]:
        return list(map(GUJARATI.read, words)) if self._respells_target else words

    def _encoder(self, pieces: Iterable[str], *, respells: bool) -> Callable[[str], list[int]]:
        encode_word, pretokenized = self.subwords.encoder(pieces), self.pretokenized

        @lru_cache(_CHUNKS_REMEMBERED)
        def encode_chunk(chunk: str) -> list[int]:
            words = split_chunk(GUJARATI.spell(chunk) if respells else chunk, pretokenized=pretokenized)
            return [token for word in words for token in encode_word(word)]

        return lambda text: [token for chunk in text.split(" ") if chunk for token in encode_chunk(chunk)]


def _count_words(pairs: Iterable[Pair], pretokenized: bool) -> list[Counter[str]]:
    """Of each side, as the network will see it."""
    chunks, words = (Counter[str](), Counter[str]()), [Counter[str](), Counter[str]()]
    for source, target in pairs:
        for own, text in zip(chunks, mask_pair(mask_literals(source, pretokenized=pretokenized), target), strict=True):
            own.update(text.split(" "))
    for own, counts in zip(chunks, words, strict=True):
        for chunk, count in own.items():
            for word in split_chunk(chunk, pretokenized=pretokenized):
                counts[word] += count
    return words
