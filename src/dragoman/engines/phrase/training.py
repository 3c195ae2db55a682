"""From clean pairs to a model folder with a phrase-based system in it."""

import logging
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from dragoman.align.aligner import align
from dragoman.align.gibbs import MAX_LENGTH
from dragoman.align.symmetry import symmetrize
from dragoman.core.budget import Budget
from dragoman.core.corpus import doubled
from dragoman.core.errors import DragomanError
from dragoman.core.ragged import Ragged
from dragoman.core.spool import sample
from dragoman.core.threads import in_parallel
from dragoman.core.translator import UNKNOWN_WORD_PENALTY
from dragoman.core.vocabulary import SPECIALS
from dragoman.data.dataset import Dataset, sample_in_reach
from dragoman.engines.base import TrainingJob
from dragoman.engines.phrase.model import (
    EXPANSION,
    PhraseManifest,
    PhraseModel,
    PhraseSettings,
    TuningState,
    read_phrase_model,
    write_phrase_model,
)
from dragoman.engines.phrase.translator import PhraseTranslator
from dragoman.engines.phrase.tuning import count_words, tune_model
from dragoman.formats.languages import base_language
from dragoman.ngram.kneser_ney import estimate
from dragoman.ngram.model import NgramModel
from dragoman.phrase.decoder import Tables, score_fluencies
from dragoman.phrase.estimation import estimate_table
from dragoman.phrase.expansion.entries import with_guesses
from dragoman.phrase.expansion.guessing import guess
from dragoman.phrase.expansion.space import MOST_WORDS, Space
from dragoman.phrase.lexicon import AlignedCorpus, Lexicon
from dragoman.store.layout import FEATURE_WEIGHTS
from dragoman.store.manifest import Run
from dragoman.text.word_pipeline import SLOT, SLOT_IDS, WordPipeline
from dragoman.training.journal import training_bar
from dragoman.translators.quality import report_quality
from dragoman.tuning.mert import FEWEST_PAIRS
from dragoman.tuning.weights import NamedWeights

logger = logging.getLogger(__name__)

MOST_WORDS_FOR_PHRASES = 3_000_000  # on a side; beyond this, tables take gigabytes and add little to a network
MOST_WORDS_UNCOMPARED = 100_000  # up to here, phrases beat a network on every corpus that was tried

_SECONDS_A_WORD = 1.5e-5  # to make the tables with few sweeps of the aligner, on a slow machine
_SHARE_FOR_TABLES, _SHARE_FOR_ALIGNING = 0.6, 0.35  # of the time that is left when each begins
_SECONDS_A_MONO_WORD, _SHARE_FOR_MONO = 3e-6, 0.4
_MOST_MONO_WORDS = 20_000_000  # their n-grams are counted in memory
_SECONDS_AN_EXPANDED_WORD, _SHARE_FOR_EXPANDING = 1e-5, 0.5
_MOST_EXPANDED_WORDS = 5_000_000  # in each language
_FEWEST_PAIRS_SAMPLED = 5000
_UNLINKED = 0.05  # more links than a reader would draw make fewer and better phrase pairs


def train_phrases(job: TrainingJob) -> None:
    """Train in the job's folder, or go on with the tuning that is there."""
    budget = job.budget
    threads = job.hardware.threads
    report_seconds = 0 if not job.reports_quality else 1.5 if budget.seconds is None else min(0.03 * budget.seconds, 10)
    model = fit_phrases(job.folder, job.run, job.data, budget.less(report_seconds), threads)
    report_budget = Budget(min(report_seconds, budget.seconds_left()))
    report_quality(PhraseTranslator(model, threads=threads), job.data.development, report_budget)


