"""Synthetic corpora: of a whole text, or of as much as a training run has time for."""

import logging
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dragoman.core.corpus import Pair, doubled
from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_write_errors
from dragoman.core.methods import Sampling
from dragoman.core.spool import select
from dragoman.formats.corpora import read_corpora, read_text
from dragoman.formats.languages import Direction
from dragoman.systems.data import prepare_text
from dragoman.systems.hardware import Hardware
from dragoman.systems.synthetic.backtranslation import Writer, backtranslate, is_unfinished, sides_of
from dragoman.systems.synthetic.settings import SyntheticSettings
from dragoman.text.cleaning import CleaningSettings, clean

logger = logging.getLogger(__name__)

_PHRASE_BEAM = 10  # a stack of one would be no quicker to speak of
_TOP_K = 10


def writer_for(model: Path, settings: SyntheticSettings, seed: int, *, is_phrase_based: bool = False) -> Writer:
    if settings.synthetic_search == "beam":
        return Writer(model=model)
    if is_phrase_based or settings.synthetic_search == "greedy":
        return Writer(model=model, beam=_PHRASE_BEAM if is_phrase_based else 1)
    return Writer(model=model, sampling=Sampling(top_k=_TOP_K, seed=seed))


def write_sample(
    writer: Writer, pairs: Sequence[Pair], files: tuple[Path, Path], seconds: float, seed: int, hardware: Hardware
) -> None:
    """In a shuffled order, so that those that there is time for are a fair sample."""
    started = time.monotonic()
    with explain_write_errors(files[0].parent):
        files[0].parent.mkdir(parents=True, exist_ok=True)
    translator = writer.open(hardware)
    shuffled = select(pairs, np.random.default_rng(seed).permutation(len(pairs)))
    count = backtranslate(writer, translator, shuffled, files, seconds - (time.monotonic() - started))
    share = "all" if count == len(pairs) else f"{count:,} of the"
    logger.info(f"Translated {share} {len(pairs):,} lines into {files[0]}.")


def write_corpus(
    writer: Writer, texts: Sequence[Path], encoding: str | None, prefix: Path, hardware: Hardware
) -> tuple[Path, Path]:
    """From all the usable lines of `texts`, in their order. Returns the two files."""
    lines = prepare_text([read_text(path, encoding) for path in texts], CleaningSettings(), ())
    translator = writer.open(hardware)
    files = sides_of(prefix, Direction(translator.target, translator.source))
    if (taken := list(filter(Path.exists, files))) and not is_unfinished(files):
        raise DragomanError(f"{taken[0]} exists, and would be overwritten. Give -o a new prefix.")
    backtranslate(writer, translator, doubled(lines), files)
    return files


def read_written(files: tuple[Path, Path], direction: Direction, settings: CleaningSettings) -> Sequence[Pair]:
    return clean(read_corpora([files], direction), settings).pairs
