"""Training a neural language model on lines of text, into a model folder."""

import hashlib
import logging
import math
from collections import Counter
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import EOS
from dragoman.engines.lm.job import LanguageModelJob
from dragoman.engines.lm.model import empty_text_error
from dragoman.engines.lm.neural import LanguageModelManifest, NeuralLanguageModel
from dragoman.engines.lm.recipe import choose_lm_settings, choose_units
from dragoman.engines.lm.settings import LanguageModelSettings, foreign_lm_settings
from dragoman.engines.neural.folder import borrow_pipeline
from dragoman.engines.neural.training import (
    given_precision,
    has_training_begun,
    require_checkpoint,
    reserve_closing_time,
)
from dragoman.engines.registry import is_arpa, require_kind
from dragoman.formats.lines import NamedText
from dragoman.models.lm import Architecture
from dragoman.nn.tensor_files import load_tensors, save_tensors
from dragoman.runtime.machine import Machine, measure_machine
from dragoman.store.layout import MANIFEST, NETWORK_WEIGHTS
from dragoman.store.locks import claim
from dragoman.store.manifest import BaseRun, read_header, read_json
from dragoman.text.subwords.lexicon import Lexicon
from dragoman.text.words import split_line
from dragoman.training.batches import Examples
from dragoman.training.trainer import TrainingTask, fit
from dragoman.translators.segments import MAX_SCORED_TOKENS

logger = logging.getLogger(__name__)

_HELD_OUT_SHARE = 0.04
_MAX_HELD_OUT_LINES = 2000
_VALIDATION_TIME_SHARE = 0.002  # for one validation
_MIN_VALIDATION_TOKENS = 2000
_MAX_VALIDATION_TOKENS = 100_000
_LINES_PER_BLOCK = 100
_MIN_SAMPLED_LINES = 5000
_LINES_FOR_TOKEN_ESTIMATE = 2000


def train_neural_model(job: LanguageModelJob) -> None:
    """Train in the job's folder, or go on with the training that is there."""
    folder = job.output.path
    architecture = cast(Architecture, job.architecture)
    budget = job.budget
    if job.order is not None or is_arpa(folder):
        raise DragomanError(
            f"--order and ARPA files are for --arch ngram. A model of --arch {architecture} is a folder."
        )
    requested = job.overrides.parse(LanguageModelSettings, foreign_lm_settings(architecture))
    run = job.run.model_copy(update={"overrides": requested.model_dump(exclude_unset=True)})
    machine = measure_machine(job.hardware, given_precision(run))
    if read_header(folder):
        require_kind(folder, "Give -o a new folder.", "neural-lm")
    with claim(folder):
        lines, held_out = _training_and_development(job.text, job.development)
        digest = hashlib.sha256("\n".join([*lines, "", *held_out]).encode()).hexdigest()
        run = run.model_copy(update={"corpus": digest})
        if has_training_begun(folder):
            model, texts = _resume(folder, architecture, lines, run, machine)
        else:
            model, texts = _initialize(folder, architecture, lines, run, budget, machine)
        settings = model.manifest.settings
        network = model.network.to(machine.device)
        parameters = sum(weight.numel() for weight in network.parameters())
        logger.info(
            f"{architecture}: {settings.layers} layers, width {settings.width}, {len(model.lexicon.vocabulary):,} "
            f"{settings.units}, {parameters / 1e6:.1f}M parameters; {settings.precision} on {machine.device}."
        )

        seconds_per_token = 2 * parameters / machine.speed
        affordable_tokens = _VALIDATION_TIME_SHARE * (budget.seconds or math.inf) / seconds_per_token
        max_tokens = min(max(affordable_tokens, _MIN_VALIDATION_TOKENS), _MAX_VALIDATION_TOKENS)
        validation = _encode(model.lexicon, map(model.split, held_out[: int(max_tokens)]))
        validation = validation.take(np.flatnonzero(validation.offsets[:-1] < max_tokens))
        make_examples = (
            partial(_cut_passages, memory=settings.memory) if architecture == "xl" else lambda texts, _: (texts,)
        )
        task = TrainingTask(
            network,
            example_source=lambda rng, _: make_examples(texts, rng),
            development=make_examples(validation, np.random.default_rng(0)),
            keep=partial(save_tensors, folder / NETWORK_WEIGHTS),
            folder=folder,
            selects_by_loss=True,
        )
        validation_seconds = seconds_per_token * len(validation.values)
        budget = reserve_closing_time(budget, validation_seconds, validation_seconds, parameters)
        fit(task, settings, budget, seed=run.seed, threads=machine.threads)

    load_tensors(folder / NETWORK_WEIGHTS, network.eval().state_dict())
    scorable = [
        line
        for line in held_out[: len(validation)]
        if len(model.lexicon.encode(model.split(line))[0]) <= MAX_SCORED_TOKENS
    ]
    result = model.perplexity(scorable, "the development text")
    logger.info(f"Perplexity {result['perplexity']:.1f} on {result['sentences']:,} development sentences.")


