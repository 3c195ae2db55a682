"""Whole translations of some sentences, from the phrase decoder or from anywhere else, and their values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.engines.phrase.model import PhraseModel
from dragoman.engines.phrase.translator import point_slots
from dragoman.features.support import cover_with_phrases, weigh_words
from dragoman.phrase.derivations import Derivations
from dragoman.phrase.features import PhraseFeature, Phrases, Sources, score_whole

FIRST_PASS, WORD_PENALTY, LM_SCORE = "FirstPass0", "WordPenalty1", "LM1"
ORIGIN, LEXICAL, COVER = "Origin0", "Lexical0", "PhraseCover0"


class PoolEntry(NamedTuple):
    """One translation."""

    sentence: int
    text: str
    """In ordinary case."""
    words: list[int]
    score: float | None
    """The first pass's, if that found it."""
    links: list[Any] | None = None
    ids: Sequence[int] = ()
    """Of a derivation: its words, with the slots told apart."""
    rank: int | None = None
    """Among the other system's candidates."""


@dataclass(frozen=True, eq=False)
class Pool:
    """Each sentence has an entry with a score, and its entries stand together."""

    model: PhraseModel
    sources: Sources
    entries: list[PoolEntry]

    @classmethod
    def of(cls, model: PhraseModel, sources: Sources, found: Derivations, others: Sequence[Sequence[str]]) -> "Pool":
        """`others` has further candidates for each sentence, or is empty."""
        pipeline, sentences = model.pipeline, [replace(sentence, capitals=False) for sentence in sources.sentences]
        by_text: list[dict[str, PoolEntry]] = [{} for _ in sentences]
        ragged = found.words, found.links, point_slots(pipeline, sources, found.whole())
        columns = found.sentences.tolist(), found.totals.tolist(), *map(Ragged.to_lists, ragged)
        for row, total, words, links, ids in zip(*columns, strict=True):
            text = pipeline.render(sentences[row], ids)
            by_text[row].setdefault(text, PoolEntry(row, text, words, total, links, ids))
        for row, texts in enumerate(others):
            for rank, text in enumerate(texts):
                if text not in by_text[row]:
                    by_text[row][text] = PoolEntry(row, text, pipeline.read_translation(sentences[row], text)[0], None)
                by_text[row][text] = by_text[row][text]._replace(rank=rank)
        return cls(model, sources, [entry for own in by_text for entry in own.values()])

    @property
    def sentences(self) -> Array:
        return np.array([entry.sentence for entry in self.entries])

    def weigh(self, features: Mapping[str, PhraseFeature[Any]], *, foreign: bool) -> tuple[dict[str, Array], Ragged]:
        """The values [entries, any] by name, and the links. With `foreign` entries, the tables score them all anew."""
        sentences, words = self.sentences, Ragged.from_rows([entry.words for entry in self.entries])
        scores = np.array([entry.score for entry in self.entries], float)
        lowest = np.fmin.reduceat(scores, np.searchsorted(sentences, range(len(self.sources))))
        values = {
            FIRST_PASS: np.fmax(scores, lowest[sentences])[:, None],
            WORD_PENALTY: -words.lengths[:, None],
            LM_SCORE: self.model.tables.language_model.score_sentences(words)[:, None],
        }
        known: list[Any] = [entry.links for entry in self.entries]
        if foreign and self.model.lexicon:
            values[LEXICAL], guessed = weigh_words(self.model.lexicon, self.sources, sentences, words)
            known = [guess if own is None else own for own, guess in zip(known, guessed.to_lists(), strict=True)]
        links = _as_links([own or [] for own in known])
        translations = Phrases.whole(self.sources, sentences, words, links, [entry.text for entry in self.entries])
        if LEXICAL in values:
            values[COVER] = cover_with_phrases(self.model.tables.table, self.sources, translations)
        if any(entry.rank is not None for entry in self.entries):
            values[ORIGIN] = np.array([(entry.score is not None, entry.rank is not None) for entry in self.entries])
        values |= {name: score_whole(feature, self.sources, translations) for name, feature in features.items()}
        return values, links


def _as_links(rows: Sequence[Sequence[Any]]) -> Ragged:
    return Ragged.from_lengths(
        np.array([link for own in rows for link in own], np.int32).reshape(-1, 2), map(len, rows)
    )
