"""The training of a neural translator, from clean pairs to a model folder."""

import logging
import math
import shutil
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair
from dragoman.core.errors import DragomanError
from dragoman.core.spool import sample
from dragoman.data.dataset import MAX_VALIDATION_PAIRS, Dataset
from dragoman.engines.base import TrainingJob
from dragoman.engines.neural.examples import EncodedPart, Mixture, as_examples, encode_pairs, join_examples
from dragoman.engines.neural.folder import (
    NeuralManifest,
    pipeline_for_direction,
    read_neural_manifest,
    write_all_but_weights,
)
from dragoman.engines.neural.initialization import initialize_from_parent, initialize_from_scratch, subsample_parts
from dragoman.engines.neural.mixture import plan_parts, plan_zero_shot_parts
from dragoman.engines.neural.model import NeuralModel, read_neural_model
from dragoman.engines.neural.recipe import count_multiply_adds
from dragoman.engines.neural.sessions.options import InferenceOptions
from dragoman.engines.neural.stored import read_stored_model
from dragoman.engines.neural.translator import NeuralTranslator
from dragoman.formats.languages import Direction
from dragoman.models.adaptation import AdaptedNetwork
from dragoman.models.encoder_decoder import EncoderDecoder
from dragoman.models.settings import Architecture
from dragoman.models.translators import build_translator
from dragoman.nn.tensor_files import save_tensors
from dragoman.runtime.cluster import count_processes, share_job
from dragoman.runtime.hardware import Hardware
from dragoman.runtime.machine import Machine, measure_machine, open_device
from dragoman.store.layout import ENCODED, NETWORK_WEIGHTS
from dragoman.store.manifest import BaseRun, Run
from dragoman.training import trainer
from dragoman.training.batches import Examples, count_labels
from dragoman.training.process_group import ProcessGroup
from dragoman.training.progress import CHECKPOINT
from dragoman.training.risk import MinimumRisk
from dragoman.training.settings import TrainingSettings
from dragoman.training.trainer import TrainingTask
from dragoman.translators.quality import report_quality, seconds_for_report

logger = logging.getLogger(__name__)

_TITLES = {"transformer": "Transformer", "rnn": "Recurrent network", "dynconv": "Dynamic convolutions"}
_VALIDATION_SHARE = 0.01  # of the time, for each validation
_MIN_VALIDATION_PAIRS = 200
_SAVE_SECONDS_PER_PARAMETER = 6e-8
_SECONDS_WORTH_OPTIMIZING = 3.0


class _WorkerJob(BaseModel):
    """What a worker needs in order to build the network that rank 0 trains."""

    manifest: NeuralManifest
    vocabulary_sizes: tuple[int, int]
    corpus_tokens: list[int]


def train_network(job: TrainingJob) -> None:
    """Train the job's network, and end with its scores on the development pairs if those are wanted."""
    run = job.run
    machine = measure_machine(job.hardware, given_precision(run))
    report_seconds = min(0.01 * job.budget.seconds, 10) if job.budget.seconds is not None else 1.5
    manifest = fit_network(job, machine, report_seconds if job.reports_quality else 0)
    if not job.reports_quality:
        return
    # A short run has no time to compile the kernels for inference, and a pretrained network is too slow without them.
    is_pretrained = bool(manifest.family)
    optimizes = report_seconds >= _SECONDS_WORTH_OPTIMIZING or (is_pretrained and not job.budget.is_timed)
    if is_pretrained and not optimizes:
        return
    seconds = report_seconds if job.budget.is_timed else seconds_for_report(job.budget)
    for direction, pairs in _development_by_direction(run, job.data).items():
        model = read_stored_model(job.folder, direction.source, direction.target)
        inference = InferenceOptions("auto" if optimizes else None, device=str(machine.device))
        translator = NeuralTranslator(model, inference, threads=machine.threads)
        translator.warm_up()
        label = f"{direction.code}: " if run.directions else ""
        report_quality(translator, job.folder, pairs, Budget(seconds / len(run.trained)), label)


