"""From lines of text to a model folder with a neural language model in it."""

import hashlib
import logging
import math
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.core.vocabulary import EOS
from dragoman.engines.lm.job import LanguageModelJob
from dragoman.engines.lm.model import no_text
from dragoman.engines.lm.neural import LanguageModelManifest, NeuralLanguageModel
from dragoman.engines.lm.recipe import choose_lm_settings, choose_units
from dragoman.engines.lm.settings import LanguageSettings, foreign_lm_settings
from dragoman.engines.neural.folder import borrow_pipeline
from dragoman.engines.neural.training import given_precision, is_begun, less_closing_time, require_checkpoint
from dragoman.engines.registry import is_arpa, require_kind
from dragoman.formats.lines import NamedText
from dragoman.models.lm import Architecture
from dragoman.nn.tensor_files import load_tensors, save_tensors
from dragoman.runtime.machine import Machine, measure_machine
from dragoman.store.layout import MANIFEST, NETWORK_WEIGHTS
from dragoman.store.locks import claim
from dragoman.store.manifest import BaseRun, read_header, read_json
from dragoman.text.lexicon import Lexicon
from dragoman.text.words import split_line
from dragoman.training.batches import Examples
from dragoman.training.trainer import Task, fit
from dragoman.translators.segments import MAX_SCORED_TOKENS

logger = logging.getLogger(__name__)

_HELD_OUT_SHARE, _MOST_HELD_OUT = 0.04, 2000
_SHARE_FOR_A_VALIDATION, _FEWEST_VALIDATED, _MOST_VALIDATED = 0.002, 2000, 100_000  # of the time, and tokens
_LINES_A_BLOCK, _FEWEST_LINES_SAMPLED = 100, 5000
_LINES_TO_COUNT_BY = 2000


def train_neural_model(job: LanguageModelJob) -> None:
    """Train in the job's folder, or go on with the training that is there."""
    folder = job.output.path
    architecture = cast(Architecture, job.architecture)
    budget = job.budget
    if job.order is not None or is_arpa(folder):
        raise DragomanError(
            f"--order and ARPA files are for --arch ngram. A model of --arch {architecture} is a folder."
        )
    overrides = job.overrides.parse(LanguageSettings, foreign_lm_settings(architecture))
    request = job.run.model_copy(update={"overrides": overrides.model_dump(exclude_unset=True)})
    machine = measure_machine(job.hardware, given_precision(request))
    if read_header(folder):
        require_kind(folder, "Give -o a new folder.", "neural-lm")
    with claim(folder):
        lines, held_out = _training_and_development(job.text, job.development)
        digest = hashlib.sha256("\n".join([*lines, "", *held_out]).encode()).hexdigest()
        request = request.model_copy(update={"corpus": digest})
        model, texts = (_resume if is_begun(folder) else _begin)(folder, architecture, lines, request, budget, machine)
        settings, network = model.manifest.settings, model.network.to(machine.device)
        parameters = sum(weight.numel() for weight in network.parameters())
        logger.info(
            f"{architecture}: {settings.layers} layers, width {settings.width}, {len(model.lexicon.vocabulary):,} "
            f"{settings.units}, {parameters / 1e6:.1f}M parameters; {settings.precision} on {machine.device}."
        )

        seconds_a_token = 2 * parameters / machine.speed
        affordable = _SHARE_FOR_A_VALIDATION * (budget.seconds or math.inf) / seconds_a_token
        validated = _first_tokens(model, held_out, min(max(affordable, _FEWEST_VALIDATED), _MOST_VALIDATED))
        arrange = partial(_passages, memory=settings.memory) if architecture == "xl" else lambda texts, _: (texts,)
        task = Task(
            network,
            examples_of=lambda rng, _: arrange(texts, rng),
            development=arrange(validated, np.random.default_rng(0)),
            keep=partial(save_tensors, folder / NETWORK_WEIGHTS),
            folder=folder,
            for_probabilities=True,
        )
        validating_seconds = seconds_a_token * len(validated.values)
        budget = less_closing_time(budget, validating_seconds, validating_seconds, parameters)
        fit(task, settings, budget, seed=request.seed, threads=machine.threads)

    load_tensors(folder / NETWORK_WEIGHTS, network.eval().state_dict())
    facts = model.perplexity(_scorable(model, held_out[: len(validated)]), "the development text")
    logger.info(f"Perplexity {facts['perplexity']:.1f} on {facts['sentences']:,} development sentences.")


def _training_and_development(text: NamedText, development: NamedText | None) -> tuple[list[str], list[str]]:
    """What is held out is the end, so that its sentences keep their context."""
    lines = _filled_lines(text)
    if development:
        return lines, _filled_lines(development)
    if not (count := min(int(_HELD_OUT_SHARE * len(lines)), _MOST_HELD_OUT)):
        logger.info("No line can be spared for development, so validation uses the training text.")
        return lines, lines
    logger.info(f"Holding out the last {count:,} of the {len(lines):,} lines for development.")
    return lines[:-count], lines[-count:]


