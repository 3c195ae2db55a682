"""Training and tuning translators, and making synthetic corpora for them."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

from dragoman.api.arguments import (
    PRECISIONS,
    CorpusArgument,
    PathsArgument,
    as_corpora,
    as_names,
    as_paths,
    as_patterns,
    read_named_corpora,
    require_choice,
    require_seed,
    start_budget,
)
from dragoman.core.corpus import StrPath
from dragoman.core.errors import require
from dragoman.core.files import require_new_folder
from dragoman.core.search_methods import Sampling
from dragoman.core.translator import Translator
from dragoman.data.corpora import CorpusPaths
from dragoman.engines.base import LoadOptions, NeuralOptions, TuningJob
from dragoman.engines.registry import KINDS, resolve
from dragoman.loading.loader import with_memories
from dragoman.runtime.hardware import Hardware
from dragoman.runtime.overrides import Overrides
from dragoman.stages.backtranslation import ReverseModel
from dragoman.stages.corpus_files import backtranslate_files
from dragoman.store.manifest import TEXT_VERSION, Run
from dragoman.tuning.metric import MetricName
from dragoman.workflows.auto import Request, plan_training
from dragoman.workflows.training import choose_directions, join_cluster, run_training


def train(
    corpus: CorpusArgument,
    *,
    source: str | None = None,
    target: str | None = None,
    output: StrPath,
    dev: CorpusArgument | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    arch: str = "auto",
    pretokenized: bool = False,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int = 1,
    threads: int | None = None,
    device: str | None = None,
    encoding: str | None = None,
    init: StrPath | None = None,
    mono: PathsArgument = None,
    source_mono: PathsArgument = None,
    synthetic: CorpusArgument | None = None,
    directions: str | Sequence[str] = (),
    via: str | None = None,
    protect: str | Sequence[str] = (),
    metric: str | None = None,
) -> Translator:
    """Train a translator into the folder `output`, or resume the training that is there, and return it.

    A corpus is a file, a folder, the prefix of two files, or a tuple of the two files; a list gives several.
    Training takes `minutes` of wall time, or `steps` updates, or with neither goes on until it converges.
    `arch="auto"` trains a network and phrases, joins them with a memory of the pairs, and keeps what does best.
    With `arch="phrase"` a step is a round of tuning, and either is only an upper limit.
    `settings` override those in the TOML file `config`, and both override what would be chosen.
    `init` is a model to fine-tune: one of ours, or a pretrained one. "auto" downloads a pretrained one if there is one
    for the languages, as `arch="auto"` does by default on raw text, and "none" never uses the network.
    `mono` is text in the target language, for back-translation and the language models.
    `source_mono` is text in the source language, to expand a phrase table and for further rounds of back-translation.
    `synthetic` is a corpus that has been back-translated already.
    `directions`, such as "en:de,de:en", are trained as one model. It translates `source` to `target` by default.
    `via` is a language that the corpora pair with the source and with the target, to make more pairs through.
    `protect` are regular expressions for what must be copied and not translated. The model keeps them.
    `metric` is what weights are tuned for: "bleu", "chrf" or "both". By default the corpus decides.
    Under `torchrun` only rank 0 returns. The other processes work for it until it ends, and then exit.
    """
    budget = start_budget(minutes, steps)
    require_choice("--arch", arch, ["auto", *(name for name, kind in KINDS.items() if kind.translates)])
    require_seed(seed)
    hardware = join_cluster(Hardware.choose(threads, device))
    folder = Path(output)
    overrides = Overrides(_with_metric(settings, metric), Path(config) if config else None)
    transliterates = overrides.values.get("transliteration", "none") != "none"
    trained = choose_directions(source, target, directions, via, transliterates=transliterates)
    require(as_corpora(corpus), "There is nothing to train on. Name a corpus, or two files with --pair.")

    keyword = init if isinstance(init, str) and init in ("auto", "none") else None
    parent = None if init is None or keyword else resolve(init)
    request = Request(arch, parent, keyword, overrides.values, budget, trained, pretokenized, via)
    plan = plan_training(request, folder)
    spec = plan.kind.engine.training_spec(plan)
    require(parent is None or spec.takes_init, f"--init is for neural models. Train --arch {arch} on all the text.")
    require(
        len(trained) == 1 or spec.takes_several_directions, f"--arch {arch} has one direction. Use a network for more."
    )
    require(
        metric is None or "metric" in spec.settings.model_fields,
        "--metric is for the weights of a log-linear model, and a network by itself has none. Leave it out.",
    )
    inherited_patterns = plan.init.run.protect if plan.init and plan.init.run else []
    run = Run(
        source=trained[0].source,
        target=trained[0].target,
        pretokenized=pretokenized,
        seed=seed,
        overrides=overrides.parse(spec.settings, spec.foreign_settings).model_dump(exclude_unset=True),
        init=parent.path.resolve().name if parent else None,
        directions=[direction.code for direction in trained] if len(trained) > 1 else [],
        via=via,
        protect=list(dict.fromkeys([*inherited_patterns, *as_patterns(protect)])),
        text_version=TEXT_VERSION,
    )
    paths = CorpusPaths(
        as_corpora(corpus),
        as_corpora(dev),
        as_corpora(synthetic),
        as_paths(mono),
        as_paths(source_mono),
        encoding,
        unnamed=trained[0] if source else None,
    )
    run_training(folder, plan, run, paths, budget, hardware)
    model = resolve(folder)
    return with_memories(model, model.engine.load(model, LoadOptions(hardware)))


def tune(
    model: StrPath,
    corpus: CorpusArgument,
    *,
    output: StrPath | None = None,
    with_models: Sequence[StrPath] = (),
    source: str | None = None,
    target: str | None = None,
    minutes: float | None = None,
    steps: int | None = None,
    settings: Mapping[str, Any] | None = None,
    metric: str | None = None,
    seed: int = 1,
    threads: int | None = None,
    device: str | None = None,
    encoding: str | None = None,
) -> None:
    """Fit the log-linear weights of a model to the pairs of `corpus`, for its own metric or for `metric`.

    The model is phrase-based, a hybrid, a guided network, or a network that is joined to `with_models`. It is changed
    in place, unless `output` names a new folder for a tuned copy. `steps` is the most rounds of translating the pairs.
    """
    budget = start_budget(minutes, steps)
    require_seed(seed)
    members = list(map(resolve, as_names(with_models)))
    options = LoadOptions(Hardware.choose(threads, device), source, target, neural=NeuralOptions(members))
    copy = None if output is None else Path(output)
    if copy:
        require_new_folder(copy)
    read = partial(read_named_corpora, corpus, encoding=encoding)
    resolved = resolve(model)
    resolved.engine.tune(
        resolved, TuningJob(read, copy, Overrides(_with_metric(settings, metric)), budget, seed, options)
    )


def backtranslate(
    model: StrPath,
    files: StrPath | Sequence[StrPath],
    output: StrPath,
    *,
    source: str | None = None,
    target: str | None = None,
    beam: int | None = None,
    search: Sampling | None = None,
    precision: str = "auto",
    threads: int | None = None,
    device: str | None = None,
    encoding: str | None = None,
) -> tuple[Path, Path]:
    """Make a synthetic corpus from text in the language that `model` reads, and return its two files.

    They are named by the prefix `output` and their languages. A call that was interrupted resumes when it is repeated.
    """
    require_choice("--precision", precision, PRECISIONS)
    hardware = join_cluster(Hardware.choose(threads, device))
    reverse_model = ReverseModel(
        model=resolve(model).path, source=source, target=target, beam=beam, sampling=search, precision=precision
    )
    return backtranslate_files(reverse_model, as_paths(files), encoding, Path(output), hardware)


def _with_metric(settings: Mapping[str, Any] | None, metric: str | None) -> Mapping[str, Any]:
    if metric is None:
        return settings or {}
    require_choice("--metric", metric, get_args(MetricName))
    return {**(settings or {}), "metric": metric}