def fit_network(job: TrainingJob, machine: Machine, spare_seconds: float = 0) -> NeuralManifest:
    """Train in the job's folder, or go on with the training that is there. It ends `spare_seconds` early."""
    folder = job.folder
    machine = machine.in_group(count_processes())
    model, encoded_parts = _resume(job) if has_training_begun(folder) else _begin(job, machine)
    settings = model.manifest.settings
    network = model.network
    parameters = sum(weight.numel() for weight in network.parameters())
    processes = f" in {machine.processes} processes" if machine.processes > 1 else ""
    logger.info(
        f"{_TITLES[model.manifest.architecture]}: {settings.encoder_layers}+{settings.decoder_layers} layers, "
        f"width {settings.width}, {len(model.pipeline.target_vocabulary):,} {settings.units}, "
        f"{parameters / 1e6:.1f}M parameters; {settings.precision} on {machine.device}{processes}."
    )
    development, validation_seconds = _affordable_development(model, job, machine)
    budget = reserve_closing_time(job.budget, spare_seconds, validation_seconds, parameters)

    zero_shot = plan_zero_shot_parts(job.data, [encoded.part for encoded in encoded_parts], settings.bridge_share)
    encoded_parts += (EncodedPart(model.pipeline, part) for part in zero_shot)
    mixture = Mixture(encoded_parts, settings, job.run.seed, folder)
    corpus_tokens = mixture.target_tokens() if settings.lora_rank else []
    trained = _prepare_for_training(network, model.manifest, corpus_tokens, machine.device)

    def keep(weights: Mapping[str, Tensor], summary: dict[str, Any]) -> None:
        renamed = {name.removeprefix("translator."): tensor for name, tensor in weights.items()}
        save_tensors(folder / NETWORK_WEIGHTS, renamed, summary)

    task = TrainingTask(
        trained,
        mixture,
        development,
        keep,
        folder,
        is_trained=bool(settings.lora_rank),
        slices=mixture.slices,
        until=job.until,
    )
    fit = partial(trainer.fit, settings=settings, budget=budget, seed=job.run.seed, threads=machine.threads)
    if settings.risk_samples:
        fit(_for_minimum_risk(task, model))
    else:
        sizes = len(model.pipeline.target_vocabulary), model.pipeline.target_tokens
        worker_job = _WorkerJob(manifest=model.manifest, vocabulary_sizes=sizes, corpus_tokens=corpus_tokens)
        with share_job(model.manifest.architecture, worker_job.model_dump_json().encode()) as group:
            fit(task, group=group)
    return model.manifest


def fit_as_worker(group: ProcessGroup, job: bytes, hardware: Hardware) -> None:
    """Take a worker's part in the `fit_network` that rank 0 has begun."""
    worker_job = _WorkerJob.model_validate_json(job)
    manifest = worker_job.manifest
    network = build_translator(manifest.architecture, manifest.settings, *worker_job.vocabulary_sizes, manifest.dialect)
    trained = _prepare_for_training(network, manifest, worker_job.corpus_tokens, open_device(hardware))
    trainer.fit_as_worker(trained, manifest.settings, seed=manifest.run.seed, threads=hardware.threads, group=group)


def given_precision(run: BaseRun) -> str | None:
    """Return the precision of training that the user set, if any."""
    settings = run.settings(TrainingSettings)
    return settings.precision if settings.is_set("precision") else None


def reserve_closing_time(budget: Budget, reporting: float = 0, validating: float = 0, parameters: int = 0) -> Budget:
    """Take from `budget` the seconds that the last validation, the last checkpoint and the report need."""
    return budget.less(reporting + max(1.5, validating + parameters * _SAVE_SECONDS_PER_PARAMETER))


def has_training_begun(folder: Path) -> bool:
    """Tell whether a network's training has stored anything in `folder`."""
    return (folder / CHECKPOINT).exists() or (folder / NETWORK_WEIGHTS).exists()


