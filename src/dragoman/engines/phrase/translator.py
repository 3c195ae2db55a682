"""A phrase-based model and its decoder, assembled into a translator."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import Any

import numpy as np

from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.threads import parallel_map
from dragoman.core.translator import Translation
from dragoman.engines.phrase.model import PhraseModel
from dragoman.memory.adviser import Allowance
from dragoman.memory.index import WORD
from dragoman.phrase.constraints import SuppliedPhrase
from dragoman.phrase.decoder import Decoder
from dragoman.phrase.derivations import Derivations
from dragoman.phrase.features import Phrases, Sources
from dragoman.phrase.lexicon import NULL
from dragoman.text.pipeline import Sentence
from dragoman.text.word_boundaries import WordBoundaries
from dragoman.text.word_pipeline import PLACEHOLDER_ID, WordPipeline
from dragoman.translators.segments import SearchRequest, Segment, SegmentTranslator
from dragoman.translators.sentences import Candidate
from dragoman.tuning.weights import feature_widths, name_values

MAX_SENTENCE_LENGTH = 300  # words; future costs are quadratic, so a longer one is translated in pieces
_DEFAULT_BATCH_SIZE = 64
_MAX_BATCH_SIZE = 1024
_MAX_BATCH_WORDS = 1024
_WORDS_CACHED = 2**16
_TERM_LOG_PROBABILITY = math.log(0.2)  # that of a fair entry, so that a longer phrase that holds the term can still win
_HINT_LOG_PROBABILITY = -2.0  # that of a phrase on which all the learnt pairs agree
_MODEL1_WEIGHT = 0.5  # in the interpolation with the language model that `score` uses


class PhraseTranslator(SegmentTranslator):
    """The translator of the phrase-based engine."""

    always_aligns = True
    alignment_allowance = Allowance(per_sentence=12)
    pipeline: WordPipeline

    def __init__(self, model: PhraseModel, *, batch_size: int | None = None, threads: int) -> None:
        super().__init__(model.manifest.run, model.pipeline, MAX_SENTENCE_LENGTH)
        self._model = model
        self._weights = model.state.weights
        self._batch_size = min(batch_size or _DEFAULT_BATCH_SIZE, _MAX_BATCH_SIZE)
        self._threads = threads
        self._identify_word = lru_cache(_WORDS_CACHED)(model.pipeline.identify_word)

    @cached_property
    def _decoder(self) -> Decoder:
        return self._model.decoder()

    @cached_property
    def _parts_of_words(self) -> set[str]:
        """What those who do not know the source language's letters take for words, where it has marks among them."""
        words = self.pipeline.words
        known = self.pipeline.vocabulary.decode(words.source_ids) if words.source_boundaries.letters else []
        return {part for word in known for part in WORD.findall(word.lower())}

    def warm_up(self) -> None:
        list(self._decode(Sources.of([self.pipeline.whole("a")]), 1, 1))

    def translate_segments(self, segments: Sequence[Segment], request: SearchRequest) -> list[list[Translation]]:
        """Translate in batches on several threads. Each does its own text processing while others are in kernels."""
        finished: list[int] = []

        def translate_batch(rows: slice) -> list[list[Translation]]:
            nbest_lists = SegmentTranslator.translate_segments(self, segments[rows], request)
            finished.append(len(nbest_lists))
            if request.progress:
                request.progress(sum(finished) / len(segments))
            return nbest_lists

        batches = split_into_batches(len(segments), self._batch_size, self._threads)
        return list(chain.from_iterable(parallel_map(translate_batch, batches, self._threads)))

    def translate_sentences(self, sentences: Sequence[Sentence], request: SearchRequest) -> Iterator[list[Candidate]]:
        for rows in batch_sentences(sentences, 1, self._batch_size):
            by_text: list[dict[str, Candidate]] = [{} for _ in sentences[rows]]
            for row, candidate in self._decode(self._as_sources(sentences[rows]), request.beam, request.n):
                by_text[row].setdefault(candidate.translation.text, candidate)
            yield from (list(candidates.values())[: request.n] for candidates in by_text)

    def sketch(self, segments: Sequence[Segment], n: int, beam: int) -> list[dict[str, float]]:
        """Return each segment's n-best list as texts with their scores, sooner than a finished one.

        The texts are only rendered, and not checked. Those of several sentences join their candidates rank by rank.
        """
        texts = self._with_hints(list(map(self.split, segments)))
        sentences = [part for parts in texts for part in parts if isinstance(part, Sentence)]

        def sketch_batch(rows: slice) -> list[list[tuple[str, float]]]:
            sources = self._as_sources(sentences[rows])
            derivations = self._decoder.search(sources, beam, n)
            words = resolve_placeholders(self.pipeline, sources, derivations.as_single_phrases()).to_lists()
            nbest_lists: list[list[tuple[str, float]]] = [[] for _ in sources.sentences]
            for row, total, ids in zip(derivations.sentences.tolist(), derivations.totals.tolist(), words, strict=True):
                nbest_lists[row].append((self.pipeline.render(sources.sentences[row], ids), total))
            return nbest_lists

        batches = batch_sentences(sentences, self._threads, self._batch_size)
        nbest_lists = chain.from_iterable(parallel_map(sketch_batch, batches, self._threads))
        sketches: list[dict[str, float]] = [{} for _ in texts]
        for sketch, parts in zip(sketches, texts, strict=True):
            choices = [[(part, 0.0)] if isinstance(part, str) else next(nbest_lists) for part in parts]
            for rank in range(max(map(len, choices), default=0)):
                picks, scores = zip(*(choice[min(rank, len(choice) - 1)] for choice in choices), strict=True)
                sketch.setdefault("".join(picks), sum(scores))
        return sketches

    def associate_words(self, pairs: Sequence[Pair]) -> list[Array]:
        """Return the geometric mean of the lexicon's two probabilities."""
        lexicon = self._model.lexicon
        if lexicon is None:
            return super().associate_words(pairs)
        associations = []
        for pair in pairs:
            source, target = map(self._identify_words, pair, self.pipeline.words.boundaries)
            table = np.sqrt(lexicon.look_up(source[:, None], target).prod(axis=2))
            table[1:2] = np.maximum(table[1:2], table[0])
            table[:, 1:2] = np.maximum(table[:, 1:2], table[:, :1])
            associations.append(table[1:, 1:])
        return associations

    def knows(self, word: str) -> bool:
        return self.pipeline.knows_in_any_case(word) or word.lower() in self._parts_of_words

    def signals_of(self, translation: Translation) -> Mapping[str, float]:
        """Return each feature's value for a word of the translation."""
        words = len(WORD.findall(translation.text)) + 1
        return {
            f"{name}[{index}]": value / words
            for name, values in translation.features.items()
            for index, value in enumerate(values)
        }

    def empty_translation(self, request: SearchRequest) -> Translation:
        return Translation("", 0.0, 0.0, {name: (0.0,) * width for name, width in feature_widths(self._weights)})

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """Return each pair's log-probability under an interpolation of IBM Model 1 and the language model.

        The log-linear score would not do, since it is no probability.
        """
        lexicon = self._model.lexicon
        if lexicon is None:
            raise DragomanError("A Moses system has no probability for a given pair. Use `translate --nbest`.")
        language_model = self._model.tables.language_model
        scores = []
        for source, target in self._encode_scored(sources, targets):
            source_words = np.array([NULL, *source])
            target_words = np.array(target, np.int32)
            # The mass of source words that are OOV or stay untranslated goes to the language model.
            model1_mass = np.mean(lexicon.knows(source_words) - lexicon.look_up(source_words, NULL)[:, 1])
            word_probabilities = lexicon.look_up(source_words[:, None], target_words)[..., 1].mean(0)
            model1_probabilities = np.append(word_probabilities, 0)  # it never ends a sentence
            lm_probabilities = np.exp(language_model.score_words(Ragged.from_rows([target]))[0])
            lm_weight = 1 - _MODEL1_WEIGHT * model1_mass
            probabilities = _MODEL1_WEIGHT * model1_probabilities + lm_weight * lm_probabilities
            scores.append(float(np.log(probabilities).sum()))
        return scores

    def segment_lattices(self, segment: Segment, beam: int | None) -> Iterator[dict[str, Any]]:
        for sentence in self._with_hints([self.split(segment)])[0]:
            if not isinstance(sentence, Sentence):
                continue
            source = self.pipeline.pieces(sentence)
            sources = self._as_sources([sentence])
            lattice, options = self._decoder.lattice(sources, beam or self._model.manifest.settings.beam)
            arcs = lattice.connected_arcs()
            labels = np.unique(arcs["label"])
            label_ids = resolve_placeholders(self.pipeline, sources, options.take(labels)).to_lists()
            words_of = {
                label: self.pipeline.spell(ids, source) for label, ids in zip(labels.tolist(), label_ids, strict=True)
            }
            spans = np.stack([options.starts, options.ends], 1)[arcs["label"]].tolist()
            yield {
                "source": source,
                "goal": int(arcs["head"][-1]),
                "arcs": [
                    {"from": tail, "to": head, "span": span, "words": words_of[label], "score": round(score, 6)}
                    for (tail, head, label, score), span in zip(arcs.tolist(), spans, strict=True)
                ],
            }

    def _identify_words(self, text: str, boundaries: WordBoundaries) -> Array:
        """Return the ids of the words, after that of the first in lower case, whose capital may be the sentence's."""
        words = boundaries.widen(text, WORD.finditer(text))
        return np.array(list(map(self._identify_word, ["".join(words[:1]).lower(), *words])), np.int64)

    def _as_sources(self, sentences: Sequence[Sentence]) -> Sources:
        return Sources.of(sentences, [list(self._supply_phrases(sentence)) for sentence in sentences])

    def _supply_phrases(self, sentence: Sentence) -> Iterator[SuppliedPhrase]:
        for term in sentence.terms:
            yield SuppliedPhrase(term.start, term.end, term.spellings[0], _TERM_LOG_PROBABILITY, is_required=True)
        for start, end, words, hint in self.pipeline.encode_hints(sentence) if sentence.hints else ():
            score = _HINT_LOG_PROBABILITY + math.log(hint.probability)
            yield SuppliedPhrase(start, end, words, score, is_required=False)

    def _decode(self, sources: Sources, beam: int | None, n: int) -> Iterable[tuple[int, Candidate]]:
        """Return candidates with the rows of their sources, the best first."""
        derivations = self._decoder.search(sources, beam or self._model.manifest.settings.beam, n)
        return self._candidates(sources, derivations, derivations.values)

    def _candidates(self, sources: Sources, derivations: Derivations, values: Array) -> Iterator[tuple[int, Candidate]]:
        """Yield each derivation as a candidate with the feature `values`, after the row of its source."""
        source_tokens = list(map(self.pipeline.pieces, sources.sentences))
        words = resolve_placeholders(self.pipeline, sources, derivations.as_single_phrases()).to_lists()
        columns = (
            derivations.sentences.tolist(),
            derivations.totals.tolist(),
            values,
            words,
            derivations.links.to_lists(),
        )
        for row, total, row_values, ids, links in zip(*columns, strict=True):
            text = self.pipeline.render(sources.sentences[row], ids)
            features = name_values(self._weights, row_values)
            translation = Translation(text, total, total, features, tuple(map(tuple, links)))
            yield row, Candidate(translation, (source_tokens[row], self.pipeline.spell(ids, source_tokens[row])))


