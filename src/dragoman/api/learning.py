"""Teaching a model new and corrected translations."""

import logging
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from dragoman.api.arguments import CorpusArgument, read_named_corpora
from dragoman.core.corpus import Corpus, StrPath
from dragoman.core.errors import DragomanError, require
from dragoman.core.files import atomic_folder, require_new_folder
from dragoman.engines.base import LoadOptions, ModelRef
from dragoman.engines.registry import resolve
from dragoman.formats.languages import Direction
from dragoman.runtime.hardware import Hardware
from dragoman.store.learnt import open_learnt
from dragoman.store.locks import updating

logger = logging.getLogger(__name__)


def learn(
    model: StrPath,
    corpus: CorpusArgument,
    *,
    output: StrPath | None = None,
    forget: bool = False,
    source: str | None = None,
    target: str | None = None,
    encoding: str | None = None,
) -> int:
    """Teach a model the pairs of `corpus` without training, and return how many those are.

    Each source then gets its target, and their words and phrases carry over to other sentences, also in processes that
    have the model loaded. Of two pairs for a source, the later wins. With `forget`, those learnt pairs are taken back.
    The model is changed in place, unless `output` names a new folder. A pretrained model or a moses.ini needs that.
    """
    resolved = resolve(model)
    if not resolved.kind.translates:
        resolved.refuse(", which cannot learn translations. Give a translator.")
    copy = None if output is None else Path(output)
    if copy:
        require_new_folder(copy)
    with _folder_to_change(resolved, copy, LoadOptions(Hardware(1), source, target)) as folder:
        run = resolve(folder).run
        assert run
        # One that was converted from another tool's has only the labels that it was given.
        direction = (
            run.choose_direction(source, target)
            if run.corpus
            else Direction(source or run.source, target or run.target)
        )
        corpora = read_named_corpora(corpus, direction, encoding)
        units = [unit for part in corpora for unit in part.units() if unit.source.strip() and unit.target.strip()]
        skipped = _describe_skipped(corpora, len(units))
        require(units, f"There is no finished translation in {corpora[0].name}. Review it, and save it again.{skipped}")
        if skipped:
            logger.info(f"Not all of {corpora[0].name if len(corpora) == 1 else 'the files'} was taken:{skipped}")
        learnt = open_learnt(folder, run, direction)
        return learnt.remove(units) if forget else learnt.add(units)


@contextmanager
def _folder_to_change(model: ModelRef, copy: Path | None, options: LoadOptions) -> Iterator[Path]:
    """Give the model's folder, or a new one that appears when it is complete. Learning needs no lock on it."""
    if model.header:
        with updating(model.path, copy) if copy else nullcontext(model.path) as folder:
            yield folder
    elif copy:
        with atomic_folder(copy) as folder:
            model.engine.adopt(model, folder, options)
            yield folder
    else:
        model.engine.offers(model)  # says what is wrong, if it is no model at all
        raise DragomanError(
            f"{model} is no model folder of ours, so it cannot keep what it learns. Give -o a new folder."
        )


def _describe_skipped(corpora: list[Corpus], taken: int) -> str:
    counts = Counter({"an empty side": sum(len(corpus.pairs) for corpus in corpora) - taken})
    for corpus in corpora:
        counts.update({reason: len(lines) for reason, lines in corpus.skipped.items()})
    return "".join(f"\n  {count:,} skipped: {reason}" for reason, count in counts.items() if count)
