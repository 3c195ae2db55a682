"""Training from end to end, for any engine: check the run, prepare the data, run the stages, and train."""

import re
from collections.abc import Sequence
from copy import copy
from dataclasses import astuple, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError, require
from dragoman.core.files import write_lines
from dragoman.data.corpora import CorpusPaths
from dragoman.data.dataset import list_dropped
from dragoman.data.settings import CleaningSettings, SyntheticSettings
from dragoman.data.spelling import unify_spelling
from dragoman.engines.base import TrainingJob, TrainingPlan, TrainingSpec
from dragoman.engines.phrase.scarcity import is_scarce
from dragoman.engines.registry import KINDS, require_kind
from dragoman.formats.languages import Direction, parse_directions
from dragoman.runtime.cluster import join_group
from dragoman.runtime.hardware import Hardware
from dragoman.stages import backtranslation
from dragoman.stages.synthetic import SyntheticData
from dragoman.stages.zero_shot import add_zero_shot_pairs
from dragoman.store.layout import DROPPED, MANIFEST
from dragoman.store.locks import claim
from dragoman.store.manifest import Header, Run, read_header
from dragoman.workflows.auto import begin_from_base, has_time_for_synthetic_pairs, plan_reverse_model, revise_plan
from dragoman.workflows.memory import inherit_learnt, store_memory, with_learnt_pairs

_FIRST_FORMAT_WITHOUT_DUPLICATES = 6
_FIRST_FORMAT_WITH_RESPELLING = 9
_FILE_SAFE_LABEL = re.compile(r"[^/\\\0]{1,64}")


def join_cluster(hardware: Hardware) -> Hardware:
    """Under `torchrun`, return only in rank 0. The other processes train and translate for it until it ends."""

    def work(kind: str, group: Any, job: bytes, hardware: Hardware) -> None:
        if kind == backtranslation.JOB_KIND:
            backtranslation.translate_as_worker(group, job, hardware)
        else:
            KINDS[kind].engine.train_as_worker(group, job, hardware)

    return join_group(hardware, work)


def choose_directions(
    source: str | None, target: str | None, listed: str | Sequence[str], via: str | None, *, transliterates: bool
) -> list[Direction]:
    """List the directions to train. The first is the one that the model translates unless it is told another."""
    directions = parse_directions(listed)
    if source is None or target is None:
        if source or target or via or not directions:
            raise DragomanError("Name the languages with both --from and --to, or with --directions.")
        return directions
    require(source.casefold() != target.casefold(), "--from and --to must be different languages.")
    matching = [direction for direction in directions if Direction(source, target).matches(direction)]
    if directions and not matching:
        raise DragomanError(f"--directions lacks {source}:{target}. Add it, or leave out --from and --to.")
    default = matching[0] if matching else Direction(source, target)
    if via and via.casefold() in (source.casefold(), target.casefold()):
        raise DragomanError("--via must be a third language.")
    # Written in the target's script, the pivot shares its subwords, and its pairs with the source are worth learning.
    related = [Direction(default.source, via)] if via and transliterates else []
    return list(dict.fromkeys([default, *directions, *related]))


