"""The model that training begins with: a new one fitted to the corpus, or one to fine-tune."""

import dataclasses
import logging
import math
import sys
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.core.spool import concatenated, sample
from dragoman.core.vocabulary import SPECIALS, UNK
from dragoman.data.dataset import sample_in_reach
from dragoman.engines.base import ModelRef
from dragoman.engines.neural.examples import PAIRS_AT_ONCE, EncodedPart, encode_pairs
from dragoman.engines.neural.folder import (
    CorpusStatistics,
    NeuralManifest,
    borrow_pipeline,
    pipeline_for_direction,
    read_neural_manifest,
)
from dragoman.engines.neural.loader import is_pretrained
from dragoman.engines.neural.mixture import CorpusPart, oversampling_factor
from dragoman.engines.neural.model import NeuralModel, build_model, build_network, read_neural_model
from dragoman.engines.neural.pretrained.conversion import convert, open_family
from dragoman.engines.neural.pretrained.extension import add_missing_characters
from dragoman.engines.neural.recipe import choose_fine_tuning_settings, choose_settings, require_same_shape
from dragoman.engines.neural.settings import NeuralSettings
from dragoman.engines.neural.unknown_words import learn_dictionary
from dragoman.models.settings import Architecture
from dragoman.models.shortlist import Shortlist
from dragoman.runtime.machine import Machine
from dragoman.store.manifest import FORMAT_VERSION, Run
from dragoman.text.bpe_pipeline import BpePipeline
from dragoman.text.pipeline import Pipeline

logger = logging.getLogger(__name__)

_MIN_SAMPLED_PAIRS = 5000
_PAIRS_FOR_SUBWORDS = 200_000  # of each part
_SHORTLIST_DEVELOPMENT_PAIRS = 500
_DICTIONARY_TIME_SHARE = 0.02
_MAX_UNSPELLABLE_SHARE = 0.02  # of the targets, without a warning


def initialize_from_scratch(
    architecture: Architecture,
    run: Run,
    parts: list[CorpusPart],
    development: list[Pair],
    budget: Budget,
    machine: Machine,
) -> tuple[NeuralModel, list[EncodedPart]]:
    """Choose the settings, learn the subwords and build a new network. Return the model with the encoded parts."""
    if run.settings(NeuralSettings).risk_samples:
        raise DragomanError("`risk_samples` needs a model whose samples are worth weighing. Give one with --init.")
    settings, epochs = choose_settings(
        _all_pairs(parts), budget, machine, run.overrides, architecture, oversampling=oversampling_factor(parts)
    )
    max_pairs = _max_pairs_per_part(parts, epochs, budget)
    parts = subsample_parts(parts, max_pairs)
    if settings.vocabulary:
        pipeline, fixed_settings = borrow_pipeline(settings.vocabulary, run)
        _require_tags(pipeline, run, settings.vocabulary)
        pipeline = pipeline_for_direction(pipeline, run.direction).protecting(run.protect)
        settings = settings.model_copy(update=fixed_settings)
    else:
        pipeline = _learn_pipeline(parts, settings, run)
    encoded_parts = [EncodedPart(pipeline, part) for part in parts]
    if settings.vocabulary and settings.units == "subwords":
        _warn_of_unspellable(encoded_parts[0].sample[1], settings.vocabulary)
    manifest = NeuralManifest(
        architecture=architecture,
        run=run,
        training_pairs=_count_real_pairs(parts),
        most_pairs=max_pairs,
        settings=settings,
        habits=_measure_corpus(encoded_parts),
    )
    model = _new_model(manifest, pipeline, encoded_parts, development)
    return _with_dictionary(model, parts[0].pairs, {}, budget, machine), encoded_parts


