"""A model of ours as a Moses system in text format."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from dragoman.core.files import atomic_folder, write_lines
from dragoman.core.vocabulary import SPECIALS
from dragoman.engines.phrase.model import EXPANSION, PhraseModel
from dragoman.ngram.arpa import write_arpa
from dragoman.phrase.text_tables import lexicon_lines, phrase_lines, reordering_lines
from dragoman.text.token_lines import token_names

_ONE_FACTOR = "input-factor=0 output-factor=0"


def export_moses(model: PhraseModel, folder: Path) -> None:
    """The paths in its moses.ini are relative, so that the folder can be moved."""
    with atomic_folder(folder) as partial:
        for name, lines in _files(model):
            write_lines(partial / name, lines)


def _files(model: PhraseModel) -> Iterator[tuple[str, Iterable[str]]]:
    table, settings = model.tables.table, model.manifest.settings
    names = token_names(model.pipeline, model.pipeline.vocabulary)
    models, weights = model.tables.reordering_models, dict(model.state.weights)
    of_guesses = weights.pop(EXPANSION, [])
    distortion, first_ngrams, words, phrases, translation, *further_ngrams, copies = list(weights)[len(models) :]
    weights[translation] = weights[translation] + of_guesses  # to Moses, a table's scores are one feature
    kinds = {copies: "UnknownWordPenalty", words: "WordPenalty", phrases: "PhrasePenalty", distortion: "Distortion"}
    features = [f"{kind} name={name}" for name, kind in kinds.items()]

    yield (path := "phrase-table.gz"), phrase_lines(table, names)
    sizes = f"num-features={table.scores.shape[1]} table-limit={settings.table_limit}"
    features.append(f"PhraseDictionaryMemory name={translation} {sizes} path={path} {_ONE_FACTOR}")
    start = 0
    for number, (name, own) in enumerate(zip(weights, models, strict=False)):
        kind = f"{'hier' if own.hierarchical else 'wbe'}-{own.classes}-{own.direction}-fe"
        path = f"reordering-table{number}.{kind}.gz"
        yield path, reordering_lines(table, slice(start, start + own.width), names)
        features.append(
            f"LexicalReordering name={name} num-features={own.width} type={kind}-allff path={path} {_ONE_FACTOR}"
        )
        start += own.width
    for number, (name, ngrams) in enumerate(zip([first_ngrams, *further_ngrams], model.language_models, strict=True)):
        yield (path := f"lm{number}.arpa.gz"), write_arpa(ngrams.ngrams(), names[SPECIALS:])
        features.append(f"KENLM name={name} factor=0 path={path} order={ngrams.order}")
    if model.lexicon:
        yield "lex.e2f.gz", lexicon_lines(model.lexicon, 0, names)
        yield "lex.f2e.gz", lexicon_lines(model.lexicon, 1, names)

    sections = {
        "input-factors": ["0"],
        "mapping": ["0 T 0"],
        "distortion-limit": [str(settings.distortion_limit)],
        "feature": features,
        "weight": [f"{name}= {' '.join(map(repr, own))}" for name, own in weights.items()],
    }
    yield "moses.ini", [line for name, lines in sections.items() for line in (f"[{name}]", *lines, "")]
