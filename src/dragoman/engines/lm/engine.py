"""The engine of language models. Only a neural one needs torch."""

from collections.abc import Sequence
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.core.outputs import OutputFile
from dragoman.core.scorer import Scorer
from dragoman.engines.base import Engine, ExportFormat, LoadOptions, ModelRef, Rescorer
from dragoman.engines.lm.job import LanguageModelJob
from dragoman.engines.lm.ngram import NgramLanguageModel, train_ngram_model
from dragoman.engines.registry import is_arpa
from dragoman.runtime.hardware import Hardware
from dragoman.text.pipeline import Pipeline

if TYPE_CHECKING:
    from dragoman.engines.lm.neural import NeuralLanguageModel


class LanguageModelEngine(Engine):
    """The engine of n-gram models and neural language models."""

    export_formats = MappingProxyType({"ngram": ("arpa", "dragoman")})

    def describe(self, model: ModelRef) -> dict[str, Any]:
        return open_language_model(model, Hardware(1, "cpu")).describe(model.path)

    def load(self, model: ModelRef, options: LoadOptions) -> NoReturn:
        raise DragomanError(f"{model} is a language model, which cannot translate. Use it with `dragoman lm`.")

    def export(self, model: ModelRef, form: ExportFormat, output: OutputFile, options: LoadOptions) -> None:
        as_arpa = form == "arpa" or is_arpa(output.path)
        if as_arpa:
            output.check([model.path])
        NgramLanguageModel.load(model.path).save(output, as_arpa=as_arpa)

    def rescorer(self, model: ModelRef, options: LoadOptions) -> Rescorer:
        language_model = open_language_model(model, Hardware(1, "cpu"))

        def score(sources: Sequence[str], sentences: Array, candidates: Sequence[str]) -> dict[str, Array]:
            # A model that has_memory what came before would let a candidate learn from its rivals.
            groups = [[text] for text in candidates] if language_model.has_memory else [list(candidates)]
            totals = []
            for group in groups:
                scores = language_model.make_scorer()([language_model.split(text) for text in group])
                totals.append(np.add.reduceat(scores.log_probabilities, scores.offsets[:-1]))
            return {"Language0": np.concatenate(totals)[:, None]}

        return Rescorer(score, language_model.pretokenized)

    def fusion_scorer(self, model: ModelRef, translator: Path, pipeline: Pipeline, device: str) -> Scorer[Any]:
        from dragoman.engines.lm.fusion import build_fusion_scorer

        language_model = open_language_model(model, Hardware.choose(None, device))
        return build_fusion_scorer(language_model, model.path, pipeline, translator, device)


def open_language_model(model: ModelRef, hardware: Hardware) -> "NgramLanguageModel | NeuralLanguageModel":
    """Read a language model. Whatever is not a neural one is read as n-grams, or refused."""
    if model.kind.architecture != "neural-lm":
        return NgramLanguageModel.load(model.path)

    from dragoman.engines.lm.neural import NeuralLanguageModel
    from dragoman.runtime.machine import open_device

    device = open_device(hardware)
    language_model = NeuralLanguageModel.load(model.path, threads=hardware.threads)
    language_model.network.to(device)
    return language_model


def train_language_model(job: LanguageModelJob) -> None:
    """Count an n-gram model or train a network, as the job's architecture says."""
    if job.architecture == "ngram":
        train_ngram_model(job)
        return

    from dragoman.engines.lm.training import train_neural_model

    train_neural_model(job)
