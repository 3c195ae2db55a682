"""The model that training begins with: a new one fitted to the corpus, or one to fine-tune."""

import dataclasses
import logging
import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.core.spool import joined, sample
from dragoman.core.vocabulary import SPECIALS, UNK
from dragoman.data.dataset import sample_in_reach
from dragoman.engines.base import ModelRef
from dragoman.engines.neural.examples import PAIRS_AT_ONCE, Encoded, encode_pairs
from dragoman.engines.neural.folder import CorpusStatistics, NeuralManifest, borrow_pipeline, pipeline_towards
from dragoman.engines.neural.loader import is_pretrained
from dragoman.engines.neural.mixture import Part, count_repetition
from dragoman.engines.neural.model import NeuralModel, build_network, read_neural_model
from dragoman.engines.neural.pretrained.conversion import convert, open_family
from dragoman.engines.neural.recipe import choose_fine_tuning, choose_settings
from dragoman.engines.neural.settings import NeuralSettings
from dragoman.engines.neural.unknown_words import learn_dictionary
from dragoman.formats.languages import base_language
from dragoman.models.shortlist import Shortlist
from dragoman.models.translators import Architecture
from dragoman.runtime.machine import Machine
from dragoman.store.manifest import FORMAT_VERSION, Run
from dragoman.text.bpe_pipeline import BpePipeline
from dragoman.text.pipeline import Pipeline

logger = logging.getLogger(__name__)

_FEWEST_PAIRS_SAMPLED = 5000
_PAIRS_FOR_SUBWORDS = 200_000  # of each part
_PAIRS_TO_SIZE_A_SHORTLIST = 500
_SHARE_FOR_A_DICTIONARY = 0.02  # of the time
_MOST_UNSPELLABLE = 0.02  # of the targets, without a warning


def initialize_from_scratch(
    architecture: Architecture, run: Run, parts: list[Part], development: list[Pair], budget: Budget, machine: Machine
) -> tuple[NeuralModel, list[Encoded]]:
    if run.overrides.get("risk_samples"):
        raise DragomanError("`risk_samples` needs a model whose samples are worth weighing. Give one with --init.")
    settings, epochs = choose_settings(
        _all_pairs(parts), budget, machine, run.overrides, architecture, repetition=count_repetition(parts)
    )
    most = _count_in_reach(parts, epochs, budget)
    parts = parts_in_reach(parts, most)
    if settings.vocabulary:
        pipeline, units = borrow_pipeline(settings.vocabulary, run)
        _require_tags(pipeline, run, settings.vocabulary)
        pipeline, settings = pipeline_towards(pipeline, run.direction), settings.model_copy(update=units)
    else:
        pipeline = _learn_pipeline(parts, settings, run)
    encoded = [Encoded(pipeline, part) for part in parts]
    if settings.vocabulary and settings.units == "subwords":
        _warn_of_unspellable(encoded[0].sample[1], settings.vocabulary)
    sizes: dict[str, Any] = {"training_pairs": _count_real(parts), "most_pairs": most}
    manifest = NeuralManifest(architecture=architecture, run=run, settings=settings, habits=_habits(encoded), **sizes)
    model = _new_model(manifest, pipeline, encoded, development)
    return _with_dictionary(model, parts[0].pairs, {}, budget, machine), encoded


def initialize_from_parent(
    init: ModelRef, run: Run, parts: list[Part], development: list[Pair], budget: Budget, machine: Machine
) -> tuple[NeuralModel, list[Encoded]]:
    """The subwords and the network's shape stay those of `init`."""
    parent = _open_parent(init, run)
    settings, epochs = choose_fine_tuning(
        parent, _all_pairs(parts), budget, machine, run.overrides, repetition=count_repetition(parts)
    )
    most = _count_in_reach(parts, epochs, budget)
    parts = parts_in_reach(parts, most)
    encoded = [Encoded(parent.pipeline, part) for part in parts]
    if settings.units == "subwords":
        _warn_of_unspellable(encoded[0].sample[1], str(init))
    old, new = parent.manifest.habits, _habits(encoded)
    habits = CorpusStatistics(
        longest_source=max(old.longest_source, new.longest_source),
        length_ratio=max(old.length_ratio, new.length_ratio),
        doubles=None if old.doubles is None else sorted({*old.doubles, *(new.doubles or ())}),
    )
    changes = {"run": run, "training_pairs": _count_real(parts), "most_pairs": most, "settings": settings}
    manifest = parent.manifest.model_copy(update={**changes, "habits": habits, "dragoman_format": FORMAT_VERSION})
    model = _new_model(manifest, parent.pipeline, encoded, development)
    model.network.load_state_dict(parent.network.state_dict())
    return _with_dictionary(model, parts[0].pairs, parent.dictionary, budget, machine), encoded


def parts_in_reach(parts: list[Part], most: int) -> list[Part]:
    """With at most so many pairs each, in an epoch that shrinks with the largest."""
    used = [sample_in_reach(part.pairs, most) for part in parts]
    scale = min(most / max(part.drawn for part in parts), 1)
    return [
        dataclasses.replace(part, pairs=pairs, drawn=max(round(part.drawn * scale), 1))
        for part, pairs in zip(parts, used, strict=True)
    ]


def _all_pairs(parts: list[Part]) -> Sequence[Pair]:
    return joined([part.pairs for part in parts])