def require_checkpoint(folder: Path) -> None:
    """Refuse a folder that has a network's weights, but no checkpoint to go on from."""
    if has_training_begun(folder) and not (folder / CHECKPOINT).exists():
        raise DragomanError(f"{folder} holds a model, but no {CHECKPOINT} to resume from. Give -o a new folder.")


def _begin(job: TrainingJob, machine: Machine) -> tuple[NeuralModel, list[EncodedPart]]:
    """Initialise a model, and write all of its folder but the weights."""
    arguments = job.run, plan_parts(job.run, job.data), job.data.development, job.budget, machine
    if job.plan.init:
        model, encoded_parts = initialize_from_parent(job.plan.init, *arguments)
    else:
        model, encoded_parts = initialize_from_scratch(cast(Architecture, job.plan.kind.architecture), *arguments)
    shutil.rmtree(job.folder / ENCODED, ignore_errors=True)  # left by a run that stopped before its first checkpoint
    write_all_but_weights(job.folder, model.manifest, model.pipeline, model.shortlist, model.dictionary)
    return model, encoded_parts


def _resume(job: TrainingJob) -> tuple[NeuralModel, list[EncodedPart]]:
    """Read the folder's model without its weights, which the trainer takes from the checkpoint."""
    job.run.require_same(read_neural_manifest(job.folder).run, job.folder)
    require_checkpoint(job.folder)
    model = read_neural_model(job.folder, weights=False)
    parts = subsample_parts(plan_parts(job.run, job.data), model.manifest.most_pairs or model.manifest.training_pairs)
    return model, [EncodedPart(model.pipeline, part) for part in parts]


def _prepare_for_training(
    network: EncoderDecoder, manifest: NeuralManifest, corpus_tokens: list[int], device: torch.device
) -> nn.Module:
    """Return the module to train: `network` itself, or low-rank updates to it."""
    settings = manifest.settings
    for table in network.to(device).tables:
        table.requires_grad_(not settings.freeze_embeddings)
    if settings.lora_rank:
        return AdaptedNetwork(network, settings.lora_rank, corpus_tokens, manifest.run.seed)
    return network


def _for_minimum_risk(task: TrainingTask, model: NeuralModel) -> TrainingTask:
    """Turn a task into minimum risk training (Shen et al. 2016)."""
    settings = model.manifest.settings
    inner_ids = np.array(model.pipeline.inner_ids)
    network = MinimumRisk(model.network, settings.risk_samples, settings.risk_sharpness, inner_ids)
    return replace(task, network=network, selects_by_loss=True, is_trained=True)


def _development_by_direction(run: Run, data: Dataset) -> dict[Direction, list[Pair]]:
    """With a pivot, the other directions are only a means, and are not validated."""
    others = {} if run.via else {direction: dataset.development for direction, dataset in data.others.items()}
    return {run.direction: data.development} | others


def _affordable_development(model: NeuralModel, job: TrainingJob, machine: Machine) -> tuple[Examples, float]:
    """Return as many pairs as a validation has time for, alike from each direction, and about how long it takes."""
    development = _development_by_direction(job.run, job.data)

    def encode(count: int) -> Examples:
        parts = []
        for direction, pairs in development.items():
            pipeline = pipeline_for_direction(model.pipeline, direction)
            sampled = sample(pairs, math.ceil(count / len(development)))
            parts.append(as_examples(pipeline, encode_pairs(pipeline, sampled)))
        return join_examples(parts)

    examples = encode(MAX_VALIDATION_PAIRS)
    pair_count = len(examples[0])
    operations_per_pair = 2 * count_multiply_adds(model) * count_labels(examples) / pair_count
    seconds_per_pair = operations_per_pair / machine.speed * machine.processes
    seconds_per_pair *= max(3 * model.manifest.settings.risk_samples, 1)  # each is drawn a token at a time, then scored
    if job.budget.seconds is not None:
        affordable = max(int(_VALIDATION_SHARE * job.budget.seconds / seconds_per_pair), _MIN_VALIDATION_PAIRS)
        if affordable < pair_count:
            examples = encode(affordable)
    return examples, seconds_per_pair * len(examples[0])