def initialize_from_parent(
    init: ModelRef, run: Run, parts: list[CorpusPart], development: list[Pair], budget: Budget, machine: Machine
) -> tuple[NeuralModel, list[EncodedPart]]:
    """Return a model to fine-tune, with the subwords, the shape and the weights of `init`, and the encoded parts."""
    require_usable_parent(init, run)
    parent = _open_parent(init, run)
    pipeline = parent.pipeline.protecting(run.protect)
    if is_pretrained(init):  # one of ours keeps the text processing that its weights have learnt
        pipeline.rules = run.text_rules.learn(parts[0].pairs)
    overrides = run.settings(NeuralSettings)
    old_size = pipeline.target_tokens
    parent = add_missing_characters(dataclasses.replace(parent, pipeline=pipeline), parts[0].pairs)
    pipeline = parent.pipeline
    settings, epochs = choose_fine_tuning_settings(
        parent, _all_pairs(parts), budget, machine, overrides, oversampling=oversampling_factor(parts)
    )
    max_pairs = _max_pairs_per_part(parts, epochs, budget)
    parts = subsample_parts(parts, max_pairs)
    encoded_parts = [EncodedPart(pipeline, part) for part in parts]
    if settings.units == "subwords":
        _warn_of_unspellable(encoded_parts[0].sample[1], str(init))
    old = parent.manifest.habits
    new = _measure_corpus(encoded_parts)
    statistics = CorpusStatistics(
        longest_source=max(old.longest_source, new.longest_source),
        length_ratio=max(old.length_ratio, new.length_ratio),
        doubles=None if old.doubles is None else sorted({*old.doubles, *(new.doubles or ())}),
    )
    changes = {
        "dragoman_format": FORMAT_VERSION,
        "run": run,
        "training_pairs": _count_real_pairs(parts),
        "most_pairs": max_pairs,
        "settings": settings,
        "habits": statistics,
        "added_subwords": pipeline.target_tokens - old_size,
    }
    model = _new_model(parent.manifest.model_copy(update=changes), pipeline, encoded_parts, development)
    model.network.load_state_dict(parent.network.state_dict())
    return _with_dictionary(model, parts[0].pairs, parent.dictionary, budget, machine), encoded_parts


def require_usable_parent(init: ModelRef, run: Run) -> None:
    """Refuse a model that the run cannot fine-tune, as far as that can be told without reading its weights."""
    if is_pretrained(init):
        if run.directions:
            raise DragomanError(f"{init} is fine-tuned for one direction at a time. Leave out --directions.")
        family = open_family(init.path)
        family.repository.weight_files()
        parent_settings = NeuralSettings(**family.settings)
    else:
        manifest = read_neural_manifest(init.path)
        if manifest.run.pretokenized != run.pretokenized:
            verb = "was" if manifest.run.pretokenized else "was not"
            raise DragomanError(f"{init} {verb} trained with --pretokenized. Fine-tune it the same way.")
        parent_settings = manifest.settings
    require_same_shape(run.settings(NeuralSettings), parent_settings)


def subsample_parts(parts: list[CorpusPart], max_pairs: int) -> list[CorpusPart]:
    """Cut each part to `max_pairs`. The epoch shrinks with the largest part, so that the parts keep their shares."""
    samples = [sample_in_reach(part.pairs, max_pairs) for part in parts]
    scale = min(max_pairs / max(part.epoch_size for part in parts), 1)
    return [
        dataclasses.replace(part, pairs=pairs, epoch_size=max(round(part.epoch_size * scale), 1))
        for part, pairs in zip(parts, samples, strict=True)
    ]


def _all_pairs(parts: list[CorpusPart]) -> Sequence[Pair]:
    return concatenated([part.pairs for part in parts])


def _count_real_pairs(parts: list[CorpusPart]) -> int:
    return sum(len(part.pairs) for part in parts if part.kind == "real")


def _max_pairs_per_part(parts: list[CorpusPart], epochs: float, budget: Budget) -> int:
    """Limit a part by the time, since preparing text that training will not reach would only eat into it."""
    pair_count = len(_all_pairs(parts))
    return max(math.ceil(2 * epochs * pair_count), _MIN_SAMPLED_PAIRS) if budget.is_timed else sys.maxsize


def _learn_pipeline(parts: list[CorpusPart], settings: NeuralSettings, run: Run) -> BpePipeline:
    by_target = defaultdict(list)
    for part in parts:
        by_target[part.direction.target].append(sample(part.pairs, _PAIRS_FOR_SUBWORDS))
    pairs = {target: concatenated(samples) for target, samples in by_target.items()}
    return BpePipeline.learn(pairs, settings, run.text_rules)


def _warn_of_unspellable(targets: Ragged, parent_name: str) -> None:
    unspellable = sum(UNK in target for target in targets) / len(targets)
    if unspellable > _MAX_UNSPELLABLE_SHARE:
        logger.warning(
            f"{unspellable:.0%} of the targets have characters that {parent_name} cannot write. "
            "Start from a model that knows the language, or from none."
        )


