"""`--init auto`: the first pretrained model that can be had, fits the machine and the time, and translates well."""

import logging
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.core.spool import sample
from dragoman.data.dataset import Dataset
from dragoman.engines.base import LoadOptions, ModelRef, TrainingJob
from dragoman.engines.neural.pretrained.catalogue import BaseFetcher, list_bases
from dragoman.engines.phrase.model import PhraseSettings
from dragoman.engines.phrase.training import train_untuned
from dragoman.engines.phrase.translator import PhraseTranslator
from dragoman.engines.registry import resolve
from dragoman.formats.languages import base_language
from dragoman.metrics.bleu import corpus_scores
from dragoman.runtime.hardware import usable_memory
from dragoman.runtime.machine import Machine, measure_machine

logger = logging.getLogger(__name__)

_BYTES_PER_PARAMETER = 4
_MEMORY_PER_WEIGHT_BYTE = 3  # the weights, their packed copies and the activations
_OTHER_MEMORY = 1.5e9
_FIXED_SECONDS = 25
_OPERATIONS_PER_PARAMETER = 4e4  # to check a model and tune its guidance, with a little fine-tuning between
_DOWNLOAD_SHARE = 0.4  # of the time that is left
_PAIRS_CHECKED = 100
_MAX_CHECKED_CHARACTERS = 400
_PAIRS_FOR_YARDSTICK = 2000
_MIN_LEAD_OVER_CHANCE = 5  # chrF
_MIN_SHARE_OF_YARDSTICK = 0.6
_CLEAR_LEAD_OVER_CHANCE = 25  # chrF, which no model reaches without translating
_LENGTH_RATIOS = (0.6, 1.6)


def choose_base(job: TrainingJob) -> tuple[str, ModelRef] | None:
    """Return the pretrained model to begin from with its name, if any will do, and say why each other will not."""
    direction = job.run.direction
    require_room = partial(_require_room, measure_machine(job.hardware), job.budget)
    fetcher = BaseFetcher(direction, require_room)
    refusals: dict[str, list[str]] = {}
    chosen = None
    for base in list_bases(direction):
        try:
            folder = fetcher.fetch(base, job.budget.portion(_DOWNLOAD_SHARE))
            evidence = _require_quality(folder, job)
        except DragomanError as error:
            refusals.setdefault(error.message.rstrip("."), []).append(base.name)
        except Exception as error:  # whatever is wrong with a model that nobody asked for, training can go on
            refusals.setdefault(f"it fails with {error!r:.200}", []).append(base.name)
        else:
            chosen = base.name, resolve(folder)
            break
    for reason, names in refusals.items():
        logger.info(f"Not using {', '.join(names)}: {reason}.")
    if chosen:
        logger.info(f"Chose {base.name} to begin from: {evidence}.")
    else:
        logger.info(f"No pretrained model for {direction} can be used, so training falls back to a new model.")
    return chosen


def _require_room(machine: Machine, budget: Budget, weight_bytes: int) -> None:
    """Refuse a model whose weights take so many bytes, if it is too large for the memory or the time."""
    memory = _MEMORY_PER_WEIGHT_BYTE * weight_bytes + _OTHER_MEMORY
    if memory > usable_memory():
        raise DragomanError(f"it would need {memory / 1e9:.1f} GB of memory")
    seconds = _FIXED_SECONDS + _OPERATIONS_PER_PARAMETER * weight_bytes / _BYTES_PER_PARAMETER / machine.speed
    if seconds > budget.seconds_left():
        raise DragomanError(f"it would need --minutes {(seconds + budget.elapsed()) // 60 + 1:.0f} on this machine")


def _require_quality(folder: Path, job: TrainingJob) -> str:
    """Translate some of the user's pairs as `translate` would. Return the evidence that this went well, or refuse.

    Chance is the better of copying the sources and writing other sentences of the target language. A model that is
    not far ahead of that must also come near the phrases of a few pairs, which show how high chrF goes on this text.
    """
    pairs = _pairs_to_check(job.data)
    sources, references = map(list, zip(*pairs, strict=True))
    run = job.run

    def chrf(texts: Sequence[str]) -> float:
        return corpus_scores(texts, references, base_language(run.target), pretokenized=False).chrf

    model = resolve(folder)
    translator = model.engine.load(model, LoadOptions(job.hardware, run.source, run.target))
    translations = translator.translate(sources, beam=1)
    score = chrf(translations)
    chance = max(chrf(sources), chrf(references[1:] + references[:1]) if len(pairs) > 1 else 0)
    evidence = f"it scores {score:.0f} chrF on {len(pairs)} pairs, where chance is {chance:.0f}"
    ratio = sum(map(len, translations)) / sum(map(len, references))
    if not _LENGTH_RATIOS[0] <= ratio <= _LENGTH_RATIOS[1]:
        raise DragomanError(f"its translations are {ratio:.1f} times as long as the corpus's")
    if score - chance < _MIN_LEAD_OVER_CHANCE:
        raise DragomanError(evidence)
    checked = set(pairs)
    others = [pair for pair in sample(job.data.training, _PAIRS_FOR_YARDSTICK) if pair not in checked]
    if others and score - chance < _CLEAR_LEAD_OVER_CHANCE:
        phrase_run = run.restricted_to(PhraseSettings, without=["beam"])
        phrases, _, _ = train_untuned(phrase_run, Dataset(others, []), Budget(), job.hardware.threads)
        yardstick = chrf(PhraseTranslator(phrases, threads=job.hardware.threads).translate(sources))
        if score - chance < _MIN_SHARE_OF_YARDSTICK * (yardstick - chance):
            raise DragomanError(f"{evidence} and phrases reach {yardstick:.0f}")
    return evidence


def _pairs_to_check(data: Dataset) -> list[Pair]:
    """Return development pairs, and training pairs if those are few. The model has learnt from neither."""
    pairs = [*sample(data.development, 2 * _PAIRS_CHECKED), *sample(data.training, _PAIRS_CHECKED)]
    short = [pair for pair in dict.fromkeys(pairs) if len(pair[0]) <= _MAX_CHECKED_CHARACTERS]
    return (short or pairs)[:_PAIRS_CHECKED]
