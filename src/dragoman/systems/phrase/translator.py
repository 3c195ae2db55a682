"""A phrase-based model and its decoder, assembled into a translator."""

import math
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.threads import count_cores, in_parallel
from dragoman.core.translator import Progress, Translation, Translator
from dragoman.phrase.decoder import Decoder
from dragoman.phrase.derivations import Derivations
from dragoman.phrase.features import Phrases, Sources
from dragoman.phrase.lexicon import NULL
from dragoman.systems.assembly import Linked, best_ways, check_search, encode_scored, join_links, listed
from dragoman.systems.phrase.model import PhraseModel, by_name
from dragoman.text.pipeline import Sentence
from dragoman.text.word_pipeline import SLOT, WordPipeline

LONGEST_SENTENCE = 300  # words; future costs are quadratic, so a longer one is translated in pieces
SENTENCES_AT_ONCE, _WORDS_AT_ONCE = 64, 1024
_LEXICON_SHARE = 0.5  # of a given pair's word probabilities


class Candidate(NamedTuple):
    """For one sentence. Its alignment is still between tokens."""

    translation: Translation
    ids: list[int]
    values: Array
    pieces: list[str] | None = None
    """If the ids cannot spell it."""


class PhraseTranslator(Translator):
    def __init__(self, model: PhraseModel, *, batch_size: int | None = None, threads: int | None = None) -> None:
        self._model, self._pipeline, run = model, model.pipeline, model.manifest.run
        self.source, self.target, self.pretokenized = run.source, run.target, run.pretokenized
        self._batch_size, self._threads = min(batch_size or SENTENCES_AT_ONCE, 1024), threads or count_cores()
        self._weights, self._longest = model.state.weights, LONGEST_SENTENCE

    @cached_property
    def _decoder(self) -> Decoder:
        """Made when it is first needed, since a hybrid searches with its own."""
        return self._model.decoder()

    def warm_up(self) -> None:
        """Load the kernels now, instead of with the first text."""
        list(self._find(Sources.of([self._pipeline.whole("a")]), 1, 1))

    def nbest(
        self,
        texts: Iterable[str],
        n: int,
        *,
        beam: int | None = None,
        progress: Progress | None = None,
        details: bool = False,
    ) -> list[list[Translation]]:
        texts = listed(texts)
        check_search(n, 1 if beam is None else beam)
        done: list[int] = []

        # A thread handles the text of its batch too, while the others are in kernels.
        def translate_batch(batch: Sequence[str]) -> list[list[Translation]]:
            segmented = [self._pipeline.segment(text, self._longest) for text in batch]
            found = self._search([part for parts in segmented for part in parts if isinstance(part, Sentence)], beam, n)
            results = [self._assemble(text, parts, found, n) for text, parts in zip(batch, segmented, strict=True)]
            done.append(len(batch))
            if progress:
                progress(sum(done) / len(texts))
            return results

        batches = (texts[rows] for rows in share_out(len(texts), self._batch_size, self._threads))
        return [result for results in in_parallel(translate_batch, batches, self._threads) for result in results]

    def score(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """The log-linear score is no probability. So each word's is a mixture of the language model and IBM model 1."""
        lexicon, scores = self._model.lexicon, []
        if lexicon is None:
            raise DragomanError("A Moses system has no probability for a given pair. Use `translate --nbest`.")
        for source, target in encode_scored(self._pipeline, sources, targets):
            given, made = np.array([NULL, *source]), np.array(target, np.int32)
            # What the lexicon leaves, of words that it lacks or that stay untranslated, goes to the language model.
            written = np.mean(lexicon.knows(given) - lexicon.look_up(given, NULL)[:, 1])
            lexical = np.append(lexicon.look_up(given[:, None], made)[..., 1].mean(0), 0)
            fluent = np.exp(self._model.tables.language_model.score_words(Ragged.from_rows([target]))[0])
            scores.append(float(np.log(_LEXICON_SHARE * lexical + (1 - _LEXICON_SHARE * written) * fluent).sum()))
        return scores

    def lattices(self, text: str, *, beam: int | None = None) -> Iterator[dict[str, Any]]:
        """For each sentence of `text`, its words and the arcs of all that search found for it."""
        for sentence in self._pipeline.segment(text, self._longest):
            if not isinstance(sentence, Sentence):
                continue
            source, sources = self._pipeline.pieces(sentence), Sources.of([sentence])
            lattice, options = self._decoder.lattice(sources, beam or self._model.manifest.settings.beam)
            arcs = lattice.useful_arcs()
            labels = np.unique(arcs["label"])
            words = zip(labels.tolist(), point_slots(self._pipeline, sources, options.take(labels)), strict=True)
            spelt = {label: self._pipeline.spell(ids.tolist(), source) for label, ids in words}
            spans = np.stack([options.starts, options.ends], 1)[arcs["label"]].tolist()
            yield {
                "source": source,
                "goal": int(arcs["head"][-1]),
                "arcs": [
                    {"from": tail, "to": head, "span": span, "words": spelt[label], "score": round(score, 6)}
                    for (tail, head, label, score), span in zip(arcs.tolist(), spans, strict=True)
                ],
            }

    def _search(self, sentences: Sequence[Sentence], beam: int | None, n: int) -> Iterator[list[Candidate]]:
        for rows in batches_of(sentences, 1, self._batch_size):
            candidates: list[dict[str, Candidate]] = [{} for _ in sentences[rows]]
            for row, candidate in self._find(Sources.of(sentences[rows]), beam, n):
                candidates[row].setdefault(candidate.translation.text, candidate)
            yield from (list(own.values())[:n] for own in candidates)

    def _find(self, sources: Sources, beam: int | None, n: int) -> Iterable[tuple[int, Candidate]]:
        """Each with the row of its source, the best first."""
        found = self._decoder.search(sources, beam or self._model.manifest.settings.beam, n)
        return self._list(sources, found, found.values)

    def _list(self, sources: Sources, found: Derivations, values: Array) -> Iterator[tuple[int, Candidate]]:
        words = point_slots(self._pipeline, sources, found.whole())
        columns = found.sentences.tolist(), found.totals.tolist(), values, words.to_lists(), found.links.to_lists()
        for row, total, own, ids, links in zip(*columns, strict=True):
            text, features = self._pipeline.render(sources.sentences[row], ids), self._named(own)
            yield row, Candidate(Translation(text, total, total, features, tuple(map(tuple, links))), ids, own)

    def _named(self, values: Array) -> dict[str, tuple[float, ...]]:
        return by_name(self._weights, values.tolist())

    def _assemble(
        self, source: str, parts: Sequence[str | Sentence], found: Iterator[list[Candidate]], n: int
    ) -> list[Translation]:
        """The `n` best ways to pick a translation for each sentence. Their scores and their features add up."""
        options = [[] if isinstance(part, str) else next(found) for part in parts]
        ranked = [[candidate.translation for candidate in own] for own in options]
        match parts:
            case [Sentence() as only] if self.pretokenized and only.masked.slotted == source:
                return ranked[0]  # its tokens are its words already
        choices = [part if isinstance(part, str) else own for part, own in zip(parts, ranked, strict=True)]
        results = []
        for text, picks in best_ways(choices, n).items():
            chosen = [own[pick] for own, pick in zip(options, picks, strict=True) if own]
            total = math.fsum(candidate.translation.score for candidate in chosen)
            values = sum((candidate.values for candidate in chosen), np.zeros(sum(map(len, self._weights.values()))))
            links = join_links(source, text, map(partial(self._linked, chosen=iter(chosen)), parts))
            results.append(Translation(text, total, total, self._named(values), tuple(links)))
        return results

    def _linked(self, part: str | Sentence, chosen: Iterator[Candidate]) -> str | Linked:
        if isinstance(part, str):
            return part
        pieces, candidate = self._pipeline.pieces(part), next(chosen)
        return pieces, candidate.pieces or self._pipeline.spell(candidate.ids, pieces), candidate.translation.alignment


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
