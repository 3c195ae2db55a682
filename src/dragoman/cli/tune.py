"""`dragoman tune`"""

from pathlib import Path
from typing import Annotated

import typer

from dragoman.cli import options
from dragoman.core.console import console
from dragoman.core.errors import DragomanError
from dragoman.core.files import require_new_folder
from dragoman.systems import api


def tune(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="A model folder, or a moses.ini.")],
    corpora: options.Corpora = None,
    pair: options.Pair = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FOLDER", help="Tune a copy here, and leave MODEL alone.")
    ] = None,
    others: options.With = None,
    source: options.Source = None,
    target: options.Target = None,
    minutes: options.Minutes = None,
    steps: Annotated[int | None, typer.Option(help="The most rounds of translating the corpus.")] = None,
    assignments: options.Assignments = None,
    seed: options.Seed = 1,
    threads: options.Threads = None,
    device: options.Device = None,
    encoding: options.Encoding = None,
) -> None:
    """Set the weights of a phrase-based model, a hybrid, or models joined by --with, for the best BLEU on new pairs."""
    budget, threads = api.start_budget(minutes, steps), api.choose_threads(threads)
    corpus, overrides = options.corpus_paths(corpora, pair), options.parse_assignments(assignments)

    from dragoman.systems.data import prepare_development
    from dragoman.systems.folder import (
        FORWARD,
        HYBRID,
        NEURAL_TRANSLATORS,
        architecture_of,
        engine_of,
        moses_config,
        require_architecture,
    )

    if others:
        from dragoman.systems.ensemble_tuning import tune_ensemble
        from dragoman.systems.neural import NeuralTranslator
        from dragoman.systems.neural_folder import read_manifest

        network, *others = (engine_of(member, FORWARD) for member in (model, *others))
        require_architecture(network, "--with is for neural translators.", *NEURAL_TRANSLATORS)
        if output:
            require_new_folder(output)
        translator = api.load(network, source=source, target=target, device=device, threads=threads, with_models=others)
        assert isinstance(translator, NeuralTranslator)
        read = api.read_named_corpora(corpus, translator.source, translator.target, encoding)
        pairs = prepare_development(read, read_manifest(network).settings)
        tune_ensemble(
            translator, model, [network, *others], pairs, output, overrides, budget, seed=seed, threads=threads
        )
    elif architecture_of(model) == HYBRID:
        from dragoman.systems.hybrid.folder import read_manifest as read_hybrid_manifest
        from dragoman.systems.hybrid.retuning import retune_hybrid

        (manifest := read_hybrid_manifest(model)).run.require_languages(source, target)
        read = api.read_named_corpora(corpus, manifest.run.source, manifest.run.target, encoding)
        retune_hybrid(
            model, prepare_development(read, manifest.settings), output, overrides, budget, seed=seed, threads=threads
        )
    else:
        from dragoman.systems.phrase.opening import open_phrases
        from dragoman.systems.phrase.tuning import retune

        if not moses_config(model):
            require_architecture(model, "A network alone has no weights to tune. Join others by --with.", "phrase")
        elif not output:
            raise DragomanError(f"{model} is only read. Give -o a new folder for the tuned model.")
        opened = open_phrases(model, source, target)
        run = opened.manifest.run
        read = api.read_named_corpora(corpus, run.source, run.target, encoding)
        pairs = prepare_development(read, opened.manifest.settings)
        retune(opened, pairs, output or model, overrides, budget, copy=output is not None, seed=seed, threads=threads)
    console.print(f"The tuned model is in {output or model}.")
