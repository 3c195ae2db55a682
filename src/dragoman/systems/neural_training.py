"""From clean pairs to a model folder with a neural translator in it."""

import dataclasses
import logging
import math
import shutil
import time
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.core.spool import sample
from dragoman.core.translator import Translator
from dragoman.formats.languages import Direction
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.models.translators import Architecture, build_translator
from dragoman.nn.hardware import choose_device
from dragoman.nn.tensor_files import load_tensors, save_tensors
from dragoman.systems import cluster
from dragoman.systems.beginning import begin_from_model, begin_from_nothing, parts_in_reach
from dragoman.systems.data import MOST_VALIDATED, Data
from dragoman.systems.engine import Tuning
from dragoman.systems.examples import Encoded, Mixture, as_examples, encode_pairs, join_examples
from dragoman.systems.folder import ENCODED, Run
from dragoman.systems.hardware import Hardware
from dragoman.systems.mixture import plan_parts
from dragoman.systems.model import Model, read_model
from dragoman.systems.neural import NeuralTranslator
from dragoman.systems.neural_folder import WEIGHTS, Manifest, pipeline_towards, read_manifest, write_all_but_weights
from dragoman.systems.quality import report_quality
from dragoman.systems.recipe import Machine, count_products
from dragoman.systems.synthetic.bridges import HALFWAY, Bridges
from dragoman.training import trainer
from dragoman.training.batches import Examples, count_labels
from dragoman.training.risk import MinimumRisk
from dragoman.training.team import Team
from dragoman.training.trainer import CHECKPOINT, Task

logger = logging.getLogger(__name__)

_TITLES = {"transformer": "Transformer", "rnn": "Recurrent network", "dynconv": "Dynamic convolutions"}
_SHARE_FOR_A_VALIDATION, _FEWEST_VALIDATED = 0.01, 200
_SECONDS_TO_STORE_A_WEIGHT = 6e-8
_SECONDS_WORTH_TUNING = 3.0
_SHARE_FOR_BRIDGES = 0.05


class _Job(BaseModel):
    """What a follower needs, to build the network that the leader trains."""

    manifest: Manifest
    tokens: tuple[int, int]


def train_network(
    folder: Path, architecture: Architecture, run: Run, data: Data, budget: Budget, machine: Machine, init: Path | None
) -> Translator:
    """Train in `folder`, from nothing or from the model `init`; or go on with the training that is there."""
    closing_seconds = min(0.01 * budget.seconds, 10) if budget.seconds else 1.5
    model = fit_network(folder, architecture, run, data, budget, machine, init, closing_seconds)
    translator = NeuralTranslator(model, Tuning(), threads=machine.threads)
    # A short run has no time to compile the tuned path, and a pretrained network is too slow without it.
    is_tuned = closing_seconds >= _SECONDS_WORTH_TUNING or bool(model.manifest.family and not budget.seconds)
    if run.directions:
        for direction, pairs in _development_of(run, data).items():
            (own := read_model(folder, direction.source, direction.target)).network.to(machine.device)
            scored = NeuralTranslator(own, Tuning() if is_tuned else None, threads=machine.threads)
            scored.warm_up()
            report_quality(scored, pairs, closing_seconds / len(run.directions), f"{direction.code}: ")
    elif is_tuned:
        translator.warm_up()
        report_quality(translator, data.development, closing_seconds)
    elif not model.manifest.family:
        report_quality(NeuralTranslator(model, None, threads=machine.threads), data.development, closing_seconds)
    return translator


def fit_network(
    folder: Path,
    architecture: Architecture,
    run: Run,
    data: Data,
    budget: Budget,
    machine: Machine,
    init: Path | None = None,
    spare_seconds: float = 0,
) -> Model:
    machine, parts = machine.in_team(cluster.count_processes()), plan_parts(run, data)
    if is_begun(folder):
        run.require_same(read_manifest(folder).run, folder)
        require_checkpoint(folder)
        model = read_model(folder, weights=False)
        parts = parts_in_reach(parts, model.manifest.most_pairs or model.manifest.training_pairs)
        encoded = [Encoded(model.pipeline, part) for part in parts]
    else:
        begin = partial(begin_from_nothing, architecture) if init is None else partial(begin_from_model, init)
        model, encoded = begin(run, parts, data.development, budget, machine)
        shutil.rmtree(folder / ENCODED, ignore_errors=True)  # of a beginning that came to nothing
        write_all_but_weights(folder, model.manifest, model.pipeline, model.shortlist, model.dictionary)

    settings, network = model.manifest.settings, _for_training(model.network, model.manifest, machine.device)
    parameters = sum(weight.numel() for weight in network.parameters())
    logger.info(
        f"{_TITLES[architecture]}: {settings.encoder_layers}+{settings.decoder_layers} layers, width {settings.width}, "
        f"{len(model.pipeline.target_vocabulary):,} {settings.units}, {parameters / 1e6:.1f}M parameters; "
        f"{settings.precision} on {machine.device}{f' in {machine.processes} processes' * (machine.processes > 1)}."
    )
    development, validating_seconds = _affordable_development(model, _development_of(run, data), budget, machine)
    budget = less_closing_time(budget, spare_seconds, validating_seconds, parameters)

    def fit_until(share: float, budget: Budget) -> None:
        mixture, keep = Mixture(encoded, settings, run.seed, folder), partial(save_tensors, folder / WEIGHTS)
        task = Task(network, mixture, development, keep, folder, slices=mixture.slices, until=share)
        _fit(task, model, budget, machine)

    if bridges := Bridges(folder, run, [own.part for own in encoded], settings):
        if not bridges.are_written():
            fit_until(HALFWAY, budget)
            budget = dataclasses.replace(budget, started=time.monotonic())  # the checkpoint has the time so far
            seconds = _SHARE_FOR_BRIDGES * (budget.seconds or math.inf)
            bridges.write(seconds, Hardware(machine.threads, str(machine.device)))
        encoded += (Encoded(model.pipeline, part) for part in bridges.parts())
    fit_until(1, budget)
    load_tensors(folder / WEIGHTS, network.state_dict())
    return model


