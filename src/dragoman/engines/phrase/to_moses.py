"""The export of a phrase-based model as a Moses system in text format."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path

from dragoman.core.files import atomic_folder, write_lines
from dragoman.core.vocabulary import SPECIALS
from dragoman.engines.phrase.model import PhraseModel
from dragoman.ngram.arpa import write_arpa
from dragoman.phrase.moses_tables import format_lexicon, format_phrase_table, format_reordering_table
from dragoman.text.token_lines import token_names

logger = logging.getLogger(__name__)

_ONE_FACTOR = "input-factor=0 output-factor=0"


def export_moses(model: PhraseModel, folder: Path) -> None:
    """Write `model` to `folder`. The paths in its moses.ini are relative, so that the folder can be moved."""
    if model.tables.backoff:
        logger.warning(
            "Moses has no back-off, so it will copy every unknown word, and translate worse than this model."
        )
    with atomic_folder(folder) as partial:
        for name, lines in _moses_files(model):
            write_lines(partial / name, lines)


def _moses_files(model: PhraseModel) -> Iterator[tuple[str, Iterable[str]]]:
    """Yield the name and the lines of each file, and last the moses.ini that lists them."""
    table = model.tables.table
    reordering_models = model.tables.reordering_models
    settings = model.manifest.settings
    tokens = token_names(model.pipeline, model.pipeline.vocabulary)

    weights = dict(model.state.weights)
    further_weights = [weight for name in model.manifest.further_scores for weight in weights.pop(name)]
    other_names = list(weights)[len(reordering_models) :]
    distortion, main_lm, word_penalty, phrase_penalty, translation, *further_lms, oov_penalty = other_names
    weights[translation] = weights[translation] + further_weights  # to Moses, a table's scores are one feature
    features = [
        f"UnknownWordPenalty name={oov_penalty}",
        f"WordPenalty name={word_penalty}",
        f"PhrasePenalty name={phrase_penalty}",
        f"Distortion name={distortion}",
    ]

    path = "phrase-table.gz"
    yield path, format_phrase_table(table, tokens)
    sizes = f"num-features={table.scores.shape[1]} table-limit={settings.table_limit}"
    features.append(f"PhraseDictionaryMemory name={translation} {sizes} path={path} {_ONE_FACTOR}")

    first_column = 0
    for number, (name, reordering) in enumerate(zip(weights, reordering_models, strict=False)):
        width = reordering.width
        kind = f"{'hier' if reordering.hierarchical else 'wbe'}-{reordering.classes}-{reordering.direction}-fe"
        path = f"reordering-table{number}.{kind}.gz"
        yield path, format_reordering_table(table, slice(first_column, first_column + width), tokens)
        features.append(
            f"LexicalReordering name={name} num-features={width} type={kind}-allff path={path} {_ONE_FACTOR}"
        )
        first_column += width

    for number, (name, language_model) in enumerate(zip([main_lm, *further_lms], model.language_models, strict=True)):
        path = f"lm{number}.arpa.gz"
        yield path, write_arpa(language_model.ngrams(), tokens[SPECIALS:])
        features.append(f"KENLM name={name} factor=0 path={path} order={language_model.order}")

    if model.lexicon:
        yield "lex.e2f.gz", format_lexicon(model.lexicon, 0, tokens)
        yield "lex.f2e.gz", format_lexicon(model.lexicon, 1, tokens)

    sections = {
        "input-factors": ["0"],
        "mapping": ["0 T 0"],
        "distortion-limit": [str(settings.distortion_limit)],
        "feature": features,
        "weight": [f"{name}= {' '.join(map(repr, values))}" for name, values in weights.items()],
    }
    config = []
    for name, lines in sections.items():
        config += [f"[{name}]", *lines, ""]
    yield "moses.ini", config
