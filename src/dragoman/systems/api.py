"""The functions that `dragoman` exports. Each imports what it needs when called, since torch takes seconds."""

import math
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from dragoman.core.budget import Budget
from dragoman.core.corpus import Corpus, CorpusPath, Pair, StrPath
from dragoman.core.errors import DragomanError
from dragoman.core.methods import Exact, Sampling
from dragoman.core.threads import count_cores
from dragoman.core.translator import Evaluation, Progress, Translator

ARCHITECTURES = ("auto", "transformer", "rnn", "dynconv", "phrase", "hybrid")
PRECISIONS = ("auto", "fp32", "bf16", "int8")
FOR_UNKNOWN_WORDS = ("dictionary", "copy", "mark")


def train(
    corpus: CorpusPath | list[CorpusPath],
    *,
    source: str | None = None,
    target: str | None = None,
    output: StrPath,
    dev: CorpusPath | list[CorpusPath] | None = None,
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
    mono: StrPath | Sequence[StrPath] | None = None,
    source_mono: StrPath | Sequence[StrPath] | None = None,
    synthetic: CorpusPath | list[CorpusPath] | None = None,
    directions: str | Sequence[str] = (),
    via: str | None = None,
) -> Translator:
    """Train a translator into the folder `output`, or resume the training that is there.

    A corpus is a file, a folder, the prefix of two files, or a tuple of the two files; a list gives several.
    Training takes `minutes` of wall time, or `steps` updates, or with neither goes on until it converges.
    `arch="auto"` trains both engines and a hybrid of them where that may pay, and keeps the best.
    With `arch="phrase"` a step is a round of tuning, and either is only an upper limit.
    `settings` override those in the TOML file `config`, and both override what would be chosen.
    `init` is a model to fine-tune: one of ours, or a pretrained one.
    `mono` is text in the target language, for back-translation and the language models.
    `source_mono` is text in the source language, to expand a phrase table and for further rounds of back-translation.
    `synthetic` is a corpus that has been back-translated already.
    `directions`, such as "en:de,de:en", are trained as one model. It translates `source` to `target` by default.
    `via` is a language that the corpora pair with the source and with the target, to make more pairs through.
    Under `torchrun` only the first process returns. The others work for it until it ends, and then exit.
    """
    budget = start_budget(minutes, steps)
    _require(arch in ARCHITECTURES, f"--arch {arch} is unknown. Choose from: {', '.join(ARCHITECTURES)}.")
    _require(
        arch not in ("phrase", "hybrid") or init is None,
        f"--init is for neural models. Train --arch {arch} on all the text.",
    )
    _require(0 <= seed < 2**63, "--seed must be a whole number from 0 up.")
    _require_positive(threads=threads)

    from dragoman.systems import cluster, request
    from dragoman.systems.dispatch import choose_recipe
    from dragoman.systems.folder import Run
    from dragoman.systems.gathering import Named
    from dragoman.systems.hardware import Hardware
    from dragoman.systems.overrides import check_overrides, read_config

    hardware = cluster.join(Hardware(threads, device))
    folder, config_file, parent = Path(output), Path(config) if config else None, None if init is None else Path(init)
    from_file, settings = read_config(config_file), settings or {}
    own, *others = request.choose_directions(source, target, directions, via, {**from_file, **settings})
    _require(bool(_listed(corpus)), "There is nothing to train on. Name a corpus, or two files with --pair.")
    _require(
        not others or arch not in ("phrase", "hybrid"), f"--arch {arch} has one direction. Use a network for more."
    )
    arch = "transformer" if others and arch == "auto" and not init else arch
    recipe = choose_recipe(arch, folder, {*from_file, *settings}, budget, hardware, parent, [own, *others])
    run = Run(
        source=own.source,
        target=own.target,
        pretokenized=pretokenized,
        seed=seed,
        overrides=check_overrides(recipe.settings, config_file, from_file, settings, recipe.foreign),
        init=parent.resolve().name if parent else None,
        directions=[one.code for one in (own, *others)] if others else [],
        via=via,
    )
    corpora = _listed(corpus), _listed(dev or []), _listed(synthetic or [])
    named = Named(*corpora, _paths(mono), _paths(source_mono), encoding, unnamed=own if source else None)
    request.check_sense(run, named, recipe)
    return request.carry_out(folder, run, named, recipe, budget, hardware)


