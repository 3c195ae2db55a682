"""A phrase-based model and its decoder, assembled into a translator."""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, groupby, pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.threads import in_parallel
from dragoman.core.translator import Translation
from dragoman.engines.phrase.model import PhraseModel
from dragoman.phrase.derivations import Derivations
from dragoman.phrase.features import Phrases, Sources
from dragoman.phrase.lexicon import NULL
from dragoman.text.pipeline import Sentence
from dragoman.text.word_pipeline import SLOT, WordPipeline
from dragoman.translators.segments import SearchRequest, Segment, SegmentTranslator
from dragoman.translators.sentences import Candidate
from dragoman.tuning.weights import feature_widths, name_values

LONGEST_SENTENCE = 300  # words; future costs are quadratic, so a longer one is translated in pieces
SENTENCES_AT_ONCE, _WORDS_AT_ONCE = 64, 1024
GLOSSARIES_CACHED = 4
_MAX_BATCH_SIZE = 1024
_LEXICON_SHARE = 0.5  # of a given pair's word probabilities


class PhraseTranslator(SegmentTranslator):
    """The translator of the phrase-based engine."""

    always_aligns = True
    pipeline: WordPipeline

    def __init__(self, model: PhraseModel, *, batch_size: int | None = None, threads: int) -> None:
        super().__init__(model.manifest.run, model.pipeline, LONGEST_SENTENCE)
        self._model = model
        self._weights = model.state.weights
        self._batch_size = min(batch_size or SENTENCES_AT_ONCE, _MAX_BATCH_SIZE)
        self._threads = threads
        # A glossary adds entries to the table, and so needs a decoder of its own.
        self._decoder_for = lru_cache(GLOSSARIES_CACHED)(lambda glossary: model.with_terms(glossary).decoder())

    def warm_up(self) -> None:
        list(self._decode(Sources.of([self.pipeline.whole("a")]), 1, 1))

    def translate_segments(self, segments: Sequence[Segment], request: SearchRequest) -> list[list[Translation]]:
        """A thread handles the text of its batch too, while the others are in kernels."""
        finished: list[int] = []

        def translate_batch(rows: slice) -> list[list[Translation]]:
            nbest_lists = SegmentTranslator.translate_segments(self, segments[rows], request)
            finished.append(len(nbest_lists))
            if request.progress:
                request.progress(sum(finished) / len(segments))
            return nbest_lists

        batches = share_out(len(segments), self._batch_size, self._threads)
        return list(chain.from_iterable(in_parallel(translate_batch, batches, self._threads)))

    def translate_sentences(self, sentences: Sequence[Sentence], request: SearchRequest) -> Iterator[list[Candidate]]:
        for _, group in groupby(sentences, attrgetter("glossary")):
            with_one_glossary = list(group)
            for rows in batches_of(with_one_glossary, 1, self._batch_size):
                batch = with_one_glossary[rows]
                by_text: list[dict[str, Candidate]] = [{} for _ in batch]
                for row, candidate in self._decode(Sources.of(batch), request.beam, request.n):
                    by_text[row].setdefault(candidate.translation.text, candidate)
                yield from (list(candidates.values())[: request.n] for candidates in by_text)

    def empty_translation(self, request: SearchRequest) -> Translation:
        return Translation("", 0.0, 0.0, {name: (0.0,) * width for name, width in feature_widths(self._weights)})

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """The log-linear score is no probability. So each word's is a mixture of the language model and IBM model 1."""
        lexicon, scores = self._model.lexicon, []
        if lexicon is None:
            raise DragomanError("A Moses system has no probability for a given pair. Use `translate --nbest`.")
        for source, target in self._encode_scored(sources, targets):
            given, made = np.array([NULL, *source]), np.array(target, np.int32)
            # What the lexicon leaves, of words that it lacks or that stay untranslated, goes to the language model.
            written = np.mean(lexicon.knows(given) - lexicon.look_up(given, NULL)[:, 1])
            lexical = np.append(lexicon.look_up(given[:, None], made)[..., 1].mean(0), 0)
            fluent = np.exp(self._model.tables.language_model.score_words(Ragged.from_rows([target]))[0])
            scores.append(float(np.log(_LEXICON_SHARE * lexical + (1 - _LEXICON_SHARE * written) * fluent).sum()))
        return scores

    def segment_lattices(self, segment: Segment, beam: int | None) -> Iterator[dict[str, Any]]:
        for sentence in self.split(segment):
            if not isinstance(sentence, Sentence):
                continue
            source, sources = self.pipeline.pieces(sentence), Sources.of([sentence])
            lattice, options = self._decoder_for(segment.glossary).lattice(
                sources, beam or self._model.manifest.settings.beam
            )
            arcs = lattice.useful_arcs()
            labels = np.unique(arcs["label"])
            words = zip(labels.tolist(), point_slots(self.pipeline, sources, options.take(labels)), strict=True)
            spelt = {label: self.pipeline.spell(ids.tolist(), source) for label, ids in words}
            spans = np.stack([options.starts, options.ends], 1)[arcs["label"]].tolist()
            yield {
                "source": source,
                "goal": int(arcs["head"][-1]),
                "arcs": [
                    {"from": tail, "to": head, "span": span, "words": spelt[label], "score": round(score, 6)}
                    for (tail, head, label, score), span in zip(arcs.tolist(), spans, strict=True)
                ],
            }

    def _decode(self, sources: Sources, beam: int | None, n: int) -> Iterable[tuple[int, Candidate]]:
        """Give candidates with the rows of their sources, the best first. The sources share one glossary."""
        decoder = self._decoder_for(sources.sentences[0].glossary)
        derivations = decoder.search(sources, beam or self._model.manifest.settings.beam, n)
        return self._candidates(sources, derivations, derivations.values)

    def _candidates(self, sources: Sources, derivations: Derivations, values: Array) -> Iterator[tuple[int, Candidate]]:
        source_tokens = list(map(self.pipeline.pieces, sources.sentences))
        words = point_slots(self.pipeline, sources, derivations.whole()).to_lists()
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