def _filled_lines(text: NamedText) -> list[str]:
    if not (filled := [line for line in text.lines if split_line(line, pretokenized=True)]):
        raise no_text(text.name)
    return filled


def _begin(
    folder: Path, architecture: Architecture, lines: list[str], request: BaseRun, budget: Budget, machine: Machine
) -> tuple[NeuralLanguageModel, Ragged]:
    split, counted = partial(split_line, pretokenized=request.pretokenized), _blocks(lines, _LINES_TO_COUNT_BY)
    tokens = sum(len(split(line)) + 1 for line in counted) * len(lines) / len(counted)
    settings, epochs = choose_lm_settings(architecture, tokens, budget, machine, request.overrides)
    in_reach = max(math.ceil(2 * epochs * len(lines)), _FEWEST_LINES_SAMPLED) if budget.is_timed else len(lines)
    if in_reach < len(lines):
        logger.warning(f"The time is too short for all the text, so about {in_reach:,} lines are used.")
    sentences = list(map(split, _blocks(lines, in_reach)))

    words = Counter(word for sentence in sentences for word in sentence)
    changes: Mapping[str, Any] = {"units": request.overrides.get("units") or choose_units(words)}
    if settings.vocabulary:
        pipeline, units = borrow_pipeline(settings.vocabulary, request)
        if pipeline.languages.in_devanagari:
            raise DragomanError(f"{settings.vocabulary} writes Devanagari as Gujarati, and a language model does not.")
        changes = {name: own for name, own in units.items() if name in type(settings).model_fields}
        lexicon = Lexicon.of_translator(pipeline.subwords, words, pretokenized=request.pretokenized)
    elif changes["units"] == "words":
        lexicon = Lexicon.of_words(words, settings.words)
    else:
        lexicon = Lexicon.of_subwords(words, settings.merges, settings.subword_threshold)
    texts = _encode(lexicon, sentences)

    settings = settings.model_copy(update=changes)
    manifest = LanguageModelManifest(
        mixer=architecture, run=request, training_lines=min(in_reach, len(lines)), settings=settings
    )
    model = NeuralLanguageModel.build(manifest, lexicon, machine.threads, texts.joined(EOS))
    model.write_all_but_weights(folder)
    return model, texts


def _resume(
    folder: Path, architecture: Architecture, lines: list[str], request: BaseRun, budget: Budget, machine: Machine
) -> tuple[NeuralLanguageModel, Ragged]:
    manifest = read_json(folder / MANIFEST, LanguageModelManifest)
    if manifest.mixer != architecture:
        raise DragomanError(f"{folder} holds a model of --arch {manifest.mixer}. Give -o a new folder.")
    request.require_same(manifest.run, folder)
    require_checkpoint(folder)
    model = NeuralLanguageModel.load(folder, weights=False, threads=machine.threads)
    return model, _encode(model.lexicon, map(model.split, _blocks(lines, manifest.training_lines)))


def _blocks(lines: list[str], count: int) -> list[str]:
    """About `count` of `lines`, in runs from all over the text."""
    if count >= len(lines):
        return lines
    starts = np.linspace(0, len(lines), math.ceil(count / _LINES_A_BLOCK), endpoint=False, dtype=int)
    return [line for start in starts for line in lines[start : start + _LINES_A_BLOCK]]


def _encode(lexicon: Lexicon, sentences: Iterable[list[str]]) -> Ragged:
    texts = Ragged.from_rows([lexicon.encode(words)[0] for words in sentences])
    if (too_long := texts.lengths > MAX_SCORED_TOKENS).all():
        raise DragomanError(f"Every line is over the limit of {MAX_SCORED_TOKENS} tokens. Give a sentence on each.")
    if too_long.any():
        logger.warning(f"{too_long.sum():,} of the lines have over {MAX_SCORED_TOKENS} tokens, and are left out.")
    return texts.take(np.flatnonzero(~too_long))


def _scorable(model: NeuralLanguageModel, lines: list[str]) -> list[str]:
    return [line for line in lines if len(model.lexicon.encode(model.split(line))[0]) <= MAX_SCORED_TOKENS]


def _first_tokens(model: NeuralLanguageModel, lines: list[str], count: float) -> Ragged:
    texts = _encode(model.lexicon, map(model.split, lines[: int(count)]))
    return texts.take(np.flatnonzero(texts.offsets[:-1] < count))


def _passages(texts: Ragged, rng: np.random.Generator, memory: int) -> Examples:
    """Runs of sentences with EOS between them, about twice as long as the memory, and cut afresh each time."""
    ends = texts.offsets[1:] + np.arange(len(texts))  # where each EOS stands
    marks = np.cumsum(rng.integers(memory, 3 * memory + 1, ends[-1] // memory + 1))
    cuts = ends[np.unique(np.searchsorted(ends, marks).clip(max=len(ends) - 1))]
    stream = np.delete(texts.joined(EOS), cuts)
    return (Ragged.from_lengths(stream, np.diff(cuts, prepend=-1) - 1),)
