"""The translator that users get: it gives stored translations, learns new ones, and says how sure it is."""

import logging
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Self

from dragoman.core.corpus import Pair, Unit
from dragoman.core.errors import DragomanError, require
from dragoman.core.kernels import Array
from dragoman.core.translator import Progress, Recall, Translation, Translator
from dragoman.formats.languages import Direction
from dragoman.memory.adviser import Adviser
from dragoman.memory.alignment import MAX_ALIGNED_CHARACTERS, align_pair, associate_by_analogy
from dragoman.memory.learnt import LearntPairs
from dragoman.memory.store import TranslationMemory
from dragoman.text.characters import has_letters
from dragoman.text.glossary import Glossary
from dragoman.translators.assessment import Assessor
from dragoman.translators.confidence import ConfidenceModel
from dragoman.translators.glossary import WithGlossary
from dragoman.translators.segments import SearchRequest, SegmentTranslator, TranslatorWrapper, checked_texts
from dragoman.translators.sentences import join_pieces, links_between_words
from dragoman.translators.stored import Memories, Piece

logger = logging.getLogger(__name__)


class WithMemory(TranslatorWrapper):
    """A translator with translation memories in front of it, which also guide it as far as it can be guided."""

    def __init__(
        self,
        translator: Translator,
        given: TranslationMemory | None = None,
        trained_on: TranslationMemory | None = None,
        learnt: LearntPairs | None = None,
        confidence_model: ConfidenceModel | None = None,
    ) -> None:
        """Without `learnt`, what the translator learns lasts only as long as it does."""
        super().__init__(translator)
        direction = Direction(self.source, self.target)
        self.learnt = learnt or LearntPairs(None, direction)
        glossary = translator if isinstance(translator, WithGlossary) else None
        core = glossary.inner if glossary else translator
        engine = core if isinstance(core, SegmentTranslator) else None
        fixed = [memory for memory in (given, trained_on) if memory]
        self._memories = Memories(direction, (), given, trained_on, engine, glossary)
        self._assessor = Assessor(engine, fixed, (), confidence_model, glossary)
        self._adviser = None
        if engine:
            self._adviser = Adviser(engine.associate_words, engine.knows, direction, engine.alignment_allowance, fixed)
            engine.take_advice(self._adviser)
            for memory in reversed(fixed):
                engine.consult(memory)

    def translate(
        self, texts: Iterable[str], *, beam: int | None = None, progress: Progress | None = None
    ) -> list[str]:
        nbest_lists = self._translate(checked_texts(texts), SearchRequest(1, beam, progress), assesses=False)
        return [candidates[0].text for candidates in nbest_lists]

    def nbest(
        self,
        texts: Iterable[str],
        n: int,
        *,
        beam: int | None = None,
        progress: Progress | None = None,
        details: bool = False,
    ) -> list[list[Translation]]:
        """Return the stored translation of each text that has one, and up to `n` machine translations of the others."""
        return self._translate(checked_texts(texts), SearchRequest(n, beam, progress, details), assesses=True)

    def learn(self, pairs: Iterable[Pair]) -> None:
        self.learnt.add(_checked_units(pairs))
        if not self.learnt.path:
            logger.warning(
                "This model has no folder of ours, so it knows these pairs only while it is loaded. "
                "To keep them, call `dragoman.learn` with an `output`."
            )

    def forget(self, pairs: Iterable[Pair]) -> int:
        return self.learnt.remove(_checked_units(pairs))

    def open_memory(self) -> Recall | None:
        memories = self._refresh()
        return memories.recall if memories else None

    @property
    def takes_terms(self) -> bool:
        """Whether its engine can follow a glossary."""
        return self._memories.engine is not None

    def with_terms(self, terms: Iterable[Pair]) -> Self:
        """Return a translator that shares this one's model and memories, and follows `terms` before its glossary."""
        engine = self._memories.engine
        if engine is None:
            raise DragomanError("This model cannot follow a glossary.")
        own = self._memories.glossary
        view = copy(self)
        view.inner = following = WithGlossary(engine, own.glossary.overridden_by(terms) if own else Glossary(terms))
        view._memories = replace(self._memories, glossary=following)
        view._assessor = replace(self._assessor, glossary=following)
        return view

    def warm_up(self) -> None:
        self.nbest(["a"], 1, beam=1)

    def _refresh(self) -> Memories:
        """Return the memories with all that this process or another has learnt by now."""
        learnt = self.learnt.memories()
        if self._adviser:
            self._adviser.follow(learnt)
        return replace(self._memories, learnt=learnt)

    def _translate(self, texts: list[str], request: SearchRequest, *, assesses: bool) -> list[list[Translation]]:
        memories = self._refresh()
        assessor = replace(self._assessor, learnt=memories.learnt)
        pieces_by_text = list(map(memories.cut, texts))
        if request.details:
            pieces_by_text = self._with_links(pieces_by_text)
        misses = [
            piece for pieces in pieces_by_text for piece, stored in pieces if _needs_engine(piece, stored, pieces)
        ]
        nbest_lists = self.inner.nbest(
            misses, request.n, beam=request.beam, progress=request.progress, details=request.details
        )
        translated = map(assessor.assess, misses, nbest_lists) if assesses else iter(nbest_lists)
        results = []
        for text, pieces in zip(texts, pieces_by_text, strict=True):
            candidates = [
                next(translated) if _needs_engine(piece, stored, pieces) else [stored] if stored else []
                for piece, stored in pieces
            ]
            if len(pieces) == 1:
                results.append(candidates[0])
                continue
            joined = join_pieces([piece for piece, _ in pieces], candidates, request.n)
            match = assessor.find_near_match(text) if assesses else None
            results.append([replace(translation, match=match) for translation in joined])
        return results

    def _with_links(self, pieces_by_text: list[list[Piece]]) -> list[list[Piece]]:
        """Align each stored translation with its source, so that a document's tags find their words."""
        stored_pairs = ((piece, stored.text) for pieces in pieces_by_text for piece, stored in pieces if stored)
        pairs = [pair for pair in dict.fromkeys(stored_pairs) if max(map(len, pair)) <= MAX_ALIGNED_CHARACTERS]
        links = {
            pair: align_pair(pair, associations).token_links
            for pair, associations in zip(pairs, self._associate_words(pairs) if pairs else (), strict=True)
        }

        def link(source: str, stored: Translation) -> Translation:
            token_links = links.get((source, stored.text), ())
            alignment = links_between_words(source, stored.text, token_links)
            return replace(stored, alignment=alignment, token_links=token_links)

        return [[(piece, stored and link(piece, stored)) for piece, stored in pieces] for pieces in pieces_by_text]

    def _associate_words(self, pairs: Sequence[Pair]) -> list[Array]:
        if engine := self._memories.engine:
            return engine.associate_words(pairs)
        nbest_lists = self.inner.nbest([source for source, _ in pairs], 1, details=True)
        return [associate_by_analogy(pair, nbest[0]) for pair, nbest in zip(pairs, nbest_lists, strict=True)]


def _needs_engine(piece: str, stored: Translation | None, pieces: Sequence[Piece]) -> bool:
    """What stands between two stored sentences is copied, unless it has words."""
    return stored is None and (len(pieces) == 1 or has_letters(piece))


def _checked_units(pairs: Iterable[Pair]) -> list[Unit]:
    units = []
    for number, pair in enumerate(pairs, 1):
        if (
            isinstance(pair, str)
            or len(pair) not in (2, len(Unit._fields))
            or not all(isinstance(side, str) for side in pair[:2])
        ):
            raise TypeError(f"Item {number} is no pair of texts. Give a list such as [(source, target)].")
        require(all(map(str.strip, checked_texts(pair[:2]))), f"Pair {number} has an empty side. Give both texts.")
        units.append(Unit(*pair))
    return units