def _count_real(parts: list[Part]) -> int:
    return sum(len(part.pairs) for part in parts if part.kind == "real")


def _count_in_reach(parts: list[Part], epochs: float, budget: Budget) -> int:
    """For any one part. Preparing text that there is no time to read would only eat into the time."""
    pairs = len(_all_pairs(parts))
    return max(math.ceil(2 * epochs * pairs), _FEWEST_PAIRS_SAMPLED) if budget.is_timed else sys.maxsize


def _learn_pipeline(parts: list[Part], settings: NeuralSettings, run: Run) -> BpePipeline:
    by_target = defaultdict(list)
    for part in parts:
        by_target[part.direction.target].append(sample(part.pairs, _PAIRS_FOR_SUBWORDS))
    pairs = {target: joined(own) for target, own in by_target.items()}
    return BpePipeline.learn(pairs, settings, base_language(run.source), pretokenized=run.pretokenized)


def _warn_of_unspellable(targets: Ragged, lender: str) -> None:
    if (unspellable := sum(UNK in target for target in targets) / len(targets)) > _MOST_UNSPELLABLE:
        logger.warning(
            f"{unspellable:.0%} of the targets have characters that {lender} cannot write, and no subwords are "
            "added to its own. Start from a model that knows the language, or from none."
        )


def _open_parent(init: ModelRef, run: Run) -> NeuralModel:
    direction = run.direction
    if is_pretrained(init):
        if run.directions:
            raise DragomanError(f"{init} is fine-tuned for one direction at a time. Leave out --directions.")
        family = open_family(init.path)
        parent, knows = convert(family, direction, pretokenized=run.pretokenized), family.knows(direction)
    else:
        parent = read_neural_model(init.path)
        earlier = parent.manifest.run
        if earlier.pretokenized != run.pretokenized:
            verb = "was" if earlier.pretokenized else "was not"
            raise DragomanError(f"{init} {verb} trained with --pretokenized. Fine-tune it the same way.")
        knows = any(map(direction.matches, earlier.offered))
        _require_tags(parent.pipeline, run, str(init))
        parent = dataclasses.replace(parent, pipeline=pipeline_towards(parent.pipeline, direction))
    if not knows:
        logger.warning(f"{init} does not translate {direction}, so it has that to learn from this corpus alone.")
    return parent


def _require_tags(pipeline: Pipeline, run: Run, lender: str) -> None:
    is_tagged = isinstance(pipeline, BpePipeline) and pipeline.subwords.by_language
    if not is_tagged and len({direction.target for direction in run.trained}) > 1:
        raise DragomanError(f"{lender} has no tags for target languages. Give one that was trained with --directions.")


def _new_model(
    manifest: NeuralManifest, pipeline: Pipeline, encoded: list[Encoded], development: list[Pair]
) -> NeuralModel:
    if manifest.architecture != "transformer":  # only its steps are quick enough for a shortlist to matter
        return NeuralModel(manifest, pipeline, build_network(manifest, pipeline))
    held_out = encode_pairs(pipeline, sample(development, _PAIRS_TO_SIZE_A_SHORTLIST))
    tokens, shortlist = (len(pipeline.source_vocabulary), pipeline.target_tokens), None
    if not manifest.run.directions:  # one list would have to serve them all
        sources, targets = (Ragged.join([own.sample[side] for own in encoded]) for side in (0, 1))
        shortlist = Shortlist.learn((sources, targets), held_out, tokens, always=max(SPECIALS, pipeline.slot_ids.stop))
    manifest = manifest.model_copy(update={"has_shortlist": shortlist is not None})
    return NeuralModel(manifest, pipeline, build_network(manifest, pipeline), shortlist)


def _with_dictionary(
    model: NeuralModel, pairs: Sequence[Pair], inherited: dict[str, str], budget: Budget, machine: Machine
) -> NeuralModel:
    if model.manifest.settings.units != "words" or not isinstance(pipeline := model.pipeline, BpePipeline):
        return model
    words = [(pipeline.words(source), pipeline.words(target)) for source, target in sample(pairs, PAIRS_AT_ONCE)]
    budget = budget.portion(_SHARE_FOR_A_DICTIONARY)
    learnt = learn_dictionary(words, seed=model.manifest.run.seed, threads=machine.threads, budget=budget)
    return dataclasses.replace(model, dictionary=inherited | learnt)


def _habits(encoded: list[Encoded]) -> CorpusStatistics:
    """Of the real pairs, in the direction that asks the most of search."""
    longest, ratio, doubles = 24, 0.0, set[int]()
    for own in (own for own in encoded if own.part.kind == "real"):
        (sources, targets), prompt = own.sample, len(own.pipeline.prompt_ids)
        repeats = targets.values[1:] == targets.values[:-1]
        repeats[targets.offsets[1:-1] - 1] = False  # across two sentences
        tokens, counts = np.unique(targets.values[1:][repeats], return_counts=True)
        doubles.update(tokens[counts > 1].tolist())  # once may be a slip of the pen
        # A network drops words from a sentence much longer than those that it learnt from.
        longest = max(longest, int(min(1.25 * np.quantile(sources.lengths, 0.995), 256)))
        ratio = max(ratio, len(targets.values) / max(len(sources.values) - prompt * len(sources), 1))
    return CorpusStatistics(longest_source=longest, length_ratio=ratio, doubles=sorted(doubles))