def follow(team: Team, job: bytes, hardware: Hardware) -> None:
    """Take a follower's part in the `_fit` that the leader has begun."""
    asked = _Job.model_validate_json(job)
    manifest, tokens = asked.manifest, asked.tokens
    network = build_translator(manifest.architecture, manifest.settings, *tokens, manifest.dialect)
    network = _for_training(network, manifest, choose_device(hardware.device))
    threads = hardware.threads or torch.get_num_threads()
    trainer.follow(network, manifest.settings, seed=manifest.run.seed, threads=threads, team=team)


def less_closing_time(budget: Budget, reporting: float, validating: float, parameters: int) -> Budget:
    """The last validation, the last checkpoint and the report need their seconds as well."""
    if not budget.seconds:
        return budget
    spare = reporting + max(1.5, validating + parameters * _SECONDS_TO_STORE_A_WEIGHT)
    return dataclasses.replace(budget, seconds=max(budget.seconds - spare, 0.001))


def is_begun(folder: Path) -> bool:
    return (folder / CHECKPOINT).exists() or (folder / WEIGHTS).exists()


def require_checkpoint(folder: Path) -> None:
    if is_begun(folder) and not (folder / CHECKPOINT).exists():
        raise DragomanError(f"{folder} holds a model, but no {CHECKPOINT} to resume from. Give -o a new folder.")


def _fit(task: Task, model: Model, budget: Budget, machine: Machine) -> None:
    manifest, pipeline = model.manifest, model.pipeline
    fit = partial(
        trainer.fit, settings=manifest.settings, budget=budget, seed=manifest.run.seed, threads=machine.threads
    )
    if manifest.settings.risk_samples:
        fit(_for_minimum_risk(task, model))
        return
    job = _Job(manifest=manifest, tokens=(len(pipeline.target_vocabulary), pipeline.target_tokens))
    with cluster.engage("fit", job.model_dump_json().encode()) as team:
        fit(task, team=team)


def _for_training(network: EncoderDecoder, manifest: Manifest, device: torch.device) -> EncoderDecoder:
    for table in network.to(device).tables:
        table.requires_grad_(not manifest.settings.freeze_embeddings)
    return network


def _for_minimum_risk(task: Task, model: Model) -> Task:
    settings, inner_ids = model.manifest.settings, np.array(model.pipeline.inner_ids)

    def keep(weights: Mapping[str, Tensor], summary: dict[str, Any]) -> None:
        task.keep({name.removeprefix("translator."): tensor for name, tensor in weights.items()}, summary)

    network = MinimumRisk(model.network, settings.risk_samples, settings.risk_sharpness, inner_ids)
    return dataclasses.replace(task, network=network, keep=keep, for_probabilities=True, is_trained=True)


def _development_of(run: Run, data: Data) -> dict[Direction, list[Pair]]:
    """With a pivot, the other directions are only a means."""
    others = {} if run.via else {direction: own.development for direction, own in data.others.items()}
    return {run.direction: data.development} | others


def _affordable_development(
    model: Model, development: dict[Direction, list[Pair]], budget: Budget, machine: Machine
) -> tuple[Examples, float]:
    """As many pairs as a validation has time for, alike from each direction, and about how long it will take."""

    def encode(count: int) -> Examples:
        pipelines = {one: pipeline_towards(model.pipeline, one) for one in development}
        sampled = {one: sample(pairs, math.ceil(count / len(development))) for one, pairs in development.items()}
        return join_examples([as_examples(own, encode_pairs(own, sampled[one])) for one, own in pipelines.items()])

    pairs = len((examples := encode(MOST_VALIDATED))[0])
    seconds_a_pair = 2 * count_products(model) * count_labels(examples) / pairs / machine.speed * machine.processes
    seconds_a_pair *= max(3 * model.manifest.settings.risk_samples, 1)  # each is drawn a token at a time, then scored
    if budget.seconds:
        affordable = max(int(_SHARE_FOR_A_VALIDATION * budget.seconds / seconds_a_pair), _FEWEST_VALIDATED)
        if affordable < pairs:
            examples = encode(affordable)
    return examples, seconds_a_pair * len(examples[0])