def fit_phrases(
    folder: Path,
    run: Run,
    data: Dataset,
    budget: Budget,
    threads: int,
    keep: Callable[[AlignedCorpus, Ragged], None] | None = None,
) -> PhraseModel:
    """`keep` is given the corpus that the tables are made from, and the further text of the language model."""
    if (folder / FEATURE_WEIGHTS).exists():
        model = read_phrase_model(folder)
        run.require_same(model.manifest.run, folder)
    else:
        model, corpus, mono = _build(run, data, budget, threads)
        if keep:
            keep(corpus, mono)
        write_phrase_model(folder, model)
        del corpus, mono

    if model.state.corpus not in (None, Dataset([], data.development).digest()):
        logger.info("The weights have been tuned on other pairs since, and stay as they are.")
    elif not can_tune(data):
        logger.info(f"Tuning needs {FEWEST_PAIRS} pairs that are not trained on, so the weights are the usual ones.")
    else:
        model = tune_model(model, data.development, folder, budget, seed=run.seed, threads=threads)
    return model


def can_tune(data: Dataset) -> bool:
    return len(data.development) >= FEWEST_PAIRS and bool(set(data.development).difference(data.training))


def count_tables(
    corpus: AlignedCorpus, mono: Ragged, settings: PhraseSettings, threads: int, *, quiet: bool = False
) -> tuple[Tables, Lexicon]:
    lexicon = Lexicon.count(corpus)
    table = estimate_table(corpus, lexicon, settings, threads)
    language_model = NgramModel.compile(estimate(Ragged.join([corpus.targets, mono]), settings.order, quiet=quiet))
    fluencies = score_fluencies(table, language_model)
    return Tables(table, list(settings.reordering_models), language_model, fluencies), lexicon


def _build(run: Run, data: Dataset, budget: Budget, threads: int) -> tuple[PhraseModel, AlignedCorpus, Ragged]:
    settings, pairs = run.settings(PhraseSettings), data.training
    if budget.is_timed:
        share = _SHARE_FOR_TABLES * budget.seconds_left() / (_SECONDS_A_WORD * count_words(pairs))
        pairs = sample_in_reach(pairs, max(int(min(share, 1) * len(pairs)), _FEWEST_PAIRS_SAMPLED))
    with training_bar() as show:
        show("reading", None)
        words = min(_SHARE_FOR_MONO * budget.seconds_left() / _SECONDS_A_MONO_WORD, _MOST_MONO_WORDS)
        lines = _in_reach(data.mono, words, "The language model")
        pipeline, sources, texts = WordPipeline.learn(
            pairs, base_language(run.source), pretokenized=run.pretokenized, mono=lines
        )
        mono = _slots_as_one(texts.take(np.arange(len(sources), len(texts))))
        sources, targets = _alignable(sources, texts)
        directions = align(
            sources,
            targets,
            pipeline.vocabulary.tokens,
            seed=run.seed,
            threads=threads,
            unlinked=_UNLINKED,
            budget=budget.portion(_SHARE_FOR_ALIGNING),
            progress=lambda share: show("aligning", share),
        )
        show("making tables", None)
        corpus = _with_slots_paired(AlignedCorpus(sources, targets, symmetrize(directions, settings.symmetrization)))
        tables, lexicon = count_tables(corpus, mono, settings, threads)
        counted = tables.table.size
        if settings.expansion and data.source_mono:
            show("expanding", None)
            pipeline, tables = _expand(pipeline, tables, corpus, mono, data.source_mono, budget, threads)
    order, models = tables.language_model.order, list(tables.reordering_models)
    guesses = tables.table.size - counted
    guessed = f", {guesses:,} guessed ones," if guesses else ""
    logger.info(f"Phrase-based model: {counted:,} phrase pairs{guessed} and a {order}-gram language model.")
    manifest = PhraseManifest(
        run=run, training_pairs=len(sources), settings=settings, reordering_models=models, guesses=guesses
    )
    state = TuningState(weights=default_phrase_weights(settings, expanded=tables.expanded))
    return PhraseModel(manifest, pipeline, tables, lexicon, state), corpus, mono