def load(
    model: StrPath,
    *,
    source: str | None = None,
    target: str | None = None,
    precision: str = "auto",
    shortlist: bool | None = None,
    device: str | None = None,
    threads: int | None = None,
    batch_size: int | None = None,
    with_models: Sequence[StrPath] = (),
    search: Sampling | Exact | None = None,
    length_penalty: float | None = None,
    unknown: str | None = None,
    then: Sequence[StrPath] = (),
    via: Sequence[str] = (),
    glossary: StrPath | Sequence[StrPath] | None = None,
    memory: CorpusPath | list[CorpusPath] | None = None,
    encoding: str | None = None,
) -> Translator:
    """The translator in the folder `model`, the Moses system of a moses.ini, or a pretrained model on Hugging Face.

    `source` and `target` choose among a model's directions, and are a check if it has only one.
    `shortlist` says whether to use the model's own, if it has one; by default, as its settings say, in int8 only.
    `batch_size` counts sentences, and changes only the speed.
    The next four are for neural translators. In a hybrid, `search` makes the network translate alone, and the others
    change the candidates that it adds.
    `with_models` are translators and language models to add to the score.
    `search` takes the place of beam search, and `length_penalty` that of the model's setting.
    `unknown` says what a model of whole words writes for one that it lacks: dictionary, copy or mark.
    `then` are models to pass the translation through in turn; `target` is the last one's, and the options for neural
    translators are the first one's. `via` are the languages between them, where the models leave a choice.
    `glossary` is a CSV, TSV or TBX file of terms that search must use.
    `memory` is a corpus whose translations are given for its sources. `encoding` is that of these two.
    """
    _require_positive(threads=threads, batch_size=batch_size)
    _require(precision in PRECISIONS, f"--precision {precision} is unknown. Choose from: {', '.join(PRECISIONS)}.")
    _require(length_penalty is None or 0 <= length_penalty <= 5, "--length-penalty must be from 0 to 5.")
    _require(unknown in (None, *FOR_UNKNOWN_WORDS), f"--unknown must be one of: {', '.join(FOR_UNKNOWN_WORDS)}.")
    _require(not isinstance(with_models, str), "Put a single model in a list: with_models=[model].")
    _require(not isinstance(then, str) and not isinstance(via, str), "Put a single model or language in a list.")
    _require(bool(then) or not via, "--via is the language between two models. Add --then.")
    _require(
        not glossary or not then, "A glossary is for one model. Leave out --then, or pipe one command into another."
    )
    _require(not glossary or not (search or shortlist), "A glossary needs beam search over the whole vocabulary.")

    from dragoman.systems.chain import Chain, plan_legs
    from dragoman.systems.loading import ForNetworks, Running, load_model
    from dragoman.systems.memory import WithMemory

    models, running = (
        [Path(model), *map(Path, then)],
        Running(precision, device, threads, batch_size, _paths(glossary), encoding),
    )
    first, *legs = plan_legs(models, source, via, target) if then else [(source, target)]
    asked = ForNetworks(list(map(Path, with_models)), search, length_penalty, unknown, shortlist)
    translator = load_model(models[0], *first, running, asked)
    for name, leg in zip(models[1:], legs, strict=True):
        translator = Chain(translator, load_model(name, *leg, running, ForNetworks()))
    return WithMemory(translator, read_pairs(translator, memory, encoding)) if memory else translator


def translate_file(
    translator: Translator,
    path: StrPath,
    output: StrPath,
    *,
    beam: int | None = None,
    encoding: str | None = None,
    overwrite_input: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> None:
    """Translate a document, or each one in a folder. Its suffix tells the format, and all but its text stays.

    A PO or XLIFF file at `output` is merged. Any other that a person may have edited is replaced only with `force`.
    """
    from dragoman.documents.folders import DocumentJob, DocumentTranslator

    job = DocumentJob(Path(path), Path(output), in_place=overwrite_input, force=force)
    job.run(DocumentTranslator(translator, beam, encoding, progress))


def evaluate(
    translator: Translator,
    corpus: CorpusPath | list[CorpusPath],
    *,
    beam: int | None = None,
    encoding: str | None = None,
    progress: Progress | None = None,
) -> Evaluation:
    """sacrebleu's BLEU and chrF for the translation of `corpus`, none of which is cleaned away."""
    from dragoman.systems.quality import assess

    sources, references = zip(*read_pairs(translator, corpus, encoding), strict=True)
    translations = translator.translate(sources, beam=beam, progress=progress)
    return assess(translator, translations, references)


def read_pairs(translator: Translator, corpus: CorpusPath | list[CorpusPath], encoding: str | None) -> list[Pair]:
    """Every pair of `corpus` in the translator's languages. There is at least one."""
    return all_pairs(read_named_corpora(corpus, translator.source, translator.target, encoding))


def read_named_corpora(
    corpus: CorpusPath | list[CorpusPath], source: str, target: str, encoding: str | None
) -> list[Corpus]:
    from dragoman.formats.corpora import read_corpora
    from dragoman.formats.languages import Direction

    corpora = read_corpora(_listed(corpus), Direction(source, target), encoding)
    _require(bool(corpora), "Name a corpus, or two files with --pair.")
    return corpora


def all_pairs(corpora: list[Corpus]) -> list[Pair]:
    pairs = [pair for own in corpora for pair in own.pairs]
    _require(bool(pairs), f"There is no pair in {corpora[0].name}. Give a corpus with translations in it.")
    return pairs


def start_budget(minutes: float | None, steps: int | None) -> Budget:
    _require(minutes is None or steps is None, "Give --minutes or --steps, not both.")
    _require(minutes is None or 0 < minutes < math.inf, "--minutes must be a number above zero.")
    _require_positive(steps=steps)
    return Budget(minutes and minutes * 60, steps)


def choose_threads(threads: int | None) -> int:
    _require_positive(threads=threads)
    return threads or count_cores()


def _listed(corpus: CorpusPath | list[CorpusPath]) -> list[CorpusPath]:
    _require(not isinstance(corpus, tuple) or len(corpus) == 2, "A tuple is the two sides of one corpus. Use a list.")
    return corpus if isinstance(corpus, list) else [corpus]


def _paths(named: StrPath | Sequence[StrPath] | None) -> list[Path]:
    return list(map(Path, [named] if isinstance(named, str | PathLike) else named or []))


def _require_positive(**counts: int | None) -> None:
    for name, count in counts.items():
        _require(count is None or count > 0, f"--{name.replace('_', '-')} must be 1 or more.")


def _require(condition: bool, remedy: str) -> None:
    if not condition:
        raise DragomanError(remedy)