def run_training(
    folder: Path, plan: TrainingPlan, run: Run, paths: CorpusPaths, budget: Budget, hardware: Hardware
) -> None:
    """Train into `folder`, or resume the run that is there. Whatever is refused, is refused before any write."""
    engine = plan.kind.engine
    spec = engine.training_spec(plan)
    _validate(run, paths, spec)
    engine.validate(plan, run, hardware)
    corpora = paths.read(run)
    if read_header(folder):
        require_kind(folder, "Give -o a new folder.", plan.kind.architecture)
    with claim(folder):
        # A run that stopped before it had stored anything, such as one that diverged, may be begun otherwise.
        holds_work = any(any(folder.glob(pattern)) for pattern in ("weights.*", "checkpoint.*", f"*/{MANIFEST}"))
        begun = read_header(folder) if holds_work else None
        if begun and begun.run:
            run = run.model_copy(update={"text_version": begun.run.text_version})
            if run.init and set(run.protect) <= set(begun.run.protect):  # its parent, which gave those, may be gone
                run = run.model_copy(update={"protect": begun.run.protect})
            if plan.seeks_base:  # a run keeps its base, or its lack of one
                run = run.model_copy(update={"init": begun.run.init})
        as_read = list(map(copy, corpora.training.get(run.direction, ())))  # cleaning replaces their pairs
        cleaned = corpora.prepare(run, _cleaning_settings(run, begun))
        if not begun:
            inherit_learnt(plan, run, folder)
        data = with_learnt_pairs(cleaned, run, folder)
        run = run.model_copy(update={"corpus": data.digest()})
        if begun and begun.run:
            run.require_same(begun.run, folder)
            engine.require_resumable(folder, budget)
        elif any(corpus.skipped for corpus in corpora.corpora):
            write_lines(folder / DROPPED, list_dropped(corpora.corpora))
        del corpora

        job = TrainingJob(folder, plan, run, data, budget, hardware)
        if not begun:
            job = begin_from_base(job)
            store_memory(replace(job, data=cleaned), as_read)  # without the learnt pairs, which can be taken back
        del as_read
        if _respells(job, begun):
            job = replace(job, data=replace(data, training=unify_spelling(data.training, data.development)))
        backtranslates = data.mono and spec.takes_synthetic_pairs and has_time_for_synthetic_pairs(job)
        if run.via or backtranslates:
            rounds = run.settings(SyntheticSettings).synthetic_rounds if backtranslates else 0
            job = SyntheticData(job, rounds, partial(plan_reverse_model, job)).make()
        job = add_zero_shot_pairs(replace(job, plan=revise_plan(job)))
        job.plan.kind.engine.train(job)


def _cleaning_settings(run: Run, begun: Header | None) -> CleaningSettings:
    """Return the settings that clean the corpus as the release that began the run did."""
    settings = run.settings(CleaningSettings)
    if run.text_version == 1:
        settings = settings.model_copy(update={"filter_pairs": False})
    if begun and begun.dragoman_format < _FIRST_FORMAT_WITHOUT_DUPLICATES:
        settings = settings.model_copy(update={"keep_duplicates": True})
    return settings


def _respells(job: TrainingJob, begun: Header | None) -> bool:
    """Tell whether to look for several orthographies. A run that an earlier release began goes on without that."""
    respell = job.run.settings(CleaningSettings).respell
    if respell is not None:
        return respell
    is_recent = not begun or begun.dragoman_format >= _FIRST_FORMAT_WITH_RESPELLING
    return is_recent and job.plan.requested == "auto" and is_scarce(job.data.training)


def _validate(run: Run, paths: CorpusPaths, spec: TrainingSpec) -> None:
    """Refuse now what cannot work, and not after the stages that come first."""
    synthetic = run.settings(SyntheticSettings)
    if synthetic.synthetic_search == "sample" and synthetic.synthetic_arch == "phrase":
        raise DragomanError("Phrases cannot be sampled. Leave out synthetic_arch=phrase.")
    for name in ("synthetic_rounds", "copy_mono"):
        require(paths.mono or name not in run.overrides, f"`{name}` needs text to work on. Add --mono.")
    expansion = run.overrides.get("expansion")
    require(paths.source_mono or not expansion, "`expansion` needs text in the source language. Add --source-mono.")
    expands = spec.takes_source_mono and expansion is not False
    if paths.source_mono and synthetic.synthetic_rounds == 1 and not expands:
        raise DragomanError(
            "--source-mono is for expanding a phrase table, or for further rounds. Add --set synthetic_rounds=2."
        )
    if paths.synthetic and not spec.takes_synthetic_pairs:
        raise DragomanError("--synthetic is for networks. Give a phrase-based model those pairs as a corpus.")
    if (paths.mono or paths.synthetic) and run.directions and not paths.unnamed:
        raise DragomanError("--mono and --synthetic are for one of the directions. Name it with --from and --to.")
    languages = [run.via or run.source, *chain.from_iterable(map(astuple, run.trained))]
    if (run.directions or run.via or paths.mono) and not all(map(_FILE_SAFE_LABEL.fullmatch, languages)):
        raise DragomanError("A language's name must be fit for a file's. Use a code, such as pt-BR.")