def _expand(
    pipeline: WordPipeline,
    tables: Tables,
    corpus: AlignedCorpus,
    mono: Ragged,
    source_mono: Sequence[str],
    budget: Budget,
    threads: int,
) -> tuple[WordPipeline, Tables]:
    words = min(_SHARE_FOR_EXPANDING * budget.seconds_left() / _SECONDS_AN_EXPANDED_WORD / 2, _MOST_EXPANDED_WORDS)
    grown, further = pipeline.with_source_text(_in_reach(source_mono, words, "Expansion"), MOST_WORDS)
    texts = [corpus.sources, further], [corpus.targets, mono.take(np.flatnonzero(mono.offsets[1:] <= words))]
    tokens = [""] * SPECIALS + grown.vocabulary.tokens
    source, target = in_parallel(lambda parts: Space.learn(Ragged.join(parts), tokens), texts, threads)
    guesses = guess(tables.table, source, target, tokens, threads)
    if not len(guesses.sources):
        logger.warning("Expansion found nothing to add: it needs new words, and more text to learn from.")
        return pipeline, tables
    return grown, with_guesses(tables, guesses)


def _in_reach(lines: Sequence[str], words: float, reader: str) -> Sequence[str]:
    count = int(len(lines) * words / max(count_words(doubled(lines)), 1))
    if len(used := sample(lines, max(count, _FEWEST_PAIRS_SAMPLED))) < len(lines):
        logger.warning(f"{reader} has time or room for {len(used):,} of the {len(lines):,} further lines.")
    return used


def _alignable(sources: Ragged, targets: Ragged) -> tuple[Ragged, Ragged]:
    """Targets beyond the last source are left out too."""
    rows = np.flatnonzero(np.maximum(sources.lengths, targets.lengths[: len(sources)]) <= MAX_LENGTH)
    if not len(rows):
        raise DragomanError(f"Every pair has over {MAX_LENGTH:,} tokens on a side. Split them into sentences.")
    if len(rows) < len(sources):
        logger.info(f"  {len(sources) - len(rows):,} more skipped: over {MAX_LENGTH:,} tokens on a side")
    return sources.take(rows), targets.take(rows)


def _with_slots_paired(corpus: AlignedCorpus) -> AlignedCorpus:
    """Each slot linked to its twin alone, so that no phrase pair gains or loses one; and then all as one word."""
    is_slot = list(map(_are_slots, corpus.sides))
    kept = ~(is_slot[0][corpus.linked_tokens(0)] | is_slot[1][corpus.linked_tokens(1)])
    keys, places = [], []
    for side, own in zip(corpus.sides, is_slot, strict=True):
        rows = np.searchsorted(side.offsets, tokens := np.flatnonzero(own), "right") - 1
        keys.append(rows * SLOT_IDS.stop + side.values[tokens])
        places.append(tokens - side.offsets[rows])
    twins, in_source, in_target = np.intersect1d(keys[0], keys[1], return_indices=True)
    rows = np.append(corpus.links.rows[kept], twins // SLOT_IDS.stop)
    links = np.vstack(
        [corpus.links.values[kept], np.stack([places[0][in_source], places[1][in_target]], 1)], dtype=np.int16
    )
    order = np.argsort(rows, kind="stable")
    offsets = np.searchsorted(rows[order], np.arange(len(corpus.links) + 1))
    return AlignedCorpus(_slots_as_one(corpus.sources), _slots_as_one(corpus.targets), Ragged(links[order], offsets))


def _are_slots(texts: Ragged) -> np.ndarray:
    return (texts.values >= SLOT_IDS.start) & (texts.values < SLOT_IDS.stop)


def _slots_as_one(texts: Ragged) -> Ragged:
    return Ragged(np.where(_are_slots(texts), SLOT, texts.values), texts.offsets)


def default_phrase_weights(settings: PhraseSettings, *, expanded: bool = False) -> NamedWeights:
    """About where tuning ends for most languages. The features have the names that Moses gives them."""
    models = settings.reordering_models
    return {
        **{f"LexicalReordering{number}": [0.07 / len(models)] * model.width for number, model in enumerate(models)},
        "Distortion0": [0.06],
        "LM0": [0.1],
        "WordPenalty0": [-0.14],
        "PhrasePenalty0": [0.03],
        "TranslationModel0": [0.065, 0.035, 0.055, 0.025],
        **({EXPANSION: [0.0, 0.0]} if expanded else {}),
        UNKNOWN_WORD_PENALTY: [1.0],
    }
