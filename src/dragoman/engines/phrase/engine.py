"""The phrase-based engine, for a model folder of ours or a Moses system. It needs no torch."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from types import MappingProxyType
from typing import Any

from dragoman.core.budget import Budget
from dragoman.core.errors import DragomanError
from dragoman.core.files import atomic_folder
from dragoman.core.kernels import Array
from dragoman.core.outputs import OutputFile
from dragoman.engines.base import (
    Engine,
    ExportFormat,
    LoadOptions,
    ModelRef,
    Rescorer,
    TrainingJob,
    TrainingPlan,
    TrainingSpec,
    TuningJob,
)
from dragoman.engines.phrase.from_moses import read_moses
from dragoman.engines.phrase.model import PhraseModel, PhraseSettings, read_phrase_model, write_phrase_model
from dragoman.engines.phrase.pool import FIRST_PASS, WORD_PENALTY, CandidatePool, PoolEntry
from dragoman.engines.phrase.to_moses import export_moses
from dragoman.engines.phrase.training import train_phrase_model
from dragoman.engines.phrase.translator import MAX_SENTENCE_LENGTH, PhraseTranslator
from dragoman.engines.phrase.tuning import retune
from dragoman.engines.registry import moses_config
from dragoman.phrase.features import PhraseFeature, Sources
from dragoman.text.token_lines import TokenLines, WordLines


class PhraseEngine(Engine):
    """The engine of phrase-based models (Koehn, Och and Marcu 2003)."""

    export_formats = MappingProxyType({"phrase": ("moses", "dragoman")})

    def training_spec(self, plan: TrainingPlan) -> TrainingSpec:
        return TrainingSpec(PhraseSettings, takes_source_mono=True)

    def train(self, job: TrainingJob) -> None:
        from dragoman.translators.quality import report_quality, seconds_for_report

        budget = job.budget
        threads = job.hardware.threads
        report_seconds = seconds_for_report(budget) if job.reports_quality else 0
        train_phrase_model(job.folder, job.run, job.data, budget.less(report_seconds), threads)
        if job.reports_quality:
            model = read_phrase_model(job.folder)
            report_budget = Budget(min(report_seconds, budget.seconds_left()))
            translator = PhraseTranslator(model, threads=threads)
            report_quality(translator, job.folder, job.data.development, report_budget, tuned_bleu=model.state.bleu)

    def load(self, model: ModelRef, options: LoadOptions) -> PhraseTranslator:
        if options.neural.shortlist:
            raise DragomanError(f"{model} has no shortlist. Leave out --shortlist.")
        if flags := options.neural.flags:
            raise DragomanError(f"{flags[0]} is for neural translators, and {model} is phrase-based. Leave it out.")
        phrases = open_phrase_model(model, options.source, options.target, only_to_translate=True)
        return PhraseTranslator(phrases, batch_size=options.batch_size, threads=options.hardware.threads)

    def describe(self, model: ModelRef) -> dict[str, Any]:
        return open_phrase_model(model, None, None).describe()

    def tune(self, model: ModelRef, job: TuningJob) -> None:
        if job.options.neural.members:
            model.refuse(". --with is for neural translators.")
        if not model.header and not job.output:
            raise DragomanError(f"{model} is only read. Give -o a new folder for the tuned model.")
        retune(open_phrase_model(model, job.options.source, job.options.target), model.path, job)

    def export(self, model: ModelRef, form: ExportFormat, output: OutputFile, options: LoadOptions) -> None:
        if form == "moses":
            export_moses(open_phrase_model(model, options.source, options.target), output.path)
            return
        with atomic_folder(output.path) as folder:
            self.adopt(model, folder, options)

    def adopt(self, model: ModelRef, folder: Path, options: LoadOptions) -> None:
        write_phrase_model(folder, open_phrase_model(model, options.source, options.target).without_history())

    def token_lines(self, model: ModelRef, options: LoadOptions) -> TokenLines:
        return WordLines(open_phrase_model(model, options.source, options.target).pipeline, MAX_SENTENCE_LENGTH)

    def rescorer(self, model: ModelRef, options: LoadOptions) -> Rescorer:
        return phrase_rescorer(open_phrase_model(model, options.source, options.target), {})


def open_phrase_model(
    model: ModelRef, source: str | None, target: str | None, *, only_to_translate: bool = False
) -> PhraseModel:
    """Read a phrase-based model. The languages name those of a Moses system, and are a check on one of ours."""
    if config := moses_config(model.path):
        return read_moses(config, source, target)
    phrases = read_phrase_model(model.path, only_to_translate=only_to_translate)
    run = phrases.manifest.run
    if phrases.lexicon is None:  # it came from Moses
        run.source = source or run.source
        run.target = target or run.target
    run.require_languages(source, target)
    return phrases


def phrase_rescorer(model: PhraseModel, features: Mapping[str, PhraseFeature[Any]]) -> Rescorer:
    """Return a rescorer with the model's n-grams, its tables, and further `features` by their names."""
    pipeline = model.pipeline

    def score(sources: Sequence[str], sentences: Array, candidates: Sequence[str]) -> dict[str, Array]:
        encoded = list(map(pipeline.whole, sources))
        entries = [
            PoolEntry(row, text, pipeline.read_translation(encoded[row], text)[0], 0)
            for row, text in zip(sentences.tolist(), candidates, strict=True)
        ]
        values, _ = CandidatePool(model, Sources.of(encoded), entries).feature_values(features, foreign=True)
        return {name: columns for name, columns in values.items() if name not in (FIRST_PASS, WORD_PENALTY)}

    run = model.manifest.run
    return Rescorer(score, run.pretokenized, run.direction if model.lexicon else None)
