"""All the text that a run names, sorted by direction and cleaned."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dragoman.core.corpus import Corpus, CorpusPath, side_of
from dragoman.core.errors import DragomanError
from dragoman.core.spool import concatenated, sample
from dragoman.data.dataset import (
    MAX_VALIDATION_PAIRS,
    Dataset,
    clean_and_report,
    prepare_bitext,
    prepare_dataset,
    prepare_development,
    prepare_texts,
)
from dragoman.data.documents import read_corpora_or_documents
from dragoman.data.settings import CleaningSettings
from dragoman.formats.corpora import read_corpora, read_monolingual
from dragoman.formats.languages import Direction, MissingDirectionError
from dragoman.store.manifest import Run

logger = logging.getLogger(__name__)

ByDirection = dict[Direction, list[Corpus]]


@dataclass
class RawCorpora:
    """The corpora of a run as they were read. A direction is left out if its reverse is in."""

    training: ByDirection
    development: ByDirection
    synthetic: list[Corpus]
    mono: list[Corpus]
    source_mono: list[Corpus]

    @property
    def corpora(self) -> list[Corpus]:
        """All of them in one list."""
        groups = (*self.training.values(), *self.development.values(), self.synthetic, self.mono, self.source_mono)
        return [corpus for group in groups for corpus in group]

    def prepare(self, run: Run, settings: CleaningSettings) -> Dataset:
        """Clean them all. A direction and its reverse hold out the same pairs."""
        prepared = {}
        for direction, corpora in self.training.items():
            if len(self.training) > 1:
                logger.info(f"{direction.source} and {direction.target}:")
            development = self.development[direction]
            if corpora:
                validates = direction != Direction(run.via or "", run.target) or direction in run.trained
                prepare_bitext(corpora, development, direction, settings, pretokenized=run.pretokenized)
                prepared[direction] = prepare_dataset(corpora, development, settings, validates=validates)
            else:
                held_out = prepare_development(development, settings) if development else []
                prepared[direction] = Dataset([], list(sample(held_out, MAX_VALIDATION_PAIRS)))
        datasets = {
            direction: prepared.get(direction) or prepared[direction.reversed()].reversed()
            for direction in _directions_to_read(run)
        }
        data = datasets.pop(run.direction)
        return dataclasses.replace(
            data,
            synthetic=clean_and_report(self.synthetic, settings, "Synthetic").pairs if self.synthetic else (),
            mono_texts=prepare_texts(self.mono, settings, side_of(data.development, 1)),
            source_mono=concatenated(prepare_texts(self.source_mono, settings, side_of(data.development, 0))),
            others=datasets,
        )


@dataclass(frozen=True)
class CorpusPaths:
    """The corpora that the user named for a run."""

    training: Sequence[CorpusPath]
    development: Sequence[CorpusPath]
    synthetic: Sequence[CorpusPath]
    mono: Sequence[Path]
    source_mono: Sequence[Path]
    encoding: str | None
    unnamed: Direction | None
    """The direction of any corpus that does not name its languages."""

    def read(self, run: Run) -> RawCorpora:
        """Read them all, and refuse a run that lacks a corpus for one of its directions."""
        needed = _directions_to_read(run)
        directions = [direction for place, direction in enumerate(needed) if direction.reversed() not in needed[:place]]
        training = self._by_direction(self.training, directions)
        development = self._by_direction(self.development, directions)
        for direction in directions:
            if not training[direction] and not (run.via and direction == run.direction):
                raise DragomanError(
                    f"No corpus holds both {direction.source} and {direction.target}. Name one that does."
                )
        mono = [read_monolingual(path, self.encoding) for path in self.mono]
        source_mono = [read_monolingual(path, self.encoding) for path in self.source_mono]
        synthetic = read_corpora(self.synthetic, run.direction, self.encoding)
        return RawCorpora(training, development, synthetic, mono, source_mono)

    def _by_direction(self, paths: Iterable[CorpusPath], directions: Sequence[Direction]) -> ByDirection:
        """Read from each path whichever of the `directions` it has. It must have one."""
        if len(directions) == 1:
            return {directions[0]: read_corpora_or_documents(paths, directions[0], self.encoding)}
        corpora: ByDirection = {direction: [] for direction in directions}
        for path in paths:
            parts = self._read_any(path, directions)
            named_files = {corpus.files for _, corpus in parts if corpus.names_languages}
            for direction, corpus in parts:
                if corpus.names_languages or (corpus.files not in named_files and direction == self.unnamed):
                    corpora[direction].append(corpus)
                elif corpus.files not in named_files and self.unnamed is None:
                    raise DragomanError(
                        f"{corpus.name} does not say which languages it holds. Name them in its file names or its "
                        "header, or with --from and --to."
                    )
        return corpora

    def _read_any(self, path: CorpusPath, directions: Sequence[Direction]) -> list[tuple[Direction, Corpus]]:
        parts = list[tuple[Direction, Corpus]]()
        refusals = []
        for direction in [self.unnamed] if self.unnamed and isinstance(path, tuple) else directions:
            try:
                parts += ((direction, corpus) for corpus in read_corpora_or_documents([path], direction, self.encoding))
            except MissingDirectionError as error:
                refusals.append(error.message)
        if not parts:
            codes = ", ".join(direction.code for direction in directions)
            raise DragomanError(f"None of {codes} is to be had. {''.join(refusals[:1])}")
        return parts


def _directions_to_read(run: Run) -> list[Direction]:
    """List the directions that a run needs pairs in, its own first."""
    through_pivot = [Direction(run.source, run.via), Direction(run.via, run.target)] if run.via else []
    return list(dict.fromkeys([run.direction, *run.trained, *through_pivot]))
