"""All the text that a run names, sorted by direction and cleaned."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from dragoman.core.corpus import Corpus, CorpusPath, side_of
from dragoman.core.errors import DragomanError
from dragoman.core.spool import sample
from dragoman.data.dataset import (
    MOST_VALIDATED,
    Dataset,
    clean_and_report,
    prepare_dataset,
    prepare_development,
    prepare_text,
)
from dragoman.formats.corpora import read_corpora, read_monolingual
from dragoman.formats.languages import Direction, MissingDirectionError
from dragoman.store.manifest import Run
from dragoman.text.cleaning import CleaningSettings

logger = logging.getLogger(__name__)

ByDirection = dict[Direction, list[Corpus]]


@dataclass
class RawCorpora:
    """As it was read. A direction is left out if its reverse is in."""

    training: ByDirection
    development: ByDirection
    synthetic: list[Corpus]
    mono: list[Corpus]
    source_mono: list[Corpus]

    @property
    def corpora(self) -> list[Corpus]:
        groups = (*self.training.values(), *self.development.values(), self.synthetic, self.mono, self.source_mono)
        return [corpus for group in groups for corpus in group]

    def prepare(self, run: Run, settings: CleaningSettings) -> Dataset:
        """A direction and its reverse hold out the same pairs."""
        prepared = {}
        for direction, corpora in self.training.items():
            if len(self.training) > 1:
                logger.info(f"{direction.source} and {direction.target}:")
            development = self.development[direction]
            if corpora:
                validates = direction != Direction(run.via or "", run.target) or direction in run.trained
                prepared[direction] = prepare_dataset(corpora, development, settings, validates=validates)
            else:
                held_out = prepare_development(development, settings) if development else []
                prepared[direction] = Dataset([], list(sample(held_out, MOST_VALIDATED)))
        data, *others = (prepared.get(one) or prepared[one.reversed()].reversed() for one in _needed(run))
        return dataclasses.replace(
            data,
            synthetic=clean_and_report(self.synthetic, settings, "Synthetic").pairs if self.synthetic else (),
            mono=prepare_text(self.mono, settings, side_of(data.development, 1)),
            source_mono=prepare_text(self.source_mono, settings, side_of(data.development, 0)),
            others=dict(zip(_needed(run)[1:], others, strict=True)),
        )


@dataclass(frozen=True)
class CorpusPaths:
    """What the user named."""

    training: Sequence[CorpusPath]
    development: Sequence[CorpusPath]
    synthetic: Sequence[CorpusPath]
    mono: Sequence[Path]
    source_mono: Sequence[Path]
    encoding: str | None
    unnamed: Direction | None
    """That of any corpus that does not name its languages."""

    def read(self, run: Run) -> RawCorpora:
        needed = _needed(run)
        wanted = [one for place, one in enumerate(needed) if one.reversed() not in needed[:place]]
        training, development = (
            sort_corpora(paths, wanted, self.unnamed, self.encoding) for paths in (self.training, self.development)
        )
        for direction in wanted:
            if not training[direction] and not (run.via and direction == run.direction):
                raise DragomanError(
                    f"No corpus holds both {direction.source} and {direction.target}. Name one that does."
                )
        texts = ([read_monolingual(path, self.encoding) for path in paths] for paths in (self.mono, self.source_mono))
        return RawCorpora(training, development, read_corpora(self.synthetic, run.direction, self.encoding), *texts)


def sort_corpora(
    paths: Iterable[CorpusPath], directions: Sequence[Direction], unnamed: Direction | None, encoding: str | None
) -> ByDirection:
    """Each path gives whichever of the `directions` it has, and must have one."""
    if len(directions) == 1:
        return {directions[0]: read_corpora(paths, directions[0], encoding)}
    found: ByDirection = {direction: [] for direction in directions}
    for path in paths:
        read, refusal = _read_each(path, [unnamed] if unnamed and isinstance(path, tuple) else directions, encoding)
        if not read:
            raise DragomanError(
                f"None of {', '.join(one.code for one in directions)} is to be had. {refusal and refusal.message}"
            )
        named = {corpus.files for _, corpus in read if corpus.names_languages}
        for direction, corpus in read:
            if corpus.names_languages or (corpus.files not in named and direction == unnamed):
                found[direction].append(corpus)
            elif corpus.files not in named and unnamed is None:
                raise DragomanError(
                    f"{corpus.name} does not say which languages it holds. Name them in its file names or its header, "
                    "or with --from and --to."
                )
    return found


def _read_each(
    path: CorpusPath, directions: Sequence[Direction], encoding: str | None
) -> tuple[list[tuple[Direction, Corpus]], MissingDirectionError | None]:
    read, refusal = list[tuple[Direction, Corpus]](), None
    for direction in directions:
        try:
            read += ((direction, corpus) for corpus in read_corpora([path], direction, encoding))
        except MissingDirectionError as error:
            refusal = refusal or error
    return read, refusal


def _needed(run: Run) -> list[Direction]:
    """The run's own direction comes first."""
    through = [Direction(run.source, run.via), Direction(run.via, run.target)] if run.via else []
    return list(dict.fromkeys([run.direction, *run.trained, *through]))