def _training_and_development(text: NamedText, development: NamedText | None) -> tuple[list[str], list[str]]:
    """Return the lines of each. Without `development`, the end of `text` is held out, so that it keeps its context."""
    lines = _nonblank_lines(text)
    if development:
        return lines, _nonblank_lines(development)
    count = min(int(_HELD_OUT_SHARE * len(lines)), _MAX_HELD_OUT_LINES)
    if not count:
        logger.info("No line can be spared for development, so validation uses the training text.")
        return lines, lines
    logger.info(f"Holding out the last {count:,} of the {len(lines):,} lines for development.")
    return lines[:-count], lines[-count:]


def _nonblank_lines(text: NamedText) -> list[str]:
    lines = [line for line in text.lines if split_line(line, pretokenized=True)]
    if not lines:
        raise empty_text_error(text.name)
    return lines


def _initialize(
    folder: Path, architecture: Architecture, lines: list[str], run: BaseRun, budget: Budget, machine: Machine
) -> tuple[NeuralLanguageModel, Ragged]:
    """Choose the settings and the vocabulary, and store them. Return the untrained model and the encoded text."""
    split = partial(split_line, pretokenized=run.pretokenized)
    sample = _sample_blocks(lines, _LINES_FOR_TOKEN_ESTIMATE)
    tokens = sum(len(split(line)) + 1 for line in sample) * len(lines) / len(sample)
    settings, epochs = choose_lm_settings(architecture, tokens, budget, machine, run.settings(LanguageModelSettings))
    max_lines = max(math.ceil(2 * epochs * len(lines)), _MIN_SAMPLED_LINES) if budget.is_timed else len(lines)
    if max_lines < len(lines):
        logger.warning(f"The time is too short for all the text, so about {max_lines:,} lines are used.")
    sentences = [split(line) for line in _sample_blocks(lines, max_lines)]

    word_counts = Counter(word for sentence in sentences for word in sentence)
    if settings.vocabulary:
        pipeline, borrowed = borrow_pipeline(settings.vocabulary, run)
        if pipeline.languages.in_devanagari:
            raise DragomanError(f"{settings.vocabulary} writes Devanagari as Gujarati, and a language model does not.")
        shared = {name: value for name, value in borrowed.items() if name in LanguageModelSettings.model_fields}
        settings = settings.model_copy(update=shared)
        lexicon = Lexicon.of_translator(pipeline.subwords, word_counts, pretokenized=run.pretokenized)
    else:
        settings = settings.with_defaults(units=choose_units(word_counts))
        if settings.units == "words":
            lexicon = Lexicon.of_words(word_counts, settings.words)
        else:
            lexicon = Lexicon.of_subwords(word_counts, settings.merges, settings.subword_threshold)
    texts = _encode(lexicon, sentences)

    manifest = LanguageModelManifest(
        mixer=architecture, run=run, training_lines=min(max_lines, len(lines)), settings=settings
    )
    model = NeuralLanguageModel.build(manifest, lexicon, machine.threads, texts.to_stream(EOS))
    model.save_without_weights(folder)
    return model, texts


def _resume(
    folder: Path, architecture: Architecture, lines: list[str], run: BaseRun, machine: Machine
) -> tuple[NeuralLanguageModel, Ragged]:
    """Return the folder's model, whose weights are in its checkpoint, and the encoded text that it began on."""
    manifest = read_json(folder / MANIFEST, LanguageModelManifest)
    if manifest.mixer != architecture:
        raise DragomanError(f"{folder} holds a model of --arch {manifest.mixer}. Give -o a new folder.")
    run.require_same(manifest.run, folder)
    require_checkpoint(folder)
    model = NeuralLanguageModel.load(folder, weights=False, threads=machine.threads)
    return model, _encode(model.lexicon, map(model.split, _sample_blocks(lines, manifest.training_lines)))


def _sample_blocks(lines: list[str], count: int) -> list[str]:
    """Return about `count` of `lines`, in blocks from all over the text."""
    if count >= len(lines):
        return lines
    starts = np.linspace(0, len(lines), math.ceil(count / _LINES_PER_BLOCK), endpoint=False, dtype=int)
    return [line for start in starts for line in lines[start : start + _LINES_PER_BLOCK]]


def _encode(lexicon: Lexicon, sentences: Iterable[list[str]]) -> Ragged:
    """Return the ids of the sentences that are not too long to score."""
    texts = Ragged.from_rows([lexicon.encode(words)[0] for words in sentences])
    too_long = texts.lengths > MAX_SCORED_TOKENS
    if too_long.all():
        raise DragomanError(f"Every line is over the limit of {MAX_SCORED_TOKENS} tokens. Give a sentence on each.")
    if too_long.any():
        logger.warning(f"{too_long.sum():,} of the lines have over {MAX_SCORED_TOKENS} tokens, and are left out.")
    return texts.take(np.flatnonzero(~too_long))


def _cut_passages(texts: Ragged, rng: np.random.Generator, memory: int) -> Examples:
    """Cut the text at random into passages for Transformer-XL: whole sentences, about twice as long as its memory."""
    ends = texts.offsets[1:] + np.arange(len(texts))  # where each EOS stands
    random_positions = np.cumsum(rng.integers(memory, 3 * memory + 1, ends[-1] // memory + 1))
    cuts = ends[np.unique(np.searchsorted(ends, random_positions).clip(max=len(ends) - 1))]
    stream = np.delete(texts.to_stream(EOS), cuts)
    return (Ragged.from_lengths(stream, np.diff(cuts, prepend=-1) - 1),)
