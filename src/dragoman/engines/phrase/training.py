"""The training pipeline of a phrase-based model: word alignment, phrase table, language model, and then tuning."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from dragoman.align.aligner import DirectionalAlignments, align
from dragoman.align.gibbs import MAX_LENGTH
from dragoman.align.symmetrization import symmetrize
from dragoman.core.budget import Budget
from dragoman.core.corpus import Pair, doubled
from dragoman.core.errors import DragomanError
from dragoman.core.kernels import Array
from dragoman.core.ragged import Ragged
from dragoman.core.spool import concatenated, sample
from dragoman.core.threads import parallel_map
from dragoman.core.translator import UNKNOWN_WORD_PENALTY
from dragoman.core.vocabulary import SPECIALS
from dragoman.data.dataset import Dataset, sample_in_reach
from dragoman.engines.phrase.model import (
    PhraseManifest,
    PhraseModel,
    PhraseSettings,
    TuningState,
    read_phrase_model,
    write_phrase_model,
)
from dragoman.engines.phrase.tuning import count_words, tune_model
from dragoman.ngram.kneser_ney import estimate_kneser_ney
from dragoman.ngram.model import NgramModel
from dragoman.phrase.backoff import BACKOFF_WEIGHTS, Backoff
from dragoman.phrase.constraints import estimate_lm_scores
from dragoman.phrase.decoder import Tables
from dragoman.phrase.estimation import estimate_table
from dragoman.phrase.expansion.embeddings import MAX_EMBEDDED_WORDS, PhraseEmbeddings
from dragoman.phrase.expansion.entries import with_induced_pairs
from dragoman.phrase.expansion.induction import induce_translations
from dragoman.phrase.features import NgramFeature
from dragoman.phrase.lexicon import AlignedCorpus, Lexicon
from dragoman.phrase.word_forms import WORD_FORM_WEIGHTS, score_word_forms
from dragoman.store.layout import FEATURE_WEIGHTS
from dragoman.store.manifest import Run
from dragoman.text.word_pipeline import PLACEHOLDER_ID, PLACEHOLDER_IDS, WordPipeline
from dragoman.training.progress import training_bar
from dragoman.tuning.settings import MIN_TUNING_PAIRS
from dragoman.tuning.weights import NamedWeights

logger = logging.getLogger(__name__)

MAX_WORDS_FOR_PHRASES = 20_000_000  # on a side, as guides; beyond this, aligning them takes over 4 GB
MAX_WORDS_WITHOUT_COMPARISON = 100_000  # up to here, phrases beat a network on every corpus that was tried

_SECONDS_PER_WORD = 1.5e-5  # to build the tables with few sweeps of the aligner, on a slow machine
_SECONDS_PER_LM_WORD = 3e-6
_SECONDS_PER_EXPANSION_WORD = 1e-5
# Each share is of the time that is left when its step begins.
_SHARE_FOR_TABLES = 0.6
_SHARE_FOR_ALIGNMENT = 0.35
_SHARE_FOR_LM = 0.4
_SHARE_FOR_EXPANSION = 0.5
_TABLE_SECONDS_PER_WORD = 1e-4
_MIN_PHRASE_SHARE = 0.15
_MAX_PHRASE_SHARE = 0.5
_MAX_LM_WORDS = 20_000_000  # of monolingual text, whose n-grams are counted in memory
_MAX_NGRAMS = 2_500_000  # of each length, in a language model
_MAX_EXPANSION_WORDS = 5_000_000  # in each language
_MAX_FURTHER_MODELS = 4  # each slows search
_MIN_SAMPLE_SIZE = 5000
_DISTORTION_LIMITS = (6, 24)  # from Moses' default to where search would crawl
_MAX_LIMIT_FOR_MERT = 10  # with longer jumps, its leaps reach weights under which search fails
_NULL_PROBABILITY = 0.05  # more links than a reader would draw make fewer and better phrase pairs


def train_phrase_model(
    folder: Path,
    run: Run,
    data: Dataset,
    budget: Budget,
    threads: int,
    keep: Callable[[AlignedCorpus, Ragged], None] | None = None,
) -> PhraseModel:
    """Train and tune a model in `folder`, or resume the tuning of the one that is there.

    `keep` is called with the aligned corpus that the tables come from, and the language model's monolingual text.
    """
    if (folder / FEATURE_WEIGHTS).exists():
        model = read_phrase_model(folder)
        run.require_same(model.manifest.run, folder)
    else:
        model, corpus, mono = train_untuned(run, data, budget, threads)
        if keep:
            keep(corpus, mono)
        write_phrase_model(folder, model)
        del corpus, mono

    if model.state.corpus not in (None, Dataset([], data.development).digest()):
        logger.info("The weights have been tuned on other pairs since, and stay as they are.")
    elif not can_tune(data):
        logger.info(
            f"Tuning needs {MIN_TUNING_PAIRS} pairs that are not trained on, so the weights are the usual ones."
        )
    else:
        model = tune_model(model, data.development, folder, budget, seed=run.seed, threads=threads)
    return model


def can_tune(data: Dataset) -> bool:
    """Return whether the development set is large enough for tuning, and not wholly in the training data."""
    return len(data.development) >= MIN_TUNING_PAIRS and bool(set(data.development).difference(data.training))


def seconds_for_phrases(pairs: Sequence[Pair], seconds_left: float) -> float:
    """Return the most time that the phrase-based model may take as a part of another. It may converge sooner."""
    needed = _TABLE_SECONDS_PER_WORD * count_words(pairs)
    return min(max(needed, _MIN_PHRASE_SHARE * seconds_left), _MAX_PHRASE_SHARE * seconds_left)


def estimate_tables(
    corpus: AlignedCorpus, text: Ragged, settings: PhraseSettings, threads: int, *, quiet: bool = False
) -> tuple[Tables, Lexicon]:
    """Estimate the phrase table, the lexicon, and a language model of `text`."""
    lexicon = Lexicon.count(corpus)
    table = estimate_table(corpus, lexicon, settings, threads)
    language_model = NgramModel.compile(estimate_kneser_ney(text, settings.order, quiet=quiet, most=_MAX_NGRAMS))
    lm_estimates = estimate_lm_scores(table.targets, language_model)
    return Tables(table, list(settings.reordering_models), language_model, lm_estimates), lexicon


def add_word_forms_and_backoff(
    tables: Tables, corpus: AlignedCorpus, lexicon: Lexicon, pipeline: WordPipeline, settings: PhraseSettings
) -> Tables:
    """Return the tables of `corpus` with as much of those two features as the settings ask for."""
    table = tables.table
    widths = list(tables.further_scores)
    if settings.word_forms:
        table = table.with_scores(score_word_forms(table, corpus, pipeline.bare_spellings()))
        widths.append(len(WORD_FORM_WEIGHTS))
    if settings.backoff:
        table = table.with_scores(np.zeros((table.size, len(BACKOFF_WEIGHTS)), np.float32))
        widths.append(len(BACKOFF_WEIGHTS))
    backoff = Backoff(table, lexicon, pipeline) if settings.backoff else None
    return replace(tables, table=table, further_scores=widths, backoff=backoff)


def choose_distortion_limit(directions: DirectionalAlignments) -> int:
    """Return twice the jump that nine in ten stay within, between the links that both directions agree on."""
    links = symmetrize(directions, "intersection")
    in_target_order = links.values[np.lexsort((links.values[:, 1], links.rows)), 0]
    jumps = abs(np.diff(in_target_order) - 1)[links.places[1:] > 0]
    usual_jump = np.quantile(jumps, 0.9) if len(jumps) else 0
    return int(np.clip(2 * usual_jump, *_DISTORTION_LIMITS))


def train_untuned(run: Run, data: Dataset, budget: Budget, threads: int) -> tuple[PhraseModel, AlignedCorpus, Ragged]:
    """Return a model with the default weights, the aligned corpus, and the monolingual target text."""
    settings = run.settings(PhraseSettings)
    pairs = data.training
    if budget.is_timed:
        affordable_share = _SHARE_FOR_TABLES * budget.seconds_left() / (_SECONDS_PER_WORD * count_words(pairs))
        sample_size = int(min(affordable_share, 1) * len(pairs))
        pairs = sample_in_reach(pairs, max(sample_size, _MIN_SAMPLE_SIZE))

    with training_bar() as show:
        show("reading", None)
        max_words = min(_SHARE_FOR_LM * budget.seconds_left() / _SECONDS_PER_LM_WORD, _MAX_LM_WORDS)
        texts = _texts_to_model(data.mono_texts, max_words)
        pipeline, sources, target_text = WordPipeline.learn(pairs, run.text_rules, concatenated(texts))
        mono = _merge_placeholders(target_text.take(np.arange(len(sources), len(target_text))))
        sources, targets = _alignable_pairs(sources, target_text)
        directions = align(
            sources,
            targets,
            pipeline.vocabulary.tokens,
            seed=run.seed,
            threads=threads,
            unlinked=_NULL_PROBABILITY,
            budget=budget.portion(_SHARE_FOR_ALIGNMENT),
            progress=lambda share: show("aligning", share),
        )

        show("making tables", None)
        corpus = _align_placeholders(AlignedCorpus(sources, targets, symmetrize(directions, settings.symmetrization)))
        settings = settings.with_defaults(distortion_limit=choose_distortion_limit(directions))
        if settings.distortion_limit > _MAX_LIMIT_FOR_MERT:
            settings = settings.with_defaults(tuner="risk")
        tables, lexicon = estimate_tables(corpus, corpus.targets, settings, threads)
        # Pooled with the targets, a large text of another domain would swamp them.
        text_rows = np.split(np.arange(len(mono)), np.cumsum(list(map(len, texts)))[:-1]) if texts else []
        further_models = [
            NgramModel.compile(estimate_kneser_ney(mono.take(rows), settings.order, most=_MAX_NGRAMS))
            for rows in text_rows
        ]
        tables = replace(tables, features=list(map(NgramFeature, further_models)))
        extracted_count = tables.table.size
        if settings.expansion and data.source_mono:
            show("expanding", None)
            pipeline, tables = _expand_table(pipeline, tables, corpus, mono, data.source_mono, budget, threads)
        tables = add_word_forms_and_backoff(tables, corpus, lexicon, pipeline, settings)

    induced_count = tables.table.size - extracted_count
    induced = f", {induced_count:,} guessed ones," if induced_count else ""
    order = tables.language_model.order
    models = f"{len(texts) + 1} language models of {order}-grams" if texts else f"a {order}-gram language model"
    logger.info(f"Phrase-based model: {extracted_count:,} phrase pairs{induced} and {models}.")
    manifest = PhraseManifest(
        run=run,
        training_pairs=len(sources),
        settings=settings,
        reordering_models=list(tables.reordering_models),
        language_models=1 + len(texts),
        guesses=induced_count,
    )
    state = TuningState(weights=default_phrase_weights(settings, len(texts), expanded=bool(induced_count)))
    return PhraseModel(manifest, pipeline, tables, lexicon, state), corpus, mono


def _expand_table(
    pipeline: WordPipeline,
    tables: Tables,
    corpus: AlignedCorpus,
    target_mono: Ragged,
    source_mono: Sequence[str],
    budget: Budget,
    threads: int,
) -> tuple[WordPipeline, Tables]:
    """Add translations for the OOV phrases of `source_mono` to the tables, and their words to the pipeline."""
    affordable_words = _SHARE_FOR_EXPANSION * budget.seconds_left() / _SECONDS_PER_EXPANSION_WORD
    max_words = min(affordable_words / 2, _MAX_EXPANSION_WORDS)
    source_lines = _sample_lines(source_mono, max_words, "Expansion")
    expanded_pipeline, source_text = pipeline.with_source_text(source_lines, MAX_EMBEDDED_WORDS)
    target_text = target_mono.take(np.flatnonzero(target_mono.offsets[1:] <= max_words))
    texts = [[corpus.sources, source_text], [corpus.targets, target_text]]
    tokens = [""] * SPECIALS + expanded_pipeline.vocabulary.tokens
    source, target = parallel_map(
        lambda parts: PhraseEmbeddings.learn(Ragged.concatenate(parts), tokens), texts, threads
    )
    induced = induce_translations(tables.table, source, target, tokens, threads)
    if not len(induced.sources):
        logger.warning("Expansion found nothing to add: it needs new words, and more text to learn from.")
        return pipeline, tables
    return expanded_pipeline, with_induced_pairs(tables, induced)


def _texts_to_model(texts: Sequence[Sequence[str]], max_words: float) -> list[Sequence[str]]:
    """Return the lines for each further language model. Beyond a few, the smallest texts share one."""
    by_size = sorted(texts, key=len, reverse=True)
    if len(by_size) > _MAX_FURTHER_MODELS:
        texts = [*by_size[: _MAX_FURTHER_MODELS - 1], concatenated(by_size[_MAX_FURTHER_MODELS - 1 :])]
    line_count = sum(map(len, texts))
    return [_sample_lines(lines, max_words * len(lines) / line_count, "A language model") for lines in texts]


def _sample_lines(lines: Sequence[str], max_words: float, consumer: str) -> Sequence[str]:
    """Return a sample of `lines` with about `max_words`, and warn in the name of `consumer` if any are left out."""
    sample_size = int(len(lines) * max_words / max(count_words(doubled(lines)), 1))
    sampled = sample(lines, max(sample_size, _MIN_SAMPLE_SIZE))
    if len(sampled) < len(lines):
        logger.warning(f"{consumer} has time or room for {len(sampled):,} of the {len(lines):,} further lines.")
    return sampled


def _alignable_pairs(sources: Ragged, targets: Ragged) -> tuple[Ragged, Ragged]:
    """Return the pairs that are short enough for the aligner. Targets beyond the last source are left out too."""
    rows = np.flatnonzero(np.maximum(sources.lengths, targets.lengths[: len(sources)]) <= MAX_LENGTH)
    if not len(rows):
        raise DragomanError(f"Every pair has over {MAX_LENGTH:,} tokens on a side. Split them into sentences.")
    if len(rows) < len(sources):
        logger.info(f"  {len(sources) - len(rows):,} more skipped: over {MAX_LENGTH:,} tokens on a side")
    return sources.take(rows), targets.take(rows)


def _align_placeholders(corpus: AlignedCorpus) -> AlignedCorpus:
    """Link each placeholder to its counterpart alone, so that no phrase pair gains or loses one, and merge them."""
    is_placeholder = [_is_placeholder(side) for side in corpus.sides]
    is_word_link = ~(is_placeholder[0][corpus.linked_tokens(0)] | is_placeholder[1][corpus.linked_tokens(1)])
    keys = []  # for each side, the sentence and the id of each placeholder in one number
    positions = []
    for side, mask in zip(corpus.sides, is_placeholder, strict=True):
        tokens = np.flatnonzero(mask)
        rows = np.searchsorted(side.offsets, tokens, "right") - 1
        keys.append(rows * PLACEHOLDER_IDS.stop + side.values[tokens])
        positions.append(tokens - side.offsets[rows])
    shared_keys, in_source, in_target = np.intersect1d(keys[0], keys[1], return_indices=True)
    placeholder_links = np.stack([positions[0][in_source], positions[1][in_target]], 1)

    rows = np.append(corpus.links.rows[is_word_link], shared_keys // PLACEHOLDER_IDS.stop)
    links = np.vstack([corpus.links.values[is_word_link], placeholder_links], dtype=np.int16)
    order = np.argsort(rows, kind="stable")
    offsets = np.searchsorted(rows[order], np.arange(len(corpus.links) + 1))
    sources, targets = map(_merge_placeholders, corpus.sides)
    return AlignedCorpus(sources, targets, Ragged(links[order], offsets))


def _is_placeholder(texts: Ragged) -> Array:
    return (texts.values >= PLACEHOLDER_IDS.start) & (texts.values < PLACEHOLDER_IDS.stop)


def _merge_placeholders(texts: Ragged) -> Ragged:
    """Give all placeholders one id, so that what the tables learn of one holds for all."""
    return Ragged(np.where(_is_placeholder(texts), PLACEHOLDER_ID, texts.values), texts.offsets)


def default_phrase_weights(settings: PhraseSettings, mono_texts: int = 0, *, expanded: bool = False) -> NamedWeights:
    """Return weights near where MERT ends for most languages, under the names that Moses gives the features."""
    models = settings.reordering_models
    return {
        **{f"LexicalReordering{number}": [0.07 / len(models)] * model.width for number, model in enumerate(models)},
        "Distortion0": [0.06],
        "LM0": [0.07 if mono_texts else 0.1],
        "WordPenalty0": [-0.14],
        "PhrasePenalty0": [0.03],
        "TranslationModel0": [0.065, 0.035, 0.055, 0.025],
        **settings.further_weights(is_expanded=expanded),
        **{f"LM{number}": [0.03 / mono_texts] for number in range(1, mono_texts + 1)},
        UNKNOWN_WORD_PENALTY: [1.0],
    }
