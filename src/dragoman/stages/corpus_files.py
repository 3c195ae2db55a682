"""Writing synthetic corpora: from a whole text, or from as much as a training run has time for."""

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair, doubled
from dragoman.core.errors import DragomanError
from dragoman.core.files import explain_write_errors
from dragoman.core.search_methods import Sampling
from dragoman.core.spool import concatenated, select
from dragoman.data.cleaning.basic import clean
from dragoman.data.dataset import prepare_texts
from dragoman.data.settings import CleaningSettings, SyntheticSettings
from dragoman.formats.corpora import read_corpora, read_monolingual
from dragoman.formats.languages import Direction
from dragoman.runtime.hardware import Hardware
from dragoman.stages.backtranslation import ReverseModel, backtranslate, journal_path, side_files

logger = logging.getLogger(__name__)

_TOP_K = 10


def reverse_model_for(model: Path, settings: SyntheticSettings, seed: int, quick_beam: int = 1) -> ReverseModel:
    """Return the model in the folder `model`, with the search that `settings` ask for."""
    if settings.synthetic_search == "sample":
        return ReverseModel(model=model, sampling=Sampling(top_k=_TOP_K, seed=seed))
    return ReverseModel(model=model, beam=quick_beam if settings.synthetic_search == "greedy" else None)


def write_sample(
    reverse_model: ReverseModel,
    pairs: Sequence[Pair],
    files: tuple[Path, Path],
    budget: Budget,
    seed: int,
    hardware: Hardware,
) -> None:
    """Back-translate `pairs` into `files` in a shuffled order, so that what the `budget` allows is a fair sample."""
    with explain_write_errors(files[0].parent):
        files[0].parent.mkdir(parents=True, exist_ok=True)
    translator = reverse_model.open(hardware)
    shuffled = select(pairs, np.random.default_rng(seed).permutation(len(pairs)))
    count = backtranslate(reverse_model, translator, shuffled, files, budget)
    share = "all" if count == len(pairs) else f"{count:,} of the"
    logger.info(f"Translated {share} {len(pairs):,} lines into {files[0]}.")


def backtranslate_files(
    reverse_model: ReverseModel, texts: Sequence[Path], encoding: str | None, prefix: Path, hardware: Hardware
) -> tuple[Path, Path]:
    """Back-translate all the usable lines of `texts` in their order, and return the two files of the corpus."""
    lines = concatenated(prepare_texts([read_monolingual(path, encoding) for path in texts], CleaningSettings(), ()))
    translator = reverse_model.open(hardware)
    files = side_files(prefix, Direction(translator.target, translator.source))
    existing = list(filter(Path.exists, files))
    if existing and not journal_path(files).exists():
        raise DragomanError(f"{existing[0]} exists, and would be overwritten. Give -o a new prefix.")
    backtranslate(reverse_model, translator, doubled(lines), files)
    return files


def read_synthetic_pairs(files: tuple[Path, Path], direction: Direction, settings: CleaningSettings) -> Sequence[Pair]:
    """Read the pairs of a synthetic corpus, and clean them."""
    return clean(read_corpora([files], direction), settings).pairs
