"""From clean pairs to a model folder with a Transformer in it."""

import dataclasses
import logging
import math
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.core.translator import Translator
from dragoman.formats.languages import base_language
from dragoman.metrics.bleu import corpus_scores
from dragoman.nn.tensor_files import load_tensors, save_tensors
from dragoman.systems.data import Data, sample
from dragoman.systems.folder import WEIGHTS, Habits, Manifest, Run, read_manifest, read_pipeline, write_all_but_weights
from dragoman.systems.neural import NeuralTranslator, build_network
from dragoman.systems.noise import Noise
from dragoman.systems.recipe import Machine, choose_settings
from dragoman.text.pipeline import TextPipeline
from dragoman.training.schedule import Budget
from dragoman.training.trainer import CHECKPOINT, Task, fit

logger = logging.getLogger(__name__)

_FEWEST_PAIRS_SAMPLED = 5000
_SENTENCES_SCORED_AT_ONCE = 100


def train_transformer(folder: Path, run: Run, data: Data, budget: Budget, machine: Machine) -> Translator:
    """Train in `folder`, or go on with the training that is there."""
    if (folder / CHECKPOINT).exists() or (folder / WEIGHTS).exists():
        manifest = _manifest_to_resume(folder, run)
        pipeline = read_pipeline(folder, run)
        sources, targets = _encode(pipeline, sample(data.training, manifest.training_pairs))
    else:
        settings, epochs = choose_settings(data.training, budget, machine, run.overrides)
        pairs = data.training
        if budget.seconds:  # preparing text that there is no time to read would only eat into the time
            pairs = sample(pairs, max(math.ceil(2 * epochs * len(pairs)), _FEWEST_PAIRS_SAMPLED))
        if len(pairs) < len(data.training):
            logger.warning(f"The time is too short for all the data, so {len(pairs):,} pairs are used.")
        pipeline = TextPipeline.learn(pairs, settings, base_language(run.source), pretokenized=run.pretokenized)
        sources, targets = _encode(pipeline, pairs)
        manifest = Manifest(run=run, training_pairs=len(pairs), settings=settings, habits=_habits(sources, targets))
        write_all_but_weights(folder, manifest, pipeline)

    settings, network = manifest.settings, build_network(manifest, pipeline, machine.device)
    logger.info(
        f"Transformer: {settings.encoder_layers}+{settings.decoder_layers} layers, width {settings.width}, "
        f"{len(pipeline.subwords.vocabulary):,} subwords, "
        f"{sum(weight.numel() for weight in network.parameters()) / 1e6:.1f}M parameters; "
        f"{settings.precision} on {machine.device}."
    )
    task = Task(
        network,
        examples_of=Noise(sources, targets, pipeline.subwords, settings),
        development=_encode(pipeline, data.development),
        keep=partial(save_tensors, folder / WEIGHTS),
        folder=folder,
    )
    closing_seconds = min(0.01 * budget.seconds, 10) if budget.seconds else 2
    if budget.seconds:  # the last validation and checkpoint need time as well
        budget = dataclasses.replace(budget, seconds=max(budget.seconds - closing_seconds - 1.5, 0.001))
    fit(task, settings, budget, seed=run.seed, threads=machine.threads)

    load_tensors(folder / WEIGHTS, network.state_dict())
    translator = NeuralTranslator(manifest, pipeline, network, threads=machine.threads)
    _report_quality(translator, data.development, closing_seconds)
    return translator


def _manifest_to_resume(folder: Path, run: Run) -> Manifest:
    manifest = read_manifest(folder)
    differences = [name for name, value in run if value != getattr(manifest.run, name)]
    if differences:
        raise DragomanError(
            f"{folder} holds a model that was trained otherwise (it differs in: {', '.join(differences)}). "
            "Repeat that command to resume it, or give -o a new folder."
        )
    if not (folder / CHECKPOINT).exists():
        raise DragomanError(f"{folder} holds a model, but no {CHECKPOINT} to resume from. Give -o a new folder.")
    return manifest


def _encode(pipeline: TextPipeline, pairs: Sequence[Pair]) -> tuple[Ragged, Ragged]:
    sources, targets = zip(*(pipeline.encode_pair(source, target) for source, target in pairs), strict=True)
    return Ragged.from_rows(sources), Ragged.from_rows(targets)


def _habits(sources: Ragged, targets: Ragged) -> Habits:
    repeats = targets.values[1:] == targets.values[:-1]
    repeats[targets.offsets[1:-1] - 1] = False  # across two sentences
    doubles, counts = np.unique(targets.values[1:][repeats], return_counts=True)
    return Habits(
        # A network drops words from a sentence much longer than those that it learnt from.
        longest_source=int(np.clip(1.25 * np.quantile(sources.lengths, 0.995), 24, 256)),
        length_ratio=len(targets.values) / len(sources.values),
        doubles=doubles[counts > 1].tolist(),  # once may be a slip of the pen
    )


def _report_quality(translator: Translator, pairs: Sequence[Pair], seconds: float) -> None:
    """Score as many development pairs as there is time for."""
    deadline = time.monotonic() + seconds
    translations: list[str] = []
    while len(translations) < len(pairs) and time.monotonic() < deadline:
        batch = pairs[len(translations) : len(translations) + _SENTENCES_SCORED_AT_ONCE]
        translations += translator.translate(source for source, _ in batch)
    references = [target for _, target in pairs[: len(translations)]]
    if references:
        language = base_language(translator.target)
        scores = corpus_scores(translations, references, language, pretokenized=translator.pretokenized)
        logger.info(f"BLEU {scores.bleu:.1f} and chrF {scores.chrf:.1f} on {len(references):,} development pairs.")