def _open_parent(init: ModelRef, run: Run) -> NeuralModel:
    """Open the model to fine-tune, set to the run's direction, and refuse one that cannot serve the run."""
    direction = run.direction
    if is_pretrained(init):
        family = open_family(init.path)
        parent = build_model(convert(family, direction, pretokenized=run.pretokenized))
        parent.manifest.base = family.repository.provenance()
        knows = family.knows(direction)
    else:
        parent = read_neural_model(init.path)
        knows = any(map(direction.matches, parent.manifest.run.offered))
        _require_tags(parent.pipeline, run, str(init))
        parent = dataclasses.replace(parent, pipeline=pipeline_for_direction(parent.pipeline, direction))
    if not knows:
        logger.warning(f"{init} does not translate {direction}, so it has that to learn from this corpus alone.")
    return parent


def _require_tags(pipeline: Pipeline, run: Run, parent_name: str) -> None:
    is_tagged = isinstance(pipeline, BpePipeline) and pipeline.subwords.by_language
    if not is_tagged and len({direction.target for direction in run.trained}) > 1:
        raise DragomanError(
            f"{parent_name} has no tags for target languages. Give one that was trained with --directions."
        )


def _new_model(
    manifest: NeuralManifest, pipeline: Pipeline, encoded_parts: list[EncodedPart], development: list[Pair]
) -> NeuralModel:
    """Build an untrained network, and learn a lexical shortlist where one is of use."""
    if manifest.architecture != "transformer":  # only its steps are quick enough for a shortlist to matter
        return NeuralModel(manifest, pipeline, build_network(manifest, pipeline))
    held_out = encode_pairs(pipeline, sample(development, _SHORTLIST_DEVELOPMENT_PAIRS))
    shortlist = None
    if not manifest.run.directions:  # one list would have to serve them all
        sources = Ragged.concatenate([encoded.sample[0] for encoded in encoded_parts])
        targets = Ragged.concatenate([encoded.sample[1] for encoded in encoded_parts])
        vocabulary_sizes = (len(pipeline.source_vocabulary), pipeline.target_tokens)
        reserved = max(SPECIALS, pipeline.placeholder_ids.stop)
        shortlist = Shortlist.learn((sources, targets), held_out, vocabulary_sizes, always=reserved)
    manifest = manifest.model_copy(update={"has_shortlist": shortlist is not None})
    return NeuralModel(manifest, pipeline, build_network(manifest, pipeline), shortlist)


def _with_dictionary(
    model: NeuralModel, pairs: Sequence[Pair], inherited: dict[str, str], budget: Budget, machine: Machine
) -> NeuralModel:
    """Give a model of whole words its dictionary for OOV words. New entries replace the `inherited` ones."""
    pipeline = model.pipeline
    if model.manifest.settings.units != "words" or not isinstance(pipeline, BpePipeline):
        return model
    words = [(pipeline.words(source), pipeline.words(target)) for source, target in sample(pairs, PAIRS_AT_ONCE)]
    budget = budget.portion(_DICTIONARY_TIME_SHARE)
    learnt = learn_dictionary(words, seed=model.manifest.run.seed, threads=machine.threads, budget=budget)
    return dataclasses.replace(model, dictionary=inherited | learnt)


def _measure_corpus(encoded_parts: list[EncodedPart]) -> CorpusStatistics:
    """Return the statistics of the real pairs, each from the direction that asks the most of search."""
    longest_source = 24
    length_ratio = 0.0
    doubles: set[int] = set()
    for encoded in encoded_parts:
        if encoded.part.kind != "real":
            continue
        sources, targets = encoded.sample
        is_repeat = targets.values[1:] == targets.values[:-1]
        is_repeat[targets.offsets[1:-1] - 1] = False  # across two sentences
        tokens, counts = np.unique(targets.values[1:][is_repeat], return_counts=True)
        doubles.update(tokens[counts > 1].tolist())  # once may be a slip of the pen
        # A network drops words from a sentence much longer than those that it learnt from.
        longest_source = max(longest_source, int(min(1.25 * np.quantile(sources.lengths, 0.995), 256)))
        source_tokens = len(sources.values) - len(encoded.pipeline.prompt_ids) * len(sources)
        length_ratio = max(length_ratio, len(targets.values) / max(source_tokens, 1))
    return CorpusStatistics(longest_source=longest_source, length_ratio=length_ratio, doubles=sorted(doubles))
