"""The candidates of n-best rescoring, from the phrase decoder or from another system, and their feature values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.engines.phrase.model import PhraseModel
from dragoman.engines.phrase.translator import resolve_placeholders
from dragoman.features.adequacy import score_phrase_coverage, score_with_lexicon
from dragoman.phrase.derivations import Derivations
from dragoman.phrase.features import PhraseFeature, Phrases, Sources, score_whole_translations
from dragoman.text.placeholders import Masked, find_copies

FIRST_PASS = "FirstPass0"
WORD_PENALTY = "WordPenalty1"
LM_SCORE = "LM1"
ORIGIN = "Origin0"
LEXICAL = "Lexical0"
PHRASE_COVERAGE = "PhraseCover0"


class PoolEntry(NamedTuple):
    """One candidate translation."""

    sentence: int
    text: str
    """The translation in ordinary case, even if its source is in capitals."""
    words: list[int]
    score: float | None
    """The score of the first pass, if that found the candidate."""
    links: list[Any] | None = None
    """The word alignment of a derivation."""
    ids: Sequence[int] = ()
    """The words of a derivation, with its placeholders told apart."""
    rank: int | None = None
    """The candidate's rank in the other system's n-best list, if it is there."""


@dataclass(frozen=True, eq=False)
class CandidatePool:
    """The candidate translations of some sentences, in order of sentence. Each sentence has one with a score."""

    model: PhraseModel
    sources: Sources
    entries: list[PoolEntry]
    has_others: bool = False
    """Whether another system was asked for candidates, even if none of them could be used."""

    @classmethod
    def of(
        cls, model: PhraseModel, sources: Sources, derivations: Derivations, others: Sequence[Sequence[str]]
    ) -> "CandidatePool":
        """Merge the decoder's `derivations` with `others`, another system's n-best lists, which may be empty."""
        pipeline = model.pipeline
        sentences = sources.sentences
        by_text: list[dict[str, PoolEntry]] = [{} for _ in sentences]
        columns = (
            derivations.sentences.tolist(),
            derivations.totals.tolist(),
            derivations.words.to_lists(),
            derivations.links.to_lists(),
            resolve_placeholders(pipeline, sources, derivations.as_single_phrases()).to_lists(),
        )
        for row, total, words, links, ids in zip(*columns, strict=True):
            text = pipeline.render(sentences[row], ids)
            by_text[row].setdefault(text, PoolEntry(row, text, words, total, links, ids))
        for row, texts in enumerate(others):
            for rank, text in enumerate(texts):
                if text not in by_text[row]:
                    if pipeline.rules.conventions and not _has_all_spans(sentences[row].masked, text):
                        continue
                    words = pipeline.read_translation(sentences[row], text)[0]
                    by_text[row][text] = PoolEntry(row, text, words, score=None)
                by_text[row][text] = by_text[row][text]._replace(rank=rank)
        return cls(model, sources, [entry for entries in by_text for entry in entries.values()], bool(others))

    @property
    def sentences(self) -> Array:
        """The source sentence of each entry."""
        return np.array([entry.sentence for entry in self.entries])

    def feature_values(
        self, features: Mapping[str, PhraseFeature[Any]], *, foreign: bool
    ) -> tuple[dict[str, Array], Ragged]:
        """Return the feature values [entries, width] by name, and the entries' word alignments.

        `foreign` says that some entries have no derivation. The lexicon and the phrase table then score them all anew.
        """
        sentences = self.sentences
        words = Ragged.from_rows([entry.words for entry in self.entries])
        # A candidate that the first pass missed gets the lowest score of its sentence.
        scores = np.array([entry.score for entry in self.entries], float)
        lowest_scores = np.fmin.reduceat(scores, np.searchsorted(sentences, range(len(self.sources))))
        values = {
            FIRST_PASS: np.fmax(scores, lowest_scores[sentences])[:, None],
            WORD_PENALTY: -words.lengths[:, None],
            LM_SCORE: self.model.tables.language_model.score_sentences(words)[:, None],
        }

        alignments = [entry.links or [] for entry in self.entries]
        flat_links = np.array([link for alignment in alignments for link in alignment], np.int32).reshape(-1, 2)
        links = Ragged.from_lengths(flat_links, map(len, alignments))
        if foreign and self.model.lexicon:
            values[LEXICAL], guessed = score_with_lexicon(self.model.lexicon, self.sources, sentences, words)
            is_foreign = np.array([entry.links is None for entry in self.entries])
            links = Ragged.concatenate([links, guessed]).take(np.arange(len(links)) + len(links) * is_foreign)

        translations = Phrases.whole(self.sources, sentences, words, links, [entry.text for entry in self.entries])
        if LEXICAL in values:
            values[PHRASE_COVERAGE] = score_phrase_coverage(self.model.tables.table, self.sources, translations)
        if self.has_others:
            values[ORIGIN] = np.array([(entry.score is not None, entry.rank is not None) for entry in self.entries])
        values |= {
            name: score_whole_translations(feature, self.sources, translations) for name, feature in features.items()
        }
        return values, links


def _has_all_spans(source: Masked, translation: str) -> bool:
    """The other system has its own vocabulary, and so may have translated what this one copies."""
    return len(find_copies(source, translation)) == len(source.spans)