def point_slots(pipeline: WordPipeline, sources: Ragged, phrases: Phrases) -> Ragged:
    """The words of `phrases`, with each slot as a copy of the source's that it is linked to."""
    words = phrases.words
    if not pipeline.slot_ids or SLOT not in words.values:
        return words
    links, pointed = phrases.links, words.values.copy()
    places, at = phrases.starts[links.rows] + links.values[:, 0], words.offsets[links.rows] + links.values[:, 1]
    paired = (sources.values[sources.offsets[phrases.sentences[links.rows]] + places] == SLOT) & (pointed[at] == SLOT)
    pointed[at[paired]] = pipeline.target_tokens + places[paired]
    return Ragged(pointed, words.offsets)


def share_out(count: int, most: int, threads: int) -> list[slice]:
    """Batches of at most `most`, which shrink towards the end so that the threads finish together."""
    edges = [0]
    while left := count - edges[-1]:
        edges.append(edges[-1] + min(most, left, max(4, left // (2 * threads)) if threads > 1 else left))
    return [slice(*ends) for ends in pairwise(edges)]


def batches_of(sentences: Sequence[Sentence], threads: int, most: int = SENTENCES_AT_ONCE) -> list[slice]:
    """As `share_out`, and capped by words too, since a feature keeps states for all the words of its batch."""
    edges, words = [0], np.cumsum([0, *(len(sentence.ids) for sentence in sentences)])
    for rows in share_out(len(sentences), most, threads):
        while edges[-1] < rows.stop:
            fitting = np.searchsorted(words, words[edges[-1]] + _WORDS_AT_ONCE, "right") - 1
            edges.append(int(np.clip(fitting, edges[-1] + 1, rows.stop)))
    return [slice(*ends) for ends in pairwise(edges)]