def resolve_placeholders(pipeline: WordPipeline, sources: Ragged, phrases: Phrases) -> Ragged:
    """Return the words of `phrases`, with each placeholder as a pointer to the source's that it is aligned to."""
    words = phrases.words
    if not pipeline.placeholder_ids or PLACEHOLDER_ID not in words.values:
        return words
    links = phrases.links
    source_positions = phrases.starts[links.rows] + links.values[:, 0]
    source_words = sources.values[sources.offsets[phrases.sentences[links.rows]] + source_positions]
    target_indices = words.offsets[links.rows] + links.values[:, 1]
    joins_placeholders = (source_words == PLACEHOLDER_ID) & (words.values[target_indices] == PLACEHOLDER_ID)
    resolved = words.values.copy()
    resolved[target_indices[joins_placeholders]] = pipeline.target_tokens + source_positions[joins_placeholders]
    return Ragged(resolved, words.offsets)


def split_into_batches(count: int, max_size: int, threads: int) -> list[slice]:
    """Split `count` items into batches, which shrink towards the end so that the threads finish together."""
    batches = []
    start = 0
    while start < count:
        remaining = count - start
        size = min(max_size, remaining)
        if threads > 1:
            size = min(size, max(4, remaining // (2 * threads)))
        batches.append(slice(start, start + size))
        start += size
    return batches


def batch_sentences(sentences: Sequence[Sentence], threads: int, max_size: int = _DEFAULT_BATCH_SIZE) -> list[slice]:
    """Batch as `split_into_batches` does, with a limit on words too, since a feature keeps states for them all."""
    word_offsets = np.cumsum([0, *(len(sentence.ids) for sentence in sentences)])
    bounds = [0]
    for rows in split_into_batches(len(sentences), max_size, threads):
        while bounds[-1] < rows.stop:
            start = bounds[-1]
            end = np.searchsorted(word_offsets, word_offsets[start] + _MAX_BATCH_WORDS, "right") - 1
            bounds.append(int(np.clip(end, start + 1, rows.stop)))
    return [slice(start, end) for start, end in pairwise(bounds)]
